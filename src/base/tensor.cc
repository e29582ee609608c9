#include "opreg/tensor.h"

#include <charconv>

#include "base/c_boundary.h"
#include "base/text.h"

namespace opreg {

DeviceId DeviceId::Gpu(int index) {
  Require(index >= 0, "GPU ", index,
          " cannot be used: there is no such device, since a number cannot be negative");
  DeviceId device;
  device.is_gpu_ = 1;
  device.index_ = index;
  return device;
}

DeviceId DeviceId::Parse(std::string_view text) {
  if (text == "cpu") return Cpu();
  if (text == "gpu") return Gpu(0);
  if (constexpr std::string_view kPrefix = "gpu:"; text.starts_with(kPrefix)) {
    int index = 0;
    const char* last = text.data() + text.size();
    const auto [end, error] = std::from_chars(text.data() + kPrefix.size(), last, index);
    if (error == std::errc() && end == last) return Gpu(index);
  }
  Fail("a device is 'cpu', 'gpu' or 'gpu:N', but ", Quoted(text), " was given");
}

void AppendTo(std::string& out, DeviceId device) {
  out += device.is_gpu() ? Str("gpu:", device.index()) : "cpu";
}

Tensor::Tensor(TensorInfo info) : info_(std::move(info)) {
  const KeepErrno keep;
  info_.shape.CheckLimits();
  if (!info_.shape.is_known() || WidthOf(info_.dtype) == 0) {
    Fail("tensor ", Quoted(info_.name), " needs a whole shape and a dtype, but has ", info_.shape,
         " and ", info_.dtype);
  }
  buffer_ = Buffer(info_.shape.size() * WidthOf(info_.dtype));
}

namespace internal {

void CheckCount(std::string_view name, const Shape& shape, size_t count) {
  if (shape.is_known() && shape.size() == static_cast<int64_t>(count)) return;
  Fail("tensor ", Quoted(name), " has ", count, " elements, which do not fit its shape ", shape);
}

void CheckReadable(std::string_view name, DType dtype, DeviceId device, DType wanted) {
  if (dtype != wanted || dtype == DType::kUnknown) {
    Fail("tensor ", Quoted(name), " is ", dtype, ", but its elements were asked for as ", wanted);
  }
  if (device.is_gpu()) Fail("tensor ", Quoted(name), " is on ", device, ", and not on the host");
}

}  // namespace internal
}  // namespace opreg
