#ifndef OPREG_CAPI_ARRAYS_H_
#define OPREG_CAPI_ARRAYS_H_

#include <cstdint>
#include <vector>

#include "opreg/shape.h"

namespace opreg::capi {

// A shape as the C API hands it out. Its data() is never null.
std::vector<uint32_t> ToExtents(const Shape& shape);

}  // namespace opreg::capi

#endif  // OPREG_CAPI_ARRAYS_H_
