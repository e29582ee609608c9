// The type-erased value and the macros that code written for nnvm expects. See nnvm/op.h.
#ifndef OPREG_COMPAT_NNVM_BASE_H_
#define OPREG_COMPAT_NNVM_BASE_H_

#include <any>
#include <type_traits>
#include <typeinfo>
#include <utility>

#include "opreg/error.h"

namespace nnvm {
// It keeps these symbols apart from those of a real nnvm in the same process.
inline namespace on_opreg {

// std::any under dmlc's names. Thread-compatible.
class any {
 public:
  any() = default;
  template <typename T, typename = std::enable_if_t<!std::is_same_v<std::decay_t<T>, any>>>
  any(T&& value) : value_(std::forward<T>(value)) {}

  bool empty() const { return !value_.has_value(); }
  const std::type_info& type() const { return value_.type(); }
  void clear() { value_.reset(); }
  void swap(any& other) noexcept { value_.swap(other.value_); }
  template <typename T, typename... Arguments>
  void construct(Arguments&&... arguments) {
    value_.emplace<T>(std::forward<Arguments>(arguments)...);
  }

  std::any& standard() { return value_; }
  const std::any& standard() const { return value_; }

 private:
  std::any value_;
};

// These throw opreg::Error unless `value` holds a T.
template <typename T>
const T& get(const any& value) {
  const T* held = std::any_cast<T>(&value.standard());
  if (held == nullptr) {
    opreg::Fail("nnvm::get expected the type ", typeid(T).name(), ", but found ",
                value.empty() ? "no value" : value.type().name());
  }
  return *held;
}
template <typename T>
T& get(any& value) {
  return const_cast<T&>(nnvm::get<T>(std::as_const(value)));
}
template <typename T>
const T& unsafe_get(const any& value) {
  return nnvm::get<T>(value);
}
template <typename T>
T& unsafe_get(any& value) {
  return nnvm::get<T>(value);
}

}  // namespace on_opreg
}  // namespace nnvm

#define OPREG_INTERNAL_SPELL(token) #token
#define NNVM_STRINGIZE(macro) OPREG_INTERNAL_SPELL(macro)

// These end a description with the place of its definition.
#define NNVM_ADD_FILELINE "\n\nDefined in " __FILE__ ":L" NNVM_STRINGIZE(__LINE__)
#define NNVM_DESCRIBE(text) describe(text NNVM_ADD_FILELINE)

#endif  // OPREG_COMPAT_NNVM_BASE_H_
