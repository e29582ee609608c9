#include "cli/inspect.h"

#include <algorithm>
#include <set>

#include "base/text.h"
#include "base/threads.h"
#include "cli/display.h"
#include "format/symbol.h"
#include "opreg/builtins.h"
#include "opreg/op_traits.h"
#include "runtime/gpus.h"

namespace opreg::cli {
namespace {

constexpr size_t kMostNamed = 8;

std::string FirstFew(const Names& names) {
  Names quoted;
  for (size_t i = 0; i < std::min(kMostNamed, names.size()); ++i)
    quoted.push_back(Quoted(names[i]));
  if (names.size() <= kMostNamed) return Join(quoted);
  return Str(Join(quoted), " and ", names.size() - kMostNamed, " more");
}

// Returns whether `body` succeeds. If it does not, that is one more problem.
bool Attempt(Inspection& report, FunctionRef<void()> body) {
  try {
    body();
    return true;
  } catch (const Error& error) {
    report.problems.emplace_back(error.what());
    return false;
  }
}

// A file of no arrays: the magic number, a reserved word, and two counts of 0.
Parameters NoParameters() { return Parameters(std::string("\x12\x01") + std::string(30, '\0')); }

// The nodes of a graph and of its subgraphs, by operator.
struct Census {
  void Count(const Graph& graph) {
    for (const Node& node : graph.nodes) {
      const NodeAttrs& attrs = *node.attrs;
      const auto* refusal = std::any_cast<UnsupportedNode>(&attrs.parsed);
      const std::string& name = refusal != nullptr ? refusal->op : attrs.op->name;
      Inspection::Operator& entry = operators[name];
      entry.name = name;
      ++entry.nodes;
      if (refusal != nullptr) {
        entry.is_registered = !refusal->reason.empty();
        refused[{name, refusal->reason}].push_back(attrs.name);
      }
      for (const auto& subgraph : attrs.subgraphs) Count(*subgraph);
    }
  }

