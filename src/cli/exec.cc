#include "cli/exec.h"

#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "base/text.h"
#include "cli/display.h"
#include "cli/installation.h"
#include "opreg/error.h"

namespace opreg::cli {
namespace {

constexpr const char* kRedirect = "/libopreg_redirect.so";

std::filesystem::path ShimFolder() {
  const std::filesystem::path lib = LibraryFolder();
  for (const char* folder : {"opreg/mxnet/lib", "mxnet/lib"}) {  // Installed, or as it is built.
    if (exists(lib / folder / "libmxnet.so")) return lib / folder;
  }
  Fail("there is no ", Quoted((lib / "opreg/mxnet/lib/libmxnet.so").string()),
       "; install opreg's component 'mxnet'");
}

std::string ListInVariable(const char* name) {
  const char* list = std::getenv(name);
  return list == nullptr ? "" : list;
}

void SetJoined(const char* name, const std::string& first, const std::string& second) {
  // The loader would take an empty entry for the current folder.
  setenv(name, Str(first, first.empty() || second.empty() ? "" : ":", second).c_str(), 1);
}

void PointToShim() {
  const std::string folder = ShimFolder();
  Require(folder.find_first_of(":;") == std::string::npos, "the dynamic loader cannot search ",
          Quoted(folder), ", because it has a colon or a semicolon; move opreg");
  setenv("MXNET_LIBRARY_PATH", Str(folder, "/libmxnet.so").c_str(), 1);
  SetJoined("LD_LIBRARY_PATH", folder, ListInVariable("LD_LIBRARY_PATH"));

  // An RPATH comes before that path, and a script may replace the path. But the loader never
  // searches for a soname that it has already loaded.
  if (folder.find(' ') != std::string::npos) {
    std::fprintf(stderr,
                 "opreg: warning: LD_PRELOAD cannot name '%s', because it has a space. A program "
                 "with an RPATH or a full path to MXNet will still find MXNet\n",
                 Printable(folder).c_str());
    return;
  }
  // After what is there, such as an allocator or a sanitizer, which has to come first.
  SetJoined("LD_PRELOAD", ListInVariable("LD_PRELOAD"),
            Str(folder, "/libmxnet.so:", folder, "/libmxnet_predict.so:", folder, kRedirect));
  // The shim replaces nothing that AddressSanitizer does.
  SetJoined("ASAN_OPTIONS", "verify_asan_link_order=0", ListInVariable("ASAN_OPTIONS"));
}

}  // namespace

int CountOwnArguments(int argc, char** argv) {
  int count = 1;
  const auto skip_options = [&] {
    while (count < argc && argv[count][0] == '-' && std::strcmp(argv[count++], "--") != 0) {
    }
  };
  skip_options();
  if (count == argc || std::strcmp(argv[count++], "exec") != 0) return argc;
  skip_options();
  return count;
}

bool IsUnderExec() { return ListInVariable("LD_PRELOAD").find(kRedirect) != std::string::npos; }

void Exec(char** command) {
  PointToShim();
  execvp(command[0], command);
  const int error = errno;
  const bool is_unknown = error == ENOENT && std::strchr(command[0], '/') == nullptr;
  std::fprintf(stderr, "opreg: cannot run '%s': %s\n", Printable(command[0]).c_str(),
               is_unknown ? "there is no such command on the PATH" : std::strerror(error));
  std::exit(error == ENOENT ? 127 : 126);
}

}  // namespace opreg::cli
