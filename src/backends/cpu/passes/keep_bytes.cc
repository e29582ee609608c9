// The quantised layers without weights are float operators between conversions too: concatenation,
// addition, batch norm, max pooling and attention's products. This lets them read and write the
// bytes.
#include <optional>
#include <vector>

#include "backends/cpu/kernels/on_bytes.h"
#include "backends/cpu/passes/passes.h"
#include "opreg/rewriter.h"
#include "ops/common/contraction.h"
#include "ops/elementwise/activation.h"
#include "ops/nn/pooling.h"
#include "ops/quantized/arithmetic.h"

namespace opreg::cpu {
namespace {

constexpr const char* kRequantizeOp = "_opreg_requantize";
constexpr const char* kIntegerMatmulOp = "_opreg_int8_matmul";

class ByteKeeper {
 public:
  ByteKeeper(const Graph& graph, const PassContext& context)
      : graph_(graph),
        context_(context),
        uses_(CountUses(graph)),
        producers_(graph.values.size()) {}

  void Visit(Node& node) {
    const NodeView view(graph_, node);
    if (const auto desc = Match<ops::QuantizeDesc>(context_, view, {.output = kFromBytes.input})) {
      if (!desc->truncates && !PoolBytes(node, desc->levels)) JoinFloatWork(node, desc->levels);
    } else if (const auto desc = Match<MatmulDesc>(context_, view)) {
      MultiplyIntegers(node, *desc);
    } else if (const auto desc = Match<ops::ContractionDesc>(context_, view)) {
      if (desc->matmul) MultiplyIntegers(node, *desc->matmul);
    } else if (const auto desc = Match<ops::ActivationParams>(
                   context_, view, TypeConstraint::All(kFromBytes.input))) {
      if (ops::AsFusedActivation(*desc) == FusedActivation{.low = 0}) JoinRelu(node);
    }
    producers_[node.outputs[0]] = &node;
  }

 private:
  const Node* UnsharedProducer(ValueId id) const {
    return uses_[id] == 1 ? producers_[id] : nullptr;
  }

  // The bytes and the range of each, if all of them were dequantised.
  std::optional<std::vector<ValueId>> BytesOf(std::span<const ValueId> reals) const {
    std::vector<ValueId> inputs;
    for (const ValueId id : reals) {
      const Node* node = producers_[id];
      if (node == nullptr || graph_.values[id].shape.rank() == 0 ||
          !Match<ops::DequantizeDesc>(context_, {graph_, *node}, kFromBytes)) {
        return std::nullopt;
      }
      inputs.insert(inputs.end(), node->inputs.begin(), node->inputs.end());
    }
    return inputs;
  }

  std::optional<RequantizeParams> DescribeWork(const NodeView& node, float levels) const {
    if (!kAllFloat32.Admits(node) || !MayRewrite(context_, node)) return std::nullopt;
    if (MatchLastAxisConcat(context_, node))
      return RequantizeParams{RequantizeParams::kConcat, levels};
    if (const auto desc = DescriptorOf<ScaleShiftDesc>(node)) {
      const bool fits = desc->channels.inner == 1 && !desc->activation.is_hard_swish &&
                        desc->channels.extent == node.out().shape.back();
      if (fits) return RequantizeParams{RequantizeParams::kScaleShift, levels, desc->activation};
    }
    const FEpilogue* rule = context_.registry.Find(node.attrs().op, kEpilogue);
    const std::optional<Epilogue> epilogue = rule != nullptr ? (*rule)(node) : std::nullopt;
    if (!epilogue || epilogue->kind != Epilogue::kAdd || epilogue->activation.is_hard_swish) {
      return std::nullopt;
    }
    return RequantizeParams{RequantizeParams::kAdd, levels, epilogue->activation};
  }

