// Operators and kernels that take part in the passes. It includes only what is installed.
#include <opreg/descriptors.h>
#include <opreg/op_def.h>
#include <opreg/op_traits.h>
#include <opreg/plugin.h>
#include <opreg/rewriter.h>

#include <algorithm>

namespace opreg {
namespace {

bool IsFloat32(const NodeView& node) { return node.is_all(DType::kFloat32); }

Kernel BuildRelu(KernelSetup& setup) {
  return [count = setup.out().shape.size()](const KernelCall& call) {
    std::transform(call.in<float>(0), call.in<float>(0) + count, call.out<float>(),
                   [](float x) { return std::max(x, 0.0F); });
  };
}

// For the nodes that a test has marked, so that one process can try several kernels.
FNodeTest Marked(const std::string& mark) {
  return [mark](const NodeView& node) { return node.attrs().dict.contains(mark); };
}

// Fills the output with the extent of axis 1, which shows the layout that it was given.
Kernel BuildSecondExtent(KernelSetup& setup) {
  return [shape = setup.out().shape](const KernelCall& call) {
    std::fill_n(call.out<float>(), shape.size(), shape[1]);
  };
}

std::vector<ValueId> ExpandSwish(Rewriter& rewriter, const Node& node) {
  const ValueId gate = rewriter.Emit("sigmoid", {}, node.inputs);
  return {rewriter.Emit("elemwise_mul", {}, {node.inputs[0], gate})};
}

std::optional<ValueId> LowerToAbs(Rewriter& rewriter, const Node& node) {
  return rewriter.Emit("abs", {}, node.inputs);
}

SoftmaxDesc DescribeRowSoftmax(const NodeView& node) { return {{node.in(0).shape, -1}}; }

StandardizeDesc DescribeRowNorm(const NodeView& node) {
  return {
      .around = {node.in(0).shape, -1}, .eps = 1e-5F, .period = 1, .row_step = 0, .run_length = 1};
}

// Input 1 times input 0 transposed, so the weight comes first.
MatmulDesc DescribeWeightFirst(const NodeView& node) {
  const int64_t columns = node.in(0).shape[0];
  const int64_t depth = node.in(0).shape[1];
  return {{node.in(1).shape[0], depth, columns, {depth}, {1, depth}, {columns}}, 1, 0};
}

}  // namespace
}  // namespace opreg

OPREG_PLUGIN(tx) {
  using namespace opreg;
  OpDef(tx, "old_relu", "Says nothing of layouts.").same_shape().kernel(BuildRelu, IsFloat32);
  OpDef(tx, "elementwise_relu", "Works in any layout.").elementwise().kernel(BuildRelu, IsFloat32);
  OpDef(tx, "fused_relu", "Joins the node before it.")
      .elementwise()
      .set(kEpilogue, AsActivation({.low = 0}))
      .kernel(BuildRelu, IsFloat32);

  OpDef(tx, "image_extent", "Its layout rule is for images alone.")
      .elementwise()
      .set(kChannelsLast, AnyLayout)
      .kernel(BuildSecondExtent, IsFloat32);
  OpDef(tx, "any_extent", "Its layout rule is for any rank.")
      .same_shape()
      .set(kChannelsLast, OfAnyRank(AnyLayout))
      .kernel(BuildSecondExtent, IsFloat32);

  const auto key = KernelKey(DeviceType::kCpu);
  tx.op("Activation")
      .set_attr(key, {"old", BuildRelu, Marked("__old__")}, kCustomKernelLevel)
      .set_attr(
          key,
          {.name = "any", .build = BuildRelu, .accepts = Marked("__any__"), .any_layout = true},
          kCustomKernelLevel + 1)
      .set_attr(key, {"extent", BuildSecondExtent, Marked("__extent__")}, kCustomKernelLevel + 2);
  tx.op("Pooling").set_attr(key,
                            {.name = "extent",
                             .build = BuildSecondExtent,
                             .accepts = Marked("__extent__"),
                             .any_layout = true},
                            kCustomKernelLevel);

  OpDef(tx, "swish", "x * sigmoid(x).").same_shape().set(kExpand, ExpandSwish);
  OpDef(tx, "magnitude", "Its own kernel is wrong, to show which one ran.")
      .same_shape()
      .set(kLower, LowerToAbs)
      .set(kFlops, [](const NodeView& /*node*/) { return 42.0; })
      .kernel(BuildRelu, IsFloat32);

  // These have no kernels of their own.
  OpDef(tx, "row_softmax", "A softmax along the last axis.")
      .same_shape()
      .primitive(DescribeRowSoftmax);
  OpDef(tx, "row_norm", "A layer norm with one output.")
      .inputs({"data", "gamma", "beta"})
      .output_shape([](const ShapeInference& shapes) { return shapes.in(0); })
      .primitive(DescribeRowNorm);
  OpDef(tx, "weight_first", "A dense layer.")
      .inputs({"weight", "data"})
      .output_shape([](const ShapeInference& shapes) {
        return Shape{shapes.in(1)[0], shapes.in(0)[0]};
      })
      .primitive(DescribeWeightFirst);
}
