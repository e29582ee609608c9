#ifndef OPREG_TESTS_CLI_SHELL_H_
#define OPREG_TESTS_CLI_SHELL_H_

#include <string>

namespace opreg::test {

// Runs commands in a new, empty folder, with the programs of this build on the PATH.
class Shell {
 public:
  struct Result {
    int status;  // Negative for a signal.
    std::string out;
    std::string err;
  };

  Shell();
  Shell(const Shell&) = delete;
  Shell& operator=(const Shell&) = delete;
  ~Shell();

  Result Execute(const std::string& command) const;
  void Write(const std::string& name, const std::string& bytes) const;  // Makes folders too.
  std::string Read(const std::string& name) const;

 private:
  std::string folder_;
};

// Whether `text` is one JSON value by the letter of the standard, and UTF-8.
bool IsStrictJson(const std::string& text);

}  // namespace opreg::test

#endif  // OPREG_TESTS_CLI_SHELL_H_
