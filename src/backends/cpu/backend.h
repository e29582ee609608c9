#ifndef OPREG_BACKENDS_CPU_BACKEND_H_
#define OPREG_BACKENDS_CPU_BACKEND_H_

#include <string>
#include <string_view>

#include "opreg/kernel.h"
#include "opreg/pass.h"
#include "opreg/transaction.h"

namespace opreg::cpu {

// The tuned float32 kernels, which outrank the portable ones, and the passes that go with them.
void RegisterKernels(Transaction& tx);

// The files of this folder.
void RegisterAxes(Transaction& tx);
void RegisterConvolution(Transaction& tx);
void RegisterDepthwise(Transaction& tx);
void RegisterElementwise(Transaction& tx);
void RegisterFullyConnected(Transaction& tx);
void RegisterConcatFusion(Transaction& tx);
void RegisterTranspose(Transaction& tx);
void RegisterPipeline(Transaction& tx);
void RegisterPooling(Transaction& tx);
void RegisterMatmul(Transaction& tx);
void RegisterRewrites(Transaction& tx);
void RegisterWinograd(Transaction& tx);

struct Tuned {
  std::string name;
  KernelBuilder build;
  FNodeTest accepts = nullptr;  // Asked only about nodes whose tensors are all float32.
  int rank = 0;                 // Among the tuned kernels of one operator; the highest goes first.
};
void AddKernel(Transaction& tx, std::string_view op, Tuned kernel,
               SourceLocation where = SourceLocation::Here());

// An optimisation of plans for the CPU. Only those from kOrderSized on may depend on extents beyond
// what kFitsAnySize allows.
inline constexpr int kOrderSized = 910;
void AddPass(Transaction& tx, int plan_order, std::string_view name, std::string description,
             void (*body)(Graph&, const PassContext&),
             SourceLocation where = SourceLocation::Here());

// An operator whose nodes only such a pass makes, so it needs no rules.
void AddFusedOp(Transaction& tx, std::string_view name, std::string description,
                SourceLocation where = SourceLocation::Here());
std::shared_ptr<const NodeAttrs> FusedAttrs(const Snapshot& registry, std::string_view op,
                                            const NodeAttrs& origin, std::any params);

// Whether the node is float32, is of this operator, and has not been claimed by a plug-in.
bool IsPlain(const PassContext& context, const NodeView& node, std::string_view op);

}  // namespace opreg::cpu

#endif  // OPREG_BACKENDS_CPU_BACKEND_H_
