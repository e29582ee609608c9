// The single path for rare dtypes: convert, compute in float32, float64 or int64, and convert back.
#include <algorithm>
#include <map>

#include "compiler/kernel_selection.h"
#include "compiler/passes.h"
#include "graph/origin.h"
#include "opreg/op_traits.h"
#include "opreg/rewriter.h"

namespace opreg {
namespace {

// The dtypes in which the node could be computed, the best first.
std::vector<DType> ComputeTypes(const Snapshot& registry, const NodeView& node) {
  const std::vector<int> ignored = Indices(registry, kIgnoreInputs, node.attrs());
  std::vector<DType> dtypes;
  for (int i = 0; i < node.num_inputs(); ++i) {
    if (std::ranges::count(ignored, i) == 0) dtypes.push_back(node.in(i).dtype);
  }
  for (int i = 0; i < node.num_outputs(); ++i) dtypes.push_back(node.out(i).dtype);

  const auto fits_float32 = [](DType t) { return t == DType::kFloat32 || WidthOf(t) < 4; };
  const DType real = std::ranges::all_of(dtypes, fits_float32) ? DType::kFloat32 : DType::kFloat64;
  if (std::ranges::any_of(dtypes, IsFloat)) return {real};
  // Masks are exact in float32, which has the tuned kernels and those of a GPU.
  if (std::ranges::count(dtypes, DType::kBool) == std::ssize(dtypes)) return {real, DType::kInt64};
  return {DType::kInt64, real};
}

// From a bfloat16 result to the float32 that it was computed as. A converted node reads that, so
// the layers of a mixed-precision model fuse as those of a float32 one do.
using Unrounded = std::map<ValueId, ValueId>;

// Casts the inputs, and gives the node new outputs. Casts that end up unused are removed.
Node Converted(Rewriter& rewriter, Node node, DType dtype, const Unrounded& unrounded) {
  if (!node.inputs.empty()) {
    const DType given = rewriter.dtype(node.inputs[0]);
    AttrDict hidden = {{kConvertedFrom, Str(given)}};
    if (given == DType::kBfloat16) hidden[kAllowBfloat16];
    node.attrs = ChangeAttrs(rewriter.context().registry, *node.attrs, hidden);
  }
  for (ValueId& id : node.inputs)
    id = rewriter.Cast(unrounded.contains(id) ? unrounded.at(id) : id, dtype);
  for (ValueId& id : node.outputs) id = rewriter.Add({rewriter.shape(id), dtype});
  return node;
}

}  // namespace

void PromoteTypes(Graph& graph, const PassContext& context) {
  Unrounded unrounded;
  Rewriter::Run(graph, context, [&](Rewriter& rewriter, const Node& original) {
    const auto has_kernel = [&](const Node& node) {
      return SelectKernel(context, rewriter.View(node)) != nullptr;
    };
    if (has_kernel(original)) return rewriter.Keep(original);
    Node node;
    for (const DType dtype : ComputeTypes(context.registry, rewriter.View(original))) {
      node = Converted(rewriter, original, dtype, unrounded);
      if (has_kernel(node)) break;
    }
    rewriter.Keep(node);
    for (size_t i = 0; i < node.outputs.size(); ++i) {
      const ValueId before = original.outputs[i];
      const ValueId after = rewriter.Cast(node.outputs[i], rewriter.dtype(before));
      if (rewriter.dtype(after) == DType::kBfloat16) unrounded[after] = node.outputs[i];
      rewriter.Replace(before, after);
    }
  });
}

}  // namespace opreg
