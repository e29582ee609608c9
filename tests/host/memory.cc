// Resident memory, for clients that never settle down.
#include <utility>

#include "host/client.h"
#include "host/scenario.h"

namespace host {
namespace {

// Fails if `rounds` calls of `serve`, after a tenth as many to fill the caches, grow the process.
void RequireFlat(int rounds, const std::function<void(int)>& serve) {
  for (int round = 0; round < rounds / 10; ++round) serve(round);
  const double settled = ResidentMiB();
  for (int round = 0; round < rounds; ++round) serve(rounds / 10 + round);
  const double growth = ResidentMiB() - settled;
  if (growth > 2) Fail("the process grew by " + std::to_string(growth) + " MiB");
}

// Most of these are never used before, and none is large.
struct Frame {
  explicit Frame(uint32_t round)
      : extents{1 + round % 7, 1, 1 + round / 7 % 127, 1 + round / 7 % 131} {}
  const char* key = "data";
  uint32_t bounds[2] = {0, 4};
  uint32_t extents[4];
};

SCENARIO(AHundredThousandCreatesAndReshapesAtNewSizesLeaveMemoryFlat, 1) {
  const Model model(0, 1);
  const Api api = Api::Load();
  void* handle = api.Create(model);
  const Floats pixels(7 * 127 * 131);
  RequireFlat(100'000, [&](int round) {
    Frame frame(round);
    void* next = nullptr;
    api.Ok(round % 2 == 0
               ? api.MXPredReshape(1, &frame.key, frame.bounds, frame.extents, handle, &next)
               : api.MXPredCreate(model.json.c_str(), model.params.data(), model.params.size(), 1,
                                  0, 1, &frame.key, frame.bounds, frame.extents, &next));
    api.Ok(api.MXPredFree(std::exchange(handle, next)));
    const uint32_t size = frame.extents[0] * frame.extents[2] * frame.extents[3];
    api.Ok(api.MXPredSetInput(handle, frame.key, pixels.data(), size));
    if (size < 500 || round % 101 == 0) api.Ok(api.MXPredForward(handle));
  });
}

SCENARIO(TenThousandShortLivedThreadsLeaveMemoryFlat, 1) {
  const Model model;
  const Api api = Api::Load();
  const Floats small = model.Input(0, 2);
  const Floats large = model.Input(0);  // Makes the thread known to the pool.
  RequireFlat(10'000, [&](int round) {
    RunOnNewThread([&] {
      const bool is_large = round % 10 == 0;
      void* handle = api.Create(model, is_large ? Model::kSide : 2);
      api.Predict(handle, is_large ? large : small);
      api.Ok(api.MXPredFree(handle));
      uint32_t count = 0;
      const char** names = nullptr;
      api.Ok(api.MXListAllOpNames(&count, &names));
      CHECK(api.MXPredForward(handle) == -1);
    });
  });
}

SCENARIO(EverNewModelsAndFailedCreatesLeaveMemoryFlat, 1) {
  const Api api = Api::Load();
  RequireFlat(5'000, [&](int round) {
    Model model(round, 4);
    void* handle = api.Create(model, 4);
    api.Ok(api.MXPredFree(handle));
    model.params.pop_back();
    CHECK(api.TryCreate(model.json.c_str(), model, 4, &handle) == -1);
  });
}

SCENARIO(AModelsMemoryIsReturnedOnceOthersDisplaceIt, 1) {
  const Model large(0, 768);
  const double weights = static_cast<double>(large.params.size()) / (1 << 20);
  const Api api = Api::Load();
  const double before = ResidentMiB();
  void* first = api.Create(large, 1);
  const double loaded = ResidentMiB();
  CHECK(loaded > before + weights);
  void* second = api.Create(large, 1);
  CHECK(ResidentMiB() < loaded + weights / 4);
  api.Ok(api.MXPredFree(first));
  api.Ok(api.MXPredFree(second));
  for (int seed = 0; seed < 8; ++seed) api.PredictOnce(Model(seed, 2));
  CHECK(ResidentMiB() < before + weights / 4);
}

}  // namespace
}  // namespace host
