#include "cli/plugins.h"

#include <cstdlib>
#include <filesystem>

#include "format/model_files.h"
#include "opreg/plugin.h"

namespace opreg::cli {

void LoadPlugins(const Names& paths) {
  for (const std::string& given : paths) {
    // The dynamic loader does not look in the current folder.
    const std::string path = Exists(given) ? std::filesystem::absolute(given).string() : given;
    LoadPlugin(path);
    const char* others = std::getenv("OPREG_PLUGINS");
    setenv("OPREG_PLUGINS", (others == nullptr ? path : Str(others, ":", path)).c_str(), 1);
  }
}

}  // namespace opreg::cli
