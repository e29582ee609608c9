/* Tensors to and from other frameworks, without a copy, for C and C++. This is the only header of
 * opreg that needs another: DLPack's, of version 0.6 or later. */
#ifndef OPREG_DLPACK_H_
#define OPREG_DLPACK_H_

#include <dlpack/dlpack.h>

#include "opreg/c_api.h"

#ifdef __cplusplus
#include "opreg/tensor.h"

namespace opreg {

// A view of `tensor`, for an input or an output. It must be dense and row-major, and on the host or
// a CUDA GPU, where the work that fills it must have finished. Throws Error.
OPREG_API MutableTensorView FromDLPack(std::string_view name, const DLTensor& tensor);

// The receiver calls the deleter, on any thread.
[[nodiscard]] OPREG_API DLManagedTensor* ToDLPack(Tensor tensor);

}  // namespace opreg

extern "C" {
#endif

/* As FromDLPack. `name` may be NULL, and is not copied. */
OPREG_API OpregStatus OpregTensorFromDLPack(const char* name, const DLTensor* source,
                                            OpregTensor* tensor);

/* Hands over a tensor from OpregModelRun, and zeroes it. A failure leaves it as it was. */
OPREG_API OpregStatus OpregTensorToDLPack(OpregTensor* tensor, DLManagedTensor** managed);

#ifdef __cplusplus
}
#endif

#endif /* OPREG_DLPACK_H_ */
