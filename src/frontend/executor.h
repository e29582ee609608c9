#ifndef OPREG_FRONTEND_EXECUTOR_H_
#define OPREG_FRONTEND_EXECUTOR_H_

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "frontend/cached_op.h"
#include "frontend/symbol_graph.h"

namespace opreg::frontend {

// A symbol that is bound to arrays. A forward pass reads those, and writes the arrays of the
// outputs. The first one compiles. Failures throw Error. Thread-safe.
class Executor {
 public:
  using Arrays = std::vector<NDArray>;

  // What SimpleBind makes the arrays from.
  struct Request {
    std::vector<Value> known;               // Shapes and dtypes, by name.
    std::map<std::string, Context> groups;  // For the variables that have a __ctx_group__.
    Names shared_arguments;                 // These and the auxiliary states
    const Executor* donor = nullptr;        // are this one's, if it has them.
    // The others are views of these, which grow as needed.
    std::map<std::string, NDArray>* buffers = nullptr;
  };

  static std::shared_ptr<Executor> Bind(const Symbol& symbol, Context context, bool numpy_shapes,
                                        const Arrays& arguments, const Arrays& auxiliary_states);
  static std::shared_ptr<Executor> SimpleBind(const Symbol& symbol, Context context,
                                              bool numpy_shapes, const Request& request);

  // One for other shapes, on views of the same arrays, and with the same packed weights.
  // `may_change_others` lets arguments that are not named change too.
  std::shared_ptr<Executor> Reshape(const std::vector<Value>& shapes, bool may_change_others,
                                    bool may_grow) const;

  const Symbol& symbol() const { return shared_->symbol; }
  Arrays inputs(SymbolGraph::Kind kind) const;
  Arrays outputs() const { return *outputs_.Load(); }  // None where only a pass tells the shape.

  void SetMonitor(std::shared_ptr<const Monitor> monitor) { monitor_.Store(std::move(monitor)); }
  void Forward(bool is_training);

 private:
  // With the executors that come from reshaping this one.
  struct Shared {
    Shared(Symbol bound, const SymbolGraph& graph, Context where, std::vector<bool> is_weight)
        : symbol(std::move(bound)),
          flat(graph),
          context(where),
          op(graph.graph, std::move(is_weight)) {}

    Symbol symbol;
    SymbolGraph flat;
    Context context;
    CachedOp op;
  };

  static std::shared_ptr<Executor> Make(std::shared_ptr<const Shared> shared, Arrays inputs);
  Executor(std::shared_ptr<const Shared> shared, Arrays inputs);

  const std::shared_ptr<const Shared> shared_;
  const Arrays inputs_;  // For each variable.
  SharedCell<const Arrays> outputs_;
  SharedCell<const Monitor> monitor_;
};

}  // namespace opreg::frontend

#endif  // OPREG_FRONTEND_EXECUTOR_H_
