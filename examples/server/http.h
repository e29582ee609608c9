// The routes of the Open Inference Protocol, over cpp-httplib.
#ifndef OPREG_EXAMPLES_SERVER_HTTP_H_
#define OPREG_EXAMPLES_SERVER_HTTP_H_

#include <chrono>
#include <functional>
#include <string>

#include "repository.h"

namespace server {

struct HttpOptions {
  std::string host = "127.0.0.1";
  int port = 8000;  // 0 takes any that is free.
  int connections = 64;
  size_t max_request_bytes = size_t{64} << 20;
  std::chrono::microseconds timeout = std::chrono::seconds(60);
};

// Listens, calls `wait` with the port, and serves until that returns. Requests in progress are
// finished. Throws opreg::Error if it cannot listen.
void Serve(Repository& repository, const HttpOptions& options,
           const std::function<void(int)>& wait);

}  // namespace server

#endif  // OPREG_EXAMPLES_SERVER_HTTP_H_
