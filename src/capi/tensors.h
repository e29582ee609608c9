// Between the tensors of opreg/c_api.h and those of opreg/tensor.h. What reads throws Error.
#ifndef OPREG_CAPI_TENSORS_H_
#define OPREG_CAPI_TENSORS_H_

#include <memory>

#include "capi/arguments.h"
#include "opreg/c_api.h"
#include "opreg/function_ref.h"
#include "opreg/tensor.h"

struct DLManagedTensor;

namespace opreg::capi {

// CallFromC, with a status for each kind of failure.
OpregStatus StatusOf(FunctionRef<void()> body);

DeviceId ReadDevice(const OpregDevice& device);
TensorInfo ReadInfo(const OpregTensor& tensor);
MutableTensorView ReadView(const OpregTensor& tensor);

OpregDevice WriteDevice(DeviceId device);
// `name` takes the place of the view's own, which need not end in a NUL. Nothing is copied.
OpregTensor WriteView(const char* name, const TensorView& view);

// It holds `owner` until its deleter is called.
DLManagedTensor* ExportTensor(const MutableTensorView& tensor, std::shared_ptr<void> owner);

}  // namespace opreg::capi

#endif  // OPREG_CAPI_TENSORS_H_
