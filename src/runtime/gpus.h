#ifndef OPREG_RUNTIME_GPUS_H_
#define OPREG_RUNTIME_GPUS_H_

#include "opreg/device.h"

namespace opreg {

// Adds the kernels for GPUs to the global registry, unless they are there. That needs neither a
// device nor a driver. Throws Error. Thread-safe.
const GpuDriver& LoadGpuBackEnd();

}  // namespace opreg

#endif  // OPREG_RUNTIME_GPUS_H_
