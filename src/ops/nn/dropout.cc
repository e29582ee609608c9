#include <algorithm>

#include "base/random.h"
#include "graph/training.h"
#include "ops/common/rules.h"
#include "ops/common/strided.h"

namespace opreg::ops {
namespace {

struct DropoutParams {
  enum Mode { kTraining, kAlways };
  void Declare(Fields& fields) {
    fields.Optional("p", p, "The chance that an element is dropped.").AtLeast(0).AtMost(1);
    fields.Optional("mode", mode, {"training", "always"}, "When elements are dropped.");
    fields.Optional("axes", axes, "The axes along which all elements share one draw.");
    fields.Ignored({"cudnn_off"});
  }
  float chance_at_inference() const { return mode == kAlways ? p : 0; }

  float p = 0.5F;
  Mode mode = kTraining;
  Ints axes;
};

bool Drops(const NodeView& node) { return node.params<DropoutParams>().chance_at_inference() > 0; }

AttrDict DropoutInTraining(const NodeAttrs& /*attrs*/) { return {{"mode", "always"}}; }

void InferDropout(ShapeInference& shapes) {
  shapes.Unify(0, 0);
  Shape mask = shapes.in(0);
  if (!mask.has_rank()) return;
  for (const int64_t axis : shapes.params<DropoutParams>().axes) mask[mask.Axis(axis)] = 1;
  shapes.set_out(1, mask);
}

template <typename T>
Kernel BuildDropout(KernelSetup& setup) {
  constexpr int64_t kDrawCost = 8;
  const double chance = setup.params<DropoutParams>().chance_at_inference();
  const auto scale = static_cast<T>(chance < 1 ? 1 / (1 - chance) : 0);
  const int64_t draws = setup.out(1).shape.size();
  const int64_t count = setup.out().shape.size();
  const RowOffsets offsets(setup.out().shape,
                           BroadcastStrides(setup.out(1).shape, setup.out().shape));
  return [=](const KernelCall& call) {
    T* mask = call.out<T>(1);
    if (chance > 0) {
      const RandomStream stream = RandomStream::Next(call);
      call.ParallelFor(draws, kDrawCost, [&](int64_t begin, int64_t end) {
        for (int64_t i = begin; i < end; ++i) mask[i] = stream.Uniform(i) < chance ? 0 : scale;
      });
    } else {
      std::fill_n(mask, draws, 1);
    }
    if (count == 0) return;
    call.ParallelFor(offsets.rows(), offsets.row_length(), [&](int64_t begin, int64_t end) {
      for (int64_t row = begin; row < end; ++row) {
        const T* factors = mask + offsets.RowStart(0, row);
        for (int64_t i = 0, at = row * offsets.row_length(); i < offsets.row_length(); ++i, ++at) {
          call.out<T>()[at] = call.in<T>(0)[at] * factors[i * offsets.step(0)];
        }
      }
    });
  };
}

}  // namespace

void RegisterDropout(Transaction& tx) {
  OpDef(tx, "Dropout",
        "The input. With mode 'always', random elements become 0 and the others are divided by "
        "1 - p.")
      .aliases({"_npx_dropout"})
      .inputs({"data"})
      .params<DropoutParams>()
      .outputs({"output", "mask"})
      .visible_outputs(1)
      .shapes(InferDropout)
      .inplace_inputs({0})
      .set(kIsRandom, Drops)
      .set(kInTraining, DropoutInTraining)
      .set(kIsView, [](const NodeView& node) { return !Drops(node); })
      .real_kernel(BuildDropout<float>, BuildDropout<double>);
}

}  // namespace opreg::ops
