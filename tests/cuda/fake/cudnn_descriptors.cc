// cuDNN's handles and descriptors.
#include "cudnn_descriptors.h"

#include <algorithm>
#include <climits>

namespace fake_cuda {
namespace {

template <typename Descriptor>
cudnnStatus_t CreateDescriptor(const char* function, Descriptor** result) {
  return Cudnn(function, Role::kHostAllocates, [&](Call& call) {
    const auto descriptor = std::make_shared<Descriptor>();
    call->descriptors[descriptor.get()] = descriptor;
    *result = descriptor.get();
  });
}

cudnnStatus_t DestroyDescriptor(const char* function, const void* descriptor) {
  return Cudnn(function, Role::kHostFinishes, [&](Call& call) {
    call.Require(descriptor == nullptr || call->descriptors.erase(descriptor) == 1,
                 "the descriptor was destroyed already");
  });
}

bool IsHalf(Call& call, cudnnDataType_t type) {
  call.Require(type == CUDNN_DATA_FLOAT || type == CUDNN_DATA_HALF,
               "the fake has only float and half");
  return type == CUDNN_DATA_HALF;
}

Sizes AtLeast(Call& call, int least, const int* values, int count, const char* otherwise) {
  call.Require(std::all_of(values, values + count, [&](int value) { return value >= least; }),
               otherwise);
  return {values, values + count};
}

void CheckRank(Call& call, int rank, int least, int most) {
  call.Require(rank >= least, "there are too few dimensions");
  call.Require(rank <= most, "there are too many dimensions", cudaErrorNotSupported);
}

}  // namespace

cudnnStatus_t Cudnn(const char* function, Role role, const std::function<void(Call&)>& body) {
  switch (Call(function, role).Run(body)) {
    case cudaSuccess:
      return CUDNN_STATUS_SUCCESS;
    case cudaErrorInvalidValue:
      return CUDNN_STATUS_BAD_PARAM;
    case cudaErrorMisalignedAddress:
      return CUDNN_STATUS_BAD_PARAM_MISALIGNED_POINTER;
    case cudaErrorInvalidResourceHandle:
      return CUDNN_STATUS_BAD_PARAM_STREAM_MISMATCH;
    case cudaErrorNotSupported:
      return CUDNN_STATUS_NOT_SUPPORTED;
    case cudaErrorMemoryAllocation:
      return role == Role::kHostAllocates ? CUDNN_STATUS_INTERNAL_ERROR_HOST_ALLOCATION_FAILED
                                          : CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED;
    case cudaErrorInsufficientDriver:
    case cudaErrorInitializationError:
    case cudaErrorCudartUnloading:
    case cudaErrorNoDevice:
      return CUDNN_STATUS_NOT_INITIALIZED;
    default:
      return CUDNN_STATUS_EXECUTION_FAILED;
  }
}

Sizes PackedStrides(const Sizes& dims, bool channels_last) {
  Sizes strides(dims.size(), 1);
  int64_t step = channels_last ? dims[1] : 1;
  for (size_t axis = dims.size(); axis-- > 0;) {
    if (channels_last && axis == 1) continue;
    strides[axis] = step;
    step *= dims[axis];
  }
  return strides;
}

Sizes OutputDims(Call& call, const cudnnConvolutionStruct& convolution, const Layout& x,
                 const Layout& w) {
  call.Require(x.dims.size() == w.dims.size() && x.dims.size() == convolution.pad.size() + 2,
               "the ranks of the input, the filter and the convolution differ");
  call.Require(x.dims[1] == w.dims[1] * convolution.groups,
               "the input's channels are not the filter's times the groups");
  Sizes dims = {x.dims[0], w.dims[0]};
  for (size_t axis = 0; axis < convolution.pad.size(); ++axis) {
    const int64_t reach = (w.dims[axis + 2] - 1) * convolution.dilation[axis] + 1;
    const int64_t room = x.dims[axis + 2] + 2 * convolution.pad[axis] - reach;
    call.Require(room >= 0, "the filter is larger than the padded input");
    dims.push_back(room / convolution.stride[axis] + 1);
  }
  return dims;
}

}  // namespace fake_cuda

