#include "cli/inputs/inputs.h"

#include <algorithm>

#include "base/text.h"
#include "cli/inputs/input_uses.h"
#include "graph/attr_text.h"
#include "graph/propagate.h"

namespace opreg::cli {
namespace {

// The sides that well-known models were trained at. Most take the first.
constexpr int64_t kUsualSides[] = {224, 299, 227, 112, 128, 96, 64, 48, 32, 28, 256, 512};
constexpr int64_t kLargestSide = 512;
constexpr int64_t kUsualLengths[] = {128, 384, 512, 256, 64, 32};
constexpr int64_t kLongestSequence = 512;

bool TakesIds(const ByName<InputUse>& uses) {
  return std::ranges::any_of(uses,
                             [](const auto& use) { return use.second.kind == InputUse::kIds; });
}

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

InputResolver::InputResolver(Signature& signature, const ModelOptions& options,
                             const Snapshot& registry)
    : signature_(signature), registry_(registry), inputs_(signature.List(Variable::kInput)) {
  for (const auto& [name, text] : Assign(options.shapes)) {
    Value given = {.shape = ParseShape("--shape", text), .name = name};
    if (variable(name).constant) {
      FillWeight(given, variable(name));  // It stays a weight, whose shape must be that.
    } else {
      SetShape(name, given.shape);
    }
  }
  for (const auto& [name, text] : Assign(options.dtypes)) {
    const std::optional<DType> dtype = DTypeFromName(text);
    if (!dtype) Fail("--dtype needs a name such as float16 or uint8, but has ", Quoted(text));
    const Value* saved = signature.variables().at(name).saved;
    Require(saved == nullptr || !saved->constant, "--dtype is for inputs, but ", Quoted(name),
            " is a weight, whose dtype comes from the parameter file");
    signature.Declare({name, variable(name).shape, *dtype});
  }
  if (!options.size.empty()) {
    const Shape sides = ParseShape("--size", options.size);
    Require(sides.rank() == 1 || sides.rank() == 2, "--size needs SIDE or HEIGHTxWIDTH, but has ",
            Quoted(options.size));
    size_ = {sides[0], sides.back()};
  }
}

Names InputResolver::ListReadInputs() const {
  Names names = signature_.List(Variable::kInput);
  std::erase_if(names, [&](const auto& name) { return !signature_.variables().at(name).is_read; });
  return names;
}

ByName<std::string> InputResolver::Assign(const Names& arguments,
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
    Require(signature_.variables().contains(name), "the model has no input ", Quoted(name), "; ",
            hint);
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

void InputResolver::SetShape(const std::string& name, const Shape& shape) {
  signature_.Declare({name, shape});
  shaped_.insert(name);
  if (std::ranges::count(inputs_, name) == 0) inputs_.push_back(name);
}

bool InputResolver::GuessPictureShape(const std::string& name, std::optional<ImageSize> own) {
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

bool InputResolver::GuessOnlyInput() {
  const auto is_filter = [](const Value& value) {
    return value.constant && value.shape.rank() == 4;
  };
  const Names inputs = ListReadInputs();
  return inputs.size() == 1 && !has_given_shape(inputs[0]) &&
         (size_ || (std::ranges::any_of(signature_.graph().values, is_filter) &&
                    !TakesIds(FindInputUses(signature_.graph())))) &&
         GuessPictureShape(inputs[0], std::nullopt);
}

ByName<Shape> InputResolver::SuggestShapes() const {
  const ByName<InputUse> uses = FindInputUses(signature_.graph());
  Names open;
  std::vector<int64_t> lengths;
  for (const std::string& name : ListReadInputs()) {
    const Shape& shape = variable(name).shape;
    if (!shape.is_known()) open.push_back(name);
    if (shape.is_known() && shape.rank() == 2) lengths.push_back(shape[1]);
  }
  if (!TakesIds(uses)) {
    const auto is_matrix = [](const Value& v) { return v.constant && v.shape.rank() == 2; };
    const auto matrix = std::ranges::find_if(signature_.graph().values, is_matrix);
    if (open.size() != 1 || matrix == signature_.graph().values.end()) return {};
    const Shape vector = {1, matrix->shape[1]};
    return Accepts(open[0], vector) ? ByName<Shape>{{open[0], vector}} : ByName<Shape>();
  }

  lengths.insert(lengths.end(), std::begin(kUsualLengths), std::end(kUsualLengths));
  for (int64_t length = 1; length < kLongestSequence; ++length) lengths.push_back(length);
  for (const int64_t length : lengths) {
    ByName<Shape> shapes;
    for (const std::string& name : open) {
      const InputUse::Kind kind = uses.at(name).kind;
      if (kind == InputUse::kNumbers) continue;
      shapes[name] = kind == InputUse::kLengths ? Shape{1} : Shape{1, length};
    }
    const std::optional<Graph> inferred = InferWith(shapes);
    if (!inferred) continue;
    for (const std::string& name : open) {  // That of a state follows. That of a mask does not.
      const Shape& implied = inferred->values[signature_.variables().at(name).id].shape;
      shapes[name] = implied.is_known() ? implied : Shape{1, length};
    }
    if (InferWith(shapes)) return shapes;
  }
  return {};
}

std::optional<Graph> InputResolver::InferWith(const ByName<Shape>& shapes) const {
  Graph trial = signature_.graph();
  for (const auto& [name, shape] : shapes) {
    trial.values[signature_.variables().at(name).id].shape = shape;
  }
  try {
    Propagate<Shape>(trial, registry_);
  } catch (const Error&) {
    return std::nullopt;
  }
  return trial;
}

bool InputResolver::Accepts(const std::string& name, const Shape& shape) const {
  return shape.is_known() && InferWith({{name, shape}});
}

}  // namespace opreg::cli
