#include "cli/workload.h"

#include <random>

#include "base/elements.h"
#include "base/text.h"
#include "format/file_kind.h"
#include "format/npy.h"
#include "opreg/builtins.h"

namespace opreg::cli {
namespace {

using Source = Workload::Source;

Source ReadSource(const std::string& file) {
  const std::string bytes = ReadFile(file);
  return WithContext([&] { return Quoted(file); },
                     [&]() -> Source {
                       if (bytes.starts_with(kNpyMagic)) return {file, ReadNpy(bytes), {}};
                       if (IsPicture(bytes)) return {file, {}, Image(bytes)};
                       Fail("expected JPEG, PNG, BMP or .npy, but found ", RecognizeFile(bytes));
                     });
}

// Reads the inputs, and gives the outline their shapes.
ByName<Source> ReadSources(const Names& arguments, Outline& outline) {
  ByName<Source> sources;
  for (const auto& [name, file] : outline.Assign(arguments, Exists)) {
    const Source& source = sources[name] = ReadSource(file);
    if (source.array && !outline.has_given_shape(name)) outline.SetShape(name, source.array->shape);
  }
  for (const auto& [name, source] : sources) {
    if (source.image && !outline.has_given_shape(name)) {
      Require(outline.GuessPictureShape(name, source.image->size()), "input ", Quoted(name),
              " accepts no usual shape of a picture; give one with --size or --shape");
    }
  }
  if (arguments.empty()) outline.GuessOnlyInput();
  Names absent = outline.missing_weights();
  for (const std::string& name : outline.inputs()) {
    if (outline.has_given_shape(name) ||
        (arguments.empty() && outline.variable(name).shape.is_known())) {
      sources.emplace(name, Source{});
    } else {
      absent.push_back(name);
    }
  }
  if (!outline.RunsWithout(absent)) {
    Require(outline.missing_weights().empty(),
            "these weights are not in the parameter file: ", Join(outline.missing_weights()));
    Fail("input ", Quoted(absent[0]), " has no value: give ", absent[0], "=FILE, or --shape ",
         absent[0], "=EXTENTS to have one made up");
  }
  outline.InferShapes();
  return sources;
}

// In the shape and dtype of `variable`. Zeros if the source has no file.
std::string MakeElements(const Source& source, const Value& variable, ImageOptions options) {
  const int64_t count = variable.shape.size();
  std::string bytes(variable.bytes(), '\0');
  if (source.array) {
    const Value& array = *source.array;
    Require(array.shape.size() == count, "the array has shape ", array.shape,
            ", which cannot be read as ", variable.shape);
    ConvertElements(array.constant->bytes.data(), array.dtype, bytes.data(), variable.dtype, count);
  } else if (source.image) {
    options.raw = options.raw || !IsFloat(variable.dtype);
    ConvertElements(source.image->ToTensor(variable.shape, options).data(), DType::kFloat32,
                    bytes.data(), variable.dtype, count);
  }
  return bytes;
}

// From -1 to 1, the same at every run. As indices they are all 0, so no table is too short.
std::string MakeRandomElements(const Value& variable) {
  std::mt19937 random(1);
  std::vector<float> numbers(variable.shape.size());
  for (float& x : numbers) x = (static_cast<float>(random() >> 9) + 0.5F) * 0x1p-22F - 1;
  std::string bytes(variable.bytes(), '\0');
  ConvertElements(numbers.data(), DType::kFloat32, bytes.data(), variable.dtype,
                  variable.shape.size());
  return bytes;
}

}  // namespace

Workload::Workload(const WorkloadOptions& options)
    : options_(options), files_(FindModel(options.model.name)) {
  Require(!files_.params.empty(), "there is no parameter file beside ", Quoted(files_.symbol),
          ": expected PREFIX-EPOCH.params, or give --params");
  const std::string symbol = ReadFile(files_.symbol);
  model_ = WithContext([&] { return Str(Quoted(files_.symbol), " with ", Quoted(files_.params)); },
                       [&] { return LoadedModel::Load(symbol, ReadFile(files_.params)); });
  const Snapshot registry = RegisterBuiltins().snapshot();
  const Graph whole = model_->ReadGraph(registry);
  outline_ = std::make_unique<Outline>(whole, model_->parameters(), options.model, registry);
  sources_ = ReadSources(options.inputs, *outline_);
  heads_ = FindHeads(outline_->graph(), whole);
}

PlanRequest Workload::MakeRequest(DeviceId device) const {
  PlanRequest request = outline_->MakeRequest();
  request.device = device.is_gpu() ? DeviceType::kGpu : DeviceType::kCpu;
  request.gpu_index = device.index();
  request.allow_tf32 = options_.allow_tf32;
  return request;
}

std::vector<Input> Workload::MakeInputs(const Plan& plan) const {
  std::vector<Input> inputs;
  for (const auto& entry : sources_) {
    const Value& variable = plan.variables().at(entry.first).value;
    // Kernels skip zeros, so those would flatter the timing. But a recurrent state starts as zeros.
    const bool may_be_state = sources_.size() > 1 && variable.shape.rank() < 4;
    if (options_.inputs.empty() && IsFloat(variable.dtype) && !may_be_state) {
      inputs.push_back({variable, "", true, MakeRandomElements(variable)});
      continue;
    }
    inputs.push_back(
        {variable, entry.second.file, false,
         WithContext([&] { return "input " + Quoted(entry.first); },
                     [&] { return MakeElements(entry.second, variable, options_.image); })});
  }
  return inputs;
}

void SetInputs(Executor& executor, const std::vector<Input>& inputs) {
  for (const Input& input : inputs) {
    executor.SetInput(input.value.name, input.elements.data(), input.value.shape.size());
  }
}

Rows DescribeWorkload(const ModelFiles& files, const std::vector<Input>& inputs) {
  Rows rows = {{"Model", Str(files.symbol, ", ", files.params)}};
  for (const Input& input : inputs) {
    const char* filling = input.is_random ? "random" : "zeros";
    rows.push_back({"Input", Str(input.value.name, "  ", input.value.shape, "  ", input.value.dtype,
                                 "  ", input.file.empty() ? filling : "from " + input.file)});
  }
  return rows;
}

}  // namespace opreg::cli
