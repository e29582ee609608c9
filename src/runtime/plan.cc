#include "runtime/plan.h"

#include "base/text.h"
#include "compiler/graph_cache.h"
#include "compiler/passes.h"
#include "graph/origin.h"
#include "graph/outputs.h"
#include "opreg/device.h"
#include "runtime/blame.h"

namespace opreg {
namespace {

template <typename T>
const T* Lookup(const ByName<T>& map, std::string_view name) {
  const auto found = map.find(name);
  return found == map.end() ? nullptr : &found->second;
}

void ApplyRequest(const PlanRequest& request, const ByName<Variable>& variables, Graph& graph) {
  std::vector<ValueId> convertible;
  for (const auto& [name, variable] : variables) {
    Value& value = graph.values[variable.id] = variable.value;
    const Shape* shape = Lookup(request.shapes, name);
    const DType* dtype = Lookup(request.dtypes, name);
    if (request.absent.contains(name)) value.shape = Shape::Unknown();  // It was training's.
    if (shape != nullptr) value.shape = *shape;
    if (dtype == nullptr || *dtype != DType::kUnknown) {
      value.dtype = dtype == nullptr ? DType::kFloat32 : *dtype;
    }
    if (variable.saved != nullptr) FillWeight(value, *variable.saved);
    if (const Value* weight = Lookup(request.weights, name)) FillWeight(value, *weight);
    if (request.streamed.contains(name)) value.constant = nullptr;
    if (variable.saved != nullptr || (shape == nullptr && dtype == nullptr)) {
      convertible.push_back(variable.id);
    }
  }
  graph.attrs[kConvertibleVariables] = std::move(convertible);
  if (request.allow_bfloat16) graph.attrs[kAllowBfloat16] = true;
  if (!request.device.is_gpu()) return;
  if (request.allow_float16) graph.attrs[kAllowFloat16] = true;
  // TF32 holds every value of either 16-bit dtype.
  if (request.allow_tf32 || request.allow_bfloat16 || request.allow_float16) {
    graph.attrs[kAllowTf32] = true;
  }
}

// A misspelt key is ignored, as in MXNet, so it shows up as a shape that is missing.
std::string DescribeStrayKeys(const PlanRequest& request, const ByName<Variable>& variables) {
  Names stray;
  for (const auto& [name, shape] : request.shapes) {
    if (!variables.contains(name)) stray.push_back(name);
  }
  if (stray.empty()) return {};
  return Str("; a shape was given for ", FirstFew(stray), ", which the model does not have");
}

}  // namespace

Digest PlanRequest::digest(bool with_extents) const {
  Digest id = Digest::Of(Str(device, " ", optimize, allow_tf32 && device.is_gpu(),
                             allow_float16 && device.is_gpu(), allow_bfloat16, monitor));
  for (const auto& [name, shape] : shapes) {
    id = id.Then(Str("shape ", with_extents ? Str(shape) : Str(shape.rank()), " ", name));
  }
  for (const auto& [name, dtype] : dtypes) id = id.Then(Str("dtype ", dtype, " ", name));
  for (const std::string& name : outputs) id = id.Then("output " + name);
  for (const auto& [name, weight] : weights) id = WithValue(id.Then("weight " + name), weight);
  for (const std::string& name : streamed) id = id.Then("streamed " + name);
  for (const std::string& name : absent) id = id.Then("absent " + name);
  return id;
}

void PlanRequest::SetPrecision(std::string_view dtype) {
  allow_bfloat16 = dtype == NameOf(DType::kBfloat16);
  allow_float16 = dtype == NameOf(DType::kFloat16);
  Require(allow_bfloat16 || allow_float16 || dtype == NameOf(DType::kFloat32), "the precision is ",
          Quoted(dtype), ", but must be float32, bfloat16 or float16");
}

Plan::Plan(Signature signature, const PlanRequest& request, const PassContext& context,
           std::shared_ptr<Device> gpu, Cache<Segment>* segments, const CompactWeights* compact)
    : context_(context), gpu_(std::move(gpu)), segments_(segments), absent_(request.absent) {
  Graph& graph = signature.graph();
  ApplyRequest(request, signature.variables(), graph);
  // A shape that is missing because its key is misspelt is an error at once.
  const bool is_misspelt =
      absent_.empty() && !DescribeStrayKeys(request, signature.variables()).empty();
  obstacles_ = signature.Withhold(!request.outputs.empty(), is_misspelt ? nullptr : &absent_);
  variables_ = signature.variables();
  for (auto& [name, variable] : variables_) variable.value = graph.values[variable.id];
  for (const std::string& name : signature.outputs()) results_.push_back({name});
  is_input_.resize(results_.size());
  if (request.monitor) Monitor(graph);
  if (compact != nullptr) compact->InsertDecoders(graph, context.registry);
  Compile(graph, request);
}

void Plan::Monitor(Graph& graph) {
  const auto add = [&](std::string name, ValueId id, bool is_input) {
    results_.push_back({std::move(name)});
    is_input_.push_back(is_input);
    graph.outputs.push_back(id);
  };
  const Snapshot& registry = context_.registry;
  for (const Node& node : graph.nodes) {
    const bool has_names = registry.Find(node.attrs->op, kListInputNames) != nullptr;
    for (int i = 0; i < std::ssize(node.inputs); ++i) {
      const ValueId id = node.inputs[i];
      if (!graph.values[id].name.empty()) add(graph.values[id].name, id, true);
      const std::string input = has_names ? InputName(registry, *node.attrs, i) : Str("input", i);
      add(Str(node.attrs->name, "_", input), id, true);
    }
    const Names names = FullOutputNames(registry, node);
    for (size_t i = 0; i < names.size(); ++i) add(names[i], node.outputs[i], false);
  }
}

void Plan::Compile(Graph& graph, const PlanRequest& request) {
  std::optional<DeferredGraph> rest;
  try {
    if (HasShapeProbes(graph, context_.registry)) {
      rest = OptimizeFirstPart(graph, context_);
    } else {
      optimized_ = OptimizeOrReuse(graph, context_, request.digest(false));
    }
  } catch (Error& error) {
    if (!graph.attrs.contains(kShapesInferred)) {
      std::vector<ValueId> given;
      for (const auto& [name, variable] : variables_) {
        const Shape& shape = graph.values[variable.id].shape = variable.value.shape;
        if (request.shapes.contains(name) && variable.saved == nullptr && shape.has_rank()) {
          given.push_back(variable.id);
        }
      }
      Reword(error, BlameInputs(graph, given, context_.registry, error.what()));
    }
    Reword(error, error.what() + DescribeStrayKeys(request, variables_));
    throw;
  }

  for (auto& [name, variable] : variables_) {
    variable.value.shape = graph.values[variable.id].shape;
    variable.value.dtype = graph.values[variable.id].dtype;
    if (variable.is_read && !variable.value.shape.is_known()) {  // A later segment reads it.
      Fail("an input shape is missing: no shape was given for ", Quoted(name));
    }
  }
  const std::vector<Value> results = rest ? rest->Outputs(context_.registry) : OutputsOf(graph);
  for (size_t i = 0; i < results.size(); ++i) {
    if (!withholds(i)) results_[i] = {results_[i].name, results[i].shape, results[i].dtype};
  }
  const auto add_input = [&](ValueId id) {
    inputs_.push_back(graph.values[id].name);
    return std::ssize(inputs_) - 1;
  };
  first_ = std::make_shared<Segment>(graph, context_, add_input, std::move(rest));
}

std::shared_ptr<const Segment> Plan::Next(const Segment& done, std::span<const int64_t> probed,
                                          Digest key) const {
  return segments_->GetOrBuild(key, [&] {
    const DeferredGraph& deferred = *done.rest();
    Graph graph = deferred.Resolve(probed, context_.registry);
    std::optional<DeferredGraph> rest = OptimizeFirstPart(graph, context_);
    return std::make_shared<Segment>(
        graph, context_, [&](ValueId id) { return deferred.SourceOf(id); }, std::move(rest));
  });
}

void Plan::RequireComputed(size_t output) const {
  if (!withholds(output)) return;
  const std::string name = Quoted(results_[output].name);
  if (absent_.empty()) Fail("output ", name, " depends on ", obstacles_[output]);
  Fail("output ", name, " cannot be computed, because these inputs are missing: ",
       FirstFew(Names(absent_.begin(), absent_.end())));
}

}  // namespace opreg