using fake_cuda::AtLeast;
using fake_cuda::Call;
using fake_cuda::Cudnn;
using fake_cuda::kCudnn;
using fake_cuda::Live;
using fake_cuda::Read;
using fake_cuda::Role;

const char* cudnnGetErrorString(cudnnStatus_t status) {
  switch (status) {
#define FAKE_STATUS(name) \
  case name:              \
    return #name;
    FAKE_STATUS(CUDNN_STATUS_SUCCESS)
    FAKE_STATUS(CUDNN_STATUS_NOT_INITIALIZED)
    FAKE_STATUS(CUDNN_STATUS_BAD_PARAM)
    FAKE_STATUS(CUDNN_STATUS_BAD_PARAM_MISALIGNED_POINTER)
    FAKE_STATUS(CUDNN_STATUS_BAD_PARAM_STREAM_MISMATCH)
    FAKE_STATUS(CUDNN_STATUS_NOT_SUPPORTED)
    FAKE_STATUS(CUDNN_STATUS_INTERNAL_ERROR_HOST_ALLOCATION_FAILED)
    FAKE_STATUS(CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED)
    FAKE_STATUS(CUDNN_STATUS_EXECUTION_FAILED)
#undef FAKE_STATUS
    default:
      return "CUDNN_UNKNOWN_STATUS";
  }
}

cudnnStatus_t cudnnCreate(cudnnHandle_t* handle) {
  return Cudnn(__func__, Role::kAllocates, [&](Call& call) {
    *handle = reinterpret_cast<cudnnHandle_t>(call.NewHandle(kCudnn));
  });
}

cudnnStatus_t cudnnDestroy(cudnnHandle_t handle) {
  return Cudnn(__func__, Role::kFinishes, [&](Call& call) { call.DeleteHandle(handle, kCudnn); });
}

cudnnStatus_t cudnnSetStream(cudnnHandle_t handle, cudaStream_t streamId) {
  return Cudnn(__func__, Role::kWorks, [&](Call& call) {
    fake_cuda::Handle& state = call.Claim(handle, kCudnn);
    if (streamId != nullptr) call.OwnStream(streamId);
    state.stream = streamId;
  });
}

cudnnStatus_t cudnnCreateTensorDescriptor(cudnnTensorDescriptor_t* tensorDesc) {
  return fake_cuda::CreateDescriptor(__func__, tensorDesc);
}
cudnnStatus_t cudnnCreateFilterDescriptor(cudnnFilterDescriptor_t* filterDesc) {
  return fake_cuda::CreateDescriptor(__func__, filterDesc);
}
cudnnStatus_t cudnnCreateConvolutionDescriptor(cudnnConvolutionDescriptor_t* convDesc) {
  return fake_cuda::CreateDescriptor(__func__, convDesc);
}
cudnnStatus_t cudnnCreateActivationDescriptor(cudnnActivationDescriptor_t* activationDesc) {
  return fake_cuda::CreateDescriptor(__func__, activationDesc);
}

cudnnStatus_t cudnnDestroyTensorDescriptor(cudnnTensorDescriptor_t tensorDesc) {
  return fake_cuda::DestroyDescriptor(__func__, tensorDesc);
}
cudnnStatus_t cudnnDestroyFilterDescriptor(cudnnFilterDescriptor_t filterDesc) {
  return fake_cuda::DestroyDescriptor(__func__, filterDesc);
}
cudnnStatus_t cudnnDestroyConvolutionDescriptor(cudnnConvolutionDescriptor_t convDesc) {
  return fake_cuda::DestroyDescriptor(__func__, convDesc);
}
cudnnStatus_t cudnnDestroyActivationDescriptor(cudnnActivationDescriptor_t activationDesc) {
  return fake_cuda::DestroyDescriptor(__func__, activationDesc);
}

cudnnStatus_t cudnnSetTensorNdDescriptor(cudnnTensorDescriptor_t tensorDesc,
                                         cudnnDataType_t dataType, int nbDims, const int dimA[],
                                         const int strideA[]) {
  return Cudnn(__func__, Role::kHostWorks, [&](Call& call) {
    fake_cuda::CheckRank(call, nbDims, 2, CUDNN_DIM_MAX);
    const fake_cuda::Layout layout = {
        fake_cuda::IsHalf(call, dataType),
        AtLeast(call, 1, dimA, nbDims, "a dimension is not positive"),
        AtLeast(call, 1, strideA, nbDims, "a stride is not positive")};
    call.Require(layout.bytes() / layout.width() <= INT_MAX, "the tensor spans 2^31 elements",
                 cudaErrorNotSupported);
    Live(call, tensorDesc) = {true, layout};
  });
}

