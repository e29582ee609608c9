// What cuDNN makes of a graph: its heuristics, its engines and their work. The engines are
// invented, and every kind that a caller must pass over comes before the one that it should take.
#include <algorithm>
#include <cmath>
#include <numeric>
#include <optional>
#include <span>

#include "cudnn_descriptors.h"

#pragma GCC diagnostic ignored "-Wdeprecated-declarations"

namespace standin {
namespace {

// result = relu(convolution + addend + bias), of which all but the convolution may be missing.
struct Problem {
  const Descriptor& input() const { return conv.is_backward ? *conv.y : *conv.x; }

  Convolution conv;
  const Descriptor* result = nullptr;
  const Descriptor* addend = nullptr;
  const Descriptor* bias = nullptr;
  bool relu = false;
  bool propagates_nan = false;
};

bool IsVirtual(const Descriptor& tensor) {
  return tensor.Get<char>(CUDNN_ATTR_TENSOR_IS_VIRTUAL) != 0;
}

bool IsPacked(const Layout& layout, bool channels_last) {
  return layout.strides == PackedStrides(layout.dims, channels_last);
}

void AddPointwise(Call& call, Problem& p, const Descriptor& operation) {
  const auto require = [&](bool condition) {
    call.Require(condition, "no engine knows this pattern", cudaErrorNotSupported);
  };
  require(operation.type == CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR && !p.conv.is_backward);
  require(&Final(call, operation, CUDNN_ATTR_OPERATION_POINTWISE_XDESC) == p.result &&
          IsVirtual(*p.result) && !p.relu);
  const Sizes dims = LayoutOf(*p.result).dims;
  p.result = &Final(call, operation, CUDNN_ATTR_OPERATION_POINTWISE_YDESC);
  require(LayoutOf(*p.result).dims == dims);
  const Descriptor& how = Final(call, operation, CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR);
  const auto mode = how.Get<cudnnPointwiseMode_t>(CUDNN_ATTR_POINTWISE_MODE);
  if (mode == CUDNN_POINTWISE_RELU_FWD) {
    p.relu = true;
    p.propagates_nan = how.Get<int>(CUDNN_ATTR_POINTWISE_NAN_PROPAGATION) == CUDNN_PROPAGATE_NAN;
    return;
  }
  require(mode == CUDNN_POINTWISE_ADD && p.bias == nullptr);
  const Descriptor& term = Final(call, operation, CUDNN_ATTR_OPERATION_POINTWISE_BDESC);
  Sizes channels(dims.size(), 1);
  channels[1] = dims[1];
  const bool is_addend = p.addend == nullptr && LayoutOf(term).dims == dims;
  require(is_addend || LayoutOf(term).dims == channels);
  (is_addend ? p.addend : p.bias) = &term;
}

Problem ProblemOf(Call& call, const Descriptor& graph) {
  const auto operations = graph.List<const void*>(CUDNN_ATTR_OPERATIONGRAPH_OPS);
  const Descriptor& first = Final(call, operations[0]);
  call.Require(first.type != CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR,
               "no engine knows this pattern", cudaErrorNotSupported);
  Problem p{ConvolutionOf(call, first)};
  p.result = p.conv.is_backward ? p.conv.x : p.conv.y;
  for (const void* operation : std::span(operations).subspan(1)) {
    AddPointwise(call, p, Final(call, operation));
  }
  const Layout x = LayoutOf(p.input());
  call.Require(x.dims.size() >= 4, "there must be 2 or 3 spatial axes", cudaErrorNotSupported);
  bool fits[2] = {true, true};  // Channels first, and last.
  for (const Descriptor* tensor : {&p.input(), p.conv.w, p.result, p.addend, p.bias}) {
    if (tensor == nullptr) continue;
    call.Require(!IsVirtual(*tensor), "a tensor that must be in memory is virtual");
    call.Require(LayoutOf(*tensor).half == x.half, "the tensors' types differ",
                 cudaErrorNotSupported);
    for (const int last : {0, 1}) fits[last] = fits[last] && IsPacked(LayoutOf(*tensor), last == 1);
  }
  call.Require(fits[0] || fits[1], "the tensors are not packed in one format",
               cudaErrorNotSupported);
  return p;
}

struct Engine {
  enum Flaw { kNone, kUnsupported, kGreedy, kCompiles };

