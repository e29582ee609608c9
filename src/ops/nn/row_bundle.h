// For operators that take statistics along one axis and then rescale by them.
#ifndef OPREG_OPS_NN_ROW_BUNDLE_H_
#define OPREG_OPS_NN_ROW_BUNDLE_H_

#include "base/integers.h"
#include "ops/common/for_each.h"
#include "ops/common/sum_of.h"

namespace opreg::ops {

// A few rows (see AroundAxis) that lie side by side in memory. Walking them together uses whole
// cache lines, whichever axis they run along. Trivially copyable.
class RowBundle {
 public:
  static constexpr int64_t kMaxRows = 32;

  static int64_t Count(const AroundAxis& view) { return view.outer * PerOuter(view); }
  static int64_t Cost(const AroundAxis& view) {
    return 6 * view.extent * (view.inner < kMaxRows ? view.inner : kMaxRows);
  }

  OPREG_HD RowBundle(const AroundAxis& view, int64_t index)
      : extent_(view.extent), stride_(view.inner) {
    const int64_t column = index % PerOuter(view) * kMaxRows;
    rows_ = view.inner - column < kMaxRows ? view.inner - column : kMaxRows;
    first_row_ = index / PerOuter(view) * view.inner + column;
    start_ = view.RowStart(first_row_);
  }

  OPREG_HD int64_t first_row() const { return first_row_; }
  OPREG_HD int64_t rows() const { return rows_; }

  // Calls visit(element, row within the bundle, position within the row).
  template <typename F>
  OPREG_HD void Visit(const F& visit) const {
    if (stride_ == 1) {
      for (int64_t k = 0; k < extent_; ++k) visit(start_ + k, 0, k);
      return;
    }
    for (int64_t k = 0; k < extent_; ++k) {
      for (int64_t row = 0; row < rows_; ++row) visit(start_ + k * stride_ + row, row, k);
    }
  }

  // For each row, the sum of term(element, row within the bundle).
  template <typename F>
  OPREG_HD void Sum(double* sums, const F& term) const {
    if (stride_ == 1) {
      sums[0] = SumOf<double>(extent_, [&](int64_t k) { return term(start_ + k, 0); });
      return;
    }
    for (int64_t row = 0; row < rows_; ++row) sums[row] = 0;
    Visit([&](int64_t at, int64_t row, int64_t /*k*/) { sums[row] += term(at, row); });
  }

 private:
  OPREG_HD static int64_t PerOuter(const AroundAxis& view) { return CeilDiv(view.inner, kMaxRows); }

  int64_t extent_;
  int64_t stride_;
  int64_t rows_;
  int64_t first_row_;
  int64_t start_;
};

}  // namespace opreg::ops

#endif  // OPREG_OPS_NN_ROW_BUNDLE_H_
