// A quantised layer is defined as a float layer between conversions. Where its data and its weight
// are both 8-bit, this makes one node of those that multiplies the integers themselves.
#include <optional>
#include <vector>

#include "backends/cpu/kernels/matmul.h"
#include "backends/cpu/passes/passes.h"
#include "opreg/rewriter.h"
#include "ops/quantized/arithmetic.h"
#include "ops/quantized/encoding.h"

namespace opreg::cpu {
namespace {

class QuantizedFuser {
 public:
  void Visit(Rewriter& rewriter, const Node& node) {
    const size_t before = rewriter.graph().nodes.size();
    if (const std::optional<ValueId> fused = Fuse(rewriter, node)) {
      rewriter.Replace(node.outputs[0], *fused);
    } else {
      rewriter.Keep(node);
    }
    const Graph& graph = rewriter.graph();
    producers_.resize(graph.values.size(), kNone);
    for (size_t i = before; i < graph.nodes.size(); ++i) producers_[graph.nodes[i].outputs[0]] = i;
  }

 private:
  using Conv = ops::FusedConvParams;
  static constexpr size_t kNone = SIZE_MAX;

  // Integers, and what one of them stands for: one number, or one for each row.
  struct Quantized {
    ValueId integers;
    ValueId unit;
  };

  std::optional<ValueId> Fuse(Rewriter& rewriter, const Node& node) const {
    const PassContext& context = rewriter.context();
    const NodeView view = rewriter.View(node);
    if (const auto desc = Match<ops::QuantizeDesc>(context, view, {})) {
      return FuseOutput(rewriter, node, *desc);
    }
    if (node.inputs.size() < 2 || !IsDequantized(rewriter, node.inputs[0])) return std::nullopt;
    if (!HasQuantizedWeight(rewriter, node.inputs[1])) return std::nullopt;
    if (const Conv* conv = MatchFusedConv(context, view)) {
      if (!conv->activation.is_hard_swish) return FuseInputs(rewriter, *conv, node.inputs);
    } else if (const auto desc = Match<MatmulDesc>(context, view)) {
      if (IsDenseLayer(*desc) && desc->a == 0 && desc->b == 1 &&
          view.in(1).shape == Shape{desc->product.columns, desc->product.depth}) {
        return FuseDenseLayer(rewriter, node, *desc);
      }
    }
    return std::nullopt;
  }

  // The node that computes `id`, if it has that descriptor. It is a copy, since emitting moves
  // them.
  template <typename Desc>
  std::optional<Node> Producer(const Rewriter& rewriter, ValueId id, TypeConstraint types) const {
    if (id >= std::ssize(producers_) || producers_[id] == kNone) return std::nullopt;
    const Node& node = rewriter.graph().nodes[producers_[id]];
    if (!Match<Desc>(rewriter.context(), rewriter.View(node), types)) return std::nullopt;
    return node;
  }

  // By a unit, or by a plain cast.
  bool IsDequantized(const Rewriter& rewriter, ValueId id, DTypeSet from = kFromBytes.input) const {
    const TypeConstraint types = {from, {DType::kFloat32}};
    return Producer<ops::DequantizeDesc>(rewriter, id, types) ||
           Producer<CastDesc>(rewriter, id, types);
  }

  bool HasQuantizedWeight(const Rewriter& rewriter, ValueId id) const {
    const Shape shape = rewriter.shape(id);
    return shape.rank() > 1 && shape.size(1, shape.rank()) <= Conv::kMostQuantizedTerms &&
           (Producer<ops::DequantizeRowsDesc>(rewriter, id, {}) ||
            IsDequantized(rewriter, id, {DType::kInt8}));
  }

  // `id` must be one of those two.
  Quantized Unwrap(Rewriter& rewriter, ValueId id) const {
    if (const auto node = Producer<ops::DequantizeRowsDesc>(rewriter, id, {})) {
      return {node->inputs[0], node->inputs[1]};
    }
    if (const auto node = Producer<CastDesc>(rewriter, id, {}))
      return {node->inputs[0], rewriter.Filled(1, 1)};
    const std::vector<ValueId> inputs = Producer<ops::DequantizeDesc>(rewriter, id, {})->inputs;
    return {inputs[0], ops::Unit(rewriter, {inputs[1], inputs[2]}, rewriter.dtype(inputs[0]))};
  }

