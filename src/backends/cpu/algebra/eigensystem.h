#ifndef OPREG_BACKENDS_CPU_ALGEBRA_EIGENSYSTEM_H_
#define OPREG_BACKENDS_CPU_ALGEBRA_EIGENSYSTEM_H_

#include "backends/cpu/algebra/workspace.h"

namespace opreg::cpu {

// The eigenvalues of the symmetric matrix in the upper triangle of `a`, in ascending order. Unless
// only those are wanted, `a` is replaced with the eigenvectors: rows of length 1 whose largest
// element is positive. All is NaN unless all that is read is finite. It takes three matrices like
// `a` and sixteen vectors of doubles from `work`, and what reflectors.h says.
template <typename T>
void DecomposeSymmetric(Workspace<T> work, MatrixView<T> a, T* values, bool wants_vectors);

}  // namespace opreg::cpu

#endif  // OPREG_BACKENDS_CPU_ALGEBRA_EIGENSYSTEM_H_
