#ifndef OPREG_OPS_NN_LRN_H_
#define OPREG_OPS_NN_LRN_H_

#include <algorithm>
#include <cmath>

#include "ops/common/for_each.h"

namespace opreg::ops {

// Output 1 is Base, and output 0 is x / Power(Base).
struct LrnDesc {
  static constexpr const char* kKind = "lrn";
  static constexpr float kUsualBeta = 0.75F;

  template <typename T, typename Elements>
  OPREG_HD T Base(Elements x, int64_t at, int64_t channel) const {
    const int64_t below = std::min(size / 2, channel);
    const int64_t above = std::min(size / 2, channels.extent - 1 - channel);
    T sum = 0;
    for (int64_t k = -below; k <= above; ++k) {
      sum += x[at + k * channels.inner] * x[at + k * channels.inner];
    }
    return knorm + T{alpha} / size * sum;
  }

  // Nearly every model has the default exponent, for which two roots are much faster than pow.
  template <typename T>
  OPREG_HD T Power(T base) const {
    if (beta != kUsualBeta) return std::pow(base, T{beta});
    const T root = std::sqrt(base);
    return root * std::sqrt(root);
  }

  AroundAxis channels;
  float alpha;
  float beta;
  float knorm;
  int64_t size;
};

}  // namespace opreg::ops

#endif  // OPREG_OPS_NN_LRN_H_
