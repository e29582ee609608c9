#include "backends/cpu/algebra/workspace.h"

#include "base/integers.h"

namespace opreg::cpu {
namespace {

// Of the part of b that is packed at a time. The width is a multiple of any panel's.
constexpr int64_t kPackedDepth = 256;
constexpr int64_t kPackedWidth = 256;
constexpr int64_t kWidestPanel = 64;

// An odd number of cache lines, so that the elements of a column do not compete for the cache.
template <typename T>
int64_t StrideOf(int64_t columns) {
  constexpr int64_t kLine = kAlignment / sizeof(T);
  return columns < kLine ? columns : (CeilDiv(columns, kLine) | 1) * kLine;
}

}  // namespace

template <typename T>
int64_t Workspace<T>::BytesOfMatrix(int64_t rows, int64_t columns) {
  return RoundUp(CheckedProduct({rows, StrideOf<T>(columns), sizeof(T)}), kAlignment);
}

template <typename T>
int64_t Workspace<T>::BytesOfProduct(int64_t longest_side) {
  return std::min(longest_side, kPackedDepth) *
         std::min(RoundUp(longest_side, kWidestPanel), kPackedWidth) * int64_t{sizeof(T)};
}

template <typename T>
MatrixView<T> Workspace<T>::TakeMatrix(int64_t rows, int64_t columns) {
  return {Take<T>(rows * StrideOf<T>(columns)), rows, columns, StrideOf<T>(columns)};
}

template <typename T>
MatrixView<T> Workspace<T>::TakeCopy(ConstView a, bool transposed) {
  const View copy = transposed ? TakeMatrix(a.columns, a.rows) : TakeMatrix(a.rows, a.columns);
  Copy(a, copy, transposed);
  return copy;
}

template <typename T>
void Workspace<T>::Copy(ConstView from, View to, bool transposed) const {
  if (!transposed) {
    for (int64_t i = 0; i < from.rows; ++i) std::copy_n(from[i], from.columns, to[i]);
    return;
  }
  constexpr int64_t kBand = 64;
  for (int64_t j = 0; j < from.columns; j += kBand) {
    simd_->transpose({from.rows, std::min(kBand, from.columns - j), from.data + j, from.stride,
                      to[j], to.stride});
  }
}

template <typename T>
void Workspace<T>::Multiply(ConstView a, ConstView b, Update update, View c,
                            bool b_is_transposed) const {
  const ops::Multiplier<T>& multiplier = *multiplier_;
  const int64_t width = multiplier.panel_width;
  const MatrixLayout layout = {b_is_transposed ? 1 : b.stride, b_is_transposed ? b.stride : 1};
  auto* const packed = reinterpret_cast<T*>(free_);
  for (int64_t k = 0; k < a.columns && c.rows > 0; k += kPackedDepth) {
    const int64_t depth = std::min(kPackedDepth, a.columns - k);
    for (int64_t first = 0; first < c.columns; first += kPackedWidth) {
      const int64_t columns = std::min(kPackedWidth, c.columns - first);
      for (int64_t j = 0; j < columns; j += width) {
        const int64_t count = std::min(width, columns - j);
        T* panel = packed + j * depth;
        ops::PackPanel(multiplier,
                       b.data + k * layout.row_stride + (first + j) * layout.column_stride, layout,
                       depth, count, panel);
        if (update != Update::kSubtract) continue;
        simd_->activate(panel, -1, 0, {}, panel, depth * RoundUp(count, multiplier.granule));
      }
      const auto run = [&](int64_t begin, int64_t end) {
        for (int64_t row = begin * ops::kMostPanelRows; row < end * ops::kMostPanelRows;
             row += ops::kMostPanelRows) {
          for (int64_t j = 0; j < columns; j += width) {
            multiplier.multiply({.rows = std::min(ops::kMostPanelRows, c.rows - row),
                                 .depth = depth,
                                 .columns = std::min(width, columns - j),
                                 .a = a[row] + k,
                                 .a_stride = a.stride,
                                 .panel = packed + j * depth,
                                 .c = c[row] + first + j,
                                 .c_stride = c.stride,
                                 .adds = k > 0 || update != Update::kSet});
          }
        }
      };
      call_->ParallelFor(CeilDiv(c.rows, ops::kMostPanelRows),
                         ops::kMostPanelRows * depth * columns / 16, run);
    }
  }
}

template <typename T>
void Workspace<T>::AddRows(ConstView a, const T* weights, T* y) const {
  int64_t offsets[kMostUnblocked];
  for (int64_t i = 0; i < a.rows; ++i) offsets[i] = i * a.stride;
  simd_->combine({a.data, offsets, a.rows}, weights, y, y, a.columns);
}

template class Workspace<float>;
template class Workspace<double>;

}  // namespace opreg::cpu
