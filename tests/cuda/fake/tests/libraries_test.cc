#include <cublas_v2.h>
#include <cudnn.h>

#include <atomic>
#include <thread>

#include "fixture.h"

namespace fake_cuda {
namespace {

constexpr float kOne = 1;
constexpr float kZero = 0;

class CublasTest : public Fixture {
 protected:
  void SetUp() override {
    Fixture::SetUp();
    ASSERT_EQ(cublasCreate(&handle_), CUBLAS_STATUS_SUCCESS);
    cublasSetStream(handle_, stream_);
  }
  void TearDown() override {
    cublasDestroy(handle_);
    Fixture::TearDown();
  }

  // Of 2 x 2 matrices.
  cublasStatus_t Gemm(const void* a, const void* b, void* c, int leading = 2) {
    return cublasGemmEx(handle_, CUBLAS_OP_N, CUBLAS_OP_N, 2, 2, 2, &kOne, a, type_, leading, b,
                        type_, 2, &kZero, c, type_, 2, compute_, CUBLAS_GEMM_DEFAULT);
  }

  cublasHandle_t handle_ = nullptr;
  cudaDataType type_ = CUDA_R_32F;
  cublasComputeType_t compute_ = CUBLAS_COMPUTE_32F;
};

TEST_F(CublasTest, MultipliesColumnMajorMatrices) {
  float* c = Allocate(4);
  ASSERT_EQ(Gemm(Upload<float>({1, 2, -1, 3, 4}), Upload<float>({5, 6, 7, 8}), c, 3), 0);
  EXPECT_EQ(Download(c, 4), (Floats{23, 34, 31, 46}));
}

TEST_F(CublasTest, MultipliesBatchesWithTranspositionAndBlending) {
  const float two = 2;
  const float* a = Upload<float>({1, 2, 3, 4});
  const float* b = Upload<float>({1, 0, 1, 1});
  float* c = Upload<float>({10, 20, 30, 40});
  const auto gemm = [&](int c_stride) {
    return cublasGemmStridedBatchedEx(handle_, CUBLAS_OP_T, CUBLAS_OP_N, 2, 1, 2, &two, a, type_, 2,
                                      0, b, type_, 2, 2, &kOne, c, type_, 2, c_stride, 2, compute_,
                                      CUBLAS_GEMM_DEFAULT);
  };
  ASSERT_EQ(gemm(2), CUBLAS_STATUS_SUCCESS);
  EXPECT_EQ(Download(c, 4), (Floats{12, 26, 36, 54}));
  EXPECT_TRUE(Refused(gemm(1), "matrices of C overlap"));
}

TEST_F(CublasTest, MultipliesHalves) {
  type_ = CUDA_R_16F;
  const uint16_t* twos = Upload<uint16_t>({0x4000, 0x4000, 0x4000, 0x4000});
  auto* c = Allocate<uint16_t>(4);
  ASSERT_EQ(Gemm(twos, twos, c), CUBLAS_STATUS_SUCCESS);
  EXPECT_EQ(Download(c, 4), std::vector<uint16_t>(4, 0x4800));
  compute_ = CUBLAS_COMPUTE_32F_FAST_TF32;
  EXPECT_TRUE(Refused(Gemm(twos, twos, c), "types"));
}

TEST_F(CublasTest, Tf32LosesBits) {
  const float* a = Upload<float>({1.0001F, 0, 0, 1});
  const float* identity = Upload<float>({1, 0, 0, 1});
  float* c = Allocate(4);
  Gemm(a, identity, c);
  EXPECT_EQ(Download(c, 1)[0], 1.0001F);
  compute_ = CUBLAS_COMPUTE_32F_FAST_TF32;
  Gemm(a, identity, c);
  EXPECT_EQ(Download(c, 1)[0], 1);
  EXPECT_EQ(UsageOf(1).tf32_launches, 1);
}

TEST_F(CublasTest, RefusesBadCalls) {
  float* a = Allocate(64);
  float* c = Allocate(4);
  EXPECT_TRUE(Refused(Gemm(a, a, c, 1), "leading dimension"));
  EXPECT_TRUE(Refused(Gemm(a, a, c + 1), "past the end"));
  EXPECT_TRUE(Refused(Gemm(a, a, a + 2), "C overlaps"));
  EXPECT_TRUE(Refused(Gemm(reinterpret_cast<char*>(a) + 2, a, c), "misaligned"));
  EXPECT_TRUE(Refused(OnDevice2([&] { return Gemm(a, a, c); }), "handle belongs to another"));
  EXPECT_TRUE(Refused(cublasSetStream(handle_, OnDevice2([&] { return NewStream(); })),
                      "stream belongs to another"));
  EXPECT_TRUE(Refused(cublasSetWorkspace(handle_, a + 4, 16), "misaligned"));
  cublasSetWorkspace(handle_, a, 256);
  EXPECT_TRUE(Refused(Gemm(a, a, c), "workspace overlaps"));

  cublasHandle_t gone = nullptr;
  cublasCreate(&gone);
  cublasDestroy(gone);
  EXPECT_TRUE(Refused(cublasSetStream(gone, stream_), "destroyed"));
}

#ifdef __SANITIZE_THREAD__
TEST_F(CublasTest, ReportsAHandleThatThreadsShareWithoutALock) {
  const auto share = [&] {
    std::atomic<bool> used = false;
    std::thread rival([&] {
      cudaSetDevice(1);
      cublasSetMathMode(handle_, CUBLAS_DEFAULT_MATH);
      used.store(true, std::memory_order_relaxed);
    });
    while (!used.load(std::memory_order_relaxed)) std::this_thread::yield();
    cublasSetMathMode(handle_, CUBLAS_DEFAULT_MATH);
    std::abort();
  };
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  EXPECT_DEATH(share(), "data race");
}
#else
TEST_F(CublasTest, RefusesAHandleThatTwoThreadsUseAtOnce) {
  std::atomic<bool> refused = false;
  const auto use = [&] {
    cudaSetDevice(1);
    while (!refused) {
      if (cublasSetMathMode(handle_, CUBLAS_DEFAULT_MATH) != 0) refused = true;
    }
  };
  std::thread rival(use);
  use();
  rival.join();
  taken_ = Violations().size();
  EXPECT_EQ(Violations().at(0), "cublasSetMathMode: another thread is using the handle");
}
#endif

// Convolves two channels of 1 x 3 with two filters of 1 x 2, unless a test describes others.
class CudnnTest : public Fixture {
 protected:
  using Ints = std::vector<int>;

