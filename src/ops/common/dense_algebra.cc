#include "ops/common/dense_algebra.h"

#include <Eigen/Dense>
#include <limits>

#include "opreg/error.h"

namespace opreg::ops {
namespace {

// Everything is copied to this one type. So each algorithm is compiled once, and its results do not
// depend on how a caller's memory is aligned.
using Eigen::MatrixXd;
using Svd = Eigen::JacobiSVD<MatrixXd, Eigen::HouseholderQRPreconditioner>;

auto View(Matrix a) {
  using Strides = Eigen::Stride<Eigen::Dynamic, Eigen::Dynamic>;
  return Eigen::Map<MatrixXd, 0, Strides>(a.data, a.rows, a.columns,
                                          Strides(a.column_stride, a.row_stride));
}
MatrixXd Load(Matrix a) { return View(a); }
void Store(const MatrixXd& result, Matrix to) { View(to) = result; }
void StoreTransposed(const MatrixXd& result, Matrix to) { Store(result, to.TransposedIf(true)); }

// The iterations need finite elements. Otherwise this gives the results instead.
bool IsFiniteOrSpoils(const MatrixXd& a, std::initializer_list<Matrix> results) {
  if (a.allFinite()) return true;
  for (const Matrix& result : results) {
    View(result).setConstant(std::numeric_limits<double>::quiet_NaN());
  }
  return false;
}

// Negates each row whose largest element is negative, and that column of `partner`.
void ChooseSigns(Matrix vectors, Matrix partner = {}) {
  for (int64_t i = 0; i < vectors.rows; ++i) {
    Eigen::Index largest = 0;
    View(vectors).row(i).cwiseAbs().maxCoeff(&largest);
    if (vectors(i, largest) >= 0) continue;
    View(vectors).row(i) *= -1;
    if (partner.rows > 0) View(partner).col(i) *= -1;
  }
}

void ScaleRow(Matrix a, int64_t row, double factor) {
  for (int64_t j = 0; j < a.columns; ++j) a(row, j) *= factor;
}

// Adds to a row of b the other rows, each times `sign` and its element in that row of a triangle.
void AddOffDiagonal(Matrix t, bool lower, int64_t row, double sign, Matrix b) {
  for (int64_t k = lower ? 0 : row + 1; k < (lower ? row : t.rows); ++k) {
    const double factor = sign * t(row, k);
    for (int64_t j = 0; j < b.columns; ++j) b(row, j) += factor * b(k, j);
  }
}

}  // namespace

void PrepareDenseAlgebra() { Eigen::l1CacheSize(); }

void SetIdentity(Matrix a) { View(a).setIdentity(); }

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
  const Eigen::LLT<MatrixXd> cholesky(Load(a));
  const MatrixXd factor = cholesky.matrixL();
  Require(cholesky.info() == Eigen::Success && !factor.hasNaN(), kIndefinite);
  Store(factor, l);
}

double FactorLu(Matrix a) {
  if (a.rows == 0) return 1;
  const Eigen::PartialPivLU<MatrixXd> lu(Load(a));
  Store(lu.matrixLU(), a);
  return static_cast<double>(lu.permutationP().determinant());
}

void Solve(Matrix a, Matrix b, Matrix x) {
  const Eigen::PartialPivLU<MatrixXd> lu(Load(a));
  Require((lu.matrixLU().diagonal().array() != 0).all(), kSingular);
  Store(lu.solve(Load(b)), x);
}

void FactorLq(Matrix a, Matrix q, Matrix l) {
  const Eigen::HouseholderQR<MatrixXd> qr(Load(a.TransposedIf(true)));
  MatrixXd columns = MatrixXd::Identity(a.columns, a.rows);
  columns.applyOnTheLeft(qr.householderQ());
  StoreTransposed(columns, q);
  StoreTransposed(qr.matrixQR().topRows(a.rows).triangularView<Eigen::Upper>(), l);
}

void DecomposeSymmetric(Matrix a, Matrix values, Matrix vectors) {
  const MatrixXd lower = View(a).triangularView<Eigen::Lower>();
  if (!IsFiniteOrSpoils(lower, {values, vectors})) return;
  const Eigen::SelfAdjointEigenSolver<MatrixXd> solver(
      lower, vectors.rows > 0 ? Eigen::ComputeEigenvectors : Eigen::EigenvaluesOnly);
  Require(solver.info() == Eigen::Success, "the eigenvalues of a matrix do not converge");
  StoreTransposed(solver.eigenvalues(), values);
  if (vectors.rows > 0) StoreTransposed(solver.eigenvectors(), vectors);
  ChooseSigns(vectors);
}

void DecomposeSquare(Matrix a, Matrix values, Matrix vectors) {
  const MatrixXd square = Load(a);
  if (!IsFiniteOrSpoils(square, {values, vectors})) return;
  const Eigen::EigenSolver<MatrixXd> solver(square, vectors.rows > 0);
  Require(solver.info() == Eigen::Success, "the eigenvalues of a matrix do not converge");
  constexpr double kMostImaginary = 1e-15;  // As in MXNet.
  Require(solver.eigenvalues().imag().cwiseAbs().maxCoeff() <= kMostImaginary,
          "a matrix has complex eigenvalues");
  StoreTransposed(solver.eigenvalues().real(), values);
  if (vectors.rows > 0) StoreTransposed(solver.pseudoEigenvectors(), vectors);
  for (int64_t i = 0; i < vectors.rows; ++i) View(vectors).row(i).normalize();
  ChooseSigns(vectors);
}

void DecomposeSingular(Matrix a, Matrix u, Matrix values, Matrix vectors) {
  const MatrixXd wide = Load(a);
  if (!IsFiniteOrSpoils(wide, {u, values, vectors})) return;
  const Svd svd(wide, Eigen::ComputeThinU | Eigen::ComputeThinV);
  Store(svd.matrixU(), u);
  StoreTransposed(svd.singularValues(), values);
  StoreTransposed(svd.matrixV(), vectors);
  ChooseSigns(vectors, u);
}

void PseudoInvert(Matrix a, double cutoff, Matrix inverse) {
  const MatrixXd matrix = Load(a);
  if (!IsFiniteOrSpoils(matrix, {inverse})) return;
  const Svd svd(matrix, Eigen::ComputeThinU | Eigen::ComputeThinV);
  const Eigen::VectorXd& values = svd.singularValues();
  MatrixXd scaled = svd.matrixU().transpose();
  for (Eigen::Index i = 0; i < values.size(); ++i) {
    scaled.row(i) *= values[i] > std::max(cutoff, 0.0) * values[0] ? 1 / values[i] : 0;
  }
  Store(svd.matrixV() * scaled, inverse);
}

}  // namespace opreg::ops
