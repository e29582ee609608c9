// Turns the user's options into shapes and dtypes for a model's inputs. Its files rarely have them.
#ifndef OPREG_CLI_INPUTS_INPUTS_H_
#define OPREG_CLI_INPUTS_INPUTS_H_

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "cli/inputs/image.h"
#include "format/model_files.h"
#include "runtime/signature.h"

namespace opreg::cli {

// The options that all commands with a model share.
struct ModelOptions {
  ModelName name;
  Names shapes;      // Each "[NAME=]1,3,224,224".
  Names dtypes;      // Each "[NAME=]float16".
  std::string size;  // Of a picture: "224" or "480x640".
  Names outputs;
};

// Declares the inputs of a signature. Thread-compatible.
class InputResolver {
 public:
  // `signature` must outlive it. Throws Error if the options do not fit.
  InputResolver(Signature& signature, const ModelOptions& options, const Snapshot& registry);

  const Value& variable(const std::string& name) const {
    return signature_.graph().values[signature_.variables().at(name).id];
  }
  const Names& inputs() const { return inputs_; }
  Names ListReadInputs() const;

  // Pairs each "NAME=TEXT" with that variable, and each bare "TEXT" with the next input that is not
  // named. `is_bare` can vouch for one that has a '=' in it, such as a file's name. Throws Error.
  ByName<std::string> Assign(const Names& arguments,
                             bool (*is_bare)(const std::string&) = nullptr) const;

  bool has_given_shape(const std::string& name) const { return shaped_.contains(name); }
  void SetShape(const std::string& name, const Shape& shape);

  // Sets the first shape for a picture that the model accepts, and returns whether there is one.
  // It tries the size from the options, or else the declared shape, 224, the picture's `own` size,
  // and other usual ones.
  bool GuessPictureShape(const std::string& name, std::optional<ImageSize> own);
  // The same with no picture at hand, if there is one input and the weights look like filters.
  bool GuessOnlyInput();
  // Shapes that the model accepts for all inputs that lack one, if it takes a sequence of ids or
  // one vector. Otherwise none.
  ByName<Shape> SuggestShapes() const;

 private:
  std::optional<Graph> InferWith(const ByName<Shape>& shapes) const;
  bool Accepts(const std::string& name, const Shape& shape) const;

  Signature& signature_;
  Snapshot registry_;
  Names inputs_;    // By position. What the user makes an input comes last.
  NameSet shaped_;  // By the user.
  std::optional<ImageSize> size_;
};

}  // namespace opreg::cli

#endif  // OPREG_CLI_INPUTS_INPUTS_H_
