#ifndef OPREG_RUNTIME_PLAN_H_
#define OPREG_RUNTIME_PLAN_H_

#include <algorithm>
#include <memory>
#include <vector>

#include "base/cache.h"
#include "runtime/compact_weights.h"
#include "runtime/segment.h"
#include "runtime/signature.h"

namespace opreg {

// What a plan is compiled for. Names that the graph lacks are ignored. Thread-compatible.
struct PlanRequest {
  Digest digest(bool with_extents = true) const;
  void SetPrecision(std::string_view dtype);  // Throws Error unless a device may round to it.

  DeviceId device = {};
  ByName<Shape> shapes = {};
  // Of variables that the parameter file lacks; float32 if absent. DType::kUnknown asks for the
  // one that the graph declares or implies.
  ByName<DType> dtypes = {};
  Names outputs = {};  // Nodes or their outputs. If empty, the file's heads.
  bool optimize = true;
  bool allow_tf32 = false;
  bool allow_bfloat16 = false;
  bool allow_float16 = false;

  ByName<Value> weights = {};  // Constants that take the place of the file's.
  NameSet streamed = {};       // Weights that are fed like inputs instead.
  NameSet absent = {};         // Variables that will not be fed.
  bool monitor = false;        // Makes a result of every inner value.
};

// A model compiled for one request: a list of segments. Nearly always there is one. A shape that
// depends on the data ends a segment, and the next is compiled for each shape that occurs.
// Immutable and thread-safe.
class Plan {
 public:
  static constexpr size_t kMostSegments = 65;

  // The later segments go into `segments`, which must outlive the plan's runs, as must the cache of
  // `context`. Throws Error.
  Plan(Signature signature, const PlanRequest& request, const PassContext& context,
       std::shared_ptr<Device> gpu = nullptr, Cache<Segment>* segments = nullptr,
       const CompactWeights* compact = nullptr);

  Digest id() const { return id_; }
  const std::shared_ptr<Device>& gpu() const { return gpu_; }
  const ByName<Variable>& variables() const { return variables_; }
  const Names& inputs() const { return inputs_; }  // Those of the first segment.

  const std::shared_ptr<const Segment>& first() const { return first_; }
  // The one after `done`, whose probes gave `probed`. `key` stands for id() and all probes so far.
  std::shared_ptr<const Segment> Next(const Segment& done, std::span<const int64_t> probed,
                                      Digest key) const;

  // The outputs, and then what is monitored. Whatever depends on the data is unknown.
  std::span<const TensorInfo> results() const { return results_; }
  std::span<const TensorInfo> outputs() const { return results().first(obstacles_.size()); }
  bool is_monitored_input(size_t result) const { return is_input_[result]; }

  // An output that cannot be computed is withheld, and runs give an empty tensor in its place.
  bool withholds(size_t i) const { return i < obstacles_.size() && !obstacles_[i].empty(); }
  bool withholds_all() const { return std::ranges::count(obstacles_, "") == 0; }
  // What a withheld output depends on; see withhold.h.
  const std::string& obstacle(size_t output) const { return obstacles_[output]; }
  void RequireComputed(size_t output) const;  // Throws Error, naming the inputs that are missing.

 private:
  void Monitor(Graph& graph);
  void Compile(Graph& graph, const PlanRequest& request);

  const Digest id_ = Digest::Unique();
  const PassContext context_;
  const std::shared_ptr<Device> gpu_;
  Cache<Segment>* const segments_;
  const NameSet absent_;
  ByName<Variable> variables_;
  Names inputs_;
  std::vector<TensorInfo> results_;
  std::vector<bool> is_input_;              // For each result.
  Names obstacles_;                         // For each output. Empty unless it is withheld.
  std::shared_ptr<const Graph> optimized_;  // Kept for plans of other sizes.
  std::shared_ptr<const Segment> first_;
};

}  // namespace opreg

#endif  // OPREG_RUNTIME_PLAN_H_
