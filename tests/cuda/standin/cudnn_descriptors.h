// What the descriptors of cuDNN's graph API hold, and the frame around a call of cuDNN. It is
// stricter than cuDNN in that a descriptor must outlive those that are made from it.
#ifndef OPREG_TESTS_CUDA_STANDIN_CUDNN_DESCRIPTORS_H_
#define OPREG_TESTS_CUDA_STANDIN_CUDNN_DESCRIPTORS_H_

#include <cudnn.h>

#include <cstring>

#include "arithmetic.h"
#include "machine.h"

namespace standin {

inline constexpr std::string_view kCudnn = "cuDNN";

cudnnStatus_t Cudnn(const char* function, Role role, const std::function<void(Call&)>& body);

struct Descriptor {
  // Empty if it was never set.
  template <typename T>
  std::vector<T> List(cudnnBackendAttributeName_t name) const {
    const auto found = attributes.find(name);
    std::vector<T> values(found == attributes.end() ? 0 : found->second.size() / sizeof(T));
    if (!values.empty()) std::memcpy(values.data(), found->second.data(), found->second.size());
    return values;
  }
  template <typename T>
  T Get(cudnnBackendAttributeName_t name, T otherwise = {}) const {
    const std::vector<T> values = List<T>(name);
    return values.empty() ? otherwise : values[0];
  }

  cudnnBackendDescriptorType_t type;
  bool is_final = false;
  std::map<cudnnBackendAttributeName_t, std::string> attributes = {};
  // Of an engine and of its configuration, which only the heuristics can fill in.
  const void* graph = nullptr;
  size_t engine = 0;
  // Of a plan.
  int64_t uses = 0;
};

Descriptor& Live(Call& call, const void* address);
// One that has been finalised. The second is the one that an attribute of `owner` names.
Descriptor& Final(Call& call, const void* address);
const Descriptor& Final(Call& call, const Descriptor& owner, cudnnBackendAttributeName_t name);

// The strides of (N, C, spatial...) without gaps.
Sizes PackedStrides(const Sizes& dims, bool channels_last);
Layout LayoutOf(const Descriptor& tensor);

// An operation in either direction. Backward, x is the result and y the input.
struct Convolution {
  bool is_backward;
  const Descriptor* x;
  const Descriptor* w;
  const Descriptor* y;
  Geometry geometry;
  float alpha;
  float beta;
};
Convolution ConvolutionOf(Call& call, const Descriptor& operation);  // Checks that the parts fit.

// The part of finalising that asks engines: see cudnn_engines.cc.
void CheckWithEngines(Call& call, const Descriptor& descriptor);

}  // namespace standin

#endif  // OPREG_TESTS_CUDA_STANDIN_CUDNN_DESCRIPTORS_H_
