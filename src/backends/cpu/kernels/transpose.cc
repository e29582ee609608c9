// The strided copies that are transpositions.
#include <algorithm>
#include <optional>

#include "backends/cpu/kernels/kernels.h"
#include "backends/cpu/kernels/reals.h"
#include "backends/cpu/simd/lines.h"
#include "base/integers.h"
#include "ops/common/strided.h"

namespace opreg::cpu {
namespace {

// A copy as a batch of matrices that are turned. Their rows run along the last axis of the output,
// and their columns along the one that is contiguous in the input.
struct Matrices {
  ops::RowOffsets starts;  // In the input and in the output.
  int64_t rows;
  int64_t columns;
  int64_t from_stride;
  int64_t to_stride;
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
  const int last = extents.rank() - 1;
  const int across = std::find(strides.begin(), strides.end(), 1) - strides.begin();
  if (across >= last || strides[last] <= 1) return std::nullopt;
  // Many tiny matrices are gathered faster.
  constexpr int64_t kFewestElements = 12;
  if (last > 1 && extents[last] * extents[across] < kFewestElements) return std::nullopt;
  const Strides dense = ops::DenseStrides(extents);
  return Matrices{{extents.With(last, 1).With(across, 1), strides, dense},
                  extents[last],
                  extents[across],
                  strides[last],
                  dense[across]};
}

bool IsTranspose(const NodeView& /*node*/, const StridedCopyDesc& desc) {
  return AsMatrices(desc).has_value();
}

template <typename T>
Kernel TransposeMatrices(const StridedCopyDesc& desc) {
  constexpr int64_t kBandElements = 4096;
  constexpr int64_t kNarrowestBand = 128;
  const Matrices m = AsMatrices(desc).value();
  const bool is_tall = m.rows > m.columns;
  // Along the longer side.
  const int64_t band = RoundUp(CeilDiv(kBandElements, std::min(m.rows, m.columns)), kNarrowestBand);
  const int64_t bands = CeilDiv(std::max(m.rows, m.columns), band);
  const int64_t count = m.starts.rows() * m.starts.row_length();
  return [=, first = desc.first,
          transpose = ChooseLineRoutines<T>().transpose](const KernelCall& call) {
    call.ParallelFor(count * bands, m.rows * m.columns / bands, [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) {
        const auto start = [&, matrix = i / bands](int tensor) {
          return m.starts.RowStart(tensor, matrix / m.starts.row_length()) +
                 matrix % m.starts.row_length() * m.starts.step(tensor);
        };
        const int64_t row = is_tall ? i % bands * band : 0;
        const int64_t column = is_tall ? 0 : i % bands * band;
        transpose({is_tall ? std::min(band, m.rows - row) : m.rows,
                   is_tall ? m.columns : std::min(band, m.columns - column),
                   call.in<T>(0) + first + start(0) + row * m.from_stride + column, m.from_stride,
                   call.out<T>() + start(1) + column * m.to_stride + row, m.to_stride});
      }
    });
  };
}

Kernel BuildTranspose(KernelSetup& setup, const StridedCopyDesc& desc) {
  return setup.out().dtype == DType::kFloat32 ? TransposeMatrices<float>(desc)
                                              : TransposeMatrices<double>(desc);
}

}  // namespace

void AddTransposeKernels(Transaction& tx) {
  AddPrimitiveKernel<StridedCopyDesc>(
      tx, {.name = "simd", .types = kAllReals, .build = BuildTranspose, .accepts = IsTranspose});
}

}  // namespace opreg::cpu
