// MXNDArray*.
#include <algorithm>

#include "base/text.h"
#include "capi/mxnet/boundary.h"
#include "capi/mxnet/host.h"
#include "capi/tensors.h"
#include "format/array_file.h"
#include "format/model_files.h"
#include "frontend/imperative.h"
#include "opreg/dlpack.h"

namespace opreg::capi {
namespace {

int MakeArray(NDArrayHandle* out, FunctionRef<NDArray()> make) {
  return CallFromMxnet([&] {
    NotNull(out, "out");
    *out = NewHandle(make());
  });
}

template <typename Extent>
int MakeZeros(const Extent* extents, int64_t rank, int dev_type, int dev_id, int dtype,
              NDArrayHandle* out) {
  return MakeArray(out, [&] {
    Shape shape;
    for (const Extent extent : ListAt(extents, rank, "shape")) shape.Append(extent);
    Require(dtype != -1, "an array needs a dtype");
    return NDArray::Zeros(shape, ReadDType(dtype), Context::FromCodes(dev_type, dev_id));
  });
}

template <typename Extent>
int MakeReshaped(NDArrayHandle handle, int rank, Extent* dims, bool reverse, NDArrayHandle* out) {
  return MakeArray(out, [&] {
    const NDArray array = ReadArray(handle);
    const std::span codes = ListAt(dims, rank, "dims");
    return array.Reshaped(
        frontend::DecodeReshape(array.shape(), {codes.begin(), codes.end()}, reverse));
  });
}

int RankOf(const NDArray& array) {
  return array.is_none() && !CurrentMode().numpy_shapes ? 0 : array.shape().rank();
}

void RequireSize(const NDArray& array, size_t size) {
  Require(size == static_cast<size_t>(array.shape().size()), "the array has shape ", array.shape(),
          " and ", array.shape().size(), " elements, but there is room for ", size);
}

Value ToSaved(const NDArray& array) {
  return array.is_none() ? Value() : array.Read().ToConstant();
}

NDArray FromSaved(const Value& saved) {
  if (!saved.constant) return {};
  return NDArray::CopyOf({"", saved.constant->bytes.data(), saved.shape, saved.dtype});
}

void ReturnSaved(std::vector<Value> saved, uint32_t* out_size, NDArrayHandle** out_arr,
                 uint32_t* out_name_size, const char*** out_names) {
  std::vector<NDArray> arrays;
  Names names;
  for (Value& array : saved) {
    arrays.push_back(FromSaved(array));
    names.push_back(std::exchange(array, {}).name);  // One at a time is in memory twice.
  }
  if (std::ranges::count(names, "") == std::ssize(names)) names.clear();
  Reply reply;
  *NotNull(out_size, "out_size") = arrays.size();
  *NotNull(out_name_size, "out_name_size") = names.size();
  *NotNull(out_names, "out_names") = reply.Texts(std::move(names));
  NotNull(out_arr, "out_arr");
  *out_arr = reply.Arrays(arrays);
}

std::string_view ReadBytes(const void* bytes, size_t size) {
  return {static_cast<const char*>(NotNull(bytes, "buf")), size};
}

NDArray BorrowTensor(DLManagedTensor* managed, bool is_transient) {
  const MutableTensorView view = FromDLPack("", managed->dl_tensor);
  Require(view.data() != nullptr || view.bytes() == 0, "the tensor's data is null");
  const Context context = {view.device().is_gpu() ? Context::kGpu : Context::kCpu,
                           view.device().index()};
  std::shared_ptr<Device> gpu = GpuOf(context);
  const std::shared_ptr<void> owner =
      Host().Own([copy = *managed, managed, is_transient]() mutable {
        if (copy.deleter != nullptr) copy.deleter(is_transient ? &copy : managed);
      });
  return {frontend::Block::Borrow({owner, static_cast<std::byte*>(view.data())}, view.bytes(),
                                  std::move(gpu)),
          view.shape(), view.dtype(), context};
}

}  // namespace
}  // namespace opreg::capi

using namespace opreg;
using namespace opreg::capi;

int MXNDArrayCreateNone(NDArrayHandle* out) {
  return MakeArray(out, [] { return NDArray(); });
}

int MXNDArrayCreate(const uint32_t* shape, uint32_t ndim, int dev_type, int dev_id,
                    int /*delay_alloc*/, NDArrayHandle* out) {
  return MakeZeros(shape, ndim, dev_type, dev_id, static_cast<int>(DType::kFloat32), out);
}

int MXNDArrayCreateEx(const uint32_t* shape, uint32_t ndim, int dev_type, int dev_id,
                      int /*delay_alloc*/, int dtype, NDArrayHandle* out) {
  return MakeZeros(shape, ndim, dev_type, dev_id, dtype, out);
}

int MXNDArrayCreateEx64(const int64_t* shape, int ndim, int dev_type, int dev_id,
                        int /*delay_alloc*/, int dtype, NDArrayHandle* out) {
  return MakeZeros(shape, ndim, dev_type, dev_id, dtype, out);
}

