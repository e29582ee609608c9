// A host that is linked with the shared library, the archive or the shim, and uses it from a
// global.
#include "host/client.h"
#include "host/scenario.h"

namespace host {
namespace {

#define OPREG_HOST_ADDRESS(name) , &::name
constexpr Api kLinked{nullptr OPREG_HOST_FUNCTIONS(OPREG_HOST_ADDRESS)};

// It comes before the library's own objects in the link, and so in the order of construction.
struct Global {
  Global() = default;
  Global(const Global&) = delete;
  Global& operator=(const Global&) = delete;
  ~Global() {
    CHECK(kLinked.Predict(handle, model.Input(0)) == output);
    CHECK(kLinked.PredictOnce(model) == output);
    kLinked.Ok(kLinked.MXPredFree(handle));
    CHECK(kLinked.FailsWith(kLinked.MXPredForward(handle), "freed"));
  }

  Model model;
  void* handle = kLinked.Create(model);
  Floats output = kLinked.Predict(handle, model.Input(0));
} const global;

}  // namespace
}  // namespace host

int main() {
  using namespace host;
  CHECK(global.model.IsRight(global.model.Input(0), global.output));
  CHECK(kLinked.ListOperators() == Api::Load().ListOperators());
}
