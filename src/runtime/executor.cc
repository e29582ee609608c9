#include "runtime/executor.h"

#include <cstring>

#include "base/text.h"
#include "base/zeroed_buffer.h"
#include "format/array_file.h"
#include "opreg/builtins.h"

namespace opreg {
namespace {

bool IsWithheld(const Plan& plan, size_t result) {
  return result < plan.num_outputs() && !plan.obstacle(result).empty();
}

void RequireComputed(const Plan& plan, size_t result) {
  if (IsWithheld(plan, result)) Fail("output ", result, " depends on ", plan.obstacle(result));
}

}  // namespace

Executor::Executor(std::shared_ptr<const LoadedModel> model, PlanRequest request)
    : model_(std::move(model)),
      gpu_(request.device == DeviceType::kGpu ? model_->LeaseGpu(request.gpu_index) : nullptr),
      registry_(RegisterBuiltins().snapshot()),
      request_(std::move(request)),
      plan_(PlanAsMuchAsFits()) {
  if (!gpu_) return;
  workspace_.SetPlan(plan_);
  workspace_.ReserveOnGpu();
}

// A loss head may be tied to the batch size or the dtype of training. If the whole model does not
// fit the request, this gives up on the variables that neither the file nor the caller has.
std::shared_ptr<const Plan> Executor::PlanAsMuchAsFits() {
  try {
    return model_->GetPlan(request_, registry_);
  } catch (const Error&) {
    const Graph graph = model_->ReadGraph(registry_);
    size_t listed = 0;
    for (const ValueId id : graph.variables) {
      const std::string& name = graph.values[id].name;
      if (request_.shapes.contains(name)) {
        ++listed;
      } else if (!model_->parameters().Find(name, false) &&
                 !model_->parameters().Find(name, true)) {
        request_.absent.insert(name);
      }
    }
    if (request_.absent.empty() || listed < request_.shapes.size()) throw;  // A key is misspelt.
    try {
      std::shared_ptr<const Plan> part = model_->GetPlan(request_, registry_);
      if (!part->withholds_all()) return part;
    } catch (const Error&) {  // The first error describes the model as it is.
    }
    throw;
  }
}

Executor Executor::Reshaped(ByName<Shape> shapes) const {
  PlanRequest request = request_;
  request.shapes = std::move(shapes);
  request.observe = false;
  request.absent.clear();
  // The shapes of variables that the file lacks are inferred afresh.
  std::erase_if(request.weights,
                [&](const auto& weight) { return !FindVariable(weight.first).is_in_file; });
  Executor executor(model_, std::move(request));

  const auto successor = [&](const std::string& name) -> const Value* {
    const Value& before = FindVariable(name).value;
    const Value& after = executor.FindVariable(name).value;
    return before.shape.size() == after.shape.size() && before.dtype == after.dtype ? &after
                                                                                    : nullptr;
  };
  for (const auto& [name, weight] : request_.weights) {
    if (const Value* after = successor(name)) {
      executor.request_.weights[name] = {after->shape, after->dtype, weight.constant};
    }
  }
  for (const auto& [name, buffer] : inputs_) {
    const Value* after = successor(name);
    if (after != nullptr && after->constant == nullptr) {
      executor.SetInput(name, buffer.data(), after->shape.size());
    }
  }
  return executor;
}

const Plan::Variable& Executor::FindVariable(std::string_view name) const {
  const auto found = plan_->variables().find(name);
  if (found != plan_->variables().end()) return found->second;
  std::vector<std::string_view> known;
  for (const auto& [other, variable] : plan_->variables()) known.push_back(other);
  Fail("the outputs depend on no input named ", Quoted(name), Suggestion(name, known));
}

void Executor::SetInput(std::string_view name, const void* elements, int64_t count) {
  const Plan::Variable& variable = FindVariable(name);
  const Value& value = variable.value;
  if (variable.is_auxiliary && variable.is_in_file) {
    Fail(Quoted(name), " is an auxiliary state, which cannot be set");
  }
  if (!value.shape.is_known()) return;  // Only withheld outputs depend on it.
  if (count != value.shape.size()) {
    Fail("input ", Quoted(name), " has shape ", value.shape, " and needs ", value.shape.size(),
         " elements, but ", count, " were given");
  }
  if (!variable.is_read) return;
  const std::string_view bytes(static_cast<const char*>(elements), value.bytes());

  auto input = inputs_.find(name);
  if (input == inputs_.end()) {
    is_prepared_ = false;
    const bool is_listed = request_.shapes.contains(name);
    if (!is_listed && !request_.weights.contains(name) && !request_.streamed.contains(name)) {
      request_.weights.emplace(name, Value{value.shape, value.dtype, CopyConstant(bytes)});
      return;
    }
    ByName<Buffer> added;  // So that nothing changes if an allocation fails.
    added.emplace(name, value.bytes());
    if (!is_listed || variable.is_in_file) request_.streamed.emplace(name);
    request_.weights.erase(added.begin()->first);
    input = inputs_.insert(added.extract(added.begin())).position;
  }
  if (!bytes.empty()) std::memcpy(input->second.data(), bytes.data(), bytes.size());
}

void Executor::Observe(bool observe) {
  if (observe != request_.observe) is_prepared_ = false;
  request_.observe = observe;
}

void Executor::FailForAbsent(const Plan& plan, const PlanRequest& request) const {
  Names inputs;
  Names weights;
  for (const std::string& name : request.absent) {
    (request_.shapes.contains(name) ? inputs : weights).push_back(Quoted(name));
  }
  Names problems;
  if (!inputs.empty()) problems.push_back("these inputs were never set: " + Join(inputs));
  if (!weights.empty()) {
    const auto is_in_file = [](const auto& named) { return named.second.is_in_file; };
    const bool is_foreign =
        !model_->parameters().empty() &&
        std::none_of(plan.variables().begin(), plan.variables().end(), is_in_file);
    problems.push_back(Str("these variables are not in the parameter file",
                           is_foreign ? " (is it that of another model?)" : "",
                           " and were never set: ", Join(weights)));
  }
  Fail(Join(problems, "; "));
}

// `whole`, or else a plan for the outputs that need only the variables that have values.
std::shared_ptr<const Plan> Executor::LeaveOutAbsent(std::shared_ptr<const Plan> whole) const {
  PlanRequest request = request_;
  for (const auto& [name, variable] : whole->variables()) {
    if (variable.is_read && !variable.value.constant && !inputs_.contains(name)) {
      request.absent.insert(name);
    }
  }
  if (request.absent.empty()) return whole;
  for (const auto& [name, variable] : whole->variables()) {
    // What implied its shape may be left out.
    if (variable.is_in_file || !variable.value.shape.is_known()) continue;
    const bool is_new = request.shapes.emplace(name, variable.value.shape).second;
    if (is_new && !inputs_.contains(name)) request.dtypes.emplace(name, DType::kUnknown);
  }
  std::shared_ptr<const Plan> part = model_->GetPlan(request, registry_);
  if (part->withholds_all()) FailForAbsent(*whole, request);
  return part;
}

void Executor::Prepare() {
  std::shared_ptr<const Plan> whole = model_->GetPlan(request_, registry_);
  const std::shared_ptr<const Plan> plan = LeaveOutAbsent(whole);
  int64_t most_unset = 0;
  for (const std::string& name : plan->input_names()) {
    if (inputs_.contains(name)) continue;
    most_unset = std::max(most_unset, plan->variables().at(name).value.bytes());
  }
  Buffer zeros = most_unset > 0 ? ZeroedBuffer(most_unset) : Buffer();
  std::vector<Workspace::Input> arguments;
  for (const std::string& name : plan->input_names()) {
    const auto input = inputs_.find(name);
    arguments.push_back({input != inputs_.end() ? input->second.data() : zeros.data()});
  }
  workspace_.SetPlan(plan);
  plan_ = std::move(whole);
  zeros_ = std::move(zeros);
  arguments_ = std::move(arguments);
  is_prepared_ = true;
}

void Executor::Forward(Supervisor* supervisor) {
  has_results_ = false;
  if (!is_prepared_) Prepare();
  workspace_.Run({.inputs = arguments_, .supervisor = supervisor, .random = random_.NextRun()});
  has_results_ = true;
}

const Value& Executor::Describe(size_t result) const {
  if (has_results_ && !IsWithheld(plan(), result)) return workspace_.Describe(result);
  RequireComputed(*plan_, result);
  return plan_->results().at(result);
}

const void* Executor::Elements(size_t result) const {
  Require(has_results_, "there is no output yet: no forward pass has run, or the last one failed");
  RequireComputed(plan(), result);
  return workspace_.Elements(result);
}

}  // namespace opreg
