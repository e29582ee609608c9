#ifndef OPREG_RUNTIME_SIGNATURE_H_
#define OPREG_RUNTIME_SIGNATURE_H_

#include <map>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "opreg/op_attrs.h"
#include "opreg/tensor.h"

namespace opreg {

template <typename T>
using ByName = std::map<std::string, T, std::less<>>;
using NameSet = std::set<std::string, std::less<>>;

// A model's arrays, by the names that a parameter file gives them.
using Parameters = ByName<Value>;
Parameters ReadParameters(std::string_view file);  // Throws Error.

struct Variable {
  enum Role {
    kInput,
    kLabel,  // May be given, but is never read.
    kWeight,
    kMissingWeight,
    kUnreadWeight,  // It is missing too, as a fixed gamma may be.
  };

  ValueId id = 0;
  Value value = {};              // As the symbol declares it. In a plan, as it was compiled.
  const Value* saved = nullptr;  // Its array among the parameters.
  Role role = kInput;
  bool is_read = false;  // Its elements matter to an output.
  bool is_auxiliary = false;
  bool is_declared = false;
};

// What a model takes and gives. Its files do not say, so every API and the command line ask here.
// Thread-compatible.
class Signature {
 public:
  // `outputs` name nodes or their outputs, in place of the graph's own. `graph` may have
  // unsupported nodes, and `parameters` must outlive this. Throws Error.
  Signature(Graph graph, const Parameters& parameters, const Names& outputs, Snapshot registry);

  const Graph& graph() const { return graph_; }  // With the weights filled in.
  Graph& graph() { return graph_; }
  const Names& outputs() const { return outputs_; }
  const ByName<Variable>& variables() const { return variables_; }
  // Inputs come in the order of their positions: data2 before data10, and what is never read last.
  Names List(Variable::Role role) const;

  // Makes a variable an input of that shape, and of that dtype if one is given. Throws Error.
  void Declare(const TensorInfo& input);

  // Cuts off the outputs that cannot be computed, and returns for each what it depends on, or an
  // empty string. If `absent` is null, only unsupported nodes count. See withhold.h.
  Names Withhold(bool needs_all, const NameSet* absent);

  // The graph with all the shapes and dtypes that follow. Throws Error if they conflict.
  Graph Infer() const;

 private:
  void Classify();

  Snapshot registry_;
  const Parameters* parameters_;
  Graph graph_;
  Names outputs_;
  ByName<Variable> variables_;
};

// Gives a variable the elements of `array`. Throws Error unless they fit what it has of a shape.
void FillWeight(Value& variable, const Value& array);

// The index of a name, or `position` if the name is empty. Only the first `listed` tensors have a
// position. Throws Error.
size_t FindTensor(std::span<const TensorInfo> tensors, size_t listed, const char* noun,
                  std::string_view name, size_t position);

}  // namespace opreg

#endif  // OPREG_RUNTIME_SIGNATURE_H_
