// What the operators that hold subgraphs share.
#ifndef OPREG_OPS_CONTROL_SUBGRAPHS_H_
#define OPREG_OPS_CONTROL_SUBGRAPHS_H_

#include <algorithm>
#include <string_view>
#include <vector>

#include "base/elements.h"
#include "graph/inference_traits.h"
#include "opreg/subgraph.h"

namespace opreg::ops {

// The operators of MXNet 1.x, and their twins of 2.0.
enum class ControlApi { kContrib, kNpx };

inline void DeclareArgs(Fields& fields, ControlApi api, int64_t subgraphs, int64_t& num_inputs) {
  const int64_t others = api == ControlApi::kContrib ? subgraphs : 0;
  const char* meaning =
      others > 0 ? "The number of inputs and subgraphs." : "The number of inputs.";
  fields.Required("num_args", num_inputs, meaning).AtLeast(others);
  num_inputs -= others;
}

inline void RequireSubgraphs(const NodeAttrs& attrs, size_t count) {
  Require(attrs.subgraphs.size() == count, "it needs ", count, " subgraphs, but has ",
          attrs.subgraphs.size());
}

// `sources` must give one of the node's inputs for each variable of the subgraph.
inline void RequireSignature(const Graph& subgraph, std::string_view noun, const Ints& sources,
                             int64_t num_inputs, int64_t num_outputs) {
  Require(subgraph.variables.size() == sources.size(), "its ", noun, " has ",
          subgraph.variables.size(), " inputs, but is given ", sources.size());
  Require(std::ssize(subgraph.outputs) == num_outputs, "its ", noun, " has ",
          subgraph.outputs.size(), " outputs, but needs ", num_outputs);
  for (const int64_t source : sources) {
    Require(source < num_inputs, "its ", noun, " is given input ", source, ", but there are only ",
            num_inputs);
  }
}

// Whether a rule has nothing left to find. Asking first keeps nested subgraphs from being visited
// exponentially often; what is skipped is checked when they are compiled.
template <typename T>
bool IsSettled(const Inference<T>& node) {
  for (int i = 0; i < node.num_outputs(); ++i) {
    if (!InferenceTraits<T>::IsComplete(node.out(i))) return false;
  }
  return node.inputs_known();
}

template <typename T>
std::vector<T> InputsOf(const Inference<T>& node) {
  std::vector<T> inputs(node.num_inputs());
  for (int i = 0; i < node.num_inputs(); ++i) inputs[i] = node.in(i);
  return inputs;
}

inline std::vector<Value> InputsOf(const NodeView& node) {
  std::vector<Value> inputs(node.num_inputs());
  for (int i = 0; i < node.num_inputs(); ++i) inputs[i] = node.in(i);
  return inputs;
}

// Unlike memcpy, it allows the null pointer of an empty tensor.
inline void CopyBytes(const void* from, int64_t bytes, void* to) {
  std::copy_n(static_cast<const std::byte*>(from), bytes, static_cast<std::byte*>(to));
}

// Subgraph 0 of a node, which yields one number. Immutable and thread-safe.
class Condition {
 public:
  Condition(KernelSetup& setup, const Ints& sources, const std::vector<Value>& inputs)
      : test_(setup.Compile({*setup.attrs().subgraphs[0], sources, inputs})) {
    const Shape& shape = test_->outputs()[0].shape;
    Require(shape.size() == 1, "its condition must be one number, but has shape ", shape);
  }

  bool Holds(const KernelCall& call, std::span<const void* const> inputs) const {
    test_->Run(call, inputs);
    return LoadElement<double>(test_->Output(call, 0), test_->outputs()[0].dtype, 0) != 0;
  }

 private:
  std::shared_ptr<const CompiledSubgraph> test_;
};

template <typename T>
void InferCondition(const Inference<T>& node, const Ints& sources, std::vector<T>& inputs) {
  std::vector<T> verdict = {InferenceTraits<T>::Nothing()};
  InferSubgraph(node.registry(), *node.node().attrs().subgraphs[0], sources, inputs, verdict);
}

}  // namespace opreg::ops

#endif  // OPREG_OPS_CONTROL_SUBGRAPHS_H_
