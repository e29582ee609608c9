// The tensors that go into a model and come out of it. All are dense and row-major. See
// opreg/model.h for their use.
#ifndef OPREG_TENSOR_H_
#define OPREG_TENSOR_H_

#include <cstdint>
#include <initializer_list>
#include <iterator>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>

#include "opreg/buffer.h"
#include "opreg/dtype.h"
#include "opreg/error.h"
#include "opreg/shape.h"

namespace opreg {

// The CPU, which is the default, or one GPU. Thread-compatible.
class OPREG_API DeviceId {
 public:
  static constexpr DeviceId Cpu() { return {}; }
  static DeviceId Gpu(int index);                // As CUDA numbers them.
  static DeviceId Parse(std::string_view text);  // "cpu", "gpu" or "gpu:1". Throws Error.

  constexpr bool is_gpu() const { return is_gpu_ != 0; }
  constexpr int index() const { return index_; }
  bool operator==(const DeviceId&) const = default;

 private:
  int32_t is_gpu_ = 0;
  int32_t index_ = 0;
};

OPREG_API void AppendTo(std::string& out, DeviceId device);  // As Parse reads it.

// The dtype of a C++ type. The 16-bit floats have no C++ type: reach them through data().
template <typename T>
inline constexpr DType kDTypeOf = std::is_same_v<T, float>     ? DType::kFloat32
                                  : std::is_same_v<T, double>  ? DType::kFloat64
                                  : std::is_same_v<T, uint8_t> ? DType::kUint8
                                  : std::is_same_v<T, int8_t>  ? DType::kInt8
                                  : std::is_same_v<T, int32_t> ? DType::kInt32
                                  : std::is_same_v<T, int64_t> ? DType::kInt64
                                  : std::is_same_v<T, bool>    ? DType::kBool
                                                               : DType::kUnknown;

// A tensor without its elements. An extent of -1, Shape::Unknown() and DType::kUnknown leave
// something open. Thread-compatible.
struct TensorInfo {
  std::string name;
  Shape shape = Shape::Unknown();
  DType dtype = DType::kUnknown;
};

namespace internal {

OPREG_API void CheckCount(std::string_view name, const Shape& shape, size_t count);
OPREG_API void CheckReadable(std::string_view name, DType dtype, DeviceId device, DType wanted);

template <typename Range>
using ElementOf = std::remove_pointer_t<decltype(std::data(std::declval<Range&>()))>;

}  // namespace internal

// A name and elements that belong to someone else. Use the two aliases below. Thread-compatible.
template <typename Void>
class BasicTensorView {
 public:
  BasicTensorView() = default;

  // Of a vector, an array or a span on the host. Throws Error unless `shape` has that many
  // elements.
  template <typename Range, typename T = internal::ElementOf<Range>>
  BasicTensorView(std::string_view name, Range&& elements, const Shape& shape)
      : BasicTensorView(name, std::data(elements), shape, kDTypeOf<std::remove_const_t<T>>) {
    static_assert(kDTypeOf<std::remove_const_t<T>> != DType::kUnknown, "this type has no dtype");
    internal::CheckCount(name, shape, std::size(elements));
  }

  // Of any memory that is aligned for one element.
  BasicTensorView(std::string_view name, Void* data, const Shape& shape, DType dtype,
                  DeviceId device = {})
      : name_(name), data_(data), shape_(shape), dtype_(dtype), device_(device) {}

  // What may be written may be read.
  template <typename Other, typename = std::enable_if_t<std::is_same_v<const Other, Void>>>
  BasicTensorView(const BasicTensorView<Other>& other)
      : BasicTensorView(other.name(), other.data(), other.shape(), other.dtype(), other.device()) {}

  // The same elements under another name, as when an output becomes an input.
  BasicTensorView Named(std::string_view name) const {
    return {name, data_, shape_, dtype_, device_};
  }

  std::string_view name() const { return name_; }
  Void* data() const { return data_; }
  const Shape& shape() const { return shape_; }
  DType dtype() const { return dtype_; }
  DeviceId device() const { return device_; }
  int64_t bytes() const { return shape_.size() * WidthOf(dtype_); }

  // Throws Error unless the elements are of that type, and on the host.
  template <typename T>
  auto elements() const {
    using Element = std::conditional_t<std::is_const_v<Void>, const T, T>;
    internal::CheckReadable(name_, dtype_, device_, kDTypeOf<T>);
    return std::span<Element>(static_cast<Element*>(data_), shape_.size());
  }

 private:
  std::string_view name_;
  Void* data_ = nullptr;
  Shape shape_;
  DType dtype_ = DType::kUnknown;
  DeviceId device_;
};

using TensorView = BasicTensorView<const void>;
using MutableTensorView = BasicTensorView<void>;

// A named tensor that owns its elements, on the host. It can be moved. Thread-compatible.
class OPREG_API Tensor {
 public:
  // The elements are uninitialised. Throws Error if anything is left open.
  explicit Tensor(TensorInfo info);

  const std::string& name() const { return info_.name; }
  const Shape& shape() const { return info_.shape; }
  DType dtype() const { return info_.dtype; }
  int64_t bytes() const { return buffer_.size(); }
  void* data() { return buffer_.data(); }
  const void* data() const { return buffer_.data(); }

  // These point into the tensor, and end when it is moved or destroyed.
  TensorView view() const { return {name(), data(), shape(), dtype()}; }
  MutableTensorView mutable_view() { return {name(), data(), shape(), dtype()}; }
  template <typename T>
  std::span<const T> elements() const {
    return view().elements<T>();
  }
  template <typename T>
  std::span<T> elements() {
    return mutable_view().elements<T>();
  }

 private:
  TensorInfo info_;
  Buffer buffer_;
};

// An argument that may be a list in braces, a vector, an array or a span. Do not keep one.
template <typename T>
class ListOf : public std::span<const T> {
 public:
  using std::span<const T>::span;
  ListOf(std::initializer_list<T> items) : std::span<const T>(items.begin(), items.size()) {}
  ListOf(std::span<const T> items) : std::span<const T>(items) {}
};

}  // namespace opreg

#endif  // OPREG_TENSOR_H_
