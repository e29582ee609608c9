// A table with nnvm's race. The test passes only if ThreadSanitizer reports it, which shows that
// the silence of the other stress tests means something.
#include <atomic>
#include <cstddef>
#include <mutex>
#include <thread>
#include <vector>

namespace {

class RacyTable {
 public:
  void Set(size_t op, int value) {
    // nnvm's bug. The guard has no name, and dies at once.
    static_cast<void>(std::lock_guard<std::mutex>{mutex_});
    if (op >= values_.size()) values_.resize(op + 1);
    values_[op] = value;
  }

 private:
  std::mutex mutex_;
  std::vector<int> values_;
};

}  // namespace

int main() {
  RacyTable table;
  std::atomic<bool> done = false;  // Relaxed: it keeps the race from crashing, and hides nothing.
  const std::jthread other([&] {
    table.Set(1, 1);
    done.store(true, std::memory_order_relaxed);
  });
  while (!done.load(std::memory_order_relaxed)) std::this_thread::yield();
  table.Set(100, 2);
}
