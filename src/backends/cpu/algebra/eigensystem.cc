// Cuppen's divide and conquer. A tridiagonal matrix is two smaller ones plus a matrix of rank one.
// In the basis of their eigenvectors that is diag(d) + rho * z' * z, whose eigenvalues are the
// roots of the secular equation 1 / rho + sum(z[j]^2 / (d[j] - x)) = 0.
#include "backends/cpu/algebra/eigensystem.h"

#include <cmath>
#include <limits>
#include <numeric>

#include "backends/cpu/algebra/reflectors.h"
#include "base/vector_loop.h"

namespace opreg::cpu {
namespace {

// A root, as its distance from the nearer of its poles. That keeps its distances from all of them
// accurate, on which the eigenvectors depend.
struct Root {
  double DistanceTo(double pole) const { return (pole - origin) - offset; }

  double origin;
  double offset;
};

// The poles ascend strictly, and no weight is 0.
struct SecularEquation {
  // The terms [first, end) and their slope.
  std::pair<double, double> Sum(Root x, int64_t first, int64_t end) const {
    const int64_t terms = end - first;
    const double* pole = poles + first;
    const double* z = weights + first;
    double* ratio = ratios;
    SetEach(ratio, terms, [=](int64_t j) { return z[j] / x.DistanceTo(pole[j]); });
    return {simd->dot(ratio, z, terms), simd->dot(ratio, ratio, terms)};
  }

  // The root after pole i. Each step replaces the poles on either side with one that has the same
  // value and slope, and bisects if the root of that leaves the bracket.
  Root Solve(int64_t i, double tolerance) const {
    constexpr int kMostSteps = 100;
    const bool is_last = i + 1 == count;
    const double gap = is_last ? rho * simd->dot(weights, weights, count) : poles[i + 1] - poles[i];
    Root x = {poles[i], is_last ? gap : gap / 2};
    double low = 0;
    double high = x.offset;
    for (int step = 0; step < kMostSteps; ++step) {
      const auto [left, left_slope] = Sum(x, 0, i + 1);
      const auto [right, right_slope] = Sum(x, i + 1, count);
      const double value = 1 / rho + left + right;
      if (std::abs(value) <= tolerance * (1 / rho - left + right)) break;
      if (step == 0 && !is_last && value < 0) {
        x = {poles[i + 1], -gap / 2};
        high = 0;
      }
      (value < 0 ? low : high) = x.offset;
      const double below = x.DistanceTo(poles[i]);
      const double above = is_last ? 0 : x.DistanceTo(poles[i + 1]);
      const double constant = value - below * left_slope - above * right_slope;
      const double left_weight = below * below * left_slope;
      double next = left_weight / constant;
      if (!is_last) {
        const double right_weight = above * above * right_slope;
        const bool is_from_left = x.offset > 0;
        const double a = constant * (is_from_left ? gap : -gap) + left_weight + right_weight;
        const double b = is_from_left ? left_weight * gap : -right_weight * gap;
        const double root = std::sqrt(std::abs(a * a - 4 * b * constant));
        next = a <= 0 ? (a - root) / (2 * constant) : 2 * b / (a + root);
      }
      if (next == x.offset) break;
      if (!(next > low && next < high)) next = (low + high) / 2;
      if (next == low || next == high) break;
      x.offset = next;
    }
    return x;
  }

  const LineRoutines<double>* simd;
  const double* poles;
  const double* weights;
  double rho;
  int64_t count;
  double* ratios;  // Scratch.
};

// Joins the eigensystems of two halves. Their eigenvectors are the blocks on the diagonal of
// `vectors`, and the eigenvalues are in no order, before and after. Thread-compatible.
template <typename T>
class Merger {
 public:
  Merger(const Workspace<T>& work, double* values, MatrixView<T> vectors)
      : work_(work),
        order_(vectors.rows),
        values_(values),
        vectors_(vectors),
        z_(TakeVector()),
        rows_(work_.template Take<int64_t>(order_)) {}

