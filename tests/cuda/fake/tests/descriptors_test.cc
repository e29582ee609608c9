// Descriptors work without a device, so this runs on both the fake and the real cuDNN.
#include <cudnn.h>
#include <gtest/gtest.h>

#include <vector>

namespace {

constexpr cudnnStatus_t kFine = CUDNN_STATUS_SUCCESS;
constexpr cudnnStatus_t kBad = CUDNN_STATUS_BAD_PARAM;
constexpr cudnnStatus_t kUnsupported = CUDNN_STATUS_NOT_SUPPORTED;

class DescriptorTest : public testing::Test {
 protected:
  using Ints = std::vector<int>;

  DescriptorTest() {
    cudnnCreateTensorDescriptor(&x_);
    cudnnCreateFilterDescriptor(&w_);
    cudnnCreateConvolutionDescriptor(&convolution_);
  }
  ~DescriptorTest() override {
    cudnnDestroyTensorDescriptor(x_);
    cudnnDestroyFilterDescriptor(w_);
    cudnnDestroyConvolutionDescriptor(convolution_);
  }

  cudnnStatus_t Tensor(const Ints& dims, Ints strides = {}) {
    strides.resize(dims.size(), 1);
    return cudnnSetTensorNdDescriptor(x_, CUDNN_DATA_HALF, dims.size(), dims.data(),
                                      strides.data());
  }
  cudnnStatus_t Filter(const Ints& dims, cudnnTensorFormat_t format = CUDNN_TENSOR_NCHW) {
    return cudnnSetFilterNdDescriptor(w_, CUDNN_DATA_HALF, format, dims.size(), dims.data());
  }
  cudnnStatus_t Convolution(const Ints& pad, const Ints& stride, const Ints& dilation,
                            cudnnDataType_t type = CUDNN_DATA_FLOAT) {
    return cudnnSetConvolutionNdDescriptor(convolution_, pad.size(), pad.data(), stride.data(),
                                           dilation.data(), CUDNN_CROSS_CORRELATION, type);
  }
  // Empty if the descriptors do not fit.
  Ints Output(int rank) {
    Ints dims(rank);
    const cudnnStatus_t status =
        cudnnGetConvolutionNdForwardOutputDim(convolution_, x_, w_, rank, dims.data());
    EXPECT_TRUE(status == kFine || status == kBad) << status;
    return status == kFine ? dims : Ints{};
  }

  cudnnTensorDescriptor_t x_ = nullptr;
  cudnnFilterDescriptor_t w_ = nullptr;
  cudnnConvolutionDescriptor_t convolution_ = nullptr;
};

TEST_F(DescriptorTest, Tensors) {
  for (int rank = 1; rank <= 9; ++rank) {
    EXPECT_EQ(Tensor(Ints(rank, 2)), rank < 2 ? kBad : rank > 8 ? kUnsupported : kFine) << rank;
  }
  EXPECT_EQ(Tensor({0, 1, 1, 1}), kBad);
  EXPECT_EQ(Tensor({1, -1, 1, 1}), kBad);
  EXPECT_EQ(Tensor({2, 2, 2, 2}, {8, 4, 2, 0}), kBad);
  EXPECT_EQ(Tensor({2, 1023, 1024, 1024}, {1 << 30, 1 << 20, 1 << 10, 1}), kFine);
  EXPECT_EQ(Tensor({2, 1024, 1024, 1024}, {1 << 30, 1 << 20, 1 << 10, 1}), kUnsupported);
}

TEST_F(DescriptorTest, Filters) {
  for (int rank = 1; rank <= 9; ++rank) {
    EXPECT_EQ(Filter(Ints(rank, 2)), rank < 3 ? kBad : rank > 8 ? kUnsupported : kFine) << rank;
  }
  EXPECT_EQ(Filter({1, 0, 1, 1}), kBad);
  EXPECT_EQ(Filter({4, 4, 1, 1}, CUDNN_TENSOR_NCHW_VECT_C), kBad);
}

TEST_F(DescriptorTest, Convolutions) {
  EXPECT_EQ(Convolution(Ints(6, 0), Ints(6, 1), Ints(6, 1)), kFine);
  EXPECT_EQ(Convolution(Ints(7, 0), Ints(7, 1), Ints(7, 1)), kUnsupported);
  EXPECT_EQ(Convolution({-1, 0}, {1, 1}, {1, 1}), kBad);
  EXPECT_EQ(Convolution({0, 0}, {1, 0}, {1, 1}), kBad);
  EXPECT_EQ(Convolution({0, 0}, {1, 1}, {0, 1}), kBad);
  EXPECT_EQ(Convolution({0, 0}, {1, 1}, {1, 1}, CUDNN_DATA_INT8), kBad);
  EXPECT_EQ(cudnnSetConvolutionGroupCount(convolution_, 0), kBad);
}

TEST_F(DescriptorTest, OutputDimensions) {
  Tensor({2, 4, 9, 7});
  Filter({6, 2, 3, 2}, CUDNN_TENSOR_NHWC);
  Convolution({1, 0}, {2, 1}, {1, 3});
  EXPECT_EQ(Output(4), Ints{});
  cudnnSetConvolutionGroupCount(convolution_, 2);
  EXPECT_EQ(Output(4), (Ints{2, 6, 5, 4}));
  EXPECT_EQ(Output(5), Ints{});

  Convolution({0, 0}, {2, 2}, {4, 6});  // This keeps the groups.
  EXPECT_EQ(Output(4), (Ints{2, 6, 1, 1}));
  Convolution({0, 0}, {2, 2}, {4, 7});
  EXPECT_EQ(Output(4), Ints{});

  Convolution({0, 0, 1}, {1, 1, 1}, {1, 1, 1});
  EXPECT_EQ(Output(4), Ints{});
  Tensor({2, 4, 9, 7, 1});
  Filter({6, 2, 3, 2, 3});
  EXPECT_EQ(Output(5), (Ints{2, 6, 7, 6, 1}));
}

}  // namespace