  void JoinFloatWork(Node& quantize, float levels) const {
    const Node* work = UnsharedProducer(quantize.inputs[0]);
    const auto p = work != nullptr ? DescribeWork({graph_, *work}, levels) : std::nullopt;
    if (!p) return;
    const auto others = work->inputs.end() - (p->work == RequantizeParams::kScaleShift ? 2 : 0);
    std::optional<std::vector<ValueId>> inputs = BytesOf({work->inputs.begin(), others});
    if (!inputs) return;
    inputs->insert(inputs->end(), others, work->inputs.end());
    inputs->insert(inputs->end(), quantize.inputs.begin() + 1, quantize.inputs.end());
    quantize.attrs = MakeTypedAttrs(context_.registry.GetOp(kRequantizeOp), *work->attrs, *p);
    quantize.inputs = std::move(*inputs);
  }

  // Pooling is defined on the plain integers, which are rounded again with a factor of 1.
  bool PoolBytes(Node& quantize, float levels) const {
    const auto is_levels = [&](ValueId id) {
      const ConstantPtr& bound = graph_.values[id].constant;
      return bound && *reinterpret_cast<const float*>(bound->bytes.data()) == levels;
    };
    const Node* pool = UnsharedProducer(quantize.inputs[0]);
    if (pool == nullptr || !Match<ops::PoolDesc>(context_, {graph_, *pool})) return false;
    const Node* cast = producers_[pool->inputs[0]];
    if (cast == nullptr || !Match<CastDesc>(context_, {graph_, *cast}, kFromBytes) ||
        !is_levels(quantize.inputs[1]) || !is_levels(quantize.inputs[2])) {
      return false;
    }
    Node on_bytes = {pool->attrs, {cast->inputs[0]}, quantize.outputs};
    const KernelDef* kernel = SelectKernel(context_, {graph_, on_bytes});
    if (kernel == nullptr || kernel->name != "int8 max") return false;
    quantize = std::move(on_bytes);
    return true;
  }

  void JoinRelu(Node& relu) const {
    const Node* before = UnsharedProducer(relu.inputs[0]);
    const auto* p = before ? std::any_cast<RequantizeParams>(&before->attrs->parsed) : nullptr;
    if (p == nullptr || p->activation != FusedActivation()) return;
    relu.attrs = WithParams(*before->attrs, RequantizeParams{p->work, p->levels, {.low = 0}});
    relu.inputs = before->inputs;
  }

  void MultiplyIntegers(Node& node, const MatmulDesc& desc) const {
    const ValueId operands[] = {node.inputs[desc.a], node.inputs[desc.b]};
    std::optional<std::vector<ValueId>> inputs = BytesOf(operands);
    if (!inputs || graph_.values[producers_[operands[1]]->inputs[0]].dtype != DType::kInt8 ||
        desc.bias || desc.product.depth > ops::FusedConvParams::kMostQuantizedTerms) {
      return;
    }
    const IntegerMatmulParams p = {desc.product, CountFlops(context_.registry, {graph_, node})};
    node.attrs = MakeTypedAttrs(context_.registry.GetOp(kIntegerMatmulOp), *node.attrs, p);
    node.inputs = std::move(*inputs);
  }

  const Graph& graph_;
  const PassContext& context_;
  std::vector<int> uses_;
  std::vector<const Node*> producers_;
};

void KeepBytes(Graph& graph, const PassContext& context) {
  if (std::ranges::none_of(graph.values, ops::IsByte, &Value::dtype)) return;
  ByteKeeper keeper(graph, context);
  for (Node& node : graph.nodes) keeper.Visit(node);
  RemoveUnused(graph);
}

}  // namespace

void AddKeepBytesPass(Transaction& tx) {
  DefineFusedOp(tx, kRequantizeOp, "A concatenation, a sum or a scale and shift of 8-bit tensors.")
      .set(KernelKey(DeviceType::kCpu), {"int8", BuildRequantize, nullptr, true},
           kTunedKernelLevel);
  DefineFusedOp(tx, kIntegerMatmulOp, "Matrix products of two 8-bit tensors, with exact sums.")
      .set(kFlops, [](const NodeView& node) { return node.params<IntegerMatmulParams>().flops; })
      .set(KernelKey(DeviceType::kCpu), {"int8 gemm", BuildIntegerMatmul, nullptr, true},
           kTunedKernelLevel);
  AddPass(tx, kOrderSized, "KeepBytes", "Lets quantised layers without weights work on bytes.",
          KeepBytes);
}

}  // namespace opreg::cpu
