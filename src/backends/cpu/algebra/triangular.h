// Triangular matrices, and the factorisations that make them. Each halves its matrix again and
// again, which leaves nearly all of the work to products. All end whatever the elements are.
#ifndef OPREG_BACKENDS_CPU_ALGEBRA_TRIANGULAR_H_
#define OPREG_BACKENDS_CPU_ALGEBRA_TRIANGULAR_H_

#include "backends/cpu/algebra/workspace.h"

namespace opreg::cpu {

// One triangle of a square. The other is never read.
template <typename T>
struct Triangle {
  Triangle Part(int64_t first, int64_t order) const {
    return {square.Block(first, first, order, order), is_lower, has_unit_diagonal};
  }

  MatrixView<const T> square;
  bool is_lower;
  bool has_unit_diagonal = false;  // Which is then not read either.
};

// Columns of b that go through a whole triangle together, so that they stay in the cache.
inline constexpr int64_t kStripColumns = 256;

// These replace b with t * b, or with the inverse of t times b.
template <typename T>
void MultiplyTriangle(const Workspace<T>& work, const Triangle<T>& t, MatrixView<T> b);
template <typename T>
void SolveTriangle(const Workspace<T>& work, const Triangle<T>& t, MatrixView<T> b);

// Of a lower triangle.
template <typename T>
void InvertTriangle(const Workspace<T>& work, const Triangle<T>& t, MatrixView<T> inverse);

// From the upper triangle of `a`, which becomes the transpose of the factor in its lower one.
// Throws Error unless it is positive definite.
template <typename T>
void FactorCholesky(const Workspace<T>& work, MatrixView<T> a);

// Replaces the square `a` with L, less its unit diagonal, and U. Step i exchanges the rows i and
// pivots[i]. It takes a matrix of kMostUnblocked rows from `work`.
template <typename T>
void FactorLu(const Workspace<T>& work, MatrixView<T> a, int64_t* pivots);

}  // namespace opreg::cpu

#endif  // OPREG_BACKENDS_CPU_ALGEBRA_TRIANGULAR_H_
