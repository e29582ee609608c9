#ifndef OPREG_TESTS_CUDA_FAKE_TESTS_FIXTURE_H_
#define OPREG_TESTS_CUDA_FAKE_TESTS_FIXTURE_H_

#include <cuda_runtime_api.h>
#include <gtest/gtest.h>

#include "fake_cuda.h"

namespace fake_cuda {

// Runs on device 1, with a stream. Every violation must be taken by Refused().
class Fixture : public testing::Test {
 protected:
  void SetUp() override {
    Reset();
    ASSERT_EQ(cudaSetDevice(1), cudaSuccess);
    stream_ = NewStream();
    cudaGetLastError();
  }

  void TearDown() override {
    const std::vector<std::string> all = Violations();
    EXPECT_EQ(all.size(), taken_) << all.back();
    Reset();
    for (cudaStream_t stream : streams_) EXPECT_EQ(cudaStreamSynchronize(stream), cudaSuccess);
    for (cudaStream_t stream : streams_) EXPECT_EQ(cudaStreamDestroy(stream), cudaSuccess);
    for (void* buffer : buffers_) EXPECT_EQ(cudaFree(buffer), cudaSuccess);
  }

  // Whether `status` is a failure, and exactly one new violation says `why`.
  testing::AssertionResult Refused(int status, std::string_view why) {
    const std::vector<std::string> all = Violations();
    const size_t count = all.size() - taken_;
    taken_ = all.size();
    if (status != 0 && count == 1 && all.back().find(why) != std::string::npos) {
      return testing::AssertionSuccess();
    }
    return testing::AssertionFailure() << "status " << status << " and " << count
                                       << " violations: " << (count > 0 ? all.back() : "");
  }

  cudaStream_t NewStream() {
    EXPECT_EQ(cudaStreamCreateWithFlags(&streams_.emplace_back(), cudaStreamNonBlocking), 0);
    return streams_.back();
  }

  template <typename T = float>
  T* Allocate(size_t count) {
    EXPECT_EQ(cudaMalloc(&buffers_.emplace_back(), count * sizeof(T)), cudaSuccess);
    return static_cast<T*>(buffers_.back());
  }

  template <typename T = float>
  T* Upload(const std::vector<T>& values) {
    T* buffer = Allocate<T>(values.size());
    EXPECT_EQ(cudaMemcpyAsync(buffer, values.data(), values.size() * sizeof(T),
                              cudaMemcpyHostToDevice, stream_),
              cudaSuccess);
    return buffer;
  }

  template <typename T>
  std::vector<T> Download(const T* buffer, size_t count) {
    std::vector<T> values(count);
    EXPECT_EQ(
        cudaMemcpyAsync(values.data(), buffer, count * sizeof(T), cudaMemcpyDeviceToHost, stream_),
        cudaSuccess);
    return values;
  }

  template <typename Body>
  static auto OnDevice2(const Body& body) {
    cudaSetDevice(2);
    auto result = body();
    cudaSetDevice(1);
    return result;
  }

  cudaStream_t stream_ = nullptr;
  size_t taken_ = 0;

 private:
  std::vector<cudaStream_t> streams_;
  std::vector<void*> buffers_;
};

using Floats = std::vector<float>;

}  // namespace fake_cuda

#endif  // OPREG_TESTS_CUDA_FAKE_TESTS_FIXTURE_H_
