// What the library must leave as it found it, and what must not change its answers.
#include <sched.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cfenv>
#include <clocale>
#include <csignal>
#include <cstdlib>
#include <filesystem>
#include <locale>

#include "host/client.h"
#include "host/scenario.h"

namespace host {
namespace {

std::string DescribeProcess() {
  std::string state;
  sigset_t blocked;
  pthread_sigmask(SIG_SETMASK, nullptr, &blocked);
  for (int number = 1; number <= SIGSYS; ++number) {
    struct sigaction action {};
    sigaction(number, nullptr, &action);
    state += std::to_string(reinterpret_cast<uintptr_t>(action.sa_handler));
    state += sigismember(&blocked, number) != 0 ? " blocked\n" : "\n";
  }
  for (char** entry = environ; *entry != nullptr; ++entry) state += *entry;
  for (const auto& file : std::filesystem::directory_iterator("/proc/self/fd")) {
    state += file.path();
  }
  return state + std::setlocale(LC_ALL, nullptr) + std::to_string(CountCpus());
}

SCENARIO(SignalsEnvironmentFilesLocaleAndAffinityAreUntouched, 1) {
  const std::string before = DescribeProcess();
  Api::Load().PredictOnce(Model());
  CHECK(DescribeProcess() == before);
}

// The first forward pass looks for files that do not exist, and starts threads.
SCENARIO(ErrnoIsAsItWas, 1) {
  const Model model;
  const Api api = Api::Load();
  errno = EDOM;
  api.PredictOnce(model);
  api.ListOperators();
  CHECK(api.FailsWith(api.MXPredForward(nullptr), "NULL"));
  CHECK(errno == EDOM);
}

// The odd mode comes first, since a pool may adopt the mode of the thread that starts it.
SCENARIO(TheCallersFloatingPointModeIsUntouchedAndChangesNothing, 1) {
  const Model model;
  const Floats input = model.Input(0);
  Floats overflowing(input.size(), 3e38F);
  const Api api = Api::Load();
  std::fesetround(FE_UPWARD);
  std::feclearexcept(FE_ALL_EXCEPT);
  feenableexcept(FE_ALL_EXCEPT);
  const int traps = fegetexcept();

  api.ListOperators();
  void* handle = api.Create(model);
  api.Predict(handle, overflowing);
  const Floats output = api.Predict(handle, input);
  CHECK(std::fetestexcept(FE_ALL_EXCEPT) == 0 && fegetexcept() == traps);
  fedisableexcept(FE_ALL_EXCEPT);
  const volatile float tiny = 1e-40F;
  CHECK(tiny * 0.5F > 0 && 1 + tiny > 1);  // Subnormals are kept, and sums rounded up.

  std::fesetenv(FE_DFL_ENV);
  CHECK(api.Predict(handle, input) == output);
  api.Ok(api.MXSetNumOMPThreads(1));
  CHECK(api.Predict(handle, input) == output && model.IsRight(input, output));
}

#if defined(__x86_64__) || defined(__aarch64__)
// That is what makes them as fast as other weights.
SCENARIO(SubnormalWeightsCountAsZeroOnEveryThread, 1) {
  const Model model;
  const Api api = Api::Load();
  void* handle = api.Create(model);
  api.Set(handle, Floats(model.narrow_weight.size(), 1e-40F), "narrow_weight");
  const Floats output = api.Predict(handle, model.Input(0));
  CHECK(output == Floats(output.size(), 0));
}
#endif

class DecimalComma : public std::numpunct<char> {
  char do_decimal_point() const override { return ','; }
  char do_thousands_sep() const override { return '.'; }
  std::string do_grouping() const override { return "\3"; }
};

SCENARIO(ADecimalCommaChangesNothing, 1) {
  const Model model(0, 4);
  std::string refused = model.json;
  refused.replace(refused.find("\"4\""), 3, "\"-1234567\"");
  setenv("LOCPATH", OPREG_LOCALE_FOLDER, 1);
  CHECK(std::setlocale(LC_ALL, "comma") != nullptr);
  // Not by name, because glibc's newlocale leaks LOCPATH.
  std::locale::global(std::locale(std::locale::classic(), new DecimalComma));
  CHECK(std::strtod("0,5", nullptr) == 0.5);

  const Api api = Api::Load();
  CHECK(model.IsRight(model.Input(0), api.PredictOnce(model)));
  void* handle = nullptr;
  CHECK(api.FailsWith(api.TryCreate(refused.c_str(), model, 4, &handle), "-1234567"));
}

SCENARIO(JsonIsNotReadPastItsClosingBrace, 1) {
  const Model model(0, 4);
  const size_t page = sysconf(_SC_PAGESIZE);
  auto* pages = static_cast<char*>(
      mmap(nullptr, 2 * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  CHECK(model.json.size() < page && mprotect(pages + page, page, PROT_NONE) == 0);
  char* json = pages + page - model.json.size();
  std::copy(model.json.begin(), model.json.end(), json);
  const Api api = Api::Load();
  for (int round = 0; round < 2; ++round) {  // Loaded, and then found again.
    void* handle = nullptr;
    api.Ok(api.TryCreate(json, model, Model::kSide, &handle));
    CHECK(model.IsRight(model.Input(0), api.Predict(handle, model.Input(0))));
  }
}

SCENARIO(AClientThatIgnoresReturnCodesComesToNoHarm, 1) {
  const Model model(0, 4);
  const Api api = Api::Load();
  void* handle = &handle;
  CHECK(api.TryCreate("<html>", model, Model::kSide, &handle) == -1 && handle == nullptr);
  CHECK(api.MXPredForward(handle) == -1 && api.MXPredFree(handle) == 0);

  handle = api.Create(model);
  uint32_t* extents = nullptr;
  uint32_t rank = 0;
  api.Ok(api.MXPredGetOutputShape(handle, 0, &extents, &rank));
  const void* before = handle;
  CHECK(api.TryReshape(handle, model.channels + 1, 8, &handle) == -1 && handle == before);
  CHECK(model.IsRight(model.Input(0), api.Predict(handle, model.Input(0))));
  CHECK(extents[1] == model.channels && extents[3] == Model::kSide);
}

// Its answers on the machine's own instruction set, and under emulators of older ones.
SCENARIO(AnswersAreRight, 1) {
  const Api api = Api::Load();
  for (const Model& model : {Model(0, 32), Model(1, 5)}) {
    CHECK(model.IsRight(model.Input(0), api.PredictOnce(model)));
  }
}

}  // namespace
}  // namespace host
