#include "api/runner.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "api/model_state.h"
#include "api/options.h"
#include "base/text.h"

namespace opreg {
namespace {

using Clock = std::chrono::steady_clock;

// Carries out a run's options.
class Watcher final : public Supervisor {
 public:
  static bool IsNeeded(const RunOptions& options) {
    return options.steps != nullptr || options.stop.stop_possible() ||
           options.deadline != Clock::time_point::max();
  }

  explicit Watcher(const RunOptions& options) : options_(options) {}

  // Runs `body`, which may have this as its supervisor, unless it is too late already.
  void Watch(FunctionRef<void()> body) {
    try {
      Check();
      body();
    } catch (const Interruption& interruption) {
      const std::string where =
          step_ == nullptr ? "before the first step" : "at " + Describe(*step_->attrs);
      if (interruption.is_late) throw DeadlineExceeded("the deadline passed " + where);
      throw Cancelled("the run was cancelled " + where);
    }
  }

  void BeforeStep(const Program::Step& step) override {
    step_ = &step;
    Check();
    if (options_.steps != nullptr) start_ = Clock::now();
  }
  void AfterStep(const Program::Step& step) override {
    if (options_.steps == nullptr) return;
    const Clock::duration time = Clock::now() - start_;
    options_.steps->push_back({step.attrs->name, step.attrs->op->name, step.kernel.definition->name,
                               step.summary.flops, time});
  }
  void BeforeSubgraph() override { Check(); }
  bool TimesSteps() const override { return options_.steps != nullptr; }

 private:
  struct Interruption {  // Not an Error, so that it passes through kernels unchanged.
    bool is_late;
  };

  void Check() const {
    if (options_.stop.stop_requested()) throw Interruption{false};
    if (options_.deadline != Clock::time_point::max() && Clock::now() >= options_.deadline) {
      throw Interruption{true};
    }
  }

