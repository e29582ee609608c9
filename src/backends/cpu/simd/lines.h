// Innermost loops for float and for double, whose vectors run along a line of neighbouring
// elements: a row of a matrix, or of an image in any layout. What routines.h says holds here too.
#ifndef OPREG_BACKENDS_CPU_SIMD_LINES_H_
#define OPREG_BACKENDS_CPU_SIMD_LINES_H_

#include <cstdint>

#include "opreg/op_traits.h"
#include "ops/common/matmul.h"

namespace opreg::cpu {

// Lines that start at some offsets from `x`. There may be none.
template <typename T>
struct Lines {
  const T* x;
  const int64_t* offsets;
  int64_t count;
};

// to = bias + the sum of the terms, for some evenly spaced rows of each.
template <typename T>
struct RowSums {
  int64_t rows;
  int64_t columns;
  Lines<T> terms;  // Of the first row.
  int64_t term_stride;
  Lines<T> weights;  // For each term and column, or none.
  const T* bias;     // For each column, or null.
  T* to;
  int64_t to_stride;
};

// A row of the upper triangle of a symmetric matrix A, and vectors that start in the same column.
template <typename T>
struct SymmetricRow {
  T* row;
  const T* v;
  const T* w;
  const T* u;
  T* product;
  int64_t length;  // From the diagonal on.
};

template <typename T>
struct LineRoutines {
  // These fold the lines into the `length` elements of y, which overlaps none of them.
  void (*sum)(const Lines<T>&, T* y, int64_t length);
  void (*largest)(const Lines<T>&, T* y, int64_t length);  // Skips NaN, and starts at the lowest.
  // The sum of each line times its weight, plus `addend`, which may be y or null.
  void (*combine)(const Lines<T>&, const T* weights, const T* addend, T* y, int64_t length);
  // base = shift + scale * the sum of their squares, and y = x / base ^ 0.75.
  void (*normalize)(const Lines<T>&, T scale, T shift, T* base, T* y, int64_t length);

  void (*sum_rows)(const RowSums<T>&);
  void (*transpose)(const ops::MatrixBlock<T>&);
  T (*dot)(const T* a, const T* b, int64_t length);
  // y = activation(x * scale + shift). They may be the same.
  void (*activate)(const T* x, T scale, T shift, FusedActivation, T* y, int64_t length);
  // This row's share of A -= v w' + w v', and then of product += A u.
  void (*update_symmetric)(const SymmetricRow<T>&);
};

template <typename T>
const LineRoutines<T>& ChooseLineRoutines();
template <>
const LineRoutines<float>& ChooseLineRoutines();
template <>
const LineRoutines<double>& ChooseLineRoutines();

}  // namespace opreg::cpu

#endif  // OPREG_BACKENDS_CPU_SIMD_LINES_H_
