#include "cli/shell.h"

#include <sys/wait.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <nlohmann/json.hpp>

#include "opreg/error.h"

namespace opreg::test {

namespace fs = std::filesystem;

Shell::Shell() : folder_(fs::temp_directory_path() / "opreg-test-XXXXXX") {
  Require(mkdtemp(folder_.data()) != nullptr, "cannot make ", folder_);
}

Shell::~Shell() {
  std::error_code ignored;
  fs::remove_all(folder_, ignored);
}

Shell::Result Shell::Execute(const std::string& command) const {
  const fs::path programs = fs::canonical("/proc/self/exe").parent_path().parent_path() / "bin";
  const std::string script = Str("cd '", folder_, "' && PATH='", programs.string(),
                                 "':$PATH && exec >.out 2>.err && exec ", command);
  const int status = std::system(script.c_str());  // NOLINT(bugprone-command-processor)
  return {WIFEXITED(status) ? WEXITSTATUS(status) : -WTERMSIG(status), Read(".out"), Read(".err")};
}

void Shell::Write(const std::string& name, const std::string& bytes) const {
  const fs::path path = fs::path(folder_) / name;
  fs::create_directories(path.parent_path());
  std::ofstream(path, std::ios::binary) << bytes;
}

std::string Shell::Read(const std::string& name) const {
  std::ifstream file(fs::path(folder_) / name, std::ios::binary);
  return {std::istreambuf_iterator<char>(file), {}};
}

bool IsStrictJson(const std::string& text) { return nlohmann::json::accept(text); }

}  // namespace opreg::test
