#ifndef OPREG_FRONTEND_NDARRAY_H_
#define OPREG_FRONTEND_NDARRAY_H_

#include <memory>

#include "frontend/context.h"
#include "frontend/storage.h"
#include "opreg/graph.h"

namespace opreg::frontend {

// MXNet's array: a dense window on a storage, which its copies and its views share. Each read or
// write of the elements is atomic. Failures throw Error. Thread-safe, but for assignment.
class NDArray {
 public:
  // The elements as they were at one instant. Later writes leave them alone.
  struct Elements {
    Source source() const { return {view.data(), view.bytes(), block->gpu.get()}; }
    Value ToConstant() const;  // On the host. It copies only what it cannot share.

    TensorView view;
    std::shared_ptr<const Block> block;
  };

  // Equal stamps mean equal elements, unless they are exposed.
  struct Stamp {
    bool is_exposed() const { return version == 0; }
    bool operator==(const Stamp&) const = default;

    uint64_t version = 0;
    int64_t offset = 0;
    Shape shape = {};
    DType dtype = DType::kUnknown;
  };

  NDArray() = default;  // "None": it has no shape, and stands for an output that is yet to come.
  NDArray(const std::shared_ptr<Block>& block, const Shape& shape, DType dtype, Context context);
  static NDArray Zeros(const Shape& shape, DType dtype, Context context);
  // `to_fill` gets the elements, which are uninitialised. Fill them before any other use.
  static NDArray Allocate(const Shape& shape, DType dtype, Context context,
                          MutableTensorView& to_fill);
  static NDArray CopyOf(const TensorView& on_host, Context context = {});

  bool is_none() const { return !storage_; }
  const Shape& shape() const { return shape_; }
  DType dtype() const { return dtype_; }
  Context context() const { return context_; }
  int64_t bytes() const { return shape_.size() * WidthOf(dtype_); }
  Storage& storage() const;
  Stamp stamp() const { return {storage().version(), offset_, shape_, dtype_}; }

  bool Overlaps(const NDArray& other) const;

  // Views.
  NDArray Rows(int64_t begin, int64_t end) const;
  NDArray Reshaped(const Shape& shape) const;  // Of the leading elements, if it has fewer.

  Elements Read() const;
  void Write(const void* from_host) const;
  void Assign(const NDArray& from) const;  // It must have this shape and this dtype.
  NDArray CopyTo(Context context) const;

  // The address of the elements, which from now on never move. It keeps them alive.
  std::shared_ptr<std::byte> Expose() const;

 private:
  std::shared_ptr<Storage> storage_;
  int64_t offset_ = 0;  // In bytes.
  Shape shape_ = Shape::Unknown();
  DType dtype_ = DType::kUnknown;
  Context context_;
};

// Null for the host. Throws Error.
std::shared_ptr<Device> GpuOf(Context context);

}  // namespace opreg::frontend

#endif  // OPREG_FRONTEND_NDARRAY_H_
