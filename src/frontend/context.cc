#include "frontend/context.h"

#include <cstdlib>
#include <utility>

#include "base/text.h"
#include "graph/attr_text.h"
#include "runtime/plan.h"

namespace opreg::frontend {
namespace {

constexpr std::pair<Context::Type, std::string_view> kContextNames[] = {
    {Context::kCpu, "cpu"},
    {Context::kGpu, "gpu"},
    {Context::kCpuPinned, "cpu_pinned"},
    {Context::kCpuShared, "cpu_shared"}};

}  // namespace

Context Context::FromCodes(int type, int id) {
  for (const auto& [known, name] : kContextNames) {
    if (known == type) return {known, id};
  }
  Fail("dev_type is ", type, ", but must be 1 (CPU) or 2 (GPU)");
}

Context Context::Parse(std::string_view text) {
  const std::string_view kind = text.substr(0, text.find('('));
  const auto id = ParseIntegers(text.substr(kind.size()));
  for (const auto& [type, name] : kContextNames) {
    if (name == kind && id && id->size() == 1) return {type, static_cast<int>(id->front())};
  }
  Fail(Quoted(text), " is no context such as cpu(0) or gpu(1)");
}

void AppendTo(std::string& out, const Context& context) {
  for (const auto& [type, name] : kContextNames) {
    if (type == context.type) out += Str(name, "(", context.id, ")");
  }
}

PlanRequest RequestFor(const Context& context) {
  PlanRequest request = {.device = context.device()};
  if (request.device.is_gpu()) {
    const char* tf32 = std::getenv("OPREG_ALLOW_TF32");
    request.allow_tf32 = tf32 != nullptr && std::string_view(tf32) == "1";
  }
  if (const char* dtype = std::getenv("OPREG_PRECISION"); dtype && *dtype != '\0') {
    WithContext([] { return "OPREG_PRECISION"; }, [&] { request.SetPrecision(dtype); });
  }
  return request;
}

}  // namespace opreg::frontend
