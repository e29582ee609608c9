#include "capi/predictor.h"

#include <algorithm>
#include <cstring>

#include "base/pages.h"
#include "base/text.h"
#include "format/array_file.h"
#include "opreg/builtins.h"

namespace opreg {
namespace {

void RequireComputed(const Plan& plan, size_t result) {
  if (plan.withholds(result)) Fail("output ", result, " depends on ", plan.obstacle(result));
}

}  // namespace

Predictor::Predictor(std::shared_ptr<const LoadedModel> model, PlanRequest request)
    : model_(std::move(model)),
      lease_(model_->Lease(request.device)),
      registry_(RegisterBuiltins().snapshot()),
      request_(std::move(request)),
      plan_(PlanAsMuchAsFits()) {
  if (plan_->gpu()) context_.ReserveOnGpu(*plan_);
}

// A loss head may be tied to the batch size or the dtype of training. If the whole model does not
// fit the request, this gives up on the variables that neither the file nor the caller has.
std::shared_ptr<const Plan> Predictor::PlanAsMuchAsFits() {
  try {
    return model_->GetPlan(request_, registry_);
  } catch (const Error&) {
    const Signature signature = model_->GetSignature({}, registry_);
    size_t listed = 0;
    for (const auto& [name, variable] : signature.variables()) {
      if (request_.shapes.contains(name)) {
        ++listed;
      } else if (variable.saved == nullptr) {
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

Predictor Predictor::Reshaped(ByName<Shape> shapes) const {
  PlanRequest request = request_;
  request.shapes = std::move(shapes);
  request.monitor = false;
  request.absent.clear();
  // The shapes of variables that the file lacks are inferred afresh.
  std::erase_if(request.weights,
                [&](const auto& weight) { return FindVariable(weight.first).saved == nullptr; });
  Predictor reshaped(model_, std::move(request));

  const auto successor = [&](const std::string& name) -> const Value* {
    const Value& before = FindVariable(name).value;
    const Value& after = reshaped.FindVariable(name).value;
    return before.shape.size() == after.shape.size() && before.dtype == after.dtype ? &after
                                                                                    : nullptr;
  };
  for (const auto& [name, weight] : request_.weights) {
    if (const Value* after = successor(name)) {
      reshaped.request_.weights[name] = {after->shape, after->dtype, weight.constant};
    }
  }
  for (const auto& [name, buffer] : inputs_) {
    const Value* after = successor(name);
    if (after != nullptr && after->constant == nullptr) {
      reshaped.SetInput(name, buffer.data(), after->shape.size());
    }
  }
  return reshaped;
}

const Variable& Predictor::FindVariable(std::string_view name) const {
  const auto found = plan_->variables().find(name);
  if (found != plan_->variables().end()) return found->second;
  Fail("the outputs depend on no input named ", Quoted(name), SuggestKey(name, plan_->variables()));
}

void Predictor::SetInput(std::string_view name, const void* elements, int64_t count) {
  const Variable& variable = FindVariable(name);
  const Value& value = variable.value;
  if (variable.is_auxiliary && variable.saved != nullptr) {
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
    if (!is_listed || variable.saved != nullptr) request_.streamed.emplace(name);
    request_.weights.erase(added.begin()->first);
    input = inputs_.insert(added.extract(added.begin())).position;
  }
  if (!bytes.empty()) std::memcpy(input->second.data(), bytes.data(), bytes.size());
}

void Predictor::Monitor(bool monitor) {
  if (monitor != request_.monitor) is_prepared_ = false;
  request_.monitor = monitor;
}

// `whole`, or else a plan for the outputs that need only the variables that have values.
std::shared_ptr<const Plan> Predictor::LeaveOutAbsent(std::shared_ptr<const Plan> whole) const {
  PlanRequest request = request_;
  for (const auto& [name, variable] : whole->variables()) {
    if (variable.is_read && !variable.value.constant && !inputs_.contains(name)) {
      request.absent.insert(name);
    }
  }
  if (request.absent.empty()) return whole;
  for (const auto& [name, variable] : whole->variables()) {
    // What implied its shape may be left out.
    if (variable.saved != nullptr || !variable.value.shape.is_known()) continue;
    const bool is_new = request.shapes.emplace(name, variable.value.shape).second;
    if (is_new && !inputs_.contains(name)) request.dtypes.emplace(name, DType::kUnknown);
  }
  std::shared_ptr<const Plan> part = model_->GetPlan(request, registry_);
  if (!part->withholds_all()) return part;

  Names inputs;
  Names weights;
  for (const std::string& name : request.absent) {
    (request_.shapes.contains(name) ? inputs : weights).push_back(Quoted(name));
  }
  Names problems;
  if (!inputs.empty()) problems.push_back("these inputs were never set: " + Join(inputs));
  if (!weights.empty()) {
    const auto is_saved = [](const auto& named) { return named.second.saved != nullptr; };
    const bool is_foreign =
        !model_->parameters().empty() && std::ranges::none_of(whole->variables(), is_saved);
    problems.push_back(Str("these variables are not in the parameter file",
                           is_foreign ? " (is it that of another model?)" : "",
                           " and were never set: ", Join(weights)));
  }
  Fail(Join(problems, "; "));
}

void Predictor::Prepare() {
  plan_ = model_->GetPlan(request_, registry_);
  const std::shared_ptr<const Plan> plan = LeaveOutAbsent(plan_);
  int64_t most_unset = 0;
  for (const std::string& name : plan->inputs()) {
    if (inputs_.contains(name)) continue;
    most_unset = std::max(most_unset, plan->variables().at(name).value.bytes());
  }
  zeros_ = most_unset > 0 ? ZeroedBuffer(most_unset) : Buffer();
  std::vector<TensorView> views;
  for (const std::string& name : plan->inputs()) {
    const Value& value = plan->variables().at(name).value;
    const auto input = inputs_.find(name);
    views.emplace_back(name, (input != inputs_.end() ? input->second : zeros_).data(), value.shape,
                       value.dtype);
  }
  context_.SetPlan(plan, InfosOf(views));
  is_prepared_ = context_.Bind(views);
}

void Predictor::Forward() {
  has_results_ = false;
  if (!is_prepared_) Prepare();
  context_.Run({{}, {}, random_.NextRun()});
  has_results_ = true;
}

TensorView Predictor::Describe(size_t result) const {
  if (has_results_ && !plan().withholds(result)) return context_.result(result);
  RequireComputed(*plan_, result);
  const auto& [name, shape, dtype] = plan_->results()[result];
  return {name, nullptr, shape, dtype};
}

TensorView Predictor::Read(size_t result) const {
  Require(has_results_, "there is no output yet: no forward pass has run, or the last one failed");
  RequireComputed(plan(), result);
  return context_.result(result);
}

}  // namespace opreg
