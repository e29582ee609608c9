#include "api/signature.h"

#include <algorithm>
#include <cstring>

#include "base/float_mode.h"
#include "base/text.h"
#include "graph/propagate.h"
#include "graph/roles.h"
#include "runtime/blame.h"
#include "runtime/outputs.h"
#include "runtime/withhold.h"

namespace opreg {
namespace {

constexpr size_t kMostNamesShown = 8;

std::string ListNames(std::span<const TensorInfo> tensors) {
  Names names;
  for (const TensorInfo& tensor : tensors.first(std::min(tensors.size(), kMostNamesShown))) {
    names.push_back(Quoted(tensor.name));
  }
  if (tensors.size() > names.size()) names.push_back(Str(tensors.size() - names.size(), " more"));
  return names.empty() ? "none" : Join(names);
}

// Only the first `listed` tensors have a position.
size_t Find(std::span<const TensorInfo> tensors, size_t listed, const char* noun,
            std::string_view name, size_t position) {
  if (position < listed && (name.empty() || name == tensors[position].name)) return position;
  for (size_t i = 0; i < tensors.size(); ++i) {
    if (tensors[i].name == name) return i;
  }
  Fail("the model has no ", noun, " ", name.empty() ? Str("at position ", position) : Quoted(name),
       "; its ", noun, "s are: ", ListNames(tensors.first(listed)));
}

// Gluon names the arguments of a block data0, data1 and so on.
bool IsNumberedByGluon(std::string_view name) {
  constexpr std::string_view kStem = "data";
  return name.starts_with(kStem) && name.size() > kStem.size() &&
         name.find_first_not_of("0123456789", kStem.size()) == std::string_view::npos;
}

// A graph whose variables have been told apart, and given what is known of them.
class Survey {
 public:
  Survey(const LoadedModel& model, const LoadOptions& options, const Snapshot& registry)
      : graph(model.ReadGraph(registry)), registry_(registry) {
    if (!options.outputs.empty()) SelectOutputs(graph, options.outputs, registry);
    output_names = options.outputs.empty() ? NameOutputs(graph, registry) : options.outputs;
    WithholdUnsupported(graph, registry, true);
    for (const TensorInfo& input : options.inputs) {
      Require(declared.emplace(input.name, input).second, "input ", Quoted(input.name),
              " is declared twice");
    }
    roles = FindRoles(graph, registry);
    ClassifyVariables(model.parameters());
    SortInputs();
    CheckDeclarations();
    if (!missing_.empty()) {
      Fail(model.parameters().empty() ? "there are no parameters, so the model lacks "
                                      : "the parameter file (is it that of another model?) lacks ",
           ListNames(missing_), "; if those are inputs, declare them in the options");
    }
    InferShapes();
    InferDTypes();
  }

  TensorInfo Describe(ValueId id, std::string name) const {
    const Value& value = graph.values[id];
    const auto hint = ranks_.find(id);
    const bool takes_hint = !value.shape.has_rank() && hint != ranks_.end();
    return {std::move(name), takes_hint ? Shape::OfRank(hint->second) : value.shape, value.dtype};
  }

  Graph graph;
  Names output_names;
  ByName<TensorInfo> declared;
  Roles roles;
  std::vector<ValueId> inputs;
  std::vector<ValueId> labels;
  Names streamed;  // Declared, although the parameter file has them.

