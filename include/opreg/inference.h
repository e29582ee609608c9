// How an operator tells the shapes and dtypes of its inputs and outputs from one another.
//
// A rule is run whenever something around its node becomes known, until nothing changes anywhere,
// so knowledge flows both ways. It must cope with what is still unknown, and it is the place to
// reject bad input: a kernel may rely on whatever its operator's rules have checked. Any number of
// threads may run a rule at once.
#ifndef OPREG_INFERENCE_H_
#define OPREG_INFERENCE_H_

#include <functional>
#include <vector>

#include "opreg/graph.h"
#include "opreg/registry.h"

namespace opreg {

// What is known around one node. T is Shape or DType. Thread-compatible.
template <typename T>
class OPREG_API Inference {
 public:
  Inference(const Snapshot& registry, const Graph& graph, const Node& node);

  const Snapshot& registry() const { return registry_; }
  const NodeView& node() const { return node_; }
  template <typename Params>
  const Params& params() const {
    return node_.params<Params>();
  }
  bool numpy_shapes() const { return node_.graph().numpy_shapes; }

  int num_inputs() const { return node_.num_inputs(); }
  int num_outputs() const { return node_.num_outputs(); }
  T in(int index) const;
  T out(int index = 0) const;
  bool inputs_known() const;

  // These add to what is known. They throw Error, naming the value, if it contradicts that.
  void set_in(int index, const T& known);
  void set_out(int index, const T& known);

  // Makes all inputs and outputs alike. It is the default rule for dtypes.
  void UnifyAll();
  void Unify(int input, int output);

  // For those who run rules: reconsiders an input as if nothing were known about it.
  void forget_in(int index);

 private:
  Snapshot registry_;
  NodeView node_;
  std::vector<T> inputs_;
  std::vector<T> outputs_;
};

using ShapeInference = Inference<Shape>;
using TypeInference = Inference<DType>;

using FInferShape = std::function<void(ShapeInference&)>;
using FInferType = std::function<void(TypeInference&)>;

inline constexpr AttrKey<FInferShape> kInferShape{"FInferShape"};
inline constexpr AttrKey<FInferType> kInferType{"FInferType"};

}  // namespace opreg

#endif  // OPREG_INFERENCE_H_
