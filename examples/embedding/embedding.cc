// opreg inside a server of your own: one model for all threads, a deadline and a way to cancel each
// request, a limit on memory, and new weights without a pause.
//
//   cmake -S examples/embedding -B build/embedding && cmake --build build/embedding
//   build/embedding/embedding demo/data
#include <opreg/model.h>

#include <algorithm>
#include <chrono>
#include <future>
#include <iostream>
#include <mutex>
#include <string>
#include <vector>

namespace {

using namespace std::chrono_literals;

// Reads a digit from 8 x 8 pixels of 0 to 16. Thread-safe.
class DigitReader {
 public:
  explicit DigitReader(const std::string& path) : model_(Load(path)) {}

  // Requests in progress finish on the old model, which then frees itself. If the new files are
  // bad, this throws and the old model stays.
  void Reload(const std::string& path) {
    const opreg::Model fresh = Load(path);
    const std::lock_guard lock(mutex_);
    model_ = fresh;
  }

  // Computes on the calling thread. Request a stop when the client has left.
  int Read(const std::vector<float>& pixels, std::chrono::milliseconds timeout,
           std::stop_token stop = {}) const {
    const std::vector<opreg::Tensor> outputs = Current().Run(
        {{"data", pixels, {1, 1, 8, 8}}},
        {.deadline = std::chrono::steady_clock::now() + timeout, .stop = std::move(stop)});
    const std::span<const float> scores = outputs[0].elements<float>();
    return static_cast<int>(std::ranges::max_element(scores) - scores.begin());
  }

 private:
  static opreg::Model Load(const std::string& path) {
    const opreg::Model model =
        opreg::Model::Load(path, {.inputs = {{"data", {1, 1, 8, 8}}}, .memory_limit = 64 << 20});
    model.WarmUp({});  // So that the first request is as quick as the rest.
    return model;
  }

  opreg::Model Current() const {
    const std::lock_guard lock(mutex_);
    return model_;  // A copy is the same model.
  }

  mutable std::mutex mutex_;
  opreg::Model model_;  // Guarded by `mutex_`, but only while it is copied or replaced.
};

// What a request handler does. The class of an error tells whose fault it is, and so the status.
std::string Handle(const DigitReader& reader, const std::string& drawing,
                   std::chrono::milliseconds timeout) {
  std::vector<float> pixels;
  for (const char dot : drawing) pixels.push_back(dot == '#' ? 16 : 0);
  try {
    return "That is a " + std::to_string(reader.Read(pixels, timeout));
  } catch (const opreg::DeadlineExceeded& error) {  // HTTP's 504.
    return std::string("Too late: ") + error.what();
  } catch (const opreg::MemoryLimitExceeded& error) {  // 503.
    return std::string("Busy: ") + error.what();
  } catch (const opreg::Error& error) {  // 400. The model is as good as before.
    return std::string("Refused: ") + error.what();
  }
}

constexpr const char* kDrawings[] = {
    "...##..."
    "..####.."
    "..#..#.."
    "..#..#.."
    "..#..#.."
    "..#..#.."
    "..####.."
    "...##...",

    "...##..."
    "...##..."
    "..###..."
    "...##..."
    "...##..."
    "...##..."
    "...##..."
    "...##...",

    "..#####."
    ".....##."
    ".....#.."
    "..#####."
    "....#..."
    "...##..."
    "...#...."
    "...#....",

    "too few pixels",
};

}  // namespace

int main(int argc, char** argv) try {
  opreg::Require(argc == 2, "usage: embedding MODEL");
  DigitReader reader(argv[1]);

  std::vector<std::future<std::string>> answers;
  for (const char* drawing : kDrawings) {
    answers.push_back(std::async(std::launch::async, Handle, std::cref(reader), drawing, 1min));
  }
  reader.Reload(argv[1]);
  for (std::future<std::string>& answer : answers) std::cout << answer.get() << '\n';
  std::cout << Handle(reader, kDrawings[0], 0ms) << '\n';
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
