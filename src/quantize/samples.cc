#include "quantize/samples.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "base/elements.h"
#include "base/integers.h"
#include "base/text.h"
#include "runtime/signature.h"

namespace opreg::quantize {
namespace {

// Every fourth sample is held out from calibration to validate its result, up to this many.
constexpr int64_t kLeastValidationStride = 4;
constexpr int64_t kMostValidationSamples = 32;

std::vector<TensorInfo> InfosOf(const Sample& sample) {
  std::vector<TensorInfo> infos;
  for (const TensorView& input : sample) {
    infos.push_back({std::string(input.name()), input.shape(), input.dtype()});
  }
  return infos;
}

// Only pictures surely have their batch on the first axis.
bool IsBatchOfPictures(const Sample& sample, const Model& model) {
  std::vector<TensorInfo> one = InfosOf(sample);
  for (TensorInfo& input : one) {
    if (input.shape.rank() < 4 || input.shape[0] != sample[0].shape()[0]) return false;
    if (std::exchange(input.shape[0], 1) == 1) return false;
  }
  try {
    model.InferOutputs(one);
    return true;
  } catch (const Error&) {
    return false;
  }
}

}  // namespace

Samples::Samples(std::span<const Sample> given, std::span<const std::string> names,
                 const Model& model, std::span<const std::string> labels) {
  Require(!given.empty(), "there are no samples, but calibration needs at least one");
  Require(names.empty() || names.size() == given.size(), "there are ", given.size(),
          " samples, but ", names.size(), " names for them");
  const std::span<const TensorInfo> inputs = model.inputs();
  for (size_t i = 0; i < given.size(); ++i) {
    std::string name = "sample " + (names.empty() ? Str(i + 1) : Quoted(names[i]));
    WithContext([&] { return name; },
                [&] {
                  Sample own;
                  for (const TensorView& tensor : given[i]) {
                    if (std::ranges::count(labels, tensor.name()) > 0) continue;
                    const size_t input =
                        FindTensor(inputs, inputs.size(), "input", tensor.name(), own.size());
                    own.push_back(Adapt(tensor, inputs[input]));
                  }
                  Require(!own.empty(), "it has no inputs");
                  Add(own, name, model);
                });
  }
  const int64_t stride = std::max(kLeastValidationStride, CeilDiv(size(), kMostValidationSamples));
  for (int64_t i = 0; i < size(); ++i) {
    (i % stride == stride - 1 ? validation_set_ : calibration_set_).push_back(i);
  }
  if (validation_set_.size() >= 2) return;
  calibration_set_.resize(size());
  std::iota(calibration_set_.begin(), calibration_set_.end(), 0);
  validation_set_ = calibration_set_;
}

TensorView Samples::Adapt(const TensorView& tensor, const TensorInfo& input) {
  const Shape& shape = tensor.shape();
  shape.CheckLimits();
  Require(shape.size() > 0 && WidthOf(tensor.dtype()) > 0 && tensor.data() != nullptr &&
              !tensor.device().is_gpu(),
          "input ", Quoted(input.name), " needs a whole shape, a dtype, and elements on the host");
  for (int64_t i = 0, count = shape.size(); i < count; ++i) {
    if (std::isfinite(LoadElement<float>(tensor.data(), tensor.dtype(), i))) continue;
    Fail("element ", i, " of input ", Quoted(input.name), " is NaN or infinite");
  }
  if (input.dtype == tensor.dtype() || input.dtype == DType::kUnknown) {
    return tensor.Named(input.name);
  }
  void* elements = converted_.emplace_back(shape.size() * WidthOf(input.dtype)).data();
  ConvertElements(tensor.data(), tensor.dtype(), elements, input.dtype, shape.size());
  return {input.name, elements, shape, input.dtype};
}

void Samples::Add(const Sample& sample, const std::string& name, const Model& model) {
  const int64_t count = IsBatchOfPictures(sample, model) ? sample[0].shape()[0] : 1;
  for (int64_t i = 0; i < count; ++i) {
    Sample& item = samples_.emplace_back(sample);
    names_.push_back(count == 1 ? name : Str("picture ", i + 1, " of ", name));
    if (count == 1) return;
    for (TensorView& input : item) {
      input = {input.name(),
               static_cast<const std::byte*>(input.data()) + input.bytes() / count * i,
               input.shape().With(0, 1), input.dtype()};
    }
  }
}

Sample Samples::InputsOf(const Model& model, int64_t index) const {
  Sample inputs = samples_[index];
  std::erase_if(inputs, [&](const TensorView& input) {
    return std::ranges::count(model.inputs(), input.name(), &TensorInfo::name) == 0;
  });
  return inputs;
}

std::vector<TensorInfo> Samples::Describe(const Model& model, int64_t index) const {
  return InfosOf(InputsOf(model, index));
}

std::vector<Tensor> Samples::Run(const Model& model, int64_t index) const {
  return WithContext([&] { return name(index); },
                     [&] { return model.Run(InputsOf(model, index)); });
}

}  // namespace opreg::quantize
