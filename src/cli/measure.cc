#include "cli/measure.h"

#include <algorithm>
#include <chrono>
#include <future>

#include "base/integers.h"
#include "opreg/error.h"

namespace opreg::cli {
namespace {

void OnThreads(size_t count, const std::function<void(size_t)>& body, const char* activity,
               const Progress& progress) {
  const double start = SecondsNow();
  std::vector<std::future<void>> threads;  // Each joins when it is destroyed.
  threads.reserve(count);
  for (size_t i = 0; i < count; ++i) threads.push_back(std::async(std::launch::async, body, i));
  for (std::future<void>& thread : threads) {
    while (thread.wait_for(std::chrono::milliseconds(250)) != std::future_status::ready) {
      progress.Show(Str(activity, ", ", Fixed(SecondsNow() - start, 0), " s"));
    }
    thread.get();
  }
}

}  // namespace

double Percentile(std::vector<double>& samples, int64_t percent) {
  const auto nth = samples.begin() + CeilDiv(std::ssize(samples) * percent, 100) - 1;
  std::nth_element(samples.begin(), nth, samples.end());
  return *nth;
}

double SecondsNow() {
  return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

Timing Measure(const std::vector<std::function<void()>>& callers, const Duration& duration,
               const Progress& progress) {
  const auto warm_up = [&](size_t index) { callers[index](); };
  OnThreads(callers.size(), warm_up, "Warming up", progress);

  std::vector<std::vector<double>> latencies(callers.size());
  const double start = SecondsNow();
  const auto measure = [&](size_t index) {
    std::vector<double> own;  // Away from the other threads' cache lines.
    double now = SecondsNow();
    do {
      const double before = now;
      callers[index]();
      now = SecondsNow();
      own.push_back(now - before);
    } while (duration.repeat ? std::ssize(own) < *duration.repeat : now < start + duration.seconds);
    latencies[index] = std::move(own);
  };
  OnThreads(callers.size(), measure, "Measuring", progress);
  const double elapsed = SecondsNow() - start;

  std::vector<double> all;
  for (const std::vector<double>& own : latencies) all.insert(all.end(), own.begin(), own.end());
  return {std::ssize(all), elapsed, Percentile(all, 50), Percentile(all, 99)};
}

}  // namespace opreg::cli
