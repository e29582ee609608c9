#include "compiler/kernel_selection.h"

#include <algorithm>
#include <array>

#include "base/shared_cache.h"
#include "base/text.h"
#include "base/threads.h"
#include "opreg/device.h"

namespace opreg {
namespace {

constexpr size_t kMostDerivedInputs = 8;

// Something derived from inputs that change, which is therefore made before each call.
struct Preparation {
  void Run(const KernelCall& call) const {
    std::array<const void*, kMostDerivedInputs> data{};
    for (size_t i = 0; i < inputs.size(); ++i) data[i] = call.in(inputs[i]);
    derive({data.data(), inputs.size()}, call.get<std::byte>(target));
  }

  std::vector<int> inputs;
  KernelSetup::Deriver derive;
  Scratch target;
};

class Setup final : public KernelSetup {
 public:
  Setup(const PassContext& context, const NodeView& node)
      : KernelSetup(node.graph(), node.node()), context_(context) {}

  const PassContext& context() const { return context_; }
  void Hold(ConstantPtr constant) { bound_.derived.push_back(std::move(constant)); }

  BoundKernel Bind(const KernelDef& definition) && {
    bound_.definition = &definition;
    Require(definition.build != nullptr, "kernel '", definition.name, "' has no builder");
    bound_.run = definition.build(*this);
    Require(bound_.run != nullptr, "kernel '", definition.name, "' built nothing");
    if (!preparations_.empty()) {
      bound_.run = [first = std::move(preparations_), then = bound_.run](const KernelCall& call) {
        for (const Preparation& preparation : first) preparation.Run(call);
        then(call);
      };
    }
    return std::move(bound_);
  }

  Device* device() const override { return context_.gpu; }

  Scratch ReserveScratch(int64_t bytes) override {
    const Scratch area{bound_.scratch_bytes};
    bound_.scratch_bytes += Checked(bytes);
    return area;
  }

  void ReserveLaneScratch(int64_t bytes) override {
    bound_.lane_scratch_bytes = std::max(bound_.lane_scratch_bytes, Checked(bytes));
  }

  Derived Derive(std::string_view recipe, const std::vector<int>& inputs, int64_t bytes,
                 Deriver derive) override {
    Require(inputs.size() <= kMostDerivedInputs, "a kernel may derive from at most ",
            kMostDerivedInputs, " inputs at once");
    if (!std::all_of(inputs.begin(), inputs.end(), [&](int i) { return in(i).constant; })) {
      Require(context_.gpu == nullptr, "a kernel for a GPU can derive only from constant inputs");
      preparations_.push_back({inputs, std::move(derive), ReserveScratch(bytes)});
      return {nullptr, preparations_.back().target};
    }
    Digest id = DigestOf(*bound_.definition).Then(Str(recipe, "/", bytes));
    std::vector<const void*> data;
    for (const int index : inputs) {
      id = WithValue(id, in(index));
      data.push_back(in(index).constant->bytes.data());
    }
    const auto compute = [&] {
      return ComputeConstant(context_, id, bytes, [&](std::byte* target) { derive(data, target); });
    };
    if (context_.gpu != nullptr) {
      bound_.replaced_inputs.insert(bound_.replaced_inputs.end(), inputs.begin(), inputs.end());
      return {bound_.derived_on_gpu.emplace_back(UploadConstant(context_, id, compute)).get(), {}};
    }
    bound_.derived.push_back(compute());
    return {bound_.derived.back()->bytes.data(), {}};
  }

 private:
  static int64_t Checked(int64_t bytes) {
    Require(bytes >= 0 && bytes <= kMaxPlanBytes, "its kernel needs ", bytes,
            " bytes of scratch memory; the limit is ", kMaxPlanBytes);
    return Aligned(bytes);
  }

