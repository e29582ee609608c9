// Finds what can become one of MXNet's fused int8 nodes.
#ifndef OPREG_QUANTIZE_LAYERS_H_
#define OPREG_QUANTIZE_LAYERS_H_

#include <optional>
#include <string>
#include <vector>

#include "opreg/graph.h"

namespace opreg::quantize {

// A convolution with its batch norm, residual add and activation, or a fully connected node.
struct Layer {
  std::string name;
  std::vector<size_t> nodes;  // Places in the graph, in order.
  bool is_convolution = false;
  bool is_dynamic = false;  // It reads tokens, whose range is measured in each request.
  ValueId data = 0;
  std::vector<ValueId> weights = {};  // And the bias, if any. The batch norm is folded into them.
  std::optional<ValueId> addend = {};
  bool is_rectified = false;
  std::optional<std::string> ceiling = {};  // Of a rectifier such as ReLU6.
  ValueId output = 0;
};

// Adds the folded weights to `graph`, as variables that nothing reads yet. `inferred` is the same
// graph with its shapes and dtypes.
std::vector<Layer> FindLayers(Graph& graph, const Graph& inferred);

// The outputs of the layers that feed no other layer. Unlike what follows them, such as a softmax
// or a choice of boxes, they change in proportion to an error.
std::vector<ValueId> LastOutputs(const Graph& graph, const std::vector<Layer>& layers);

std::string TextOf(const Node& node, std::string_view key, std::string_view fallback = "");

}  // namespace opreg::quantize

#endif  // OPREG_QUANTIZE_LAYERS_H_
