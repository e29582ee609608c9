// NumPy's repeat, as MXNet 2.0 has it: with a count for each slice, or one for all.
#include <algorithm>
#include <numeric>

#include "ops/common/for_each.h"
#include "ops/common/rules.h"

namespace opreg::ops {
namespace {

struct RepeatsParams {
  void Declare(Fields& fields) {
    fields.Required("repeats", counts, "How often each slice appears, or one number for all.")
        .AtLeast(0);
    fields.Optional("axis", axis, "Along which the slices lie. By default they are all elements.");
  }
  Shape ViewOf(const Shape& input) const { return axis ? input : Shape{input.size()}; }
  int64_t CountOf(int64_t slice) const { return counts[counts.size() == 1 ? 0 : slice]; }

  Ints counts;
  std::optional<int64_t> axis;
};

Shape RepeatsShape(const ShapeInference& shapes) {
  const auto& p = shapes.params<RepeatsParams>();
  const Shape view = p.ViewOf(shapes.in(0));
  view.CheckLimits();
  const int axis = view.Axis(p.axis.value_or(0));
  if (p.counts.size() == 1) return view.With(axis, view[axis] * p.counts[0]);
  Require(std::ssize(p.counts) == view[axis], "there are ", view[axis], " slices, but ",
          p.counts.size(), " counts");
  return view.With(axis, std::accumulate(p.counts.begin(), p.counts.end(), int64_t{0}));
}

Kernel BuildRepeats(KernelSetup& setup) {
  const auto& p = setup.params<RepeatsParams>();
  const AroundAxis in(p.ViewOf(setup.in(0).shape), p.axis.value_or(0));
  const int64_t bytes = in.inner * WidthOf(setup.out().dtype);
  return [=, block = setup.out().bytes() / in.outer](const KernelCall& call) {
    call.ParallelFor(in.outer, block, [&](int64_t begin, int64_t end) {
      const auto* x = call.in<std::byte>(0) + begin * in.extent * bytes;
      auto* y = call.out<std::byte>() + begin * block;
      for (int64_t slice = 0; slice < (end - begin) * in.extent; ++slice, x += bytes) {
        for (int64_t n = p.CountOf(slice % in.extent); n > 0; --n) y = std::copy_n(x, bytes, y);
      }
    });
  };
}

}  // namespace

void RegisterRepeats(Transaction& tx) {
  OpDef(tx, "_npi_repeats", "Repeats each slice along an axis, as often as is given for it.")
      .inputs({"data"})
      .params<RepeatsParams>()
      .output_shape(RepeatsShape)
      .kernel(BuildRepeats);
}

}  // namespace opreg::ops
