// The strided copies that are transpositions.
#include <algorithm>
#include <optional>

#include "backends/cpu/kernels/kernels.h"
#include "backends/cpu/simd/routines.h"
#include "base/integers.h"

namespace opreg::cpu {
namespace {

// The input of a transposition that only turns each matrix of a batch, as a change of layout does.
struct Matrices {
  int64_t count = 1;
  int64_t rows = 1;
  int64_t columns = 1;
};

std::optional<Matrices> AsMatrices(const StridedCopyDesc& desc) {
  // Without the axes of extent 1, and with those merged that follow each other in the input.
  Shape extents;
  Strides strides;
  for (int axis = 0; axis < desc.shape.rank(); ++axis) {
    if (desc.shape[axis] == 1) continue;
    const int last = extents.rank() - 1;
    if (last >= 0 && strides[last] == desc.strides[axis] * desc.shape[axis]) {
      extents[last] *= desc.shape[axis];
      strides[last] = desc.strides[axis];
    } else {
      extents.Append(desc.shape[axis]);
      strides.Append(desc.strides[axis]);
    }
  }
  const int rank = extents.rank();
  if (desc.first != 0 || rank < 2 || rank > 3) return std::nullopt;
  const Matrices m{rank == 3 ? extents[0] : 1, extents[rank - 1], extents[rank - 2]};
  const bool fits = strides[rank - 2] == 1 && strides[rank - 1] == m.columns &&
                    (rank == 2 || strides[0] == m.rows * m.columns);
  return fits ? std::optional(m) : std::nullopt;
}

bool IsTranspose(const NodeView& /*node*/, const StridedCopyDesc& desc) {
  return AsMatrices(desc).has_value();
}

Kernel BuildTranspose(KernelSetup& /*setup*/, const StridedCopyDesc& desc) {
  constexpr int64_t kBand = 128;  // Along the longer side.
  const Matrices m = AsMatrices(desc).value();
  const bool is_tall = m.rows > m.columns;
  const int64_t bands = CeilDiv(std::max(m.rows, m.columns), kBand);
  return [=, transpose = ChooseBlockRoutines().transpose](const KernelCall& call) {
    call.ParallelFor(m.count * bands, m.rows * m.columns / bands, [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) {
        const int64_t matrix = i / bands * m.rows * m.columns;
        const int64_t row = is_tall ? i % bands * kBand : 0;
        const int64_t column = is_tall ? 0 : i % bands * kBand;
        transpose({is_tall ? std::min(kBand, m.rows - row) : m.rows,
                   is_tall ? m.columns : std::min(kBand, m.columns - column),
                   call.in<float>(0) + matrix + row * m.columns + column, m.columns,
                   call.out<float>() + matrix + column * m.rows + row, m.rows},
                  nullptr);
      }
    });
  };
}

}  // namespace

void AddTransposeKernels(Transaction& tx) {
  AddPrimitiveKernel<StridedCopyDesc>(
      tx, {.name = "simd", .types = kAllFloat32, .build = BuildTranspose, .accepts = IsTranspose});
}

}  // namespace opreg::cpu