  int64_t WorkspaceFor(const Problem& p) const {
    if (flaw == kGreedy) return int64_t{6} << 30;
    return is_fallback ? 0 : static_cast<int64_t>(LayoutOf(*p.conv.w).bytes()) + 100;
  }
  bool Has(cudnnBackendNumericalNote_t wanted) const { return note == wanted; }

  Flaw flaw = kNone;
  std::optional<cudnnBackendNumericalNote_t> note = std::nullopt;
  bool is_fallback = false;
};
constexpr Engine kEngines[] = {
    {Engine::kCompiles},
    {.note = CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC},
    {.note = CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS},
    {.note = CUDNN_NUMERICAL_NOTE_REDUCED_PRECISION_REDUCTION},
    {Engine::kUnsupported},
    {Engine::kGreedy, CUDNN_NUMERICAL_NOTE_FFT},
    {.note = CUDNN_NUMERICAL_NOTE_TENSOR_CORE},
    {},
    {.is_fallback = true},
};

// Only the fallback has an engine for three axes.
std::vector<size_t> Suggest(Call& call, const Descriptor& heuristics) {
  const Problem p = ProblemOf(call, Final(call, heuristics, CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH));
  const bool is_fused = p.addend != nullptr || p.bias != nullptr || p.relu;
  if (heuristics.Get<int>(CUDNN_ATTR_ENGINEHEUR_MODE) == CUDNN_HEUR_MODE_FALLBACK) {
    return {std::size(kEngines) - 1};
  }
  if (LayoutOf(p.input()).dims.size() > 4) return {};
  std::vector<size_t> engines(is_fused && !call->settings.fuses ? 1 : std::size(kEngines) - 1);
  std::iota(engines.begin(), engines.end(), 0);
  return engines;
}

const Descriptor& ConfigOf(Call& call, const Descriptor& plan) {
  return Final(call, plan, CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG);
}

void Finish(Floats& y, const Floats& bias, const Problem& p) {
  const Geometry& g = p.conv.geometry;
  const size_t plane = y.size() / g.filters / g.batch;
  for (size_t i = 0; i < y.size(); ++i) {
    if (!bias.empty()) y[i] += bias[i / plane % bias.size()];
    if (p.relu && (y[i] < 0 || (std::isnan(y[i]) && !p.propagates_nan))) y[i] = 0;
  }
}

// A tensor where the stream finds it. The descriptors may be gone by then.
struct Memory {
  Floats Read() const { return bytes == nullptr ? Floats() : Load(layout, bytes); }

