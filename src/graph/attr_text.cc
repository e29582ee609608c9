#include "graph/attr_text.h"

#include <algorithm>
#include <charconv>
#include <cmath>

namespace opreg {
namespace {

bool IsWord(std::string_view text, std::string_view lower_case) {
  text = Trim(text);
  return std::equal(text.begin(), text.end(), lower_case.begin(), lower_case.end(),
                    [](char c, char letter) { return (c | 0x20) == letter; });
}

bool IsDigit(char c) { return c >= '0' && c <= '9'; }

// Without blanks, a plus sign, or a letter from `suffixes` after the digits.
std::string_view BareNumber(std::string_view text, std::string_view suffixes) {
  text = Trim(text);
  if (text.starts_with('+') && !text.starts_with("+-")) text.remove_prefix(1);
  if (text.size() > 1 && suffixes.find(text.back()) != std::string_view::npos &&
      (IsDigit(text[text.size() - 2]) || text[text.size() - 2] == '.')) {
    text.remove_suffix(1);
  }
  return text;
}

}  // namespace

std::string_view Trim(std::string_view text) {
  constexpr std::string_view kBlanks = " \t\r\n";
  const size_t first = text.find_first_not_of(kBlanks);
  if (first == std::string_view::npos) return {};
  return text.substr(first, text.find_last_not_of(kBlanks) - first + 1);
}

bool IsNone(std::string_view text) { return IsWord(text, "none"); }

std::optional<bool> ParseBool(std::string_view text) {
  if (IsWord(text, "true") || Trim(text) == "1") return true;
  if (IsWord(text, "false") || Trim(text) == "0") return false;
  return std::nullopt;
}

std::optional<int64_t> ParseInteger(std::string_view text) {
  text = BareNumber(text, "Ll");
  int64_t number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  const std::string_view rest = text.substr(end - text.data());
  const bool is_whole = rest.empty() || rest == ".0";
  return error == std::errc() && is_whole ? std::optional(number) : std::nullopt;
}

std::optional<double> ParseReal(std::string_view text) {
  text = BareNumber(text, "fFLl");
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
  for (text = Trim(text.substr(1, text.size() - 2)); !text.empty();) {
    const size_t comma = text.find(',');
    items.push_back(text.substr(0, comma));
    text = comma == std::string_view::npos ? std::string_view() : Trim(text.substr(comma + 1));
  }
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
