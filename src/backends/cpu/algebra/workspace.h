// What the blocked factorisations stand on: views of matrices, memory, and products of any size.
#ifndef OPREG_BACKENDS_CPU_ALGEBRA_WORKSPACE_H_
#define OPREG_BACKENDS_CPU_ALGEBRA_WORKSPACE_H_

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include "backends/cpu/simd/lines.h"
#include "opreg/kernel.h"
#include "ops/common/matmul.h"

namespace opreg::cpu {

// Rows of elements that are held elsewhere. Thread-compatible.
template <typename T>
struct MatrixView {
  T* operator[](int64_t row) const { return data + row * stride; }
  MatrixView Block(int64_t row, int64_t column, int64_t height, int64_t width) const {
    return {data + row * stride + column, height, width, stride};
  }
  MatrixView Rows(int64_t first, int64_t count) const { return Block(first, 0, count, columns); }
  MatrixView Columns(int64_t first, int64_t count) const { return Block(0, first, rows, count); }
  // All that is at or beyond one element of the diagonal.
  MatrixView From(int64_t at) const { return Block(at, at, rows - at, columns - at); }
  operator MatrixView<const T>() const { return {data, rows, columns, stride}; }

  T* data;
  int64_t rows;
  int64_t columns;
  int64_t stride;
};

// Blocks of up to this order are done row by row. Larger ones are halved.
inline constexpr int64_t kMostUnblocked = 16;

// The first of two parts, in whole blocks.
constexpr int64_t FirstHalf(int64_t order) {
  return (order / kMostUnblocked + 1) / 2 * kMostUnblocked;
}

// A stack of memory: what a copy takes is free again once that is gone, so functions take it by
// value. Its products use the threads of `call`. Thread-compatible.
template <typename T>
class Workspace {
 public:
  using View = MatrixView<T>;
  using ConstView = MatrixView<const T>;

  enum class Update { kSet, kAdd, kSubtract };

  // How much memory TakeMatrix needs, and how much a product needs beyond all that was taken.
  static int64_t BytesOfMatrix(int64_t rows, int64_t columns);
  static int64_t BytesOfProduct(int64_t longest_side);

  Workspace(const KernelCall& call, const ops::Multiplier<T>& multiplier,
            const LineRoutines<T>& simd, std::byte* memory)
      : call_(&call), multiplier_(&multiplier), simd_(&simd), free_(memory) {}

  const LineRoutines<T>& simd() const { return *simd_; }

  // It needs up to kAlignment bytes more than its elements.
  template <typename Element>
  Element* Take(int64_t count) {
    auto* taken = reinterpret_cast<Element*>(free_);
    free_ += (count * sizeof(Element) + kAlignment - 1) / kAlignment * kAlignment;
    return taken;
  }
  View TakeMatrix(int64_t rows, int64_t columns);
  View TakeCopy(ConstView a, bool transposed = false);

  void Copy(ConstView from, View to, bool transposed = false) const;

  // Updates c with a * b, or with a times the transpose of b. It overlaps neither.
  void Multiply(ConstView a, ConstView b, Update update, View c,
                bool b_is_transposed = false) const;

  // y += the rows of `a`, at most kMostUnblocked, each times its weight.
  void AddRows(ConstView a, const T* weights, T* y) const;

 private:
  const KernelCall* call_;
  const ops::Multiplier<T>* multiplier_;
  const LineRoutines<T>* simd_;
  std::byte* free_;
};

template <typename T>
void SetIdentity(MatrixView<T> a) {
  for (int64_t i = 0; i < a.rows; ++i) {
    std::fill_n(a[i], a.columns, T{0});
    a[i][i] = 1;
  }
}

}  // namespace opreg::cpu

#endif  // OPREG_BACKENDS_CPU_ALGEBRA_WORKSPACE_H_
