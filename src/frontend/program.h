#ifndef OPREG_FRONTEND_PROGRAM_H_
#define OPREG_FRONTEND_PROGRAM_H_

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "base/cache.h"
#include "frontend/mode.h"
#include "frontend/ndarray.h"

namespace opreg {

class ContextPool;

namespace frontend {

// An inner value of a run, for a monitor.
struct Observation {
  enum Kind { kVariable, kInput, kOutput };  // A variable comes just before the input that it is.

  Kind kind;
  std::string name;
  std::string op;  // Of the node that reads or writes it.
  NDArray array;
};

// A graph that runs on arrays, on one device. Imperative calls, cached operators and executors are
// all made of these.
//
// Each run is given all variables, but the weights among them become the constants of a model, so
// that they are folded and packed. A write to one makes the next run load a new model. A weight
// that keeps changing is fed like data instead, until it has been still for a while. Thread-safe.
class Program {
 public:
  // `is_weight` is for each variable. Runs work in the memory of `pool`, which must serve only this
  // device, or else in their own. Throws Error if `mode` asks for what only training does.
  Program(Graph graph, std::vector<bool> is_weight, Context context, Mode mode,
          std::shared_ptr<ContextPool> pool = nullptr);

  // `inputs` are for the variables, and may be on any device. The outputs are new arrays. With
  // `observations` nothing is fused. Throws Error.
  std::vector<NDArray> Run(std::span<const NDArray> inputs,
                           std::vector<Observation>* observations = nullptr) const;

 private:
  struct Binding;
  using Strikes = std::vector<int>;

  std::shared_ptr<const Binding> BindingFor(std::span<const NDArray> inputs) const;
  std::shared_ptr<const Binding> Bind(std::span<const NDArray> inputs, Strikes strikes) const;
  const std::string& NameOf(size_t input) const {
    return graph_.values[graph_.variables[input]].name;
  }

  Graph graph_;
  const std::vector<bool> is_weight_;
  const Context context_;
  const std::shared_ptr<ContextPool> pool_;
  mutable Cache<Binding> bindings_;  // So that threads which find a change at once load one model.
  mutable SharedCell<const Binding> latest_;
};

// For each variable, whether it is a weight by its name, or an auxiliary state.
std::vector<bool> GuessWeights(const Graph& graph);

}  // namespace frontend
}  // namespace opreg

#endif  // OPREG_FRONTEND_PROGRAM_H_
