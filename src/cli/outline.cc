#include "cli/outline.h"

#include <algorithm>
#include <cstring>
#include <set>

#include "base/text.h"
#include "graph/attr_text.h"
#include "graph/propagate.h"
#include "graph/roles.h"
#include "runtime/outputs.h"
#include "runtime/withhold.h"

namespace opreg::cli {
namespace {

// The sides that well-known models were trained at. Most take the first.
constexpr int64_t kUsualSides[] = {224, 299, 227, 112, 128, 96, 64, 48, 32, 28, 256, 512};
constexpr int64_t kLargestSide = 512;

Shape ParseShape(const char* option, const std::string& text) {
  std::string tuple = text.starts_with('(') ? text : Str("(", text, ")");
  std::replace(tuple.begin(), tuple.end(), 'x', ',');
  const std::optional<std::vector<int64_t>> extents = ParseIntegers(tuple);
  if (!extents || std::any_of(extents->begin(), extents->end(), [](int64_t n) { return n < 1; })) {
    Fail(option, " needs positive integers with commas between them, but has ", Quoted(text));
  }
  const Shape shape(*extents);
  shape.CheckLimits();
  return shape;
}

}  // namespace

Outline::Outline(Graph graph, const Parameters& parameters, const ModelOptions& options,
                 const Snapshot& registry)
    : registry_(registry), graph_(std::move(graph)) {
  request_.outputs = options.outputs;
  if (!options.outputs.empty()) SelectOutputs(graph_, options.outputs, registry);
  SortVariables(parameters);

  for (const auto& [name, text] : Assign(options.shapes)) {
    SetShape(name, ParseShape("--shape", text));
  }
  for (const auto& [name, text] : Assign(options.dtypes)) {
    const std::optional<DType> dtype = DTypeFromName(text);
    if (!dtype) Fail("--dtype needs a name such as float16 or uint8, but has ", Quoted(text));
    Require(!variable(name).constant, "--dtype is for inputs, but ", Quoted(name),
            " is a weight, whose dtype comes from the parameter file");
    graph_.values[ids_.at(name)].dtype = request_.dtypes[name] = *dtype;
  }
  if (!options.size.empty()) {
    const Shape sides = ParseShape("--size", options.size);
    Require(sides.rank() == 1 || sides.rank() == 2, "--size needs SIDE or HEIGHTxWIDTH, but has ",
            Quoted(options.size));
    size_ = {sides[0], sides.back()};
  }
}

void Outline::SortVariables(const Parameters& parameters) {
  const Roles roles = FindRoles(graph_, registry_);
  std::set<const Value*> used;
  for (const ValueId id : graph_.variables) {
    Value& variable = graph_.values[id];
    ids_[variable.name] = id;
    const Value* saved = parameters.Find(variable.name, roles.is_auxiliary[id]);
    used.insert(saved);
    if (saved != nullptr && saved->constant) {
      variable = {saved->shape, saved->dtype, saved->constant, variable.name};
    } else if (roles.is_auxiliary[id] || IsNamedLikeWeight(variable.name)) {
      if (roles.is_read[id]) missing_weights_.push_back(variable.name);
    } else {
      (roles.is_read[id] ? inputs_ : labels_).push_back(variable.name);
      if (!roles.is_read[id]) variable.shape = Shape::Unknown();  // It was a training batch's.
    }
  }
  // Gluon numbers the inputs in the order of the block's arguments.
  std::sort(inputs_.begin(), inputs_.end(), [](const std::string& a, const std::string& b) {
    return strverscmp(a.c_str(), b.c_str()) < 0;
  });
  for (const auto& [name, array] : parameters.arrays()) {
    if (!used.contains(&array)) unused_arrays_.push_back(name);
  }
}

Names Outline::OutputNames() const {
  return request_.outputs.empty() ? NameOutputs(graph_, registry_) : request_.outputs;
}

ByName<std::string> Outline::Assign(const Names& arguments,
                                    bool (*is_bare)(const std::string&)) const {
  const std::string hint =
      inputs_.empty() ? "it has no inputs" : "its inputs are: " + Join(inputs_);
  ByName<std::string> assigned;
  Names bare;
  for (const std::string& argument : arguments) {
    const size_t equals = argument.find('=');
    if (equals == std::string::npos || (is_bare != nullptr && is_bare(argument))) {
      bare.push_back(argument);
      continue;
    }
    const std::string name = argument.substr(0, equals);
    Require(ids_.contains(name), "the model has no input ", Quoted(name), "; ", hint);
    const bool is_new = assigned.emplace(name, argument.substr(equals + 1)).second;
    Require(is_new, "input ", Quoted(name), " is given twice");
  }
  auto next = inputs_.begin();
  for (const std::string& argument : bare) {
    while (next != inputs_.end() && assigned.contains(*next)) ++next;
    Require(next != inputs_.end(), "the model has no input left for ", Quoted(argument), "; ",
            hint);
    assigned[*next] = argument;
  }
  return assigned;
}

void Outline::SetShape(const std::string& name, const Shape& shape) {
  graph_.values[ids_.at(name)].shape = request_.shapes[name] = shape;
  if (std::erase(missing_weights_, name) > 0) inputs_.push_back(name);
}

bool Outline::GuessPictureShape(const std::string& name, std::optional<ImageSize> own) {
  std::vector<Shape> shapes;
  const auto add = [&](ImageSize size) {
    for (const int64_t channels : {3, 1}) shapes.push_back({1, channels, size.height, size.width});
    for (const int64_t channels : {3, 1}) shapes.push_back({1, size.height, size.width, channels});
  };
  if (size_) {
    add(*size_);
  } else {
    if (const Shape declared = variable(name).shape; declared.rank() == 3 || declared.rank() == 4) {
      // The batch is often that of training.
      if (declared.rank() == 4) shapes.push_back(declared.With(0, 1));
      shapes.push_back(declared);
    }
    for (const int64_t side : kUsualSides) {
      add({side, side});
      if (own && side == kUsualSides[0]) add(*own);
    }
    for (int64_t side = 4; side < kLargestSide; side += 4) add({side, side});
  }
  const auto found = std::find_if(shapes.begin(), shapes.end(),
                                  [&](const Shape& shape) { return Accepts(name, shape); });
  if (found == shapes.end() && !size_) return false;
  // Inference will tell the user what is wrong with a size that was asked for.
  SetShape(name, found != shapes.end() ? *found : shapes[0]);
  return true;
}

bool Outline::GuessOnlyInput() {
  const auto is_filter = [](const Value& value) {
    return value.constant && value.shape.rank() == 4;
  };
  return inputs_.size() == 1 && !has_given_shape(inputs_[0]) &&
         (size_ || std::any_of(graph_.values.begin(), graph_.values.end(), is_filter)) &&
         GuessPictureShape(inputs_[0], std::nullopt);
}

bool Outline::Accepts(const std::string& name, const Shape& shape) const {
  Graph trial = graph_;
  trial.values[ids_.at(name)].shape = shape;
  try {
    Propagate(trial);
  } catch (const Error&) {
    return false;
  }
  return shape.is_known();
}

void Outline::InferShapes() { Propagate(graph_); }

// Goes around unsupported nodes.
void Outline::Propagate(Graph& graph) const {
  Graph supported = graph;
  std::erase_if(supported.nodes, [](const Node& node) { return node.attrs->op == nullptr; });
  opreg::Propagate<Shape>(supported, registry_);
  graph.values = std::move(supported.values);
}

bool Outline::RunsWithout(const Names& absent) const {
  Graph trial = graph_;
  const bool needs_all = !request_.outputs.empty();
  const Names unsupported = WithholdUnsupported(trial, registry_, needs_all);
  if (absent.empty()) return true;
  const Names unfed = WithholdUnfed(trial, registry_, {absent.begin(), absent.end()});
  size_t computed = 0;
  for (size_t i = 0; i < unfed.size(); ++i) computed += unsupported[i].empty() && unfed[i].empty();
  return computed >= (needs_all ? unfed.size() : 1);
}

PlanRequest Outline::MakeRequest() const {
  PlanRequest request = request_;
  for (const Names* names : {&inputs_, &labels_}) {
    for (const std::string& name : *names) {
      if (variable(name).shape.is_known()) request.shapes[name] = variable(name).shape;
      request.dtypes.emplace(name, DType::kUnknown);
    }
  }
  return request;
}

}  // namespace opreg::cli