 private:
  void ClassifyVariables(const Parameters& parameters) {
    for (const ValueId id : graph.variables) {
      Value& value = graph.values[id];
      const Value* saved = parameters.Find(value.name, roles.is_auxiliary[id]);
      const bool is_saved = saved != nullptr && saved->constant;
      const bool is_weight = roles.is_auxiliary[id] || IsNamedLikeWeight(value.name);
      const auto declaration = declared.find(value.name);
      if (is_saved) {
        value = {saved->shape, saved->dtype, nullptr, value.name};
      } else {
        // The extents in the file are those of a training batch.
        if (value.shape.has_rank()) ranks_[id] = value.shape.rank();
        value.shape = Shape::Unknown();
      }
      if (declaration != declared.end()) {
        Declare(value, declaration->second, is_saved);
        inputs.push_back(id);
      } else if (is_saved) {
        value.constant = saved->constant;
      } else if (roles.is_read[id] && is_weight) {
        missing_.push_back({value.name});
      } else if (roles.is_read[id]) {
        inputs.push_back(id);
      } else {
        const bool is_label = is_weight || value.name.find("label") != std::string::npos;
        (is_label ? labels : inputs).push_back(id);
      }
    }
  }

  // An input that is never read may be a label under another name, and must not take the position
  // of the data. A number from Gluon fixes its position all the same.
  void SortInputs() {
    const auto comes_last = [&](ValueId id) {
      return !roles.is_read[id] && !IsNumberedByGluon(graph.values[id].name);
    };
    std::sort(inputs.begin(), inputs.end(), [&](ValueId a, ValueId b) {
      if (comes_last(a) != comes_last(b)) return comes_last(b);
      return strverscmp(graph.values[a].name.c_str(), graph.values[b].name.c_str()) < 0;
    });
  }

  void Declare(Value& value, const TensorInfo& input, bool is_saved) {
    input.shape.CheckLimits();
    const bool has_dtype = input.dtype != DType::kUnknown;
    Require(!has_dtype || WidthOf(input.dtype) > 0, "input ", Quoted(input.name), " has dtype ",
            static_cast<int>(input.dtype), ", which is not supported");
    if (!value.shape.Merge(input.shape) || (is_saved && has_dtype && input.dtype != value.dtype)) {
      Fail("input ", Quoted(input.name), " is declared as ", input.dtype, input.shape,
           ", but the parameter file has it as ", value.dtype, value.shape);
    }
    if (has_dtype) value.dtype = input.dtype;
    if (is_saved) streamed.push_back(input.name);
  }

  void CheckDeclarations() const {
    std::vector<std::string_view> known;
    for (const ValueId id : graph.variables) known.push_back(graph.values[id].name);
    for (const auto& [name, input] : declared) {
      if (std::find(known.begin(), known.end(), name) != known.end()) continue;
      Fail("input ", Quoted(name), " is declared, but the outputs depend on no such variable",
           Suggestion(name, known));
    }
  }

  void InferShapes() {
    Graph inferred = graph;
    try {
      Propagate<Shape>(inferred, registry_);
    } catch (Error& error) {
      std::vector<ValueId> shaped = inputs;
      std::erase_if(shaped, [&](ValueId id) { return !graph.values[id].shape.has_rank(); });
      Reword(error, BlameInputs(graph, shaped, registry_, error.what()));
      throw;
    }
    graph = std::move(inferred);
  }

  // As the pass InferType will, which cannot run without shapes.
  void InferDTypes() {
    Graph implied = graph;
    Propagate<DType>(implied, registry_, OnConflict::kSkipNode);
    for (const ValueId id : graph.variables) {
      const DType dtype = implied.values[id].dtype;
      graph.values[id].dtype = dtype == DType::kUnknown ? DType::kFloat32 : dtype;
    }
    try {
      implied = graph;
      Propagate<DType>(implied, registry_);
      graph = std::move(implied);
    } catch (const Error&) {  // Float weights will be converted to what their operators need.
      for (Value& value : graph.values) {
        if (value.constant && IsFloat(value.dtype)) value.dtype = DType::kUnknown;
      }
      for (const ValueId id : labels) graph.values[id].dtype = DType::kUnknown;
      Propagate<DType>(graph, registry_, OnConflict::kSkipNode);
    }
  }

