#ifndef OPREG_TESTS_CUDA_FAKE_STREAM_H_
#define OPREG_TESTS_CUDA_FAKE_STREAM_H_

#include <condition_variable>
#include <cstdint>
#include <deque>
#include <functional>
#include <mutex>

namespace fake_cuda {

// A queue of work and the thread that runs it, in order and late. The thread starts with the first
// work and ends after Close(), and the object must outlive it. The methods are thread-safe.
class Stream {
 public:
  Stream(int device, bool blocking, uint64_t seed, bool held)
      : device(device), blocking(blocking), random_(seed), held_(held) {}

  void Push(std::function<void()> work);
  // Returns once the first `count` pieces of work have run.
  void Wait(uint64_t count);
  void Hold(bool held);
  void Close();

  const int device;
  const bool blocking;

  // Guarded by the machine's mutex.
  bool destroyed = false;
  uint64_t queued = 0;
  uint64_t awaited = 0;

 private:
  void Serve();
  std::chrono::microseconds NextDelay(bool was_idle);

  std::mutex mutex_;  // Guards the rest.
  std::condition_variable wake_;
  std::condition_variable progress_;
  std::deque<std::function<void()>> queue_;
  uint64_t done_ = 0;
  uint64_t wanted_ = 0;
  uint64_t random_;
  bool held_;
  bool started_ = false;
  bool closed_ = false;
};

}  // namespace fake_cuda

#endif  // OPREG_TESTS_CUDA_FAKE_STREAM_H_
