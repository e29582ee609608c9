// Concatenation, and two ways to avoid it. Where a batch norm follows, as in every layer of a
// DenseNet, it reads the parts where they are. Where convolutions make the parts, as in an
// Inception block, they write them where they belong.
#include <algorithm>

#include "backends/cpu/backend.h"
#include "backends/cpu/kernels/fused_conv.h"
#include "backends/cpu/passes/stages.h"
#include "backends/cpu/simd/routines.h"
#include "base/integers.h"
#include "compiler/kernel_selection.h"
#include "opreg/rewriter.h"
#include "ops/nn/scale_shift.h"
#include "ops/shape/concat.h"

namespace opreg::cpu {
namespace {

// Its inputs are the parts, to be joined along the last axis, and then the scale and the shift.
constexpr const char* kJoinedOp = "_opreg_joined_scale_shift";

// Its inputs are those of the convolutions, and then the parts that are only copied.
constexpr const char* kBranchesOp = "_opreg_branches";
struct BranchesParams {
  using Builder = Kernel (*)(KernelSetup&, int64_t pitch);
  Stages stages;
  std::vector<Builder> builders;
  std::vector<int64_t> columns;  // Where each part starts, in the order of the inputs.
};

// Calls move(call, block, first column) for blocks that fill the output from the first `parts`
// inputs.
template <typename Mover>
Kernel JoinParts(const KernelSetup& setup, int parts, int axis, Mover move) {
  constexpr int64_t kBlockFloats = 4096;  // Of the output, which the parts go through in turn.
  const int64_t rows = setup.out().shape.size(0, axis);
  const int64_t total = setup.out().shape.size() / rows;
  const int64_t block_rows = CeilDiv(kBlockFloats, total);
  std::vector<int64_t> widths(parts);
  for (int i = 0; i < parts; ++i) widths[i] = setup.in(i).shape.size() / rows;
  return [=](const KernelCall& call) {
    call.ParallelFor(rows, total / 2 + 1, [&](int64_t begin, int64_t end) {
      for (int64_t row = begin; row < end; row += block_rows) {
        for (int64_t i = 0, column = 0; i < parts; column += widths[i++]) {
          move(call,
               {std::min(block_rows, end - row), widths[i], call.in<float>(i) + row * widths[i],
                widths[i], call.out<float>() + row * total + column, total},
               column);
        }
      }
    });
  };
}

Kernel BuildConcat(KernelSetup& setup) {
  return JoinParts(
      setup, setup.num_inputs(), ops::AxisOfConcat(setup),
      [copy = ChooseBlockRoutines().copy](const KernelCall& /*call*/, const Block& block,
                                          int64_t /*column*/) { copy(block); });
}

Kernel BuildJoinedScaleShift(KernelSetup& setup) {
  const int parts = setup.num_inputs() - 2;
  return JoinParts(
      setup, parts, setup.out().shape.rank() - 1,
      [=, activation = setup.params<FusedActivation>(), run = ChooseBlockRoutines().scale_shift](
          const KernelCall& call, const Block& block, int64_t column) {
        run(block, call.in<float>(parts) + column, call.in<float>(parts + 1) + column, activation);
      });
}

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

bool JoinsLastAxis(const PassContext& context, const NodeView& node) {
  return IsPlain(context, node, "Concat") && ops::AxisOfConcat(node) == node.out().shape.rank() - 1;
}

// Null unless the node is a convolution that can write into a wider image.
BranchesParams::Builder BuilderOfBranch(const PassContext& context, const NodeView& node) {
  if (!IsPlain(context, node, "_opreg_conv") || node.params<FusedConv::Params>().residual ||
      !node.params<FusedConv::Params>().output_layout.channels_last()) {
    return nullptr;
  }
  const std::string& kernel = SelectKernel(context, node)->name;
  return kernel == "gemm" ? BuildDirect : kernel == "winograd" ? BuildWinograd : nullptr;
}

void JoinBranches(Graph& graph, const PassContext& context) {
  const std::vector<int> uses = CountUses(graph);
  std::vector<const Node*> producers(graph.values.size());
  for (Node& node : graph.nodes) {
    producers[node.outputs[0]] = &node;
    if (!JoinsLastAxis(context, {graph, node})) continue;
    BranchesParams p;
    std::vector<ValueId> inputs;
    std::vector<std::pair<ValueId, int64_t>> copied;
    int64_t column = 0;
    for (const ValueId id : node.inputs) {
      const Node* branch = uses[id] == 1 ? producers[id] : nullptr;
      if (const auto build = branch ? BuilderOfBranch(context, {graph, *branch}) : nullptr) {
        p.stages.Append(context.registry, {graph, *branch});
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
    node.attrs = FusedAttrs(context.registry, kBranchesOp, *node.attrs, std::move(p));
    node.inputs = std::move(inputs);
  }
  RemoveUnused(graph);
}

// A concatenation that nothing reads any more is removed. One that is still read takes the parts of
// those inside it, so that a chain of them is not needed just for its last.
void FuseJoins(Graph& graph, const PassContext& context) {
  constexpr size_t kMostParts = 64;
  std::vector<const Node*> joins(graph.values.size());
  for (Node& node : graph.nodes) {
    const NodeView view(graph, node);
    const int last_axis = view.out().shape.rank() - 1;
    if (JoinsLastAxis(context, view)) {
      std::vector<ValueId> parts;
      for (const ValueId id : node.inputs) {
        if (joins[id] != nullptr && parts.size() + joins[id]->inputs.size() < kMostParts) {
          parts.insert(parts.end(), joins[id]->inputs.begin(), joins[id]->inputs.end());
        } else {
          parts.push_back(id);
        }
      }
      node.attrs = ChangeAttrs(context.registry, *node.attrs, {{"num_args", Str(parts.size())}});
      node.inputs = std::move(parts);
      if (node.inputs.size() <= kMostParts) joins[node.outputs[0]] = &node;
    } else if (IsPlain(context, view, "_opreg_scale_shift") && joins[node.inputs[0]] != nullptr) {
      const auto& p = view.params<ops::ScaleShiftParams>();
      if (view.out().shape.Axis(p.axis) != last_axis) continue;
      std::vector<ValueId> inputs = joins[node.inputs[0]]->inputs;
      inputs.insert(inputs.end(), node.inputs.begin() + 1, node.inputs.end());
      node.attrs = FusedAttrs(context.registry, kJoinedOp, *node.attrs, p.activation);
      node.inputs = std::move(inputs);
    }
  }
  RemoveUnused(graph);
}

}  // namespace

void RegisterConcatFusion(Transaction& tx) {
  AddKernel(tx, "Concat", {"simd", BuildConcat});
  AddFusedOp(tx, kJoinedOp, "A scale and shift of a concatenation, which is never written out.");
  AddKernel(tx, kJoinedOp, {"simd", BuildJoinedScaleShift});
  AddPass(tx, 920, "FuseJoins", "Lets a batch norm read the parts of a concatenation.", FuseJoins);

  AddFusedOp(tx, kBranchesOp, "A concatenation whose convolutions write their parts in place.");
  tx.op(kBranchesOp).set_attr(kFlops, [](const NodeView& node) {
    return node.params<BranchesParams>().stages.flops;
  });
  AddKernel(tx, kBranchesOp, {"in place", BuildBranches});
  AddPass(tx, 940, "JoinBranches", "Lets convolutions write into a concatenation.", JoinBranches);
}

}  // namespace opreg::cpu