  const RunOptions& options_;
  const Program::Step* step_ = nullptr;
  Clock::time_point start_;
};

bool Overlap(const TensorView& a, const TensorView& b) {
  const auto start = [](const TensorView& view) {
    return reinterpret_cast<uintptr_t>(view.data());
  };
  return a.device() == b.device() &&
         std::max(start(a), start(b)) < std::min(start(a) + a.bytes(), start(b) + b.bytes());
}

}  // namespace

Runner::Runner(Replica& replica)
    : replica_(replica),
      workspace_(&replica),
      shapes_(replica.model().signature().variables().size()),
      given_(shapes_.size()),
      targets_(replica.model().signature().outputs().size()),
      outputs_(targets_.size()),
      results_(targets_.size()) {}

void Runner::Bind(std::span<const TensorView> inputs, const RunOptions& options,
                  RandomSequence random) {
  CheckOptions(options);
  random_ = random;
  if (options.steps != nullptr) options.steps->clear();
  const Signature& signature = replica_.model().signature();
  std::fill(shapes_.begin(), shapes_.end(), Shape::Unknown());
  std::fill(given_.begin(), given_.end(), TensorView());
  for (size_t i = 0; i < inputs.size(); ++i) {
    const TensorView& input = inputs[i];
    const size_t variable = signature.FindVariable(input.name(), i);
    signature.Accept(variable, input.shape(), input.dtype(), shapes_);
    CheckMemory("input", signature.variables()[variable].name, input);
    given_[variable] = input;
  }
  if (workspace_.plan() == nullptr || shapes_ != planned_shapes_) {
    Watcher(options).Watch([&] { Replan(); });
  }
  for (size_t i = 0; i < sources_.size(); ++i) {
    const TensorView& input = given_[sources_[i]];
    inputs_[i] = {input.data(), input.device().is_gpu()};
  }
}

void Runner::CheckMemory(const char* noun, std::string_view name, const TensorView& tensor) const {
  WithContext([&] { return Str(noun, " ", Quoted(name)); },
              [&] {
                const int64_t width = WidthOf(tensor.dtype());
                Require(width > 0, "it has no dtype");
                Require(tensor.data() != nullptr || tensor.bytes() == 0, "its data is null");
                Require(reinterpret_cast<uintptr_t>(tensor.data()) % width == 0,
                        "its data is not aligned to the ", width, " bytes of an element");
                Require(!tensor.device().is_gpu() || tensor.device() == replica_.device(),
                        "it is on ", tensor.device(), ", but the run is on ", replica_.device());
              });
}

void Runner::Replan() {
  const Signature& signature = replica_.model().signature();
  std::shared_ptr<const Plan> plan = replica_.GetPlan(shapes_);
  if (plan->withholds_all()) signature.RequireComputed(*plan, 0, shapes_);
  std::vector<size_t> sources;
  sources.reserve(plan->input_names().size());
  for (const std::string& name : plan->input_names()) {
    sources.push_back(signature.FindVariable(name, SIZE_MAX));
    if (!shapes_[sources.back()].has_rank()) Fail("input ", Quoted(name), " is missing");
  }
  std::vector<Shape> shapes = shapes_;
  inputs_.reserve(sources.size());
  workspace_.SetPlan(std::move(plan));  // The last that can fail.
  inputs_.resize(sources.size());
  sources_ = std::move(sources);
  planned_shapes_ = std::move(shapes);
}

void Runner::PlaceOutputs(std::span<const MutableTensorView> outputs) {
  const Signature& signature = replica_.model().signature();
  std::fill(targets_.begin(), targets_.end(), TensorView());
  std::fill(outputs_.begin(), outputs_.end(), Workspace::Output());
  for (size_t i = 0; i < outputs.size(); ++i) {
    const MutableTensorView& output = outputs[i];
    const size_t index = signature.FindOutput(output.name(), i);
    const std::string& name = signature.outputs()[index].name;
    if (targets_[index].dtype() != DType::kUnknown) {
      Fail("output ", Quoted(name), " is given twice");
    }
    signature.RequireComputed(*workspace_.plan(), index, shapes_);
    output.shape().CheckLimits();
    if (!output.shape().is_known()) {
      Fail("the shape ", output.shape(), " of output ", Quoted(name), " is not fully known");
    }
    CheckMemory("output", name, output);
    const auto overlaps = [&](const TensorView& other) { return Overlap(output, other); };
    if (std::any_of(given_.begin(), given_.end(), overlaps) ||
        std::any_of(targets_.begin(), targets_.end(), overlaps)) {
      Fail("the memory for output ", Quoted(name), " overlaps another tensor of the run");
    }
    targets_[index] = output;
    CheckOutput(index, workspace_.plan()->results()[index]);
    outputs_[index] = {output.data(), output.device().is_gpu(), output.shape(), output.dtype()};
  }
}

// What `result` leaves open is not checked.
void Runner::CheckOutput(size_t index, const Value& result) const {
  const TensorView& target = targets_[index];
  if (target.dtype() == DType::kUnknown) return;
  if (Shape(result.shape).Merge(target.shape()) &&
      (result.dtype == target.dtype() || result.dtype == DType::kUnknown)) {
    return;
  }
  Fail("output ", Quoted(replica_.model().signature().outputs()[index].name), " is ", result.dtype,
       result.shape, ", but the memory for it is ", target.dtype(), target.shape());
}

void Runner::Run(std::span<const MutableTensorView> outputs, const RunOptions& options) {
  PlaceOutputs(outputs);
  const bool has_leftovers = std::exchange(has_run_, true);
  Watcher watcher(options);
  try {
    watcher.Watch([&] {
      workspace_.Run({inputs_, outputs_, replica_.model().ThreadsFor(options),
                      Watcher::IsNeeded(options) ? &watcher : nullptr, random_});
    });
  } catch (const MemoryLimitExceeded&) {
    workspace_ = Workspace(&replica_);
    has_run_ = false;
    if (!has_leftovers) throw;
    // The obstacle may have been what the workspace kept from runs of other shapes.
    if (options.steps != nullptr) options.steps->clear();
    Replan();
    return Run(outputs, options);
  }
  for (size_t i = 0; i < targets_.size(); ++i) CheckOutput(i, workspace_.Describe(i));
}

void Runner::RunAll(Allocator allocate, const RunOptions& options) {
  const Plan& plan = *workspace_.plan();
  for (size_t i = 0; i < results_.size(); ++i) {
    replica_.model().signature().RequireComputed(plan, i, shapes_);
  }
  if (plan.sequel() == nullptr) return Run(allocate(plan.results()), options);
  Run({}, options);  // Only now are the shapes known.
  for (size_t i = 0; i < results_.size(); ++i) results_[i] = workspace_.Describe(i);
  const std::span<const MutableTensorView> outputs = allocate(results_);
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (outputs[i].bytes() > 0)
      std::memcpy(outputs[i].data(), workspace_.Elements(i), outputs[i].bytes());
  }
}

}  // namespace opreg
