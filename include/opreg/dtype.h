// Element types. The numbers are MXNet's, as used in its files and its C API.
#ifndef OPREG_DTYPE_H_
#define OPREG_DTYPE_H_

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "opreg/export.h"

namespace opreg {

enum class DType : int {
  kUnknown = -1,
  kFloat32 = 0,
  kFloat64 = 1,
  kFloat16 = 2,
  kUint8 = 3,
  kInt32 = 4,
  kInt8 = 5,
  kInt64 = 6,
  kBool = 7,
  kBfloat16 = 12,
};

// Bytes per element; 0 for kUnknown.
OPREG_HD constexpr int64_t WidthOf(DType dtype) {
  switch (dtype) {
    case DType::kUint8:
    case DType::kInt8:
    case DType::kBool:
      return 1;
    case DType::kFloat16:
    case DType::kBfloat16:
      return 2;
    case DType::kFloat32:
    case DType::kInt32:
      return 4;
    case DType::kFloat64:
    case DType::kInt64:
      return 8;
    default:
      return 0;
  }
}

OPREG_HD constexpr bool IsFloat(DType dtype) {
  return dtype == DType::kFloat32 || dtype == DType::kFloat64 || dtype == DType::kFloat16 ||
         dtype == DType::kBfloat16;
}

OPREG_API std::string_view NameOf(DType dtype);  // As NumPy spells it: "float32".
OPREG_API std::optional<DType> DTypeFromName(std::string_view name);
OPREG_API std::optional<DType> DTypeFromCode(int64_t code);
OPREG_API void AppendTo(std::string& out, DType dtype);

}  // namespace opreg

#endif  // OPREG_DTYPE_H_
