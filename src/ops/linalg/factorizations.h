#ifndef OPREG_OPS_LINALG_FACTORIZATIONS_H_
#define OPREG_OPS_LINALG_FACTORIZATIONS_H_

namespace opreg::ops {

// One of LAPACK's routines, for each matrix A in the last two axes of input 0. B is input 1.
struct FactorizationDesc {
  static constexpr const char* kKind = "factorization";
  enum Routine {
    kPotrf,
    kPotri,
    kTrmm,
    kTrsm,
    kInverse,
    kSolve,
    kDet,
    kSlogdet,  // The sign, and the logarithm.
    kGelqf,    // Q and L.
    kSyevd,    // The eigenvectors as rows, and the eigenvalues.
    kEigh,     // The eigenvalues, and the eigenvectors as columns if there is an output for them.
  };

  Routine routine;
  bool lower = true;  // Which triangle of A is read, if only one is.
  // Of kTrmm and kTrsm.
  bool transpose = false;
  bool rightside = false;
  double alpha = 1;
};

}  // namespace opreg::ops

#endif  // OPREG_OPS_LINALG_FACTORIZATIONS_H_
