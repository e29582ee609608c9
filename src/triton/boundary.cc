#include "triton/boundary.h"

#include <algorithm>
#include <cstring>
#include <memory>

#include "opreg/device.h"
#include "opreg/model.h"

namespace opreg::triton {
namespace {

struct Spelling {
  DType dtype;
  api::DataType type;
  const char* config_name;
};

constexpr Spelling kSpellings[] = {
    {DType::kBool, api::DataType::kBool, "TYPE_BOOL"},
    {DType::kUint8, api::DataType::kUint8, "TYPE_UINT8"},
    {DType::kInt8, api::DataType::kInt8, "TYPE_INT8"},
    {DType::kInt32, api::DataType::kInt32, "TYPE_INT32"},
    {DType::kInt64, api::DataType::kInt64, "TYPE_INT64"},
    {DType::kFloat16, api::DataType::kFp16, "TYPE_FP16"},
    {DType::kFloat32, api::DataType::kFp32, "TYPE_FP32"},
    {DType::kFloat64, api::DataType::kFp64, "TYPE_FP64"},
    {DType::kBfloat16, api::DataType::kBf16, "TYPE_BF16"},
};

template <typename Key, typename Field, typename Name>
const Spelling& FindSpelling(Key key, Field field, Name name) {
  const Spelling* found = std::ranges::find(kSpellings, key, field);
  Require(found != std::end(kSpellings), "the data type ", name, " is not supported");
  return *found;
}

api::Code CodeOf(const std::exception& error) {
  if (dynamic_cast<const Cancelled*>(&error)) return api::Code::kCancelled;
  const bool may_work_later = dynamic_cast<const DeadlineExceeded*>(&error) ||
                              dynamic_cast<const MemoryLimitExceeded*>(&error) ||
                              dynamic_cast<const DeviceOutOfMemory*>(&error) ||
                              dynamic_cast<const std::bad_alloc*>(&error);
  if (may_work_later) return api::Code::kUnavailable;
  if (dynamic_cast<const DeviceFailed*>(&error)) return api::Code::kInternal;
  return dynamic_cast<const Error*>(&error) ? api::Code::kInvalid : api::Code::kInternal;
}

}  // namespace

void Check(api::Error* error) {
  const std::unique_ptr<api::Error, void (*)(api::Error*)> owner(error,
                                                                 api::TRITONSERVER_ErrorDelete);
  if (error != nullptr) Fail(TRITONSERVER_ErrorMessage(error));
}

api::Error* ErrorOf(FunctionRef<void()> body) noexcept {
  try {
    body();
    return nullptr;
  } catch (const std::exception& error) {
    return TRITONSERVER_ErrorNew(CodeOf(error), error.what());
  }
}

void LogFailure(api::Error* error) noexcept {
  if (error == nullptr) return;
  api::Error* unlogged =
      TRITONSERVER_LogMessage(api::Level::kWarning, "opreg", 0, TRITONSERVER_ErrorMessage(error));
  if (unlogged != nullptr) TRITONSERVER_ErrorDelete(unlogged);
  TRITONSERVER_ErrorDelete(error);
}

void Log(api::Level level, const std::string& text) {
  Check(TRITONSERVER_LogMessage(level, "opreg", 0, text.c_str()));
}

DType ReadDType(api::DataType type) {
  return FindSpelling(type, &Spelling::type, static_cast<int>(type)).dtype;
}

DType ReadDType(std::string_view config_name) {
  return FindSpelling(config_name, &Spelling::config_name, config_name).dtype;
}

api::DataType DataTypeOf(DType dtype) { return FindSpelling(dtype, &Spelling::dtype, dtype).type; }

const char* ConfigNameOf(DType dtype) {
  return FindSpelling(dtype, &Spelling::dtype, dtype).config_name;
}

DeviceId DeviceOf(api::Memory memory, int64_t gpu) {
  return memory == api::Memory::kGpu ? DeviceId::Gpu(static_cast<int>(gpu)) : DeviceId::Cpu();
}

void Copy(void* to, const void* from, int64_t bytes, DeviceId device) {
  if (bytes == 0) return;
  if (!device.is_gpu()) return void(std::memcpy(to, from, bytes));
  const std::shared_ptr<Device> gpu = OpenGpu(device.index());
  const std::shared_ptr<Stream> stream = gpu->TakeStream();
  gpu->Use([&] {
    stream->Copy(to, from, bytes);
    stream->Wait();
  });
}

}  // namespace opreg::triton
