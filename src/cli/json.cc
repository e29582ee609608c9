#include "cli/json.h"

#include <nlohmann/json.hpp>

namespace opreg::cli {
namespace {

using Tree = nlohmann::ordered_json;

std::string Dump(const Tree& tree) {
  return tree.dump(2, ' ', false, Tree::error_handler_t::replace) + "\n";
}

template <typename T>
Tree If(bool is_known, const T& value) {
  return is_known ? Tree(value) : Tree();
}

template <typename T>
Tree OrNull(const std::optional<T>& value) {
  return value ? Tree(*value) : Tree();
}

template <typename Range, typename Convert>
Tree Each(const Range& items, const Convert& convert) {
  Tree array = Tree::array();
  for (const auto& item : items) array.push_back(convert(item));
  return array;
}

Tree ValueTree(const Value& value) {
  const auto extent = [](int64_t count) { return If(count != kUnknownExtent, count); };
  return {{"name", value.name},
          {"shape", If(value.shape.has_rank(), Each(value.shape, extent))},
          {"dtype", If(value.dtype != DType::kUnknown, Str(value.dtype))}};
}

Tree FilesTree(const ModelFiles& files) {
  return {{"symbol", files.symbol}, {"params", If(!files.params.empty(), files.params)}};
}

Tree InputTree(const Input& input) {
  Tree tree = ValueTree(input.value);
  tree["file"] = If(!input.file.empty(), input.file);
  tree["random"] = input.is_random;
  return tree;
}

Tree PredictionTree(const Prediction& prediction) {
  return {{"class", prediction.index},
          {"score", prediction.score},
          {"probability", OrNull(prediction.probability)},
          {"label", OrNull(prediction.label)}};
}

Tree DetectionTree(const Detection& detection) {
  return {{"class", OrNull(detection.id)},
          {"score", detection.score},
          {"box", detection.box},
          {"picture_box", OrNull(detection.picture_box)},
          {"label", OrNull(detection.label)}};
}

Tree OutputTree(const OutputSummary& output) {
  Tree tree = ValueTree(output.value);
  tree.update(
      {{"min", output.min},
       {"mean", output.mean},
       {"max", output.max},
       {"first", output.first},
       {"top", Each(output.top, [](const auto& item) { return Each(item, PredictionTree); })}});
  const auto boxes = [](const auto& item) { return Each(item, DetectionTree); };
  tree["detections"] = output.detections ? Each(*output.detections, boxes) : Tree();
  return tree;
}

Tree ResultTree(const SampleResult& result) {
  return {{"file", If(!result.file.empty(), result.file)},
          {"outputs", Each(result.outputs, OutputTree)},
          {"saved", result.saved},
          {"drawing", If(!result.drawing.empty(), result.drawing)}};
}

Tree FailureTree(const FailedSample& failure) {
  return {{"file", failure.file}, {"error", failure.error}};
}

Tree DifferenceTree(const std::string& name, const Difference& difference) {
  Tree tree = ValueTree(difference.ours);
  const Tree theirs = ValueTree(difference.theirs);
  tree.update({{"name", name},
               {"reference_shape", theirs["shape"]},
               {"reference_dtype", theirs["dtype"]},
               {"verdict", WordFor(difference.verdict)},
               {"error", difference.error},
               {"max_error", difference.max_error},
               {"rms_error", difference.rms_error},
               {"remark", If(!difference.remark.empty(), difference.remark)}});
  return tree;
}

Tree CostsTree(const Comparison::Costs& costs) {
  return {{"name", costs.name},
          {"startup_ms", 1000 * costs.startup_seconds},
          {"median_ms", 1000 * costs.timing.median_seconds},
          {"p99_ms", 1000 * costs.timing.p99_seconds},
          {"requests", costs.timing.requests},
          {"memory_bytes", costs.memory.resident_bytes},
          {"peak_memory_bytes", costs.memory.peak_bytes}};
}

Tree WithCost(Tree tree, const ProfileReport::Cost& cost, const std::optional<Peak>& peak) {
  tree.update(
      {{"ms", 1000 * cost.seconds},
       {"flops", cost.flops},
       {"gflops_per_second", cost.flops_per_second() / 1e9},
       {"share_of_peak", peak ? Tree(cost.flops_per_second() / peak->flops_per_second) : Tree()}});
  return tree;
}

Tree StepTree(const ProfileReport::Step& step, const std::optional<Peak>& peak) {
  const auto extents = [](const Shape& shape) { return Each(shape, std::identity()); };
  return WithCost({{"index", step.index},
                   {"node", step.node},
                   {"operator", step.op},
                   {"kernel", step.kernel},
                   {"inputs", Each(step.inputs, extents)},
                   {"outputs", Each(step.outputs, extents)}},
                  step.cost, peak);
}

Tree ProvenanceTree(const Provenance& provenance) {
  return {{"level", provenance.level},
          {"file", provenance.where.file},
          {"line", provenance.where.line},
          {"group", If(!provenance.group.empty(), provenance.group)},
          {"plugin", If(!provenance.plugin.empty(), provenance.plugin)}};
}

Tree OpTree(const OpReference& op) {
  const auto parameter = [](const Argument& argument) -> Tree {
    return {
        {"name", argument.name}, {"type", argument.type}, {"description", argument.description}};
  };
  const auto kernel = [](const OpReference::Implementation& kernel) -> Tree {
    return {{"device", kernel.device},
            {"name", kernel.name},
            {"lowered_to", If(!kernel.lowered_to.empty(), kernel.lowered_to)},
            {"provenance", ProvenanceTree(kernel.provenance)}};
  };
  Tree attributes = Tree::object();
  for (const auto& [key, settings] : op.attributes)
    attributes[key] = Each(settings, ProvenanceTree);
  return {{"name", op.name},
          {"aliases", op.aliases},
          {"description", op.description},
          {"inputs", op.inputs},
          {"parameters", Each(op.parameters, parameter)},
          {"kernels", Each(op.kernels, kernel)},
          {"attributes", attributes}};
}

}  // namespace

std::string ToJson(const RunReport& report) {
  const Timing& timing = report.timing;
  const auto left_out = [](const LeftOut& output) {
    return Tree{{"name", output.name}, {"depends_on", output.depends_on}};
  };
  return Dump({{"files", FilesTree(report.files)},
               {"inputs", Each(report.inputs, InputTree)},
               {"outputs", Each(report.results.at(0).outputs, OutputTree)},
               {"results", Each(report.results, ResultTree)},
               {"failures", Each(report.failures, FailureTree)},
               {"left_out", Each(report.left_out, left_out)},
               {"startup_ms", 1000 * report.startup_seconds},
               {"devices", report.devices},
               {"threads", report.threads},
               {"threads_per_request", report.threads_per_request},
               {"median_ms", 1000 * timing.median_seconds},
               {"p99_ms", 1000 * timing.p99_seconds},
               {"requests", timing.requests},
               {"requests_per_second", timing.requests / timing.seconds}});
}

std::string ToJson(const Comparison& comparison) {
  Tree outputs = Tree::array();
  for (size_t i = 0; i < comparison.outputs.size(); ++i) {
    outputs.push_back(DifferenceTree(comparison.output_names[i], comparison.outputs[i]));
  }
  Tree layer;
  if (const auto& found = comparison.divergence) {
    layer = DifferenceTree(found->node, found->difference);
    layer.update({{"operator", found->op},
                  {"input_error", found->input_error},
                  {"unchecked", found->unchecked}});
  }
  const auto& costs = comparison.costs;
  return Dump({{"verdict", WordFor(comparison.verdict)},
               {"reasons", comparison.reasons},
               {"files", FilesTree(comparison.files)},
               {"inputs", Each(comparison.inputs, InputTree)},
               {"against", comparison.reference.name},
               {"requests", comparison.requests},
               {"failures", Each(comparison.failures, FailureTree)},
               {"tolerance", comparison.tolerance.limit},
               {"measure", comparison.tolerance.measure == Tolerance::kMax ? "max" : "rms"},
               {"outputs", outputs},
               {"first_diverging_layer", layer},
               {"agrees_unfused", OrNull(comparison.agrees_unfused)},
               {"notes", comparison.notes},
               {"threads", comparison.threads},
               {"opreg", CostsTree(costs.at(0))},
               {"reference", costs.size() > 1 ? CostsTree(costs[1]) : Tree()}});
}

std::string ToJson(const Quantization& quantization) {
  const QuantizeReport& report = quantization.report;
  const auto layer = [](const FloatLayer& of) {
    return Tree{{"name", of.name}, {"reason", of.reason}};
  };
  const auto costs = [](const QuantizeReport::Costs& of) {
    return Tree{{"file_bytes", of.file_bytes},
                {"weight_bytes", of.weight_bytes},
                {"latency_ms", 1000 * of.seconds}};
  };
  return Dump({{"files", FilesTree(quantization.files)},
               {"written", FilesTree({report.symbol_file, report.parameter_file})},
               {"samples", report.samples},
               {"held_out", report.held_out},
               {"skipped", quantization.skipped},
               {"int8_layers", report.int8_layers},
               {"float_layers", Each(report.float_layers, layer)},
               {"dynamic_ranges", report.has_dynamic_ranges},
               {"error", report.error},
               {"agreement", OrNull(report.agreement)},
               {"before", costs(report.before)},
               {"after", costs(report.after)}});
}

std::string ToJson(const ProfileReport& report) {
  const std::optional<Peak>& peak = report.peak;
  const auto kernel = [&](const ProfileReport::KernelTotal& total) {
    return WithCost({{"operator", total.op}, {"kernel", total.kernel}, {"steps", total.cost.steps}},
                    total.cost, peak);
  };
  return Dump(
      {{"files", FilesTree(report.files)},
       {"inputs", Each(report.inputs, InputTree)},
       {"device", Str(report.device)},
       {"instruction_set", peak ? Tree(peak->instruction_set) : Tree()},
       {"threads", report.threads},
       {"bfloat16_steps", report.bfloat16_steps},
       {"peak_gflops_per_second", peak ? Tree(peak->flops_per_second / 1e9) : Tree()},
       {"requests", report.timing.requests},
       {"median_ms", 1000 * report.timing.median_seconds},
       {"steps", Each(report.steps, [&](const auto& step) { return StepTree(step, peak); })},
       {"kernels", Each(report.kernels, kernel)},
       {"total", WithCost({{"steps", report.total.steps}}, report.total, peak)}});
}

std::string ToTrace(const ProfileReport& report) {
  Tree events = Tree::array();
  double start = 0;
  for (const ProfileReport::Step& step : report.steps) {
    const double microseconds = 1e6 * step.cost.seconds;
    events.push_back({{"name", step.node},
                      {"cat", step.op},
                      {"ph", "X"},
                      {"ts", start},
                      {"dur", microseconds},
                      {"pid", 1},
                      {"tid", 1},
                      {"args", StepTree(step, report.peak)}});
    start += microseconds;
  }
  return Dump({{"traceEvents", events}});
}

std::string ToJson(const Inspection& inspection) {
  const auto count = [&](const Inspection::Operator& op) -> Tree {
    return {{"name", op.name},
            {"nodes", op.nodes},
            {"flops", If(inspection.flops.has_value(), op.flops)},
            {"registered", op.is_registered}};
  };
  Tree plan;
  if (const auto& footprint = inspection.footprint) {
    plan = {{"steps", footprint->steps},
            {"shared_bytes", footprint->shared_bytes},
            {"bytes_per_predictor", footprint->session_bytes}};
    if (footprint->host_nodes) plan["host_nodes"] = *footprint->host_nodes;
  }
  return Dump({{"files", FilesTree(inspection.files)},
               {"inputs", Each(inspection.inputs, ValueTree)},
               {"shape_guessed", inspection.is_shape_guessed},
               {"labels", Each(inspection.labels, ValueTree)},
               {"outputs", Each(inspection.outputs, ValueTree)},
               {"operators", Each(inspection.operators, count)},
               {"parameters", inspection.parameters},
               {"parameter_bytes", inspection.parameter_bytes},
               {"flops", OrNull(inspection.flops)},
               {"plan", plan},
               {"missing_weights", inspection.missing_weights},
               {"unused_arrays", inspection.unused_arrays},
               {"problems", inspection.problems}});
}

std::string ToJson(const OpReference& op) { return Dump(OpTree(op)); }

std::string ToJson(const std::vector<OpReference>& ops) { return Dump(Each(ops, OpTree)); }

std::string ErrorToJson(const std::string& message) { return Dump({{"error", message}}); }

}  // namespace opreg::cli
