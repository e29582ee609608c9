#ifndef OPREG_OPS_INDEX_SORT_H_
#define OPREG_OPS_INDEX_SORT_H_

#include <bit>
#include <cmath>

#include "base/elements.h"
#include "opreg/descriptors.h"

namespace opreg::ops {

// The first `out.extent` elements of each row in order. Equal elements keep their order, and NaN is
// larger than any number. Values are output 0, and indices the last output.
struct SortDesc {
  static constexpr const char* kKind = "sort";
  enum Result { kIndices, kValues, kMask };  // Values come with their indices.
  AroundAxis in;
  AroundAxis out;
  bool ascending;
  Result result;
};

// Unsigned integers that are ordered as the elements of one dtype are, with NaN above all.
template <typename T>
uint64_t KeyOf(T element) {
  constexpr uint64_t kSign = uint64_t{1} << 63;
  if constexpr (std::is_integral_v<T>) {
    return static_cast<uint64_t>(int64_t{element}) ^ kSign;
  } else {
    const auto real = ConvertElement<double>(element);
    if (std::isnan(real)) return UINT64_MAX;
    const auto bits = std::bit_cast<uint64_t>(real);
    return (bits | kSign) ^ -uint64_t{real < 0};  // Without a branch on the sign.
  }
}

inline uint64_t LoadKey(const void* data, DType dtype, int64_t index) {
  return VisitDType(dtype,
                    [&]<typename T>(T) { return KeyOf(static_cast<const T*>(data)[index]); });
}

}  // namespace opreg::ops

#endif  // OPREG_OPS_INDEX_SORT_H_
