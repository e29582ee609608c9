#include "ops/common/dense_algebra.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "opreg/error.h"

namespace opreg::ops {
namespace {

// In all of these, only the columns from `first` on count.
void AddRow(Matrix a, int64_t target, double factor, int64_t source, int64_t first = 0) {
  for (int64_t j = first; j < a.columns; ++j) a(target, j) += factor * a(source, j);
}

double DotRows(Matrix a, int64_t a_row, Matrix b, int64_t b_row, int64_t first) {
  double sum = 0;
  for (int64_t j = first; j < a.columns; ++j) sum += a(a_row, j) * b(b_row, j);
  return sum;
}

void ScaleRow(Matrix a, int64_t row, double factor) {
  for (int64_t j = 0; j < a.columns; ++j) a(row, j) *= factor;
}

void SwapRows(Matrix a, int64_t first, int64_t second) {
  for (int64_t j = 0; j < a.columns; ++j) std::swap(a(first, j), a(second, j));
}

// Adds to a row of b the other rows, each times `sign` and its element in that row of a triangle.
void AddOffDiagonal(Matrix t, bool lower, int64_t row, double sign, Matrix b) {
  for (int64_t k = lower ? 0 : row + 1; k < (lower ? row : t.rows); ++k) {
    AddRow(b, row, sign * t(row, k), k);
  }
}

// Reflects the rows of b from `first_row` on. The normal is row `k` of `normals` from column `k`
// on, and has length 1 or 0.
void Reflect(Matrix normals, int64_t k, Matrix b, int64_t first_row) {
  for (int64_t i = first_row; i < b.rows; ++i) {
    const double along = 2 * DotRows(normals, k, b, i, k);
    for (int64_t j = k; j < b.columns; ++j) b(i, j) -= along * normals(k, j);
  }
}

void RotateRows(Matrix a, int64_t p, int64_t q, double cosine, double sine) {
  for (int64_t j = 0; j < a.columns; ++j) {
    const double first = a(p, j);
    a(p, j) = cosine * first - sine * a(q, j);
    a(q, j) = sine * first + cosine * a(q, j);
  }
}

// One sweep of Jacobi's method. Returns whether anything was left to do.
bool RotateAllPairs(Matrix a, Matrix vectors) {
  bool rotated = false;
  for (int64_t p = 0; p < a.rows; ++p) {
    for (int64_t q = p + 1; q < a.rows; ++q) {
      const double scale = std::abs(a(p, p)) + std::abs(a(q, q));
      if (std::abs(a(p, q)) <= std::numeric_limits<double>::epsilon() * scale / 4) continue;
      const double theta = (a(q, q) - a(p, p)) / (2 * a(p, q));
      const double tangent = std::copysign(1 / (std::abs(theta) + std::hypot(theta, 1)), theta);
      const double cosine = 1 / std::hypot(tangent, 1);
      for (const Matrix& rows : {a, a.TransposedIf(true), vectors}) {
        RotateRows(rows, p, q, cosine, tangent * cosine);
      }
      a(p, q) = a(q, p) = 0;
      rotated = true;
    }
  }
  return rotated;
}

}  // namespace

void SetIdentity(Matrix a) {
  for (int64_t i = 0; i < a.rows; ++i) {
    for (int64_t j = 0; j < a.columns; ++j) a(i, j) = i == j ? 1 : 0;
  }
}

void MultiplyTriangular(Matrix t, bool lower, Matrix b) {
  for (int64_t i = 0; i < t.rows; ++i) {
    const int64_t row = lower ? t.rows - 1 - i : i;  // Before the rows that it reads change.
    ScaleRow(b, row, t(row, row));
    AddOffDiagonal(t, lower, row, 1, b);
  }
}

void SolveTriangular(Matrix t, bool lower, Matrix b) {
  for (int64_t i = 0; i < t.rows; ++i) {
    const int64_t row = lower ? i : t.rows - 1 - i;
    AddOffDiagonal(t, lower, row, -1, b);
    ScaleRow(b, row, 1 / t(row, row));
  }
}

void FactorCholesky(Matrix a, Matrix l) {
  SetIdentity(l);
  for (int64_t i = 0; i < a.rows; ++i) {
    for (int64_t j = 0; j <= i; ++j) {
      double rest = a(i, j);
      for (int64_t k = 0; k < j; ++k) rest -= l(i, k) * l(j, k);
      Require(j < i || rest > 0, "a matrix is not positive definite");
      l(i, j) = j < i ? rest / l(j, j) : std::sqrt(rest);
    }
  }
}

double Eliminate(Matrix a, Matrix b) {
  double sign = 1;
  for (int64_t k = 0; k < a.rows; ++k) {
    int64_t pivot = k;
    for (int64_t i = k + 1; i < a.rows; ++i) {
      if (std::abs(a(i, k)) > std::abs(a(pivot, k))) pivot = i;
    }
    if (pivot != k) {
      SwapRows(a, k, pivot);
      SwapRows(b, k, pivot);
      sign = -sign;
    }
    if (a(k, k) == 0) continue;
    for (int64_t i = k + 1; i < a.rows; ++i) {
      const double factor = -a(i, k) / a(k, k);
      AddRow(a, i, factor, k, k);
      AddRow(b, i, factor, k);
    }
  }
  return sign;
}

// By Householder's reflections, whose normals take the place of the upper part of a.
void FactorLq(Matrix a, Matrix q, Matrix l) {
  SetIdentity(l);
  for (int64_t k = 0; k < a.rows; ++k) {
    for (int64_t j = 0; j <= k; ++j) l(k, j) = a(k, j);
    const double tail = std::sqrt(DotRows(a, k, a, k, k + 1));
    if (tail != 0) l(k, k) = -std::copysign(std::hypot(a(k, k), tail), a(k, k));
    a(k, k) -= l(k, k);
    if (tail != 0) ScaleRow(a, k, 1 / std::hypot(a(k, k), tail));
    Reflect(a, k, a, k + 1);
  }
  SetIdentity(q);
  for (int64_t k = a.rows - 1; k >= 0; --k) Reflect(a, k, q, k);
}

void DecomposeSymmetric(Matrix a, Matrix vectors, double* values) {
  constexpr int kMostSweeps = 60;  // Convergence is quadratic, and takes about ten.
  for (int64_t i = 0; i < a.rows; ++i) {
    for (int64_t j = 0; j < i; ++j) a(j, i) = a(i, j);
  }
  SetIdentity(vectors);
  for (int sweep = 0; sweep < kMostSweeps; ++sweep) {
    if (!RotateAllPairs(a, vectors)) break;
  }
  for (int64_t i = 0; i < a.rows; ++i) values[i] = a(i, i);
  for (int64_t i = 0; i < a.rows; ++i) {
    const int64_t lowest = std::min_element(values + i, values + a.rows) - values;
    std::swap(values[i], values[lowest]);
    SwapRows(vectors, i, lowest);
    double largest = 0;
    for (int64_t j = 0; j < a.rows; ++j) {
      if (std::abs(vectors(i, j)) > std::abs(largest)) largest = vectors(i, j);
    }
    if (largest < 0) ScaleRow(vectors, i, -1);
  }
}

}  // namespace opreg::ops
