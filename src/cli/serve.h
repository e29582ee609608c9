// `opreg serve`: starts Triton Inference Server with opreg's back end.
#ifndef OPREG_CLI_SERVE_H_
#define OPREG_CLI_SERVE_H_

#include <optional>
#include <string>

#include "cli/inputs/inputs.h"

namespace opreg::cli {

inline constexpr int kDefaultMemoryLimitMib = 4096;

// What is empty or 0 is left to the back end.
struct ServeOptions {
  ModelOptions model;  // Or a model repository of Triton's. A shape may have extents of -1.
  std::string name;
  Names devices;
  int instances = 0;
  int threads = 0;
  std::string precision;
  bool allow_tf32 = false;
  std::optional<int> memory_limit_mib;  // So that no request can exhaust the machine.

  int max_batch_size = 32;
  std::string address = "127.0.0.1";
  int port = 8000;  // For HTTP. gRPC and the metrics take the next two.
  Names triton_arguments;
};

// Becomes the `tritonserver` that is on the PATH. Throws Error if it cannot.
[[noreturn]] void Serve(const ServeOptions& options);

}  // namespace opreg::cli

#endif  // OPREG_CLI_SERVE_H_