  ByName<Inspection::Operator> operators;
  std::map<std::pair<std::string, std::string>, Names> refused;  // Nodes, by operator and reason.
};

void ReportRefusals(const Census& census, const Snapshot& registry, Inspection& report) {
  const std::vector<std::string_view> known = registry.ListNames();
  for (const auto& [cause, nodes] : census.refused) {
    const auto& [op, reason] = cause;
    const std::string where = Str("node ", Quoted(nodes[0]),
                                  nodes.size() > 1 ? Str(" and ", nodes.size() - 1, " more") : "");
    report.problems.push_back(reason.empty()
                                  ? Str("operator ", Quoted(op), " is not registered",
                                        Suggestion(op, known), ", in ", where)
                                  : Str("operator ", Quoted(op), " refuses ", where, ": ", reason));
  }
}

// Leaves out the nodes that depend on weights alone, which are computed once, ahead of time, and
// those whose shapes depend on the data.
double AddFlops(const Graph& graph, const Snapshot& registry, Census& census) {
  std::vector<bool> is_fixed(graph.values.size());
  for (const ValueId id : graph.variables) is_fixed[id] = graph.values[id].constant != nullptr;
  const auto has_shapes = [&](const std::vector<ValueId>& ids) {
    return std::all_of(ids.begin(), ids.end(),
                       [&](ValueId id) { return graph.values[id].shape.is_known(); });
  };
  double total = 0;
  for (const Node& node : graph.nodes) {
    if (std::all_of(node.inputs.begin(), node.inputs.end(),
                    [&](ValueId id) { return is_fixed[id]; })) {
      for (const ValueId id : node.outputs) is_fixed[id] = true;
      continue;
    }
    if (!has_shapes(node.inputs) || !has_shapes(node.outputs)) continue;
    const double flops = CountFlops(registry, {graph, node});
    census.operators[node.attrs->op->name].flops += flops;
    total += flops;
  }
  return total;
}

Inspection::Footprint MeasureFootprint(const Plan& plan) {
  const Program& program = plan.program();
  Inspection::Footprint footprint{.steps = std::ssize(program.steps()),
                                  .session_bytes = program.arena_bytes() +
                                                   program.gpu_arena_bytes() +
                                                   ThreadLimit() * program.lane_scratch_bytes()};
  const std::vector<const Constant*> constants = program.ListConstants();
  for (const Constant* constant : std::set(constants.begin(), constants.end())) {
    footprint.shared_bytes += constant->bytes.size();
  }
  for (const std::string& name : plan.input_names()) {
    footprint.session_bytes += plan.variables().at(name).value.bytes();
  }
  return footprint;
}

ByName<Names> ListHostNodes(const Program& program) {
  ByName<Names> nodes;
  for (const Program::Step& step : program.steps()) {
    if (step.kernel.placement == Placement::kHost)
      nodes[step.attrs->op->name].push_back(step.attrs->name);
  }
  return nodes;
}

void ListValues(const Outline& outline, Inspection& report) {
  report.graph = outline.graph();
  for (const std::string& name : outline.inputs()) report.inputs.push_back(outline.variable(name));
  for (const std::string& name : outline.labels()) report.labels.push_back(outline.variable(name));
  for (const std::string& name : outline.OutputNames()) {
    const Value& output = report.graph.values[report.graph.outputs[report.outputs.size()]];
    report.outputs.push_back({output.shape, output.dtype, nullptr, name});
  }
  for (const ValueId id : report.graph.variables) {
    const Value& variable = report.graph.values[id];
    if (!variable.constant) continue;
    report.parameters += variable.shape.size();
    report.parameter_bytes += variable.bytes();
  }
  report.missing_weights = outline.missing_weights();
  report.unused_arrays = outline.unused_arrays();
}

// Only a plan tells the dtypes, and whether each node has a kernel.
void ReadPlan(const Plan& plan, DeviceType device, Inspection& report) {
  for (std::vector<Value>* variables : {&report.inputs, &report.labels}) {
    for (Value& variable : *variables)
      variable.dtype = plan.variables().at(variable.name).value.dtype;
  }
  for (size_t i = 0; i < report.outputs.size(); ++i) {
    report.outputs[i].shape = plan.results()[i].shape;
    report.outputs[i].dtype = plan.results()[i].dtype;
  }
  report.footprint = MeasureFootprint(plan);
  if (device == DeviceType::kGpu) report.footprint->host_nodes = ListHostNodes(plan.program());
}

bool AreKnown(const std::vector<Value>& values) {
  return std::all_of(values.begin(), values.end(),
                     [](const Value& value) { return value.shape.is_known(); });
}

std::string ValuesText(const Inspection& report) {
  Rows rows;
  const auto add = [&](const char* kind, const std::vector<Value>& values, const char* remark) {
    for (const Value& value : values) {
      rows.push_back({kind, value.name, value.shape.has_rank() ? Str(value.shape) : "?",
                      value.dtype != DType::kUnknown ? Str(value.dtype) : "?", remark});
    }
  };
  add("Input", report.inputs, report.is_shape_guessed ? "a guess; see --shape" : "");
  add("Label", report.labels, "not read");
  add("Output", report.outputs, "");
  return Table(rows);
}

std::string OperatorsText(const Inspection& report) {
  Rows rows = {{"Operator", "Nodes", report.flops ? "Arithmetic" : ""}};
  for (const Inspection::Operator& op : report.operators) {
    rows.push_back({op.name, Grouped(op.nodes), report.flops ? Scaled(op.flops, "FLOP") : "",
                    op.is_registered ? "" : "not registered"});
  }
  return Table(rows, "", "lrr");
}

std::string TotalsText(const Inspection& report) {
  Rows rows = {
      {"Parameters", Str(Grouped(report.parameters), " in ", Scaled(report.parameter_bytes, "B"))}};
  if (!report.unused_arrays.empty())
    rows.push_back({"Unused arrays", FirstFew(report.unused_arrays)});
  if (report.flops) rows.push_back({"Arithmetic", Scaled(*report.flops, "FLOP") + " per request"});
  if (const auto& footprint = report.footprint) {
    rows.push_back({"Plan", Counted(footprint->steps, "step")});
    rows.push_back({"Memory", Str(Scaled(footprint->shared_bytes, "B"), " shared, and ",
                                  Scaled(footprint->session_bytes, "B"), " per predictor")});
    if (const auto& host_nodes = footprint->host_nodes) {
      if (host_nodes->empty())
        rows.push_back({"On the host", "nothing: every step has a GPU kernel"});
      for (const auto& [op, nodes] : *host_nodes)
        rows.push_back({"On the host", Str(op, ": ", FirstFew(nodes))});
    }
  }
  return Table(rows);
}

std::string VerdictText(const Inspection& report) {
  if (report.problems.empty()) {
    if (report.footprint) return "Nothing is unsupported or missing.\n";
    return "All operators and weights are there. Give each input a shape, with --shape "
           "NAME=1,3,224,224,\nto check the rest and see the costs.\n";
  }
  std::string text = "This model cannot run:\n";
  for (const std::string& problem : report.problems) {
    text += Wrapped(problem, "    ").replace(2, 1, "-");
  }
  return text;
}

}  // namespace

Inspection Inspect(const ModelOptions& options, DeviceId device) {
  const Progress progress;
  progress.Show("Loading");
  const DeviceType type = device.is_gpu() ? DeviceType::kGpu : DeviceType::kCpu;
  if (device.is_gpu()) LoadGpuBackEnd();
  const Snapshot registry = RegisterBuiltins().snapshot();
  Inspection report;
  report.files = FindModel(options.name);
  const std::string symbol = ReadFile(report.files.symbol);
  const Graph graph = WithContext([&] { return Quoted(report.files.symbol); },
                                  [&] { return ReadSymbolLeniently(symbol, registry); });
  std::optional<Parameters> saved;
  Attempt(report, [&] {
    Require(!report.files.params.empty(), "there is no parameter file");
    saved.emplace(ReadFile(report.files.params));
  });
  const Parameters parameters = saved ? std::move(*saved) : NoParameters();

  Outline outline(graph, parameters, options, registry);
  Census census;
  census.Count(outline.graph());
  ReportRefusals(census, registry, report);
  if (const Names& missing = outline.missing_weights(); saved && !missing.empty()) {
    report.problems.push_back(Str("the parameter file lacks ",
                                  Counted(std::ssize(missing), "weight"), ": ", FirstFew(missing)));
  }
  report.is_shape_guessed =
      census.refused.empty() && outline.GuessOnlyInput() && options.size.empty();
  const bool is_consistent = Attempt(report, [&] { outline.InferShapes(); });
  ListValues(outline, report);

  if (is_consistent && census.refused.empty() && AreKnown(report.inputs)) {
    progress.Show("Compiling");
    Attempt(report, [&] {
      ReadPlan(Plan(graph, parameters, outline.MakeRequest(), {registry, type}), type, report);
      report.flops = AddFlops(report.graph, registry, census);
    });
  }
  for (const auto& [name, op] : census.operators) report.operators.push_back(op);
  std::stable_sort(report.operators.begin(), report.operators.end(),
                   [](const auto& a, const auto& b) { return a.nodes > b.nodes; });
  return report;
}

std::string ToText(const Inspection& inspection) {
  const ModelFiles& files = inspection.files;
  return Join(Names{Table({{"Symbol", files.symbol},
                           {"Weights", files.params.empty() ? "none" : files.params}}),
                    ValuesText(inspection), OperatorsText(inspection), TotalsText(inspection),
                    VerdictText(inspection)},
              "\n");
}

}  // namespace opreg::cli
