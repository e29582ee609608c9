#include "base/elements.h"

#include "base/vector_loop.h"

namespace opreg {

void ConvertElements(const void* from, DType from_dtype, void* to, DType to_dtype, int64_t count) {
  VisitDType(from_dtype, [&]<typename From>(From) {
    VisitDType(to_dtype, [&]<typename To>(To) {
      const auto* source = static_cast<const From*>(from);
      auto* target = static_cast<To*>(to);
      const auto convert = [=](int64_t i) { return ConvertElement<To>(source[i]); };
      if constexpr (std::is_integral_v<To> && !std::is_integral_v<From>) {  // No vector saturates.
        for (int64_t i = 0; i < count; ++i) target[i] = convert(i);
      } else {
        SetEach(target, count, convert);
      }
    });
  });
}

}  // namespace opreg
