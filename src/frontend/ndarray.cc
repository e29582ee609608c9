#include "frontend/ndarray.h"

#include <algorithm>

#include "opreg/device.h"

namespace opreg::frontend {
namespace {

int64_t BytesOfArray(const Shape& shape, DType dtype) {
  shape.CheckLimits();
  Require(shape.is_known(), "an array needs a whole shape, but has ", shape);
  return shape.size() * WidthOf(dtype);
}

}  // namespace

std::shared_ptr<Device> GpuOf(Context context) {
  return context.type == Context::kGpu ? OpenGpu(context.id) : nullptr;
}

Value NDArray::Elements::ToConstant() const {
  std::shared_ptr<const Block> whole = block;
  if (block->gpu || block->is_exposed || block->bytes != view.bytes()) {
    const std::shared_ptr<Block> copy = Block::Allocate(view.bytes(), nullptr);
    frontend::CopyTo(copy->data, nullptr, source());
    whole = copy;
  }
  return {view.shape(), view.dtype(), ConstantPtr(whole, &whole->constant)};
}

NDArray::NDArray(const std::shared_ptr<Block>& block, const Shape& shape, DType dtype,
                 Context context)
    : storage_(std::make_shared<Storage>(block)), shape_(shape), dtype_(dtype), context_(context) {}

NDArray NDArray::Zeros(const Shape& shape, DType dtype, Context context) {
  return {Block::Allocate(BytesOfArray(shape, dtype), GpuOf(context), true), shape, dtype, context};
}

NDArray NDArray::Allocate(const Shape& shape, DType dtype, Context context,
                          MutableTensorView& to_fill) {
  const std::shared_ptr<Block> block = Block::Allocate(BytesOfArray(shape, dtype), GpuOf(context));
  to_fill = {"", block->data, shape, dtype, context.device()};
  return {block, shape, dtype, context};
}

NDArray NDArray::CopyOf(const TensorView& on_host, Context context) {
  MutableTensorView unused;
  NDArray array = Allocate(on_host.shape(), on_host.dtype(), context, unused);
  array.Write(on_host.data());
  return array;
}

Storage& NDArray::storage() const {
  Require(!is_none(), "the array is empty: it was created as none, and never written");
  return *storage_;
}

bool NDArray::Overlaps(const NDArray& other) const {
  return &storage() == &other.storage() &&
         std::max(offset_, other.offset_) <
             std::min(offset_ + bytes(), other.offset_ + other.bytes());
}

NDArray NDArray::Rows(int64_t begin, int64_t end) const {
  Require(shape_.rank() > 0 && begin >= 0 && begin <= end && end <= shape_[0], "rows ", begin,
          " to ", end, " are out of range for shape ", shape_);
  NDArray view = *this;
  view.offset_ += begin * shape_.size(1, shape_.rank()) * WidthOf(dtype_);
  view.shape_[0] = end - begin;
  return view;
}

NDArray NDArray::Reshaped(const Shape& shape) const {
  Require(!is_none() && BytesOfArray(shape, dtype_) <= bytes(), "an array of shape ", shape_,
          " is too small for shape ", shape);
  NDArray view = *this;
  view.shape_ = shape;
  return view;
}

NDArray::Elements NDArray::Read() const {
  std::shared_ptr<const Block> block = storage().Read();
  return {{"", block->data + offset_, shape_, dtype_, context_.device()}, std::move(block)};
}

void NDArray::Write(const void* from_host) const { storage().Write(offset_, {from_host, bytes()}); }

void NDArray::Assign(const NDArray& from) const {
  Require(from.shape_ == shape_ && from.dtype_ == dtype_, "an array of ", dtype_, shape_,
          " cannot take the elements of ", from.dtype_, from.shape_);
  const Elements elements = from.Read();
  if (elements.block->bytes == bytes() && storage().Share(elements.block)) return;
  storage().Write(offset_, elements.source());
}

NDArray NDArray::CopyTo(Context context) const {
  MutableTensorView unused;
  NDArray copy = Allocate(shape_, dtype_, context, unused);
  copy.Assign(*this);
  return copy;
}

std::shared_ptr<std::byte> NDArray::Expose() const {
  const std::shared_ptr<Block> block = storage().Expose();
  return {block, block->data + offset_};
}

}  // namespace opreg::frontend
