#ifndef OPREG_API_SIGNATURE_H_
#define OPREG_API_SIGNATURE_H_

#include <span>
#include <vector>

#include "opreg/model.h"
#include "runtime/loaded_model.h"

namespace opreg {

// What a model takes and gives. Its files do not say so: an input is a variable that the parameter
// file lacks. Immutable and thread-safe.
class Signature {
 public:
  // Throws Error if weights are missing, or if the options do not fit the model.
  Signature(const LoadedModel& model, const LoadOptions& options, const Snapshot& registry);

  std::span<const TensorInfo> inputs() const { return {variables_.data(), num_inputs_}; }
  std::span<const TensorInfo> outputs() const { return outputs_; }
  // The inputs, and then the labels, which may be given but are never read.
  std::span<const TensorInfo> variables() const { return variables_; }

  // The index of a name, or `position` if the name is empty. These throw Error.
  size_t FindVariable(std::string_view name, size_t position) const;
  size_t FindOutput(std::string_view name, size_t position) const;

  // Checks a tensor that is given for a variable, and enters it in `shapes`. That has an element
  // for each variable, which is unknown until then. Throws Error.
  void Accept(size_t variable, const Shape& shape, DType dtype, std::span<Shape> shapes) const;
  // The shapes of a whole list. What it leaves open is taken from inputs().
  std::vector<Shape> Accept(std::span<const TensorInfo> inputs) const;

  // Its plan withholds the outputs that depend on an input without a shape.
  PlanRequest MakeRequest(std::span<const Shape> shapes) const;
  // Throws Error if `plan`, which is for `shapes`, withholds that output.
  void RequireComputed(const Plan& plan, size_t output, std::span<const Shape> shapes) const;

 private:
  std::vector<TensorInfo> variables_;
  size_t num_inputs_ = 0;
  std::vector<bool> is_read_;    // For each variable: whether its elements matter,
  std::vector<Shape> declared_;  // and the shape to which the options hold it.
  std::vector<TensorInfo> outputs_;
  PlanRequest common_;
};

}  // namespace opreg

#endif  // OPREG_API_SIGNATURE_H_
