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
struct Setting;

// One version of one attribute of one operator. Immutable once it is reachable.
struct Link {
  uint64_t commit;       // Readers of an earlier version skip this link.
  const void* value;     // That of `winner`, one load nearer.
  const Link* previous;  // The version before, or null.
  const Setting* added;
  const Setting* winner;  // The best of `added` and all earlier ones.
};

using Cell = std::atomic<const Link*>;

// Where an operator's cell lies in every column.
struct Slot {
  uint32_t segment;
  uint32_t offset;
};

// One attribute of all operators. Segments double in size and never move.
class OPREG_API Column {
 public:
  Column(const Column&) = delete;
  Column& operator=(const Column&) = delete;
  virtual ~Column();

  // The newest link that `version` can see, or null.
  inline const Link* Find(const Op* op, uint64_t version) const;

  const std::string& key() const { return key_; }

 protected:
  Column() = default;
  inline const Link* FindLatest(const Op* op) const;

 private:
  friend class Commit;
  static constexpr int kSegments = 26;

  const Registry* registry_ = nullptr;
  const std::atomic<uint64_t>* version_ = nullptr;  // The registry's.
  std::atomic<Cell*> segments_[kSegments] = {};
  std::string key_;
};

// What the registry needs to know of an attribute's C++ type.
struct AttrType {
  const std::type_info* id;
  std::unique_ptr<Column> (*make_column)();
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
    const internal::Link* link = FindLatest(op);
    if (link == nullptr) internal::FailMissing(op, key());
    return *static_cast<const T*>(link->value);
  }

  // The rest accept null, and operators of other registries, as operators with nothing set.
  const T* find(const Op* op) const {
    const internal::Link* link = FindLatest(op);
    return link == nullptr ? nullptr : static_cast<const T*>(link->value);
  }
  const T& get(const Op* op, const T& fallback) const {
    const internal::Link* link = FindLatest(op);
    return link == nullptr ? fallback : *static_cast<const T*>(link->value);
  }
  bool contains(const Op* op) const { return FindLatest(op) != nullptr; }
  int count(const Op* op) const { return contains(op) ? 1 : 0; }
};

namespace internal {

template <typename T>
AttrType AttrTypeOf() {
  return {&typeid(T), []() -> std::unique_ptr<Column> { return std::make_unique<OpMap<T>>(); }};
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
  friend class internal::Column;
  friend class internal::Commit;
  Op(const Registry* registry, internal::Slot slot, std::string_view canonical)
      : registry_(registry), slot_(slot), name(canonical) {}

  const Registry* const registry_;
  const internal::Slot slot_;

 public:
  const std::string name;  // Canonical, also when the operator was found by an alias.
};

namespace internal {

const Link* Column::Find(const Op* op, uint64_t version) const {
  if (op == nullptr || op->registry_ != registry_) return nullptr;
  // Pairs with the release in Commit::CellOf.
  const Cell* segment = segments_[op->slot_.segment].load(std::memory_order_acquire);
  if (segment == nullptr) return nullptr;
  // Pairs with the release of the cell in Commit::Publish.
  const Link* link = segment[op->slot_.offset].load(std::memory_order_acquire);
  while (link != nullptr && link->commit > version) link = link->previous;
  return link;
}

const Link* Column::FindLatest(const Op* op) const {
  // Pairs with the release of the version in Commit::Publish.
  return Find(op, version_->load(std::memory_order_acquire));
}

}  // namespace internal
}  // namespace opreg

#endif  // OPREG_OP_H_
