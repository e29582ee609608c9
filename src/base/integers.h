#ifndef OPREG_BASE_INTEGERS_H_
#define OPREG_BASE_INTEGERS_H_

#include <cstdint>
#include <initializer_list>

#include "opreg/error.h"

namespace opreg {

// For count >= 0 and step > 0.
OPREG_HD constexpr int64_t CeilDiv(int64_t count, int64_t step) {
  return (count + step - 1) / step;
}
OPREG_HD constexpr int64_t RoundUp(int64_t count, int64_t step) {
  return CeilDiv(count, step) * step;
}

// A product of sizes that come from a model. Throws Error where it would overflow.
inline int64_t CheckedProduct(std::initializer_list<int64_t> factors) {
  int64_t product = 1;
  for (const int64_t factor : factors) {
    Require(!__builtin_mul_overflow(product, factor, &product), "a size is too large to compute");
  }
  return product;
}

}  // namespace opreg

#endif  // OPREG_BASE_INTEGERS_H_
