// Eight threads make their first call into the library at the same instant, each to create its own
// predictor, and then classify handwritten digits. That start is what corrupts MXNet's heap. The
// program uses nothing but MXNet's C predict API. train.py made the model, and credits the data.
#include <algorithm>
#include <array>
#include <barrier>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <functional>
#include <map>
#include <numeric>
#include <string>
#include <string_view>
#include <thread>
#include <vector>

#include "embedded.h"  // Made by CMakeLists.txt from data/.
#include "opreg/c_predict_api.h"

namespace {

using Clock = std::chrono::steady_clock;

constexpr int kThreads = 8;
constexpr uint32_t kSide = 8;
constexpr uint32_t kPixels = kSide * kSide;
constexpr uint32_t kClasses = 10;
constexpr std::chrono::seconds kDuration(1);

void Check(int status) {
  if (status == 0) return;
  std::fprintf(stderr, "demo: %s\n", MXGetLastError());
  std::_Exit(EXIT_FAILURE);
}

struct Digits {
  std::vector<float> images;  // Pixels from 0 (blank) to 16.
  std::vector<float> labels;
  std::vector<float> mxnet_answers;
};

Digits LoadDigits() {
  NDListHandle list = nullptr;
  uint32_t length = 0;
  Check(MXNDListCreate(DIGITS_HELD_OUT, sizeof(DIGITS_HELD_OUT) - 1, &list, &length));
  std::map<std::string, std::vector<float>> arrays;
  for (uint32_t i = 0; i < length; ++i) {
    const char* name = nullptr;
    const float* data = nullptr;
    const uint32_t* shape = nullptr;
    uint32_t rank = 0;
    Check(MXNDListGet(list, i, &name, &data, &shape, &rank));
    arrays[name].assign(data, data + std::accumulate(shape, shape + rank, 1U, std::multiplies()));
  }
  Check(MXNDListFree(list));
  return {arrays["images"], arrays["labels"], arrays["mxnet_answers"]};
}

PredictorHandle CreatePredictor() {
  const char* names[] = {"data"};
  const uint32_t shape_starts[] = {0, 4};
  const uint32_t shapes[] = {1, 1, kSide, kSide};
  PredictorHandle predictor = nullptr;
  Check(MXPredCreate(DIGITS_SYMBOL, DIGITS_PARAMS, sizeof(DIGITS_PARAMS) - 1, /*dev_type=*/1,
                     /*dev_id=*/0, 1, names, shape_starts, shapes, &predictor));
  return predictor;
}

struct Answer {
  bool operator==(const Answer&) const = default;
  int digit;
  float probability;
};

std::vector<Answer> Classify(PredictorHandle predictor, const std::vector<float>& images) {
  std::vector<Answer> answers;
  for (size_t at = 0; at < images.size(); at += kPixels) {
    std::array<float, kClasses> probabilities;
    Check(MXPredSetInput(predictor, "data", &images[at], kPixels));
    Check(MXPredForward(predictor));
    Check(MXPredGetOutput(predictor, 0, probabilities.data(), kClasses));
    const auto* best = std::max_element(probabilities.begin(), probabilities.end());
    answers.push_back({static_cast<int>(best - probabilities.begin()), *best});
  }
  return answers;
}

// What one thread saw.
struct Work {
  Clock::time_point started;
  Clock::time_point ready;
  Clock::time_point finished;
  std::vector<Answer> answers;
  size_t requests = 0;
  bool is_repeatable = true;
};

void Serve(std::barrier<>& together, Work& work) {
  together.arrive_and_wait();
  work.started = Clock::now();
  PredictorHandle predictor = CreatePredictor();
  const Digits digits = LoadDigits();
  together.arrive_and_wait();

  work.ready = Clock::now();
  work.answers = Classify(predictor, digits.images);
  for (work.requests = work.answers.size(); Clock::now() < work.ready + kDuration;
       work.requests += work.answers.size()) {
    if (Classify(predictor, digits.images) != work.answers) work.is_repeatable = false;
  }
  work.finished = Clock::now();
  Check(MXPredFree(predictor));
}

void DrawFirst(const Digits& digits, const std::vector<Answer>& answers) {
  constexpr size_t kShown = 4;
  constexpr std::string_view kInk = "  ...:::+++***###";
  for (size_t row = 0; row < kSide; ++row) {
    for (size_t i = 0; i < kShown; ++i) {
      std::printf("  ");
      for (size_t column = 0; column < kSide; ++column) {
        const char ink =
            kInk[static_cast<size_t>(digits.images[i * kPixels + row * kSide + column])];
        std::printf("%c%c", ink, ink);
      }
    }
    std::printf("\n");
  }
  for (size_t i = 0; i < kShown; ++i) {
    std::printf("     %d (%5.1f%%)   ", answers[i].digit, 100 * answers[i].probability);
  }
  std::printf("\n\n");
}

}  // namespace

int main() {
  std::printf("%d threads start at once. Each creates a predictor and reads digits like these:\n\n",
              kThreads);
  std::array<Work, kThreads> works;
  std::barrier together(kThreads);
  std::vector<std::thread> threads;
  threads.reserve(kThreads);
  for (Work& work : works) threads.emplace_back(Serve, std::ref(together), std::ref(work));
  for (std::thread& thread : threads) thread.join();

  Work all = works[0];
  all.requests = 0;
  for (const Work& work : works) {
    all.started = std::min(all.started, work.started);
    all.ready = std::min(all.ready, work.ready);
    all.finished = std::max(all.finished, work.finished);
    all.requests += work.requests;
    all.is_repeatable = all.is_repeatable && work.is_repeatable && work.answers == all.answers;
  }
  const Digits digits = LoadDigits();
  const size_t count = digits.labels.size();
  size_t right = 0;
  size_t as_mxnet = 0;
  for (size_t i = 0; i < count; ++i) {
    right += all.answers[i].digit == static_cast<int>(digits.labels[i]) ? 1 : 0;
    as_mxnet += all.answers[i].digit == static_cast<int>(digits.mxnet_answers[i]) ? 1 : 0;
  }

  using Seconds = std::chrono::duration<double>;
  DrawFirst(digits, all.answers);
  std::printf("Accuracy    %.1f%%: %zu of %zu held-out digits\n", 100.0 * right / count, right,
              count);
  std::printf("MXNet       gave the same answer for %zu of %zu\n", as_mxnet, count);
  std::printf("Threads     %s\n", all.is_repeatable ? "all got the same bits" : "DISAGREED");
  std::printf("Cold start  %.1f ms until all had their predictors\n",
              1000 * Seconds(all.ready - all.started).count());
  std::printf("Throughput  %.0f requests per second, of one digit each\n",
              all.requests / Seconds(all.finished - all.ready).count());
  std::printf(
      "\nDigits by E. Alpaydin and C. Kaynak, UCI Machine Learning Repository, CC BY 4.0\n");
  return all.is_repeatable && as_mxnet == count ? EXIT_SUCCESS : EXIT_FAILURE;
}
