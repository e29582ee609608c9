// One process with both libraries, as during a migration. OPREG_TEST_LIBMXNET names the real one.
#include <cstdlib>

#include "host/client.h"
#include "host/scenario.h"

namespace host {
namespace {

Api LoadMxnet() {
  const char* path = std::getenv("OPREG_TEST_LIBMXNET");
  if (path == nullptr) Skip("OPREG_TEST_LIBMXNET does not name a libmxnet.so");
  setenv("MXNET_SUBGRAPH_VERBOSE", "0", 1);
  return Api::Open(path, RTLD_GLOBAL);
}

void UseBoth(const Api& opreg, const Api& mxnet) {
  const Model model;
  for (const Api& api : {opreg, mxnet, opreg}) {
    CHECK(model.IsRight(model.Input(0), api.PredictOnce(model)));
  }
  CHECK(opreg.FailsWith(opreg.MXPredForward(nullptr), "NULL"));
}

void CheckThatTheyAreApart(const Api& opreg, const Api& mxnet) {
  CHECK(std::string(mxnet.MXGetLastError()).empty());
  CHECK(opreg.ListOperators() != mxnet.ListOperators());
}

// MXNet's symbols are offered to opreg, which must not take them.
SCENARIO(LoadsAfterTheRealMxnet, 1) {
  const Api mxnet = LoadMxnet();
  const Api opreg = Api::Load(RTLD_GLOBAL);
  UseBoth(opreg, mxnet);
  CheckThatTheyAreApart(opreg, mxnet);
}

SCENARIO(LoadsBeforeTheRealMxnet, 1) {
  const Api opreg = Api::Load();
  const Api mxnet = LoadMxnet();
  UseBoth(opreg, mxnet);
  CheckThatTheyAreApart(opreg, mxnet);
}

// MXNet then gives opreg's operators and last error, since it looks NNListAllOpNames and
// NNGetLastError up in the global scope.
SCENARIO(BothPredictEvenIfOpregIsLoadedFirstAndGlobally, 1) {
  const Api opreg = Api::Load(RTLD_GLOBAL);
  UseBoth(opreg, LoadMxnet());
}

}  // namespace
}  // namespace host