  void SetUp() override {
    Fixture::SetUp();
    ASSERT_EQ(cudnnCreate(&handle_), CUDNN_STATUS_SUCCESS);
    cudnnSetStream(handle_, stream_);
    for (auto* tensor : {&x_, &y_, &bias_}) cudnnCreateTensorDescriptor(tensor);
    cudnnCreateFilterDescriptor(&w_);
    cudnnCreateConvolutionDescriptor(&convolution_);
    cudnnCreateActivationDescriptor(&activation_);
    Describe(x_, {1, 2, 1, 3}, {6, 3, 3, 1});
    Describe(y_, {1, 2, 1, 2}, {4, 2, 2, 1});
    Describe(bias_, {1, 2, 1, 1}, {2, 1, 1, 1});
    DescribeFilter({2, 2, 1, 2});
    Slide({0, 0}, {1, 1}, {1, 1});
    cudnnSetConvolutionMathType(convolution_, CUDNN_FMA_MATH);
    Activate(CUDNN_ACTIVATION_RELU);
    input_ = Upload<float>({1, 2, 3, 4, 5, 6});
    weights_ = Upload<float>({1, 0, 0, 1, -1, -1, 0, 0});
    shifts_ = Upload<float>({1, 2});
    output_ = Allocate(16);
    workspace_ = Allocate<char>(workspace_size_);
  }

  void TearDown() override {
    for (auto* tensor : {x_, y_, bias_}) cudnnDestroyTensorDescriptor(tensor);
    cudnnDestroyFilterDescriptor(w_);
    cudnnDestroyConvolutionDescriptor(convolution_);
    cudnnDestroyActivationDescriptor(activation_);
    cudnnDestroy(handle_);
    EXPECT_EQ(LiveDescriptors(), 0);
    Fixture::TearDown();
  }

  static void Describe(cudnnTensorDescriptor_t tensor, const Ints& dims, const Ints& strides,
                       cudnnDataType_t type = CUDNN_DATA_FLOAT) {
    EXPECT_EQ(cudnnSetTensorNdDescriptor(tensor, type, dims.size(), dims.data(), strides.data()),
              0);
  }
  void DescribeFilter(const Ints& dims, cudnnTensorFormat_t format = CUDNN_TENSOR_NCHW) {
    EXPECT_EQ(cudnnSetFilterNdDescriptor(w_, CUDNN_DATA_FLOAT, format, dims.size(), dims.data()),
              0);
  }
  void Slide(const Ints& pad, const Ints& stride, const Ints& dilation) {
    cudnnSetConvolutionNdDescriptor(convolution_, pad.size(), pad.data(), stride.data(),
                                    dilation.data(), CUDNN_CROSS_CORRELATION, CUDNN_DATA_FLOAT);
  }
  void Activate(cudnnActivationMode_t mode) {
    cudnnSetActivationDescriptor(activation_, mode, CUDNN_PROPAGATE_NAN, 0);
  }

