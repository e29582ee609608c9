// The passes that only the tuned kernels need. They know nodes by their primitive descriptors.
#ifndef OPREG_BACKENDS_CPU_PASSES_PASSES_H_
#define OPREG_BACKENDS_CPU_PASSES_PASSES_H_

#include <optional>
#include <string>
#include <string_view>

#include "backends/cpu/kernels/kernels.h"
#include "compiler/kernel_selection.h"
#include "opreg/op_def.h"
#include "opreg/pass.h"
#include "ops/nn/convolution.h"

namespace opreg::cpu {

// The files of this folder.
void AddAverageFirstPass(Transaction& tx);
void AddConcatFusionPasses(Transaction& tx);
void AddHardSwishPass(Transaction& tx);
void AddKeepBytesPass(Transaction& tx);
void AddPaddingPass(Transaction& tx);
void AddPipelinesPass(Transaction& tx);
void AddQuantizedLayersPass(Transaction& tx);
void AddRectifiedPass(Transaction& tx);
void AddStridesPass(Transaction& tx);

// An optimisation of plans for the CPU. Only those from kOrderSized on may depend on extents beyond
// what kFitsAnySize allows.
inline constexpr int kOrderSized = 910;
void AddPass(Transaction& tx, int plan_order, std::string_view name, std::string description,
             void (*body)(Graph&, const PassContext&),
             SourceLocation where = SourceLocation::Here());

// An operator whose nodes only a sized pass makes, as typed nodes, so it needs no rules.
OpDef DefineFusedOp(Transaction& tx, std::string_view name, std::string description,
                    SourceLocation where = SourceLocation::Here());

// The node's descriptor, if it has those dtypes and no plug-in has claimed it.
template <typename Desc>
std::optional<Desc> Match(const PassContext& context, const NodeView& node,
                          const TypeConstraint& types = kAllFloat32) {
  if (!types.Admits(node)) return std::nullopt;
  std::optional<Desc> desc = DescriptorOf<Desc>(node);
  if (desc && !MayRewrite(context, node)) desc.reset();
  return desc;
}

// The same for the parameters of a fused convolution, which passes change. Null if it is none.
const ops::FusedConvParams* MatchFusedConv(const PassContext& context, const NodeView& node,
                                           const TypeConstraint& types = kAllFloat32);
// The same, if its data and its output are NCHW.
const ops::FusedConvParams* MatchPlanarConv(const PassContext& context, const NodeView& node,
                                            const TypeConstraint& types = kAllFloat32);
// Whether it concatenates float32 along the last axis.
bool MatchLastAxisConcat(const PassContext& context, const NodeView& node);

}  // namespace opreg::cpu

#endif  // OPREG_BACKENDS_CPU_PASSES_PASSES_H_
