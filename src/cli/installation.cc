#include "cli/installation.h"

namespace opreg::cli {

std::filesystem::path LibraryFolder() {
  const auto bin = std::filesystem::read_symlink("/proc/self/exe").parent_path();
  const bool is_build_tree = exists(bin.parent_path() / "cmake_install.cmake");
  return is_build_tree ? bin.parent_path() : (bin / OPREG_BIN_TO_LIB).lexically_normal();
}

}  // namespace opreg::cli