  Snapshot registry_;
  std::vector<TensorInfo> missing_;
  std::map<ValueId, int> ranks_;  // That the file declares.
};

}  // namespace

Signature::Signature(const LoadedModel& model, const LoadOptions& options,
                     const Snapshot& registry) {
  const ScopedFloatMode mode;
  const Survey survey(model, options, registry);
  num_inputs_ = survey.inputs.size();
  for (const std::vector<ValueId>* group : {&survey.inputs, &survey.labels}) {
    for (const ValueId id : *group) {
      const std::string& name = survey.graph.values[id].name;
      variables_.push_back(survey.Describe(id, name));
      is_read_.push_back(survey.roles.is_read[id]);
      declared_.push_back(survey.declared.contains(name) ? survey.declared.at(name).shape
                                                         : Shape::Unknown());
    }
  }
  for (size_t i = 0; i < survey.output_names.size(); ++i) {
    outputs_.push_back(survey.Describe(survey.graph.outputs[i], survey.output_names[i]));
  }
  common_.outputs = options.outputs;
  common_.streamed.insert(survey.streamed.begin(), survey.streamed.end());
}

size_t Signature::FindVariable(std::string_view name, size_t position) const {
  return Find(variables_, num_inputs_, "input", name, position);
}

size_t Signature::FindOutput(std::string_view name, size_t position) const {
  return Find(outputs_, outputs_.size(), "output", name, position);
}

void Signature::Accept(size_t variable, const Shape& shape, DType dtype,
                       std::span<Shape> shapes) const {
  const TensorInfo& expected = variables_[variable];
  WithContext([&] { return Str("input ", Quoted(expected.name)); },
              [&] {
                Require(!shapes[variable].has_rank(), "it is given twice");
                Require(shape.is_known(), "its shape ", shape, " is not fully known");
                shape.CheckLimits();
                Require(Shape(shape).Merge(declared_[variable]), "its shape is ", shape,
                        ", but was declared as ", declared_[variable]);
                Require(dtype == expected.dtype || variable >= num_inputs_, "it is ", dtype,
                        ", but the model takes ", expected.dtype,
                        "; convert it, or declare its dtype when loading the model");
              });
  shapes[variable] = shape;
}

std::vector<Shape> Signature::Accept(std::span<const TensorInfo> inputs) const {
  std::vector<Shape> shapes(variables_.size(), Shape::Unknown());
  for (size_t i = 0; i < inputs.size(); ++i) {
    const TensorInfo& input = inputs[i];
    const size_t index = FindVariable(input.name, i);
    Accept(index, input.shape.has_rank() ? input.shape : variables_[index].shape,
           input.dtype == DType::kUnknown ? variables_[index].dtype : input.dtype, shapes);
  }
  for (size_t i = 0; i < num_inputs_; ++i) {
    if (!shapes[i].has_rank() && variables_[i].shape.is_known()) shapes[i] = variables_[i].shape;
  }
  return shapes;
}

PlanRequest Signature::MakeRequest(std::span<const Shape> shapes) const {
  PlanRequest request = common_;
  for (size_t i = 0; i < variables_.size(); ++i) {
    const TensorInfo& variable = variables_[i];
    if (is_read_[i] && !shapes[i].has_rank()) request.absent.insert(variable.name);
    request.shapes[variable.name] = shapes[i].has_rank() ? shapes[i] : declared_[i];
    request.dtypes[variable.name] = i < num_inputs_ ? variable.dtype : DType::kUnknown;
  }
  return request;
}

void Signature::RequireComputed(const Plan& plan, size_t output,
                                std::span<const Shape> shapes) const {
  if (plan.obstacle(output).empty()) return;
  std::vector<TensorInfo> absent;
  for (size_t i = 0; i < variables_.size(); ++i) {
    if (is_read_[i] && !shapes[i].has_rank()) absent.push_back(variables_[i]);
  }
  const std::string& name = outputs_[output].name;
  if (absent.empty()) Fail("output ", Quoted(name), " depends on ", plan.obstacle(output));
  Fail("output ", Quoted(name),
       " cannot be computed, because these inputs are missing: ", ListNames(absent));
}

}  // namespace opreg
