// A reflector is I - factor * v' * v, for a row v that starts with 1.
#include "backends/cpu/algebra/reflectors.h"

#include <cmath>

#include "base/vector_loop.h"
#include "ops/common/sum_of.h"

namespace opreg::cpu {
namespace {

// Replaces x with the v that reflects it onto the first axis, and returns where on that it lands.
template <typename T>
T MakeReflector(T* x, int64_t length, T& factor) {
  const double first = x[0];
  T* rest = x + 1;
  const auto squares =
      ops::SumOf<double>(length - 1, [=](int64_t i) { return double{rest[i]} * rest[i]; });
  x[0] = 1;
  factor = 0;
  if (squares == 0) return static_cast<T>(first);
  const double image = -std::copysign(std::sqrt(first * first + squares), first);
  factor = static_cast<T>((image - first) / image);
  SetEach(rest, length - 1,
          [rest, by = static_cast<T>(first - image)](int64_t i) { return rest[i] / by; });
  return static_cast<T>(image);
}

// Multiplies c from the right by the reflectors whose v are the rows of `v`, with their zeros: from
// the first to the last, or in reverse. Their product is I - v' * t * v, for a triangle t.
template <typename T>
void Reflect(Workspace<T> work, MatrixView<T> v, const T* factors, bool in_reverse,
             MatrixView<T> c) {
  using Update = typename Workspace<T>::Update;
  const MatrixView<T> gram = work.TakeMatrix(v.rows, v.rows);
  const MatrixView<T> t = work.TakeMatrix(v.rows, v.rows);
  work.Multiply(v, v, Update::kSet, gram, true);
  for (int64_t j = 0; j < v.rows; ++j) {
    for (int64_t i = 0; i < j; ++i) {
      t[i][j] = -factors[j] *
                ops::SumOf<T>(j - i, [&](int64_t k) { return t[i][i + k] * gram[j][i + k]; });
      t[j][i] = 0;
    }
    t[j][j] = factors[j];
  }
  const MatrixView<T> along = work.TakeMatrix(c.rows, v.rows);
  const MatrixView<T> scaled = work.TakeMatrix(c.rows, v.rows);
  work.Multiply(c, v, Update::kSet, along, true);
  work.Multiply(along, t, Update::kSet, scaled, in_reverse);
  work.Multiply(scaled, v, Update::kSubtract, c);
}

// Calls visit(first, count) for blocks of reflectors, the last one first.
template <typename Visitor>
void ForEachBlockInReverse(int64_t reflectors, const Visitor& visit) {
  for (int64_t end = reflectors; end > 0;) {
    const int64_t first = (end - 1) / kReflectorBlock * kReflectorBlock;
    visit(first, end - first);
    end = first;
  }
}

}  // namespace

template <typename T>
void FactorLq(Workspace<T> work, MatrixView<T> a, MatrixView<T> q, MatrixView<T> l) {
  T* const factors = work.template Take<T>(a.rows);
  for (int64_t first = 0; first < a.rows; first += kReflectorBlock) {
    const int64_t end = std::min(first + kReflectorBlock, a.rows);
    for (int64_t i = first; i < end; ++i) {
      const MatrixView<T> v = a.Block(i, i, 1, a.columns - i);
      std::fill(std::copy_n(a[i], i, l[i]), l[i] + l.columns, T{0});
      std::fill_n(a[i], i, T{0});
      l[i][i] = MakeReflector(v.data, v.columns, factors[i]);
      for (int64_t row = i + 1; row < end; ++row) {
        const T weight = -factors[i] * work.simd().dot(a[row] + i, v.data, v.columns);
        work.AddRows(v, &weight, a[row] + i);
      }
    }
    if (end == a.rows) break;
    const MatrixView<T> rest = a.From(first);
    Reflect(work, rest.Rows(0, end - first), factors + first, false,
            rest.Rows(end - first, a.rows - end));
  }
  SetIdentity(q);
  ForEachBlockInReverse(a.rows, [&](int64_t first, int64_t count) {
    Reflect(work, a.From(first).Rows(0, count), factors + first, true, q.From(first));
  });
}

// Each step changes what is left of the matrix by - v' * w - w' * v. That is put off until the next
// step multiplies by the matrix, so that it is read only once.
template <typename T>
Tridiagonal<T>::Tridiagonal(Workspace<T>& work, MatrixView<T> a)
    : a_(a),
      diagonal_(work.template Take<double>(a.rows)),
      off_diagonal_(work.template Take<double>(a.rows)),
      factors_(work.template Take<T>(a.rows)) {
  const int64_t order = a.rows;
  Workspace<T> temporary = work;
  T* w = temporary.template Take<T>(order);
  T* product = temporary.template Take<T>(order);
  std::fill_n(w, order, T{0});
  const T* v = w;
  for (int64_t k = 0; k < order; ++k) {
    T* const u = a[k];
    for (int64_t j = k; j < order; ++j) u[j] -= v[k] * w[j] + w[k] * v[j];
    diagonal_[k] = u[k];
    const int64_t next = k + 1;
    if (next == order) break;
    std::fill_n(u, next, T{0});
    off_diagonal_[k] = MakeReflector(u + next, order - next, factors_[k]);
    std::fill(product + next, product + order, T{0});
    for (int64_t i = next; i < order; ++i) {
      work.simd().update_symmetric({a[i] + i, v + i, w + i, u + i, product + i, order - i});
    }
    const T factor = factors_[k];
    const T along = factor / 2 * work.simd().dot(product + next, u + next, order - next);
    for (int64_t j = next; j < order; ++j) product[j] = factor * (product[j] - along * u[j]);
    std::swap(w, product);
    v = u;
  }
}

template <typename T>
void Tridiagonal<T>::Restore(const Workspace<T>& work, MatrixView<T> vectors) const {
  ForEachBlockInReverse(a_.rows - 1, [&](int64_t first, int64_t count) {
    const int64_t rest = a_.rows - first - 1;
    Reflect(work, a_.Block(first, first + 1, count, rest), factors_ + first, true,
            vectors.Columns(first + 1, rest));
  });
}

template void FactorLq(Workspace<float>, MatrixView<float>, MatrixView<float>, MatrixView<float>);
template void FactorLq(Workspace<double>, MatrixView<double>, MatrixView<double>,
                       MatrixView<double>);
template class Tridiagonal<float>;
template class Tridiagonal<double>;

}  // namespace opreg::cpu
