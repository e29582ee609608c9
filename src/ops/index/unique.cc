#include <algorithm>
#include <cstring>
#include <numeric>

#include "base/integers.h"
#include "graph/shape_probe.h"
#include "ops/common/for_each.h"
#include "ops/common/rules.h"
#include "ops/index/sort.h"

namespace opreg::ops {
namespace {

constexpr const char* kCountUnique = "_opreg_count_unique";

struct UniqueParams {
  void Declare(Fields& fields) {
    fields.Optional("return_index", index, "Also give where each one occurs first.");
    fields.Optional("return_inverse", inverse, "Also give which one each of the input's is.");
    fields.Optional("return_counts", counts, "Also give how often each one occurs.");
    fields.Optional("axis", axis, "Compare the slices along this axis, instead of the elements.");
  }
  int64_t num_outputs() const { return 1 + int{index} + int{inverse} + int{counts}; }
  Shape ShapeToSearch(const Shape& input) const {
    return axis && input.rank() > 0 ? input : Shape{input.size()};
  }

  bool index = false;
  bool inverse = false;
  bool counts = false;
  std::optional<int64_t> axis;
};

void InferUnique(ShapeInference& shapes) {
  const auto& p = shapes.params<UniqueParams>();
  const Shape input = p.ShapeToSearch(shapes.in(0));
  const int axis = input.Axis(p.axis.value_or(0));
  const int64_t count = Probed(shapes.node().attrs()).value_or(kUnknownExtent);
  shapes.set_out(0, input.With(axis, count));
  int output = 1;
  if (p.index) shapes.set_out(output++, {shapes.out()[axis]});
  if (p.inverse) shapes.set_out(output++, {input[axis]});
  if (p.counts) shapes.set_out(output, {shapes.out()[axis]});
}

// Groups the equal slices of input 0. Immutable and thread-safe.
class SliceGroups {
 public:
  explicit SliceGroups(KernelSetup& setup)
      : dtype_(setup.in(0).dtype),
        around_(setup.params<UniqueParams>().ShapeToSearch(setup.in(0).shape),
                setup.params<UniqueParams>().axis.value_or(0)),
        keys_(setup.ReserveScratch(setup.in(0).shape.size() * int64_t{sizeof(uint64_t)})),
        order_(setup.ReserveScratch(around_.extent * int64_t{sizeof(int64_t)})) {}

  const AroundAxis& around() const { return around_; }

  // Calls visit(group, the positions of its slices), both ascending. Returns the number of groups.
  template <typename Visit>
  int64_t ForEachGroup(const KernelCall& call, const Visit& visit) const {
    const int64_t length = around_.rows();
    auto* keys = call.get<uint64_t>(keys_);
    for (int64_t i = 0; i < around_.extent * length; ++i) {
      const int64_t at = around_.RowStart(i % length) + i / length * around_.inner;
      keys[i] = LoadKey(call.in(0), dtype_, at);
    }
    const auto compare = [&](int64_t a, int64_t b) {
      return std::lexicographical_compare_three_way(keys + a * length, keys + (a + 1) * length,
                                                    keys + b * length, keys + (b + 1) * length);
    };
    const std::span order(call.get<int64_t>(order_), around_.extent);
    std::iota(order.begin(), order.end(), 0);
    std::sort(order.begin(), order.end(), [&](int64_t a, int64_t b) {
      const std::strong_ordering ordering = compare(a, b);
      return std::is_eq(ordering) ? a < b : std::is_lt(ordering);
    });
    int64_t groups = 0;
    for (auto first = order.begin(); first != order.end();) {
      const auto last = std::find_if(first, order.end(),
                                     [&](int64_t k) { return std::is_neq(compare(k, *first)); });
      visit(groups++, std::span<const int64_t>(first, last));
      first = last;
    }
    return groups;
  }

 private:
  DType dtype_;
  AroundAxis around_;
  Scratch keys_;
  Scratch order_;
};

Kernel BuildCountUnique(KernelSetup& setup) {
  return [groups = SliceGroups(setup)](const KernelCall& call) {
    *call.out<int64_t>() = groups.ForEachGroup(call, [](int64_t, std::span<const int64_t>) {});
  };
}

Kernel BuildUnique(KernelSetup& setup) {
  const auto p = setup.params<UniqueParams>();
  const SliceGroups groups(setup);
  const int64_t rows = AroundAxis(setup.out().shape, p.axis.value_or(0)).extent;
  const int64_t bytes = groups.around().inner * WidthOf(setup.out().dtype);
  return [=](const KernelCall& call) {
    const AroundAxis& around = groups.around();
    const auto write = [&](int64_t row, std::span<const int64_t> positions) {
      if (row >= rows) return;
      for (int64_t block = 0; block < around.outer; ++block) {
        std::copy_n(call.in<std::byte>(0) + (block * around.extent + positions[0]) * bytes, bytes,
                    call.out<std::byte>() + (block * rows + row) * bytes);
      }
      if (p.index) call.out<int64_t>(1)[row] = positions[0];
      if (p.inverse) {
        for (const int64_t at : positions) call.out<int64_t>(p.index ? 2 : 1)[at] = row;
      }
      if (p.counts) call.out<int64_t>(p.num_outputs() - 1)[row] = std::ssize(positions);
    };
    const int64_t count = groups.ForEachGroup(call, write);
    Require(count == rows, count, " are distinct, but what uses the output needs ", rows);
  };
}

}  // namespace

void RegisterUnique(Transaction& tx) {
  OpDef(tx, "_npi_unique", "The distinct elements or slices, in ascending order.")
      .inputs({"data"})
      .params<UniqueParams>()
      .outputs({}, CountOf(&UniqueParams::num_outputs))
      .forward_shapes(InferUnique)
      .types([](TypeInference& types) {
        types.Unify(0, 0);
        for (int i = 1; i < types.num_outputs(); ++i) types.set_out(i, DType::kInt64);
      })
      .set(kShapeProbe, kCountUnique)
      .kernel(BuildUnique);

  DefineProbe(tx, kCountUnique, "Counts the distinct elements or slices.")
      .inputs({"data"})
      .params<UniqueParams>()
      .kernel(BuildCountUnique);
}

}  // namespace opreg::ops
