// What cuDNN's descriptors hold, and the frame around a call of cuDNN.
#ifndef OPREG_TESTS_CUDA_FAKE_CUDNN_DESCRIPTORS_H_
#define OPREG_TESTS_CUDA_FAKE_CUDNN_DESCRIPTORS_H_

#include <cudnn.h>

#include "arithmetic.h"
#include "machine.h"

// cudnn.h leaves these four incomplete.

struct cudnnTensorStruct {
  bool is_set = false;
  fake_cuda::Layout layout;
};

struct cudnnFilterStruct {
  bool is_set = false;
  bool channels_last = false;
  fake_cuda::Layout layout;
};

struct cudnnConvolutionStruct {
  bool is_set = false;
  fake_cuda::Sizes pad;
  fake_cuda::Sizes stride;
  fake_cuda::Sizes dilation;
  int groups = 1;
  cudnnConvolutionMode_t mode = CUDNN_CROSS_CORRELATION;
  cudnnDataType_t compute_type = CUDNN_DATA_FLOAT;
  cudnnMathType_t math = CUDNN_DEFAULT_MATH;
};

struct cudnnActivationStruct {
  bool is_set = false;
  cudnnActivationMode_t mode = CUDNN_ACTIVATION_IDENTITY;
  bool propagates_nan = false;
};

namespace fake_cuda {

inline constexpr std::string_view kCudnn = "cuDNN";

cudnnStatus_t Cudnn(const char* function, Role role, const std::function<void(Call&)>& body);

template <typename Descriptor>
Descriptor& Live(Call& call, Descriptor* descriptor) {
  call.Require(call->descriptors.contains(descriptor), "a descriptor is null or destroyed");
  return *descriptor;
}

template <typename Descriptor>
const Descriptor& Read(Call& call, Descriptor* descriptor) {
  call.Require(Live(call, descriptor).is_set, "a descriptor was never set");
  return *descriptor;
}

// The strides of (N, C, spatial...) without gaps.
Sizes PackedStrides(const Sizes& dims, bool channels_last);

// Checks that the three fit each other.
Sizes OutputDims(Call& call, const cudnnConvolutionStruct& convolution, const Layout& x,
                 const Layout& w);

}  // namespace fake_cuda

#endif  // OPREG_TESTS_CUDA_FAKE_CUDNN_DESCRIPTORS_H_
