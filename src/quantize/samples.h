#ifndef OPREG_QUANTIZE_SAMPLES_H_
#define OPREG_QUANTIZE_SAMPLES_H_

#include <span>
#include <string>
#include <vector>

#include "opreg/model.h"
#include "opreg/quantize.h"

namespace opreg::quantize {

// The caller's samples, with the names and dtypes of a model's inputs. Each picture of a batch is a
// sample of its own, if the model takes one alone. Thread-compatible.
class Samples {
 public:
  // `given` and `model` must outlive it. `names` may be empty. Tensors named as `labels` are
  // dropped. Throws Error.
  Samples(std::span<const Sample> given, std::span<const std::string> names, const Model& model,
          std::span<const std::string> labels);

  int64_t size() const { return std::ssize(samples_); }
  const std::string& name(int64_t index) const { return names_[index]; }  // For errors.

  // Indices. Unless there are very few samples, none is in both lists.
  const std::vector<int64_t>& calibration_set() const { return calibration_set_; }
  const std::vector<int64_t>& validation_set() const { return validation_set_; }

  // `model` may be a part of the first, with fewer inputs.
  std::vector<TensorInfo> Describe(const Model& model, int64_t index) const;
  std::vector<Tensor> Run(const Model& model, int64_t index) const;

 private:
  TensorView Adapt(const TensorView& tensor, const TensorInfo& input);
  void Add(const Sample& sample, const std::string& name, const Model& model);
  Sample InputsOf(const Model& model, int64_t index) const;

  std::vector<Sample> samples_;
  std::vector<std::string> names_;
  std::vector<Buffer> converted_;
  std::vector<int64_t> calibration_set_;
  std::vector<int64_t> validation_set_;
};

}  // namespace opreg::quantize

#endif  // OPREG_QUANTIZE_SAMPLES_H_
