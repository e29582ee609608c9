// The functions that Triton calls. docs/serving.md is the manual.
#include <memory>
#include <vector>

#include "opreg/device.h"
#include "triton/boundary.h"
#include "triton/instance.h"
#include "triton/served_model.h"

namespace opreg::triton {
namespace {

// The second prepares its inputs and sends its answers while the first computes. An idle instance
// takes no threads from a busy one.
constexpr uint64_t kCpuInstances = 2;

template <typename State, typename Handle>
State* StateOf(Handle* handle, api::Error* (*get)(Handle*, void**)) {
  void* state = nullptr;
  Check(get(handle, &state));
  return static_cast<State*>(state);
}

template <typename State, typename Handle>
void GiveState(Handle* handle, api::Error* (*set)(Handle*, void*), std::unique_ptr<State> state) {
  Check(set(handle, state.get()));
  static_cast<void>(state.release());
}

}  // namespace

extern "C" {

OPREG_API api::Error* TRITONBACKEND_Initialize(api::Backend* /*backend*/) {
  return ErrorOf([] {
    uint32_t major = 0;
    uint32_t minor = 0;
    Check(api::TRITONBACKEND_ApiVersion(&major, &minor));
    Require(major == api::kMajor && minor >= api::kMinor, "opreg needs version ", api::kMajor, ".",
            api::kMinor, " of Triton's back-end interface, or a later ", api::kMajor,
            ".x, but this server has ", major, ".", minor);
  });
}

// Where a model runs if its config does not say. Triton would choose GPUs that opreg cannot open.
OPREG_API api::Error* TRITONBACKEND_GetBackendAttribute(api::Backend* /*backend*/,
                                                        api::Attributes* attributes) {
  return ErrorOf([&] {
    const auto prefer = [&](api::Kind kind, uint64_t count) {
      Check(TRITONBACKEND_BackendAttributeAddPreferredInstanceGroup(attributes, kind, count,
                                                                    nullptr, 0));
    };
    if (CountGpus() > 0) prefer(api::Kind::kGpu, 1);
    prefer(api::Kind::kCpu, kCpuInstances);
  });
}

OPREG_API api::Error* TRITONBACKEND_ModelInitialize(api::Model* model) {
  return ErrorOf([&] {
    GiveState(model, api::TRITONBACKEND_ModelSetState, std::make_unique<ServedModel>(model));
  });
}

OPREG_API api::Error* TRITONBACKEND_ModelFinalize(api::Model* model) {
  return ErrorOf([&] { delete StateOf<ServedModel>(model, api::TRITONBACKEND_ModelState); });
}

OPREG_API api::Error* TRITONBACKEND_ModelInstanceInitialize(api::Instance* instance) {
  return ErrorOf([&] {
    api::Model* model = nullptr;
    Check(TRITONBACKEND_ModelInstanceModel(instance, &model));
    ServedModel& served = *StateOf<ServedModel>(model, api::TRITONBACKEND_ModelState);
    GiveState(instance, api::TRITONBACKEND_ModelInstanceSetState,
              std::make_unique<Instance>(instance, served));
  });
}

OPREG_API api::Error* TRITONBACKEND_ModelInstanceFinalize(api::Instance* instance) {
  return ErrorOf(
      [&] { delete StateOf<Instance>(instance, api::TRITONBACKEND_ModelInstanceState); });
}

// An error tells Triton that it still owns all the requests, so none is returned once we do.
OPREG_API api::Error* TRITONBACKEND_ModelInstanceExecute(api::Instance* instance,
                                                         api::Request** handles, uint32_t count) {
  return ErrorOf([&] {
    auto* state = StateOf<Instance>(instance, api::TRITONBACKEND_ModelInstanceState);
    std::vector<Request> requests;
    requests.reserve(count);
    for (api::Request* handle : std::span(handles, count)) requests.emplace_back(instance, handle);
    LogFailure(ErrorOf([&] { state->Execute(requests); }));
  });
}

}  // extern "C"

}  // namespace opreg::triton
