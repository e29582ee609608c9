// Threads that meet in the library. These run under ThreadSanitizer too.
#include <algorithm>
#include <array>
#include <atomic>
#include <thread>

#include "host/client.h"
#include "host/scenario.h"

namespace host {
namespace {

// Every thread's first call into the library is to create a predictor, with no lock around it.
SCENARIO(ColdStartFromSixteenThreads, 10) {
  const Model models[] = {Model(0), Model(1)};
  const Api api = Api::Load();
  std::array<Floats, 16> outputs;
  RunTogether(16, [&](int i) { outputs[i] = api.PredictOnce(models[i % 2], i % 4); });
  for (int i = 0; i < 4; ++i) CHECK(outputs[i] == api.PredictOnce(models[i % 2], i));
  for (int i = 4; i < 16; ++i) CHECK(outputs[i] == outputs[i % 4]);
}

// More models and sizes than the caches keep, so that entries die while others look for them.
SCENARIO(ThreadsCreateReshapeAndFreeWhileCachesEvict, 1) {
  constexpr int kModels = 12;
  std::vector<Model> models;
  models.reserve(kModels);
  for (int seed = 0; seed < kModels; ++seed) models.emplace_back(seed, 2);
  const Api api = Api::Load();
  RunTogether(6, [&](int thread) {
    for (uint32_t round = 0; round < 60; ++round) {
      const Model& model = models[round % 2 == 0 ? 0 : (thread + round / 2) % models.size()];
      const uint32_t side = 1 + (round / 2 + thread) % 20;
      void* first = api.Create(model, 1);
      void* second = nullptr;
      api.Ok(api.TryReshape(first, model.channels, side, &second));
      api.Ok(api.MXPredFree(first));
      const Floats input = model.Input(round, side);
      CHECK(model.IsRight(input, api.Predict(second, input)));
      api.Ok(api.MXPredFree(second));
      const std::vector<std::string> names = api.ListOperators();
      CHECK(std::binary_search(names.begin(), names.end(), "Convolution"));
    }
  });
}

SCENARIO(EachCallOnAnotherThreadWithTheCreatorGone, 1) {
  const Model model;
  const Api api = Api::Load();
  void* handle = nullptr;
  Floats output;
  RunOnNewThread([&] { handle = api.Create(model); });
  RunOnNewThread([&] { api.Set(handle, model.Input(0)); });
  RunOnNewThread([&] { api.Ok(api.MXPredForward(handle)); });
  RunOnNewThread([&] { output = api.Get(handle); });
  RunOnNewThread([&] { api.Ok(api.MXPredFree(handle)); });
  CHECK(output == api.PredictOnce(model));
}

SCENARIO(ThreadsOnOneHandleGetAWholeResult, 1) {
  const Model model;
  const Api api = Api::Load();
  const Floats expected[] = {api.PredictOnce(model, 0), api.PredictOnce(model, 1)};
  void* handle = api.Create(model);
  RunTogether(4, [&](int i) {
    for (int round = 0; round < 5; ++round) {
      const Floats output = api.Predict(handle, model.Input(i % 2));
      CHECK(output == expected[0] || output == expected[1]);
    }
  });
}

SCENARIO(FreeDuringForwardEndsTheHandleOnce, 1) {
  const Model model(0, 8);
  const Api api = Api::Load();
  for (int round = 0; round < 10; ++round) {
    void* handle = api.Create(model);
    api.Set(handle, model.Input(0));
    std::atomic<int> passes = 0;
    std::atomic<int> frees = 0;
    RunTogether(4, [&](int i) {
      if (i < 2) {
        int status = 0;
        while ((status = api.MXPredForward(handle)) == 0) ++passes;
        CHECK(api.FailsWith(status, "freed"));
      } else {
        while (passes == 0) std::this_thread::yield();
        if (api.MXPredFree(handle) == 0) ++frees;
      }
    });
    CHECK(frees == 1);
  }
}

// The second handle takes the place of the first, and is busy until the stale call has returned.
SCENARIO(AStaleHandleDoesNotWaitForItsSuccessor, 1) {
  const Model model(0, 2);
  static const Api api = Api::Load();
  static void* stale = api.Create(model);
  api.Ok(api.MXPredFree(stale));
  void* successor = api.Create(model);
  const PredMonitorCallback monitor = [](const char*, void* array, void*) {
    api.Ok(api.MXNDArrayFree(array));
    RunOnNewThread([] { CHECK(api.FailsWith(api.MXPredFree(stale), "freed")); });
  };
  api.Ok(api.MXPredSetMonitorCallback(successor, monitor, nullptr, false));
  CHECK(model.IsRight(model.Input(0), api.Predict(successor, model.Input(0))));
}

SCENARIO(SiblingHandlesShareOnlyWeightsAndAreFreedInAnyOrder, 1) {
  const Model model(0, 4);
  const Api api = Api::Load();
  const char* key = "data";
  const uint32_t bounds[] = {0, 4};
  const uint32_t extents[] = {1, model.channels, Model::kSide, Model::kSide};
  std::array<int, 3> order = {0, 1, 2};
  do {
    std::array<void*, 3> handles{};
    api.Ok(api.MXPredCreateMultiThread(model.json.c_str(), model.params.data(), model.params.size(),
                                       1, 0, 1, &key, bounds, extents, 2, handles.data()));
    api.Ok(api.TryReshape(handles[0], model.channels, Model::kSide, &handles[2]));
    // A weight that is set through one handle stays with that handle.
    std::array<Model, 3> seen = {model, model, model};
    seen[0].narrow_weight = Model(1, 4).narrow_weight;
    api.Set(handles[0], seen[0].narrow_weight, "narrow_weight");
    RunTogether(3, [&](int i) { api.Set(handles[i], model.Input(i)); });
    RunTogether(3, [&](int i) { api.Ok(api.MXPredForward(handles[i])); });
    for (const int i : order) {
      CHECK(seen[i].IsRight(model.Input(i), api.Get(handles[i])));
      CHECK(seen[i].IsRight(model.Input(3), api.Predict(handles[i], model.Input(3))));
      api.Ok(api.MXPredFree(handles[i]));
    }
  } while (std::next_permutation(order.begin(), order.end()));
}

SCENARIO(EachThreadReadsItsOwnError, 1) {
  const Model model(0, 2);
  const Api api = Api::Load();
  void* handle = api.Create(model);
  RunTogether(8, [&](int i) {
    CHECK(std::string(api.MXGetLastError()).empty());
    const std::string key = "absent_" + std::to_string(i);
    const float value = 0;
    for (int round = 0; round < 50; ++round) {
      CHECK(api.FailsWith(api.MXPredSetInput(handle, key.c_str(), &value, 1), key));
    }
  });
}

SCENARIO(BitsDoNotDependOnTheThreadLimitEvenAsItChanges, 1) {
  const Model model;
  const Api api = Api::Load();
  api.Ok(api.MXSetNumOMPThreads(1));
  const Floats expected = api.PredictOnce(model);
  RunTogether(2, [&](int i) {
    void* handle = api.Create(model);
    for (int round = 0; round < 4 + 4 * i; ++round) {
      api.Ok(api.MXSetNumOMPThreads(round % 4));
      CHECK(api.Predict(handle, model.Input(0)) == expected);
    }
  });
}

}  // namespace
}  // namespace host
