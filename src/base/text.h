// Small helpers for messages.
#ifndef OPREG_BASE_TEXT_H_
#define OPREG_BASE_TEXT_H_

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "opreg/error.h"

namespace opreg {

template <typename Range>
std::string Join(const Range& items, std::string_view separator = ", ") {
  std::string text;
  bool first = true;
  for (const auto& item : items) {
    if (!first) text += separator;
    first = false;
    AppendTo(text, item);
  }
  return text;
}

// Text from outside, in single quotes, with control characters escaped and a long tail cut.
std::string Quoted(std::string_view text);

// " (did you mean 'x'?)" if one of `known` is close to `name`, else nothing.
std::string Suggestion(std::string_view name, std::span<const std::string_view> known);

// The same among the keys of a map.
template <typename Map>
std::string SuggestKey(std::string_view name, const Map& map) {
  std::vector<std::string_view> known;
  known.reserve(map.size());
  for (const auto& entry : map) known.push_back(entry.first);
  return Suggestion(name, known);
}

// "'a', 'b' and 12 more", or "none".
std::string FirstFew(std::span<const std::string> names);

// Gives an error that is about to be thrown again another message. Its class stays.
inline void Reword(Error& error, const std::string& message) { error = Error(message); }

// Runs `body`. If it throws Error, puts `context()` in front of the message.
template <typename Context, typename Body>
decltype(auto) WithContext(const Context& context, const Body& body) {
  try {
    return body();
  } catch (Error& error) {
    Reword(error, Str(context(), ": ", error.what()));
    throw;
  }
}

}  // namespace opreg

#endif  // OPREG_BASE_TEXT_H_
