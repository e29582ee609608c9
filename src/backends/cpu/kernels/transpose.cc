// Transposition, and the second half of a deconvolution.
#include "ops/shape/transpose.h"

#include <algorithm>
#include <optional>

#include "backends/cpu/backend.h"
#include "backends/cpu/simd/routines.h"
#include "base/integers.h"
#include "ops/nn/deconvolution.h"

namespace opreg::cpu {
namespace {

// The input of a transposition that only turns each matrix of a batch, as a change of layout does.
struct Matrices {
  int64_t count = 1;
  int64_t rows = 1;
  int64_t columns = 1;
};

std::optional<Matrices> AsMatrices(const NodeView& node) {
  const Shape& shape = node.in(0).shape;
  Ints axes = ops::PermutationOfTranspose(node.attrs(), shape);
  std::erase_if(axes, [&](int64_t axis) { return shape[axis] == 1; });
  const auto rows = std::is_sorted_until(axes.begin(), axes.end());
  if (rows == axes.end() || !std::is_sorted(rows, axes.end())) return std::nullopt;
  const auto columns = std::lower_bound(axes.begin(), rows, *rows);
  if (*columns < axes.back()) return std::nullopt;
  const int64_t last = shape.rank();
  return Matrices{shape.size(0, *rows), shape.size(*rows, *columns), shape.size(*columns, last)};
}

Kernel BuildTranspose(KernelSetup& setup) {
  constexpr int64_t kBand = 128;  // Along the longer side.
  const Matrices m = AsMatrices(setup).value();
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

bool HasLongPixels(const NodeView& node) {
  constexpr int64_t kFewestChannels = 8;
  return node.params<ops::OverlapAddParams>().layout.channels_last() &&
         node.out().shape.back() >= kFewestChannels;
}

Kernel BuildOverlapAdd(KernelSetup& setup) {
  const auto& p = setup.params<ops::OverlapAddParams>();
  const ops::Window w = p.window.Over(Shape(p.size), p.layout.Spatial(setup.in(0).shape));
  const int64_t channels = setup.out().shape.back();
  return [=, add = ChooseRowRoutines().add,
          pixels = setup.out().shape.size() / channels](const KernelCall& call) {
    call.ParallelFor(pixels, channels, [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) {
        const int64_t first = i / w.in_pixels() * w.out_pixels();
        const float* sum = call.in<float>(1);
        float* y = call.out<float>() + i * channels;
        ops::ForEachCover(w, i % w.in_pixels(), [&](int64_t pixel, int64_t tap) {
          add(sum, 1, call.in<float>(0) + ((first + pixel) * w.taps() + tap) * channels, 1, y,
              channels);
          sum = y;
        });
        if (sum != y) std::copy_n(sum, channels, y);
      }
    });
  };
}

}  // namespace

void RegisterTranspose(Transaction& tx) {
  AddKernel(tx, "transpose", {"simd", BuildTranspose, [](const NodeView& node) {
                                return AsMatrices(node).has_value();
                              }});
  AddKernel(tx, "_opreg_overlap_add", {"simd", BuildOverlapAdd, HasLongPixels});
}

}  // namespace opreg::cpu
