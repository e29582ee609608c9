#ifndef OPREG_OPS_COMMON_ROUNDED_TO_H_
#define OPREG_OPS_COMMON_ROUNDED_TO_H_

#include "base/elements.h"

namespace opreg::ops {

// What `value` becomes as an element of `dtype`.
inline double RoundedTo(DType dtype, double value) {
  return VisitDType(
      dtype, [=]<typename T>(T) { return ConvertElement<double>(ConvertElement<T>(value)); });
}

}  // namespace opreg::ops

#endif  // OPREG_OPS_COMMON_ROUNDED_TO_H_