// The dimensions are (K, C, spatial...) in either format.
cudnnStatus_t cudnnSetFilterNdDescriptor(cudnnFilterDescriptor_t filterDesc,
                                         cudnnDataType_t dataType, cudnnTensorFormat_t format,
                                         int nbDims, const int filterDimA[]) {
  return Cudnn(__func__, Role::kHostWorks, [&](Call& call) {
    fake_cuda::CheckRank(call, nbDims, 3, CUDNN_DIM_MAX);
    const bool channels_last = format == CUDNN_TENSOR_NHWC;
    call.Require(channels_last || format == CUDNN_TENSOR_NCHW, "the format is for integers");
    const fake_cuda::Sizes dims =
        AtLeast(call, 1, filterDimA, nbDims, "a dimension is not positive");
    Live(call, filterDesc) = {
        true,
        channels_last,
        {fake_cuda::IsHalf(call, dataType), dims, fake_cuda::PackedStrides(dims, channels_last)}};
  });
}

cudnnStatus_t cudnnSetConvolutionNdDescriptor(cudnnConvolutionDescriptor_t convDesc,
                                              int arrayLength, const int padA[],
                                              const int filterStrideA[], const int dilationA[],
                                              cudnnConvolutionMode_t mode,
                                              cudnnDataType_t computeType) {
  return Cudnn(__func__, Role::kHostWorks, [&](Call& call) {
    fake_cuda::CheckRank(call, arrayLength, 0, CUDNN_DIM_MAX - 2);
    fake_cuda::IsHalf(call, computeType);
    cudnnConvolutionStruct& old = Live(call, convDesc);
    old = {true,
           AtLeast(call, 0, padA, arrayLength, "padding is negative"),
           AtLeast(call, 1, filterStrideA, arrayLength, "a stride is not positive"),
           AtLeast(call, 1, dilationA, arrayLength, "a dilation is not positive"),
           old.groups,
           mode,
           computeType,
           old.math};
  });
}

cudnnStatus_t cudnnSetConvolutionGroupCount(cudnnConvolutionDescriptor_t convDesc, int groupCount) {
  return Cudnn(__func__, Role::kHostWorks, [&](Call& call) {
    call.Require(groupCount > 0, "the group count is not positive");
    Live(call, convDesc).groups = groupCount;
  });
}

cudnnStatus_t cudnnSetConvolutionMathType(cudnnConvolutionDescriptor_t convDesc,
                                          cudnnMathType_t mathType) {
  return Cudnn(__func__, Role::kHostWorks,
               [&](Call& call) { Live(call, convDesc).math = mathType; });
}

cudnnStatus_t cudnnSetActivationDescriptor(cudnnActivationDescriptor_t activationDesc,
                                           cudnnActivationMode_t mode,
                                           cudnnNanPropagation_t reluNanOpt, double /*coef*/) {
  return Cudnn(__func__, Role::kHostWorks, [&](Call& call) {
    call.Require(mode <= CUDNN_ACTIVATION_SWISH, "there is no such activation");
    Live(call, activationDesc) = {true, mode, reluNanOpt == CUDNN_PROPAGATE_NAN};
  });
}

cudnnStatus_t cudnnGetConvolutionNdForwardOutputDim(cudnnConvolutionDescriptor_t convDesc,
                                                    cudnnTensorDescriptor_t inputTensorDesc,
                                                    cudnnFilterDescriptor_t filterDesc, int nbDims,
                                                    int tensorOuputDimA[]) {
  return Cudnn(__func__, Role::kHostWorks, [&](Call& call) {
    const fake_cuda::Sizes dims =
        fake_cuda::OutputDims(call, Read(call, convDesc), Read(call, inputTensorDesc).layout,
                              Read(call, filterDesc).layout);
    call.Require(nbDims >= 0 && nbDims <= std::ssize(dims), "the output has fewer dimensions");
    std::copy_n(dims.begin(), nbDims, tensorOuputDimA);
  });
}
