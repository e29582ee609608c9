#include "opreg/primitive.h"
#include "ops/common/flops.h"
#include "ops/common/for_each.h"
#include "ops/common/matmul.h"
#include "ops/common/rules.h"

namespace opreg::ops {
namespace {

struct FullyConnectedParams {
  void Declare(Fields& fields) {
    fields.Required("num_hidden", num_hidden, "The number of outputs of each row.").AtLeast(1);
    fields.Optional("no_bias", no_bias, "Whether the bias is left out.");
    fields.Optional("flatten", flatten, "Merge all axes but the first, or else use only the last.");
  }
  int64_t num_inputs() const { return no_bias ? 2 : 3; }

  int64_t num_hidden = 0;
  bool no_bias = false;
  bool flatten = true;
};

void InferFullyConnected(ShapeInference& shapes) {
  const auto& p = shapes.params<FullyConnectedParams>();
  shapes.set_in(1, {p.num_hidden, kUnknownExtent});
  if (!p.no_bias) shapes.set_in(2, {p.num_hidden});
  if (p.flatten) shapes.set_out(0, {kUnknownExtent, p.num_hidden});
  RequireRank(shapes, 0, 1);
  const Shape data = shapes.in(0);
  if (!data.has_rank()) return;
  const int leading = p.flatten ? 1 : data.rank() - 1;
  shapes.set_in(1, {p.num_hidden, data.size(leading, data.rank())});
  shapes.set_out(0, data.Slice(0, leading).Append(p.num_hidden));
  // Backwards, for recurrent states whose batch size is left open.
  shapes.set_in(0, shapes.out().Slice(0, leading).Append(data.Slice(leading, data.rank())));
}

MatmulDesc DescribeFullyConnected(const NodeView& node) {
  const int64_t hidden = node.in(1).shape[0];
  const int64_t depth = node.in(1).shape[1];
  return {{node.out().shape.size() / hidden, depth, hidden, {depth}, {1, depth}, {hidden}},
          0,
          1,
          node.num_inputs() > 2 ? std::optional(2) : std::nullopt};
}

template <typename T>
Kernel BuildFullyConnected(KernelSetup& setup) {
  const int64_t hidden = setup.in(1).shape[0];
  const int64_t depth = setup.in(1).shape[1];
  return ForEach(setup.out().shape.size(), depth,
                 [=] OPREG_HD(int64_t i, const T* data, const T* weight, const T* bias, T* y) {
                   data += i / hidden * depth;
                   weight += i % hidden * depth;
                   T sum = 0;
                   for (int64_t k = 0; k < depth; ++k) sum += data[k] * weight[k];
                   y[i] = sum + (bias ? bias[i % hidden] : 0);
                 });
}

}  // namespace

void RegisterFullyConnected(Transaction& tx) {
  OpDef(tx, "FullyConnected", "data times the transposed weight, plus the bias.")
      .aliases({"_npx_fully_connected", "_sparse_FullyConnected"})
      .inputs({"data", "weight", "bias"}, CountOf(&FullyConnectedParams::num_inputs))
      .params<FullyConnectedParams>()
      .shapes(InferFullyConnected)
      .types(AllFloats)
      .set(kFlops, FlopsOfLayer<>)
      .primitive(DescribeFullyConnected)
      .real_kernel(BuildFullyConnected<float>, BuildFullyConnected<double>);
}

}  // namespace opreg::ops
