#include "protocol.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>
#include <nlohmann/json.hpp>
#include <utility>

namespace server {
namespace {

using nlohmann::json;
using opreg::DType;
using opreg::Fail;
using opreg::Require;

constexpr int kMaxDepth = 32;

constexpr std::pair<DType, std::string_view> kDatatypes[] = {
    {DType::kFloat32, "FP32"},  {DType::kFloat64, "FP64"}, {DType::kFloat16, "FP16"},
    {DType::kBfloat16, "BF16"}, {DType::kUint8, "UINT8"},  {DType::kInt8, "INT8"},
    {DType::kInt32, "INT32"},   {DType::kInt64, "INT64"},  {DType::kBool, "BOOL"}};

std::string_view DatatypeOf(DType dtype) {
  for (const auto& [known, name] : kDatatypes) {
    if (known == dtype) return name;
  }
  return "";
}

DType DTypeOf(std::string_view datatype) {
  for (const auto& [dtype, name] : kDatatypes) {
    if (name == datatype) return dtype;
  }
  Fail("the datatype '", datatype, "' is not supported");
}

// Calls `visit` with the elements, as a span of their own type.
template <typename Tensor, typename Visitor>
void VisitElements(Tensor& tensor, const Visitor& visit) {
  const auto visit_as = [&]<typename... T>(T...) {
    return (
        (tensor.dtype() == opreg::kDTypeOf<T> && (visit(tensor.template elements<T>()), true)) ||
        ...);
  };
  Require(visit_as(float{}, double{}, uint8_t{}, int8_t{}, int32_t{}, int64_t{}, bool{}), "'",
          tensor.name(), "' is ", DatatypeOf(tensor.dtype()),
          ", which travels only as binary data");
}

// Without a limit on depth, a text of brackets would take seventy times its size in memory.
json Parse(std::string_view text) {
  int64_t depth = 0;
  bool is_quoted = false;
  for (size_t i = 0; i < text.size(); ++i) {
    const char c = text[i];
    is_quoted ^= c == '"';
    i += c == '\\';
    if (!is_quoted) depth += (c == '[' || c == '{') - (c == ']' || c == '}');
    Require(depth <= kMaxDepth, "the JSON is nested more than ", kMaxDepth, " deep");
  }
  try {
    return json::parse(text);
  } catch (const json::exception& error) {
    Fail("the JSON is malformed: ", std::string_view(error.what()).substr(0, 300));
  }
}

std::string Dump(const json& value) {
  return value.dump(-1, ' ', false, json::error_handler_t::replace);
}

// A member that may be absent, but must otherwise be of that type.
const json* Find(const json& object, const char* key, json::value_t type) {
  Require(object.is_object(), "expected an object with '", key, "', found ", object.type_name());
  const auto member = object.find(key);
  if (member == object.end() || member->is_null()) return nullptr;
  Require(member->type() == type, "expected '", key, "' to be of type ",
          type == json::value_t::number_unsigned ? "unsigned integer" : json(type).type_name(),
          ", found ", member->type_name());
  return &*member;
}

const json& Get(const json& object, const char* key, json::value_t type) {
  const json* member = Find(object, key, type);
  Require(member != nullptr, "'", key, "' is missing");
  return *member;
}

const json* FindParameter(const json& object, const char* key, json::value_t type) {
  const json* parameters = Find(object, "parameters", json::value_t::object);
  return parameters == nullptr ? nullptr : Find(*parameters, key, type);
}

// To ignore these would give the client something else than it asked for.
void RefuseOtherExtensions(const json& tensor) {
  const json* parameters = Find(tensor, "parameters", json::value_t::object);
  for (const char* key : {"classification", "shared_memory_region"}) {
    Require(parameters == nullptr || !parameters->contains(key), "'", key, "' is not supported");
  }
}

template <typename T>
T ToElement(const json& value, std::string_view name) {
  bool fits = false;
  if constexpr (std::is_same_v<T, bool>) {
    fits = value.is_boolean();
  } else if constexpr (std::is_integral_v<T>) {
    fits = value.is_number_unsigned()
               ? std::in_range<T>(value.get<uint64_t>())
               : value.is_number_integer() && std::in_range<T>(value.get<int64_t>());
  } else {
    fits = value.is_number() && std::isfinite(static_cast<T>(value.get<double>()));
  }
  if (!fits) {
    Fail("expected ", DatatypeOf(opreg::kDTypeOf<T>), " in '", name, "', found ",
         Dump(value).substr(0, 40));
  }
  return value.get<T>();
}

opreg::TensorInfo DecodeInfo(const json& tensor) {
  opreg::TensorInfo info = {
      Get(tensor, "name", json::value_t::string), opreg::Shape(),
      DTypeOf(Get(tensor, "datatype", json::value_t::string).get<std::string>())};
  for (const json& extent : Get(tensor, "shape", json::value_t::array)) {
    info.shape.Append(ToElement<int64_t>(extent, "shape"));
  }
  info.shape.CheckLimits();
  return info;
}

// Data may be flat or nested.
void Flatten(const json& data, std::vector<const json*>& values) {
  for (const json& item : data) item.is_array() ? Flatten(item, values) : values.push_back(&item);
}

// Takes the tensor's share from the front of `binary`. Allocates only what the request has data
// for.
opreg::Tensor DecodeInput(const json& input, std::string_view& binary) {
  const opreg::TensorInfo info = DecodeInfo(input);
  Require(info.shape.is_known(), "the shape of '", info.name, "' has a negative extent");
  RefuseOtherExtensions(input);
  if (const json* size = FindParameter(input, "binary_data_size", json::value_t::number_unsigned)) {
    const size_t bytes = info.shape.size() * opreg::WidthOf(info.dtype);
    Require(size->get<size_t>() == bytes, "'", info.name, "' of shape ", info.shape, " takes ",
            bytes, " bytes, but its binary_data_size is ", size->get<size_t>());
    Require(bytes <= binary.size(), "'", info.name, "' takes ", bytes, " bytes, but only ",
            binary.size(), " follow the JSON");
    const std::string_view data = binary.substr(0, bytes);
    Require(info.dtype != DType::kBool || data.find_first_not_of({"\0\1", 2}) == data.npos,
            "expected only the bytes 0 and 1 in '", info.name, "'");
    binary.remove_prefix(bytes);
    opreg::Tensor tensor(info);  // A copy, since the bytes may not be aligned.
    data.copy(static_cast<char*>(tensor.data()), bytes);
    return tensor;
  }

  std::vector<const json*> values;
  Flatten(Get(input, "data", json::value_t::array), values);
  Require(std::ssize(values) == info.shape.size(), "'", info.name, "' of shape ", info.shape,
          " takes ", info.shape.size(), " elements, but has ", values.size());
  opreg::Tensor tensor(info);
  VisitElements(tensor, [&]<typename T>(std::span<T> elements) {
    for (size_t i = 0; i < values.size(); ++i) elements[i] = ToElement<T>(*values[i], info.name);
  });
  return tensor;
}

std::vector<InferRequest::Output> DecodeOutputs(const opreg::Model& model, const json& request) {
  const json* flag = FindParameter(request, "binary_data_output", json::value_t::boolean);
  const bool is_binary = flag != nullptr && flag->get<bool>();
  const std::span<const opreg::TensorInfo> known = model.outputs();
  std::vector<InferRequest::Output> outputs;
  const json* list = Find(request, "outputs", json::value_t::array);
  if (list == nullptr || list->empty()) {
    for (size_t i = 0; i < known.size(); ++i) outputs.push_back({i, is_binary});
    return outputs;
  }
  for (const json& output : *list) {
    const std::string name = Get(output, "name", json::value_t::string);
    size_t index = 0;
    while (index < known.size() && known[index].name != name) ++index;
    Require(index < known.size(), "the model has no output '", name, "'");
    for (const auto& other : outputs) Require(other.index != index, "'", name, "' is listed twice");
    RefuseOtherExtensions(output);
    flag = FindParameter(output, "binary_data", json::value_t::boolean);
    outputs.push_back({index, flag == nullptr ? is_binary : flag->get<bool>()});
  }
  return outputs;
}

json EncodeInfo(const opreg::TensorInfo& info) {
  // The protocol has no way to say that the rank is open.
  const opreg::Shape shape = info.shape.has_rank() ? info.shape : opreg::Shape::OfRank(1);
  return {{"name", info.name},
          {"datatype", DatatypeOf(info.dtype)},
          {"shape", std::vector(shape.begin(), shape.end())}};
}

}  // namespace

InferRequest DecodeRequest(const opreg::Model& model, const Message& message) {
  const std::string_view text = message.text;
  const size_t json_size = message.json_size.value_or(text.size());
  Require(json_size <= text.size(), "the JSON is said to have ", json_size,
          " bytes, but the request has ", text.size());
  const json root = Parse(text.substr(0, json_size));
  std::string_view binary = text.substr(json_size);

  InferRequest request;
  if (const json* id = Find(root, "id", json::value_t::string)) request.id = id->get<std::string>();
  if (const json* limit = FindParameter(root, "timeout", json::value_t::number_unsigned)) {
    const auto microseconds = ToElement<int64_t>(*limit, "timeout");
    if (microseconds > 0) request.timeout = std::chrono::microseconds(microseconds);
  }
  const json& inputs = Get(root, "inputs", json::value_t::array);
  Require(inputs.size() <= model.inputs().size(), "the request has ", inputs.size(),
          " inputs, but the model has ", model.inputs().size());
  for (const json& input : inputs) request.inputs.push_back(DecodeInput(input, binary));
  Require(binary.empty(), binary.size(), " bytes after the JSON belong to no input");
  request.outputs = DecodeOutputs(model, root);
  return request;
}

Message EncodeResponse(const Served& served, const InferRequest& request,
                       const std::vector<opreg::Tensor>& outputs) {
  json root = {{"model_name", served.name}, {"model_version", served.version}};
  if (request.id) root["id"] = *request.id;
  for (const auto& [index, is_binary] : request.outputs) {
    const opreg::Tensor& tensor = outputs[index];
    json output = EncodeInfo({tensor.name(), tensor.shape(), tensor.dtype()});
    if (is_binary) {
      output["parameters"]["binary_data_size"] = tensor.bytes();
    } else {
      VisitElements(tensor, [&](auto elements) {
        output["data"] = json::array_t(elements.begin(), elements.end());
      });
    }
    root["outputs"].push_back(std::move(output));
  }

  Message message = {Dump(root)};
  for (const auto& [index, is_binary] : request.outputs) {
    if (!is_binary) continue;
    message.json_size = message.json_size.value_or(message.text.size());
    message.text.append(static_cast<const char*>(outputs[index].data()), outputs[index].bytes());
  }
  return message;
}

std::vector<opreg::TensorInfo> DecodeInputList(std::string_view text) {
  const json root = Parse(text);
  std::vector<opreg::TensorInfo> inputs;
  for (const json& input : Get(root, "inputs", json::value_t::array)) {
    inputs.push_back(DecodeInfo(input));
  }
  return inputs;
}

void CheckLoadRequest(std::string_view text) {
  const json root = Parse(text.empty() ? "{}" : text);
  const json* parameters = Find(root, "parameters", json::value_t::object);
  Require(parameters == nullptr || parameters->empty(),
          "models come only from the server's folder, so a load takes no parameters");
}

std::string EncodeServerMetadata() {
  return R"({"name":"opreg","version":"1","extensions":["binary_tensor_data","model_repository"]})";
}

std::string EncodeModelMetadata(const Served& served) {
  json root = {{"name", served.name},
               {"versions", json::array({served.version})},
               {"platform", "mxnet"},
               {"inputs", json::array()},
               {"outputs", json::array()}};
  for (const auto& info : served.model.inputs()) root["inputs"].push_back(EncodeInfo(info));
  for (const auto& info : served.model.outputs()) root["outputs"].push_back(EncodeInfo(info));
  return Dump(root);
}

std::string EncodeIndex(const std::map<std::string, std::string>& versions) {
  json root = json::array();
  for (const auto& [name, version] : versions) {
    root.push_back({{"name", name}, {"state", version.empty() ? "UNAVAILABLE" : "READY"}});
    if (!version.empty()) root.back()["version"] = version;
  }
  return Dump(root);
}

std::string EncodeError(std::string_view message) { return Dump({{"error", message}}); }

}  // namespace server
