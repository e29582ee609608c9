// A host that knows nothing of plug-ins, and opens the library with RTLD_LOCAL, as Python does.
//
//   local_host LIBRARY PLUGIN LINK
//
// OPREG_PLUGINS names LINK, which becomes a link to PLUGIN only after the first call has failed.
#include <dlfcn.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <string>

#include "opreg/c_registry_api.h"

namespace {

void Check(bool condition, const char* what) {
  if (condition) return;
  std::fprintf(stderr, "expected: %s\n", what);
  std::exit(1);
}

}  // namespace

int main(int argc, char** argv) {
  Check(argc == 4, "three arguments");
  const std::string link = std::string("./") + argv[3];
  unlink(link.c_str());
  setenv("OPREG_PLUGINS", (":" + link + "::" + argv[2] + ":").c_str(), 1);
  void* library = dlopen(argv[1], RTLD_NOW | RTLD_LOCAL);
  Check(library != nullptr, "the library opens");
  const auto find = reinterpret_cast<decltype(&NNGetOpHandle)>(dlsym(library, "NNGetOpHandle"));
  const auto error = reinterpret_cast<decltype(&NNGetLastError)>(dlsym(library, "NNGetLastError"));

  OpHandle op = nullptr;
  for (int call = 0; call < 2; ++call) {
    Check(find("relu", &op) == -1, "calls fail while a plug-in is missing");
    Check(std::string(error()).starts_with("OPREG_PLUGINS: plug-in '" + link), error());
    setenv("OPREG_PLUGINS", "/is/not/read/again.so", 1);
  }
  Check(symlink(argv[2], link.c_str()) == 0, "the link can be made");
  Check(find("sevens", &op) == 0 && find("relu", &op) == 0, "both kinds of operator are there");
  Check(dlsym(RTLD_DEFAULT, "NNGetOpHandle") == nullptr, "the library stays local");
  return unlink(link.c_str());
}
