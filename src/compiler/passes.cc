#include "compiler/passes.h"

#include <algorithm>

namespace opreg {

void RegisterPasses(Transaction& tx) {
  const auto define = [&](int order, std::string_view name, Pass pass) {
    pass.plan_order = order;
    pass.fits_any_size = order < kOrderOptimized;
    tx.define(kPasses, name, std::move(pass));
  };
  const auto rewrite = [](const char* description, auto* body) {
    return Pass{description, body, true, {kShapesInferred, kTypesInferred}};
  };
  const auto optimization = [&](const char* description, auto* body) {
    Pass pass = rewrite(description, body);
    pass.is_optimization = true;
    return pass;
  };
  define(100, "InferShape",
         {"Finds the shape of every value.",
          InferShapes,
          false,
          {},
          {kShapesInferred},
          {"FInferShape"}});
  define(200, "InferType",
         {"Finds the dtype of every value, and converts float weights that do not fit.",
          InferTypes,
          true,
          {kShapesInferred},
          {kTypesInferred}});
  define(275, "Expand", rewrite("Replaces nodes that are defined by others.", ExpandNodes));
  define(300, "PromoteTypes",
         rewrite("Converts around nodes whose dtypes no kernel accepts.", PromoteTypes));
  define(400, "DropIgnoredInputs",
         rewrite("Cuts off inputs whose elements are never read.", DropIgnoredInputs));
  define(500, "RemoveIdentities",
         optimization("Removes nodes that change nothing.", RemoveIdentities));
  define(600, "Lower", optimization("Replaces nodes with ones that can be fused.", LowerNodes));
  define(700, "FuseEpilogues",
         optimization("Moves elementwise work into the node before it.", FuseEpilogues));
  define(800, "ChooseLayouts",
         optimization("Keeps images channels-last wherever that is faster.", ChooseLayouts));
  define(900, "FoldConstants",
         optimization("Computes now what depends only on weights.", FoldConstants));
  define(1000, "DetachOutputs", rewrite("Copies outputs that are views of inputs.", DetachOutputs));
  define(1100, "PlaceOnGpu", rewrite("Copies tensors between the host and a GPU.", PlaceOnGpu));
}

std::vector<PlanPass> ListPlanPasses(const PassContext& context) {
  std::vector<PlanPass> passes;
  for (const std::string_view name : context.registry.ListNames(kPasses)) {
    const Pass& pass = context.registry.Get(kPasses, name);
    if (pass.plan_order == 0 || (pass.is_optimization && !context.optimize)) continue;
    passes.push_back({name, &pass});
  }
  std::sort(passes.begin(), passes.end(), [](const PlanPass& a, const PlanPass& b) {
    return std::pair(a.pass->plan_order, a.name) < std::pair(b.pass->plan_order, b.name);
  });
  return passes;
}

void Optimize(Graph& graph, const PassContext& context, std::span<const PlanPass> passes) {
  std::vector<std::string_view> names;
  names.reserve(passes.size());
  for (const PlanPass& named : passes) names.push_back(named.name);
  ApplyPasses(graph, names, context);
}

}  // namespace opreg
