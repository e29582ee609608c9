#include "cli/display.h"

#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <cstdio>

#include "base/text.h"

namespace opreg::cli {
namespace {

constexpr size_t kLineWidth = 100;

std::string Print(const char* format, int precision, double number) {
  std::string text(std::snprintf(nullptr, 0, format, precision, number), ' ');
  std::snprintf(text.data(), text.size() + 1, format, precision, number);
  return text;
}

}  // namespace

std::string Printable(std::string_view text) {
  std::string printable;
  for (const char& c : text) {
    const std::string quoted = Quoted({&c, 1});
    printable.append(quoted, 1, quoted.size() - 2);
  }
  return printable;
}

std::string Fixed(double number, int decimals) { return Print("%.*f", decimals, number); }

std::string Rounded(double number) {
  const double magnitude = std::abs(number);
  return magnitude >= 100 && magnitude < 1e9 ? Fixed(number, 0) : Print("%.*g", 3, number);
}

std::string Scaled(double number, std::string_view unit) {
  for (const char* prefix : {"", "k", "M", "G", "T"}) {
    if (number < 999.5) return Str(Rounded(number), " ", prefix, unit);
    number /= 1000;
  }
  return Str(Rounded(number), " P", unit);
}

std::string Grouped(int64_t number) {
  std::string text = Str(number);
  for (int64_t at = std::ssize(text) - 3; at > 0; at -= 3) text.insert(at, ",");
  return text;
}

std::string Counted(int64_t count, std::string_view noun) {
  return Str(Grouped(count), " ", noun, count == 1 ? "" : "s");
}

std::string Wrapped(std::string_view text, std::string_view indent) {
  const size_t room = kLineWidth - indent.size();
  std::string lines;
  while (!text.empty()) {
    size_t end = text.size() <= room ? text.size() : text.rfind(' ', room);
    if (end == std::string_view::npos) end = text.find(' ');
    end = std::min({end, text.find('\n'), text.size()});
    lines += Str(indent, Printable(text.substr(0, end)), "\n");
    text.remove_prefix(std::min(end + 1, text.size()));
  }
  return lines;
}

std::string Table(Rows rows, std::string_view indent, std::string_view alignment) {
  std::vector<size_t> widths;
  for (std::vector<std::string>& row : rows) {
    widths.resize(std::max(widths.size(), row.size()));
    for (size_t i = 0; i < row.size(); ++i) {
      row[i] = Printable(row[i]);
      widths[i] = std::max(widths[i], row[i].size());
    }
  }
  std::string lines;
  for (const std::vector<std::string>& row : rows) {
    std::string line(indent);
    for (size_t i = 0; i < row.size(); ++i) {
      const std::string padding(widths[i] - row[i].size(), ' ');
      const bool is_right = i < alignment.size() && alignment[i] == 'r';
      line += is_right ? Str(padding, row[i], "  ") : Str(row[i], padding, "  ");
    }
    lines += line.erase(line.find_last_not_of(' ') + 1) + "\n";
  }
  return lines;
}

Progress::Progress() : is_terminal_(isatty(STDERR_FILENO) != 0) {}

void Progress::Show(std::string_view activity) const {
  if (!is_terminal_) return;
  std::fprintf(stderr, "\r\x1b[K%.*s", static_cast<int>(activity.size()), activity.data());
}

}  // namespace opreg::cli
