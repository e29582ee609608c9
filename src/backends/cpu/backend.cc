#include "backends/cpu/backend.h"

#include "compiler/kernel_selection.h"
#include "graph/origin.h"
#include "opreg/op_def.h"

namespace opreg::cpu {

void AddKernel(Transaction& tx, std::string_view op, Tuned kernel, SourceLocation where) {
  const auto accepts = [also = std::move(kernel.accepts)](const NodeView& node) {
    return node.is_all(DType::kFloat32) && (!also || also(node));
  };
  tx.op(op, where).set_attr(KernelKey(DeviceType::kCpu),
                            {std::move(kernel.name), std::move(kernel.build), accepts, true},
                            kTunedKernelLevel + kernel.rank, where);
}

void AddPass(Transaction& tx, int plan_order, std::string_view name, std::string description,
             void (*body)(Graph&, const PassContext&), SourceLocation where) {
  const auto on_cpu = [body](Graph& graph, const PassContext& context) {
    if (context.device == DeviceType::kCpu) body(graph, context);
  };
  Pass pass{std::move(description), on_cpu, true, {"shape", "dtype"}};
  pass.plan_order = plan_order;
  pass.is_optimization = true;
  pass.fits_any_size = plan_order < kOrderSized;
  tx.define(kPasses, name, std::move(pass), kDefaultLevel, where);
}

void AddFusedOp(Transaction& tx, std::string_view name, std::string description,
                SourceLocation where) {
  OpDef(tx, name, std::move(description), where)
      .parser([](NodeAttrs* /*attrs*/) { Fail("it is made by a pass, and cannot be in a model"); },
              {});
}

std::shared_ptr<const NodeAttrs> FusedAttrs(const Snapshot& registry, std::string_view op,
                                            const NodeAttrs& origin, std::any params) {
  return std::make_shared<NodeAttrs>(NodeAttrs{
      registry.GetOp(op), origin.name, {{kOrigin, OriginOf(origin)}}, std::move(params), {}});
}

bool IsPlain(const PassContext& context, const NodeView& node, std::string_view op) {
  return node.attrs().op->name == op && node.is_all(DType::kFloat32) && MayRewrite(context, node);
}

void RegisterKernels(Transaction& tx) {
  RegisterAxes(tx);
  RegisterConvolution(tx);
  RegisterDepthwise(tx);
  RegisterElementwise(tx);
  RegisterFullyConnected(tx);
  RegisterConcatFusion(tx);
  RegisterTranspose(tx);
  RegisterPipeline(tx);
  RegisterPooling(tx);
  RegisterMatmul(tx);
  RegisterRewrites(tx);
  RegisterWinograd(tx);
}

}  // namespace opreg::cpu
