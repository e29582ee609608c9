// Changes an operator case by its structure, since changed bytes would rarely get past the readers.
#include <algorithm>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <set>

#include "base/text.h"
#include "capi/predictor.h"
#include "opreg/builtins.h"
#include "targets.h"

namespace opreg::fuzz {
namespace {

using test::Tensor;

constexpr int kMostChanges = 8;
constexpr int64_t kMostElements = 4096;

constexpr int64_t kExtents[] = {1, 2, 3, 0, 4, 5, 7, 8, 16, 17, 33, 65};
constexpr std::string_view kNumbers[] = {
    "0",   "1",     "-1",    "2",          "-2",         "3",           "-3",          "4",
    "-4",  "5",     "7",     "16",         "100",        "65536",       "46341",       "1073741824",
    "0.5", "-0.5",  "1e-30", "2147483647", "2147483646", "-2147483647", "-2147483648", "4294967296",
    "1e9", "-1e30", "1e30",  "1e300",      "nan",        "inf",         "-inf",        "None"};
constexpr double kElements[] = {0,    1,      -1,      2,      0.5,      100,       -100,
                                1e6,  0x1p31, -0x1p31, 0x1p32, 0x1p62,   0x1p63,    -0x1p63,
                                3e38, -3e38,  1e-40,   1e300,  INFINITY, -INFINITY, NAN};
constexpr DType kDTypes[] = {DType::kFloat32, DType::kFloat64, DType::kFloat16,
                             DType::kUint8,   DType::kInt32,   DType::kInt8,
                             DType::kInt64,   DType::kBool,    DType::kBfloat16};

// Turns bytes into choices. When they run out, every choice is the first.
class Choices {
 public:
  explicit Choices(std::string_view bytes) : bytes_(bytes) {}

  bool empty() const { return bytes_.empty(); }
  size_t Below(size_t count) {
    Require(count > 0, "nothing to choose from");
    size_t number = 0;
    for (size_t range = 1; range < count && !empty(); range *= 256, bytes_.remove_prefix(1)) {
      number += range * static_cast<uint8_t>(bytes_.front());
    }
    return number % count;
  }
  auto& Among(auto& items) { return *std::next(std::begin(items), Below(std::size(items))); }

 private:
  std::string_view bytes_;
};

// The member of an object, which is added if it is absent.
Json& Member(Json& object, const std::string& key, Json::Kind kind) {
  for (Json& member : object.items) {
    if (member.key == key) return member;
  }
  return object.items.emplace_back(Json{kind, 0, key, {}, {}});
}

// Names and attributes of the cases need no escapes.
std::string Write(const Json& json) {
  if (json.kind == Json::kString) return '"' + json.text + '"';
  if (json.kind == Json::kInteger) return Str(json.integer);
  if (json.kind != Json::kArray && json.kind != Json::kObject) return json.text;
  Names items;
  for (const Json& item : json.items) {
    items.push_back((json.kind == Json::kObject ? '"' + item.key + "\":" : "") + Write(item));
  }
  return json.kind == Json::kObject ? "{" + Join(items) + "}" : "[" + Join(items) + "]";
}

// The texts that any case gives to an attribute of this name.
const std::set<std::string>& KnownTexts(const std::string& key) {
  static auto texts = [] {
    ByName<std::set<std::string>> all;
    for (const auto& [name, c] : Cases()) {
      Json symbol = ParseJson(c.json);
      for (Json* node : ListOperatorNodes(symbol)) {
        for (const Json& attr : Member(*node, "attrs", Json::kObject).items) {
          all[attr.key].insert(attr.text);
        }
      }
    }
    return all;
  }();
  return texts[key];
}

Tensor Repeated(std::vector<double> elements, const Shape& shape, DType dtype) {
  shape.CheckLimits();
  Require(shape.size() <= kMostElements, "too large to be quick");
  if (elements.empty()) elements = {1};
  std::vector<double> repeated(shape.size());
  for (size_t i = 0; i < repeated.size(); ++i) repeated[i] = elements[i % elements.size()];
  return Tensor::Of(shape, repeated, dtype);
}

class ChangedCase {
 public:
  ChangedCase(const test::OperatorCase& original, Choices choices)
      : choices_(choices), symbol_(ParseJson(original.json)), tensors_(original.inputs) {
    for (auto& [name, weight] : test::ReadArrays(original.params)) tensors_[name] = weight;
    constexpr void (ChangedCase::*kChanges[])() = {
        &ChangedCase::SetAttribute,   &ChangedCase::SetAttribute,  &ChangedCase::ChangeANumber,
        &ChangedCase::ChangeANumber,  &ChangedCase::DropAttribute, &ChangedCase::ChangeAnExtent,
        &ChangedCase::ChangeARank,    &ChangedCase::ChangeADType,  &ChangedCase::ChangeElements,
        &ChangedCase::ChangeElements, &ChangedCase::Rewire,        &ChangedCase::InferWeights,
        &ChangedCase::FoldAnInput,    &ChangedCase::ChangeTheMode};
    for (int i = 0; i < kMostChanges && !choices_.empty(); ++i) (this->*choices_.Among(kChanges))();
  }

