#include "graph/attr_text.h"

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_split.h>

#include <charconv>

#include "base/string_views.h"

namespace opreg {
namespace {

bool IsWord(std::string_view text, absl::string_view word) {
  return absl::EqualsIgnoreCase(ToAbsl(Trim(text)), word);
}

// Drops `suffix`, in either case, if it follows a digit or the decimal point.
std::string_view WithoutSuffix(std::string_view number, absl::string_view suffix) {
  if (number.size() <= suffix.size() || !absl::EndsWithIgnoreCase(ToAbsl(number), suffix)) {
    return number;
  }
  const std::string_view rest = number.substr(0, number.size() - suffix.size());
  return absl::ascii_isdigit(rest.back()) || rest.back() == '.' ? rest : number;
}

}  // namespace

std::string_view Trim(std::string_view text) {
  return FromAbsl(absl::StripAsciiWhitespace(ToAbsl(text)));
}

bool IsHiddenKey(std::string_view key) { return key.starts_with("__") && key.ends_with("__"); }

bool IsNone(std::string_view text) { return IsWord(text, "none"); }

std::optional<bool> ParseBool(std::string_view text) {
  if (IsWord(text, "true") || IsWord(text, "1")) return true;
  if (IsWord(text, "false") || IsWord(text, "0")) return false;
  return std::nullopt;
}

std::optional<int64_t> ParseInteger(std::string_view text) {
  text = WithoutSuffix(WithoutSuffix(Trim(text), "L"), ".0");
  int64_t number = 0;
  return absl::SimpleAtoi(ToAbsl(text), &number) ? std::optional(number) : std::nullopt;
}

// Not absl::SimpleAtod, which reads hexadecimal, and takes a number out of range for 0 or infinity.
std::optional<double> ParseReal(std::string_view text) {
  text = Trim(text);
  text = WithoutSuffix(text, absl::EndsWithIgnoreCase(ToAbsl(text), "L") ? "L" : "F");
  if (text.starts_with('+') && !text.starts_with("+-")) text.remove_prefix(1);
  double number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  const bool is_whole = end == text.data() + text.size();
  return error == std::errc() && is_whole ? std::optional(number) : std::nullopt;
}

std::optional<std::vector<std::string_view>> SplitTuple(std::string_view text) {
  text = Trim(text);
  if (text.empty()) return std::nullopt;
  if (text.front() != '(' && text.front() != '[') return std::vector{text};
  if (text.back() != ')' && text.back() != ']') return std::nullopt;
  std::vector<std::string_view> items;
  for (const auto item : absl::StrSplit(ToAbsl(text.substr(1, text.size() - 2)), ',')) {
    items.push_back(Trim(FromAbsl(item)));
  }
  if (items.back().empty()) items.pop_back();
  return items;
}

std::optional<std::vector<int64_t>> ParseIntegers(std::string_view text) {
  const auto items = SplitTuple(text);
  if (!items) return std::nullopt;
  std::vector<int64_t> numbers;
  for (const std::string_view item : *items) {
    const std::optional<int64_t> number = ParseInteger(item);
    if (!number) return std::nullopt;
    numbers.push_back(*number);
  }
  return numbers;
}

}  // namespace opreg
