#include "opreg/quantize.h"

#include <algorithm>
#include <chrono>

#include "base/c_boundary.h"
#include "base/elements.h"
#include "base/float_mode.h"
#include "base/text.h"
#include "format/array_file.h"
#include "format/model_files.h"
#include "format/symbol.h"
#include "format/symbol_writer.h"
#include "opreg/builtins.h"
#include "quantize/search.h"
#include "runtime/signature.h"

namespace opreg {
namespace quantize {
namespace {

std::string WriteWeights(const Graph& graph, const Snapshot& registry) {
  const Parameters none;
  const Signature signature(graph, none, {}, registry);
  std::vector<Value> arrays;
  for (const auto& [name, variable] : signature.variables()) {
    if (!variable.value.constant) continue;
    arrays.emplace_back(variable.value).name = (variable.is_auxiliary ? "aux:" : "arg:") + name;
  }
  return WriteArrayFile(arrays, graph.numpy_shapes);
}

// Empty unless the tensor has rows of scores.
std::vector<int64_t> TopClasses(const Tensor& tensor) {
  const Shape& shape = tensor.shape();
  if (shape.rank() < 2 || shape.rank() > 3 || shape.back() < 2) return {};
  std::vector<double> scores(shape.size());
  ConvertElements(tensor.data(), tensor.dtype(), scores.data(), DType::kFloat64, shape.size());
  std::vector<int64_t> classes;
  for (auto row = scores.begin(); row != scores.end(); row += shape.back()) {
    classes.push_back(std::max_element(row, row + shape.back()) - row);
  }
  return classes;
}

std::optional<double> Agreement(const Model& before, const Model& after, const Samples& samples,
                                const QuantizeOptions& options) {
  double rows = 0;
  double equal = 0;
  for (int64_t index = 0; index < samples.size(); ++index) {
    options.progress("Comparing", index, samples.size());
    const std::vector<int64_t> expected = TopClasses(samples.Run(before, index).at(0));
    const std::vector<int64_t> found = TopClasses(samples.Run(after, index).at(0));
    if (expected.empty() || expected.size() != found.size()) return std::nullopt;
    rows += static_cast<double>(expected.size());
    for (size_t i = 0; i < found.size(); ++i) equal += expected[i] == found[i] ? 1 : 0;
  }
  return equal / rows;
}

QuantizeReport::Costs CostsOf(const Model& model, size_t file_bytes, const Samples& samples) {
  using Clock = std::chrono::steady_clock;
  constexpr int kRuns = 5;
  Clock::duration best = Clock::duration::max();
  for (int run = 0; run < kRuns; ++run) {
    const Clock::time_point start = Clock::now();
    samples.Run(model, 0);
    best = std::min(best, Clock::now() - start);
  }
  return {static_cast<int64_t>(file_bytes),
          model.DescribePlan(samples.Describe(model, 0)).shared_bytes,
          std::chrono::duration<double>(best).count()};
}

// A model as it was read.
struct Original {
  static Original Read(const ModelFiles& files, const Snapshot& registry) {
    const std::string symbol = ReadFile(files.symbol);
    const std::string arrays = ReadFile(files.params);
    return WithContext([&] { return Str(Quoted(files.symbol), " with ", Quoted(files.params)); },
                       [&]() -> Original {
                         return {ReadSymbolLeniently(symbol, registry), ReadParameters(arrays),
                                 symbol.size() + arrays.size()};
                       });
  }

  Graph graph;
  Parameters parameters;
  size_t file_bytes;
};

void RequireCandidates(const Layers& layers) {
  if (!layers.candidates.empty()) return;
  const char* problem = "the model has nothing to quantise: ";
  Require(!layers.refused.empty(), problem, "it has no Convolution or FullyConnected node");
  Fail(problem, "layer ", Quoted(layers.refused[0].name), " stays in float32, because ",
       layers.refused[0].reason, layers.refused.size() > 1 ? ", and so do all others" : "");
}

QuantizeReport QuantizeFiles(const ModelFiles& source, std::span<const Sample> given,
                             const ModelFiles& target, const QuantizeOptions& options) {
  const Snapshot registry = RegisterBuiltins().snapshot();
  const Original original = Original::Read(source, registry);
  Signature signature(original.graph, original.parameters, options.outputs, registry);
  RequireSupported(signature.graph(), registry);
  const Names missing = signature.List(Variable::kMissingWeight);
  Require(missing.empty(), "these weights are not in the parameter file: ", FirstFew(missing));
  const Model before = Model::FromGraph(signature.graph(), {});
  const Samples samples(given, options.sample_names, before, signature.List(Variable::kLabel));
  QuantizeReport report;
  report.symbol_file = target.symbol;
  report.parameter_file = target.params;
  report.samples = samples.size();
  report.held_out = samples.size() - std::ssize(samples.calibration_set());
  report.before = CostsOf(before, original.file_bytes, samples);

  const Network network(signature, samples.Describe(before, 0), registry);
  const Layers layers = FindLayers(network, options.keep_float);
  RequireCandidates(layers);
  const Choice choice = Search(network, layers.candidates, samples, options);
  report.int8_layers = std::ssize(choice.int8_layers);
  for (const Layer* layer : choice.harmful_layers) {
    report.float_layers.push_back({layer->name, "int8 hurts"});
  }
  std::ranges::copy(layers.refused, std::back_inserter(report.float_layers));
  report.has_dynamic_ranges = std::ranges::any_of(choice.int8_layers, &Layer::is_dynamic);
  report.error = choice.error;

  const std::string symbol = WriteSymbol(choice.graph);
  const std::string arrays = WriteWeights(choice.graph, registry);
  const Model after = Model::FromMemory(symbol, arrays);  // So the report is of what is written.
  if (!network.follows_choice[network.graph.outputs[0]]) {
    report.agreement = Agreement(before, after, samples, options);
  }
  report.after = CostsOf(after, symbol.size() + arrays.size(), samples);
  WriteModel(target, symbol, arrays);
  return report;
}

}  // namespace
}  // namespace quantize

QuantizeReport QuantizeModel(const std::filesystem::path& model, std::span<const Sample> samples,
                             const std::filesystem::path& prefix, const QuantizeOptions& options) {
  const KeepErrno keep;
  const ScopedFloatMode mode;
  CheckStructSize(options);
  Require(options.tolerance > 0, "the tolerance must be above 0, but is ", options.tolerance);
  const ModelFiles source = FindModel({model, std::nullopt, options.parameters});
  Require(!source.params.empty(), "there is no parameter file beside ", Quoted(source.symbol),
          ": expected PREFIX-EPOCH.params");
  QuantizeOptions complete = options;
  if (!complete.progress) complete.progress = [](std::string_view, int64_t, int64_t) {};
  return quantize::QuantizeFiles(source, samples, NameNewModel(prefix, source), complete);
}

}  // namespace opreg