  void Run() {
    test::Tensors weights;
    for (const auto& [name, tensor] : tensors_) {
      if (IsWeight(name)) {
        weights[name] = tensor;
      } else {
        request_.shapes[name] = tensor.shape;
        request_.dtypes[name] = tensor.dtype;
      }
    }
    if (std::getenv("OPREG_FUZZ_VERBOSE") != nullptr) Print();
    Predictor predictor(LoadedModel::Load(Write(symbol_), test::WriteArrays(weights)), request_);
    for (const auto& [name, variable] : predictor.plan().variables()) {
      if (variable.value.constant || !variable.is_read) continue;
      const Tensor tensor = tensors_.contains(name)
                                ? tensors_.at(name)
                                : Repeated({1, -0.5}, variable.value.shape, variable.value.dtype);
      predictor.SetInput(name, tensor.bytes.data(), tensor.shape.size());
    }
    predictor.Forward();
  }

 private:
  static bool IsWeight(const std::string& name) {
    return name.starts_with("arg:") || name.starts_with("aux:");
  }
  Json& ChooseNode() {
    const std::vector<Json*> nodes = ListOperatorNodes(symbol_);
    return *choices_.Among(nodes);
  }
  std::vector<Json>& ChooseAttributes() {
    return Member(ChooseNode(), "attrs", Json::kObject).items;
  }
  // Calls `change` for one tensor or, so that they still fit each other, for all.
  void ForSomeTensors(FunctionRef<void(Tensor&)> change) {
    if (choices_.Below(2) == 0) return change(choices_.Among(tensors_).second);
    for (auto& [name, tensor] : tensors_) change(tensor);
  }

  void SetAttribute() {
    Json& node = ChooseNode();
    const Snapshot registry = RegisterBuiltins().snapshot();
    const std::vector<Argument> arguments = registry.Arguments(registry.GetOp(node.Get("op").text));
    const std::string& key = choices_.Among(arguments).name;
    std::string& text = Member(Member(node, "attrs", Json::kObject), key, Json::kString).text;
    const size_t way = choices_.Below(3);
    if (way == 0 && !KnownTexts(key).empty()) {
      text = choices_.Among(KnownTexts(key));
    } else if (way <= 1) {
      text = choices_.Among(kNumbers);
    } else {
      std::vector<std::string_view> items(choices_.Below(7));
      for (std::string_view& item : items) item = choices_.Among(kNumbers);
      text = "(" + Join(Names(items.begin(), items.end())) + ")";
    }
  }

  void ChangeANumber() {
    constexpr const char* kDigits = "-.0123456789";
    std::string& text = choices_.Among(ChooseAttributes()).text;
    const size_t digit = text.find_first_of(kDigits, choices_.Below(text.size()));
    Require(digit != std::string::npos, "no number");
    const size_t start = text.find_last_not_of(kDigits, digit) + 1;
    text.replace(start, text.find_first_not_of(kDigits, digit) - start, choices_.Among(kNumbers));
  }

