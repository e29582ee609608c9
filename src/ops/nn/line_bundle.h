// For operators that take statistics along one axis and then rescale by them.
#ifndef OPREG_OPS_NN_LINE_BUNDLE_H_
#define OPREG_OPS_NN_LINE_BUNDLE_H_

#include "base/integers.h"
#include "ops/common/for_each.h"
#include "ops/common/sum_of.h"

namespace opreg::ops {

// A few lines (see AroundAxis) that lie side by side in memory. Walking them together uses whole
// cache lines, whichever axis they run along. Trivially copyable.
class LineBundle {
 public:
  static constexpr int64_t kMaxLines = 32;

  static int64_t Count(const AroundAxis& view) { return view.outer * PerOuter(view); }
  static int64_t Cost(const AroundAxis& view) {
    return 6 * view.extent * (view.inner < kMaxLines ? view.inner : kMaxLines);
  }

  OPREG_HD LineBundle(const AroundAxis& view, int64_t index)
      : extent_(view.extent), stride_(view.inner) {
    const int64_t column = index % PerOuter(view) * kMaxLines;
    lines_ = view.inner - column < kMaxLines ? view.inner - column : kMaxLines;
    first_line_ = index / PerOuter(view) * view.inner + column;
    start_ = view.LineStart(first_line_);
  }

  OPREG_HD int64_t first_line() const { return first_line_; }
  OPREG_HD int64_t lines() const { return lines_; }

  // Calls visit(element, line within the bundle, position within the line).
  template <typename F>
  OPREG_HD void Visit(const F& visit) const {
    if (stride_ == 1) {
      for (int64_t k = 0; k < extent_; ++k) visit(start_ + k, 0, k);
      return;
    }
    for (int64_t k = 0; k < extent_; ++k) {
      for (int64_t line = 0; line < lines_; ++line) visit(start_ + k * stride_ + line, line, k);
    }
  }

  // For each line, the sum of term(element, line within the bundle).
  template <typename F>
  OPREG_HD void Sum(double* sums, const F& term) const {
    if (stride_ == 1) {
      sums[0] = SumOf<double>(extent_, [&](int64_t k) { return term(start_ + k, 0); });
      return;
    }
    for (int64_t line = 0; line < lines_; ++line) sums[line] = 0;
    Visit([&](int64_t at, int64_t line, int64_t /*k*/) { sums[line] += term(at, line); });
  }

 private:
  OPREG_HD static int64_t PerOuter(const AroundAxis& view) {
    return CeilDiv(view.inner, kMaxLines);
  }

  int64_t extent_;
  int64_t stride_;
  int64_t lines_;
  int64_t first_line_;
  int64_t start_;
};

}  // namespace opreg::ops

#endif  // OPREG_OPS_NN_LINE_BUNDLE_H_
