#include "triton/instance.h"

#include <algorithm>
#include <deque>

#include "triton/batching.h"
#include "triton/boundary.h"
#include "triton/config.h"

namespace opreg::triton {
namespace {

std::vector<DeviceId> DevicesOfInstance(api::Instance* handle) {
  auto kind = api::Kind::kCpu;
  int32_t gpu = 0;
  Check(TRITONBACKEND_ModelInstanceKind(handle, &kind));
  Check(TRITONBACKEND_ModelInstanceDeviceId(handle, &gpu));
  return DevicesOf(kind, gpu);
}

int64_t CountRows(std::span<Request* const> batch) {
  int64_t rows = 0;
  for (const Request* request : batch) rows += request->rows();
  return rows;
}

// The input of that index of all the requests, one after another. It may lie in `copies`.
TensorView Gather(std::span<Request* const> batch, size_t index, std::deque<Tensor>& copies) {
  const Input& first = batch[0]->inputs()[index];
  TensorInfo info = first.info();
  if (batch.size() > 1) {
    info.shape[0] = CountRows(batch);
  } else if (const std::optional<TensorView> view = first.InPlace()) {
    return *view;
  }
  Tensor& copy = copies.emplace_back(std::move(info));
  auto* next = static_cast<std::byte*>(copy.data());
  for (const Request* request : batch) {
    request->inputs()[index].CopyTo(next);
    next += request->inputs()[index].bytes();
  }
  return copy.view();
}

}  // namespace

Instance::Instance(api::Instance* handle, ServedModel& served)
    : handle_(handle), served_(served), model_(served.On(DevicesOfInstance(handle))) {}

void Instance::Execute(std::span<Request> requests) {
  std::vector<Request*> waiting;
  for (Request& request : requests) {
    if (request.Try([&] { request.Read(); })) waiting.push_back(&request);
  }
  while (!waiting.empty()) {
    std::vector<Request*> batch;
    std::vector<Request*> later;
    int64_t room = served_.bytes_to_join(model_.devices()[0]);
    for (Request* request : waiting) {
      const bool joins = batch.empty() || (room > 0 && batch[0]->DiffersOnlyInRows(*request));
      (joins ? batch : later).push_back(request);
      if (joins) room -= request->bytes();
    }
    Serve(batch);
    waiting = std::move(later);
  }
}

void Instance::Serve(Batch batch) {
  std::vector<Request*> wanted;
  for (Request* request : batch) {
    if (request->Try([&] { request->RequireWanted(); })) wanted.push_back(request);
  }
  if (wanted.empty()) return;
  Times times;
  std::vector<Tensor> outputs;
  if (wanted.size() == 1) {
    if (!wanted[0]->Try([&] { outputs = Compute(wanted, times); })) return;
  } else {
    try {
      outputs = Compute(wanted, times);
    } catch (const std::exception&) {  // Only each by itself shows whose fault it was.
      for (Request* request : wanted) Serve({&request, 1});
      return;
    }
  }
  Answer(wanted, outputs, times);
}

std::vector<Tensor> Instance::Compute(Batch batch, Times& times) {
  std::deque<Tensor> copies;
  std::vector<TensorView> inputs;
  for (size_t i = 0; i < batch[0]->inputs().size(); ++i) inputs.push_back(Gather(batch, i, copies));

  std::vector<Tensor> outputs;
  times.compute_start = Clock::now();
  try {
    watchdog_.Watch(
        [&] { return std::ranges::all_of(batch, &Request::IsAbandoned); },
        [&](std::stop_token stop) { outputs = model_.Run(inputs, {.stop = std::move(stop)}); });
  } catch (const Cancelled&) {
    batch[0]->RequireWanted();  // Tells a timeout from a cancellation.
    throw;
  }
  times.compute_end = Clock::now();

  // The trial of batching saw only one shape.
  const auto has_all_rows = [&](const Tensor& output) {
    return output.shape().rank() > 0 && output.shape()[0] == CountRows(batch);
  };
  Require(batch.size() == 1 || std::ranges::all_of(outputs, has_all_rows),
          "an output has no batch axis");
  return outputs;
}

void Instance::Answer(Batch batch, std::span<const Tensor> outputs, const Times& times) {
  LogFailure(TRITONBACKEND_ModelInstanceReportBatchStatistics(
      handle_, served_.has_batch_axis() ? CountRows(batch) : 1, Nanoseconds(times.start),
      Nanoseconds(times.compute_start), Nanoseconds(times.compute_end), Nanoseconds(Clock::now())));
  int64_t first_row = 0;
  for (Request* request : batch) {
    request->Try([&] {
      std::vector<TensorView> own;
      for (const Tensor& output : outputs) {
        const TensorView whole = output.view().Named(served_.outputs()[own.size()].name);
        own.push_back(batch.size() == 1 ? whole : Rows(whole, first_row, request->rows()));
      }
      request->Answer(own, times);
    });
    if (batch.size() > 1) first_row += request->rows();
  }
}

}  // namespace opreg::triton
