// Concatenation. Where a batch norm follows, as in every layer of a DenseNet, it reads the parts
// where they are, and the joined tensor is never written.
#include <algorithm>

#include "backends/cpu/kernels.h"
#include "backends/cpu/simd/routines.h"
#include "base/integers.h"
#include "graph/rewriter.h"
#include "ops/nn/scale_shift.h"
#include "ops/shape/concat.h"

namespace opreg::cpu {
namespace {

// Its inputs are the parts, to be joined along the last axis, and then the scale and the shift.
constexpr const char* kJoinedOp = "_opreg_joined_scale_shift";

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
  return JoinParts(setup, setup.num_inputs(), ops::AxisOfConcat(setup),
                   [copy = ChooseMoveRoutines().copy](const KernelCall& /*call*/, const Move& block,
                                                      int64_t /*column*/) { copy(block); });
}

Kernel BuildJoinedScaleShift(KernelSetup& setup) {
  const int parts = setup.num_inputs() - 2;
  return JoinParts(setup, parts, setup.out().shape.rank() - 1,
                   [=, clamp = setup.params<Clamp>(), run = ChooseMoveRoutines().scale_shift](
                       const KernelCall& call, const Move& block, int64_t column) {
                     run(block, call.in<float>(parts) + column, call.in<float>(parts + 1) + column,
                         clamp);
                   });
}

// A concatenation that nothing reads any more is removed. One that is still read takes the parts of
// those inside it, so that a chain of them is not needed just for its last.
void FuseJoins(Graph& graph, const PassContext& context) {
  constexpr size_t kMostParts = 64;
  std::vector<const Node*> joins(graph.values.size());
  for (Node& node : graph.nodes) {
    const NodeView view(graph, node);
    const int last_axis = view.out().shape.rank() - 1;
    if (IsPlain(context, view, "Concat") && ops::AxisOfConcat(view) == last_axis) {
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
      node.attrs = FusedAttrs(context.registry, kJoinedOp, node.attrs->name, p.clamp);
      node.inputs = std::move(inputs);
    }
  }
  RemoveUnused(graph);
}

}  // namespace

void RegisterJoins(Transaction& tx) {
  AddKernel(tx, "Concat", {"simd", BuildConcat});
  AddFusedOp(tx, kJoinedOp, "A scale and shift of a concatenation, which is never written out.");
  AddKernel(tx, kJoinedOp, {"simd", BuildJoinedScaleShift});
  AddPass(tx, 920, "FuseJoins", "Lets a batch norm read the parts of a concatenation.", FuseJoins);
}

}  // namespace opreg::cpu
