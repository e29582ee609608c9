#include "backends/cpu/passes/passes.h"

#include <algorithm>

namespace opreg::cpu {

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

OpDef DefineFusedOp(Transaction& tx, std::string_view name, std::string description,
                    SourceLocation where) {
  return OpDef(tx, name, std::move(description), where)
      .parser([](NodeAttrs* /*attrs*/) { Fail("it is made by a pass, and cannot be in a model"); },
              {});
}

const ops::FusedConvParams* MatchFusedConv(const PassContext& context, const NodeView& node,
                                           const TypeConstraint& types) {
  const ops::FusedConvParams* p = ops::AsFusedConv(node.attrs());
  return p != nullptr && types.Admits(node) && MayRewrite(context, node) ? p : nullptr;
}

const ops::FusedConvParams* MatchPlanarConv(const PassContext& context, const NodeView& node,
                                            const TypeConstraint& types) {
  const ops::FusedConvParams* p = MatchFusedConv(context, node, types);
  const bool is_planar = p != nullptr && p->window.axes() == 2 &&
                         !p->input_layout.channels_last() && !p->output_layout.channels_last();
  return is_planar ? p : nullptr;
}

// A stack has such a descriptor too, but its parts lack the axis.
bool MatchLastAxisConcat(const PassContext& context, const NodeView& node) {
  const std::optional<ConcatDesc> desc = Match<ConcatDesc>(context, node);
  const int rank = node.out().shape.rank();
  if (!desc || rank == 0 || desc->rows != node.out().shape.size(0, rank - 1)) return false;
  return std::ranges::all_of(node.node().inputs, [&](ValueId id) {
    const Shape& part = node.graph().values[id].shape;
    return part.rank() == rank && part.size(0, rank - 1) == desc->rows;
  });
}

}  // namespace opreg::cpu
