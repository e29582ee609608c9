#include "base/text.h"

#include <algorithm>
#include <numeric>
#include <vector>

namespace opreg {
namespace {

constexpr size_t kLongestQuoted = 200;

char Lower(char c) { return c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c; }

// Levenshtein's, ignoring case.
size_t EditDistance(std::string_view a, std::string_view b) {
  std::vector<size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : a) {
    size_t diagonal = row[0]++;
    for (size_t j = 1; j < row.size(); ++j) {
      const size_t replace = diagonal + (Lower(letter) == Lower(b[j - 1]) ? 0 : 1);
      diagonal = row[j];
      row[j] = std::min({replace, row[j] + 1, row[j - 1] + 1});
    }
  }
  return row.back();
}

}  // namespace

std::string Quoted(std::string_view text) {
  constexpr std::string_view kHex = "0123456789abcdef";
  // The cut must not split a character of UTF-8, or Python could not decode the message.
  size_t end = kLongestQuoted;
  while (end < text.size() && end + 3 > kLongestQuoted && (text[end] & 0xc0) == 0x80) --end;
  std::string out = "'";
  for (const char c : text.substr(0, end)) {
    const auto byte = static_cast<unsigned char>(c);
    if (byte < 0x20 || byte == 0x7f) {
      out += {'\\', 'x', kHex[byte >> 4], kHex[byte & 15]};
    } else {
      out += c;
    }
  }
  return out + (text.size() > kLongestQuoted ? "...'" : "'");
}

std::string Suggestion(std::string_view name, std::span<const std::string_view> known) {
  if (name.size() > kLongestQuoted) return {};
  size_t limit = name.size() / 3 + 2;  // Exclusive. Anything further away is not a slip.
  const std::string_view* nearest = nullptr;
  for (const std::string_view& other : known) {
    if (std::max(name.size(), other.size()) - std::min(name.size(), other.size()) >= limit) {
      continue;
    }
    if (const size_t distance = EditDistance(name, other); distance < limit) {
      limit = distance;
      nearest = &other;
    }
  }
  return nearest == nullptr ? std::string() : Str(" (did you mean ", Quoted(*nearest), "?)");
}

std::string FirstFew(std::span<const std::string> names) {
  constexpr size_t kMostNamed = 8;
  std::string text = names.empty() ? "none" : "";
  for (size_t i = 0; i < std::min(names.size(), kMostNamed); ++i) {
    text += Str(i == 0 ? "" : ", ", Quoted(names[i]));
  }
  return names.size() > kMostNamed ? Str(text, " and ", names.size() - kMostNamed, " more") : text;
}

}  // namespace opreg
