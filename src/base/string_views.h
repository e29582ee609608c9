// Debian's Abseil has a string_view of its own. Where it is the standard one, these do nothing.
#ifndef OPREG_BASE_STRING_VIEWS_H_
#define OPREG_BASE_STRING_VIEWS_H_

#include <absl/strings/string_view.h>

#include <string_view>

namespace opreg {

inline absl::string_view ToAbsl(std::string_view text) { return {text.data(), text.size()}; }
inline std::string_view FromAbsl(absl::string_view text) { return {text.data(), text.size()}; }

}  // namespace opreg

#endif  // OPREG_BASE_STRING_VIEWS_H_
