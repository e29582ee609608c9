#include "frontend/program.h"

#include <absl/cleanup/cleanup.h>

#include <algorithm>

#include "base/immortal.h"
#include "base/text.h"
#include "graph/outputs.h"
#include "graph/training.h"
#include "opreg/builtins.h"
#include "opreg/rewriter.h"
#include "runtime/context_pool.h"
#include "runtime/loaded_model.h"

namespace opreg::frontend {
namespace {

// A weight gets a strike if it changes within so many runs of the last change of any.
constexpr int64_t kRunsOfShortLife = 8;
constexpr int kStrikesToStream = 2;
constexpr int64_t kRunsToSettle = 64;  // Without a change, after which all strikes are forgiven.

constinit Immortal<RandomSource> random_source;

// NOLINTNEXTLINE(misc-no-recursion): subgraphs nest only as deep as their builder's own code.
void EnterTraining(Graph& graph, const Snapshot& registry) {
  for (Node& node : graph.nodes) {
    if (const FInTraining* changes = registry.Find(node.attrs->op, kInTraining)) {
      node.attrs = WithContext(
          [&] {
            return Str("opreg does not train, so it refuses ", Describe(*node.attrs),
                       " in training mode");
          },
          [&] { return ChangeAttrs(registry, *node.attrs, (*changes)(*node.attrs)); });
    }
    if (node.attrs->subgraphs.empty()) continue;
    const auto attrs = std::make_shared<NodeAttrs>(*node.attrs);
    for (std::shared_ptr<const Graph>& subgraph : attrs->subgraphs) {
      Graph changed = *subgraph;
      EnterTraining(changed, registry);
      subgraph = std::make_shared<Graph>(std::move(changed));
    }
    node.attrs = attrs;
  }
}

// Symbols tell variables apart by position and plans by name, and only the arrays have a say in
// shapes and dtypes.
void ResetVariables(Graph& graph) {
  NameSet names;
  for (const ValueId id : graph.variables) {
    std::string name = graph.values[id].name;
    while (name.empty() || !names.insert(name).second) name += Str("#", id);
    graph.values[id] = {.name = std::move(name)};
  }
}

// MXNet has no name for the input of an activation, and calls those of Concat arg0, arg1 and so on.
std::string InputAsMxnetNamesIt(std::string_view name, std::string_view op) {
  const std::string_view node = name.substr(0, name.rfind('_') + 1);
  const std::string_view input = name.substr(node.size());
  if (op.ends_with("Activation")) return Str(node, "input0");
  return op == "Concat" ? Str(node, "arg", input.substr(input.find_first_of("0123456789")))
                        : std::string(name);
}

std::vector<Observation> Observe(const ExecutionContext& context, const Graph& graph,
                                 const Snapshot& registry, Context where) {
  HashMap<std::string, std::string> op_of_output;
  for (const Node& node : graph.nodes) {
    for (std::string& name : FullOutputNames(registry, node)) {
      op_of_output[std::move(name)] = node.attrs->op->name;
    }
  }
  const Plan& plan = *context.plan();
  std::vector<Observation> observations;
  std::string op;
  for (size_t i = plan.results().size(); i-- > plan.outputs().size();) {
    std::string name = plan.results()[i].name;
    Observation::Kind kind = Observation::kOutput;
    if (plan.is_monitored_input(i)) {  // The outputs of its node follow it.
      kind = plan.variables().contains(name) ? Observation::kVariable : Observation::kInput;
    } else {
      op = op_of_output[name];
    }
    if (kind == Observation::kInput) name = InputAsMxnetNamesIt(name, op);
    observations.push_back({kind, name, op, NDArray::CopyOf(context.result(i), where)});
  }
  std::reverse(observations.begin(), observations.end());
  return observations;
}

}  // namespace

// The model for one set of weights. Its counters are hints, and order nothing.
struct Program::Binding {
  bool is_constant(size_t input) const { return strikes[input] < kStrikesToStream; }

  // Counts a run with `inputs`, and tells whether the streamed weights have long been still.
  bool HasSettled(std::span<const NDArray> inputs, const std::vector<bool>& is_weight) const {
    const int64_t run = runs.fetch_add(1, std::memory_order_relaxed);
    uint64_t sum = 0;
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (is_weight[i] && !is_constant(i)) sum += inputs[i].storage().version();
    }
    if (streamed_versions.exchange(sum, std::memory_order_relaxed) != sum) {
      last_change.store(run, std::memory_order_relaxed);
    }
    return sum != 0 && run - last_change.load(std::memory_order_relaxed) >= kRunsToSettle;
  }

  std::shared_ptr<const LoadedModel> model;
  std::shared_ptr<const void> lease;
  std::optional<Snapshot> registry;
  PlanRequest request;                 // It lacks the shapes and the dtypes of what is fed.
  Strikes strikes;                     // For each input. Data has them all.
  std::vector<NDArray::Stamp> stamps;  // For each input. Only those of constants count.

  mutable std::atomic<int64_t> runs = 0;
  mutable std::atomic<int64_t> last_change = 0;
  mutable std::atomic<uint64_t> streamed_versions = 0;
};

Program::Program(Graph graph, std::vector<bool> is_weight, Context context, Mode mode,
                 std::shared_ptr<ContextPool> pool)
    : graph_(std::move(graph)),
      is_weight_(std::move(is_weight)),
      context_(context),
      pool_(pool ? std::move(pool) : std::make_shared<ContextPool>()) {
  graph_.numpy_shapes = mode.numpy_shapes;
  ResetVariables(graph_);
  if (mode.is_training) EnterTraining(graph_, RegisterBuiltins().snapshot());
}

