#include "backends/cpu/algebra/triangular.h"

#include <cmath>

#include "base/vector_loop.h"
#include "ops/common/dense_algebra.h"

namespace opreg::cpu {
namespace {

// A triangle and its right-hand side in two parts, of which only the second depends on the other.
template <typename T>
struct Halves {
  Halves(const Triangle<T>& t, MatrixView<T> b) {
    const int64_t top = FirstHalf(b.rows);
    const int64_t bottom = b.rows - top;
    first = t.Part(0, top);
    second = t.Part(top, bottom);
    first_rows = b.Rows(0, top);
    second_rows = b.Rows(top, bottom);
    coupling =
        t.is_lower ? t.square.Block(top, 0, bottom, top) : t.square.Block(0, top, top, bottom);
    if (t.is_lower) return;
    std::swap(first, second);
    std::swap(first_rows, second_rows);
  }

  Triangle<T> first;
  Triangle<T> second;
  MatrixView<const T> coupling;
  MatrixView<T> first_rows;
  MatrixView<T> second_rows;
};

// Adds to a row of b the other rows, each times `sign` and its element in that row of a triangle.
template <typename T>
void AddOffDiagonal(const Workspace<T>& work, const Triangle<T>& t, int64_t row, T sign,
                    MatrixView<T> b) {
  const int64_t first = t.is_lower ? 0 : row + 1;
  const int64_t count = t.is_lower ? row : b.rows - first;
  if (count == 0) return;
  T weights[kMostUnblocked];
  for (int64_t k = 0; k < count; ++k) weights[k] = sign * t.square[row][first + k];
  work.AddRows(b.Rows(first, count), weights, b[row]);
}

template <typename T>
void MultiplyStrip(const Workspace<T>& work, const Triangle<T>& t, MatrixView<T> b) {
  if (b.rows > kMostUnblocked) {
    const Halves<T> h(t, b);
    MultiplyStrip(work, h.second, h.second_rows);
    work.Multiply(h.coupling, h.first_rows, Workspace<T>::Update::kAdd, h.second_rows);
    return MultiplyStrip(work, h.first, h.first_rows);
  }
  for (int64_t i = 0; i < b.rows; ++i) {
    const int64_t row = t.is_lower ? b.rows - 1 - i : i;  // Before the rows that it reads change.
    if (!t.has_unit_diagonal)
      work.simd().activate(b[row], t.square[row][row], 0, {}, b[row], b.columns);
    AddOffDiagonal(work, t, row, T{1}, b);
  }
}

template <typename T>
void SolveStrip(const Workspace<T>& work, const Triangle<T>& t, MatrixView<T> b) {
  if (b.rows > kMostUnblocked) {
    const Halves<T> h(t, b);
    SolveStrip(work, h.first, h.first_rows);
    work.Multiply(h.coupling, h.first_rows, Workspace<T>::Update::kSubtract, h.second_rows);
    return SolveStrip(work, h.second, h.second_rows);
  }
  for (int64_t i = 0; i < b.rows; ++i) {
    const int64_t row = t.is_lower ? i : b.rows - 1 - i;
    AddOffDiagonal(work, t, row, T{-1}, b);
    if (!t.has_unit_diagonal)
      work.simd().activate(b[row], 1 / t.square[row][row], 0, {}, b[row], b.columns);
  }
}

// c -= a * b in the upper triangle of c, and in a few elements below it.
template <typename T>
void SubtractAbove(const Workspace<T>& work, MatrixView<T> a, MatrixView<T> b, MatrixView<T> c) {
  constexpr auto kSubtract = Workspace<T>::Update::kSubtract;
  if (c.rows <= 4 * kMostUnblocked) return work.Multiply(a, b, kSubtract, c);
  const int64_t top = FirstHalf(c.rows);
  const int64_t rest = c.rows - top;
  SubtractAbove(work, a.Rows(0, top), b.Columns(0, top), c.Block(0, 0, top, top));
  work.Multiply(a.Rows(0, top), b.Columns(top, rest), kSubtract, c.Block(0, top, top, rest));
  SubtractAbove(work, a.Rows(top, rest), b.Columns(top, rest), c.From(top));
}

// Factors a few columns, as the rows of their transpose. The exchanges apply to whole rows of `a`.
template <typename T>
void FactorPanel(Workspace<T> work, MatrixView<T> a, int64_t first, int64_t width,
                 int64_t* pivots) {
  const int64_t height = a.rows - first;
  const MatrixView<T> panel = work.TakeCopy(a.Block(first, first, height, width), true);
  for (int64_t j = 0; j < width; ++j) {
    T* column = panel[j];
    T weights[kMostUnblocked];
    for (int64_t k = 0; k < j; ++k) {
      for (int64_t i = k + 1; i < j; ++i) column[i] -= panel[k][i] * column[k];
      weights[k] = -column[k];
    }
    work.AddRows(panel.Block(0, j, j, height - j), weights, column + j);
    int64_t pivot = j;
    T largest = std::abs(column[j]);
    for (int64_t i = j + 1; i < height; ++i) {
      if (std::abs(column[i]) > largest) [[unlikely]] {
        largest = std::abs(column[i]);
        pivot = i;
      }
    }
    pivots[first + j] = first + pivot;
    if (pivot != j) {
      for (int64_t k = 0; k < width; ++k) std::swap(panel[k][j], panel[k][pivot]);
      std::swap_ranges(a[first + j], a[first + j] + a.columns, a[first + pivot]);
    }
    // Dividing keeps the factor of an equal row at exactly 1, and so a singular matrix singular.
    T* below = column + j + 1;
    if (largest != 0)
      SetEach(below, height - j - 1, [below, by = column[j]](int64_t i) { return below[i] / by; });
  }
  work.Copy(panel, a.Block(first, first, height, width), true);
}

template <typename T>
void FactorColumns(const Workspace<T>& work, MatrixView<T> a, int64_t first, int64_t width,
                   int64_t* pivots) {
  if (width <= kMostUnblocked) return FactorPanel(work, a, first, width, pivots);
  const int64_t left = FirstHalf(width);
  const int64_t middle = first + left;
  FactorColumns(work, a, first, left, pivots);
  const MatrixView<T> upper = a.Block(first, middle, left, width - left);
  SolveTriangle<T>(work, {a.Block(first, first, left, left), true, true}, upper);
  work.Multiply(a.Block(middle, first, a.rows - middle, left), upper,
                Workspace<T>::Update::kSubtract,
                a.Block(middle, middle, a.rows - middle, width - left));
  FactorColumns(work, a, middle, width - left, pivots);
}

}  // namespace

template <typename T>
void MultiplyTriangle(const Workspace<T>& work, const Triangle<T>& t, MatrixView<T> b) {
  for (int64_t j = 0; j < b.columns; j += kStripColumns) {
    MultiplyStrip(work, t, b.Columns(j, std::min(kStripColumns, b.columns - j)));
  }
}

template <typename T>
void SolveTriangle(const Workspace<T>& work, const Triangle<T>& t, MatrixView<T> b) {
  for (int64_t j = 0; j < b.columns; j += kStripColumns) {
    SolveStrip(work, t, b.Columns(j, std::min(kStripColumns, b.columns - j)));
  }
}

template <typename T>
void InvertTriangle(const Workspace<T>& work, const Triangle<T>& t, MatrixView<T> inverse) {
  constexpr int64_t kWidth = 4 * kMostUnblocked;
  SetIdentity(inverse);
  for (int64_t j = 0; j < inverse.rows; j += kWidth) {  // Above the diagonal, all stays 0.
    const int64_t rest = inverse.rows - j;
    SolveStrip(work, t.Part(j, rest), inverse.Block(j, j, rest, std::min(kWidth, rest)));
  }
}

template <typename T>
void FactorCholesky(const Workspace<T>& work, MatrixView<T> a) {
  if (a.rows > kMostUnblocked) {
    const int64_t top = FirstHalf(a.rows);
    const MatrixView<T> corner = a.Block(0, 0, top, top);
    const MatrixView<T> right = a.Block(0, top, top, a.rows - top);
    const MatrixView<T> below = a.Block(top, 0, a.rows - top, top);
    FactorCholesky(work, corner);
    SolveTriangle<T>(work, {corner, true}, right);
    work.Copy(right, below, true);
    SubtractAbove(work, below, right, a.From(top));
    return FactorCholesky(work, a.From(top));
  }
  for (int64_t i = 0; i < a.rows; ++i) {
    T weights[kMostUnblocked];
    for (int64_t k = 0; k < i; ++k) weights[k] = -a[i][k];
    work.AddRows(a.Block(0, i, i, a.rows - i), weights, a[i] + i);
    Require(a[i][i] > 0, ops::kIndefinite);
    const T root = a[i][i] = std::sqrt(a[i][i]);
    for (int64_t j = i + 1; j < a.rows; ++j) a[j][i] = a[i][j] /= root;
  }
}

template <typename T>
void FactorLu(const Workspace<T>& work, MatrixView<T> a, int64_t* pivots) {
  FactorColumns(work, a, 0, a.columns, pivots);
}

#define OPREG_INSTANTIATE(T)                                                              \
  template void MultiplyTriangle(const Workspace<T>&, const Triangle<T>&, MatrixView<T>); \
  template void SolveTriangle(const Workspace<T>&, const Triangle<T>&, MatrixView<T>);    \
  template void InvertTriangle(const Workspace<T>&, const Triangle<T>&, MatrixView<T>);   \
  template void FactorCholesky(const Workspace<T>&, MatrixView<T>);                       \
  template void FactorLu(const Workspace<T>&, MatrixView<T>, int64_t*)
OPREG_INSTANTIATE(float);
OPREG_INSTANTIATE(double);
#undef OPREG_INSTANTIATE

}  // namespace opreg::cpu
