#include "base/elements.h"

#include <cmath>

#include "base/vector_loop.h"

namespace opreg {
namespace {

// No vector instruction saturates. So this converts only the leading blocks that fit an int32, and
// returns how many elements they have.
template <typename To>
int64_t TruncateSmall(const float* from, To* to, int64_t count) {
  constexpr int64_t kBlock = 64;
  int64_t done = 0;
  for (; done + kBlock <= count; done += kBlock) {
    const float* const x = from + done;
    int fitting = 0;
    for (int64_t i = 0; i < kBlock; ++i) fitting += std::abs(x[i]) < 0x1p31F ? 1 : 0;
    if (fitting < kBlock) break;
    SetEach(to + done, kBlock,
            [=](int64_t i) { return static_cast<To>(static_cast<int32_t>(x[i])); });
  }
  return done;
}

}  // namespace

void ConvertElements(const void* from, DType from_dtype, void* to, DType to_dtype, int64_t count) {
  VisitDType(from_dtype, [&]<typename From>(From) {
    VisitDType(to_dtype, [&]<typename To>(To) {
      const auto* source = static_cast<const From*>(from);
      auto* target = static_cast<To*>(to);
      const auto convert = [=](int64_t i) { return ConvertElement<To>(source[i]); };
      if constexpr (std::is_integral_v<To> && !std::is_integral_v<From>) {
        int64_t i = 0;
        if constexpr (std::is_same_v<From, float>) i = TruncateSmall(source, target, count);
        for (; i < count; ++i) target[i] = convert(i);
      } else {
        SetEach(target, count, convert);
      }
    });
  });
}

}  // namespace opreg
