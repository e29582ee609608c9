// Finds what can become one of MXNet's int8 nodes. That follows MXNet's format, so unlike a pass it
// knows operators by name.
#ifndef OPREG_QUANTIZE_LAYERS_H_
#define OPREG_QUANTIZE_LAYERS_H_

#include <compare>
#include <limits>
#include <optional>
#include <string>
#include <vector>

#include "opreg/quantize.h"
#include "quantize/network.h"

namespace opreg::quantize {

// A value, and the axis along which a layer sees its channels.
struct Channels {
  auto operator<=>(const Channels&) const = default;

  ValueId value = 0;
  int axis = 1;
};

// rectify(leak(product(data, weight) * scales + bias) + addend). Only a convolution has more than
// the product and the bias.
struct Layer {
  enum Kind { kConvolution, kFullyConnected, kEmbedding };

  Kind kind = kConvolution;
  std::string name = {};
  std::vector<size_t> nodes = {};  // Places in the graph, in order.
  double flops = 0;

  Channels data = {};
  bool is_dynamic = false;  // The range of the data is measured in each request.
  ValueId weight = 0;
  bool shares_weight = false;
  std::vector<float> scales = {};  // For each row of the weight. A batch norm is folded into these.
  std::vector<float> bias = {};
  float slope = 1;
  std::optional<ValueId> addend = {};
  bool is_rectified = false;
  float ceiling = std::numeric_limits<float>::infinity();  // Of a rectifier such as ReLU6.
  ValueId output = 0;
};

struct Layers {
  std::vector<Layer> candidates;  // In the order of the graph.
  std::vector<FloatLayer> refused;
};

// Throws Error if one of `keep_float` is no layer.
Layers FindLayers(const Network& network, const Names& keep_float);

// The 8-bit operator that does the work of a node between convolutions, or an empty string.
std::string_view QuantizedTwinOf(const NodeView& view);

}  // namespace opreg::quantize

#endif  // OPREG_QUANTIZE_LAYERS_H_