  void DropAttribute() {
    std::vector<Json>& attrs = ChooseAttributes();
    attrs.erase(attrs.begin() + choices_.Below(attrs.size()));
  }

  void ChangeAnExtent() {
    const Shape model = choices_.Among(tensors_).second.shape;
    const int axis = static_cast<int>(choices_.Below(model.rank()));
    const int64_t extent = choices_.Among(kExtents);
    const bool is_any_axis = choices_.Below(2) == 0;
    ForSomeTensors([&](Tensor& tensor) {
      Shape shape = tensor.shape;
      for (int i = 0; i < shape.rank(); ++i) {
        if ((is_any_axis || i == axis) && shape[i] == model[axis]) shape[i] = extent;
      }
      tensor = Repeated(tensor.elements(), shape, tensor.dtype);
    });
  }

  void ChangeARank() {
    const int rank = static_cast<int>(choices_.Below(kMaxRank + 1));
    ForSomeTensors([&](Tensor& tensor) {
      Shape shape;
      for (int i = 0; i < rank; ++i) shape.Append(i < tensor.shape.rank() ? tensor.shape[i] : 1);
      tensor = Repeated(tensor.elements(), shape, tensor.dtype);
    });
  }

  void ChangeADType() {
    const DType dtype = choices_.Among(kDTypes);
    ForSomeTensors(
        [&](Tensor& tensor) { tensor = Tensor::Of(tensor.shape, tensor.elements(), dtype); });
  }

  void ChangeElements() {
    Tensor& tensor = choices_.Among(tensors_).second;
    std::vector<double> elements = tensor.elements();
    const double value = choices_.Among(kElements);
    const size_t step = 1 + choices_.Below(16);
    for (size_t i = choices_.Below(elements.size()); i < elements.size(); i += step) {
      elements[i] = value;
    }
    tensor = Tensor::Of(tensor.shape, elements, tensor.dtype);
  }

  // Drops, repeats or replaces an input of a node.
  void Rewire() {
    std::vector<Json>& inputs = Member(ChooseNode(), "inputs", Json::kArray).items;
    const Json entry = choices_.Among(inputs);
    const size_t way = choices_.Below(3);
    if (way == 0) inputs.pop_back();
    if (way == 1) inputs.push_back(entry);
    if (way == 2) choices_.Among(inputs) = entry;
  }

  // Weights of the shapes that the changed attributes imply.
  void InferWeights() {
    std::erase_if(tensors_, [](const auto& named) { return IsWeight(named.first); });
  }

  void FoldAnInput() {
    const std::string name = choices_.Among(tensors_).first;
    auto node = tensors_.extract(name);
    node.key() = IsWeight(name) ? name.substr(4) : "arg:" + name;
    tensors_.insert(std::move(node));
  }

  void ChangeTheMode() {
    const size_t way = choices_.Below(3);
    if (way == 0) request_.optimize = false;
    if (way == 1) request_.monitor = true;
    if (way == 2) {
      Json& flag = Member(Member(symbol_, "attrs", Json::kObject), "is_np_shape", Json::kArray);
      flag.items = ParseJson(R"({"": ["int", 1]})").items[0].items;
    }
  }

  void Print() const {
    std::string text =
        Str(Write(symbol_), "\noptimize ", request_.optimize, ", monitor ", request_.monitor, "\n");
    for (const auto& [name, tensor] : tensors_) {
      text += Str(name, ": ", testing::PrintToString(tensor), "\n");
    }
    std::fputs(text.c_str(), stderr);
  }

  Choices choices_;
  Json symbol_;
  test::Tensors tensors_;  // Weights have their prefix.
  PlanRequest request_;
};

}  // namespace

void RunChangedCase(std::string_view input) {
  const std::string_view name = input.substr(0, input.find('\n'));
  const auto nearest = Cases().lower_bound(name);
  Require(nearest != Cases().end() && name.size() < input.size(), "no such case");
  ChangedCase(nearest->second, Choices(input.substr(name.size() + 1))).Run();
}

}  // namespace opreg::fuzz
