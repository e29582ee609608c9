// What the passes need to know of a device. They test no device themselves: the back end that has
// its kernels says what those are good at.
//
//   tx.define(kBackends, BackendName(DeviceType::kGpu),
//             {.prefers_channels_last = UsesTensorCores});
#ifndef OPREG_BACKEND_H_
#define OPREG_BACKEND_H_

#include <string_view>

#include "opreg/graph.h"
#include "opreg/kernel.h"
#include "opreg/pass.h"

namespace opreg {

// The defaults ask for no fusion and no change of layout. Thread-compatible.
struct BackendPreferences {
  // Whether an epilogue with this node's dtypes is to join the node before it. Null means never.
  bool (*fuses_epilogue)(const NodeView&) = nullptr;
  // Whether the images of this graph are better kept as NHWC. Null means never.
  bool (*prefers_channels_last)(const Graph&) = nullptr;
  // A first layer can read NCHW and write NHWC, which saves a transposition.
  bool reads_planar_input = false;
  // Sequences (NCW) and volumes (NCDHW) are to be channels-last wherever images are.
  bool channels_last_of_any_rank = false;
  // It has a kernel for deconvolutions. Otherwise they are lowered to convolutions.
  bool has_deconvolution = false;
};

inline constexpr TableKey<BackendPreferences> kBackends{"Backend"};

constexpr std::string_view BackendName(DeviceType device) {
  return device == DeviceType::kGpu ? "gpu" : "cpu";
}

// Those of the device that the plan is for.
inline BackendPreferences PreferencesOf(const PassContext& context) {
  const BackendPreferences* stated = context.registry.Find(kBackends, BackendName(context.device));
  return stated != nullptr ? *stated : BackendPreferences();
}

}  // namespace opreg

#endif  // OPREG_BACKEND_H_
