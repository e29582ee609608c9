#include "compiler/graph_cache.h"

#include <algorithm>

#include "compiler/kernel_selection.h"
#include "compiler/passes.h"
#include "graph/compile_cache.h"
#include "opreg/op_traits.h"

namespace opreg {
namespace {

bool FitsAnySize(const PassContext& context, const Node& node) {
  const Op* op = node.attrs->op;
  // Without inputs, a node is folded into a constant of its size.
  if (node.inputs.empty() || MayBeClaimed(context, op)) return false;
  if (const bool* fits = context.registry.Find(op, kFitsAnySize)) return *fits;
  const auto has = [&](auto key) { return context.registry.Find(op, key) != nullptr; };
  return !has(kLower) && !has(kExpand) && !has(kChannelsLast) && !has(kIgnoreInputs);
}

// All that the rewriting may have seen of the shapes: see kFitsAnySize.
Digest DigestOfShapes(const Graph& graph, const PassContext& context) {
  std::vector<int64_t> facts;
  facts.reserve(32 * graph.nodes.size());
  for (const Node& node : graph.nodes) {
    const bool fits = FitsAnySize(context, node);
    for (const std::vector<ValueId>* ids : {&node.inputs, &node.outputs}) {
      for (const ValueId id : *ids) {
        const Shape& shape = graph.values[id].shape;
        facts.push_back(shape.rank());
        for (int axis = 0; axis < shape.rank(); ++axis) {
          facts.push_back(fits ? std::min(shape[axis], axis == 1 ? kManyChannels : 2)
                               : shape[axis]);
        }
      }
    }
    const NodeView view(graph, node);
    facts.push_back(fits && view.in(0).shape == view.out().shape &&
                    Holds(context.registry, kIsView, view));
  }
  return Digest::Of({reinterpret_cast<const char*>(facts.data()), facts.size() * sizeof(int64_t)});
}

// Replaces `graph` with the cached one at the same input shapes, unless that does not fit them.
bool Resize(const Graph& cached, Graph& graph, const PassContext& context) {
  Graph resized = cached;
  for (const Node& node : resized.nodes) {
    for (const ValueId id : node.outputs) resized.values[id].shape = Shape::Unknown();
  }
  for (const ValueId id : graph.variables) resized.values[id].shape = graph.values[id].shape;
  try {
    InferShapes(resized, context);
  } catch (const Error&) {
    return false;  // It has a constant that was made for another size.
  }
  const auto still_fits = [&](const Node& node) {
    const NodeView view(resized, node);
    const auto is_same = [&](ValueId id) {
      return resized.values[id].shape == cached.values[id].shape;
    };
    return (std::all_of(node.inputs.begin(), node.inputs.end(), is_same) ||
            FitsAnySize(context, node)) &&
           (view.is_all(DType::kFloat32) || SelectKernel(context, view) != nullptr);
  };
  if (!std::all_of(resized.nodes.begin(), resized.nodes.end(), still_fits)) return false;
  graph = std::move(resized);
  return true;
}

}  // namespace

std::shared_ptr<const Graph> OptimizeOrReuse(Graph& graph, const PassContext& context,
                                             Digest origin) {
  const std::vector<PlanPass> passes = ListPlanPasses(context);
  const auto sized = std::find_if(passes.begin(), passes.end(),
                                  [](const PlanPass& named) { return !named.pass->fits_any_size; });
  // On a GPU, sizes decide which nodes stay on the host.
  if (sized == passes.begin() || passes[0].pass->changes_graph ||
      std::ranges::count(passes[0].pass->provides, kShapesInferred) == 0 ||
      context.device != DeviceType::kCpu || context.constants == nullptr) {
    Optimize(graph, context, passes);
    return nullptr;
  }
  Optimize(graph, context, {passes.begin(), 1});
  const std::span<const PlanPass> rewriting(passes.begin() + 1, sized);
  const Digest key =
      origin.Then(Str(context.registry.version())).Then(DigestOfShapes(graph, context));
  bool is_own = false;
  auto cached = context.constants->optimized.GetOrBuild(key, [&] {
    Optimize(graph, context, rewriting);
    is_own = true;
    return std::make_shared<Graph>(graph);
  });
  if (!is_own && !Resize(*cached, graph, context)) Optimize(graph, context, rewriting);
  Optimize(graph, context, {sized, passes.end()});
  return cached;
}

}  // namespace opreg
