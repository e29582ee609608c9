#include "triton/request.h"

#include <algorithm>
#include <memory>
#include <utility>

#include "opreg/model.h"
#include "triton/boundary.h"

namespace opreg::triton {
namespace {

struct ResponseDeleter {
  void operator()(api::Response* response) const {
    LogFailure(TRITONBACKEND_ResponseDelete(response));
  }
};

void AddOutput(api::Response* response, const char* name, const TensorView& tensor) {
  const Shape shape = tensor.shape().rank() == 0 ? Shape{1} : tensor.shape();
  api::Output* output = nullptr;
  Check(TRITONBACKEND_ResponseOutput(response, &output, name, DataTypeOf(tensor.dtype()),
                                     shape.begin(), shape.rank()));
  void* data = nullptr;
  api::Memory memory = api::Memory::kHost;
  int64_t gpu = 0;
  Check(TRITONBACKEND_OutputBuffer(output, &data, tensor.bytes(), &memory, &gpu));
  Require(data != nullptr || tensor.bytes() == 0, "Triton has no memory for output '", name, "'");
  Copy(data, tensor.data(), tensor.bytes(), DeviceOf(memory, gpu));
}

}  // namespace

uint64_t Nanoseconds(Clock::time_point time) {
  return std::chrono::nanoseconds(time.time_since_epoch()).count();
}

Input::Input(api::Input* handle) {
  const char* name = nullptr;
  auto type = api::DataType::kBool;
  const int64_t* extents = nullptr;
  uint32_t rank = 0;
  uint32_t num_pieces = 0;
  Check(TRITONBACKEND_InputProperties(handle, &name, &type, &extents, &rank, nullptr, &num_pieces));
  info_ = {name, Shape(std::span(extents, rank)), ReadDType(type)};
  info_.shape.CheckLimits();
  int64_t total = 0;
  for (uint32_t i = 0; i < num_pieces; ++i) {
    const void* data = nullptr;
    uint64_t size = 0;
    api::Memory memory = api::Memory::kHost;
    int64_t gpu = 0;
    Check(TRITONBACKEND_InputBuffer(handle, i, &data, &size, &memory, &gpu));
    pieces_.push_back({data, static_cast<int64_t>(size), DeviceOf(memory, gpu)});
    total += pieces_.back().bytes;
  }
  Require(total == bytes(), "input '", name, "' is ", info_.dtype, info_.shape, ", which takes ",
          bytes(), " bytes, but the request has ", total);
}

std::optional<TensorView> Input::InPlace() const {
  if (pieces_.size() != 1 || pieces_[0].device.is_gpu() ||
      reinterpret_cast<uintptr_t>(pieces_[0].data) % WidthOf(info_.dtype) != 0) {
    return std::nullopt;
  }
  return TensorView(info_.name, pieces_[0].data, info_.shape, info_.dtype);
}

void Input::CopyTo(std::byte* host) const {
  for (const Piece& piece : pieces_) {
    Copy(host, piece.data, piece.bytes, piece.device);
    host += piece.bytes;
  }
}

Request::Request(Request&& other) noexcept
    : instance_(other.instance_),
      handle_(std::exchange(other.handle_, nullptr)),
      inputs_(std::move(other.inputs_)),
      deadline_(other.deadline_),
      is_answered_(other.is_answered_) {}

Request::~Request() {
  if (handle_ == nullptr) return;
  if (!is_answered_) Try([] { throw std::bad_alloc(); });  // Nothing else leaves one unanswered.
  LogFailure(TRITONBACKEND_RequestRelease(handle_, api::kReleaseAll));
}

bool Request::Try(FunctionRef<void()> step) noexcept {
  api::Error* error = ErrorOf(step);
  if (error == nullptr) return true;
  api::Response* response = nullptr;
  LogFailure(TRITONBACKEND_ResponseNew(&response, handle_));
  Send(response, error, {});
  TRITONSERVER_ErrorDelete(error);
  return false;
}

void Request::Read() {
  constexpr uint64_t kLongestTimeout = 1e15;  // Thirty years, which the clock can still add.
  uint64_t timeout = 0;
  Check(TRITONBACKEND_InferenceRequestTimeoutMicroseconds(handle_, &timeout));
  if (timeout > 0) {
    deadline_ = Clock::now() + std::chrono::microseconds(std::min(timeout, kLongestTimeout));
  }
  uint32_t count = 0;
  Check(TRITONBACKEND_RequestInputCount(handle_, &count));
  for (uint32_t i = 0; i < count; ++i) {
    api::Input* input = nullptr;
    Check(TRITONBACKEND_RequestInputByIndex(handle_, i, &input));
    inputs_.emplace_back(input);
  }
  std::ranges::sort(
      inputs_, {}, [](const Input& in) -> auto& { return in.info().name; });
}

int64_t Request::bytes() const {
  int64_t total = 0;
  for (const Input& input : inputs_) total += input.bytes();
  return total;
}

bool Request::DiffersOnlyInRows(const Request& other) const {
  return !inputs_.empty() &&
         std::ranges::equal(inputs_, other.inputs_, [](const Input& a, const Input& b) {
           return a.info().name == b.info().name &&
                  a.info().shape.With(0, 1) == b.info().shape.With(0, 1);
         });
}

void Request::RequireWanted() const {
  if (IsCancelled()) throw Cancelled("the request was cancelled");
  if (Clock::now() >= deadline_) throw DeadlineExceeded("the request's timeout has passed");
}

void Request::Answer(std::span<const TensorView> outputs, const Times& times) {
  api::Response* made = nullptr;
  Check(TRITONBACKEND_ResponseNew(&made, handle_));
  std::unique_ptr<api::Response, ResponseDeleter> response(made);
  uint32_t count = 0;
  Check(TRITONBACKEND_RequestOutputCount(handle_, &count));
  for (uint32_t i = 0; i < count; ++i) {
    const char* name = nullptr;
    Check(TRITONBACKEND_RequestOutputName(handle_, i, &name));
    const auto output = std::ranges::find(outputs, std::string_view(name), &TensorView::name);
    Require(output != outputs.end(), "the model has no output '", name, "'");
    AddOutput(response.get(), name, *output);
  }
  Send(response.release(), nullptr, times);
}

bool Request::IsCancelled() const noexcept {
  bool is_cancelled = false;
  LogFailure(TRITONBACKEND_RequestIsCancelled(handle_, &is_cancelled));
  return is_cancelled;
}

// It is counted first, so that a client that has its answer finds it in the statistics.
void Request::Send(api::Response* response, api::Error* error, const Times& times) noexcept {
  is_answered_ = true;
  LogFailure(TRITONBACKEND_ModelInstanceReportStatistics(
      instance_, handle_, error == nullptr, Nanoseconds(times.start),
      Nanoseconds(times.compute_start), Nanoseconds(times.compute_end), Nanoseconds(Clock::now())));
  LogFailure(TRITONBACKEND_ResponseSend(response, api::kFinalResponse, error));
}

}  // namespace opreg::triton
