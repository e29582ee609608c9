// A host that exports other builds of the libraries that opreg uses. The loader would prefer these
// functions to their namesakes, so each ends the process.
#include <cstddef>
#include <cstdint>

#include "host/client.h"
#include "host/scenario.h"

#pragma GCC visibility push(default)

// As Abseil is built from its sources, with no namespace for its version.
namespace absl {
class string_view {};
bool EqualsIgnoreCase(string_view /*a*/, string_view /*b*/) noexcept {
  host::Fail("the host's Abseil was called");
}
namespace numbers_internal {
bool safe_strto64_base(string_view /*text*/, int64_t* /*value*/, int /*base*/) {
  host::Fail("the host's Abseil was called");
}
}  // namespace numbers_internal
}  // namespace absl

extern "C" void* unzOpen2_64(const void* /*path*/, void* /*stream*/) {
  host::Fail("the host's minizip was called");
}

#pragma GCC visibility pop

namespace host {
namespace {

SCENARIO(AnotherAbseilAndAnotherMinizipAreNeverCalled, 1) {
  CHECK(dlsym(RTLD_DEFAULT, "_ZN4absl16EqualsIgnoreCaseENS_11string_viewES0_") != nullptr);
  Model model(0, 4);
  const Api api = Api::Load();
  CHECK(model.IsRight(model.Input(0), api.PredictOnce(model)));

  model.params = "PK\3\4PK\5\6" + std::string(18, '\xff');
  void* handle = nullptr;
  CHECK(api.FailsWith(api.TryCreate(model.json.c_str(), model, 4, &handle),
                      "ZIP archive is damaged"));
}

}  // namespace
}  // namespace host
