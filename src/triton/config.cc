#include "triton/config.h"

#include <algorithm>
#include <charconv>
#include <memory>

#include "opreg/device.h"
#include "triton/boundary.h"

namespace opreg::triton {
namespace {

using Json = nlohmann::json;

struct MessageDeleter {
  void operator()(api::Message* message) const { LogFailure(TRITONSERVER_MessageDelete(message)); }
};
using OwnedMessage = std::unique_ptr<api::Message, MessageDeleter>;

Json ParseMessage(api::Message* message) {
  const char* text = nullptr;
  size_t size = 0;
  Check(TRITONSERVER_MessageSerializeToJson(message, &text, &size));
  return Json::parse(text, text + size);
}

template <typename Integer>
Integer ParseCount(std::string_view key, std::string_view text) {
  Integer count = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), count);
  Require(error == std::errc() && end == text.end() && count >= 0, "the parameter '", key,
          "' needs a whole number that is not negative, but has '", text, "'");
  return count;
}

// Returns false if the parameter is not opreg's.
bool ReadParameter(std::string_view key, std::string_view text, LoadOptions& options) {
  if (key == "threads") {
    options.threads = ParseCount<int>(key, text);
  } else if (key == "memory_limit") {
    options.memory_limit = ParseCount<int64_t>(key, text);
  } else if (key == "allow_tf32") {
    Require(text == "true" || text == "false",
            "the parameter 'allow_tf32' needs true or false, but has '", text, "'");
    options.allow_tf32 = text == "true";
  } else if (key == "precision") {
    Require(text == "float32" || text == "bfloat16" || text == "float16",
            "the parameter 'precision' needs float32, bfloat16 or float16, but has '", text, "'");
    options.precision = DTypeFromName(text).value_or(DType::kFloat32);
  } else {
    return false;
  }
  return true;
}

bool HasDims(const Json& tensor) { return !tensor.value("dims", Json::array()).empty(); }

bool HasReshape(const Json& tensor) { return tensor.contains("reshape"); }

bool HasDType(const Json& tensor) {
  return tensor.value("data_type", "TYPE_INVALID") != "TYPE_INVALID";
}

}  // namespace

Config::Config(api::Model* model) : model_(model) {
  api::Message* message = nullptr;
  Check(TRITONBACKEND_ModelConfig(model, api::kConfigFormat, &message));
  json_ = ParseMessage(OwnedMessage(message).get());
  Check(TRITONBACKEND_ModelVersion(model, &version_));
  Check(TRITONBACKEND_ModelAutoCompleteConfig(model, &may_be_completed_));
  const Json sequences = json_.value("sequence_batching", Json::object());
  Require(
      sequences.value("state", Json()).empty() && sequences.value("control_input", Json()).empty(),
      "opreg keeps no state between requests; make it an input and an output of the model");
  Require(json_.at("batch_input").empty() && json_.at("batch_output").empty(),
          "opreg does not support batch_input and batch_output");
}

std::string Config::title() const {
  return Str("model '", json_.at("name").get<std::string>(), "', version ", version_);
}

std::filesystem::path Config::path() const {
  int medium = 0;
  const char* folder = nullptr;
  Check(TRITONBACKEND_ModelRepository(model_, &medium, &folder));
  // Triton makes that name up for a folder NAME.opreg without a config.
  const std::string file = json_.at("default_model_filename");
  return std::filesystem::path(folder) / Str(version_) / (file == "model.opreg" ? "" : file);
}

LoadOptions Config::load_options() const {
  LoadOptions options = {.inputs = inputs()};
  for (const TensorInfo& output : outputs()) options.outputs.push_back(output.name);
  for (const auto& parameter : json_.at("parameters").items()) {
    const std::string text = parameter.value().at("string_value");
    // Triton, its repository agents and clients keep parameters here too.
    if (!ReadParameter(parameter.key(), text, options)) {
      Log(api::Level::kWarning, Str(title(), ": opreg has no parameter '", parameter.key(),
                                    "', only precision, threads, allow_tf32 and memory_limit"));
    }
  }
  return options;
}

std::vector<DeviceId> Config::first_devices() const {
  const Json& group = json_.at("instance_group").at(0);
  if (group.at("kind") == "KIND_GPU") return DevicesOf(api::Kind::kGpu, group.at("gpus").at(0));
  return DevicesOf(group.at("kind") == "KIND_MODEL" ? api::Kind::kModel : api::Kind::kCpu, 0);
}