int MXNDArrayCreateSparseEx(int /*storage_type*/, const uint32_t* shape, uint32_t ndim,
                            int dev_type, int dev_id, int /*delay_alloc*/, int dtype,
                            uint32_t /*num_aux*/, int* /*aux_type*/, uint32_t* /*aux_ndims*/,
                            const uint32_t* /*aux_shape*/, NDArrayHandle* out) {
  return MakeZeros(shape, ndim, dev_type, dev_id, dtype, out);
}

int MXNDArrayFree(NDArrayHandle handle) {
  return CallFromMxnet([&] { FreeHandle<ArrayObject>(handle); });
}

int MXNDArrayGetShape(NDArrayHandle handle, uint32_t* out_dim, const uint32_t** out_pdata) {
  return CallFromMxnet([&] {
    const Locked<ArrayObject> array(handle);
    *NotNull(out_dim, "out_dim") = std::max(array->value.shape().rank(), 0);
    *NotNull(out_pdata, "out_pdata") = reinterpret_cast<const uint32_t*>(array->extents.data());
  });
}

int MXNDArrayGetShapeEx(NDArrayHandle handle, int* out_dim, const int** out_pdata) {
  return CallFromMxnet([&] {
    const Locked<ArrayObject> array(handle);
    *NotNull(out_dim, "out_dim") = RankOf(array->value);
    *NotNull(out_pdata, "out_pdata") = array->extents.data();
  });
}

int MXNDArrayGetShapeEx64(NDArrayHandle handle, int* out_dim, const int64_t** out_pdata) {
  return CallFromMxnet([&] {
    const Locked<ArrayObject> array(handle);
    *NotNull(out_dim, "out_dim") = RankOf(array->value);
    *NotNull(out_pdata, "out_pdata") = array->value.shape().begin();
  });
}

int MXNDArrayGetDType(NDArrayHandle handle, int* out_dtype) {
  return CallFromMxnet(
      [&] { *NotNull(out_dtype, "out_dtype") = static_cast<int>(ReadArray(handle).dtype()); });
}

int MXNDArrayGetContext(NDArrayHandle handle, int* out_dev_type, int* out_dev_id) {
  return CallFromMxnet([&] {
    const Context context = ReadArray(handle).context();
    *NotNull(out_dev_type, "out_dev_type") = context.type;
    *NotNull(out_dev_id, "out_dev_id") = context.id;
  });
}

int MXNDArrayGetStorageType(NDArrayHandle handle, int* out_storage_type) {
  return CallFromMxnet([&] {
    ReadArray(handle);
    *NotNull(out_storage_type, "out_storage_type") = 0;  // Dense.
  });
}

int MXNDArraySyncCopyFromCPU(NDArrayHandle handle, const void* data, size_t size) {
  return CallFromMxnet([&] {
    const NDArray array = ReadArray(handle);
    RequireSize(array, size);
    if (size > 0) array.Write(NotNull(data, "data"));
  });
}

int MXNDArraySyncCopyToCPU(NDArrayHandle handle, void* data, size_t size) {
  return CallFromMxnet([&] {
    const NDArray array = ReadArray(handle);
    const NDArray::Elements elements = array.Read();
    RequireSize(array, size);
    if (size > 0) CopyTo(NotNull(data, "data"), nullptr, elements.source());
  });
}

int MXAutogradMarkVariables(uint32_t num_var, NDArrayHandle* var_handles, uint32_t* /*reqs_array*/,
                            NDArrayHandle* /*grad_handles*/) {
  return CallFromMxnet([&] {
    for (void* handle : ListAt(var_handles, num_var, "var_handles")) {
      Locked<ArrayObject>(handle)->wants_gradient = true;
    }
  });
}

int MXNDArrayGetGrad(NDArrayHandle handle, NDArrayHandle* out) {
  return CallFromMxnet([&] {
    Require(!Locked<ArrayObject>(handle)->wants_gradient,
            "MXNDArrayGetGrad failed, because opreg does not train, and computes no gradients");
    *NotNull(out, "out") = nullptr;
  });
}

int MXNDArrayWaitToRead(NDArrayHandle handle) {
  return CallFromMxnet([&] { ReadArray(handle); });
}

int MXNDArrayWaitToWrite(NDArrayHandle handle) { return MXNDArrayWaitToRead(handle); }

int MXShallowCopyNDArray(NDArrayHandle handle, NDArrayHandle* out) {
  return MakeArray(out, [&] { return ReadArray(handle); });
}

int MXNDArrayDetach(NDArrayHandle handle, NDArrayHandle* out) {
  return MXShallowCopyNDArray(handle, out);
}

int MXNDArraySlice(NDArrayHandle handle, uint32_t begin, uint32_t end, NDArrayHandle* out) {
  return MXNDArraySlice64(handle, begin, end, out);
}

