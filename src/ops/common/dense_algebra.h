// Textbook linear algebra on one matrix at a time. Nothing here allocates, and everything ends
// whatever the elements are.
#ifndef OPREG_OPS_COMMON_DENSE_ALGEBRA_H_
#define OPREG_OPS_COMMON_DENSE_ALGEBRA_H_

#include <cstdint>

namespace opreg::ops {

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

void SetIdentity(Matrix a);

// These replace b with t * b, or with the inverse of t times b. They read one triangle of t.
void MultiplyTriangular(Matrix t, bool lower, Matrix b);
void SolveTriangular(Matrix t, bool lower, Matrix b);

// Sets l so that a = l * transpose(l), from the lower triangle of a. Throws Error unless a is
// positive definite.
void FactorCholesky(Matrix a, Matrix l);

// Makes a upper triangular by Gaussian elimination with row exchanges, and does the same to the
// rows of b, which may have no columns. Returns the sign of the permutation.
double Eliminate(Matrix a, Matrix b);

// a = l * q, where q has orthonormal rows and a has no more rows than columns. The signs are
// LAPACK's. Destroys a.
void FactorLq(Matrix a, Matrix q, Matrix l);

// The eigenvalues of a symmetric matrix, given by its lower triangle, in ascending order. Each row
// of `vectors` is an eigenvector whose largest element is positive. Destroys a.
void DecomposeSymmetric(Matrix a, Matrix vectors, double* values);

}  // namespace opreg::ops

#endif  // OPREG_OPS_COMMON_DENSE_ALGEBRA_H_
