#include "cli/workload.h"

#include <algorithm>
#include <optional>
#include <random>

#include "base/elements.h"
#include "base/text.h"
#include "format/file_kind.h"
#include "format/npy.h"
#include "format/symbol.h"
#include "opreg/builtins.h"

namespace opreg::cli {
namespace {

// Where an input comes from: an array, a picture, or neither.
struct Source {
  std::string file;
  std::optional<Value> array;
  std::optional<Image> image;
};

Source ReadSource(const std::string& file) {
  const std::string bytes = ReadFile(file);
  return WithContext([&] { return Quoted(file); },
                     [&]() -> Source {
                       if (bytes.starts_with(kNpyMagic)) return {file, ReadNpy(bytes), {}};
                       if (IsPicture(bytes)) return {file, {}, Image(bytes)};
                       Fail("expected JPEG, PNG, BMP or .npy, but found ", RecognizeFile(bytes));
                     });
}

// Reads the inputs, and declares their shapes.
ByName<Source> ReadSources(const Names& arguments, const Signature& signature,
                           InputResolver& resolver) {
  ByName<Source> sources;
  for (const auto& [name, file] : resolver.Assign(arguments, Exists)) {
    const Source& source = sources[name] = ReadSource(file);
    if (source.array && !resolver.has_given_shape(name)) {
      // A weight keeps its own shape, as long as the array has as many elements.
      const Value& variable = resolver.variable(name);
      resolver.SetShape(name, variable.constant ? variable.shape : source.array->shape);
    }
  }
  for (const auto& [name, source] : sources) {
    if (source.image && !resolver.has_given_shape(name)) {
      Require(resolver.GuessPictureShape(name, source.image->size()), "input ", Quoted(name),
              " accepts no usual shape of a picture; give one with --size or --shape");
    }
  }
  if (arguments.empty()) resolver.GuessOnlyInput();
  for (const std::string& name : signature.List(Variable::kInput)) {
    const bool is_in_file = arguments.empty() && resolver.variable(name).shape.is_known();
    if (is_in_file || resolver.has_given_shape(name)) sources.emplace(name, Source{});
  }
  return sources;
}

// Cuts off the outputs that need more than `sources`, and returns what each depends on. Throws
// Error if that leaves none, or if `needs_all` and it takes any.
Names Withhold(Signature& signature, const Graph& inferred, const ByName<Source>& sources,
               bool needs_all) {
  const Names missing_weights = signature.List(Variable::kMissingWeight);
  Names absent = missing_weights;
  for (const std::string& name : signature.List(Variable::kInput)) {
    if (signature.variables().at(name).is_read && !sources.contains(name)) absent.push_back(name);
  }
  for (const std::string& name : absent) {
    // An output that stays may need its shape, and what implied that may go.
    const Shape& shape = inferred.values[signature.variables().at(name).id].shape;
    if (shape.is_known()) signature.Declare({name, shape});
  }
  const NameSet unfed(absent.begin(), absent.end());
  Names causes = signature.Withhold(needs_all, &unfed);
  const int64_t computed = std::ranges::count(causes, "");
  if (computed >= (needs_all ? std::ssize(causes) : 1)) return causes;
  Require(missing_weights.empty(),
          "these weights are not in the parameter file: ", Join(missing_weights));
  if (absent.empty()) Fail("an output depends on ", *std::ranges::max_element(causes));
  Fail("input ", Quoted(absent[0]), " has no value: give ", absent[0], "=FILE, or --shape ",
       absent[0], "=EXTENTS to have one made up");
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

// For the inputs that `model` still has, in the shapes and dtypes that it has settled on.
std::vector<Input> MakeInputs(const ByName<Source>& sources, const Model& model,
                              int64_t read_inputs, const WorkloadOptions& options) {
  std::vector<Input> inputs;
  for (const TensorInfo& info : model.inputs()) {
    const auto source = sources.find(info.name);
    if (source == sources.end()) continue;
    const Value variable = {info.shape, info.dtype, nullptr, info.name};
    // Kernels skip zeros, so those would flatter the timing. But a recurrent state starts as zeros.
    const bool may_be_state = read_inputs > 1 && variable.shape.rank() < 4;
    if (options.inputs.empty() && IsFloat(variable.dtype) && !may_be_state) {
      inputs.push_back({variable, "", true, MakeRandomElements(variable)});
      continue;
    }
    inputs.push_back(
        {variable, source->second.file, false,
         WithContext([&] { return "input " + Quoted(info.name); },
                     [&] { return MakeElements(source->second, variable, options.image); })});
  }
  return inputs;
}

}  // namespace

Workload LoadWorkload(const WorkloadOptions& options, std::vector<DeviceId> devices) {
  const ModelFiles files = FindModel(options.model.name);
  Require(!files.params.empty(), "there is no parameter file beside ", Quoted(files.symbol),
          ": expected PREFIX-EPOCH.params, or give --params");
  const Snapshot registry = RegisterBuiltins().snapshot();
  const std::string symbol = ReadFile(files.symbol);
  Graph whole;
  Parameters parameters;
  WithContext([&] { return Str(Quoted(files.symbol), " with ", Quoted(files.params)); },
              [&] {
                whole = ReadSymbolLeniently(symbol, registry);
                parameters = ReadParameters(ReadFile(files.params));
              });
  Signature signature(whole, parameters, options.model.outputs, registry);
  InputResolver resolver(signature, options.model, registry);
  const ByName<Source> sources = ReadSources(options.inputs, signature, resolver);
  const Graph inferred = signature.Infer();
  const std::vector<Head> heads = FindHeads(inferred, whole);
  const Names causes = Withhold(signature, inferred, sources, !options.model.outputs.empty());

  Graph graph = signature.graph();
  std::vector<size_t> computed;
  graph.outputs.clear();
  for (size_t i = 0; i < causes.size(); ++i) {
    if (!causes[i].empty()) continue;
    computed.push_back(i);
    graph.outputs.push_back(signature.graph().outputs[i]);
  }
  LoadOptions load{.devices = std::move(devices), .allow_tf32 = options.allow_tf32};
  if (options.precision == NameOf(DType::kBfloat16)) load.precision = DType::kBfloat16;
  if (options.precision == NameOf(DType::kFloat16)) load.precision = DType::kFloat16;
  for (const ValueId id : graph.variables) {
    const Value& value = graph.values[id];
    if (signature.variables().at(value.name).role != Variable::kInput) continue;
    load.inputs.push_back({value.name, value.shape, value.dtype});
  }

  Workload workload{files, Model::FromGraph(graph, {}, load), {}, {}, computed, {}, {}};
  workload.inputs =
      MakeInputs(sources, workload.model, std::ssize(resolver.ListReadInputs()), options);
  for (size_t i = 0; i < causes.size(); ++i) {
    if (causes[i].empty()) {
      workload.output_names.push_back(signature.outputs()[i]);
      workload.heads.push_back(heads[i]);
    } else {
      workload.left_out.push_back({signature.outputs()[i], causes[i]});
    }
  }
  return workload;
}

std::vector<TensorView> ViewsOf(const std::vector<Input>& inputs) {
  std::vector<TensorView> views(inputs.size());
  std::ranges::transform(inputs, views.begin(), &Input::view);
  return views;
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
