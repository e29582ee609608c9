// Hosts that have thread pools of their own.
#include <oneapi/tbb/global_control.h>
#include <oneapi/tbb/parallel_for.h>
#include <oneapi/tbb/task_group.h>

#include "host/client.h"
#include "host/scenario.h"

namespace host {
namespace {

SCENARIO(CallsFromInsideAnOpenMpRegion, 5) {
  const Model model;
  const Api api = Api::Load();
  std::vector<Floats> outputs(16);
#pragma omp parallel for num_threads(4)
  for (int i = 0; i < 16; ++i) outputs[i] = api.PredictOnce(model, i);
  for (int i = 0; i < 16; ++i) CHECK(outputs[i] == api.PredictOnce(model, i));
}

// A thread that waits inside a forward pass must not pick up the host's next task, which would
// find the handle in use by its own thread.
SCENARIO(CallsOnOneHandleFromInsideATbbLoop, 5) {
  const Model model;
  const Api api = Api::Load();
  void* handle = api.Create(model);
  const Floats input = model.Input(0);
  std::vector<Floats> outputs(64);
  tbb::parallel_for(0, 64, [&](int i) { outputs[i] = api.Predict(handle, input); });
  CHECK(model.IsRight(input, outputs[0]) && outputs == std::vector(64, outputs[0]));
}

SCENARIO(ACancelledTbbGroupStillGetsAWholeAnswer, 1) {
  const Model model;
  const Api api = Api::Load();
  tbb::task_group group;
  Floats output;
  group.run_and_wait([&] {
    group.cancel();
    output = api.PredictOnce(model);
  });
  CHECK(model.IsRight(model.Input(0), output));
}

SCENARIO(TheHostsLimitOnTbbIsRespectedInSilence, 1) {
  const tbb::global_control limit(tbb::global_control::max_allowed_parallelism, 1);
  const Model model;
  CHECK(model.IsRight(model.Input(0), Api::Load().PredictOnce(model)));
  CHECK(CountThreads() == 1);
}

}  // namespace
}  // namespace host
