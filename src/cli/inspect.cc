#include "cli/inspect.h"

#include <algorithm>
#include <set>

#include "base/text.h"
#include "cli/display.h"
#include "format/symbol.h"
#include "graph/outputs.h"
#include "opreg/builtins.h"
#include "opreg/device.h"
#include "opreg/model.h"
#include "opreg/op_traits.h"

namespace opreg::cli {
namespace {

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

void ListValues(const Signature& signature, const Parameters& parameters, Inspection& report) {
  const auto list = [&](Variable::Role role, std::vector<Value>& values) {
    for (const std::string& name : signature.List(role)) {
      values.push_back(report.graph.values[signature.variables().at(name).id]);
    }
  };
  list(Variable::kInput, report.inputs);
  list(Variable::kLabel, report.labels);
  report.outputs = OutputsOf(report.graph);
  for (size_t i = 0; i < report.outputs.size(); ++i)
    report.outputs[i].name = signature.outputs()[i];
  std::set<const Value*> used;
  for (const auto& [name, variable] : signature.variables()) {
    if (variable.saved == nullptr || !used.insert(variable.saved).second) continue;
    if (!variable.saved->constant) continue;
    report.parameters += variable.saved->shape.size();
    report.parameter_bytes += variable.saved->bytes();
  }
  for (const auto& [name, array] : parameters) {
    if (!used.contains(&array)) report.unused_arrays.push_back(name);
  }
}

// Only a plan tells whether each node has a kernel. Missing weights are compiled as inputs.
void DescribePlan(const Signature& signature, DeviceId device, Inspection& report) {
  LoadOptions options;
  int64_t input_bytes = 0;
  for (const auto& [name, variable] : signature.variables()) {
    if (variable.role != Variable::kInput && variable.role != Variable::kMissingWeight) continue;
    const Value& value = report.graph.values[variable.id];
    options.inputs.push_back({name, value.shape, value.dtype});
    if (variable.is_read && value.shape.is_known()) input_bytes += value.bytes();
  }
  const PlanInfo plan = Model::FromGraph(signature.graph(), {}, options).DescribePlan({}, device);
  for (size_t i = 0; i < report.outputs.size(); ++i) {
    report.outputs[i].shape = plan.outputs[i].shape;
    report.outputs[i].dtype = plan.outputs[i].dtype;
  }
  report.footprint = {std::ssize(plan.steps), plan.shared_bytes, plan.working_bytes + input_bytes};
  if (!device.is_gpu()) return;
  ByName<Names>& host_nodes = report.footprint->host_nodes.emplace();
  for (const StepInfo& step : plan.steps) {
    if (step.is_on_host) host_nodes[step.op].push_back(step.node);
  }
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
    std::string options;
    for (const auto& [name, shape] : report.suggested_shapes) {
      options += Str(" --shape ", name, "=", shape.is_known() ? Join(shape, ",") : "EXTENTS");
    }
    return Str("All operators and weights are there. Give each input a shape, to check the rest ",
               "and see the\ncosts. For example:\n\n ", Printable(options), "\n");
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
  if (device.is_gpu()) LoadGpuBackEnd();
  const Snapshot registry = RegisterBuiltins().snapshot();
  Inspection report;
  report.files = FindModel(options.name);
  const std::string symbol = ReadFile(report.files.symbol);
  const Graph graph = WithContext([&] { return Quoted(report.files.symbol); },
                                  [&] { return ReadSymbolLeniently(symbol, registry); });
  Parameters parameters;
  const bool has_parameters = Attempt(report, [&] {
    Require(!report.files.params.empty(), "there is no parameter file");
    parameters = ReadParameters(ReadFile(report.files.params));
  });

  Signature signature(graph, parameters, options.outputs, registry);
  InputResolver resolver(signature, options, registry);
  Census census;
  census.Count(signature.graph());
  ReportRefusals(census, registry, report);
  report.missing_weights = signature.List(Variable::kMissingWeight);
  if (const Names& missing = report.missing_weights; has_parameters && !missing.empty()) {
    report.problems.push_back(Str("the parameter file lacks ",
                                  Counted(std::ssize(missing), "weight"), ": ", FirstFew(missing)));
  }
  report.is_shape_guessed =
      census.refused.empty() && resolver.GuessOnlyInput() && options.size.empty();
  report.graph = signature.graph();
  const bool is_consistent = Attempt(report, [&] { report.graph = signature.Infer(); });
  ListValues(signature, parameters, report);

  const auto has_shape = [&](const std::string& name) {
    return report.graph.values[signature.variables().at(name).id].shape.is_known();
  };
  if (is_consistent && census.refused.empty() &&
      std::ranges::all_of(resolver.ListReadInputs(), has_shape)) {
    progress.Show("Compiling");
    Attempt(report, [&] {
      DescribePlan(signature, device, report);
      report.flops = AddFlops(report.graph, registry, census);
    });
  } else if (report.problems.empty()) {
    report.suggested_shapes = resolver.SuggestShapes();
    for (const std::string& name : resolver.ListReadInputs()) {
      if (!has_shape(name)) report.suggested_shapes.emplace(name, Shape::Unknown());
    }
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
