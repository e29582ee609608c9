#include "quantize/samples.h"

#include <algorithm>

#include "base/elements.h"
#include "base/text.h"
#include "runtime/signature.h"

namespace opreg::quantize {

Samples::Samples(std::span<const Sample> given, const Model& model,
                 std::span<const std::string> labels) {
  Require(!given.empty(), "there are no samples, but calibration needs at least one");
  const std::span<const TensorInfo> inputs = model.inputs();
  const auto adapt = [&](const TensorView& tensor, size_t position) -> TensorView {
    const TensorInfo& input =
        inputs[FindTensor(inputs, inputs.size(), "input", tensor.name(), position)];
    const Shape& shape = tensor.shape();
    shape.CheckLimits();
    Require(shape.size() > 0 && WidthOf(tensor.dtype()) > 0 && tensor.data() != nullptr &&
                !tensor.device().is_gpu(),
            "input ", Quoted(input.name),
            " needs a whole shape, a dtype, and elements on the host");
    if (input.dtype == tensor.dtype() || input.dtype == DType::kUnknown) {
      return tensor.Named(input.name);
    }
    void* elements = converted_.emplace_back(shape.size() * WidthOf(input.dtype)).data();
    ConvertElements(tensor.data(), tensor.dtype(), elements, input.dtype, shape.size());
    return {input.name, elements, shape, input.dtype};
  };
  for (const Sample& sample : given) {
    Sample& own = samples_.emplace_back();
    WithContext([&] { return Str("sample ", size()); },
                [&] {
                  for (const TensorView& tensor : sample) {
                    if (std::ranges::count(labels, tensor.name()) > 0) continue;
                    own.push_back(adapt(tensor, own.size()));
                  }
                });
  }
}

std::vector<int64_t> Samples::Spread(int64_t most) const {
  std::vector<int64_t> indices(std::min(most, size()));
  for (int64_t i = 0; i < std::ssize(indices); ++i) indices[i] = i * size() / std::ssize(indices);
  return indices;
}

Sample Samples::InputsOf(const Model& model, int64_t index) const {
  Sample inputs = samples_[index];
  std::erase_if(inputs, [&](const TensorView& input) {
    return std::ranges::count(model.inputs(), input.name(), &TensorInfo::name) == 0;
  });
  return inputs;
}

std::vector<TensorInfo> Samples::Describe(const Model& model, int64_t index) const {
  std::vector<TensorInfo> infos;
  for (const TensorView& input : InputsOf(model, index)) {
    infos.push_back({std::string(input.name()), input.shape(), input.dtype()});
  }
  return infos;
}

std::vector<Tensor> Samples::Run(const Model& model, int64_t index) const {
  return WithContext([&] { return Str("sample ", index + 1); },
                     [&] { return model.Run(InputsOf(model, index)); });
}

}  // namespace opreg::quantize
