// For kernels that move elements as unsigned integers of their width (see ByWidth).
#ifndef OPREG_OPS_COMMON_WORDS_H_
#define OPREG_OPS_COMMON_WORDS_H_

#include <bit>

#include "base/elements.h"

namespace opreg::ops {

// The bits of `value` as an element of `dtype`, which is as wide as Word.
template <typename Word>
Word WordOf(double value, DType dtype) {
  return VisitDType(dtype, [&]<typename T>(T) {
    if constexpr (sizeof(T) == sizeof(Word)) {
      return std::bit_cast<Word>(ConvertElement<T>(value));
    } else {
      return Word{};
    }
  });
}

}  // namespace opreg::ops

#endif  // OPREG_OPS_COMMON_WORDS_H_
