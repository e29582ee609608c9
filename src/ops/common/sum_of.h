#ifndef OPREG_OPS_COMMON_SUM_OF_H_
#define OPREG_OPS_COMMON_SUM_OF_H_

#include <cstdint>

#include "opreg/export.h"

namespace opreg::ops {

// term(0) + ... + term(count - 1), in a fixed order. It keeps several partial sums, so that no
// addition waits for the one before it and compilers can vectorise them.
template <typename Sum, typename F>
OPREG_HD Sum SumOf(int64_t count, const F& term) {
  Sum parts[4] = {};
  int64_t k = 0;
  for (; k + 4 <= count; k += 4) {
    for (int i = 0; i < 4; ++i) parts[i] += term(k + i);
  }
  Sum sum = (parts[0] + parts[1]) + (parts[2] + parts[3]);
  for (; k < count; ++k) sum += term(k);
  return sum;
}

}  // namespace opreg::ops

#endif  // OPREG_OPS_COMMON_SUM_OF_H_