std::shared_ptr<const Program::Binding> Program::Bind(std::span<const NDArray> inputs,
                                                      Strikes strikes) const {
  // The key is of the very blocks that the model gets, since an array may return to an old one.
  std::vector<NDArray::Stamp> stamps(inputs.size());
  std::vector<NDArray::Elements> elements(inputs.size());
  std::string key;
  for (size_t i = 0; i < inputs.size(); ++i) {
    NDArray::Stamp& stamp = stamps[i] = inputs[i].stamp();
    if (!is_weight_[i]) strikes[i] = kStrikesToStream;
    if (strikes[i] == kStrikesToStream) continue;
    elements[i] = inputs[i].Read();
    if (elements[i].block->is_exposed) {
      strikes[i] = kStrikesToStream;
      continue;
    }
    stamp.version = elements[i].block->version();
    key += Str(i, " ", stamp.version, " ", stamp.offset, stamp.dtype, stamp.shape);
  }
  std::shared_ptr<const Binding> found = bindings_.GetOrBuild(Digest::Of(key), [&] {
    auto binding = std::make_shared<Binding>();
    binding->strikes = std::move(strikes);
    binding->stamps = std::move(stamps);
    binding->request = RequestFor(context_);
    Parameters weights;
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (binding->is_constant(i)) weights["arg:" + NameOf(i)] = elements[i].ToConstant();
    }
    const Snapshot registry = RegisterBuiltins().snapshot();
    binding->model = std::make_shared<LoadedModel>(graph_, std::move(weights), registry);
    binding->lease = binding->model->Lease(context_.device());
    binding->registry = RegisterBuiltins().snapshot();  // With the back end that was just loaded.
    // If no data is read, the passes would only fold all into constants, to be kept and copied.
    const Signature signature = binding->model->GetSignature({}, registry);
    binding->request.optimize = std::ranges::any_of(signature.variables(), [](const auto& named) {
      return named.second.is_read && named.second.saved == nullptr;
    });
    return binding;
  });
  latest_.Store(found);
  return found;
}

std::shared_ptr<const Program::Binding> Program::BindingFor(std::span<const NDArray> inputs) const {
  std::shared_ptr<const Binding> latest = latest_.Load();
  if (!latest || latest->HasSettled(inputs, is_weight_))
    return Bind(inputs, Strikes(inputs.size()));
  Strikes strikes;
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (!latest->is_constant(i) || inputs[i].stamp() == latest->stamps[i]) continue;
    if (strikes.empty()) strikes = latest->strikes;
    const bool is_soon = latest->runs.load(std::memory_order_relaxed) < kRunsOfShortLife;
    strikes[i] = is_soon ? strikes[i] + 1 : 0;
  }
  return strikes.empty() ? latest : Bind(inputs, std::move(strikes));
}

std::vector<NDArray> Program::Run(std::span<const NDArray> inputs,
                                  std::vector<Observation>* observations) const {
  Require(inputs.size() == is_weight_.size(), "it needs ", is_weight_.size(), " inputs, but has ",
          inputs.size());
  const std::shared_ptr<const Binding> binding = BindingFor(inputs);
  PlanRequest request = binding->request;
  request.monitor = observations != nullptr;
  std::vector<std::shared_ptr<const Block>> blocks;
  std::vector<TensorView> views;
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (binding->is_constant(i)) continue;
    const DeviceId device = inputs[i].context().device();
    const bool is_reachable = !device.is_gpu() || device == request.device;
    auto [view, block] = is_reachable ? inputs[i].Read() : inputs[i].CopyTo(context_).Read();
    request.shapes.emplace(NameOf(i), view.shape());
    request.dtypes.emplace(NameOf(i), view.dtype());
    views.push_back(view.Named(NameOf(i)));
    blocks.push_back(std::move(block));
  }
  std::shared_ptr<const Plan> plan = binding->model->GetPlan(request, *binding->registry);

  const uint64_t key = plan->id().low;
  std::unique_ptr<ExecutionContext> context = pool_->Take(key);
  if (!context) context = std::make_unique<ExecutionContext>();
  const absl::Cleanup put_back = [&] { pool_->Put(std::move(context), key); };
  if (context->plan() != plan.get()) context->SetPlan(std::move(plan), InfosOf(views));
  Require(context->Bind(views), "the inputs do not fit their plan");

  std::vector<NDArray> outputs;
  std::vector<MutableTensorView> targets;
  context->RunAll({{}, {}, random_source->NextRun()}, [&](std::span<const TensorInfo> infos) {
    // Shapes that depend on the data are known only once the elements are on the host.
    const Context where =
        context->plan()->first()->rest() && request.device.is_gpu() ? Context() : context_;
    for (const TensorInfo& info : infos) {
      outputs.push_back(NDArray::Allocate(info.shape, info.dtype, where, targets.emplace_back()));
    }
    return std::span<const MutableTensorView>(targets);
  });
  for (NDArray& output : outputs) {
    if (output.context() != context_) output = output.CopyTo(context_);
  }
  if (observations != nullptr) {
    *observations = Observe(*context, graph_, *binding->registry, context_);
  }
  return outputs;
}

std::vector<bool> GuessWeights(const Graph& graph) {
  Graph named = graph;
  ResetVariables(named);
  const Parameters none;
  const Signature signature(named, none, {}, RegisterBuiltins().snapshot());
  std::vector<bool> is_weight;
  for (const ValueId id : named.variables) {
    const Variable::Role role = signature.variables().at(named.values[id].name).role;
    is_weight.push_back(role == Variable::kMissingWeight || role == Variable::kUnreadWeight);
  }
  return is_weight;
}

}  // namespace opreg::frontend
