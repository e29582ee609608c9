#ifndef OPREG_TRITON_REQUEST_H_
#define OPREG_TRITON_REQUEST_H_

#include <chrono>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "opreg/function_ref.h"
#include "opreg/tensor.h"
#include "triton/triton_api.h"

namespace opreg::triton {

using Clock = std::chrono::steady_clock;

// What Triton's statistics take.
struct Times {
  Clock::time_point start = Clock::now();
  Clock::time_point compute_start = start;
  Clock::time_point compute_end = start;
};
uint64_t Nanoseconds(Clock::time_point time);

// An input of a request, whose bytes may lie in several pieces. Thread-compatible.
class Input {
 public:
  explicit Input(api::Input* handle);  // Throws Error.

  const TensorInfo& info() const { return info_; }
  int64_t bytes() const { return info_.shape.size() * WidthOf(info_.dtype); }

  std::optional<TensorView> InPlace() const;  // If a run can read it where it lies.
  void CopyTo(std::byte* host) const;

 private:
  struct Piece {
    const void* data;
    int64_t bytes;
    DeviceId device;
  };

  TensorInfo info_;
  std::vector<Piece> pieces_;
};

// A request that Triton has handed over. It gets exactly one response, and is given back when this
// ends. Thread-compatible, but IsAbandoned may be called while it is otherwise only read.
class Request {
 public:
  Request(api::Instance* instance, api::Request* handle) noexcept
      : instance_(instance), handle_(handle) {}
  Request(Request&& other) noexcept;
  Request& operator=(Request&&) = delete;
  ~Request();

  // Answers with the error that `step` throws, if any, and returns whether there was none.
  bool Try(FunctionRef<void()> step) noexcept;

  void Read();  // Throws Error.

  std::span<const Input> inputs() const { return inputs_; }  // Sorted by name.
  int64_t rows() const { return inputs_.at(0).info().shape[0]; }
  int64_t bytes() const;
  bool DiffersOnlyInRows(const Request& other) const;

  // Whether it was cancelled, or its timeout has passed since it was handed over.
  bool IsAbandoned() const noexcept { return IsCancelled() || Clock::now() >= deadline_; }
  void RequireWanted() const;  // Throws Cancelled or DeadlineExceeded.

  // Sends those of `outputs` that were asked for. Throws Error, and has then sent nothing.
  void Answer(std::span<const TensorView> outputs, const Times& times);

 private:
  bool IsCancelled() const noexcept;
  void Send(api::Response* response, api::Error* error, const Times& times) noexcept;

  api::Instance* instance_;
  api::Request* handle_;
  std::vector<Input> inputs_;
  Clock::time_point deadline_ = Clock::time_point::max();
  bool is_answered_ = false;
};

}  // namespace opreg::triton

#endif  // OPREG_TRITON_REQUEST_H_
