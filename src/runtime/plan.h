#ifndef OPREG_RUNTIME_PLAN_H_
#define OPREG_RUNTIME_PLAN_H_

#include <algorithm>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "opreg/pass.h"
#include "runtime/parameters.h"
#include "runtime/program.h"
#include "runtime/sequel.h"

namespace opreg {

template <typename T>
using ByName = std::map<std::string, T, std::less<>>;

// What a plan is compiled for. Names that the graph lacks are ignored. Thread-compatible.
struct PlanRequest {
  Digest digest() const;
  Digest DigestButExtents() const;

  DeviceType device = DeviceType::kCpu;
  ByName<Shape> shapes = {};
  // Of variables that the parameter file lacks; float32 if absent. DType::kUnknown asks for the
  // one that the graph declares or implies.
  ByName<DType> dtypes = {};
  Names outputs = {};  // Nodes or their outputs. If empty, the file's heads.
  bool optimize = true;

  ByName<Value> weights = {};                        // Constants that take the place of the file's.
  std::set<std::string, std::less<>> streamed = {};  // Weights that are fed like inputs instead.
  std::set<std::string, std::less<>> absent = {};    // Variables that will not be fed.
  bool observe = false;                              // Keeps every inner value, for a monitor.

  int gpu_index = 0;
  bool allow_tf32 = false;
};

// A model compiled for one request, from one snapshot of the registry. Immutable and thread-safe.
class Plan {
 public:
  struct Variable {
    Value value;  // With a constant if the plan has its elements built in.
    bool is_auxiliary = false;
    bool is_read = false;  // A label is not.
    bool is_in_file = false;
  };
  // One call of a monitor.
  struct Observation {
    std::string name;
    size_t result;
    bool is_input;
  };

  // `graph` may have unsupported nodes. `idle` keeps the plan's stages, and must outlive its runs.
  Plan(Graph graph, const Parameters& parameters, const PlanRequest& request,
       const PassContext& context, std::shared_ptr<Device> gpu = nullptr,
       IdlePrograms* idle = nullptr);

  const std::shared_ptr<Device>& gpu() const { return gpu_; }  // That of the context.
  const Program& program() const { return *program_; }
  // Null unless shapes depend on the data. The program then runs only as far as they do not.
  const Sequel* sequel() const { return sequel_.get(); }
  const ByName<Variable>& variables() const { return variables_; }
  const Names& input_names() const { return input_names_; }  // Of the program's inputs.

  // What a run yields, without elements: first the outputs, then what is observed. Whatever depends
  // on the data is unknown.
  const std::vector<Value>& results() const { return results_; }
  size_t num_outputs() const { return obstacles_.size(); }
  // An output that cannot be computed is withheld, and runs give an empty tensor in its place. It
  // then "depends on" this, which is otherwise empty. See withhold.h.
  const std::string& obstacle(size_t output) const { return obstacles_.at(output); }
  bool withholds_all() const {
    return std::find(obstacles_.begin(), obstacles_.end(), "") == obstacles_.end();
  }
  const std::vector<Observation>& observations() const { return observations_; }

 private:
  void BindVariables(Graph& graph, const Parameters& parameters, const PlanRequest& request,
                     const Snapshot& registry);
  void Withhold(Graph& graph, const PlanRequest& request, const Snapshot& registry);
  std::optional<Remainder> ApplyPasses(Graph& graph, const PlanRequest& request,
                                       const PassContext& context);
  void ObserveEverything(Graph& graph, const Snapshot& registry);

  std::shared_ptr<Device> gpu_;
  ByName<Variable> variables_;
  Names input_names_;
  std::vector<Value> results_;
  Names obstacles_;
  std::vector<Observation> observations_;
  std::shared_ptr<const Graph> draft_;  // Kept for plans of other sizes.
  std::optional<Program> program_;
  std::unique_ptr<const Sequel> sequel_;
};

}  // namespace opreg

#endif  // OPREG_RUNTIME_PLAN_H_
