#include "cli/crash.h"

#include <absl/debugging/failure_signal_handler.h>
#include <absl/debugging/stacktrace.h>
#include <absl/debugging/symbolize.h>
#include <execinfo.h>

#include <algorithm>
#include <csignal>

namespace opreg::cli {
namespace {

// Abseil's own unwinder needs frame pointers, which optimised code lacks.
int Unwind(void** frames, int* sizes, int most, int /*skipped*/, const void* /*context*/,
           int* dropped) {
  const int depth = backtrace(frames, most);
  if (sizes != nullptr) std::fill_n(sizes, depth, 0);
  if (dropped != nullptr) *dropped = 0;
  return depth;
}

}  // namespace

void PrintStackTraceOnCrash(const char* program) {
  void* frame = nullptr;
  backtrace(&frame, 1);  // Its first call allocates, which a signal handler must not.
  absl::SetStackUnwinder(Unwind);
  absl::InitializeSymbolizer(program);
  absl::FailureSignalHandlerOptions options;
  options.call_previous_handler = true;  // A sanitizer's, for one.
  const auto on_termination = std::signal(SIGTERM, SIG_DFL);
  absl::InstallFailureSignalHandler(options);
  std::signal(SIGTERM, on_termination);  // That is no crash.
}

}  // namespace opreg::cli
