// usage: opreg_fuzz --target=NAME [LIBFUZZER_OPTION...] CORPUS_FOLDER | INPUT_FILE...
//
// A corpus folder, which comes last, first gets the target's seeds.
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <fstream>

#include "base/threads.h"
#include "opreg/error.h"
#include "targets.h"

namespace {

const opreg::fuzz::Target* chosen = nullptr;

}  // namespace

extern "C" int LLVMFuzzerInitialize(const int* argc, char*** argv) {
  using namespace opreg;
  for (const fuzz::Target& target : fuzz::Targets()) {
    if (*argc > 1 && (*argv)[1] == Str("--target=", target.name)) chosen = &target;
  }
  if (chosen == nullptr) {
    std::fputs("The first argument must be one of:\n", stderr);
    for (const fuzz::Target& target : fuzz::Targets()) {
      std::fputs(Str("  --target=", target.name, "\n").c_str(), stderr);
    }
    std::exit(2);
  }
  if (const std::filesystem::path last = (*argv)[*argc - 1]; is_directory(last)) {
    int count = 0;
    for (const std::string& seed : chosen->list_seeds()) {
      std::ofstream(last / Str("seed", count++), std::ios::binary) << seed;
    }
  }
  SetThreadLimit(1);  // Keeps the coverage of an input the same from run to run.
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  chosen->Try({reinterpret_cast<const char*>(data), size});
  return 0;
}
