#include <algorithm>

#include "compiler/passes.h"
#include "graph/inference_traits.h"
#include "graph/propagate.h"
#include "opreg/rewriter.h"

namespace opreg {
namespace {

// The rule's verdict when the convertible inputs may take any float dtype, if there is one.
std::optional<TypeInference> Reconsider(const Rewriter& rewriter, const Node& node,
                                        const std::vector<bool>& convertible) {
  TypeInference types(rewriter.context().registry, rewriter.graph(), node);
  std::vector<int> open;
  for (int i = 0; i < types.num_inputs(); ++i) {
    if (convertible[node.inputs[i]] && IsFloat(types.in(i))) open.push_back(i);
  }
  for (const int i : open) types.forget_in(i);
  try {
    InferenceTraits<DType>::RunRule(types);
    for (const int i : open) {
      if (types.in(i) == DType::kUnknown) types.set_in(i, DType::kFloat32);
      if (!IsFloat(types.in(i))) return std::nullopt;
    }
    InferenceTraits<DType>::RunRule(types);
  } catch (const Error&) {
    return std::nullopt;  // The first error describes the model as it is.
  }
  return types;
}

TypeInference InferNode(const Rewriter& rewriter, const Node& node,
                        const std::vector<bool>& convertible) {
  try {
    TypeInference types(rewriter.context().registry, rewriter.graph(), node);
    InferenceTraits<DType>::RunRule(types);
    return types;
  } catch (const Error&) {
    if (std::optional<TypeInference> types = Reconsider(rewriter, node, convertible)) return *types;
    throw;
  }
}

}  // namespace

void InferTypes(Graph& graph, const PassContext& context) {
  CompleteVariableTypes(graph, context.registry);

  // Weights, and what is computed from weights alone.
  std::vector<bool> convertible(graph.values.size());
  if (const auto listed = graph.attrs.find(kConvertibleVariables); listed != graph.attrs.end()) {
    for (const ValueId id : std::any_cast<const std::vector<ValueId>&>(listed->second)) {
      convertible[id] = true;
    }
  }
  Rewriter::Run(graph, context, [&](Rewriter& rewriter, const Node& original) {
    const TypeInference types = InferNode(rewriter, original, convertible);
    const bool from_weights = std::all_of(original.inputs.begin(), original.inputs.end(),
                                          [&](ValueId id) { return convertible[id]; });
    Node node = original;
    for (int i = 0; i < types.num_inputs(); ++i) {
      node.inputs[i] = rewriter.Cast(node.inputs[i], types.in(i));
    }
    for (int i = 0; i < types.num_outputs(); ++i) {
      const DType dtype = types.out(i);
      graph.values[node.outputs[i]].dtype = dtype == DType::kUnknown ? DType::kFloat32 : dtype;
      convertible[node.outputs[i]] = from_weights;
    }
    rewriter.Keep(std::move(node));
  });
  graph.attrs[kTypesInferred] = true;
}

}  // namespace opreg
