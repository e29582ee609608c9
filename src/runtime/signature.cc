#include "runtime/signature.h"

#include <algorithm>
#include <cstring>

#include "base/text.h"
#include "format/array_file.h"
#include "graph/outputs.h"
#include "graph/propagate.h"
#include "runtime/blame.h"
#include "runtime/withhold.h"

namespace opreg {
namespace {

// The array named "arg:NAME" (for an auxiliary state, "aux:NAME"). Failing that, the one with the
// other prefix or with none, unless there are both.
const Value* FindArray(const Parameters& parameters, std::string_view name, bool is_auxiliary) {
  const auto named = [&](std::string_view prefix) {
    const auto found = parameters.find(Str(prefix, name));
    return found == parameters.end() ? nullptr : &found->second;
  };
  if (const Value* exact = named(is_auxiliary ? "aux:" : "arg:")) return exact;
  const Value* other = named(is_auxiliary ? "arg:" : "aux:");
  const Value* bare = named("");
  return other == nullptr ? bare : bare == nullptr ? other : nullptr;
}

Variable::Role RoleOf(const Variable& variable) {
  // How MXNet and Gluon end the names of weights.
  static constexpr std::string_view kWeightSuffixes[] = {
      "weight", "bias", "gamma", "beta", "alpha", "_mean", "_var", "_const", "parameters"};
  if (variable.is_declared) return Variable::kInput;
  if (variable.saved != nullptr && variable.saved->constant) return Variable::kWeight;
  const std::string& name = variable.value.name;
  const auto ends_name = [&](std::string_view suffix) { return name.ends_with(suffix); };
  const bool is_weight = variable.is_auxiliary || std::ranges::any_of(kWeightSuffixes, ends_name);
  if (variable.is_read) return is_weight ? Variable::kMissingWeight : Variable::kInput;
  if (is_weight) return Variable::kUnreadWeight;
  return name.find("label") != std::string::npos ? Variable::kLabel : Variable::kInput;
}

// Gluon names the arguments of a block data0, data1 and so on.
bool IsNumberedByGluon(std::string_view name) {
  constexpr std::string_view kStem = "data";
  return name.starts_with(kStem) && name.size() > kStem.size() &&
         name.find_first_not_of("0123456789", kStem.size()) == std::string_view::npos;
}

}  // namespace

Parameters ReadParameters(std::string_view file) {
  Parameters parameters;
  WithContext([] { return "parameter file"; },
              [&] {
                for (const Value& array : ReadArrayFile(file)) {
                  Require(!array.name.empty(),
                          "its arrays have no names, so they cannot fill any variable");
                  parameters[array.name] = array;  // The last duplicate wins.
                }
              });
  return parameters;
}

Signature::Signature(Graph graph, const Parameters& parameters, const Names& outputs,
                     Snapshot registry)
    : registry_(registry), parameters_(&parameters), graph_(std::move(graph)), outputs_(outputs) {
  if (outputs.empty()) {
    outputs_ = NameOutputs(graph_, registry);
  } else {
    SelectOutputs(graph_, outputs, registry);
  }
  Classify();
}

void Signature::Classify() {
  std::vector<bool> is_read(graph_.values.size());
  std::vector<bool> is_auxiliary(graph_.values.size());
  for (const ValueId id : graph_.outputs) is_read[id] = true;
  for (auto node = graph_.nodes.rbegin(); node != graph_.nodes.rend(); ++node) {
    for (const int index : Indices(registry_, kMutateInputs, *node->attrs)) {
      is_auxiliary[node->inputs.at(index)] = true;
    }
    if (std::ranges::none_of(node->outputs, [&](ValueId id) { return is_read[id]; })) continue;
    const std::vector<int> ignored = Indices(registry_, kIgnoreInputs, *node->attrs);
    for (int i = 0; i < std::ssize(node->inputs); ++i) {
      if (std::ranges::count(ignored, i) == 0) is_read[node->inputs[i]] = true;
    }
  }

  for (const ValueId id : graph_.variables) {
    Value& value = graph_.values[id];
    if (variables_.contains(value.name)) continue;
    const Value* saved = FindArray(*parameters_, value.name, is_auxiliary[id]);
    variables_[value.name] = {
        .id = id, .value = value, .saved = saved, .is_auxiliary = is_auxiliary[id]};
    if (saved != nullptr && saved->constant) {
      value = {saved->shape, saved->dtype, saved->constant, value.name};
    } else if (!is_read[id]) {
      value.shape = Shape::Unknown();  // It was that of a training batch.
    }
  }
  for (auto& [name, variable] : variables_) {
    variable.is_read = is_read[variable.id];
    variable.role = RoleOf(variable);
  }
}

Names Signature::List(Variable::Role role) const {
  Names names;
  for (const ValueId id : graph_.variables) {
    const std::string& name = graph_.values[id].name;
    if (variables_.at(name).role == role) names.push_back(name);
  }
  if (role != Variable::kInput) return names;
  // An input that is never read may be a label under another name, and must not take the position
  // of the data. A number from Gluon fixes its position all the same.
  const auto comes_last = [&](const std::string& name) {
    return !variables_.at(name).is_read && !IsNumberedByGluon(name);
  };
  std::ranges::sort(names, [&](const std::string& a, const std::string& b) {
    return comes_last(a) != comes_last(b) ? comes_last(b) : strverscmp(a.c_str(), b.c_str()) < 0;
  });
  return names;
}

void Signature::Declare(const TensorInfo& input) {
  const auto found = variables_.find(input.name);
  if (found == variables_.end()) {
    Fail("input ", Quoted(input.name), " is declared, but the outputs depend on no such variable",
         SuggestKey(input.name, variables_));
  }
  Variable& variable = found->second;
  Value& value = graph_.values[variable.id];
  input.shape.CheckLimits();
  const bool has_dtype = input.dtype != DType::kUnknown;
  Require(!has_dtype || WidthOf(input.dtype) > 0, "input ", Quoted(input.name), " has dtype ",
          static_cast<int>(input.dtype), ", which is not supported");
  if (variable.saved == nullptr || !variable.saved->constant) {
    value = {input.shape, has_dtype ? input.dtype : value.dtype, nullptr, input.name};
  } else if (!value.shape.Merge(input.shape) || (has_dtype && input.dtype != value.dtype)) {
    Fail("input ", Quoted(input.name), " is declared as ", input.dtype, input.shape,
         ", but the parameter file has it as ", value.dtype, value.shape);
  }
  value.constant = nullptr;
  variable.is_declared = true;
  variable.role = Variable::kInput;
}

Names Signature::Withhold(bool needs_all, const NameSet* absent) {
  const size_t values = graph_.values.size();
  Names causes = CutUnsupported(graph_, registry_, needs_all);
  const Names unfed = absent != nullptr ? CutUnfed(graph_, registry_, *absent) : Names();
  for (size_t i = 0; i < unfed.size(); ++i) causes[i] += unfed[i];
  if (graph_.values.size() != values) Classify();
  return causes;
}

Graph Signature::Infer() const {
  std::vector<ValueId> shaped;
  std::vector<ValueId> convertible;
  for (const auto& [name, variable] : variables_) {
    const Value& value = graph_.values[variable.id];
    if (variable.role == Variable::kWeight) {
      Value declared = variable.value;
      FillWeight(declared, *variable.saved);
    }
    if (variable.role == Variable::kInput && value.shape.has_rank()) shaped.push_back(variable.id);
    if (variable.role == Variable::kLabel || variable.role == Variable::kUnreadWeight ||
        (value.constant && IsFloat(value.dtype))) {
      convertible.push_back(variable.id);
    }
  }
  Graph graph = graph_;
  try {
    Propagate<Shape>(graph, registry_);
  } catch (Error& error) {
    Reword(error, BlameInputs(graph_, shaped, registry_, error.what()));
    throw;
  }

  CompleteVariableTypes(graph, registry_);
  try {
    Graph typed = graph;
    Propagate<DType>(typed, registry_);
    return typed;
  } catch (const Error&) {  // Float weights will be converted to what their operators need.
    Graph typed = graph;
    for (const ValueId id : convertible) typed.values[id].dtype = DType::kUnknown;
    Propagate<DType>(typed, registry_, OnConflict::kSkipNode);
    return typed;
  }
}

void FillWeight(Value& variable, const Value& array) {
  if (!array.constant) Fail("parameter ", Quoted(variable.name), " was saved without any data");
  if (!variable.shape.Merge(array.shape)) {
    Fail("parameter ", Quoted(variable.name), " has shape ", array.shape,
         " in the parameter file, but the model needs ", variable.shape,
         " (are the parameters those of another model?)");
  }
  variable.dtype = array.dtype;
  variable.constant = array.constant;
}

size_t FindTensor(std::span<const TensorInfo> tensors, size_t listed, const char* noun,
                  std::string_view name, size_t position) {
  if (position < listed && (name.empty() || name == tensors[position].name)) return position;
  const auto found = std::ranges::find(tensors, name, &TensorInfo::name);
  if (found != tensors.end()) return found - tensors.begin();
  Names known;
  for (const TensorInfo& tensor : tensors.first(listed)) known.push_back(tensor.name);
  Fail("the model has no ", noun, " ", name.empty() ? Str("at position ", position) : Quoted(name),
       "; its ", noun, "s are: ", FirstFew(known));
}

}  // namespace opreg
