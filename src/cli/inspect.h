// opreg inspect: what a model is made of, what it costs, and what keeps it from running.
#ifndef OPREG_CLI_INSPECT_H_
#define OPREG_CLI_INSPECT_H_

#include <optional>
#include <string>
#include <vector>

#include "cli/inputs/inputs.h"
#include "opreg/tensor.h"

namespace opreg::cli {

struct Inspection {
  struct Operator {
    std::string name;
    int64_t nodes = 0;  // Those in subgraphs too.
    double flops = 0;
    bool is_registered = true;
  };
  // Of the compiled plan.
  struct Footprint {
    int64_t steps = 0;
    int64_t shared_bytes = 0;   // Constants as the kernels hold them.
    int64_t session_bytes = 0;  // Inputs, outputs and working memory.
    // In a plan for a GPU: by operator, the nodes that have no kernel there.
    std::optional<ByName<Names>> host_nodes = std::nullopt;
  };

  ModelFiles files;
  Graph graph;                // With the shapes that are known.
  std::vector<Value> inputs;  // These three have names, and no elements.
  std::vector<Value> labels;
  std::vector<Value> outputs;
  bool is_shape_guessed = false;
  // For the inputs that lack a shape: one that the model accepts, or else an unknown one.
  ByName<Shape> suggested_shapes;

  std::vector<Operator> operators;  // The most frequent first.
  int64_t parameters = 0;           // Elements of the arrays that the model uses.
  int64_t parameter_bytes = 0;
  std::optional<double> flops;
  std::optional<Footprint> footprint;

  Names missing_weights;
  Names unused_arrays;
  Names problems;  // All that keeps it from running.
};

// Throws Error only if there is no graph to look at, or the options do not fit it. For a GPU it
// needs the back end, but no device.
Inspection Inspect(const ModelOptions& options, DeviceId device);
std::string ToText(const Inspection& inspection);

}  // namespace opreg::cli

#endif  // OPREG_CLI_INSPECT_H_
