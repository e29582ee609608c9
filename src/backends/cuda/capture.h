#ifndef OPREG_BACKENDS_CUDA_CAPTURE_H_
#define OPREG_BACKENDS_CUDA_CAPTURE_H_

#include <memory>

#include "backends/cuda/context.h"
#include "opreg/device.h"

namespace opreg::cuda {

// Stream::Record, as a CUDA graph. `context` is in use, and must outlive the result.
std::unique_ptr<Recording> Capture(const Context& context, cudaStream_t stream,
                                   FunctionRef<void()> queue);

}  // namespace opreg::cuda

#endif  // OPREG_BACKENDS_CUDA_CAPTURE_H_
