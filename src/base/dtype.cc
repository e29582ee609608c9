#include "opreg/dtype.h"

#include <utility>

namespace opreg {
namespace {

constexpr std::pair<DType, std::string_view> kNames[] = {
    {DType::kFloat32, "float32"}, {DType::kFloat64, "float64"}, {DType::kFloat16, "float16"},
    {DType::kUint8, "uint8"},     {DType::kInt32, "int32"},     {DType::kInt8, "int8"},
    {DType::kInt64, "int64"},     {DType::kBool, "bool"},       {DType::kBfloat16, "bfloat16"},
};

}  // namespace

std::string_view NameOf(DType dtype) {
  for (const auto& [known, name] : kNames) {
    if (known == dtype) return name;
  }
  return "unknown";
}

std::optional<DType> DTypeFromName(std::string_view name) {
  for (const auto& [dtype, known] : kNames) {
    if (known == name) return dtype;
  }
  return std::nullopt;
}

std::optional<DType> DTypeFromCode(int64_t code) {
  for (const auto& [dtype, name] : kNames) {
    if (static_cast<int64_t>(dtype) == code) return dtype;
  }
  return std::nullopt;
}

void AppendTo(std::string& out, DType dtype) { out += NameOf(dtype); }

}  // namespace opreg
