#include <cublas_v2.h>

#include <atomic>
#include <thread>

#include "fixture.h"

namespace standin {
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

}  // namespace
}  // namespace standin
