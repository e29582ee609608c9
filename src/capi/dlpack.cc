#include "opreg/dlpack.h"

#include <algorithm>
#include <memory>
#include <optional>
#include <utility>

#include "base/c_boundary.h"
#include "base/text.h"
#include "capi/tensors.h"
#include "opreg/device.h"

namespace opreg {
namespace {

constexpr uint8_t kBoolCode = 6;  // kDLBool, which is newer than the oldest header that will do.

constexpr std::pair<DType, uint8_t> kTypeCodes[] = {
    {DType::kFloat32, kDLFloat}, {DType::kFloat64, kDLFloat}, {DType::kFloat16, kDLFloat},
    {DType::kUint8, kDLUInt},    {DType::kInt32, kDLInt},     {DType::kInt8, kDLInt},
    {DType::kInt64, kDLInt},     {DType::kBool, kBoolCode},   {DType::kBfloat16, kDLBfloat}};

DType ReadDType(DLDataType type) {
  if (type.code == kDLUInt && type.bits == 1 && type.lanes == 1) return DType::kBool;  // In MXNet.
  for (const auto& [dtype, code] : kTypeCodes) {
    if (type.code == code && type.bits == 8 * WidthOf(dtype) && type.lanes == 1) return dtype;
  }
  Fail("its DLPack dtype (code ", type.code, ", ", type.bits, " bits, ", type.lanes,
       " lanes) is not supported");
}

DeviceId ReadDevice(DLDevice device) {
  const int type = device.device_type;
  if (type == kDLCPU || type == kDLCUDAHost) return DeviceId::Cpu();
  Require(type == kDLCUDA, "its DLPack device type is ", type,
          ", but must be the host (1 or 3) or CUDA (2)");
  return DeviceId::Gpu(device.device_id);
}

Shape ReadShape(const DLTensor& tensor) {
  Shape shape = Shape::OfRank(tensor.ndim);
  for (int axis = 0; axis < tensor.ndim; ++axis) shape[axis] = NotNull(tensor.shape, "shape")[axis];
  shape.CheckLimits();
  Require(shape.is_known(), "its shape has a negative extent");
  if (tensor.strides == nullptr || shape.size() == 0) return shape;
  for (int axis = 0; axis < tensor.ndim; ++axis) {
    const int64_t dense = shape.size(axis + 1, shape.rank());
    Require(shape[axis] == 1 || tensor.strides[axis] == dense, "it must be contiguous, but axis ",
            axis, " of shape ", shape, " has stride ", tensor.strides[axis], " and not ", dense);
  }
  return shape;
}

// All that DLPack points to.
struct Exported {
  Exported(const MutableTensorView& tensor, std::shared_ptr<void> memory)
      : owner(std::move(memory)) {
    const Shape& shape = tensor.shape();
    for (int axis = 0; axis < shape.rank(); ++axis) {
      extents[axis] = shape[axis];
      strides[axis] = shape.size(axis + 1, shape.rank());
    }
    const auto* type = std::find_if(std::begin(kTypeCodes), std::end(kTypeCodes),
                                    [&](const auto& row) { return row.first == tensor.dtype(); });
    const DLDataType dtype{type->second, static_cast<uint8_t>(8 * WidthOf(type->first)), 1};
    const DLDevice device{tensor.device().is_gpu() ? kDLCUDA : kDLCPU, tensor.device().index()};
    managed = {{tensor.data(), device, shape.rank(), dtype, extents, strides, 0},
               this,
               [](DLManagedTensor* self) { delete static_cast<Exported*>(self->manager_ctx); }};
  }

  std::shared_ptr<void> owner;
  int64_t extents[kMaxRank] = {};
  int64_t strides[kMaxRank] = {};
  DLManagedTensor managed;
};

// A failure leaves `tensor` as it was.
DLManagedTensor* ExportOwned(Tensor& tensor) {
  const auto owner = std::make_shared<std::optional<Tensor>>();
  DLManagedTensor* managed = capi::ExportTensor(tensor.mutable_view(), owner);
  owner->emplace(std::move(tensor));
  return managed;
}

struct LentStream {
  std::shared_ptr<Device> device;
  std::shared_ptr<Stream> stream = device->TakeStream();
};

}  // namespace

MutableTensorView FromDLPack(std::string_view name, const DLTensor& tensor) {
  return WithContext([&] { return Str("tensor ", Quoted(name)); },
                     [&] {
                       auto* data = static_cast<std::byte*>(tensor.data);
                       if (data != nullptr) data += tensor.byte_offset;
                       return MutableTensorView(name, data, ReadShape(tensor),
                                                ReadDType(tensor.dtype), ReadDevice(tensor.device));
                     });
}

DLManagedTensor* ToDLPack(Tensor tensor) { return ExportOwned(tensor); }

DLManagedTensor* capi::ExportTensor(const MutableTensorView& tensor, std::shared_ptr<void> owner) {
  return &(new Exported(tensor, std::move(owner)))->managed;
}

}  // namespace opreg

using namespace opreg;
using namespace opreg::capi;

OpregStatus OpregTensorFromDLPack(const char* name, const DLTensor* source, OpregTensor* tensor) {
  return StatusOf([&] {
    *NotNull(tensor, "tensor") =
        WriteView(name, FromDLPack(name == nullptr ? "" : name, *NotNull(source, "source")));
  });
}

OpregStatus OpregTensorToDLPack(OpregTensor* tensor, DLManagedTensor** managed) {
  return StatusOf([&] {
    *NotNull(managed, "managed") = nullptr;
    auto* owner = static_cast<Tensor*>(NotNull(tensor, "tensor")->owner);
    Require(owner != nullptr, "only a tensor from OpregModelRun can be handed over, and only once");
    *managed = ExportOwned(*owner);
    OpregTensorFree(tensor);
  });
}

OpregStatus OpregStreamTake(const OpregDevice* device, OpregStream* stream) {
  return StatusOf([&] {
    *NotNull(stream, "stream") = {};
    const DeviceId id = capi::ReadDevice(*NotNull(device, "device"));
    Require(id.is_gpu(), "only a GPU has streams");
    std::unique_ptr<LentStream> lent(new LentStream{OpenGpu(id.index())});
    lent->device->Use([&] { stream->native_handle = lent->stream->native_handle(); });
    stream->owner = lent.release();
  });
}

OpregStatus OpregStreamFinish(OpregStream* stream) {
  return StatusOf([&] {
    const OpregStream taken = std::exchange(*NotNull(stream, "stream"), {});
    const std::unique_ptr<LentStream> lent(static_cast<LentStream*>(taken.owner));
    if (lent) lent->device->Use([&] { lent->stream->Wait(); });
  });
}