  Layout layout = {};
  std::byte* bytes = nullptr;
};

void Compute(Call& call, Stream* stream, const Problem& p, const Engine& engine,
             const Descriptor& pack) {
  call.Require(engine.flaw != Engine::kCompiles &&
                   (!engine.note || engine.Has(CUDNN_NUMERICAL_NOTE_TENSOR_CORE)),
               "the stand-in does not run this engine", cudaErrorNotSupported);
  const Sizes ids = pack.List<int64_t>(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS);
  const auto addresses = pack.List<const void*>(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS);
  const auto address_of = [&](const Descriptor& tensor) {
    const size_t index =
        std::find(ids.begin(), ids.end(), tensor.Get<int64_t>(CUDNN_ATTR_TENSOR_UNIQUE_ID)) -
        ids.begin();
    call.Require(index < ids.size() && ids.size() == addresses.size(), "a tensor has no address");
    return addresses[index];
  };
  const void* const workspace = pack.Get<const void*>(CUDNN_ATTR_VARIANT_PACK_WORKSPACE);
  const size_t workspace_size = engine.WorkspaceFor(p);
  const auto reach = [&](const std::string& name, const Descriptor* tensor) -> Memory {
    if (tensor == nullptr) return {};
    const void* address = address_of(*tensor);
    const Layout layout = LayoutOf(*tensor);
    call.Require(!Overlap(address, layout.bytes(), workspace, workspace_size),
                 name + " overlaps the workspace");
    call.Require(tensor == p.result || !Overlap(address, layout.bytes(), address_of(*p.result),
                                                LayoutOf(*p.result).bytes()),
                 name + " overlaps the result");
    return {layout, call.Reach(stream, name, address, layout.bytes(),
                               tensor->Get<int64_t>(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT))};
  };
  const Memory input = reach("the input", &p.input());
  const Memory w = reach("the filter", p.conv.w);
  const Memory result = reach("the result", p.result);
  const Memory addend = reach("the addend", p.addend);
  const Memory bias = reach("the bias", p.bias);
  std::byte* scratch = workspace_size == 0
                           ? nullptr
                           : call.Reach(stream, "the workspace", workspace, workspace_size, 16);

  const bool tf32 = !input.layout.half && engine.Has(CUDNN_NUMERICAL_NOTE_TENSOR_CORE);
  ++call.usage().launches;
  call.usage().tf32_launches += tf32;
  call.Enqueue(stream, [=] {
    if (scratch != nullptr) std::memset(scratch, kGarbage, workspace_size);
    Floats data = input.Read();
    Floats weights = w.Read();
    if (tf32) {
      RoundToTf32(data);
      RoundToTf32(weights);
    }
    Floats values =
        (p.conv.is_backward ? ConvolveBackward : Convolve)(p.conv.geometry, data, weights);
    Blend(values, p.conv.alpha, p.conv.beta, result.layout, result.bytes);
    if (addend.bytes != nullptr) Blend(values, 1, 1, addend.layout, addend.bytes);
    if (!p.conv.is_backward) Finish(values, bias.Read(), p);
    Store(values, result.layout, result.bytes);
  });
}

// The answer to cudnnBackendGetAttribute.
struct Reply {
  template <typename T>
  void Give(cudnnBackendAttributeType_t actual, const std::vector<T>& values) const {
    call.Require(type == actual, "the attribute has another type");
    *count = std::ssize(values);
    std::copy_n(values.begin(), std::min(room, *count), static_cast<T*>(elements));
  }
  void GiveEngines(cudnnBackendDescriptorType_t kind, const void* graph,
                   const std::vector<size_t>& engines) const {
    call.Require(type == CUDNN_TYPE_BACKEND_DESCRIPTOR, "the attribute has another type");
    *count = std::ssize(engines);
    for (int64_t i = 0; i < std::min(room, *count); ++i) {
      Descriptor& target = Live(call, static_cast<void**>(elements)[i]);
      call.Require(target.type == kind && !target.is_final, "a descriptor cannot take the result");
      target = {.type = kind, .is_final = true, .graph = graph, .engine = engines[i]};
    }
  }

