// The one exception type, and a locale-free way to build its message:
//
//   Require(axis < rank, "axis ", axis, " is out of range for shape ", shape);
//
// A message says what was expected and what was found. Callers further up add where it happened.
#ifndef OPREG_ERROR_H_
#define OPREG_ERROR_H_

#include <concepts>
#include <cstdint>
#include <initializer_list>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

#include "opreg/export.h"

namespace opreg {

// Bad input or misuse. The object that threw it is unchanged and still usable. Thread-compatible.
class OPREG_API Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// Overload AppendTo beside a type of your own to use it in Str, Fail and Require.
OPREG_API void AppendTo(std::string& out, std::string_view text);
OPREG_API void AppendTo(std::string& out, double number);  // The shortest text that reads back.
OPREG_API void AppendTo(std::string& out, float number);
OPREG_API void AppendTo(std::string& out, const std::vector<int64_t>& numbers);  // As "(1,2)".
template <std::integral T>
void AppendTo(std::string& out, T number) {
  out += std::to_string(number);
}

namespace internal {

// A reference to anything printable. It keeps formatting code out of the callers.
struct Piece {
  Piece(const char* text) : value(text), append(AppendText) {}
  template <typename T>
  Piece(const T& object) : value(&object), append(AppendObject<T>) {}

  static void AppendText(std::string& out, const void* text) {
    out += static_cast<const char*>(text);
  }
  template <typename T>
  static void AppendObject(std::string& out, const void* object) {
    AppendTo(out, *static_cast<const T*>(object));
  }

  const void* value;
  void (*append)(std::string&, const void*);
};

OPREG_API std::string Concatenate(std::initializer_list<Piece> pieces);
[[noreturn]] OPREG_API void Throw(std::initializer_list<Piece> pieces);

}  // namespace internal

template <typename... Pieces>
std::string Str(const Pieces&... pieces) {
  return internal::Concatenate({internal::Piece(pieces)...});
}

template <typename... Pieces>
[[noreturn]] void Fail(const Pieces&... pieces) {
  internal::Throw({internal::Piece(pieces)...});
}

template <typename... Pieces>
void Require(bool condition, const Pieces&... pieces) {
  if (!condition) [[unlikely]] {
    Fail(pieces...);
  }
}

}  // namespace opreg

#endif  // OPREG_ERROR_H_
