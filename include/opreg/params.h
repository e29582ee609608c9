// An operator's parameters are a struct that declares its members once. Parsing, error messages and
// documentation all come from that declaration, and the defaults are the members' initial values.
//
//   struct PadParams {
//     enum Mode { kConstant, kEdge };
//     void Declare(Fields& fields) {
//       fields.Required("width", width, "Cells to add on each side.").AtLeast(0);
//       fields.Optional("mode", mode, {"constant", "edge"}, "What the new cells hold.");
//       fields.Ignored({"cudnn_off"});
//     }
//     Ints width;
//     Mode mode = kConstant;
//   };
//
// A struct may also have `void Check()`, to verify or complete the members after parsing.
#ifndef OPREG_PARAMS_H_
#define OPREG_PARAMS_H_

#include <cstdint>
#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>
#include <variant>
#include <vector>

#include "opreg/dtype.h"
#include "opreg/op.h"

namespace opreg {

using Ints = std::vector<int64_t>;                         // "(3, 3)", "[3]" or "3".
using OptionalInts = std::vector<std::optional<int64_t>>;  // "(None, 1)".
using Reals = std::vector<double>;

// What a Declare function talks to. Integers must fit 32 bits; "None" empties an optional.
// Thread-compatible.
class OPREG_API Fields {
 public:
  using Member = std::variant<bool*, int64_t*, float*, double*, std::string*, DType*, Ints*, Reals*,
                              OptionalInts*, std::optional<bool>*, std::optional<int64_t>*,
                              std::optional<float>*, std::optional<double>*, std::optional<DType>*,
                              std::optional<Ints>*>;
  using Names = std::initializer_list<std::string_view>;

  explicit Fields(const AttrDict& dict) : dict_(&dict) {}  // Reads the members from `dict`.
  explicit Fields(std::vector<Argument>& documentation) : documentation_(&documentation) {}

  template <typename T>
  Fields& Required(std::string_view key, T& member, std::string_view description) {
    return Visit(key, &member, true, description);
  }
  template <typename T>
  Fields& Optional(std::string_view key, T& member, std::string_view description) {
    return Visit(key, &member, false, description);
  }

  // For an enum whose values are 0, 1, ... in the order of `names`.
  template <typename Enum>
  Fields& Required(std::string_view key, Enum& member, Names names, std::string_view description) {
    member = static_cast<Enum>(Choose(key, -1, names, description));
    return *this;
  }
  template <typename Enum>
  Fields& Optional(std::string_view key, Enum& member, Names names, std::string_view description) {
    member = static_cast<Enum>(Choose(key, static_cast<int>(member), names, description));
    return *this;
  }

  // Bounds for the number, or each number, that was given for the member declared last.
  Fields& AtLeast(double lowest);
  Fields& AtMost(double highest);

  // Keys that mean nothing at inference. Any value is accepted.
  Fields& Ignored(Names keys);

  // Throws Error if the dictionary has a key that was not declared, other than a "__hidden__" one.
  void RejectUnknownKeys() const;

 private:
  Fields& Visit(std::string_view key, Member member, bool required, std::string_view description);
  int Choose(std::string_view key, int fallback, Names names, std::string_view description);
  const std::string* Lookup(std::string_view key, bool required);

  const AttrDict* dict_ = nullptr;
  std::vector<Argument>* documentation_ = nullptr;
  std::vector<std::string_view> keys_;
  Reals numbers_;  // Of the member declared last.
};

template <typename Params>
Params ParseParams(const AttrDict& dict) {
  Params params{};
  Fields fields(dict);
  params.Declare(fields);
  fields.RejectUnknownKeys();
  if constexpr (requires { params.Check(); }) params.Check();
  return params;
}

template <typename Params>
std::vector<Argument> DocumentParams() {
  std::vector<Argument> documentation;
  Fields fields(documentation);
  Params{}.Declare(fields);
  return documentation;
}

}  // namespace opreg

#endif  // OPREG_PARAMS_H_
