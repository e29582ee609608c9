#include <cuda.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cmath>
#include <thread>

#include "fixture.h"

namespace fake_cuda {
namespace {

class RuntimeTest : public Fixture {
 protected:
  RuntimeTest() { GTEST_FLAG_SET(death_test_style, "threadsafe"); }

  cudaError_t Set(float* address, float value, cudaStream_t stream) {
    return Launch(
        {1, 1, 0, stream}, [=](float* to) { *to = value; }, address);
  }
};

template <typename Function>
Function* DriverFunction(const char* name) {
  void* address = nullptr;
  EXPECT_EQ(cudaGetDriverEntryPointByVersion(name, &address, 12000, cudaEnableDefault), 0);
  return reinterpret_cast<Function*>(address);
}

TEST_F(RuntimeTest, TheHostCannotTouchDeviceMemory) {
  volatile float* memory = Allocate(1);
  EXPECT_DEATH(*memory = 1, "");
}

TEST_F(RuntimeTest, NewMemoryHoldsNans) {
  for (const size_t count : {1, 100000, 1 << 20}) {
    const float* memory = Allocate(count);
    EXPECT_TRUE(std::isnan(Download(memory, 1)[0]));
    EXPECT_TRUE(std::isnan(Download(memory + count - 1, 1)[0]));
  }
}

TEST_F(RuntimeTest, KernelsReachArgumentsAndCaptures) {
  const float* x = Upload<float>({1, 2});
  float* y = Allocate(1);
  EXPECT_EQ(Launch(
                {1, 1, 0, stream_}, [x](float* to) { *to = x[0] + x[1]; }, y),
            cudaSuccess);
  EXPECT_EQ(Download(y, 1), Floats{3});
}

TEST_F(RuntimeTest, WorkRunsOnAnotherThreadWithoutBeingWaitedFor) {
  static std::atomic<std::thread::id> runner;
  runner = std::thread::id();
  Launch({1, 1, 0, stream_}, [] { runner = std::this_thread::get_id(); });
  while (runner == std::thread::id()) std::this_thread::yield();
  EXPECT_NE(runner, std::this_thread::get_id());
}

TEST_F(RuntimeTest, PinnedMemoryIsCopiedLateAndPageableMemoryAtOnce) {
  HoldWork(true);
  void* memory = nullptr;
  ASSERT_EQ(cudaHostAlloc(&memory, 4, cudaHostAllocDefault), cudaSuccess);
  float& pinned = *static_cast<float*>(memory) = 1;
  float pageable = 1;
  float* device = Allocate(2);
  cudaMemcpyAsync(device, &pinned, 4, cudaMemcpyHostToDevice, stream_);
  cudaMemcpyAsync(device + 1, &pageable, 4, cudaMemcpyHostToDevice, stream_);
  pinned = pageable = 2;
  EXPECT_EQ(Download(device, 2), (Floats{2, 1}));

  cudaMemcpyAsync(&pinned, device + 1, 4, cudaMemcpyDeviceToHost, stream_);
  EXPECT_EQ(pinned, 2);
  EXPECT_TRUE(Refused(cudaFreeHost(memory), "nobody has waited"));
  cudaStreamSynchronize(stream_);
  EXPECT_EQ(pinned, 1);
  EXPECT_EQ(cudaFreeHost(memory), cudaSuccess);
}

TEST_F(RuntimeTest, StreamsAreNotOrderedWithEachOther) {
  HoldWork(true);
  float* x = Upload<float>({1});
  cudaStreamSynchronize(stream_);
  Set(x, 2, NewStream());
  EXPECT_EQ(Download(x, 1), Floats{1});
  cudaDeviceSynchronize();
  EXPECT_EQ(Download(x, 1), Floats{2});
}

TEST_F(RuntimeTest, RefusesBadLaunches) {
  float* x = Allocate(4);
  float host = 0;
  const auto nothing = [](auto...) {};
  EXPECT_TRUE(Refused(Set(&host, 0, stream_), "pageable"));
  EXPECT_TRUE(Refused(Set(x + 5, 0, stream_), "out of bounds"));
  EXPECT_TRUE(Refused(Set(OnDevice2([&] { return Allocate(1); }), 0, stream_), "another device"));
  EXPECT_TRUE(Refused(Set(x, 0, OnDevice2([&] { return NewStream(); })), "another device"));
  EXPECT_TRUE(
      Refused(Launch({1, 1, 0, stream_}, nothing, reinterpret_cast<double*>(x + 1)), "misaligned"));
  EXPECT_TRUE(Refused(Launch({0, 1, 0, stream_}, nothing), "grid"));
  EXPECT_TRUE(Refused(Launch({{1, 65536}, 1, 0, stream_}, nothing), "grid"));
  EXPECT_TRUE(Refused(Launch({1, {32, 33}, 0, stream_}, nothing), "block"));
  EXPECT_TRUE(Refused(Launch({1, 1, 49153, stream_}, nothing), "shared memory"));
  EXPECT_TRUE(Refused(Launch({1, 1, 0, stream_}, nothing, std::array<char, 4097>{}), "arguments"));
  EXPECT_EQ(cudaGetLastError(), cudaErrorInvalidValue);
  EXPECT_EQ(cudaGetLastError(), cudaSuccess);
}

TEST_F(RuntimeTest, RefusesBadCopies) {
  float* x = Allocate(4);
  float* foreign = OnDevice2([&] { return Allocate(4); });
  float host[8] = {};
  const auto copy = [&](void* to, void* from, size_t size, cudaMemcpyKind kind) {
    return cudaMemcpyAsync(to, from, size, kind, stream_);
  };
  EXPECT_TRUE(Refused(copy(x, host, 17, cudaMemcpyHostToDevice), "past the end"));
  EXPECT_TRUE(Refused(copy(x, host, 4, cudaMemcpyDeviceToHost), "direction"));
  EXPECT_TRUE(Refused(copy(x, x + 1, 8, cudaMemcpyDeviceToDevice), "overlap"));
  EXPECT_TRUE(Refused(copy(x, foreign, 4, cudaMemcpyDeviceToDevice), "another device"));
  EXPECT_TRUE(Refused(copy(x, nullptr, 4, cudaMemcpyHostToDevice), "null"));
  EXPECT_TRUE(Refused(cudaMemsetAsync(x + 1, 0, 16, stream_), "past the end"));
}

TEST_F(RuntimeTest, RefusesWhatIsGone) {
  void* x = nullptr;
  cudaMalloc(&x, 4);
  EXPECT_TRUE(Refused(cudaFreeHost(x), "of this kind"));
  EXPECT_EQ(cudaFree(x), cudaSuccess);
  Allocate(1);
  EXPECT_TRUE(Refused(cudaMemsetAsync(x, 0, 4, stream_), "freed"));
  EXPECT_TRUE(Refused(cudaFree(x), "live allocation"));

  cudaStream_t stream = nullptr;
  cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking);
  cudaStreamDestroy(stream);
  EXPECT_TRUE(Refused(cudaStreamSynchronize(stream), "destroyed"));
}

TEST_F(RuntimeTest, NoticesAKernelThatWritesPastTheEnd) {
  const auto overrun = [&] {
    void* x = nullptr;
    cudaMalloc(&x, 4);
    Set(static_cast<float*>(x) + 1, 0, stream_);
    cudaStreamSynchronize(stream_);
    cudaFree(x);
  };
#ifdef __SANITIZE_ADDRESS__
  EXPECT_DEATH(overrun(), "use-after-poison");
#else
  overrun();
  EXPECT_TRUE(Refused(1, "wrote past the end"));
#endif
}

TEST_F(RuntimeTest, PooledMemoryFollowsTheOrderOfItsStream) {
  cudaStream_t other = NewStream();
  void* x = nullptr;
  ASSERT_EQ(cudaMallocAsync(&x, 100, stream_), cudaSuccess);
  EXPECT_TRUE(Refused(cudaMemsetAsync(x, 0, 4, other), "allocated on another stream"));
  cudaStreamSynchronize(stream_);
  EXPECT_EQ(cudaMemsetAsync(x, 0, 4, other), cudaSuccess);
  EXPECT_TRUE(Refused(cudaFreeAsync(x, stream_), "nobody has waited"));
  EXPECT_EQ(cudaFreeAsync(x, other), cudaSuccess);
  EXPECT_TRUE(Refused(cudaMemsetAsync(x, 0, 4, other), "freed"));
  EXPECT_EQ(UsageOf(1).bytes, 100);
  cudaStreamSynchronize(other);
  EXPECT_EQ(UsageOf(1).bytes, 0);
  EXPECT_EQ(UsageOf(1).device_synchronizations, 0);

  SetMemoryPools(false);
  EXPECT_TRUE(Refused(cudaMallocAsync(&x, 100, stream_), "no pools"));
}

TEST_F(RuntimeTest, CountsWhatAServerShouldAvoid) {
  void* x = nullptr;
  cudaMalloc(&x, 40);
  EXPECT_EQ(UsageOf(1).bytes, 40);
  cudaMemsetAsync(x, 0, 40, nullptr);
  Download(static_cast<float*>(x), 1);
  cudaFree(x);
  const Usage usage = UsageOf(1);
  EXPECT_EQ(usage.bytes, 0);
  EXPECT_EQ(usage.allocations, 1);
  EXPECT_EQ(usage.default_stream_uses, 1);
  EXPECT_EQ(usage.pageable_copies, 1);
  EXPECT_EQ(usage.device_synchronizations, 1);
  EXPECT_EQ(Calls("cudaMalloc"), 1);
}

TEST_F(RuntimeTest, EachThreadHasItsStackOfContexts) {
  const auto owner_of_new_memory = [&] {
    cudaPointerAttributes attributes;
    cudaPointerGetAttributes(&attributes, Allocate(1));
    return attributes.device;
  };
  std::thread([&] {
    auto* pop = DriverFunction<decltype(cuCtxPopCurrent)>("cuCtxPopCurrent");
    CUcontext context = nullptr;
    EXPECT_TRUE(Refused(pop(&context), "no context"));
    DriverFunction<decltype(cuDevicePrimaryCtxRetain)>("cuDevicePrimaryCtxRetain")(&context, 3);
    DriverFunction<decltype(cuCtxPushCurrent)>("cuCtxPushCurrent")(context);
    EXPECT_EQ(owner_of_new_memory(), 3);
    EXPECT_EQ(pop(&context), CUDA_SUCCESS);
    int device = -1;
    cudaGetDevice(&device);
    EXPECT_EQ(device, 0);
    EXPECT_FALSE(UsageOf(0).touched);
    EXPECT_EQ(owner_of_new_memory(), 0);
    EXPECT_TRUE(UsageOf(0).touched);
  }).join();
  EXPECT_EQ(owner_of_new_memory(), 1);
  EXPECT_FALSE(UsageOf(2).touched);
}

TEST_F(RuntimeTest, FailsOnRequest) {
  void* x = nullptr;
  FailCall("", 2);
  EXPECT_EQ(cudaMalloc(&x, 0), cudaSuccess);
  EXPECT_EQ(cudaStreamSynchronize(stream_), cudaSuccess);
  EXPECT_TRUE(FailureIsPending());
  EXPECT_EQ(cudaMalloc(&x, 0), cudaErrorMemoryAllocation);
  EXPECT_FALSE(FailureIsPending());
  FailCall("cudaStreamSynchronize");
  EXPECT_EQ(cudaStreamSynchronize(stream_), cudaErrorUnknown);

  SetCapacity(1, 100);
  Allocate<char>(60);
  EXPECT_EQ(cudaMalloc(&x, 41), cudaErrorMemoryAllocation);
  Allocate<char>(40);
}

TEST_F(RuntimeTest, AFaultSticksToItsDevice) {
  void* x = nullptr;
  Fault(1);
  EXPECT_EQ(cudaStreamSynchronize(stream_), cudaErrorIllegalAddress);
  EXPECT_EQ(cudaGetLastError(), cudaErrorIllegalAddress);
  EXPECT_EQ(cudaGetLastError(), cudaErrorIllegalAddress);
  EXPECT_EQ(cudaMalloc(&x, 0), cudaErrorIllegalAddress);
  EXPECT_EQ(OnDevice2([&] { return cudaMalloc(&x, 0); }), cudaSuccess);
}

TEST_F(RuntimeTest, LacksADriverOrDevicesOnRequest) {
  int number = -1;
  SetDriver(Driver::kMissing);
  EXPECT_EQ(cudaGetDeviceCount(&number), cudaErrorInsufficientDriver);
  EXPECT_EQ(number, -1);
  EXPECT_EQ(cudaDriverGetVersion(&number), cudaSuccess);
  EXPECT_EQ(number, 0);
  SetDriver(Driver::kUnloading);
  EXPECT_EQ(cudaFree(nullptr), cudaErrorCudartUnloading);
  SetDriver(Driver::kWorking);
  SetDeviceCount(2);
  EXPECT_EQ(cudaSetDevice(2), cudaErrorInvalidDevice);
  SetDeviceCount(0);
  EXPECT_EQ(cudaGetDeviceCount(&number), cudaErrorNoDevice);
}

TEST_F(RuntimeTest, AForkedChildCannotUseTheDriver) {
  const pid_t child = fork();
  if (child == 0) _exit(cudaStreamSynchronize(stream_));
  int status = 0;
  waitpid(child, &status, 0);
  EXPECT_EQ(WEXITSTATUS(status), cudaErrorInitializationError);
}

TEST_F(RuntimeTest, ThreadsWorkOnAllDevicesAtOnce) {
  const auto work = [&](int device) {
    cudaSetDevice(device);
    for (int round = 0; round < 20; ++round) {
      cudaStream_t stream = nullptr;
      void* x = nullptr;
      float result = -1;
      cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking);
      round % 2 ? cudaMalloc(&x, 4) : cudaMallocAsync(&x, 4, stream);
      Set(static_cast<float*>(x), round, stream);
      cudaMemcpyAsync(&result, x, 4, cudaMemcpyDeviceToHost, stream);
      EXPECT_EQ(result, round);
      round % 2 ? cudaFree(x) : cudaFreeAsync(x, stream);
      cudaStreamSynchronize(stream);
      cudaStreamDestroy(stream);
    }
  };
  std::vector<std::thread> threads(2 * kDevices);
  for (int i = 0; i < 2 * kDevices; ++i) threads[i] = std::thread(work, i % kDevices);
  for (std::thread& thread : threads) thread.join();
  for (int device = 0; device < kDevices; ++device) EXPECT_EQ(UsageOf(device).bytes, 0);
}

#ifdef __SANITIZE_THREAD__
TEST_F(RuntimeTest, ItsLockDoesNotHideARace) {
  const auto race = [] {
    static volatile int shared = 0;
    std::atomic<bool> written = false;
    std::thread writer([&] {
      shared = 1;
      cudaSetDevice(1);
      written.store(true, std::memory_order_relaxed);
    });
    while (!written.load(std::memory_order_relaxed)) std::this_thread::yield();
    cudaSetDevice(1);
    shared = shared + 1;
    writer.join();
    std::abort();
  };
  EXPECT_DEATH(race(), "data race");
}
#endif

}  // namespace
}  // namespace fake_cuda
