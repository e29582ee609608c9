// What a model needs from its user. Its files do not say which variables are inputs, and rarely
// what shapes those have.
#ifndef OPREG_CLI_OUTLINE_H_
#define OPREG_CLI_OUTLINE_H_

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "cli/image.h"
#include "format/model_files.h"
#include "runtime/plan.h"

namespace opreg::cli {

// The options that `run`, `profile` and `inspect` share.
struct ModelOptions {
  ModelName name;
  Names shapes;      // Each "[NAME=]1,3,224,224".
  Names dtypes;      // Each "[NAME=]float16".
  std::string size;  // Of a picture: "224" or "480x640".
  Names outputs;
};

// A graph with its weights filled in, and its other variables sorted out. Thread-compatible.
class Outline {
 public:
  // `graph` may have unsupported nodes. Throws Error if the options do not fit it.
  Outline(Graph graph, const Parameters& parameters, const ModelOptions& options,
          const Snapshot& registry);

  const Graph& graph() const { return graph_; }
  const Value& variable(const std::string& name) const { return graph_.values[ids_.at(name)]; }

  // Variables that the parameter file lacks.
  const Names& inputs() const { return inputs_; }  // Sorted, with data2 before data10.
  const Names& labels() const { return labels_; }  // Never read.
  const Names& missing_weights() const { return missing_weights_; }
  const Names& unused_arrays() const { return unused_arrays_; }  // Of the parameter file.
  Names OutputNames() const;

  // Pairs each "NAME=TEXT" with that variable, and each bare "TEXT" with the next input that is not
  // named. `is_bare` can vouch for one that has a '=' in it, such as a file's name. Throws Error.
  ByName<std::string> Assign(const Names& arguments,
                             bool (*is_bare)(const std::string&) = nullptr) const;

  bool has_given_shape(const std::string& name) const { return request_.shapes.contains(name); }
  void SetShape(const std::string& name, const Shape& shape);

  // Sets the first shape for a picture that the model accepts, and returns whether there is one.
  // It tries the size from the options, or else the declared shape, 224, the picture's `own` size,
  // and other usual ones.
  bool GuessPictureShape(const std::string& name, std::optional<ImageSize> own);
  // The same with no picture at hand, if there is one input and the weights look like filters.
  bool GuessOnlyInput();

  // Gives the graph's values all the shapes that follow. Throws Error if they conflict.
  void InferShapes();

  // Whether the model can run without these variables: for all outputs that were asked for by
  // name, or else for any. Throws Error if unsupported nodes alone prevent that.
  bool RunsWithout(const Names& absent) const;

  // With all the shapes that are known of inputs and labels.
  PlanRequest MakeRequest() const;

 private:
  void SortVariables(const Parameters& parameters);
  bool Accepts(const std::string& name, const Shape& shape) const;
  void Propagate(Graph& graph) const;

  Snapshot registry_;
  Graph graph_;
  ByName<ValueId> ids_;
  PlanRequest request_;  // What the user asked for.
  std::optional<ImageSize> size_;
  Names inputs_;
  Names labels_;
  Names missing_weights_;
  Names unused_arrays_;
};

}  // namespace opreg::cli

#endif  // OPREG_CLI_OUTLINE_H_
