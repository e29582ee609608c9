#include "frontend/imperative.h"

#include <algorithm>
#include <mutex>

#include "base/immortal.h"
#include "base/text.h"
#include "frontend/operators.h"
#include "frontend/program.h"
#include "frontend/prototype.h"
#include "graph/attr_text.h"
#include "graph/propagate.h"
#include "opreg/op_attrs.h"
#include "opreg/rewriter.h"
#include "ops/shape/slice.h"
#include "runtime/context_pool.h"

namespace opreg::frontend {
namespace {

// The arguments of Invoke.
struct Call {
  const Op* op;
  const AttrDict& dict;
  std::span<const NDArray> inputs;
  std::span<const NDArray> outs;
  Mode mode;
  Snapshot registry;
};

// Runs `body`, and names the operator in its errors.
template <typename Body>
decltype(auto) InOperator(const Call& call, const Body& body) {
  return WithContext([&] { return Str("operator ", call.op->name); }, body);
}

// What calls share that differ only in their elements. Immutable.
struct CallSite {
  std::shared_ptr<const NodeAttrs> attrs;
  const FArrayFunction* function = nullptr;  // If there is one, the rest is empty.
  Graph graph = {};
  std::vector<bool> is_weight = {};
  Context context = {};
  std::shared_ptr<const Program> program = nullptr;  // Null if it has weights.
};

struct CallSites : Cache<CallSite> {
  CallSites() : Cache(/*objects=*/2048) {}
};
struct CurrentCallSites : SharedCell<CallSites> {
  CurrentCallSites() : SharedCell(std::make_shared<CallSites>()) {}
};
constinit Immortal<CurrentCallSites> call_sites;

// For each device. So there is one arena for each concurrent call, not one for each operator.
struct DevicePools : Cache<ContextPool> {
  DevicePools() : Cache(/*objects=*/64) {}
};
constinit Immortal<DevicePools> device_pools;

// A program with weights is kept by the first of them, so its packed copies go when they do.
constinit Immortal<Cache<Program>> weighted_programs;

std::shared_ptr<ContextPool> SharedPool(Context context) {
  return std::const_pointer_cast<ContextPool>(device_pools->GetOrBuild(
      Digest::Of(Str(context.device())), [] { return std::make_shared<ContextPool>(); }));
}

template <typename T>
void AppendBytes(std::string& key, const T& value) {
  key.append(reinterpret_cast<const char*>(&value), sizeof value);  // NOLINT(bugprone-sizeof-*)
}

// Plans for all sizes of the data share their packed weights, so that key leaves the inputs out.
Digest KeyOf(const Call& call, bool with_input_shapes) {
  std::string key;
  key.reserve(512);
  AppendBytes(key, call.op);
  AppendBytes(key, call.mode);
  for (const size_t number :
       {call.registry.version(), call.dict.size(), call.inputs.size(), call.outs.size()}) {
    AppendBytes(key, number);
  }
  for (const auto& [name, text] : call.dict)
    key.append(name).append(1, 0).append(text).append(1, 0);
  const auto add = [&](const NDArray& array, bool with_shape) {
    AppendBytes(key, array.context());
    if (!with_shape) return;
    AppendBytes(key, array.dtype());
    AppendBytes(key, array.shape().rank());
    for (const int64_t extent : array.shape()) AppendBytes(key, extent);
  };
  for (const NDArray& input : call.inputs) add(input, with_input_shapes);
  for (const NDArray& out : call.outs) add(out, true);
  return Digest::Of(key);
}

Context ContextOfCall(const Call& call) {
  if (!call.inputs.empty()) return ContextOf(call.inputs);
  if (!call.outs.empty() && !call.outs[0].is_none()) return call.outs[0].context();
  const auto named = call.dict.find("ctx");
  const bool is_named =
      named != call.dict.end() && !named->second.empty() && !IsNone(named->second);
  return is_named ? Context::Parse(named->second) : Context();
}

std::shared_ptr<const NodeAttrs> ParseCall(const Call& call) {
  NodeAttrs attrs = {call.op, call.op->name, call.dict, {}, {}};
  const Prototype prototype = PrototypeOf(call.op, call.registry);
  if (prototype.has_count_key) attrs.dict[kCountKey] = Str(call.inputs.size());
  // A sampler takes the dtype of the array that it fills.
  if (call.registry.Find(call.op, kIsRandom) != nullptr && call.inputs.empty() &&
      !call.outs.empty() && !call.outs[0].is_none() &&
      std::ranges::count(prototype.arguments, "dtype", &Argument::name) > 0) {
    std::string& dtype = attrs.dict["dtype"];
    if (dtype.empty() || IsNone(dtype)) dtype = Str(call.outs[0].dtype());
  }
  std::shared_ptr<const NodeAttrs> parsed = ParseNode(std::move(attrs), call.registry);
  const uint32_t needed = call.registry.NumInputs(*parsed);
  Require(needed == call.inputs.size() || needed == kVarg, "it needs ", needed, " inputs, but has ",
          call.inputs.size());
  return parsed;
}

Graph GraphOfCall(const Call& call, const std::shared_ptr<const NodeAttrs>& attrs) {
  const uint32_t all = call.registry.NumOutputs(*attrs);
  const uint32_t visible = CountVisibleOutputs(*attrs, call.registry);
  const size_t wanted = call.outs.empty() ? visible : call.outs.size();
  Require(all <= kMaxArity, "it has ", all, " outputs; the limit is ", kMaxArity);
  Require(wanted == visible || wanted == all, "it gives ", visible, " outputs, but has ", wanted,
          " arrays to write to");
  Graph graph;
  for (int i = 0; i < std::ssize(call.inputs); ++i) {
    graph.variables.push_back(graph.Add({.name = InputName(call.registry, *attrs, i)}));
  }
  Node node = {attrs, graph.variables, {}};
  for (size_t i = 0; i < all; ++i) {  // Some operators take their shapes from what they fill.
    node.outputs.push_back(
        graph.Add({i < call.outs.size() ? call.outs[i].shape() : Shape::Unknown()}));
  }
  graph.outputs.assign(node.outputs.begin(), node.outputs.begin() + wanted);
  graph.nodes = {std::move(node)};
  return graph;
}

// Whatever the mode, NumPy's operators give a single number as a scalar, and some others never do.
bool HasNumpyShapes(std::string_view op, bool mode) {
  static constexpr std::string_view kWithoutScalars[] = {"_linalg_sumlogdiag",
                                                         "argmax",
                                                         "argmin",
                                                         "dot",
                                                         "max",
                                                         "mean",
                                                         "min",
                                                         "nanprod",
                                                         "nansum",
                                                         "norm",
                                                         "pick",
                                                         "prod",
                                                         "squeeze",
                                                         "sum"};
  if (op.starts_with("_np") || op == "_contrib_allclose") return true;
  return mode && std::ranges::count(kWithoutScalars, op) == 0;
}

std::shared_ptr<const Program> MakeProgram(const Call& call, const CallSite& site) {
  const Mode mode = {HasNumpyShapes(call.op->name, call.mode.numpy_shapes), call.mode.is_training};
  return std::make_shared<Program>(site.graph, site.is_weight, site.context, mode,
                                   SharedPool(site.context));
}

std::shared_ptr<const CallSite> MakeCallSite(const Call& call) {
  const auto site = std::make_shared<CallSite>();
  InOperator(call, [&] {
    site->attrs = ParseCall(call);
    site->function = call.registry.Find(call.op, kArrayFunction);
    if (site->function != nullptr) return;
    site->context = ContextOfCall(call);
    site->graph = GraphOfCall(call, site->attrs);
  });
  if (site->function != nullptr) return site;
  site->is_weight = GuessWeights(site->graph);
  if (std::ranges::count(site->is_weight, true) == 0) site->program = MakeProgram(call, *site);
  return site;
}

std::shared_ptr<const Program> ProgramWithWeights(const Call& call, const CallSite& site) {
  const auto first = std::find(site.is_weight.begin(), site.is_weight.end(), true);
  const NDArray& weight = call.inputs[first - site.is_weight.begin()];
  const Digest place = {reinterpret_cast<uintptr_t>(&weight.storage()),
                        static_cast<uint64_t>(weight.stamp().offset)};
  return weighted_programs->GetOrBuild(KeyOf(call, false).Then(place), [&] {
    std::shared_ptr<const Program> program = MakeProgram(call, site);
    weight.storage().Keep(program);
    return program;
  });
}

std::vector<NDArray> Compute(const Call& call) {
  // An operator of the host may keep state, of which MXNet gives each call its own.
  if (call.op->name == "Custom") return MakeProgram(call, *MakeCallSite(call))->Run(call.inputs);
  const std::shared_ptr<const CallSite> site =
      call_sites->Load()->GetOrBuild(KeyOf(call, true), [&] { return MakeCallSite(call); });
  if (site->function == nullptr) {
    return (site->program ? site->program : ProgramWithWeights(call, *site))->Run(call.inputs);
  }
  const NDArray out = call.outs.empty() ? NDArray() : call.outs[0];
  return {InOperator(call, [&] { return (*site->function)(*site->attrs, call.inputs, out); })};
}

std::vector<NDArray> ComputeAndDeliver(const Call& call) {
  std::vector<NDArray> results = Compute(call);
  InOperator(call, [&] { Deliver(results, call.outs); });
  return results;
}

// Whether it writes to an array that it reads. The host's operators may wait for other threads.
bool IsUpdate(const Call& call) {
  if (call.outs.size() != 1 || call.outs[0].is_none() || call.op->name == "Custom") return false;
  return std::ranges::any_of(call.inputs, [&](const NDArray& input) {
    return !input.is_none() && &input.storage() == &call.outs[0].storage();
  });
}

// For `a[i] = x` and its like: a view of the slice, if that is all of one piece.
std::optional<NDArray> FindAssignedPart(const Call& call) {
  const NDArray& whole = call.outs[0];
  if (!call.op->name.starts_with("_slice_assign") || call.inputs[0].is_none() ||
      &call.inputs[0].storage() != &whole.storage() || call.inputs[0].stamp() != whole.stamp()) {
    return std::nullopt;
  }
  AttrDict dict = call.dict;
  dict.erase("scalar");
  const ops::Cutout slice =
      InOperator(call, [&] { return ParseParams<ops::SliceParams>(dict).WindowOf(whole.shape()); });
  const Shape& shape = slice.shape;
  if (shape.rank() == 0 || shape.size() == 0) return std::nullopt;
  for (int axis = 0; axis < shape.rank(); ++axis) {
    if (shape[axis] > 1 && slice.strides[axis] != shape.size(axis + 1, shape.rank())) {
      return std::nullopt;
    }
  }
  return whole.Reshaped({whole.shape().size()})
      .Rows(slice.first, slice.first + shape.size())
      .Reshaped(shape);
}

// The same call for all of `part`. It copies no more than that, and all indices share its plan.
void AssignPart(const Call& call, const NDArray& part) {
  AttrDict dict = call.dict;
  dict["begin"] = dict["end"] = "(None,)";
  dict.erase("step");
  std::vector<NDArray> inputs(call.inputs.begin(), call.inputs.end());
  inputs[0] = part;
  ComputeAndDeliver({call.op, dict, inputs, {&part, 1}, call.mode, call.registry});
}

}  // namespace

std::vector<NDArray> Invoke(const Op* op, const AttrDict& dict, std::span<const NDArray> inputs,
                            std::span<const NDArray> outs, Mode mode) {
  const Call call = {op, dict, inputs, outs, mode, RegisterFrontEnd()};
  if (!IsUpdate(call)) return ComputeAndDeliver(call);
  const std::lock_guard turn(outs[0].storage().writers());
  const std::optional<NDArray> part = FindAssignedPart(call);
  if (!part) return ComputeAndDeliver(call);
  AssignPart(call, *part);
  return {outs[0]};
}

void Deliver(std::vector<NDArray>& results, std::span<const NDArray> outs) {
  Require(outs.empty() || outs.size() == results.size(), "it gives ", results.size(),
          " outputs, but has ", outs.size(), " arrays to write to");
  for (size_t i = 0; i < outs.size(); ++i) {
    const NDArray& result = results[i];
    Require(outs[i].is_none() ||
                (outs[i].shape() == result.shape() && outs[i].dtype() == result.dtype()),
            "output ", i, " is ", result.dtype(), result.shape(), ", but the array for it is ",
            outs[i].dtype(), outs[i].shape());
  }
  for (size_t i = 0; i < outs.size(); ++i) {
    if (outs[i].is_none()) continue;
    outs[i].Assign(results[i]);
    results[i] = outs[i];
  }
}

Context ContextOf(std::span<const NDArray> inputs) {
  if (inputs.empty()) return {};
  const Context first = inputs[0].context();
  for (size_t i = 1; i < inputs.size(); ++i) {
    Require(inputs[i].context().device() == first.device(),
            "its inputs must be on one device, but input 0 is on ", first, " and input ", i, " on ",
            inputs[i].context());
  }
  return {first.type == Context::kGpu ? Context::kGpu : Context::kCpu, first.id};
}

Shape DecodeReshape(const Shape& shape, const std::vector<int64_t>& codes, bool reverse) {
  // Nearly always there are only extents, or one -1 among them.
  const auto special = std::ranges::count_if(codes, [](int64_t code) { return code <= 0; });
  if (special == 0) return Shape(codes);
  if (const auto open = std::ranges::find(codes, -1); special == 1 && open != codes.end()) {
    const Shape others = Shape(codes).With(open - codes.begin(), 1);
    others.CheckLimits();
    return others.With(open - codes.begin(), shape.size() / others.size());
  }
  const Snapshot registry = RegisterFrontEnd();
  const AttrDict dict = {{"shape", Str(codes)}, {"reverse", Str(int{reverse})}};
  Graph graph;
  graph.values = {{shape}, {}};
  graph.nodes = {{MakeAttrs(registry, "Reshape", "reshape", dict), {0}, {1}}};
  Propagate<Shape>(graph, registry);
  return graph.values[1].shape;
}

void ReleaseImperativeMemory(Context context) {
  SharedPool(context)->Clear();  // Programs with weights go on using it.
  call_sites->Store(std::make_shared<CallSites>());
  Block::FreeIdle();
}

}  // namespace opreg::frontend
