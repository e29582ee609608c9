#ifndef OPREG_QUANTIZE_SAMPLES_H_
#define OPREG_QUANTIZE_SAMPLES_H_

#include <span>
#include <vector>

#include "opreg/model.h"
#include "opreg/quantize.h"

namespace opreg::quantize {

// The caller's samples, with the names and dtypes of a model's inputs. Thread-compatible.
class Samples {
 public:
  // `given` and `model` must outlive it. Tensors named as `labels` are dropped. Throws Error.
  Samples(std::span<const Sample> given, const Model& model, std::span<const std::string> labels);

  int64_t size() const { return std::ssize(samples_); }
  std::vector<int64_t> Spread(int64_t most) const;  // Indices at even distances.

  // `model` may be a part of the first, with fewer inputs.
  std::vector<TensorInfo> Describe(const Model& model, int64_t index) const;
  std::vector<Tensor> Run(const Model& model, int64_t index) const;

 private:
  Sample InputsOf(const Model& model, int64_t index) const;

  std::vector<Sample> samples_;
  std::vector<Buffer> converted_;
};

}  // namespace opreg::quantize

#endif  // OPREG_QUANTIZE_SAMPLES_H_
