// A host that uses the very Abseil that the library does.
#include <absl/container/flat_hash_map.h>
#include <absl/debugging/failure_signal_handler.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>

#include <csignal>
#include <cstdlib>

#include "host/client.h"
#include "host/scenario.h"

namespace host {
namespace {

void UseAbseilAndOpreg() {
  absl::flat_hash_map<std::string, int> numbers;
  for (int i = 0; i < 100; ++i) numbers[absl::StrCat(i)] = i;
  const Model model(0, 4);
  const Api api = Api::Load();
  CHECK(model.IsRight(model.Input(0), api.PredictOnce(model)));
  CHECK(dlclose(api.library) == 0);
  for (const auto& [text, number] : numbers) {
    int parsed = -1;
    CHECK(absl::SimpleAtoi(text, &parsed) && parsed == number && numbers.contains(text));
  }
}

SCENARIO(TheHostsAbseilKeepsItsTablesAndItsCrashHandler, 1) {
  absl::InstallFailureSignalHandler({});
  struct sigaction before {};
  struct sigaction after {};
  sigaction(SIGSEGV, nullptr, &before);
  RunTogether(4, [](int) { UseAbseilAndOpreg(); });
  sigaction(SIGSEGV, nullptr, &after);
  CHECK(after.sa_sigaction == before.sa_sigaction);
}

SCENARIO(ASharedAbseilWorksAfterAForkAndDuringExit, 1) {
  std::atexit(UseAbseilAndOpreg);
  UseAbseilAndOpreg();
  CHECK(SucceedsInChild(UseAbseilAndOpreg));
}

}  // namespace
}  // namespace host
