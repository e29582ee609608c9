#include "runtime/plan.h"

#include "base/text.h"
#include "compiler/draft.h"
#include "compiler/passes.h"
#include "graph/roles.h"
#include "opreg/device.h"
#include "runtime/blame.h"
#include "runtime/outputs.h"
#include "runtime/withhold.h"

namespace opreg {
namespace {

template <typename T>
const T* Lookup(const ByName<T>& map, std::string_view name) {
  const auto found = map.find(name);
  return found == map.end() ? nullptr : &found->second;
}

// Gives a variable the elements of `array`, which must fit what is known of its shape.
void Fill(Value& variable, const Value& array) {
  if (!array.constant) Fail("parameter ", Quoted(variable.name), " was saved without any data");
  if (!variable.shape.Merge(array.shape)) {
    Fail("parameter ", Quoted(variable.name), " has shape ", array.shape,
         " in the parameter file, but the model needs ", variable.shape,
         " (are the parameters those of another model?)");
  }
  variable.dtype = array.dtype;
  variable.constant = array.constant;
}

// A misspelt key is ignored, as in MXNet, so it shows up as a shape that is missing.
std::string DescribeStrayKeys(const PlanRequest& request, const ByName<Plan::Variable>& variables) {
  Names stray;
  for (const auto& [name, shape] : request.shapes) {
    if (!variables.contains(name)) stray.push_back(Quoted(name));
  }
  if (stray.empty()) return {};
  return Str("; a shape was given for ", Join(stray), ", which the model does not have");
}

}  // namespace

Digest PlanRequest::digest() const {
  Digest id = DigestButExtents();
  for (const auto& [name, shape] : shapes) id = id.Then(Str(shape));
  return id;
}

Digest PlanRequest::DigestButExtents() const {
  Digest id = Digest::Of(Str(static_cast<int>(device), optimize, observe));
  if (device == DeviceType::kGpu) id = id.Then(Str("gpu ", gpu_index, " ", allow_tf32));
  for (const auto& [name, shape] : shapes) id = id.Then(Str("rank ", shape.rank(), " ", name));
  for (const auto& [name, dtype] : dtypes) id = id.Then(Str("dtype ", dtype, " ", name));
  for (const std::string& name : outputs) id = id.Then("output " + name);
  for (const auto& [name, weight] : weights) id = WithValue(id.Then("weight " + name), weight);
  for (const std::string& name : streamed) id = id.Then("streamed " + name);
  for (const std::string& name : absent) id = id.Then("absent " + name);
  return id;
}

Plan::Plan(Graph graph, const Parameters& parameters, const PlanRequest& request,
           const PassContext& context, std::shared_ptr<Device> gpu, IdlePrograms* idle)
    : gpu_(std::move(gpu)) {
  if (request.allow_tf32) graph.attrs[kAllowTf32] = true;
  if (!request.outputs.empty()) SelectOutputs(graph, request.outputs, context.registry);
  BindVariables(graph, parameters, request, context.registry);
  Withhold(graph, request, context.registry);
  if (request.observe) ObserveEverything(graph, context.registry);

  const std::vector<ValueId> variables = graph.variables;  // Passes drop some.
  std::optional<Remainder> remainder = ApplyPasses(graph, request, context);
  for (const ValueId id : variables) {
    const Value& inferred = graph.values[id];
    Variable& variable = variables_.at(inferred.name);
    if (variable.is_read && !inferred.shape.is_known()) {  // The remainder reads it.
      Fail("an input shape is missing: no shape was given for ", Quoted(inferred.name));
    }
    variable.value.shape = inferred.shape;
    variable.value.dtype = inferred.dtype;
  }
  if (remainder) {
    results_ = remainder->PredictOutputs(context.registry);
    sequel_ = std::make_unique<Sequel>(std::move(*remainder), context, idle);
  } else {
    for (const ValueId id : graph.outputs) {
      results_.push_back({graph.values[id].shape, graph.values[id].dtype});
    }
  }
  for (size_t i = 0; i < obstacles_.size(); ++i) {
    if (!obstacles_[i].empty()) results_[i] = {};
  }
  program_.emplace(graph, context);
  for (const ValueId id : program_->inputs()) input_names_.push_back(graph.values[id].name);
}

void Plan::BindVariables(Graph& graph, const Parameters& parameters, const PlanRequest& request,
                         const Snapshot& registry) {
  const Roles roles = FindRoles(graph, registry);
  std::vector<ValueId> convertible;
  for (const ValueId id : graph.variables) {
    Value& value = graph.values[id];
    const Shape* shape = Lookup(request.shapes, value.name);
    const DType* dtype = Lookup(request.dtypes, value.name);
    if (request.absent.contains(value.name)) value.shape = Shape::Unknown();  // It was training's.
    if (shape != nullptr) value.shape = *shape;
    if (dtype == nullptr || *dtype != DType::kUnknown) {
      value.dtype = dtype == nullptr ? DType::kFloat32 : *dtype;
    }
    const Value* saved = parameters.Find(value.name, roles.is_auxiliary[id]);
    if (saved != nullptr) Fill(value, *saved);
    if (const Value* weight = Lookup(request.weights, value.name)) Fill(value, *weight);
    if (request.streamed.contains(value.name)) value.constant = nullptr;
    if (saved != nullptr || (shape == nullptr && dtype == nullptr)) convertible.push_back(id);
    variables_[value.name] = {value, roles.is_auxiliary[id], roles.is_read[id], saved != nullptr};
  }
  graph.attrs[kConvertibleVariables] = std::move(convertible);
}

void Plan::Withhold(Graph& graph, const PlanRequest& request, const Snapshot& registry) {
  const size_t values_before = graph.values.size();
  obstacles_ = WithholdUnsupported(graph, registry, !request.outputs.empty());
  // A shape that is missing because its key is misspelt is an error at once.
  if (DescribeStrayKeys(request, variables_).empty() || !request.absent.empty()) {
    const Names unfed = WithholdUnfed(graph, registry, request.absent);
    for (size_t i = 0; i < unfed.size(); ++i) obstacles_[i] += unfed[i];
  }
  if (graph.values.size() == values_before) return;
  const Roles roles = FindRoles(graph, registry);
  for (auto& [name, variable] : variables_) variable.is_read = false;
  for (const ValueId id : graph.variables) {
    const Value& value = graph.values[id];
    variables_.try_emplace(value.name, Variable{value}).first->second.is_read = roles.is_read[id];
  }
}

std::optional<Remainder> Plan::ApplyPasses(Graph& graph, const PlanRequest& request,
                                           const PassContext& context) {
  try {
    if (HasShapeProbes(graph, context.registry)) return ApplyPlanPassesToStage(graph, context);
    const Digest origin = request.DigestButExtents().Then(Str(context.registry.version()));
    draft_ = ApplyPlanPassesByDraft(graph, context, origin);
    return std::nullopt;
  } catch (Error& error) {
    if (!graph.attrs.contains("shape")) {
      std::vector<ValueId> inputs;
      for (const ValueId id : graph.variables) {
        const Variable* bound = Lookup(variables_, graph.values[id].name);
        if (bound == nullptr) continue;
        graph.values[id].shape = bound->value.shape;
        const bool is_given = request.shapes.contains(bound->value.name) && !bound->is_in_file;
        if (is_given && bound->value.shape.has_rank()) inputs.push_back(id);
      }
      Reword(error, BlameInputs(graph, inputs, context.registry, error.what()));
    }
    Reword(error, error.what() + DescribeStrayKeys(request, variables_));
    throw;
  }
}

void Plan::ObserveEverything(Graph& graph, const Snapshot& registry) {
  const auto observe = [&](std::string name, ValueId id, bool is_input) {
    observations_.push_back({std::move(name), graph.outputs.size(), is_input});
    graph.outputs.push_back(id);
  };
  for (const Node& node : graph.nodes) {
    for (int i = 0; i < std::ssize(node.inputs); ++i) {
      const ValueId id = node.inputs[i];
      if (!graph.values[id].name.empty()) observe(graph.values[id].name, id, true);
      const bool has_names = registry.Find(node.attrs->op, kListInputNames) != nullptr;
      const std::string input = has_names ? InputName(registry, *node.attrs, i) : Str("input", i);
      observe(Str(node.attrs->name, "_", input), id, true);
    }
    const Names names = FullOutputNames(registry, node);
    for (size_t i = 0; i < names.size(); ++i) observe(names[i], node.outputs[i], false);
  }
}

}  // namespace opreg
