#ifndef OPREG_CAPI_MXNET_MONITOR_H_
#define OPREG_CAPI_MXNET_MONITOR_H_

#include <memory>

#include "capi/mxnet/boundary.h"
#include "capi/mxnet/host.h"
#include "frontend/cached_op.h"

namespace opreg::capi {

// Calls notify(observation, array) with a new handle, for each kind from `first` on. Make it in the
// call that supplies the callback.
template <typename Notify>
std::shared_ptr<const frontend::Monitor> MakeMonitor(frontend::Observation::Kind first,
                                                     Notify notify) {
  return std::make_shared<frontend::Monitor>([=, host = Host()](const frontend::Observation& seen) {
    if (seen.kind < first) return;
    host.Call("the monitor", [&] {
      notify(seen, NewHandle(seen.array));
      return 1;
    });
  });
}

}  // namespace opreg::capi

#endif  // OPREG_CAPI_MXNET_MONITOR_H_
