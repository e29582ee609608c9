// The part of Triton's C interface for back ends that opreg calls. The server has these functions.
// Each returns null, or an error that the caller owns.
#ifndef OPREG_TRITON_TRITON_API_H_
#define OPREG_TRITON_TRITON_API_H_

#include <cstddef>
#include <cstdint>

namespace opreg::triton::api {

// The version that is declared here. A later minor version only adds to it.
inline constexpr uint32_t kMajor = 1;
inline constexpr uint32_t kMinor = 19;

inline constexpr uint32_t kConfigFormat = 1;
inline constexpr uint32_t kFinalResponse = 1;
inline constexpr uint32_t kReleaseAll = 1;

struct Error;
struct Message;  // JSON.
struct Backend;
struct Attributes;
struct Model;
struct Instance;
struct Request;
struct Input;
struct Response;
struct Output;

enum class Code { kInternal = 1, kInvalid = 3, kUnavailable = 4, kCancelled = 7 };
enum class DataType {
  kBool = 1,
  kUint8 = 2,
  kInt8 = 6,
  kInt32 = 8,
  kInt64 = 9,
  kFp16 = 10,
  kFp32 = 11,
  kFp64 = 12,
  kBf16 = 14,
};
enum class Memory { kHost = 0, kPinned = 1, kGpu = 2 };
enum class Kind { kCpu = 1, kGpu = 2, kModel = 3 };  // Of an instance.
enum class Level { kInfo = 0, kWarning = 1 };

#pragma GCC visibility push(default)
extern "C" {

Error* TRITONSERVER_ErrorNew(Code, const char* text);
const char* TRITONSERVER_ErrorMessage(Error*);
void TRITONSERVER_ErrorDelete(Error*);
Error* TRITONSERVER_LogMessage(Level, const char* file, int line, const char* text);

Error* TRITONSERVER_MessageNewFromSerializedJson(Message**, const char* text, size_t size);
Error* TRITONSERVER_MessageSerializeToJson(Message*, const char** text, size_t* size);
Error* TRITONSERVER_MessageDelete(Message*);

Error* TRITONBACKEND_ApiVersion(uint32_t* major, uint32_t* minor);
Error* TRITONBACKEND_BackendConfig(Backend*, Message** borrowed);
Error* TRITONBACKEND_BackendAttributeAddPreferredInstanceGroup(Attributes*, Kind, uint64_t count,
                                                               const uint64_t* gpus,
                                                               uint64_t num_gpus);

Error* TRITONBACKEND_ModelBackend(Model*, Backend**);
Error* TRITONBACKEND_ModelVersion(Model*, uint64_t*);
Error* TRITONBACKEND_ModelRepository(Model*, int* medium, const char** folder);
Error* TRITONBACKEND_ModelConfig(Model*, uint32_t format, Message** owned);
Error* TRITONBACKEND_ModelAutoCompleteConfig(Model*, bool* is_wanted);
Error* TRITONBACKEND_ModelSetConfig(Model*, uint32_t format, Message* borrowed);
Error* TRITONBACKEND_ModelState(Model*, void**);
Error* TRITONBACKEND_ModelSetState(Model*, void*);

Error* TRITONBACKEND_ModelInstanceModel(Instance*, Model**);
Error* TRITONBACKEND_ModelInstanceKind(Instance*, Kind*);
Error* TRITONBACKEND_ModelInstanceDeviceId(Instance*, int32_t*);
Error* TRITONBACKEND_ModelInstanceState(Instance*, void**);
Error* TRITONBACKEND_ModelInstanceSetState(Instance*, void*);
// The times are nanoseconds of the steady clock.
Error* TRITONBACKEND_ModelInstanceReportStatistics(Instance*, Request*, bool succeeded,
                                                   uint64_t start, uint64_t compute_start,
                                                   uint64_t compute_end, uint64_t end);
Error* TRITONBACKEND_ModelInstanceReportBatchStatistics(Instance*, uint64_t rows, uint64_t start,
                                                        uint64_t compute_start,
                                                        uint64_t compute_end, uint64_t end);

Error* TRITONBACKEND_RequestInputCount(Request*, uint32_t*);
Error* TRITONBACKEND_RequestInputByIndex(Request*, uint32_t index, Input**);
Error* TRITONBACKEND_RequestOutputCount(Request*, uint32_t*);
Error* TRITONBACKEND_RequestOutputName(Request*, uint32_t index, const char**);
Error* TRITONBACKEND_RequestIsCancelled(Request*, bool*);
Error* TRITONBACKEND_InferenceRequestTimeoutMicroseconds(Request*, uint64_t* zero_if_none);
Error* TRITONBACKEND_RequestRelease(Request*, uint32_t flags);

Error* TRITONBACKEND_InputProperties(Input*, const char** name, DataType*, const int64_t** extents,
                                     uint32_t* rank, uint64_t* bytes, uint32_t* num_pieces);
Error* TRITONBACKEND_InputBuffer(Input*, uint32_t piece, const void** data, uint64_t* bytes,
                                 Memory*, int64_t* gpu);

Error* TRITONBACKEND_ResponseNew(Response**, Request*);
Error* TRITONBACKEND_ResponseOutput(Response*, Output**, const char* name, DataType,
                                    const int64_t* extents, uint32_t rank);
// The last two say where the memory is wanted, and are changed to where it is.
Error* TRITONBACKEND_OutputBuffer(Output*, void** data, uint64_t bytes, Memory*, int64_t* gpu);
Error* TRITONBACKEND_ResponseSend(Response* given_away, uint32_t flags, Error* borrowed);
Error* TRITONBACKEND_ResponseDelete(Response*);

}  // extern "C"
#pragma GCC visibility pop

}  // namespace opreg::triton::api

#endif  // OPREG_TRITON_TRITON_API_H_
