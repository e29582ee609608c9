// A computation as a flat list of nodes over numbered values. Each value is written once, and a
// node comes after the nodes that feed it, so no algorithm on a graph needs recursion.
#ifndef OPREG_GRAPH_H_
#define OPREG_GRAPH_H_

#include <any>
#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "opreg/buffer.h"
#include "opreg/dtype.h"
#include "opreg/op.h"
#include "opreg/shape.h"

namespace opreg {

using ValueId = int32_t;  // An index into Graph::values.

// A variable, a constant, or one output of a node.
struct Value {
  int64_t bytes() const { return shape.size() * WidthOf(dtype); }

  Shape shape = Shape::Unknown();
  DType dtype = DType::kUnknown;
  ConstantPtr constant = nullptr;  // The elements, if they are known before any input is.
  std::string name = {};           // Of a variable.
};

struct Node {
  std::shared_ptr<const NodeAttrs> attrs;
  std::vector<ValueId> inputs;
  std::vector<ValueId> outputs;  // The hidden ones too.
};

// Copies share the nodes' attributes and the constants. Thread-compatible.
struct Graph {
  ValueId Add(Value value) {
    values.push_back(std::move(value));
    return static_cast<ValueId>(values.size() - 1);
  }

  std::vector<Value> values;
  std::vector<Node> nodes;
  std::vector<ValueId> variables;  // Inputs and weights, in depth-first order from the outputs.
  std::vector<ValueId> outputs;
  bool numpy_shapes = false;  // Rank 0 and empty axes exist, and an extent of 0 is not "unknown".
  std::map<std::string, std::any, std::less<>> attrs;  // What passes leave for one another.
};

// One node together with the values around it. Valid while the graph is unchanged.
// Thread-compatible.
class OPREG_API NodeView {
 public:
  NodeView(const Graph& graph, const Node& node) : graph_(&graph), node_(&node) {}

  const Graph& graph() const { return *graph_; }
  const Node& node() const { return *node_; }
  const NodeAttrs& attrs() const { return *node_->attrs; }
  template <typename Params>
  const Params& params() const {
    return attrs().params<Params>();
  }

  int num_inputs() const { return static_cast<int>(node_->inputs.size()); }
  int num_outputs() const { return static_cast<int>(node_->outputs.size()); }
  const Value& in(int index) const;
  const Value& out(int index = 0) const;

  // Whether every input and output has this dtype.
  bool is_all(DType dtype) const;

 private:
  const Graph* graph_;
  const Node* node_;
};

// "node 'conv1' (Convolution)", to put in front of an error.
OPREG_API std::string Describe(const NodeAttrs& attrs);

}  // namespace opreg

#endif  // OPREG_GRAPH_H_
