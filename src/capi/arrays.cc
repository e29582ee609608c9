// MXNDList*.
#include "capi/arrays.h"

#include "base/c_boundary.h"
#include "base/elements.h"
#include "base/float_mode.h"
#include "base/text.h"
#include "capi/handles.h"
#include "format/array_file.h"
#include "opreg/c_predict_api.h"

namespace opreg::capi {
namespace {

struct List final : Object {
  static constexpr const char* kNoun = "a list of arrays";
  struct Item {
    std::string name;
    std::vector<uint32_t> extents;
    Buffer floats;  // Without data for an array that was saved as "none".
  };
  std::vector<Item> items;
};

List::Item ToItem(const Value& array) {
  if (!array.constant) return {array.name, {}, {}};
  const ScopedFloatMode mode;
  Buffer floats(array.shape.size() * WidthOf(DType::kFloat32));
  ConvertElements(array.constant->bytes.data(), array.dtype, floats.data(), DType::kFloat32,
                  array.shape.size());
  return {array.name, ToExtents(array.shape), std::move(floats)};
}

}  // namespace

std::vector<uint32_t> ToExtents(const Shape& shape) {
  std::vector<uint32_t> extents(shape.begin(), shape.end());
  extents.reserve(1);
  return extents;
}

}  // namespace opreg::capi

using namespace opreg;
using namespace opreg::capi;

int MXNDListCreate(const char* nd_file_bytes, int nd_file_size, NDListHandle* out,
                   uint32_t* out_length) {
  return CallFromC([&] {
    *NotNull(out, "out") = nullptr;
    *NotNull(out_length, "out_length") = 0;
    Require(nd_file_size >= 0, "nd_file_size is negative: ", nd_file_size);
    const std::string_view file(NotNull(nd_file_bytes, "nd_file_bytes"), nd_file_size);
    auto list = std::make_unique<List>();
    for (const Value& array : ReadArrayFile(file)) list->items.push_back(ToItem(array));
    const size_t length = list->items.size();
    *out = MakeHandle(std::move(list));
    *out_length = length;
  });
}

int MXNDListGet(NDListHandle handle, uint32_t index, const char** out_key, const float** out_data,
                const uint32_t** out_shape, uint32_t* out_ndim) {
  return CallFromC([&] {
    const Locked<List> list(handle);
    Require(index < list->items.size(), "index ", index, " is out of range: the list has ",
            list->items.size(), " arrays");
    const List::Item& item = list->items[index];
    Require(item.floats.data() != nullptr, "array ", index, " was saved without any data");
    *NotNull(out_key, "out_key") = item.name.c_str();
    *NotNull(out_data, "out_data") = reinterpret_cast<const float*>(item.floats.data());
    *NotNull(out_shape, "out_shape") = item.extents.data();
    *NotNull(out_ndim, "out_ndim") = item.extents.size();
  });
}

int MXNDListFree(NDListHandle handle) {
  return CallFromC([&] { FreeHandle<List>(handle); });
}
