#include "runtime/execution_context.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "base/float_mode.h"
#include "base/text.h"
#include "base/threads.h"
#include "runtime/run_observer.h"

namespace opreg {
namespace {

bool Overlap(const TensorView& a, const TensorView& b) {
  const auto start = [](const TensorView& t) { return reinterpret_cast<uintptr_t>(t.data()); };
  return a.device() == b.device() &&
         std::max(start(a), start(b)) < std::min(start(a) + a.bytes(), start(b) + b.bytes());
}

}  // namespace

std::vector<TensorInfo> InfosOf(std::span<const TensorView> tensors) {
  std::vector<TensorInfo> infos;
  infos.reserve(tensors.size());
  for (const TensorView& t : tensors)
    infos.push_back({std::string(t.name()), t.shape(), t.dtype()});
  return infos;
}

void ExecutionContext::SetPlan(std::shared_ptr<const Plan> plan, std::vector<TensorInfo> inputs) {
  FinishQueuedRun();
  plan_ = nullptr;  // Until nothing can fail.
  expected_ = std::move(inputs);
  inputs_.assign(expected_.size(), {});
  sources_.clear();
  for (const std::string& name : plan->inputs()) {
    sources_.push_back(std::ranges::find(expected_, name, &TensorInfo::name) - expected_.begin());
    if (sources_.back() == expected_.size()) Fail("input ", Quoted(name), " is missing");
  }
  slots_.resize(1);
  slots_[0].segment = plan->first();
  slots_[0].key = plan->id();
  slots_[0].inputs.resize(sources_.size());
  targets_.resize(plan->outputs().size());
  placed_.resize(plan->first()->rest() ? 0 : targets_.size());
  if (plan->first()->rest()) found_.assign(plan->outputs().begin(), plan->outputs().end());
  if (plan->gpu()) fetched_.resize(sources_.size());
  plan_ = std::move(plan);
}

bool ExecutionContext::Bind(std::span<const TensorView> inputs,
                            std::span<const TensorInfo> positions) {
  if (!plan_ || inputs.size() != expected_.size()) return false;
  std::ranges::fill(inputs_, TensorView());
  for (size_t i = 0; i < inputs.size(); ++i) {
    const TensorView& input = inputs[i];
    const std::string_view name =
        input.name().empty() && i < positions.size() ? positions[i].name : input.name();
    const size_t at =
        expected_[i].name == name
            ? i
            : std::ranges::find(expected_, name, &TensorInfo::name) - expected_.begin();
    if (at == expected_.size() || inputs_[at].dtype() != DType::kUnknown ||
        input.shape() != expected_[at].shape || input.dtype() != expected_[at].dtype) {
      return false;
    }
    inputs_[at] = input;
  }
  return true;
}

void ExecutionContext::ReserveOnGpu(const Plan& plan) {
  if (!stream_) stream_ = plan.gpu()->TakeStream();
  ReserveGpuArena(plan.first()->gpu_arena_bytes(), plan.gpu().get());
}

std::byte* ExecutionContext::ReserveGpuArena(int64_t bytes, Device* gpu) {
  if (bytes > gpu_arena_.size()) replayer_ = nullptr;
  return gpu_arena_.Reserve(bytes, account_, gpu);
}

// A run that returned before the GPU was done still reads its plan's weights, and the arena.
void ExecutionContext::FinishQueuedRun() {
  if (std::exchange(has_queued_run_, false)) plan_->gpu()->Use([&] { stream_->Wait(); });
}

void ExecutionContext::Run(const Call& call) {
  RunObserver observer(call.options);
  for (size_t i = 0; i < inputs_.size(); ++i) CheckMemory("input", expected_[i].name, inputs_[i]);
  BindOutputs(call.outputs);
  const bool had_leftovers = std::exchange(has_leftovers_, true);
  try {
    Execute(call, observer);
  } catch (const MemoryLimitExceeded&) {
    for (Slot& slot : slots_) slot.arena.Release();
    for (WorkingMemory& memory : fetched_) memory.Release();
    thread_scratch_.Release();
    replayer_ = nullptr;
    gpu_arena_.Release();
    has_leftovers_ = false;
    if (!had_leftovers) throw;
    Run(call);  // The obstacle may have been what runs of other shapes left behind.
  }
}

void ExecutionContext::RunAll(Call call, Allocator allocate) {
  for (size_t i = 0; i < targets_.size(); ++i) plan_->RequireComputed(i);
  const bool is_static = !plan_->first()->rest();
  if (is_static) call.outputs = allocate(plan_->outputs());
  Run(call);
  if (is_static) return;
  for (size_t i = 0; i < found_.size(); ++i) {
    found_[i].shape = result(i).shape();
    found_[i].dtype = result(i).dtype();
  }
  std::ranges::copy(allocate(found_), targets_.begin());
  for (size_t i = 0; i < targets_.size(); ++i) {
    const int64_t bytes = targets_[i].bytes();
    if (bytes > 0) std::memcpy(targets_[i].data(), result(i).data(), bytes);
  }
}

TensorView ExecutionContext::result(size_t index) const {
  const Slot& last = slots_[current_];
  const Value& value = last.segment->outputs()[index];
  return {plan_->results()[index].name, last.segment->Output(index, last.frame), value.shape,
          value.dtype};
}

void ExecutionContext::CheckMemory(const char* noun, std::string_view name,
                                   const TensorView& tensor) const {
  const DeviceId device = plan_->gpu() ? DeviceId::Gpu(plan_->gpu()->index()) : DeviceId::Cpu();
  WithContext([&] { return Str(noun, " ", Quoted(name)); },
              [&] {
                const int64_t width = WidthOf(tensor.dtype());
                Require(width > 0, "it has no dtype");
                Require(tensor.data() != nullptr || tensor.bytes() == 0, "its data is null");
                Require(reinterpret_cast<uintptr_t>(tensor.data()) % width == 0,
                        "its data is not aligned to the ", width, " bytes of an element");
                Require(!tensor.device().is_gpu() || tensor.device() == device, "it is on ",
                        tensor.device(), ", but the run is on ", device);
              });
}

// What `shape` and `dtype` leave open is not checked.
void ExecutionContext::CheckOutput(size_t index, const Shape& shape, DType dtype) const {
  const MutableTensorView& target = targets_[index];
  if (Shape(shape).Merge(target.shape()) && (dtype == target.dtype() || dtype == DType::kUnknown)) {
    return;
  }
  Fail("output ", Quoted(plan_->outputs()[index].name), " is ", dtype, shape,
       ", but the memory for it is ", target.dtype(), target.shape());
}

void ExecutionContext::BindOutputs(std::span<const MutableTensorView> outputs) {
  std::ranges::fill(targets_, MutableTensorView());
  for (size_t i = 0; i < outputs.size(); ++i) {
    const MutableTensorView& output = outputs[i];
    const size_t index = FindTensor(plan_->outputs(), targets_.size(), "output", output.name(), i);
    const auto& [name, shape, dtype] = plan_->outputs()[index];
    if (targets_[index].dtype() != DType::kUnknown)
      Fail("output ", Quoted(name), " is given twice");
    plan_->RequireComputed(index);
    output.shape().CheckLimits();
    if (!output.shape().is_known()) {
      Fail("the shape ", output.shape(), " of output ", Quoted(name), " is not fully known");
    }
    CheckMemory("output", name, output);
    const auto overlaps = [&](const TensorView& other) { return Overlap(output, other); };
    if (std::ranges::any_of(inputs_, overlaps) || std::ranges::any_of(targets_, overlaps)) {
      Fail("the memory for output ", Quoted(name), " overlaps another tensor of the run");
    }
    targets_[index] = output;
    CheckOutput(index, shape, dtype);
  }
}

void ExecutionContext::Execute(const Call& call, RunObserver& observer) {
  const ScopedFloatMode mode;
  if (plan_->gpu()) return ExecuteOnGpu(call, observer);
  const ScopedCaller caller;
  BindMemory();
  RunSegments(call, observer);
  DeliverOutputs();
}

void ExecutionContext::ExecuteOnGpu(const Call& call, RunObserver& observer) {
  const auto is_on_gpu = [](const auto& tensor) { return tensor.device().is_gpu(); };
  const size_t on_gpu =
      std::ranges::count_if(inputs_, is_on_gpu) + std::ranges::count_if(call.outputs, is_on_gpu);
  const std::optional<void*> theirs = observer.callers_stream();
  const bool follows = theirs && on_gpu > 0;
  // The host's memory is the caller's again on return, and a later segment may go at any time.
  const bool returns_early =
      follows && on_gpu == inputs_.size() + call.outputs.size() && !plan_->first()->rest();
  const auto order = [&](void* first, void* then) {
    WithContext([] { return "the caller's stream"; }, [&] { stream_->Order(first, then); });
  };
  ReserveOnGpu(*plan_);
  plan_->gpu()->Use([&] {
    has_queued_run_ = false;  // This run comes after it.
    try {
      if (follows) order(theirs.value(), stream_->native_handle());
      BindMemory();
      RunSegments(call, observer);
      DeliverOutputs();
      if (!returns_early) return stream_->Wait();
      order(stream_->native_handle(), theirs.value());
      has_queued_run_ = true;
    } catch (...) {
      try {
        stream_->Wait();        // What is queued may still use the caller's memory.
      } catch (const Error&) {  // The first error tells more.
      }
      throw;
    }
  });
}

// Transfers take the caller's memory on either side, but kernels on the host need it there.
void ExecutionContext::BindMemory() {
  const auto is_on_gpu = [&](const char* noun, std::string_view name, const TensorView& tensor) {
    if (!tensor.device().is_gpu()) return false;
    if (tensor.bytes() == 0 || plan_->gpu()->Holds(tensor.data())) return true;
    Fail(noun, " ", Quoted(name), " is said to be on GPU ", tensor.device().index(),
         ", but its memory is not there");
  };
  const Segment& first = *plan_->first();
  for (int i = 0; i < std::ssize(sources_); ++i) {
    const TensorView& input = inputs_[sources_[i]];
    slots_[0].inputs[i] = input.data();
    if (is_on_gpu("input", plan_->inputs()[i], input) && first.HostUsesInput(i)) {
      std::byte* copy = fetched_[i].Reserve(input.bytes(), account_);
      stream_->Copy(copy, input.data(), input.bytes());
      slots_[0].inputs[i] = copy;
    }
  }
  for (int i = 0; i < std::ssize(targets_); ++i) {
    const bool needs_copy =
        is_on_gpu("output", plan_->outputs()[i].name, targets_[i]) && first.HostUsesOutput(i);
    if (i < std::ssize(placed_)) placed_[i] = needs_copy ? nullptr : targets_[i].data();
  }
}

void ExecutionContext::RunSegments(const Call& call, RunObserver& observer) {
  int threads = ThreadLimit();
  for (const int limit : {threads_, call.options.threads}) {
    if (limit > 0) threads = std::min(threads, limit);
  }
  RandomSequence random = call.random;
  for (current_ = 0;; ++current_) {
    Slot& slot = slots_[current_];
    const Segment& segment = *slot.segment;
    if (segment.gpu_arena_bytes() > gpu_arena_.size()) stream_->Wait();  // It is about to move.
    const int64_t scratch = segment.thread_scratch_bytes();
    slot.frame = {slot.inputs,
                  slot.arena.Reserve(segment.arena_bytes(), account_),
                  {threads, thread_scratch_.Reserve(threads * scratch, account_), scratch},
                  &random,
                  &observer,
                  placed_,
                  ReserveGpuArena(segment.gpu_arena_bytes(), plan_->gpu().get()),
                  stream_.get()};
    if (plan_->gpu()) {
      if (!replayer_) replayer_ = std::make_unique<Replayer>(stream_);
      replayer_->Run(current_, segment, slot.frame, observer);
    } else {
      for (const Segment::Step& step : segment.steps()) {
        observer.BeforeStep(step);
        segment.Run(step, slot.frame);
        observer.AfterStep(step, nullptr);
      }
    }
    if (!segment.rest()) return;
    PrepareNextSegment();
  }
}

void ExecutionContext::PrepareNextSegment() {
  Require(current_ + 1 < Plan::kMostSegments,
          "the model has more data-dependent shapes, one after another, than the limit of ",
          Plan::kMostSegments - 1);
  if (slots_.size() == current_ + 1) slots_.emplace_back();
  const Slot& done = slots_[current_];
  Slot& next = slots_[current_ + 1];
  next.inputs.resize(done.segment->outputs().size());
  for (size_t i = 0; i < next.inputs.size(); ++i)
    next.inputs[i] = done.segment->Output(i, done.frame);

  done.segment->rest()->ReadProbes(next.inputs, probed_);
  const Digest key = done.key.Then(std::string_view(reinterpret_cast<const char*>(probed_.data()),
                                                    probed_.size() * sizeof(int64_t)));
  if (next.segment && next.key == key) return;
  next.segment = plan_->Next(*done.segment, probed_, key);
  next.key = key;
}

// Copies the few outputs that could not be computed in place.
void ExecutionContext::DeliverOutputs() const {
  for (size_t i = 0; i < targets_.size(); ++i) {
    const MutableTensorView& target = targets_[i];
    if (target.dtype() == DType::kUnknown) continue;
    const TensorView output = result(i);
    CheckOutput(i, output.shape(), output.dtype());
    if (output.bytes() == 0 || output.data() == target.data()) continue;
    if (stream_ && (target.device().is_gpu() || plan_->gpu()->Holds(output.data()))) {
      stream_->Copy(target.data(), output.data(), output.bytes());
    } else {
      std::memcpy(target.data(), output.data(), output.bytes());
    }
  }
}

}  // namespace opreg
