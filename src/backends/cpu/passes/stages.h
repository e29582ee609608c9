// For a node that does the work of several others, its stages, with kernels of their own.
#ifndef OPREG_BACKENDS_CPU_PASSES_STAGES_H_
#define OPREG_BACKENDS_CPU_PASSES_STAGES_H_

#include <vector>

#include "compiler/kernel_selection.h"
#include "graph/origin.h"
#include "opreg/op_def.h"
#include "opreg/op_traits.h"

namespace opreg::cpu {

// The inputs of the whole node start with those of all stages in turn. Thread-compatible.
struct Stages {
  void Append(const PassContext& context, const NodeView& node) {
    flops += CountFlops(context.registry, node);
    has_bfloat16 |= SelectKernel(context, node)->name.starts_with("bf16");
    first_inputs.push_back(first_inputs.back() + node.num_inputs());
    Node stage = node.node();
    for (std::vector<ValueId>* ids : {&stage.inputs, &stage.outputs}) {
      for (ValueId& id : *ids) id = graph.Add(node.graph().values[id]);
    }
    graph.nodes.push_back(std::move(stage));
    if (node.graph().attrs.contains(kAllowBfloat16)) graph.attrs[kAllowBfloat16] = true;
  }

  Graph graph;
  std::vector<int> first_inputs = {0};
  double flops = 0;
  bool has_bfloat16 = false;
};

// For an operator whose Params have `stages`. Its kernel's name tells if one of those rounds.
template <typename Params>
void SetStagedKernel(OpDef op, const std::string& name, const KernelBuilder& build) {
  const auto rounds = [](const NodeView& node) {
    return node.params<Params>().stages.has_bfloat16;
  };
  op.set(kFlops, [](const NodeView& node) { return node.params<Params>().stages.flops; })
      .set(KernelKey(DeviceType::kCpu), {name, build, nullptr, true}, kTunedKernelLevel)
      .set(KernelKey(DeviceType::kCpu), {"bf16 " + name, build, rounds, true},
           kTunedKernelLevel + 1);
}

// Builds a stage as a part of the whole node's kernel. Thread-compatible.
class StageSetup final : public KernelSetup {
 public:
  StageSetup(KernelSetup& whole, const Stages& stages, size_t index)
      : KernelSetup(stages.graph, stages.graph.nodes[index]),
        whole_(whole),
        first_input_(stages.first_inputs[index]) {}

  Device* device() const override { return nullptr; }
  Scratch ReserveScratch(int64_t bytes) override { return whole_.ReserveScratch(bytes); }
  void ReserveLaneScratch(int64_t bytes) override { whole_.ReserveLaneScratch(bytes); }
  Derived Derive(std::string_view recipe, const std::vector<int>& inputs, int64_t bytes,
                 Deriver derive) override {
    std::vector<int> shifted = inputs;
    for (int& input : shifted) input += first_input_;
    return whole_.Derive(recipe, shifted, bytes, std::move(derive));
  }
  Derived Repack(std::string_view recipe, int input, int64_t bytes, Converter pack,
                 Converter unpack) override {
    return whole_.Repack(recipe, first_input_ + input, bytes, std::move(pack), std::move(unpack));
  }
  void LeaveUnread(int input) override { whole_.LeaveUnread(first_input_ + input); }

  int first_input() const { return first_input_; }

 private:
  KernelSetup& whole_;
  int first_input_;
};

}  // namespace opreg::cpu

#endif  // OPREG_BACKENDS_CPU_PASSES_STAGES_H_
