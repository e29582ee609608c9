// The passes that turn a loaded graph into one that can run, in the order in which they do so.
// Each takes time linear in the size of the graph.
#ifndef OPREG_COMPILER_PASSES_H_
#define OPREG_COMPILER_PASSES_H_

#include <span>
#include <string_view>
#include <vector>

#include "opreg/limits.h"
#include "opreg/pass.h"

namespace opreg {

// The graph attributes that InferShapes and InferTypes leave.
inline constexpr const char* kShapesInferred = "shape";
inline constexpr const char* kTypesInferred = "dtype";

// The graph attribute, a std::vector<ValueId>, that lists the variables whose floats InferTypes
// may convert.
inline constexpr const char* kConvertibleVariables = "convertible_variables";

void InferShapes(Graph& graph, const PassContext& context);
void InferTypes(Graph& graph, const PassContext& context);
void ExpandNodes(Graph& graph, const PassContext& context);
void PromoteTypes(Graph& graph, const PassContext& context);
void DropIgnoredInputs(Graph& graph, const PassContext& context);
void RemoveIdentities(Graph& graph, const PassContext& context);
void LowerNodes(Graph& graph, const PassContext& context);
void FuseEpilogues(Graph& graph, const PassContext& context);
void ChooseLayouts(Graph& graph, const PassContext& context);
// Once a graph has this much of folded constants, its other nodes are left to the runs.
inline constexpr int64_t kMostFoldedBytes = kMaxPlanBytes / 8;
void FoldConstants(Graph& graph, const PassContext& context);
void DetachOutputs(Graph& graph, const PassContext& context);
void PlaceOnGpu(Graph& graph, const PassContext& context);

void RegisterPasses(Transaction& tx);

// The passes that have a plan_order, in that order: these, and those of back ends and plug-ins.
struct PlanPass {
  std::string_view name;
  const Pass* pass;
};
std::vector<PlanPass> ListPlanPasses(const PassContext& context);

void Optimize(Graph& graph, const PassContext& context, std::span<const PlanPass> passes);
inline void Optimize(Graph& graph, const PassContext& context) {
  Optimize(graph, context, ListPlanPasses(context));
}

}  // namespace opreg

#endif  // OPREG_COMPILER_PASSES_H_