  const PassContext& context_;
  BoundKernel bound_;
  std::vector<Preparation> preparations_;
};

bool IsEmpty(const NodeView& node) {
  for (int i = 0; i < node.num_outputs(); ++i) {
    if (node.out(i).shape.size() != 0) return false;
  }
  return true;
}

std::string DescribeInputs(const NodeView& node) {
  std::vector<std::string> inputs;
  for (int i = 0; i < std::min(node.num_inputs(), 8); ++i) {
    inputs.push_back(Str(node.in(i).dtype, node.in(i).shape));
  }
  return Join(inputs);
}

const KernelDef* SelectFor(DeviceType device, const PassContext& context, const NodeView& node) {
  for (const auto& [kernel, provenance] :
       context.registry.Candidates(node.attrs().op, KernelKey(device))) {
    const bool is_tuned =
        provenance->level > kPortableKernelLevel && provenance->level < kCustomKernelLevel;
    if (is_tuned && !context.optimize) continue;
    if (!kernel->accepts || kernel->accepts(node)) return kernel;
  }
  return nullptr;
}

BoundKernel Build(const PassContext& context, const NodeView& node, Placement placement) {
  const KernelDef* definition = SelectKernel(context, node);
  if (definition == nullptr) Fail("no kernel accepts the inputs ", DescribeInputs(node));
  BoundKernel kernel;
  if (IsEmpty(node)) {
    kernel.run = [](const KernelCall& /*call*/) {};
    kernel.definition = definition;
  } else if (placement == Placement::kHost) {
    kernel = Setup(OnHost(context), node).Bind(*definition);
  } else if (context.gpu == nullptr) {
    kernel.run = [](const KernelCall& /*call*/) { Fail("it was compiled without its GPU"); };
    kernel.definition = definition;
  } else {
    context.gpu->Use([&] { kernel = Setup(context, node).Bind(*definition); });
  }
  kernel.placement = placement;
  return kernel;
}

}  // namespace

void KernelCall::ParallelFor(int64_t count, int64_t cost,
                             FunctionRef<void(int64_t, int64_t)> body) const {
  opreg::ParallelFor(count, cost, lanes.count,
                     [&](int64_t begin, int64_t end, int /*lane*/) { body(begin, end); });
}

void KernelCall::ParallelFor(int64_t count, int64_t cost,
                             FunctionRef<void(int64_t, int64_t, std::byte*)> body) const {
  opreg::ParallelFor(count, cost, lanes.count, [&](int64_t begin, int64_t end, int lane) {
    body(begin, end, lanes.scratch + lane * lanes.scratch_bytes);
  });
}

const KernelDef* SelectKernel(const PassContext& context, const NodeView& node) {
  const KernelDef* kernel = SelectFor(context.device, context, node);
  if (kernel != nullptr || context.device == DeviceType::kCpu) return kernel;
  return SelectFor(DeviceType::kCpu, context, node);
}

PassContext OnHost(PassContext context) {
  context.device = DeviceType::kCpu;
  context.gpu = nullptr;
  return context;
}

Placement PlacementOf(const PassContext& context, const NodeView& node) {
  if (context.device == DeviceType::kCpu || SelectFor(context.device, context, node) == nullptr) {
    return Placement::kHost;
  }
  const std::string& op = node.attrs().op->name;
  return op == kToGpuOp    ? Placement::kToGpu
         : op == kToHostOp ? Placement::kToHost
                           : Placement::kGpu;
}

bool MayBeClaimed(const PassContext& context, const Op* op) {
  const auto kernels = context.registry.Candidates(op, KernelKey(context.device));
  return std::any_of(kernels.begin(), kernels.end(),
                     [](const auto& kernel) { return !kernel.value->may_be_rewritten; });
}

bool MayRewrite(const PassContext& context, const NodeView& node) {
  if (context.device == DeviceType::kCpu && !MayBeClaimed(context, node.attrs().op)) return true;
  const KernelDef* kernel = SelectKernel(context, node);
  return kernel == nullptr || kernel->may_be_rewritten;
}

bool UsesOnlyFirstOutput(const Node& node, const std::vector<int>& uses) {
  return std::none_of(node.outputs.begin() + 1, node.outputs.end(),
                      [&](ValueId id) { return uses[id] > 0; });
}

bool IsView(const PassContext& context, const NodeView& node, const std::vector<int>& uses) {
  return Holds(context.registry, kIsView, node) && node.in(0).bytes() == node.out().bytes() &&
         UsesOnlyFirstOutput(node.node(), uses) && MayRewrite(context, node);
}

BoundKernel BindKernel(const PassContext& context, const NodeView& node) {
  return WithContext([&] { return Describe(node.attrs()); },
                     [&] { return Build(context, node, PlacementOf(context, node)); });
}

const PassContext& ContextOf(KernelSetup& setup) { return dynamic_cast<Setup&>(setup).context(); }

void ChargeTo(KernelSetup& setup, ConstantPtr constant) {
  dynamic_cast<Setup&>(setup).Hold(std::move(constant));
}

ConstantPtr ComputeConstant(const PassContext& context, Digest id, int64_t bytes,
                            FunctionRef<void(std::byte*)> fill) {
  const auto build = [&]() -> ConstantPtr {
    auto constant = std::make_shared<Constant>(Constant{Buffer(bytes), id});
    fill(constant->bytes.data());
    return constant;
  };
  return context.constants == nullptr ? build()
                                      : context.constants->GetOrBuild<Constant>(id, build);
}

GpuConstantPtr UploadConstant(const PassContext& context, Digest id,
                              FunctionRef<ConstantPtr()> elements) {
  Device& gpu = *context.gpu;
  const auto build = [&]() -> GpuConstantPtr {
    const ConstantPtr constant = elements();
    std::shared_ptr<std::byte> copy = gpu.Allocate(constant->bytes.size());
    const std::shared_ptr<Stream> stream = gpu.TakeStream();
    gpu.Use([&] {
      stream->Copy(copy.get(), constant->bytes.data(), constant->bytes.size());
      stream->Wait();  // The streams that will read it know nothing of this one.
    });
    return copy;
  };
  if (context.constants == nullptr) return build();
  // The copy keeps its device alive, so no other can get the same address meanwhile.
  return context.constants->GetOrBuild<std::byte>(
      id.Then(Str("on device ", reinterpret_cast<uintptr_t>(&gpu))), build);
}

Digest DigestOf(const KernelDef& kernel) {
  return Digest::Of(Str("kernel ", reinterpret_cast<uintptr_t>(&kernel)));
}

Digest WithValue(const Digest& digest, const Value& value) {
  const std::string_view extents(reinterpret_cast<const char*>(value.shape.begin()),
                                 value.shape.rank() * sizeof(int64_t));
  const Digest contents = value.constant ? value.constant->id : Digest();
  return digest.Then(contents).Then(extents).Then(NameOf(value.dtype));
}

}  // namespace opreg
