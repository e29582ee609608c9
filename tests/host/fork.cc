// Servers that fork their workers.
#include <atomic>
#include <latch>
#include <thread>

#include "host/client.h"
#include "host/scenario.h"

namespace host {
namespace {

SCENARIO(ChildrenAndGrandchildrenUseAnInheritedHandleAndMakeNewOnes, 3) {
  const Model model;
  const Api api = Api::Load();
  void* handle = api.Create(model);
  const Floats expected = api.Predict(handle, model.Input(0));
  const auto serve = [&] {
    CHECK(api.Predict(handle, model.Input(0)) == expected);
    RunTogether(2, [&](int) { CHECK(api.PredictOnce(model) == expected); });
  };
  CHECK(SucceedsInChild([&] {
    serve();
    CHECK(SucceedsInChild(serve));
  }));
  serve();
}

// The child asks for the very models that the threads it lost were loading.
SCENARIO(ForkWhileOtherThreadsCreateAndRun, 2) {
  constexpr int kModels = 12;  // More than are kept idle.
  static const auto& models = *new std::vector<Model>([] {
    std::vector<Model> all(kModels);
    for (int seed = 0; seed < kModels; ++seed) all[seed] = Model(seed);
    return all;
  }());
  static const Api api = Api::Load();
  std::vector<Floats> expected(kModels);
  for (int i = 0; i < kModels; ++i) expected[i] = api.PredictOnce(models[i]);
  void* idle = api.Create(models[0]);
  static std::atomic<unsigned> turn = 0;
  RepeatForEver(2, [](int) { api.PredictOnce(models[++turn % kModels]); });
  for (int round = 0; round < 25; ++round) {
    CHECK(SucceedsInChild([&] {
      const unsigned latest = turn % kModels;
      CHECK(api.PredictOnce(models[latest]) == expected[latest]);
      CHECK(api.Predict(idle, models[0].Input(0)) == expected[0]);
    }));
  }
}

SCENARIO(ForkDuringAnotherThreadsFirstCall, 20) {
  const Model model(0, 4);
  const Api api = Api::Load();
  std::atomic<bool> done = false;
  std::latch no_more_forks(2);
  RunTogether(2, [&](int i) {
    if (i == 0) {
      api.PredictOnce(model);
      done = true;
    }
    while (!done) {
      CHECK(SucceedsInChild([&] { CHECK(model.IsRight(model.Input(0), api.PredictOnce(model))); }));
    }
    no_more_forks.arrive_and_wait();
  });
}

SCENARIO(AHandleThatWasBusyAtTheForkIsAnErrorInTheChild, 1) {
  static const Model model(0, 2);
  static const Api api = Api::Load();
  static void* busy = api.Create(model);
  const PredMonitorCallback fork_from_another_thread = [](const char*, void* array, void*) {
    api.Ok(api.MXNDArrayFree(array));
    RunOnNewThread([] {
      CHECK(SucceedsInChild([] {
        CHECK(api.FailsWith(api.MXPredForward(busy), "forked"));
        CHECK(model.IsRight(model.Input(0), api.PredictOnce(model)));
      }));
    });
  };
  api.Ok(api.MXPredSetMonitorCallback(busy, fork_from_another_thread, nullptr, false));
  CHECK(model.IsRight(model.Input(0), api.Predict(busy, model.Input(0))));
}

SCENARIO(AChildGetsWorkersIfItsParentStartedNone, 1) {
  const Model model;
  const Api api = Api::Load();
  api.Ok(api.MXSetNumOMPThreads(1));
  void* handle = api.Create(model);
  const Floats expected = api.Predict(handle, model.Input(0));
  // A caller that the child loses must not keep its share of the threads.
  static const auto& kept = *new std::pair(api, api.Create(model, 96));
  api.Set(kept.second, model.Input(0, 96));
  RepeatForEver(1, [](int) { kept.first.Ok(kept.first.MXPredForward(kept.second)); });
  CHECK(SucceedsInChild([&] {
    api.Ok(api.MXSetNumOMPThreads(2));
    CHECK(api.Predict(handle, model.Input(0)) == expected);
    CHECK(CountThreads() == (HasSeveralCpus() ? 2 : 1));
  }));
}

}  // namespace
}  // namespace host
