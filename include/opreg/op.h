// An operator, and the maps from operators to typed attributes. This is the reading side of the
// registry, with nnvm's names; opreg/registry.h has the writing side.
//
//   const Op* add = Op::Get("elemwise_add");
//   static const auto& cost = Op::GetAttr<int>("cost");
//   int cycles = cost.get(add, 1);
//
// Reads take no lock and write no shared memory. Pointers and references that they return stay
// valid, and keep their value, for as long as the registry lives; the global one never dies.
#ifndef OPREG_OP_H_
#define OPREG_OP_H_

#include <any>
#include <atomic>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <type_traits>
#include <typeinfo>
#include <vector>

#include "opreg/error.h"

namespace opreg {

class Op;
class Registry;
struct Graph;

using AttrDict = std::map<std::string, std::string, std::less<>>;

// What one node of a graph says about itself. Thread-compatible.
struct NodeAttrs {
  // What the operator's attribute parser made of `dict`.
  template <typename Params>
  const Params& params() const {
    return std::any_cast<const Params&>(parsed);
  }

  const Op* op = nullptr;
  std::string name;
  AttrDict dict;
  std::any parsed;
  std::vector<std::shared_ptr<const Graph>> subgraphs;
};

// Documents one input or parameter of an operator.
struct Argument {
  std::string name;
  std::string type;
  std::string description;
};

// The name of an attribute together with its type, so that a value of another type does not
// compile:  inline constexpr AttrKey<int> kCost{"cost"};
template <typename T>
struct AttrKey {
  std::string_view name;
};

// As a number of inputs or outputs: any number.
inline constexpr uint32_t kVarg = UINT32_MAX;

namespace internal {

class Commit;
struct Link;

// One attribute of one operator.
struct Cell {
  // The value in force. Null if there is none, and while a commit is changing it.
  std::atomic<const void*> settled;
  // All of its versions, perhaps with one that is not yet visible.
  std::atomic<const Link*> newest;
};

// One attribute of all operators. A registry's operators lie in one array, so the address of an
// operator says where its cell is, and one comparison rules out null and foreign operators too.
class OPREG_API Column {
 public:
  Column(const Column&) = delete;
  Column& operator=(const Column&) = delete;
  virtual ~Column();

  // The newest link that `version` can see, or null.
  const Link* Find(const Op* op, uint64_t version) const;

  const std::string& key() const { return key_; }

 protected:
  Column() = default;
  inline const void* FindLatest(const Op* op) const;  // The value in force, or null.

 private:
  friend class Commit;

  inline const Cell* FindCell(const Op* op) const;
  [[gnu::cold]] const void* FindUnsettled(const Op* op) const;

  const Op* first_op_ = nullptr;
  std::atomic<size_t> bytes_ = 0;       // Of the cells. It grows after `cells_` has.
  std::atomic<Cell*> cells_ = nullptr;  // Grows by copying.
  std::string key_;
  std::vector<std::vector<Cell>> copies_;  // All are kept, since readers may be in them.
};

// What the registry needs to know of an attribute's C++ type.
struct AttrType {
  const std::type_info* id;
  std::unique_ptr<Column> (*make_column)();
  size_t scalar_bytes;  // The size of a number, an enum or a pointer, which is copied; else 0.
};

OPREG_API const Column& BindGlobalKey(std::string_view key, AttrType type);
[[noreturn]] OPREG_API void FailMissing(const Op* op, std::string_view key);

}  // namespace internal

// A live view of one attribute: it sees every commit, also later ones. Two reads may therefore see
// two versions; use a Snapshot where they must agree. Thread-safe.
template <typename T>
class OpMap final : public internal::Column {
 public:
  // Throws Error, naming the key and the operator, if the attribute is not set.
  const T& operator[](const Op* op) const {
    const T* value = find(op);
    if (value == nullptr) internal::FailMissing(op, key());
    return *value;
  }

  // The rest accept null, and operators of other registries, as operators with nothing set.
  const T* find(const Op* op) const { return static_cast<const T*>(FindLatest(op)); }
  const T& get(const Op* op, const T& fallback) const {
    const T* value = find(op);
    // NOLINTNEXTLINE(bugprone-return-const-ref-from-parameter): as in nnvm, and like std::max.
    return value == nullptr ? fallback : *value;
  }
  bool contains(const Op* op) const { return FindLatest(op) != nullptr; }
  int count(const Op* op) const { return contains(op) ? 1 : 0; }
};

namespace internal {

template <typename T>
AttrType AttrTypeOf() {
  return {&typeid(T), []() -> std::unique_ptr<Column> { return std::make_unique<OpMap<T>>(); },
          // NOLINTNEXTLINE(bugprone-sizeof-expression): T may be a pointer.
          std::is_scalar_v<T> ? sizeof(T) : 0};
}

}  // namespace internal

// A registered operator. Compare operators by address. Thread-safe.
class OPREG_API Op {
 public:
  Op(const Op&) = delete;
  Op& operator=(const Op&) = delete;

  // From the global registry, by name or alias. Throws Error, suggesting the nearest name.
  static const Op* Get(std::string_view name);

  // From the global registry; see Registry::GetAttr.
  template <typename T>
  static const OpMap<T>& GetAttr(std::string_view key) {
    return static_cast<const OpMap<T>&>(internal::BindGlobalKey(key, internal::AttrTypeOf<T>()));
  }
  template <typename T>
  static const OpMap<T>& GetAttr(AttrKey<T> key) {
    return GetAttr<T>(key.name);
  }

  // The fields as of the latest commit. Snapshot has them as of one version.
  std::string_view description() const;
  std::vector<Argument> arguments() const;
  uint32_t num_inputs() const;
  uint32_t num_outputs() const;
  uint32_t support_level() const;

  const Registry& registry() const { return *registry_; }

 private:
  friend class internal::Commit;
  Op(const Registry* registry, const std::string& canonical)
      : registry_(registry), name(canonical) {}

  const Registry* const registry_;

 public:
  const std::string& name;  // Canonical, also when the operator was found by an alias.
};

namespace internal {

const Cell* Column::FindCell(const Op* op) const {
  static_assert(sizeof(Cell) == sizeof(Op));
  const size_t offset = reinterpret_cast<uintptr_t>(op) - reinterpret_cast<uintptr_t>(first_op_);
  // Both pair with Commit::Grow.
  if (offset >= bytes_.load(std::memory_order_acquire)) return nullptr;
  const auto* cells = reinterpret_cast<const char*>(cells_.load(std::memory_order_acquire));
  if (cells == nullptr) __builtin_unreachable();
  return reinterpret_cast<const Cell*>(cells + offset);
}

const void* Column::FindLatest(const Op* op) const {
  const Cell* cell = FindCell(op);
  if (cell == nullptr) return nullptr;
  const void* value = cell->settled.load(std::memory_order_acquire);  // Pairs with Commit::Settle.
  if (value != nullptr) [[likely]] {
    return value;
  }
  // It follows no pointer, and cannot miss a commit that this thread has seen.
  return cell->newest.load(std::memory_order_relaxed) == nullptr ? nullptr : FindUnsettled(op);
}

}  // namespace internal
}  // namespace opreg

#endif  // OPREG_OP_H_
