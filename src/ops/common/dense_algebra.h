// Linear algebra on one matrix at a time. The factorisations are Eigen's, which allocate.
// Everything ends whatever the elements are.
#ifndef OPREG_OPS_COMMON_DENSE_ALGEBRA_H_
#define OPREG_OPS_COMMON_DENSE_ALGEBRA_H_

#include <cstdint>

namespace opreg::ops {

inline constexpr const char* kSingular = "a matrix is singular";
inline constexpr const char* kIndefinite = "a matrix is not positive definite";

// A view of elements that are held elsewhere. Thread-compatible.
struct Matrix {
  double& operator()(int64_t row, int64_t column) const {
    return data[row * row_stride + column * column_stride];
  }
  Matrix TransposedIf(bool condition) const {
    return condition ? Matrix{data, columns, rows, column_stride, row_stride} : *this;
  }

  double* data;
  int64_t rows;
  int64_t columns;
  int64_t row_stride;
  int64_t column_stride = 1;
};

// Constructs Eigen's one static object. Left to the first factorisation, that would take a lock
// which a fork in another thread could leave held.
void PrepareDenseAlgebra();

void SetIdentity(Matrix a);

// These replace b with t * b, or with the inverse of t times b. They read one triangle of t.
void MultiplyTriangular(Matrix t, bool lower, Matrix b);
void SolveTriangular(Matrix t, bool lower, Matrix b);

// Sets l so that a = l * transpose(l), from the lower triangle of a. Throws Error unless a is
// positive definite.
void FactorCholesky(Matrix a, Matrix l);

// Replaces a with its factors L and U after row exchanges, and returns the sign of those.
double FactorLu(Matrix a);

// Sets x so that a * x = b. They may be one matrix. Throws Error if a is singular.
void Solve(Matrix a, Matrix b, Matrix x);

// a = l * q, where q has orthonormal rows and a has no more rows than columns. The signs are
// LAPACK's.
void FactorLq(Matrix a, Matrix q, Matrix l);

// In the rest, `values` is one row, each row of `vectors` has length 1 and its largest element
// positive, and all results are NaN unless all of a that is read is finite.

// The eigenvalues of a symmetric matrix, given by its lower triangle, in ascending order, and its
// eigenvectors unless `vectors` has no rows.
void DecomposeSymmetric(Matrix a, Matrix values, Matrix vectors);

// The same for any square matrix, in no particular order. Throws Error if they are complex.
void DecomposeSquare(Matrix a, Matrix values, Matrix vectors);

// a = u * diag(values) * vectors, in descending order, where a has no more rows than columns.
void DecomposeSingular(Matrix a, Matrix u, Matrix values, Matrix vectors);

// Singular values of up to `cutoff` times the largest count as 0.
void PseudoInvert(Matrix a, double cutoff, Matrix inverse);

}  // namespace opreg::ops

#endif  // OPREG_OPS_COMMON_DENSE_ALGEBRA_H_
