// Text for people at a terminal.
#ifndef OPREG_CLI_DISPLAY_H_
#define OPREG_CLI_DISPLAY_H_

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace opreg::cli {

// Escapes control characters, so that a name from a file cannot steer the terminal.
std::string Printable(std::string_view text);

std::string Fixed(double number, int decimals);
std::string Rounded(double number);                         // To about three digits.
std::string Scaled(double number, std::string_view unit);   // "3.64 GFLOP".
std::string Grouped(int64_t number);                        // "11,699,112".
std::string Counted(int64_t count, std::string_view noun);  // "1 thread", "2 threads".

// Breaks at blanks, and puts `indent` before each line.
std::string Wrapped(std::string_view text, std::string_view indent);

// Lines with aligned columns. `alignment` has an 'r' for each column that is flush right.
using Rows = std::vector<std::vector<std::string>>;
std::string Table(Rows rows, std::string_view indent = "", std::string_view alignment = "");

// A line on stderr that is rewritten, and erased at the end. Silent unless that is a terminal.
// Thread-compatible.
class Progress {
 public:
  Progress();
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress() { Show(""); }

  void Show(std::string_view activity) const;

 private:
  const bool is_terminal_;
};

}  // namespace opreg::cli

#endif  // OPREG_CLI_DISPLAY_H_
