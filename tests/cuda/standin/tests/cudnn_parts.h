#ifndef OPREG_TESTS_CUDA_STANDIN_TESTS_CUDNN_PARTS_H_
#define OPREG_TESTS_CUDA_STANDIN_TESTS_CUDNN_PARTS_H_

#include <cudnn.h>

#include <utility>
#include <vector>

// Makes descriptors, and destroys them at its end. Thread-compatible.
class CudnnParts {
 public:
  using Part = cudnnBackendDescriptor_t;
  using Sizes = std::vector<int64_t>;

  CudnnParts() = default;
  CudnnParts(const CudnnParts&) = delete;
  CudnnParts& operator=(const CudnnParts&) = delete;
  ~CudnnParts() {
    for (auto part = parts_.rbegin(); part != parts_.rend(); ++part) {
      cudnnBackendDestroyDescriptor(*part);
    }
  }

  // The first failure since the last call.
  cudnnStatus_t TakeStatus() { return std::exchange(status_, CUDNN_STATUS_SUCCESS); }

  Part Make(cudnnBackendDescriptorType_t type) {
    Note(cudnnBackendCreateDescriptor(type, &parts_.emplace_back()));
    return parts_.back();
  }
  // These two are about the part that was made last.
  template <typename T>
  void Set(cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type,
           const std::vector<T>& values) {
    if (status_ != CUDNN_STATUS_SUCCESS) return;
    Note(cudnnBackendSetAttribute(parts_.back(), name, type, std::ssize(values), values.data()));
  }
  Part Finalize() {
    if (status_ == CUDNN_STATUS_SUCCESS) Note(cudnnBackendFinalize(parts_.back()));
    return parts_.back();
  }
  void Link(cudnnBackendAttributeName_t name, Part other) {
    Set(name, CUDNN_TYPE_BACKEND_DESCRIPTOR, std::vector{other});
  }

  // Dense and channels-first, unless there are strides. A negative id makes it virtual.
  Part Tensor(int64_t id, const Sizes& dims, Sizes strides = {}, int64_t alignment = 16) {
    if (strides.empty()) {
      strides.assign(dims.size(), 1);
      for (size_t i = dims.size() - 1; i > 0; --i) strides[i - 1] = strides[i] * dims[i];
    }
    Make(CUDNN_BACKEND_TENSOR_DESCRIPTOR);
    Set(CUDNN_ATTR_TENSOR_UNIQUE_ID, CUDNN_TYPE_INT64, Sizes{id});
    Set(CUDNN_ATTR_TENSOR_DATA_TYPE, CUDNN_TYPE_DATA_TYPE, std::vector{CUDNN_DATA_FLOAT});
    Set(CUDNN_ATTR_TENSOR_DIMENSIONS, CUDNN_TYPE_INT64, dims);
    Set(CUDNN_ATTR_TENSOR_STRIDES, CUDNN_TYPE_INT64, strides);
    Set(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, CUDNN_TYPE_INT64, Sizes{alignment});
    Set(CUDNN_ATTR_TENSOR_IS_VIRTUAL, CUDNN_TYPE_BOOLEAN, std::vector<char>(1, id < 0 ? 1 : 0));
    return Finalize();
  }

  Part Window(const Sizes& pad = {0, 0}, const Sizes& stride = {1, 1},
              const Sizes& dilation = {1, 1}) {
    Make(CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR);
    Set(CUDNN_ATTR_CONVOLUTION_COMP_TYPE, CUDNN_TYPE_DATA_TYPE, std::vector{CUDNN_DATA_FLOAT});
    Set(CUDNN_ATTR_CONVOLUTION_CONV_MODE, CUDNN_TYPE_CONVOLUTION_MODE,
        std::vector{CUDNN_CROSS_CORRELATION});
    Set(CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, CUDNN_TYPE_INT64, Sizes{std::ssize(pad)});
    Set(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, CUDNN_TYPE_INT64, pad);
    Set(CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, CUDNN_TYPE_INT64, pad);
    Set(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, CUDNN_TYPE_INT64, stride);
    Set(CUDNN_ATTR_CONVOLUTION_DILATIONS, CUDNN_TYPE_INT64, dilation);
    return Finalize();
  }

  Part Forward(Part window, Part x, Part w, Part y) {
    Make(CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR);
    Link(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC, window);
    Link(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X, x);
    Link(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W, w);
    Link(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y, y);
    Set(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA, CUDNN_TYPE_FLOAT, std::vector{1.0F});
    Set(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_BETA, CUDNN_TYPE_FLOAT, std::vector{0.0F});
    return Finalize();
  }

  Part Pointwise(cudnnPointwiseMode_t mode, Part x, Part b, Part y) {
    const Part how = Make(CUDNN_BACKEND_POINTWISE_DESCRIPTOR);
    Set(CUDNN_ATTR_POINTWISE_MODE, CUDNN_TYPE_POINTWISE_MODE, std::vector{mode});
    Set(CUDNN_ATTR_POINTWISE_MATH_PREC, CUDNN_TYPE_DATA_TYPE, std::vector{CUDNN_DATA_FLOAT});
    Finalize();
    Make(CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR);
    Link(CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR, how);
    Link(CUDNN_ATTR_OPERATION_POINTWISE_XDESC, x);
    if (b != nullptr) Link(CUDNN_ATTR_OPERATION_POINTWISE_BDESC, b);
    Link(CUDNN_ATTR_OPERATION_POINTWISE_YDESC, y);
    return Finalize();
  }

 private:
  void Note(cudnnStatus_t status) {
    if (status_ == CUDNN_STATUS_SUCCESS) status_ = status;
  }

  std::vector<Part> parts_;
  cudnnStatus_t status_ = CUDNN_STATUS_SUCCESS;
};

#endif  // OPREG_TESTS_CUDA_STANDIN_TESTS_CUDNN_PARTS_H_
