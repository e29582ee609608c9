// The end of the process, of a thread and of the library.
#include <pthread.h>

#include <chrono>
#include <cstdlib>
#include <thread>

#include "host/client.h"
#include "host/scenario.h"

namespace host {
namespace {

// What exit handlers and threads that outlive main use. It is never destroyed.
struct Server {
  Floats Predict() const { return api.Predict(handle, model.Input(0)); }

  Model model;
  Api api = Api::Load();
  void* handle = api.Create(model);
};
const Server* server = nullptr;

void ServeOneLastRequest() {
  const Floats output = server->Predict();
  CHECK(server->model.IsRight(server->model.Input(0), output));
  CHECK(server->api.PredictOnce(server->model) == output);
  server->api.Ok(server->api.MXPredFree(server->handle));
  CHECK(server->api.FailsWith(server->api.MXPredForward(server->handle), "freed"));
  CHECK(!server->api.ListOperators().empty());
}

// Registered before the library is loaded, it runs after the library's and TBB's own handlers.
void LingerAtExit() {
  std::atexit([] { std::this_thread::sleep_for(std::chrono::milliseconds(20)); });
}

SCENARIO(ExitWithLiveHandles, 3) {
  server = new Server;
  server->Predict();
}

// A lone caller is the one that uses the workers.
SCENARIO(ExitWithAThreadInsideForward, 10) {
  LingerAtExit();
  server = new Server;
  RepeatForEver(1, [](int) { server->Predict(); });
}

SCENARIO(ExitWithThreadsCreatingAndFreeing, 10) {
  LingerAtExit();
  server = new Server;
  RepeatForEver(4, [](int i) { server->api.PredictOnce(Model(i)); });
}

SCENARIO(ExitWithAThreadForEachRequest, 10) {
  LingerAtExit();
  server = new Server;
  RepeatForEver(1, [](int) { RunOnNewThread([] { server->Predict(); }); });
}

SCENARIO(CallsFromAnExitHandlerOlderThanTheLibrary, 3) {
  std::atexit(ServeOneLastRequest);
  server = new Server;
  server->Predict();
  CHECK(server->api.MXPredForward(nullptr) == -1);
}

SCENARIO(TheFirstForwardComesFromAnExitHandler, 3) {
  std::atexit(ServeOneLastRequest);
  server = new Server;
}

SCENARIO(CallsFromANewThreadDuringExit, 3) {
  std::atexit([] { RunOnNewThread(ServeOneLastRequest); });
  server = new Server;
  server->Predict();
}

SCENARIO(CallsFromTheDestructorsOfAnEndingThread, 3) {
  server = new Server;
  RunOnNewThread([] {
    server->Predict();
    CHECK(server->api.MXPredForward(nullptr) == -1);
    // This key is younger than the library's and TBB's, so their data is destroyed first.
    pthread_key_t key{};
    CHECK(pthread_key_create(&key, [](void*) { ServeOneLastRequest(); }) == 0);
    pthread_setspecific(key, server);
  });
  CHECK(server->api.MXPredFree(server->handle) == -1);
}

// As a plug-in manager does. The thread ends after the library has been closed.
SCENARIO(LoadAndUnloadInALoop, 3) {
  const Model model;
  Floats first;
  for (int round = 0; round < 10; ++round) {
    RunOnNewThread([&] {
      const Api api = Api::Load();
      const Floats output = api.PredictOnce(model);
      if (round == 0) first = output;
      CHECK(output == first && api.MXPredForward(nullptr) == -1);
      CHECK(dlclose(api.library) == 0);
    });
  }
  CHECK(SucceedsInChild([] { _Exit(0); }));  // The library's fork handlers must still be there.
}

}  // namespace
}  // namespace host
