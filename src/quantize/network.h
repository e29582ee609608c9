#ifndef OPREG_QUANTIZE_NETWORK_H_
#define OPREG_QUANTIZE_NETWORK_H_

#include <span>
#include <string_view>
#include <vector>

#include "opreg/op_attrs.h"
#include "opreg/params.h"
#include "runtime/signature.h"

namespace opreg::quantize {

// The float model. Thread-compatible.
struct Network {
  // `inputs` are those of one request. Throws Error, also if the model is quantised already.
  Network(Signature signature, std::span<const TensorInfo> inputs, const Snapshot& registry);

  Snapshot registry;
  Graph graph;     // As it is saved, with its weights, but without nodes that only copy.
  Graph inferred;  // The same, with the shapes and dtypes of that request.
  // For each value: whether it follows a choice that a rounding error can change, as the boxes
  // after a non-maximum suppression do. It then cannot be compared element by element.
  std::vector<bool> follows_choice;
};

// Where the error of a quantised model is measured. That is at its outputs, or before their softmax
// or sigmoid; and for an output that follows a choice, at the last of `layer_outputs` before it.
std::vector<ValueId> FindProbes(const Network& network, std::span<const ValueId> layer_outputs);

bool IsOneOf(const Node& node, std::initializer_list<std::string_view> ops);

template <typename T>
T AttrOf(const Node& node, std::string_view key, T fallback) {
  Fields(node.attrs->dict).Optional(key, fallback, "");
  return fallback;
}

}  // namespace opreg::quantize

#endif  // OPREG_QUANTIZE_NETWORK_H_