  // `data_shape` and `weight_shape` are those under which the integers are read, if not their own.
  ValueId FuseInputs(Rewriter& rewriter, Conv p, std::vector<ValueId> inputs,
                     const std::optional<Shape>& data_shape = {},
                     const std::optional<Shape>& weight_shape = {}) const {
    const ValueId one = rewriter.Filled(1, 1);
    for (const int input : {Conv::kData, Conv::kWeight}) {
      const auto [integers, unit] = Unwrap(rewriter, inputs[input]);
      const std::optional<Shape>& shape = input == Conv::kData ? data_shape : weight_shape;
      inputs[input] = shape ? rewriter.Reshape(integers, *shape) : integers;
      inputs[Conv::kScale] = rewriter.Emit("broadcast_mul", {}, {inputs[Conv::kScale], unit});
    }
    ValueId residual_unit = one;
    if (p.residual && IsDequantized(rewriter, inputs[Conv::kResidual])) {
      const Quantized residual = Unwrap(rewriter, inputs[Conv::kResidual]);
      inputs[Conv::kResidual] = residual.integers;
      residual_unit = residual.unit;
    }
    inputs.insert(inputs.end(), {residual_unit, one});
    p.quantized = true;
    return rewriter.EmitTyped("_opreg_conv", std::move(p), std::move(inputs));
  }

  // Its rows are the pixels of an image that is one pixel high.
  ValueId FuseDenseLayer(Rewriter& rewriter, const Node& node, const MatmulDesc& desc) const {
    const MatrixProduct& product = desc.product;
    Conv p;
    p.window.kernel = {1, 1};
    p.window.Complete();
    p.input_layout = p.output_layout = {ops::Layout::kNhwc};
    const ValueId scale = rewriter.Filled(product.columns, 1);
    const ValueId shift = desc.bias ? rewriter.Reshape(node.inputs[*desc.bias], {product.columns})
                                    : rewriter.Filled(product.columns, 0);
    const ValueId output = FuseInputs(rewriter, p, {node.inputs[0], node.inputs[1], scale, shift},
                                      Shape{1, 1, product.rows, product.depth},
                                      Shape{product.columns, product.depth, 1, 1});
    return rewriter.Reshape(output, rewriter.shape(node.outputs[0]));
  }

  std::optional<ValueId> FuseOutput(Rewriter& rewriter, const Node& node,
                                    const ops::QuantizeDesc& desc) const {
    const DType dtype = rewriter.dtype(node.outputs[0]);
    std::optional<Node> conv = Producer<ops::ConvolutionDesc>(
        rewriter, node.inputs[0], {kFromBytes.input, {DType::kFloat32}});
    if (!conv || ops::AsFusedConv(*conv->attrs) == nullptr || !ops::IsByte(dtype) ||
        desc.truncates || rewriter.uses()[node.inputs[0]] != 1) {
      return std::nullopt;
    }
    Conv p = *ops::AsFusedConv(*conv->attrs);
    p.dtype = dtype;
    p.levels = desc.levels;
    conv->inputs.back() = ops::Magnitude(rewriter, {node.inputs[1], node.inputs[2]});
    return rewriter.Emit(WithParams(*conv->attrs, std::move(p)), conv->inputs).at(0);
  }

  std::vector<size_t> producers_;  // Of first outputs, as places in the new list of nodes.
};

void FuseQuantizedLayers(Graph& graph, const PassContext& context) {
  if (std::ranges::none_of(graph.values, ops::IsByte, &Value::dtype)) return;
  QuantizedFuser fuser;
  Rewriter::Run(graph, context,
                [&](Rewriter& rewriter, const Node& node) { fuser.Visit(rewriter, node); });
}

}  // namespace

void AddQuantizedLayersPass(Transaction& tx) {
  AddPass(tx, 710, "FuseQuantizedLayers", "Lets quantised layers multiply their integers.",
          FuseQuantizedLayers);
}

}  // namespace opreg::cpu
