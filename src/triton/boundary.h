// Between Triton's errors, dtypes and memory, and opreg's. All of it is thread-safe.
#ifndef OPREG_TRITON_BOUNDARY_H_
#define OPREG_TRITON_BOUNDARY_H_

#include <string>
#include <string_view>

#include "opreg/function_ref.h"
#include "opreg/tensor.h"
#include "triton/triton_api.h"

namespace opreg::triton {

// Throws Triton's error, if there is one, as an Error.
void Check(api::Error* error);

// What `body` throws, as an error of Triton's whose code tells a client whose fault it is; or null.
[[nodiscard]] api::Error* ErrorOf(FunctionRef<void()> body) noexcept;

// For errors that no client can be told of: writes `error`, if there is one, to the server's log.
void LogFailure(api::Error* error) noexcept;
void Log(api::Level level, const std::string& text);

// These throw Error for a type that the other side lacks.
DType ReadDType(api::DataType type);
DType ReadDType(std::string_view config_name);  // Such as "TYPE_FP32".
api::DataType DataTypeOf(DType dtype);
const char* ConfigNameOf(DType dtype);

// Memory of Triton's is on a GPU if a client shares it with CUDA, or an ensemble passes it on.
DeviceId DeviceOf(api::Memory memory, int64_t gpu);
// One side is on the host, and the other on `device`. Returns when the bytes have arrived.
void Copy(void* to, const void* from, int64_t bytes, DeviceId device);

}  // namespace opreg::triton

#endif  // OPREG_TRITON_BOUNDARY_H_
