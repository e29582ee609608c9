// Two ways to avoid a concatenation. Where a batch norm follows, as in every layer of a
// DenseNet, it reads the parts where they are. Where convolutions make the parts, as in an
// Inception block, they write them where they belong.
#include <algorithm>

#include "backends/cpu/kernels/concat.h"
#include "backends/cpu/kernels/fused_conv.h"
#include "backends/cpu/passes/passes.h"
#include "backends/cpu/passes/stages.h"
#include "backends/cpu/simd/routines.h"
#include "opreg/rewriter.h"

namespace opreg::cpu {
namespace {

// Their inputs are the parts of a concatenation along the last axis. The second has the scale and
// the shift after those.
constexpr const char* kConcatOp = "_opreg_concat";
constexpr const char* kConcatScaleShiftOp = "_opreg_joined_scale_shift";

// Its inputs are those of the convolutions, and then the parts that are only copied.
constexpr const char* kBranchesOp = "_opreg_branches";
struct BranchesParams {
  using Builder = Kernel (*)(KernelSetup&, int64_t pitch);
  Stages stages;
  std::vector<Builder> builders;
  std::vector<int64_t> columns;  // Where each part starts, in the order of the inputs.
};

Kernel BuildBranches(KernelSetup& setup) {
  const auto& p = setup.params<BranchesParams>();
  const int64_t pitch = setup.out().shape.back();
  const int64_t rows = setup.out().shape.size() / pitch;
  std::vector<Kernel> branches;
  for (size_t i = 0; i < p.builders.size(); ++i) {
    StageSetup stage(setup, p.stages, i);
    branches.emplace_back([convolve = p.builders[i](stage, pitch), first = stage.first_input(),
                           count = stage.num_inputs()](KernelCall call) {
      call.inputs = call.inputs.subspan(first, count);
      convolve(call);
    });
  }
  for (int input = p.stages.first_inputs.back(); input < setup.num_inputs(); ++input) {
    branches.emplace_back([=, width = setup.in(input).shape.back(),
                           copy = ChooseBlockRoutines().copy](const KernelCall& call) {
      call.ParallelFor(rows, width / 2 + 1, [&](int64_t begin, int64_t end) {
        copy({end - begin, width, call.in<float>(input) + begin * width, width,
              call.out<float>() + begin * pitch, pitch});
      });
    });
  }
  return [branches, columns = p.columns](KernelCall call) {
    auto* const whole = call.out<float>();
    for (size_t i = 0; i < branches.size(); ++i) {
      void* const part = whole + columns[i];
      call.outputs = {&part, 1};
      branches[i](call);
    }
  };
}

ConcatDesc AlongLastAxis(const NodeView& node) {
  return {node.out().shape.size(0, node.out().shape.rank() - 1)};
}

// Null unless the node is a convolution that can write into a wider image.
BranchesParams::Builder BuilderOfBranch(const PassContext& context, const NodeView& node) {
  const ops::FusedConvParams* p = MatchFusedConv(context, node);
  if (p == nullptr || p->residual || !p->output_layout.channels_last()) return nullptr;
  const std::string& kernel = SelectKernel(context, node)->name;
  if (kernel.ends_with("winograd")) return BuildWinograd;
  return kernel.ends_with("gemm") ? BuildDirect : nullptr;
}

void JoinBranches(Graph& graph, const PassContext& context) {
  const std::vector<int> uses = CountUses(graph);
  std::vector<const Node*> producers(graph.values.size());
  for (Node& node : graph.nodes) {
    producers[node.outputs[0]] = &node;
    if (!MatchLastAxisConcat(context, {graph, node})) continue;
    BranchesParams p;
    std::vector<ValueId> inputs;
    std::vector<std::pair<ValueId, int64_t>> copied;
    int64_t column = 0;
    for (const ValueId id : node.inputs) {
      const Node* branch = uses[id] == 1 ? producers[id] : nullptr;
      if (const auto build = branch ? BuilderOfBranch(context, {graph, *branch}) : nullptr) {
        p.stages.Append(context, {graph, *branch});
        p.builders.push_back(build);
        p.columns.push_back(column);
        inputs.insert(inputs.end(), branch->inputs.begin(), branch->inputs.end());
      } else {
        copied.emplace_back(id, column);
      }
      column += graph.values[id].shape.back();
    }
    if (p.builders.empty()) continue;
    for (const auto& [id, first] : copied) {
      inputs.push_back(id);
      p.columns.push_back(first);
    }
    node.attrs = MakeTypedAttrs(context.registry.GetOp(kBranchesOp), *node.attrs, std::move(p));
    node.inputs = std::move(inputs);
  }
  RemoveUnused(graph);
}

// A concatenation that nothing reads any more is removed. One that is still read takes the parts of
// those inside it, so that a chain of them is not needed just for its last.
void FuseJoins(Graph& graph, const PassContext& context) {
  constexpr size_t kMostParts = 64;
  std::vector<const Node*> concats(graph.values.size());
  for (Node& node : graph.nodes) {
    const NodeView view(graph, node);

    if (MatchLastAxisConcat(context, view)) {
      std::vector<ValueId> parts;
      for (const ValueId id : node.inputs) {
        if (concats[id] != nullptr && parts.size() + concats[id]->inputs.size() < kMostParts) {
          parts.insert(parts.end(), concats[id]->inputs.begin(), concats[id]->inputs.end());
        } else {
          parts.push_back(id);
        }
      }
      if (parts != node.inputs) {
        node.attrs = MakeTypedAttrs(context.registry.GetOp(kConcatOp), *node.attrs, {});
        node.inputs = std::move(parts);
      }
      if (node.inputs.size() <= kMostParts) concats[node.outputs[0]] = &node;
    } else if (!node.inputs.empty() && concats[node.inputs[0]] != nullptr) {
      const std::optional<ScaleShiftDesc> desc = Match<ScaleShiftDesc>(context, view);
      if (!desc || desc->channels.inner != 1 || desc->channels.extent != view.out().shape.back())
        continue;
      std::vector<ValueId> inputs = concats[node.inputs[0]]->inputs;
      inputs.insert(inputs.end(), node.inputs.begin() + 1, node.inputs.end());
      node.attrs = MakeTypedAttrs(context.registry.GetOp(kConcatScaleShiftOp), *node.attrs,
                                  desc->activation);
      node.inputs = std::move(inputs);
    }
  }
  RemoveUnused(graph);
}

}  // namespace

void AddConcatFusionPasses(Transaction& tx) {
  DefineFusedOp(tx, kConcatOp, "Nested concatenations along the last axis, as one.")
      .primitive(AlongLastAxis);
  const auto scale_shift = [](KernelSetup& setup) {
    return BuildConcatScaleShift(setup, setup.params<FusedActivation>());
  };
  DefineFusedOp(tx, kConcatScaleShiftOp,
                "A scale and shift of a concatenation, which is never written out.")
      .set(KernelKey(DeviceType::kCpu), {"simd", scale_shift, nullptr, true}, kTunedKernelLevel);
  AddPass(tx, 920, "FuseJoins", "Lets a batch norm read the parts of a concatenation.", FuseJoins);

  SetStagedKernel<BranchesParams>(
      DefineFusedOp(tx, kBranchesOp,
                    "A concatenation whose convolutions write their parts in place."),
      "in place", BuildBranches);
  AddPass(tx, 940, "JoinBranches", "Lets convolutions write into a concatenation.", JoinBranches);
}

}  // namespace opreg::cpu
