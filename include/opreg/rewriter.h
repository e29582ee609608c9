// Tools for passes that replace nodes, and for the rules of opreg/op_traits.h.
//
//   std::vector<ValueId> ExpandSwish(Rewriter& rewriter, const Node& node) {
//     const ValueId gate = rewriter.Emit("sigmoid", {}, node.inputs);
//     return {rewriter.Emit("elemwise_mul", {}, {node.inputs[0], gate})};
//   }
#ifndef OPREG_REWRITER_H_
#define OPREG_REWRITER_H_

#include <any>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "opreg/function_ref.h"
#include "opreg/graph.h"
#include "opreg/pass.h"

namespace opreg {

// For each value: how many inputs of nodes, and outputs of the graph, it is.
OPREG_API std::vector<int> CountUses(const Graph& graph);

// Drops the nodes, variables and constants on which no output depends. Values keep their numbers.
OPREG_API void RemoveUnused(Graph& graph);

// Parsed attributes for a new node.
OPREG_API std::shared_ptr<const NodeAttrs> MakeAttrs(const Snapshot& registry, std::string_view op,
                                                     std::string name, AttrDict dict);
// The same for a node that does work of `origin`, and that errors name as they would name that.
OPREG_API std::shared_ptr<const NodeAttrs> MakeAttrs(const Snapshot& registry, std::string_view op,
                                                     const NodeAttrs& origin, AttrDict dict);
// The same, straight from the struct that the operator's parser would make. Such a typed node has
// no attributes as text, so only operators whose rules and kernels read the struct can have one.
OPREG_API std::shared_ptr<const NodeAttrs> MakeTypedAttrs(const Op* op, const NodeAttrs& origin,
                                                          std::any params);
// A typed copy of `attrs` with other parameters.
inline std::shared_ptr<const NodeAttrs> WithParams(const NodeAttrs& attrs, std::any params) {
  return MakeTypedAttrs(attrs.op, attrs, std::move(params));
}
// A copy of `attrs` with `changes`. Of a typed node, only "__hidden__" keys can change.
OPREG_API std::shared_ptr<const NodeAttrs> ChangeAttrs(const Snapshot& registry,
                                                       const NodeAttrs& attrs,
                                                       const AttrDict& changes);

// Builds the node list of a graph anew, in order. The graph's shapes and dtypes must be known, and
// stay so. Adding a value invalidates references to the others. Thread-compatible.
class OPREG_API Rewriter {
 public:
  // Calls `visit` for each node, which must Keep it or supply those of its outputs that are used.
  // Errors get the node's name in front.
  static void Run(Graph& graph, const PassContext& context,
                  FunctionRef<void(Rewriter&, const Node&)> visit);

  Graph& graph() const { return graph_; }
  const PassContext& context() const { return context_; }
  NodeView View(const Node& node) const { return {graph_, node}; }
  Shape shape(ValueId id) const { return graph_.values[id].shape; }
  DType dtype(ValueId id) const { return graph_.values[id].dtype; }

  // CountUses as of the start, with the uses of replaced values added to their replacements.
  const std::vector<int>& uses() const { return uses_; }

  ValueId Add(Value value);
  void Keep(Node node) { graph_.nodes.push_back(std::move(node)); }

  // Appends a node with new outputs, whose shapes and dtypes its operator's rules give.
  std::vector<ValueId> Emit(std::shared_ptr<const NodeAttrs> attrs, std::vector<ValueId> inputs);
  // The same, named after the node being visited, for an operator with one output that matters.
  ValueId Emit(std::string_view op, AttrDict dict, std::vector<ValueId> inputs);
  ValueId EmitTyped(std::string_view op, std::any params, std::vector<ValueId> inputs);

  // These emit nothing if there is nothing to change.
  ValueId Reshape(ValueId id, const Shape& shape);
  ValueId Cast(ValueId id, DType dtype);
  ValueId MoveAxis(ValueId id, int from, int to);  // Either may count from the end.

  // A float32 constant with `count` equal elements.
  ValueId Filled(int64_t count, float element);

  // Later nodes, and the graph's outputs, get `replacement` instead of `original`.
  void Replace(ValueId original, ValueId replacement);

 private:
  Rewriter(Graph& graph, const PassContext& context);

  Graph& graph_;
  const PassContext& context_;
  std::vector<int> uses_;
  std::vector<ValueId> replacements_;
  std::shared_ptr<const NodeAttrs> visited_;
};

}  // namespace opreg

#endif  // OPREG_REWRITER_H_