  void Merge(int64_t top, double coupling) {
    for (int64_t i = 0; i < order_; ++i) {
      z_[i] = (i < top ? vectors_[i][top - 1] : std::copysign(1.0, coupling) * vectors_[i][top]) /
              std::sqrt(2.0);
    }
    const double rho = 2 * std::abs(coupling);
    const int64_t count = Deflate(rho);
    if (count == 0) return;
    double* poles = TakeVector();
    double* weights = TakeVector();
    const MatrixView<T> basis = work_.TakeMatrix(count, order_);
    for (int64_t i = 0; i < count; ++i) {
      poles[i] = values_[rows_[i]];
      weights[i] = z_[rows_[i]];
      std::copy_n(vectors_[rows_[i]], order_, basis[i]);
    }
    // The new ones go to the first rows, so the deflated ones there take the places of the others.
    std::sort(rows_, rows_ + count);
    for (int64_t row = 0, kept = 0, vacant = count; row < count; ++row) {
      if (rows_[kept] == row) {
        ++kept;
        continue;
      }
      values_[rows_[--vacant]] = values_[row];
      std::copy_n(vectors_[row], order_, vectors_[rows_[vacant]]);
    }
    const MatrixView<T> mixture = work_.TakeMatrix(count, count);
    SolveAll({&ChooseLineRoutines<double>(), poles, weights, rho, count, TakeVector()}, mixture);
    work_.Multiply(mixture, basis, Workspace<T>::Update::kSet, vectors_.Rows(0, count));
  }

 private:
  static constexpr double kEpsilon = std::numeric_limits<T>::epsilon();

  double* TakeVector() { return work_.template Take<double>(order_); }

  // An eigenvector stays one if its z is tiny, and so does one of two with nearly the same value,
  // after a rotation. Lists the others at the start of rows_, ascending, and returns their number.
  int64_t Deflate(double rho) {
    std::iota(rows_, rows_ + order_, 0);
    std::sort(rows_, rows_ + order_, [this](int64_t a, int64_t b) {
      return std::pair(values_[a], a) < std::pair(values_[b], b);
    });
    const double tolerance =
        kEpsilon * std::max({rho, -values_[rows_[0]], values_[rows_[order_ - 1]], kEpsilon});
    int64_t count = 0;
    for (int64_t i = 0; i < order_; ++i) {
      const int64_t row = rows_[i];
      if (rho * std::abs(z_[row]) <= tolerance) continue;
      if (count > 0 && Rotate(rows_[count - 1], row, tolerance)) --count;
      rows_[count++] = row;
    }
    return count;
  }

  // Moves all of z from row a to row b, if that changes the matrix by no more than `tolerance`.
  bool Rotate(int64_t a, int64_t b, double tolerance) {
    const double length = std::sqrt(z_[a] * z_[a] + z_[b] * z_[b]);
    const double cosine = z_[b] / length;
    const double sine = z_[a] / length;
    const double gap = values_[b] - values_[a];
    if (std::abs(gap * cosine * sine) > tolerance) return false;
    z_[b] = length;
    values_[a] += gap * sine * sine;
    values_[b] -= gap * sine * sine;
    T* x = vectors_[a];
    T* y = vectors_[b];
    for (int64_t j = 0; j < order_; ++j) {
      const double first = x[j];
      x[j] = static_cast<T>(cosine * first - sine * y[j]);
      y[j] = static_cast<T>(cosine * y[j] + sine * first);
    }
    return true;
  }

  // As Gu and Eisenstat showed, the vectors are orthogonal if they come from the weights for which
  // the computed roots are exact.
  void SolveAll(const SecularEquation& equation, MatrixView<T> mixture) {
    const double tolerance = std::max(kEpsilon / 64, 2 * std::numeric_limits<double>::epsilon());
    const int64_t count = equation.count;
    const double* poles = equation.poles;
    Root* roots = work_.template Take<Root>(count);
    double* exact = TakeVector();
    std::fill_n(exact, count, 1.0);
    for (int64_t i = 0; i < count; ++i) {
      const Root root = roots[i] = equation.Solve(i, tolerance);
      values_[i] = root.origin + root.offset;
      const double own = exact[i] * root.DistanceTo(poles[i]);
      SetEach(exact, count, [=, pole = poles[i]](int64_t j) {
        return exact[j] * (root.DistanceTo(poles[j]) / (poles[j] - pole));
      });
      exact[i] = own;
    }
    for (int64_t j = 0; j < count; ++j)
      exact[j] = std::copysign(std::sqrt(std::abs(exact[j])), equation.weights[j]);
    double* x = equation.ratios;
    for (int64_t i = 0; i < count; ++i) {
      SetEach(x, count,
              [=, root = roots[i]](int64_t j) { return exact[j] / root.DistanceTo(poles[j]); });
      const double scale = 1 / std::sqrt(equation.simd->dot(x, x, count));
      SetEach(mixture[i], count, [=](int64_t j) { return static_cast<T>(x[j] * scale); });
    }
  }

