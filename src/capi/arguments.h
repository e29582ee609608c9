// Reads the kinds of argument that all C APIs have. Each function throws Error for a bad one.
#ifndef OPREG_CAPI_ARGUMENTS_H_
#define OPREG_CAPI_ARGUMENTS_H_

#include <concepts>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "base/c_boundary.h"
#include "opreg/dtype.h"

namespace opreg::capi {

// `items` may be NULL if there are none.
template <typename T, std::integral Count>
std::span<T> ListAt(T* items, Count count, const char* name) {
  Require(std::cmp_greater_equal(count, 0), "the length of '", name, "' is negative: ", count);
  return {count == 0 ? items : NotNull(items, name), static_cast<size_t>(count)};
}

template <std::integral Count>
std::vector<std::string> ReadNames(const char* const* texts, Count count, const char* name) {
  std::vector<std::string> names;
  for (const char* text : ListAt(texts, count, name)) {
    Require(text != nullptr, "argument '", name, "[", names.size(), "]' is NULL");
    names.emplace_back(text);
  }
  return names;
}

// -1 is unknown.
inline DType ReadDType(int code) {
  const std::optional<DType> dtype = DTypeFromCode(code);
  Require(dtype || code == -1, "dtype ", code, " is not supported");
  return dtype.value_or(DType::kUnknown);
}

}  // namespace opreg::capi

#endif  // OPREG_CAPI_ARGUMENTS_H_