  Call& call;
  cudnnBackendAttributeType_t type;
  int64_t room;
  int64_t* count;
  void* elements;
};

void Answer(Call& call, const Descriptor& asked, cudnnBackendAttributeName_t name,
            const Reply& reply) {
  const auto is = [&](cudnnBackendDescriptorType_t type, cudnnBackendAttributeName_t wanted) {
    return asked.type == type && name == wanted;
  };
  const Engine& engine = kEngines[asked.engine];
  if (is(CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR, CUDNN_ATTR_ENGINEHEUR_RESULTS)) {
    reply.GiveEngines(CUDNN_BACKEND_ENGINECFG_DESCRIPTOR,
                      asked.Get<const void*>(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH),
                      Suggest(call, asked));
  } else if (is(CUDNN_BACKEND_ENGINECFG_DESCRIPTOR, CUDNN_ATTR_ENGINECFG_ENGINE)) {
    reply.GiveEngines(CUDNN_BACKEND_ENGINE_DESCRIPTOR, asked.graph, {asked.engine});
  } else if (is(CUDNN_BACKEND_ENGINE_DESCRIPTOR, CUDNN_ATTR_ENGINE_NUMERICAL_NOTE)) {
    reply.Give(CUDNN_TYPE_NUMERICAL_NOTE,
               engine.note ? std::vector<int>{*engine.note} : std::vector<int>());
  } else if (is(CUDNN_BACKEND_ENGINE_DESCRIPTOR, CUDNN_ATTR_ENGINE_BEHAVIOR_NOTE)) {
    reply.Give(CUDNN_TYPE_BEHAVIOR_NOTE, std::vector<int>(engine.flaw == Engine::kCompiles ? 1 : 0,
                                                          CUDNN_BEHAVIOR_NOTE_RUNTIME_COMPILATION));
  } else {
    call.Require(
        is(CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR, CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE),
        "the stand-in cannot tell this attribute");
    const Descriptor& config = ConfigOf(call, asked);
    reply.Give(
        CUDNN_TYPE_INT64,
        Sizes{kEngines[config.engine].WorkspaceFor(ProblemOf(call, Final(call, config.graph)))});
  }
}

}  // namespace

void CheckWithEngines(Call& call, const Descriptor& descriptor) {
  if (descriptor.type == CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR) {
    call.Claim(descriptor.Get<const void*>(CUDNN_ATTR_OPERATIONGRAPH_HANDLE), kCudnn);
    ProblemOf(call, descriptor);
  } else if (descriptor.type == CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR) {
    call.Claim(descriptor.Get<const void*>(CUDNN_ATTR_EXECUTION_PLAN_HANDLE), kCudnn);
    // Trying is a fair way to learn whether an engine is supported, so it is no violation.
    const Engine& engine = kEngines[ConfigOf(call, descriptor).engine];
    if (engine.flaw == Engine::kUnsupported) Call::Fail(cudaErrorNotSupported);
    call.usage().plans += engine.flaw == Engine::kGreedy ? 0 : 1;
  }
}

}  // namespace standin

using standin::Call;
using standin::Cudnn;
using standin::Descriptor;
using standin::Final;
using standin::Role;

cudnnStatus_t cudnnBackendGetAttribute(cudnnBackendDescriptor_t descriptor,
                                       cudnnBackendAttributeName_t attributeName,
                                       cudnnBackendAttributeType_t attributeType,
                                       int64_t requestedElementCount, int64_t* elementCount,
                                       void* arrayOfElements) {
  return Cudnn(__func__, Role::kHostWorks, [&](Call& call) {
    standin::Answer(call, Final(call, descriptor), attributeName,
                    {call, attributeType, requestedElementCount, elementCount, arrayOfElements});
  });
}

cudnnStatus_t cudnnBackendExecute(cudnnHandle_t handle, cudnnBackendDescriptor_t executionPlan,
                                  cudnnBackendDescriptor_t variantPack) {
  return Cudnn(__func__, Role::kWorks, [&](Call& call) {
    standin::Stream* stream = call.OwnStream(call.Claim(handle, standin::kCudnn).stream);
    Descriptor& plan = Final(call, executionPlan);
    call.Outside([&] { ++plan.uses; });  // Lets ThreadSanitizer report a rival.
    const standin::Handle& maker =
        *call->handles.at(plan.Get<const void*>(CUDNN_ATTR_EXECUTION_PLAN_HANDLE));
    call.Require(!maker.destroyed, "the handle that made the plan was destroyed");
    call.Require(maker.device == call.device(), "the plan belongs to another device");
    const Descriptor& config = standin::ConfigOf(call, plan);
    standin::Compute(call, stream, standin::ProblemOf(call, Final(call, config.graph)),
                     standin::kEngines[config.engine], Final(call, variantPack));
  });
}
