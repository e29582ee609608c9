// The passes that turn a loaded graph into one that can run, in the order in which they do so.
// Each takes time linear in the size of the graph.
#ifndef OPREG_PASSES_PASSES_H_
#define OPREG_PASSES_PASSES_H_

#include <string_view>

#include "opreg/pass.h"

namespace opreg {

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
void FoldConstants(Graph& graph, const PassContext& of_plan);
void DetachOutputs(Graph& graph, const PassContext& context);
void PlaceOnGpu(Graph& graph, const PassContext& context);

void RegisterPasses(Transaction& tx);

// Runs all passes that have a plan_order: these, and those of plug-ins.
void ApplyPlanPasses(Graph& graph, const PassContext& context);

}  // namespace opreg

#endif  // OPREG_PASSES_PASSES_H_