  Workspace<T> work_;
  int64_t order_;
  double* values_;
  MatrixView<T> vectors_;
  double* z_;
  int64_t* rows_;
};

// Replaces the diagonal with the eigenvalues, and the identity in `vectors` with the eigenvectors.
template <typename T>
void DivideAndConquer(const Workspace<T>& work, double* diagonal, const double* off_diagonal,
                      MatrixView<T> vectors) {
  if (vectors.rows == 1) return;
  const int64_t top = vectors.rows / 2;
  const double coupling = off_diagonal[top - 1];
  diagonal[top - 1] -= std::abs(coupling);
  diagonal[top] -= std::abs(coupling);
  DivideAndConquer(work, diagonal, off_diagonal, vectors.Block(0, 0, top, top));
  DivideAndConquer(work, diagonal + top, off_diagonal + top, vectors.From(top));
  Merger<T>(work, diagonal, vectors).Merge(top, coupling);
}

// The largest magnitude in the upper triangle, or NaN if an element is not finite.
template <typename T>
T LargestAbove(MatrixView<T> a) {
  T largest = 0;
  for (int64_t i = 0; i < a.rows; ++i) {
    for (int64_t j = i; j < a.columns; ++j) {
      if (!std::isfinite(a[i][j])) return std::numeric_limits<T>::quiet_NaN();
      largest = std::max(largest, std::abs(a[i][j]));
    }
  }
  return largest;
}

}  // namespace

template <typename T>
void DecomposeSymmetric(Workspace<T> work, MatrixView<T> a, T* values, bool wants_vectors) {
  const int64_t order = a.rows;
  const T largest = LargestAbove(a);
  if (std::isnan(largest)) {
    std::fill_n(values, order, largest);
    for (int64_t i = 0; i < order; ++i) std::fill_n(a[i], order, largest);
    return;
  }
  // Near 1, nothing overflows. A power of two changes no digit.
  int exponent = 0;
  std::frexp(largest, &exponent);
  constexpr int kMostExponent = std::numeric_limits<T>::max_exponent - 2;
  const T scale = std::ldexp(T{1}, -std::clamp(exponent, -kMostExponent, kMostExponent));
  for (int64_t i = 0; i < order; ++i)
    work.simd().activate(a[i] + i, scale, 0, {}, a[i] + i, order - i);

  const Tridiagonal<T> tridiagonal(work, a);
  double* const found = tridiagonal.diagonal();
  const MatrixView<T> vectors = work.TakeMatrix(order, order);
  SetIdentity(vectors);
  DivideAndConquer(work, found, tridiagonal.off_diagonal(), vectors);
  if (wants_vectors) tridiagonal.Restore(work, vectors);

  auto* const rows = work.template Take<int64_t>(order);
  std::iota(rows, rows + order, 0);
  std::sort(rows, rows + order,
            [=](int64_t i, int64_t j) { return std::pair(found[i], i) < std::pair(found[j], j); });
  for (int64_t i = 0; i < order; ++i) {
    values[i] = static_cast<T>(found[rows[i]] / scale);
    if (!wants_vectors) continue;
    const T* x = vectors[rows[i]];
    const T peak =
        *std::max_element(x, x + order, [](T p, T q) { return std::abs(p) < std::abs(q); });
    work.simd().activate(x, peak < 0 ? -1 : 1, 0, {}, a[i], order);
  }
}

template void DecomposeSymmetric(Workspace<float>, MatrixView<float>, float*, bool);
template void DecomposeSymmetric(Workspace<double>, MatrixView<double>, double*, bool);

}  // namespace opreg::cpu
