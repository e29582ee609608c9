#include "capi/tensors.h"

#include <algorithm>

#include "base/c_boundary.h"
#include "opreg/model.h"

namespace opreg::capi {

static_assert(OPREG_MAX_RANK == kMaxRank);

OpregStatus StatusOf(FunctionRef<void()> body) {
  OpregStatus failure = OPREG_ERROR;
  const int result = CallFromC([&] {
    try {
      body();
    } catch (const std::exception& error) {
      if (dynamic_cast<const Cancelled*>(&error)) failure = OPREG_CANCELLED;
      if (dynamic_cast<const DeadlineExceeded*>(&error)) failure = OPREG_DEADLINE_EXCEEDED;
      if (dynamic_cast<const MemoryLimitExceeded*>(&error)) failure = OPREG_MEMORY_LIMIT_EXCEEDED;
      if (dynamic_cast<const DeviceOutOfMemory*>(&error)) failure = OPREG_DEVICE_OUT_OF_MEMORY;
      if (dynamic_cast<const DeviceFailed*>(&error)) failure = OPREG_DEVICE_FAILED;
      if (dynamic_cast<const std::bad_alloc*>(&error)) failure = OPREG_OUT_OF_MEMORY;
      throw;
    }
  });
  return result == 0 ? OPREG_OK : failure;
}

DeviceId ReadDevice(const OpregDevice& device) {
  Require(device.type == OPREG_CPU || device.type == OPREG_GPU, "a device has type ", device.type,
          ", but it must be OPREG_CPU (0) or OPREG_GPU (1)");
  return device.type == OPREG_GPU ? DeviceId::Gpu(device.index) : DeviceId::Cpu();
}

MutableTensorView ReadView(const OpregTensor& tensor) {
  const DType dtype = ReadDType(tensor.dtype);
  Shape shape = tensor.rank == -1 ? Shape::Unknown() : Shape::OfRank(tensor.rank);
  for (int axis = 0; axis < tensor.rank; ++axis) shape[axis] = tensor.shape[axis];
  return {tensor.name == nullptr ? "" : tensor.name, tensor.data, shape, dtype,
          ReadDevice(tensor.device)};
}

TensorInfo ReadInfo(const OpregTensor& tensor) {
  const MutableTensorView view = ReadView(tensor);
  return {std::string(view.name()), view.shape(), view.dtype()};
}

OpregDevice WriteDevice(DeviceId device) {
  return {device.is_gpu() ? OPREG_GPU : OPREG_CPU, device.index()};
}

OpregTensor WriteView(const char* name, const TensorView& view) {
  OpregTensor tensor = {};
  tensor.name = name;
  tensor.data = const_cast<void*>(view.data());
  tensor.dtype = static_cast<int32_t>(view.dtype());
  tensor.rank = view.shape().rank();
  std::copy(view.shape().begin(), view.shape().end(), tensor.shape);
  tensor.device = WriteDevice(view.device());
  return tensor;
}

}  // namespace opreg::capi

using namespace opreg;
using namespace opreg::capi;

OpregStatus OpregDeviceParse(const char* text, OpregDevice* device) {
  return StatusOf(
      [&] { *NotNull(device, "device") = WriteDevice(DeviceId::Parse(NotNull(text, "text"))); });
}

void OpregTensorFree(OpregTensor* tensor) {
  if (tensor == nullptr || tensor->owner == nullptr) return;
  delete static_cast<Tensor*>(tensor->owner);
  *tensor = {};
}
