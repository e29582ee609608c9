// Where the rest of opreg lies, for the commands that hand it to another program.
#ifndef OPREG_CLI_INSTALLATION_H_
#define OPREG_CLI_INSTALLATION_H_

#include <filesystem>

namespace opreg::cli {

// The folder with the libopreg.so that belongs to this program: PREFIX/lib, or the build folder.
std::filesystem::path LibraryFolder();

}  // namespace opreg::cli

#endif  // OPREG_CLI_INSTALLATION_H_
