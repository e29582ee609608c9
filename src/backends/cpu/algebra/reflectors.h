// Factorisations by Householder's reflections, with LAPACK's signs.
#ifndef OPREG_BACKENDS_CPU_ALGEBRA_REFLECTORS_H_
#define OPREG_BACKENDS_CPU_ALGEBRA_REFLECTORS_H_

#include "backends/cpu/algebra/workspace.h"

namespace opreg::cpu {

// So many are applied at once. For that and for the rest, the functions here take at most six
// matrices from their workspace, of this many rows or columns and the longer side of theirs.
inline constexpr int64_t kReflectorBlock = 32;

// a = l * q, where q has orthonormal rows and a has no more rows than columns. It overwrites a.
template <typename T>
void FactorLq(Workspace<T> work, MatrixView<T> a, MatrixView<T> q, MatrixView<T> l);

// A symmetric matrix as Q * a tridiagonal one * Q'. Thread-compatible.
template <typename T>
class Tridiagonal {
 public:
  // From the upper triangle of `a`, which then holds the reflectors. It keeps three vectors that it
  // takes from `work`.
  Tridiagonal(Workspace<T>& work, MatrixView<T> a);

  double* diagonal() const { return diagonal_; }
  double* off_diagonal() const { return off_diagonal_; }

  // From eigenvectors of the tridiagonal matrix to those of the symmetric one, as rows.
  void Restore(const Workspace<T>& work, MatrixView<T> vectors) const;

 private:
  MatrixView<T> a_;
  double* diagonal_;
  double* off_diagonal_;
  T* factors_;
};

}  // namespace opreg::cpu

#endif  // OPREG_BACKENDS_CPU_ALGEBRA_REFLECTORS_H_
