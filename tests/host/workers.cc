// How many threads the library starts, and when.
#include <sched.h>

#include <atomic>
#include <chrono>
#include <cstdlib>
#include <ctime>
#include <thread>

#include "host/client.h"
#include "host/scenario.h"

namespace host {
namespace {

void RequireSeveralCpus() {
  if (!HasSeveralCpus()) Skip("it needs two CPUs");
}

int WorkersAfterPredicting(const Api& api) {
  api.PredictOnce(Model());
  return CountThreads() - 1;
}

// This also shows that the other scenarios' model is large enough to be shared out.
SCENARIO(WorkersStartOnlyWhenThereIsWorkForThem, 1) {
  RequireSeveralCpus();
  const Api api = Api::Load();
  const Model tiny(0, 2);
  api.Predict(api.Create(tiny, 2), tiny.Input(0, 2));
  CHECK(CountThreads() == 1);
  CHECK(WorkersAfterPredicting(api) > 0);
}

SCENARIO(OpregNumThreadsOfOneStartsNoThread, 1) {
  setenv("OPREG_NUM_THREADS", "1", 1);
  setenv("OMP_NUM_THREADS", "8", 1);
  CHECK(WorkersAfterPredicting(Api::Load()) == 0);
}

SCENARIO(OmpNumThreadsOfOneStartsNoThread, 1) {
  setenv("OMP_NUM_THREADS", "1,4", 1);
  CHECK(WorkersAfterPredicting(Api::Load()) == 0);
}

SCENARIO(ALimitOfOneSetByCallStartsNoThread, 1) {
  const Api api = Api::Load();
  api.Ok(api.MXSetNumOMPThreads(1));
  CHECK(WorkersAfterPredicting(api) == 0);
}

SCENARIO(AnAffinityMaskOfOneCpuStartsNoThread, 1) {
  cpu_set_t mask;
  CPU_ZERO(&mask);
  CPU_SET(sched_getcpu(), &mask);
  CHECK(sched_setaffinity(0, sizeof mask, &mask) == 0);
  setenv("OPREG_NUM_THREADS", "8", 1);
  CHECK(WorkersAfterPredicting(Api::Load()) == 0);
}

SCENARIO(ForcedCpusBringMoreWorkersThanThereAreCoresAndTheSameBits, 1) {
  setenv("OPREG_NUM_CPUS", "8", 1);
  const Model model(0, 64);
  const Api api = Api::Load();
  void* handle = api.Create(model);
  api.Ok(api.MXSetNumOMPThreads(1));
  const Floats expected = api.Predict(handle, model.Input(0));
  for (const int threads : {3, 8}) {
    api.Ok(api.MXSetNumOMPThreads(threads));
    // Workers start one another, so the last may take a few passes to appear.
    for (int pass = 0; pass < 3 || CountThreads() < threads; ++pass) {
      CHECK(api.Predict(handle, model.Input(0)) == expected && pass < 1000);
    }
  }
}

SCENARIO(TheEnvironmentIsReadOnce, 1) {
  RequireSeveralCpus();
  setenv("OPREG_NUM_THREADS", "1", 1);
  const Api api = Api::Load();
  api.PredictOnce(Model());
  setenv("OPREG_NUM_THREADS", "2", 1);
  CHECK(WorkersAfterPredicting(api) == 0);
}

// Everyone keeps the library busy until the slowest has been served three times.
SCENARIO(FiftyCallersShareTheWorkersAndNoneStarves, 1) {
  constexpr int kCallers = 50;
  const Model model;
  const Api api = Api::Load();
  const Floats input = model.Input(0);
  const Floats expected = api.PredictOnce(model);
  std::atomic<int> hungry = kCallers;
  RunTogether(kCallers, [&](int) {
    void* handle = api.Create(model);
    for (int served = 1; hungry > 0; ++served) {
      CHECK(api.Predict(handle, input) == expected);
      if (served == 3) --hungry;
      CHECK(CountThreads() <= kCallers + CountCpus());
      std::this_thread::yield();
    }
  });
}

// Workers may spin for a moment after their last job, but then they must sleep.
SCENARIO(AnIdleProcessUsesNoCpu, 1) {
  const Model model;
  const Api api = Api::Load();
  api.Predict(api.Create(model), model.Input(0));
  const auto is_idle = [] {
    const std::clock_t before = std::clock();
    std::this_thread::sleep_for(std::chrono::milliseconds(250));
    return std::clock() - before < CLOCKS_PER_SEC / 1000;
  };
  for (int tries = 1; !is_idle(); ++tries) CHECK(tries < 100);
}

}  // namespace
}  // namespace host
