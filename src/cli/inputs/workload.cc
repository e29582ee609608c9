#include "cli/inputs/workload.h"

#include <algorithm>
#include <optional>

#include "base/text.h"
#include "format/symbol.h"
#include "opreg/builtins.h"

namespace opreg::cli {
namespace {

bool HoldsSeveralArrays(const std::string& path) {
  return (path.ends_with(".npz") || path.ends_with(".nd")) && Exists(path) &&
         ReadSampleFile(path).arrays.size() > 1;
}

// Whether paths without a name are one sample after another, and not one input after another.
bool IsSeries(const Names& bare, const ByName<Names>& paths, const InputResolver& resolver) {
  Names open = resolver.inputs();
  std::erase_if(open, [&](const std::string& name) { return paths.contains(name); });
  const Names read = resolver.ListReadInputs();
  const auto is_read = [&](const std::string& name) { return std::ranges::count(read, name) > 0; };
  const bool signs[] = {bare.size() > open.size(), std::ranges::count_if(open, is_read) == 1,
                        std::ranges::all_of(bare, IsNamedLikePicture)};
  return std::ranges::count(signs, true) >= 2 || HoldsSeveralArrays(bare[0]);
}

SampleList ListSamples(Names arguments, const InputResolver& resolver) {
  ByName<Names> given = GroupByInput(arguments);
  ByName<Names> paths;
  if (given.contains("") && (given[""].size() == 1 || IsSeries(given[""], given, resolver))) {
    paths[""] = given[""];
    std::erase_if(arguments, [](const std::string& argument) {
      return argument.find('=') == std::string::npos || Exists(argument);
    });
  }
  for (const auto& [name, path] : resolver.Assign(arguments, Exists)) paths[name] = {path};
  return SampleList(paths);
}

// Declares the shapes of a sample's inputs, and adds a source for each other input that has one.
void DeclareShapes(ByName<Source>& sources, const Signature& signature, InputResolver& resolver) {
  const bool has_files = !sources.empty();
  for (const auto& [name, source] : sources) {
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
  if (!has_files && !resolver.GuessOnlyInput()) {
    for (const auto& [name, shape] : resolver.SuggestShapes()) resolver.SetShape(name, shape);
  }
  for (const std::string& name : signature.List(Variable::kInput)) {
    const bool is_in_file = !has_files && resolver.variable(name).shape.is_known();
    if (is_in_file || resolver.has_given_shape(name)) sources.emplace(name, Source{});
  }
}

void DeclareBatch(int64_t batch, const ByName<Source>& sources, InputResolver& resolver) {
  bool has_batch = false;
  for (const auto& [name, source] : sources) {
    const Shape shape = resolver.variable(name).shape;
    const bool fits = shape.rank() > (source.image ? 3 : 0) && (shape[0] == 1 || shape[0] == batch);
    Require(fits || source.file.empty(), "--batch needs inputs whose first extent is 1, but ",
            Quoted(name), " has shape ", shape);
    if (fits) resolver.SetShape(name, shape.With(0, batch));
    has_batch = has_batch || fits;
  }
  Require(has_batch || sources.empty(), "--batch needs an input whose first extent is 1");
}

// The signature with the shapes of the first sample that fits. Fills in the samples of `feed`.
Signature FitFirstSample(const Signature& blank, const WorkloadOptions& options,
                         const Snapshot& registry, Feed& feed) {
  constexpr int kMostMisfits = 8;  // After so many, it is the model or an option that is wrong.
  int misfits = 0;
  for (int64_t sample = 0;; ++sample) {
    Signature signature = blank;
    InputResolver resolver(signature, options.model, registry);
    if (sample == 0) {
      feed.samples = ListSamples(options.inputs, resolver);
      feed.positions = resolver.inputs();
    }
    try {
      feed.first = AssignToInputs(feed.samples.Read(sample), feed.positions);
      ++misfits;
      DeclareShapes(feed.first, signature, resolver);
      if (options.batch) DeclareBatch(*options.batch, feed.first, resolver);
      if (feed.samples.is_series()) signature.Infer();
      return signature;
    } catch (const Error& error) {
      if (!feed.samples.is_series()) throw;
      feed.failures.push_back({feed.samples.file(sample), error.what()});
      if (sample + 1 < feed.samples.size() && misfits < kMostMisfits) continue;
      Fail("no sample can be used: ", feed.failures[0].error);
    }
  }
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

// For the inputs that the model still has, in the dtypes that it has settled on.
std::vector<Feed::Slot> ListSlots(const Workload& workload, const Signature& signature,
                                  const NameSet& kept_shapes, const WorkloadOptions& options) {
  const ByName<InputUse> uses = FindInputUses(workload.graph);
  const auto is_read = [&](const std::string& name) {
    return signature.variables().at(name).is_read;
  };
  const int64_t read_inputs = std::ranges::count_if(signature.List(Variable::kInput), is_read);
  std::vector<Feed::Slot> slots;
  for (const TensorInfo& info : workload.model.inputs()) {
    const auto source = workload.feed.first.find(info.name);
    if (source == workload.feed.first.end()) continue;
    const Shape& shape = signature.graph().values[signature.variables().at(info.name).id].shape;
    const InputUse use = uses.contains(info.name) ? uses.at(info.name) : InputUse();
    // Kernels skip zeros, so those would flatter the timing. But a recurrent state starts as zeros,
    // and an integer may be an index into anything.
    const bool may_be_state = read_inputs > 1 && shape.rank() < 4;
    const bool is_random = options.draws_all || use.kind != InputUse::kNumbers ||
                           (IsFloat(info.dtype) && !may_be_state);
    const Feed::Filling filling = !source->second.file.empty()          ? Feed::kFiles
                                  : options.inputs.empty() && is_random ? Feed::kRandom
                                                                        : Feed::kZeros;
    slots.push_back(
        {{shape, info.dtype, nullptr, info.name}, filling, kept_shapes.contains(info.name), use});
  }
  return slots;
}

// The inputs whose shapes the user or the parameter file has fixed.
NameSet ListKeptShapes(Signature signature, const ModelOptions& options, const Snapshot& registry) {
  const InputResolver resolver(signature, options, registry);
  NameSet names;
  for (const auto& [name, variable] : signature.variables()) {
    if (resolver.has_given_shape(name) || resolver.variable(name).constant) names.insert(name);
  }
  return names;
}

}  // namespace

Workload LoadWorkload(const WorkloadOptions& options, std::vector<DeviceId> devices) {
  const ModelFiles files = FindModelBefore(options.model.name, options.inputs);
  const Snapshot registry = RegisterBuiltins().snapshot();
  const std::string symbol = ReadFile(files.symbol);
  Graph whole;
  Parameters parameters;
  WithContext([&] { return Str(Quoted(files.symbol), " with ", Quoted(files.params)); },
              [&] {
                whole = ReadSymbolLeniently(symbol, registry);
                parameters = ReadParameters(ReadFile(files.params));
              });
  const Signature blank(whole, parameters, options.model.outputs, registry);
  Feed feed;
  feed.image = options.image;
  feed.batch = options.batch;
  Signature signature = FitFirstSample(blank, options, registry, feed);
  const NameSet kept_shapes = ListKeptShapes(blank, options.model, registry);
  Graph inferred = signature.Infer();
  const std::vector<Head> heads = FindHeads(inferred, whole);
  const Names causes = Withhold(signature, inferred, feed.first, !options.model.outputs.empty());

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
    Value& value = graph.values[id];
    if (signature.variables().at(value.name).role != Variable::kInput) continue;
    const bool varies = feed.samples.is_series() && feed.first.contains(value.name);
    if (varies) value.shape = Shape::Unknown();
    load.inputs.push_back({value.name, value.shape, value.dtype});
  }

  Workload workload{files, Model::FromGraph(graph, {}, load), std::move(feed), std::move(inferred)};
  workload.feed.slots = ListSlots(workload, signature, kept_shapes, options);
  workload.output_numbers = computed;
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

Request ReadFirstRequest(RequestReader& reader) {
  std::optional<Request> request = reader.Next();
  if (!request) Fail("no sample can be used: ", reader.failures().at(0).error);
  return std::move(*request);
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
