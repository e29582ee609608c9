// The single path for rare dtypes: convert, compute in float32 or float64, and convert back.
#include <algorithm>

#include "graph/dispatch.h"
#include "graph/rewrite_attrs.h"
#include "graph/rewriter.h"
#include "passes/passes.h"

namespace opreg {
namespace {

bool FitsFloat32(DType dtype) { return dtype == DType::kFloat32 || WidthOf(dtype) < 4; }

DType ComputeType(const Snapshot& registry, const NodeView& node) {
  const std::vector<int> ignored = Indices(registry, kIgnoreInputs, node.attrs());
  for (int i = 0; i < node.num_inputs(); ++i) {
    const bool is_read = std::find(ignored.begin(), ignored.end(), i) == ignored.end();
    if (is_read && !FitsFloat32(node.in(i).dtype)) return DType::kFloat64;
  }
  for (int i = 0; i < node.num_outputs(); ++i) {
    if (!FitsFloat32(node.out(i).dtype)) return DType::kFloat64;
  }
  return DType::kFloat32;
}

}  // namespace

void PromoteTypes(Graph& graph, const PassContext& context) {
  Rewriter::Run(graph, context, [&](Rewriter& rewriter, const Node& original) {
    const NodeView view = rewriter.View(original);
    if (SelectKernel(context, view) != nullptr) return rewriter.Keep(original);
    const DType compute = ComputeType(context.registry, view);
    Node node = original;
    if (view.num_inputs() > 0) {
      node.attrs =
          ChangeAttrs(context.registry, *node.attrs, {{kConvertedFrom, Str(view.in(0).dtype)}});
    }
    for (ValueId& id : node.inputs) id = rewriter.Cast(id, compute);
    for (ValueId& id : node.outputs) id = rewriter.Add({rewriter.shape(id), compute});
    rewriter.Keep(node);
    for (size_t i = 0; i < node.outputs.size(); ++i) {
      const ValueId before = original.outputs[i];
      rewriter.Replace(before, rewriter.Cast(node.outputs[i], rewriter.dtype(before)));
    }
  });
}

}  // namespace opreg