int MXNDArraySlice64(NDArrayHandle handle, int64_t begin, int64_t end, NDArrayHandle* out) {
  return MakeArray(out, [&] { return ReadArray(handle).Rows(begin, end); });
}

int MXNDArrayAt(NDArrayHandle handle, uint32_t idx, NDArrayHandle* out) {
  return MXNDArrayAt64(handle, idx, out);
}

int MXNDArrayAt64(NDArrayHandle handle, int64_t idx, NDArrayHandle* out) {
  return MakeArray(out, [&] {
    const NDArray row = ReadArray(handle).Rows(idx, std::min(idx, kMaxExtent) + 1);
    const bool may_drop_axis = row.shape().rank() > 1 || CurrentMode().numpy_shapes;
    return may_drop_axis ? row.Reshaped(row.shape().Without(0)) : row;
  });
}

int MXNDArrayReshape(NDArrayHandle handle, int ndim, int* dims, NDArrayHandle* out) {
  return MakeReshaped(handle, ndim, dims, false, out);
}

int MXNDArrayReshape64(NDArrayHandle handle, int ndim, dim_t* dims, bool reverse,
                       NDArrayHandle* out) {
  return MakeReshaped(handle, ndim, dims, reverse, out);
}

int MXNDArrayGetData(NDArrayHandle handle, void** out_pdata) {
  return CallFromMxnet([&] {
    const NDArray array = ReadArray(handle);
    *NotNull(out_pdata, "out_pdata") = array.is_none() ? nullptr : array.Expose().get();
  });
}

int MXNDArrayToDLPack(NDArrayHandle handle, DLManagedTensorHandle* out_dlpack) {
  return CallFromMxnet([&] {
    NotNull(out_dlpack, "out_dlpack");
    const NDArray array = ReadArray(handle);
    const std::shared_ptr<std::byte> elements = array.Expose();
    *out_dlpack = ExportTensor(
        {"", elements.get(), array.shape(), array.dtype(), array.context().device()}, elements);
  });
}

int MXNDArrayFromDLPack(DLManagedTensorHandle dlpack, NDArrayHandle* out) {
  return MXNDArrayFromDLPackEx(dlpack, false, out);
}

int MXNDArrayFromDLPackEx(DLManagedTensorHandle dlpack, bool transient_handle, NDArrayHandle* out) {
  return MakeArray(out, [&] {
    return BorrowTensor(static_cast<DLManagedTensor*>(NotNull(dlpack, "dlpack")), transient_handle);
  });
}

int MXNDArrayCallDLPackDeleter(DLManagedTensorHandle dlpack) {
  return CallFromMxnet([&] {
    auto* managed = static_cast<DLManagedTensor*>(dlpack);
    if (managed != nullptr && managed->deleter != nullptr) managed->deleter(managed);
  });
}

int MXNDArraySave(const char* fname, uint32_t num_args, NDArrayHandle* args, const char** keys) {
  return CallFromMxnet([&] {
    std::vector<Value> saved;
    for (const NDArray& array : ReadArrays(args, num_args, "args")) saved.push_back(ToSaved(array));
    for (size_t i = 0; keys != nullptr && i < saved.size(); ++i) {
      saved[i].name = NotNull(keys[i], "keys[i]");
    }
    WriteFile(NotNull(fname, "fname"), WriteArrayFile(saved, CurrentMode().numpy_shapes));
  });
}

int MXNDArrayLoad(const char* fname, uint32_t* out_size, NDArrayHandle** out_arr,
                  uint32_t* out_name_size, const char*** out_names) {
  return CallFromMxnet([&] {
    std::string file = ReadFile(NotNull(fname, "fname"));
    std::vector<Value> saved = WithContext([&] { return Quoted(fname); },
                                           [&] { return ReadArrayFile(std::exchange(file, {})); });
    ReturnSaved(std::move(saved), out_size, out_arr, out_name_size, out_names);
  });
}

int MXNDArrayLoadFromBuffer(const void* buffer, size_t size, uint32_t* out_size,
                            NDArrayHandle** out_arr, uint32_t* out_name_size,
                            const char*** out_names) {
  return CallFromMxnet([&] {
    ReturnSaved(ReadArrayFile(ReadBytes(buffer, size)), out_size, out_arr, out_name_size,
                out_names);
  });
}

int MXNDArraySaveRawBytes(NDArrayHandle handle, size_t* out_size, const char** out_buf) {
  return CallFromMxnet([&] {
    std::string bytes = WriteBareArray(ToSaved(ReadArray(handle)), CurrentMode().numpy_shapes);
    *NotNull(out_size, "out_size") = bytes.size();
    *NotNull(out_buf, "out_buf") = Reply().Text(std::move(bytes));
  });
}

int MXNDArrayLoadFromRawBytes(const void* buf, size_t size, NDArrayHandle* out) {
  return MakeArray(out, [&] { return FromSaved(ReadBareArray(ReadBytes(buf, size))); });
}
