#include "passes/passes.h"

#include <algorithm>

namespace opreg {

void RegisterPasses(Transaction& tx) {
  const auto define = [&](int order, std::string_view name, Pass pass) {
    pass.plan_order = order;
    tx.define(kPasses, name, std::move(pass));
  };
  const auto rewrite = [](const char* description, auto* body) {
    return Pass{description, body, true, {"shape", "dtype"}};
  };
  const auto optimization = [&](const char* description, auto* body) {
    Pass pass = rewrite(description, body);
    pass.is_optimization = true;
    return pass;
  };
  define(100, "InferShape",
         {"Finds the shape of every value.", InferShapes, false, {}, {"shape"}, {"FInferShape"}});
  define(200, "InferType",
         {"Finds the dtype of every value, and converts float weights that do not fit.",
          InferTypes,
          true,
          {"shape"},
          {"dtype"}});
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

void ApplyPlanPasses(Graph& graph, const PassContext& context) {
  const auto pass = [&](std::string_view name) -> const Pass& {
    return context.registry.Get(kPasses, name);
  };
  std::vector<std::string_view> names = context.registry.ListNames(kPasses);
  std::erase_if(names, [&](std::string_view name) {
    return pass(name).plan_order == 0 || (pass(name).is_optimization && !context.optimize);
  });
  std::sort(names.begin(), names.end(), [&](std::string_view a, std::string_view b) {
    return std::pair(pass(a).plan_order, a) < std::pair(pass(b).plan_order, b);
  });
  ApplyPasses(graph, names, context);
}

}  // namespace opreg
