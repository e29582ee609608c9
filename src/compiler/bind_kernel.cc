#include "compiler/bind_kernel.h"

#include <algorithm>
#include <array>

#include "base/text.h"
#include "opreg/device.h"

namespace opreg {
namespace {

constexpr size_t kMostDerivedInputs = 8;

// Something derived from inputs that change, which is therefore made before each call.
struct LatePrepack {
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
  Setup(const PassContext& context, const NodeView& node, SubgraphCompiler compile)
      : KernelSetup(node.graph(), node.node()), context_(context), compile_(compile) {}

  BoundKernel Bind(const KernelDef& definition) && {
    bound_.definition = &definition;
    Require(definition.build != nullptr, "kernel '", definition.name, "' has no builder");
    bound_.run = definition.build(*this);
    Require(bound_.run != nullptr, "kernel '", definition.name, "' built nothing");
    for (const LatePrepack& prepack : late_prepacks_) {
      for (const int input : prepack.inputs) std::erase(bound_.unread_inputs, input);
    }
    if (!late_prepacks_.empty()) {
      bound_.run = [first = std::move(late_prepacks_), then = bound_.run](const KernelCall& call) {
        for (const LatePrepack& prepack : first) prepack.Run(call);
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
    bound_.thread_scratch_bytes = std::max(bound_.thread_scratch_bytes, Checked(bytes));
  }

  Derived Derive(std::string_view key, const std::vector<int>& inputs, int64_t bytes,
                 Deriver derive) override {
    return Derive(DigestOf(*bound_.definition).Then(key), inputs, bytes, std::move(derive));
  }

  Derived Repack(std::string_view recipe, int input, int64_t bytes, Converter pack,
                 Converter unpack) override {
    const Derived packed = Derive(Digest::Of(recipe), {input}, bytes,
                                  [pack = std::move(pack)](std::span<const void* const> inputs,
                                                           void* to) { pack(inputs[0], to); });
    if (context_.gpu != nullptr || !in(input).constant) return packed;
    LeaveUnread(input);
    in(input).constant->bytes.Replace(
        {bound_.derived.back(), std::bind_front(std::move(unpack), packed.ready)});
    return packed;
  }

  void LeaveUnread(int input) override {
    if (in(input).constant) bound_.unread_inputs.push_back(input);
  }

  std::shared_ptr<const CompiledSubgraph> Compile(const Subgraph& subgraph) override {
    Require(!attrs().subgraphs.empty() && context_.gpu == nullptr,
            "only a kernel on the CPU whose node has subgraphs can compile one");
    return compile_(subgraph, context_, *this, bound_.derived);
  }

 private:
  Derived Derive(Digest id, const std::vector<int>& inputs, int64_t bytes, Deriver derive) {
    Require(inputs.size() <= kMostDerivedInputs, "a kernel may derive from at most ",
            kMostDerivedInputs, " inputs at once");
    if (!std::all_of(inputs.begin(), inputs.end(), [&](int i) { return in(i).constant; })) {
      Require(context_.gpu == nullptr, "a kernel for a GPU can derive only from constant inputs");
      late_prepacks_.push_back({inputs, std::move(derive), ReserveScratch(bytes)});
      return {nullptr, late_prepacks_.back().target};
    }
    id = id.Then(Str(bytes));
    for (const int index : inputs) id = WithValue(id, in(index));
    const auto compute = [&] {
      return ComputeConstant(context_, id, bytes, [&](std::byte* target) {
        derive(borrowed_.emplace_back(*this, inputs).data, target);
      });
    };
    if (context_.gpu != nullptr) {
      for (const int input : inputs) LeaveUnread(input);
      return {bound_.derived_on_gpu.emplace_back(UploadConstant(context_, id, compute)).get(), {}};
    }
    bound_.derived.push_back(compute());
    return {bound_.derived.back()->bytes.data(), {}};
  }

  static int64_t Checked(int64_t bytes) {
    Require(bytes >= 0 && bytes <= kMaxPlanBytes, "its kernel needs ", bytes,
            " bytes of scratch memory; the limit is ", kMaxPlanBytes);
    return Aligned(bytes);
  }

  const PassContext& context_;
  const SubgraphCompiler compile_;
  BoundKernel bound_;
  std::vector<LatePrepack> late_prepacks_;
  std::vector<BorrowedInputs> borrowed_;  // So that an input is decoded once for all its parts.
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

BoundKernel Build(const PassContext& context, const NodeView& node, SubgraphCompiler compile) {
  const Placement placement = PlacementOf(context, node);
  const KernelDef* definition = SelectKernel(context, node);
  if (definition == nullptr) Fail("no kernel accepts the inputs ", DescribeInputs(node));
  BoundKernel kernel;
  if (IsEmpty(node)) {
    kernel.run = [](const KernelCall& /*call*/) {};
    kernel.definition = definition;
  } else if (placement == Placement::kHost) {
    kernel = Setup(OnHost(context), node, compile).Bind(*definition);
  } else if (context.gpu == nullptr) {
    kernel.run = [](const KernelCall& /*call*/) { Fail("it was compiled without its GPU"); };
    kernel.definition = definition;
  } else {
    context.gpu->Use([&] { kernel = Setup(context, node, compile).Bind(*definition); });
  }
  kernel.placement = placement;
  return kernel;
}

}  // namespace

BoundKernel BindKernel(const PassContext& context, const NodeView& node, SubgraphCompiler compile) {
  return WithContext([&] { return Describe(node.attrs()); },
                     [&] { return Build(context, node, compile); });
}

}  // namespace opreg