bool Config::leaves_batching_open() const {
  const auto is_in_any = [&](bool (*has)(const Json&)) {
    return std::ranges::any_of(json_.at("input"), has) ||
           std::ranges::any_of(json_.at("output"), has);
  };
  // A reshape or a warm-up would keep the batch axis that `dims` lose.
  const bool may_drop_axis = json_.contains("dynamic_batching") && !is_in_any(HasReshape) &&
                             json_.at("model_warmup").empty();
  return may_be_completed_ && max_batch_size() == 0 && default_max_batch_size() > 0 &&
         !json_.contains("sequence_batching") && (!is_in_any(HasDims) || may_drop_axis);
}

void Config::Complete(std::span<const TensorInfo> inputs, std::span<const TensorInfo> outputs,
                      bool joins_requests) {
  if (!may_be_completed_) return;
  const int64_t rows =
      joins_requests && max_batch_size() == 0 ? default_max_batch_size() : max_batch_size();
  Write("input", inputs, rows > 0, true);
  Write("output", outputs, rows > 0, joins_requests);
  json_["max_batch_size"] = rows;
  if (joins_requests && !json_.contains("sequence_batching")) {
    json_.emplace("dynamic_batching", Json::object());
  }
  const std::string text = json_.dump();
  api::Message* message = nullptr;
  Check(TRITONSERVER_MessageNewFromSerializedJson(&message, text.data(), text.size()));
  Check(TRITONBACKEND_ModelSetConfig(model_, api::kConfigFormat, OwnedMessage(message).get()));
}

std::vector<TensorInfo> Config::Read(const char* side) const {
  std::vector<TensorInfo> tensors;
  for (const Json& entry : json_.at(side)) {
    TensorInfo& tensor = tensors.emplace_back(TensorInfo{entry.at("name")});
    if (HasDType(entry)) tensor.dtype = ReadDType(entry.at("data_type").get<std::string>());
    if (!HasDims(entry)) continue;
    const Json& extents = HasReshape(entry) ? entry["reshape"].at("shape") : entry["dims"];
    tensor.shape = Shape::OfRank(max_batch_size() > 0 ? 1 : 0);
    for (const int64_t extent : extents) tensor.shape.Append(extent);
  }
  return tensors;
}

void Config::Write(const char* side, std::span<const TensorInfo> tensors, bool has_batch_axis,
                   bool is_by_rows) {
  Json& entries = json_.at(side);
  const bool gains_batch_axis = has_batch_axis && max_batch_size() == 0;
  for (const TensorInfo& tensor : tensors) {
    const auto is_own = [&](const Json& entry) { return entry.at("name") == tensor.name; };
    auto entry = std::find_if(entries.begin(), entries.end(), is_own);
    if (entry == entries.end()) entry = entries.insert(entry, Json{{"name", tensor.name}});
    (*entry)["data_type"] = ConfigNameOf(tensor.dtype);
    if (HasDims(*entry) && !gains_batch_axis) continue;

    const int first = has_batch_axis && tensor.shape.rank() > 0 ? 1 : 0;
    std::vector<int64_t> dims(tensor.shape.begin() + first, tensor.shape.end());
    // Triton has no scalars and no extents of 0.
    if (dims.empty() && has_batch_axis && is_by_rows)
      (*entry)["reshape"] = {{"shape", Json::array()}};
    if (dims.empty()) dims = {1};
    std::ranges::replace(dims, 0, kUnknownExtent);
    (*entry)["dims"] = dims;
  }
}

int64_t Config::default_max_batch_size() const {
  api::Backend* backend = nullptr;
  api::Message* settings = nullptr;
  Check(TRITONBACKEND_ModelBackend(model_, &backend));
  Check(TRITONBACKEND_BackendConfig(backend, &settings));
  constexpr const char* kKey = "default-max-batch-size";
  return ParseCount<int>(kKey, ParseMessage(settings).at("cmdline").at(kKey).get<std::string>());
}

std::vector<DeviceId> DevicesOf(api::Kind kind, int gpu) {
  if (kind == api::Kind::kGpu) return {DeviceId::Gpu(gpu)};
  std::vector<DeviceId> devices(kind == api::Kind::kModel ? CountGpus() : 0);
  for (int i = 0; i < std::ssize(devices); ++i) devices[i] = DeviceId::Gpu(i);
  return devices.empty() ? std::vector{DeviceId::Cpu()} : devices;
}

}  // namespace opreg::triton
