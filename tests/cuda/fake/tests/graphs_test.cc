// The fake's rules for events, capture and graphs.
#include <thread>

#include "fixture.h"

namespace fake_cuda {
namespace {

class Graphs : public Fixture {
 protected:
  static cudaError_t Increment(float* x, cudaStream_t stream) {
    return Launch(
        {dim3(1), dim3(1), 0, stream}, [](float* at) { ++*at; }, x);
  }

  void Begin(cudaStreamCaptureMode mode = cudaStreamCaptureModeThreadLocal) {
    ASSERT_EQ(cudaStreamBeginCapture(stream_, mode), cudaSuccess);
  }

  // Ends the capture, and tells whether it was still valid.
  bool End() {
    cudaGraph_t graph = nullptr;
    const cudaError_t status = cudaStreamEndCapture(stream_, &graph);
    EXPECT_EQ(status, graph != nullptr ? cudaSuccess : cudaErrorStreamCaptureInvalidated);
    return graph != nullptr && cudaGraphDestroy(graph) == cudaSuccess;
  }

  cudaGraphExec_t IncrementingTwice(float* x) {
    Begin();
    for (int i = 0; i < 2; ++i) EXPECT_EQ(Increment(x, stream_), cudaSuccess);
    cudaGraph_t graph = nullptr;
    cudaGraphExec_t executable = nullptr;
    EXPECT_EQ(cudaStreamEndCapture(stream_, &graph), cudaSuccess);
    EXPECT_EQ(cudaGraphInstantiateWithFlags(&executable, graph, 0), cudaSuccess);
    EXPECT_EQ(cudaGraphDestroy(graph), cudaSuccess);
    return executable;
  }

  static cudaError_t OnAnotherThread(const std::function<cudaError_t()>& body) {
    cudaError_t status = cudaSuccess;
    std::jthread([&] {
      cudaSetDevice(1);
      status = body();
    }).join();
    return status;
  }
};

TEST_F(Graphs, CapturedWorkRunsOnlyWhenItIsLaunched) {
  HoldWork(true);
  float* x = Upload({0});
  cudaGraphExec_t graph = IncrementingTwice(x);
  EXPECT_EQ(Download(x, 1), Floats{0});
  for (int i = 0; i < 3; ++i) EXPECT_EQ(cudaGraphLaunch(graph, stream_), cudaSuccess);
  EXPECT_EQ(cudaGraphExecDestroy(graph), cudaSuccess);
  EXPECT_EQ(Download(x, 1), Floats{6});
  EXPECT_TRUE(Refused(cudaGraphLaunch(graph, stream_), "destroyed"));
}

TEST_F(Graphs, AGraphNeedsItsMemory) {
  void* x = nullptr;
  ASSERT_EQ(cudaMalloc(&x, sizeof(float)), cudaSuccess);
  cudaGraphExec_t graph = IncrementingTwice(static_cast<float*>(x));
  ASSERT_EQ(cudaFree(x), cudaSuccess);
  EXPECT_TRUE(Refused(cudaGraphLaunch(graph, stream_), "has been freed"));
  EXPECT_EQ(cudaGraphExecDestroy(graph), cudaSuccess);
}

TEST_F(Graphs, WaitingForACapturingStreamInvalidatesItInAnyMode) {
  float* x = Upload({0});
  const std::function<cudaError_t()> waits[] = {
      [&] { return cudaStreamSynchronize(stream_); }, [&] { return cudaStreamQuery(stream_); },
      [&] { return OnAnotherThread(cudaDeviceSynchronize); }};
  for (const auto& wait : waits) {
    Begin(cudaStreamCaptureModeRelaxed);
    EXPECT_TRUE(Refused(wait(), "is capturing"));
    EXPECT_EQ(Increment(x, stream_), cudaErrorStreamCaptureInvalidated);
    EXPECT_FALSE(End());
  }
  EXPECT_EQ(Download(x, 1), Floats{0});
}

TEST_F(Graphs, TheModesDecideWhoMayMakeUnsafeCalls) {
  constexpr auto kGlobal = cudaStreamCaptureModeGlobal;
  constexpr auto kLocal = cudaStreamCaptureModeThreadLocal;
  constexpr auto kRelaxed = cudaStreamCaptureModeRelaxed;
  cudaStream_t other = NewStream();
  for (const auto of_capture : {kGlobal, kLocal, kRelaxed}) {
    for (const auto of_thread : {kGlobal, kLocal, kRelaxed}) {
      const auto wait = [&] {
        cudaStreamCaptureMode mode = of_thread;
        cudaThreadExchangeStreamCaptureMode(&mode);
        const cudaError_t status = cudaStreamSynchronize(other);
        cudaThreadExchangeStreamCaptureMode(&mode);
        return status;
      };
      for (const bool is_same_thread : {true, false}) {
        const bool is_allowed = is_same_thread ? of_capture == kRelaxed || of_thread == kRelaxed
                                               : of_capture != kGlobal || of_thread != kGlobal;
        Begin(of_capture);
        const cudaError_t status = is_same_thread ? wait() : OnAnotherThread(wait);
        EXPECT_TRUE(is_allowed ? status == cudaSuccess : Refused(status, "mode of a capture"));
        EXPECT_EQ(End(), is_allowed);
      }
    }
  }
}

TEST_F(Graphs, ACaptureBeginsOnceAndEndsOnItsThread) {
  cudaGraph_t graph = nullptr;
  EXPECT_TRUE(Refused(cudaStreamBeginCapture(nullptr, cudaStreamCaptureModeGlobal), "default"));
  EXPECT_TRUE(Refused(cudaStreamEndCapture(stream_, &graph), "not capturing"));
  Begin();
  EXPECT_TRUE(Refused(cudaStreamBeginCapture(stream_, cudaStreamCaptureModeGlobal), "already"));
  EXPECT_TRUE(Refused(OnAnotherThread([&] { return cudaStreamEndCapture(stream_, &graph); }),
                      "another thread"));
  EXPECT_TRUE(End());
}

TEST_F(Graphs, OnlyAnEventOrdersTwoStreams) {
  HoldWork(true);
  float* x = Upload({0});
  ASSERT_EQ(cudaStreamSynchronize(stream_), cudaSuccess);
  cudaStream_t other = NewStream();
  cudaEvent_t event = nullptr;
  ASSERT_EQ(cudaEventCreateWithFlags(&event, cudaEventDisableTiming), cudaSuccess);
  EXPECT_EQ(Increment(x, other), cudaSuccess);
  EXPECT_EQ(cudaEventRecord(event, other), cudaSuccess);
  EXPECT_EQ(Download(x, 1), Floats{0});
  EXPECT_EQ(cudaStreamQuery(other), cudaErrorNotReady);
  EXPECT_EQ(cudaStreamWaitEvent(stream_, event, 0), cudaSuccess);
  EXPECT_EQ(cudaEventDestroy(event), cudaSuccess);
  EXPECT_EQ(Download(x, 1), Floats{1});
  EXPECT_EQ(cudaStreamQuery(other), cudaSuccess);
}

}  // namespace
}  // namespace fake_cuda
