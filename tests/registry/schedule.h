// What stress tests share. OPREG_STRESS_SEED chooses their random numbers, and OPREG_STRESS_SECONDS
// about how long one program takes.
#ifndef OPREG_TESTS_REGISTRY_SCHEDULE_H_
#define OPREG_TESTS_REGISTRY_SCHEDULE_H_

#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <random>
#include <string>
#include <thread>
#include <vector>

#include "opreg/function_ref.h"

namespace opreg::test {

// One thread's random numbers and delays.
class Schedule {
 public:
  explicit Schedule(int stream) {
    static const uint32_t seed = ReadSeed();
    std::seed_seq seeds{seed, static_cast<uint32_t>(stream)};
    random_.seed(seeds);
  }

  int Below(int limit) { return static_cast<int>(random_() % limit); }

  // Now and then lets other threads overtake.
  void Dawdle() {
    const int draw = Below(256);
    if (draw == 0) std::this_thread::sleep_for(std::chrono::microseconds(Below(200)));
    if (draw == 1) std::this_thread::yield();
  }

 private:
  static uint32_t ReadSeed() {
    const char* text = std::getenv("OPREG_STRESS_SEED");
    const uint32_t seed = text == nullptr ? 1 : std::strtoul(text, nullptr, 10);
    std::printf("OPREG_STRESS_SEED=%u\n", seed);
    std::fflush(stdout);
    return seed;
  }

  std::minstd_rand random_;
};

// Calls `round` at least once, and again until this share of the program's time is up.
inline void Repeat(double share, FunctionRef<void(int)> round) {
  const char* text = std::getenv("OPREG_STRESS_SECONDS");
  const std::chrono::duration<double> time(share * (text == nullptr ? 2 : std::stod(text)));
  const auto end = std::chrono::steady_clock::now() + time;
  int number = 0;
  do {
    round(number++);
  } while (std::chrono::steady_clock::now() < end);
}

// Runs `write` on the first `writers` threads, while two more repeat `read`. Each reader's last
// call begins after all writers have finished.
inline void Race(int round, int writers, FunctionRef<void(int, Schedule&)> write,
                 FunctionRef<void(Schedule&)> read) {
  constexpr int kReaders = 2;
  std::vector<std::jthread> threads;  // The writers come last, and so are joined first.
  threads.reserve(kReaders + writers);
  for (int i = 0; i < kReaders + writers; ++i) {
    threads.emplace_back([=](const std::stop_token& token) {
      Schedule schedule(round * (kReaders + writers) + i);
      if (i >= kReaders) return write(i - kReaders, schedule);
      for (bool last = false; !last; schedule.Dawdle()) {
        last = token.stop_requested();
        read(schedule);
      }
    });
  }
  while (!threads.empty()) threads.pop_back();
}

}  // namespace opreg::test

#endif  // OPREG_TESTS_REGISTRY_SCHEDULE_H_
