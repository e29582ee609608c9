#include "backends/cpu/kernels/concat.h"

#include <algorithm>

#include "backends/cpu/kernels/kernels.h"
#include "backends/cpu/simd/routines.h"
#include "base/integers.h"

namespace opreg::cpu {
namespace {

// Calls write(call, block, first column) for blocks that fill the output from the first `parts`
// inputs.
template <typename Writer>
Kernel ConcatParts(const KernelSetup& setup, int parts, int64_t rows, Writer write) {
  constexpr int64_t kBlockFloats = 4096;  // Of the output, which the parts go through in turn.

  const int64_t total = setup.out().shape.size() / rows;
  const int64_t block_rows = CeilDiv(kBlockFloats, total);
  std::vector<int64_t> widths(parts);
  for (int i = 0; i < parts; ++i) widths[i] = setup.in(i).shape.size() / rows;
  return [=](const KernelCall& call) {
    call.ParallelFor(rows, total / 2 + 1, [&](int64_t begin, int64_t end) {
      for (int64_t row = begin; row < end; row += block_rows) {
        for (int64_t i = 0, column = 0; i < parts; column += widths[i++]) {
          write(call,
                {std::min(block_rows, end - row), widths[i], call.in<float>(i) + row * widths[i],
                 widths[i], call.out<float>() + row * total + column, total},
                column);
        }
      }
    });
  };
}

Kernel BuildConcat(KernelSetup& setup, const ConcatDesc& desc) {
  return ConcatParts(
      setup, setup.num_inputs(), desc.rows,
      [copy = ChooseBlockRoutines().copy](const KernelCall& /*call*/, const Block& block,
                                          int64_t /*column*/) { copy(block); });
}

}  // namespace

Kernel BuildConcatScaleShift(const KernelSetup& setup, FusedActivation activation) {
  const int parts = setup.num_inputs() - 2;
  return ConcatParts(setup, parts, setup.out().shape.size() / setup.out().shape.back(),
                     [=, run = ChooseBlockRoutines().scale_shift](
                         const KernelCall& call, const Block& block, int64_t column) {
                       run(block, call.in<float>(parts) + column,
                           call.in<float>(parts + 1) + column, nullptr, activation);
                     });
}

void AddConcatKernels(Transaction& tx) {
  AddPrimitiveKernel<ConcatDesc>(tx, {.name = "simd", .types = kAllFloat32, .build = BuildConcat});
}

}  // namespace opreg::cpu
