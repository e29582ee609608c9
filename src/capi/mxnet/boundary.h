// What the functions of opreg/c_mxnet_api.h share: handles, lists in both directions, and the modes
// of the thread. What reads throws Error.
#ifndef OPREG_CAPI_MXNET_BOUNDARY_H_
#define OPREG_CAPI_MXNET_BOUNDARY_H_

#include <array>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "capi/arguments.h"
#include "capi/handles.h"
#include "frontend/mode.h"
#include "frontend/ndarray.h"
#include "opreg/c_mxnet_api.h"
#include "opreg/op_attrs.h"

namespace opreg::capi {

using frontend::Context;
using frontend::NDArray;

// CallFromC in opreg's floating-point mode, after which the host's objects that are no longer
// needed are released.
int CallFromMxnet(FunctionRef<void()> body);

frontend::Mode CurrentMode();

// What a handle stands for. Calls take a copy of the value and let go of the handle at once, so any
// number of them work on it together. A subclass names its kind in kNoun.
template <typename T>
struct Shared : Object {
  using Type = T;
  explicit Shared(T initial) : value(std::make_shared<T>(std::move(initial))) {}
  bool survives_fork() const override { return true; }

  frontend::SharedCell<const T> value;
};

template <typename Kind>
void* NewHandle(typename Kind::Type value) {
  return MakeHandle(std::make_unique<Kind>(std::move(value)));
}

template <typename Kind>
typename Kind::Type Read(void* handle) {
  return *Locked<Kind>(handle)->value.Load();
}

template <typename Kind>
void Replace(void* handle, typename Kind::Type value) {
  Locked<Kind>(handle)->value.Store(std::make_shared<typename Kind::Type>(std::move(value)));
}

// The value changes at most once, from none. So the extents that were handed out stay valid.
struct ArrayObject final : Object {
  static constexpr const char* kNoun = "an array";

  explicit ArrayObject(NDArray initial) { Fill(std::move(initial)); }
  bool survives_fork() const override { return true; }
  void Fill(NDArray array);

  NDArray value;
  std::array<int, kMaxRank> extents = {};
  bool wants_gradient = false;
};

void* NewHandle(NDArray array);
NDArray ReadArray(void* handle);
std::vector<NDArray> ReadArrays(void** handles, int64_t count, const char* name);

const Op* ReadOp(void* creator);
AttrDict ReadDict(const char* const* keys, const char* const* values, int64_t count);

// What inference is told: outside NumPy mode, a rank or an extent of 0 is unknown.
template <typename Extent>
Shape ReadPartialShape(std::span<const Extent> extents, bool numpy_shapes) {
  if (extents.empty() && !numpy_shapes) return Shape::Unknown();
  Shape shape;
  for (const Extent extent : extents)
    shape.Append(extent == 0 && !numpy_shapes ? kUnknownExtent : extent);
  shape.CheckLimits();
  return shape;
}

// Shape i is data[bounds[i]] to data[bounds[i + 1]]. `names` may be null.
template <typename Bound, typename Extent>
std::vector<Value> ReadPartialShapes(uint32_t count, const char** names, const Bound* bounds,
                                     const Extent* data) {
  std::vector<Value> values(count);
  for (uint32_t i = 0; i < count; ++i) {
    const int64_t first = NotNull(bounds, "the bounds of the shapes")[i];
    const int64_t rank = static_cast<int64_t>(bounds[i + 1]) - first;
    Require(first >= 0, "the bounds of the shapes are negative");
    values[i].shape =
        ReadPartialShape(ListAt(data == nullptr ? data : data + first, rank, "the extents"),
                         CurrentMode().numpy_shapes);
    if (names != nullptr) values[i].name = NotNull(names[i], "the name of a shape");
  }
  return values;
}

// The lists and strings that one call returns. Making a reply ends the thread's last one, so make
// it only when all is computed: a callback of the host may call in again. It belongs to its thread.
class Reply {
 public:
  Reply();

  // These return an address that is never null.
  template <typename T>
  T* List(std::vector<T> items) {
    items.reserve(1);
    const auto kept = std::make_shared<std::vector<T>>(std::move(items));
    kept_.push_back(kept);
    return kept->data();
  }
  const char* Text(std::string text) { return List(Names{std::move(text)})->c_str(); }
  const char** Texts(Names texts);
  void** Arrays(std::span<const NDArray> arrays);  // With a new handle for each.

 private:
  std::vector<std::shared_ptr<void>>& kept_;
};

// The arguments in which an operator, or a cached one, is given arrays to write or returns its own.
struct OutputArguments {
  std::vector<NDArray> Read() const;
  void Write(std::span<const NDArray> results) const;

  int* count;
  void*** handles;
  const int** storage_types;  // May be null.
};

}  // namespace opreg::capi

#endif  // OPREG_CAPI_MXNET_BOUNDARY_H_
