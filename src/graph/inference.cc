#include "opreg/inference.h"

#include <algorithm>

#include "base/text.h"
#include "graph/inference_traits.h"
#include "opreg/op_attrs.h"

namespace opreg {
namespace {

template <typename T>
std::vector<T> Gather(const Graph& graph, const std::vector<ValueId>& ids) {
  std::vector<T> known;
  known.reserve(ids.size());
  for (const ValueId id : ids) known.push_back(graph.values[id].*InferenceTraits<T>::kMember);
  return known;
}

std::string DescribeInput(const Snapshot& registry, const NodeView& node, int index) {
  const Value& value = node.in(index);
  std::string text = Str("input '", InputName(registry, node.attrs(), index), "'");
  if (value.name.empty()) return text;
  return Str(text, value.constant ? " (parameter " : " (variable ", Quoted(value.name), ")");
}

}  // namespace

template <typename T>
Inference<T>::Inference(const Snapshot& registry, const Graph& graph, const Node& node)
    : registry_(registry),
      node_(graph, node),
      inputs_(Gather<T>(graph, node.inputs)),
      outputs_(Gather<T>(graph, node.outputs)) {}

template <typename T>
T Inference<T>::in(int index) const {
  node_.in(index);  // Checks the index.
  return inputs_[index];
}

template <typename T>
T Inference<T>::out(int index) const {
  node_.out(index);
  return outputs_[index];
}

template <typename T>
bool Inference<T>::inputs_known() const {
  return std::all_of(inputs_.begin(), inputs_.end(), InferenceTraits<T>::IsComplete);
}

template <typename T>
void Inference<T>::set_in(int index, const T& known) {
  node_.in(index);
  if (InferenceTraits<T>::Merge(inputs_[index], known)) return;
  Fail(DescribeInput(registry_, node_, index), " has ", InferenceTraits<T>::kNoun, " ",
       inputs_[index], ", but ", known, " is expected");
}

template <typename T>
void Inference<T>::set_out(int index, const T& known) {
  node_.out(index);
  if (InferenceTraits<T>::Merge(outputs_[index], known)) return;
  Fail("output ", index, " has ", InferenceTraits<T>::kNoun, " ", known,
       ", but what uses it needs ", outputs_[index]);
}

template <typename T>
void Inference<T>::UnifyAll() {
  T common = InferenceTraits<T>::Nothing();
  for (int i = 0; i < num_inputs(); ++i) {
    set_in(i, common);
    common = inputs_[i];
  }
  for (int i = 0; i < num_outputs(); ++i) {
    set_out(i, common);
    common = outputs_[i];
  }
  std::fill(inputs_.begin(), inputs_.end(), common);
  std::fill(outputs_.begin(), outputs_.end(), common);
}

template <typename T>
void Inference<T>::Unify(int input, int output) {
  set_out(output, in(input));
  set_in(input, out(output));
}

template <typename T>
void Inference<T>::forget_in(int index) {
  node_.in(index);
  inputs_[index] = InferenceTraits<T>::Nothing();
}

template class Inference<Shape>;
template class Inference<DType>;

}  // namespace opreg