  cudnnStatus_t Forward() {
    return cudnnConvolutionForward(handle_, &kOne, x_, input_, w_, weights_, convolution_,
                                   algorithm_, workspace_, workspace_size_, &kZero, y_, output_);
  }
  cudnnStatus_t Fused(const float* z, float z_factor) {
    return cudnnConvolutionBiasActivationForward(
        handle_, &kOne, x_, input_, w_, weights_, convolution_, algorithm_, workspace_,
        workspace_size_, &z_factor, y_, z, bias_, shifts_, activation_, y_, output_);
  }

  cudnnHandle_t handle_ = nullptr;
  cudnnTensorDescriptor_t x_ = nullptr;
  cudnnTensorDescriptor_t y_ = nullptr;
  cudnnTensorDescriptor_t bias_ = nullptr;
  cudnnFilterDescriptor_t w_ = nullptr;
  cudnnConvolutionDescriptor_t convolution_ = nullptr;
  cudnnActivationDescriptor_t activation_ = nullptr;
  cudnnConvolutionFwdAlgo_t algorithm_ = CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_PRECOMP_GEMM;
  float* input_ = nullptr;
  float* weights_ = nullptr;
  float* shifts_ = nullptr;
  float* output_ = nullptr;
  void* workspace_ = nullptr;
  size_t workspace_size_ = 1024;
};

TEST_F(CudnnTest, Convolves) {
  ASSERT_EQ(Forward(), CUDNN_STATUS_SUCCESS);
  EXPECT_EQ(Download(output_, 4), (Floats{6, 8, -3, -5}));
}

TEST_F(CudnnTest, ConvolvesWithChannelsLast) {
  Describe(x_, {1, 2, 1, 3}, {6, 1, 6, 2});
  Describe(y_, {1, 2, 1, 2}, {4, 1, 4, 2});
  EXPECT_TRUE(Refused(Forward(), "format"));
  DescribeFilter({2, 2, 1, 2}, CUDNN_TENSOR_NHWC);
  ASSERT_EQ(Forward(), CUDNN_STATUS_SUCCESS);
  EXPECT_EQ(Download(output_, 4), (Floats{5, -3, 9, -7}));
}

TEST_F(CudnnTest, ConvolvesWithGroupsPaddingStrideAndDilation) {
  DescribeFilter({2, 1, 1, 2});
  Describe(y_, {1, 2, 1, 3}, {6, 3, 3, 1});
  Slide({0, 2}, {1, 2}, {1, 2});
  cudnnSetConvolutionGroupCount(convolution_, 2);
  ASSERT_EQ(Forward(), CUDNN_STATUS_SUCCESS);
  EXPECT_EQ(Download(output_, 6), (Floats{0, 1, 3, 4, 6, 0}));
}

TEST_F(CudnnTest, FusesTheSumTheBiasAndRelu) {
  ASSERT_EQ(cudaMemsetAsync(output_, 0, 4 * sizeof(float), stream_), cudaSuccess);
  ASSERT_EQ(Fused(output_, 0), CUDNN_STATUS_SUCCESS);
  EXPECT_EQ(Download(output_, 4), (Floats{7, 9, 0, 0}));
  Activate(CUDNN_ACTIVATION_IDENTITY);
  ASSERT_EQ(Fused(output_, 1), CUDNN_STATUS_SUCCESS);
  EXPECT_EQ(Download(output_, 4), (Floats{14, 18, -1, -3}));
}

TEST_F(CudnnTest, ConvolvesBackward) {
  ASSERT_EQ(cudnnConvolutionBackwardData(handle_, &kOne, w_, weights_, y_, input_, convolution_,
                                         CUDNN_CONVOLUTION_BWD_DATA_ALGO_1, workspace_,
                                         workspace_size_, &kZero, x_, output_),
            CUDNN_STATUS_SUCCESS);
  EXPECT_EQ(Download(output_, 6), (Floats{-2, -5, -4, 0, 1, 2}));
}

TEST_F(CudnnTest, UsesTf32ByDefault) {
  input_ = Upload<float>({1.0001F, 0, 0, 0, 0, 0});
  Forward();
  EXPECT_EQ(Download(output_, 1)[0], 1.0001F);
  cudnnSetConvolutionMathType(convolution_, CUDNN_DEFAULT_MATH);
  Forward();
  EXPECT_EQ(Download(output_, 1)[0], 1);
}

TEST_F(CudnnTest, HeuristicsAgreeWithTheOtherCalls) {
  cudnnConvolutionFwdAlgoPerf_t results[CUDNN_CONVOLUTION_FWD_ALGO_COUNT];
  int count = 0;
  cudnnGetConvolutionForwardAlgorithm_v7(handle_, x_, w_, convolution_, y_, std::size(results),
                                         &count, results);
  ASSERT_EQ(count, std::ssize(results));
  for (const auto& result : results) {
    algorithm_ = result.algo;
    size_t size = 0;
    EXPECT_EQ(cudnnGetConvolutionForwardWorkspaceSize(handle_, x_, w_, convolution_, y_, algorithm_,
                                                      &size),
              result.status);
    EXPECT_EQ(size, result.memory);
    if (result.status != CUDNN_STATUS_SUCCESS) {
      EXPECT_TRUE(Refused(Forward(), "does not support"));
    } else if (size > workspace_size_) {
      EXPECT_TRUE(Refused(Forward(), "too short"));
    } else {
      EXPECT_EQ(Forward(), CUDNN_STATUS_SUCCESS);
    }
  }
  EXPECT_EQ(taken_, 4);  // FFT wants too much. DIRECT and both Winograds do not apply.
}

TEST_F(CudnnTest, RefusesBadMemory) {
  const auto forward_with = [&](auto& field, auto value) {
    const auto old = field;
    field = value;
    const cudnnStatus_t status = Forward();
    field = old;
    return status;
  };
  EXPECT_TRUE(Refused(forward_with(output_, output_ + 1), "misaligned"));
  EXPECT_TRUE(Refused(forward_with(output_, input_), "overlaps the result"));
  EXPECT_TRUE(Refused(forward_with(input_, shifts_), "past the end"));
  EXPECT_TRUE(Refused(forward_with(input_, OnDevice2([&] { return Allocate(6); })), "another"));
  EXPECT_TRUE(Refused(forward_with(workspace_, output_), "overlaps the workspace"));
  EXPECT_TRUE(Refused(forward_with(workspace_size_, 1025), "past the end"));
  EXPECT_TRUE(Refused(OnDevice2([&] { return Forward(); }), "handle belongs to another"));
  EXPECT_TRUE(Refused(Fused(nullptr, 0), "z is null"));
}

TEST_F(CudnnTest, RefusesWhatCannotBeFused) {
  Activate(CUDNN_ACTIVATION_TANH);
  EXPECT_TRUE(Refused(Fused(output_, 0), "only ReLU"));
  Activate(CUDNN_ACTIVATION_IDENTITY);
  algorithm_ = CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_GEMM;
  EXPECT_TRUE(Refused(Fused(output_, 0), "IMPLICIT_PRECOMP_GEMM"));
  Describe(bias_, {2, 1, 1, 1}, {1, 1, 1, 1});
  EXPECT_TRUE(Refused(Fused(output_, 0), "bias"));
}

TEST_F(CudnnTest, LacksFusedKernelsOnRequest) {
  RefuseFusion(Refusal::kNotSupported);
  EXPECT_EQ(Fused(output_, 0), CUDNN_STATUS_NOT_SUPPORTED);
  RefuseFusion(Refusal::kBadParam);
  EXPECT_EQ(Fused(output_, 0), CUDNN_STATUS_BAD_PARAM);
  EXPECT_EQ(Forward(), CUDNN_STATUS_SUCCESS);
}

TEST_F(CudnnTest, RefusesDescriptorsThatDoNotFit) {
  Describe(y_, {1, 2, 1, 3}, {6, 3, 3, 1});
  EXPECT_TRUE(Refused(Forward(), "wrong shape"));
  Describe(y_, {1, 2, 1, 2}, {4, 2, 2, 1}, CUDNN_DATA_HALF);
  EXPECT_TRUE(Refused(Forward(), "types differ"));

  Describe(y_, {1, 3, 1, 2}, {6, 2, 2, 1});
  DescribeFilter({3, 1, 1, 2});
  cudnnSetConvolutionGroupCount(convolution_, 2);
  EXPECT_TRUE(Refused(Forward(), "do not divide"));

  Describe(x_, {1, 2, 3}, {6, 3, 1});
  Describe(y_, {1, 2, 2}, {4, 2, 1});
  DescribeFilter({2, 1, 2});
  Slide({0}, {1}, {1});
  EXPECT_TRUE(Refused(Forward(), "2 or 3 spatial axes"));

  cudnnDestroyFilterDescriptor(w_);
  EXPECT_TRUE(Refused(Forward(), "destroyed"));
  cudnnCreateFilterDescriptor(&w_);
  EXPECT_TRUE(Refused(Forward(), "never set"));
}

}  // namespace
}  // namespace fake_cuda
