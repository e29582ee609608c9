#include "capi/mxnet/host.h"

#include <absl/cleanup/cleanup.h>

#include <atomic>
#include <cfenv>
#include <string>
#include <utility>

#include "base/c_boundary.h"
#include "base/per_thread.h"
#include "base/process_lock.h"

// Null unless the process has CPython. Neither needs the GIL.
extern "C" {
[[gnu::weak, gnu::visibility("default")]] int Py_IsInitialized();
[[gnu::weak, gnu::visibility("default")]] void* PyGILState_GetThisThreadState();
}

namespace opreg::capi {
namespace {

bool PythonIsRunning() { return Py_IsInitialized != nullptr && Py_IsInitialized() != 0; }

struct Release {
  std::function<void()> call;
  bool is_pythons;
  Release* next = nullptr;
};

// Changed under LockId::kFrontEnd. Without it, it only tells whether to look.
constinit std::atomic<Release*> due_releases = nullptr;
constinit PerThread<std::string> host_error;

void Enqueue(Release* release) noexcept {
  const ProcessLock lock(LockId::kFrontEnd);
  release->next = due_releases.exchange(release, std::memory_order_relaxed);
}

std::unique_ptr<Release> Dequeue() {
  const ProcessLock lock(LockId::kFrontEnd);
  std::unique_ptr<Release> first(due_releases.load(std::memory_order_relaxed));
  if (first) due_releases.store(first->next, std::memory_order_relaxed);
  return first;
}

}  // namespace

Host::Host()
    : is_python_(PythonIsRunning() && PyGILState_GetThisThreadState != nullptr &&
                 PyGILState_GetThisThreadState() != nullptr) {}

void Host::RequireRunning(std::string_view what) const {
  Require(!is_python_ || PythonIsRunning(), what, " is in Python, which has shut down");
}

void Host::Call(std::string_view what, FunctionRef<int()> callback) const {
  RequireRunning(what);
  std::fenv_t ours;
  std::fegetenv(&ours);
  const absl::Cleanup restore = [&] { std::fesetenv(&ours); };
  std::fesetenv(FE_DFL_ENV);
  host_error->clear();
  if (callback() == 0) Fail(what, " failed", host_error->empty() ? "" : ": ", *host_error);
}

std::shared_ptr<void> Host::Own(std::function<void()> release) const {
  return {new Release{std::move(release), is_python_}, Enqueue};
}

bool HasDueHostObjects() { return due_releases.load(std::memory_order_relaxed) != nullptr; }

void ReleaseHostObjects() {
  while (const std::unique_ptr<Release> release = Dequeue()) {
    const KeepErrno keep;
    if (!release->is_pythons || PythonIsRunning()) release->call();
  }
}

void SetHostError(std::string_view message) { *host_error = message; }

}  // namespace opreg::capi
