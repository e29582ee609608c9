#include "base/elements.h"

namespace opreg {

void ConvertElements(const void* from, DType from_dtype, void* to, DType to_dtype, int64_t count) {
  VisitDType(from_dtype, [&]<typename From>(From) {
    VisitDType(to_dtype, [&]<typename To>(To) {
      const auto* source = static_cast<const From*>(from);
      auto* target = static_cast<To*>(to);
      for (int64_t i = 0; i < count; ++i) target[i] = ConvertElement<To>(source[i]);
    });
  });
}

}  // namespace opreg
