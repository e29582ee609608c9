// What a registry stores.
//
// 1. There is one writer at a time, under LockId::kRegistryWriter. Readers take no lock.
// 2. Whatever a reader can reach is complete, is immutable apart from its atomics, and is freed
//    only with the registry.
// 3. Every name and link carries the number of its commit. A reader first loads `version` and then
//    skips anything newer, so a commit becomes visible at one instant: when `version` is stored.
// 4. Only after that is a name or a cell marked as settled, and a cell loses the mark before that.
//    A reader who finds the mark needs no `version`, which is the one word that all commits write.
// 5. A commit does everything that can fail before it links anything in.
#ifndef OPREG_REGISTRY_STATE_H_
#define OPREG_REGISTRY_STATE_H_

#include <atomic>
#include <forward_list>
#include <list>
#include <map>
#include <memory>
#include <memory_resource>
#include <set>
#include <string>
#include <typeinfo>

#include "opreg/op_fields.h"
#include "opreg/registry.h"
#include "registry/name_table.h"

namespace opreg::internal {

// One version of one attribute of one operator.
struct Link {
  uint64_t commit;       // Readers of an earlier version skip this link.
  const Link* previous;  // The version before, or null.
  const Setting* added;
  const Setting* winner;  // The best of `added` and all earlier ones.
};

struct OpName {
  const Op* op;
  Provenance provenance;
};

struct Key {
  // Throws Error, naming both types, unless the key is bound to `wanted`.
  void RequireType(const std::type_info& wanted) const;

  std::unique_ptr<Column> column;
  const std::type_info* type;
  // Values that are scalars lie side by side here, so that reading many takes few cache lines.
  std::unique_ptr<std::pmr::monotonic_buffer_resource> scalars =
      std::make_unique<std::pmr::monotonic_buffer_resource>(std::pmr::new_delete_resource());
};

struct Done {};

struct Group {
  struct Attr {
    Column* column;
    const Setting* setting;
  };
  std::set<const Op*> members;
  std::list<Attr> attrs;
};

// The owner of everything that commits allocate. Lists, so that adopting them cannot fail.
struct Storage {
  std::forward_list<Named<OpName>> op_names;
  std::forward_list<Named<OpName>> row_names;
  std::forward_list<Named<Key>> keys;
  std::forward_list<Named<Done>> blocks;
  std::forward_list<std::unique_ptr<Setting>> settings;
  std::forward_list<Link> links;
};

// Room for all operators of a registry, in order of creation. Most of it is never touched, and
// costs only address space.
struct OpArray {
  static constexpr size_t kCapacity = size_t{1} << 20;
  static_assert(std::is_trivially_destructible_v<Op>);

  Op* at(size_t index) { return reinterpret_cast<Op*>(bytes) + index; }

  alignas(Op) std::byte bytes[kCapacity * sizeof(Op)];
};

struct RegistryState {
  uint64_t LatestVersion() const {
    return version.load(std::memory_order_acquire);  // Pairs with Commit::Reveal.
  }

  // The record of `name` as of the latest commit, or null.
  template <typename Target>
  const Named<Target>* FindLatest(const NameTable<Target>& table, std::string_view name) const {
    const Named<Target>* record = table.Find(name, kAnyVersion);
    if (record == nullptr) return nullptr;
    if (record->settled.load(std::memory_order_acquire)) return record;  // Pairs with SettleAll.
    return record->commit <= LatestVersion() ? record : nullptr;
  }

  alignas(kCacheLine) std::atomic<uint64_t> version = 0;
  NameTable<OpName> op_names;
  NameTable<OpName> row_names;  // Names in tables. Each has a hidden Op to hold its values.
  NameTable<Key> keys;
  NameTable<Done> blocks;  // Once-only blocks that have been committed.

  // The writer's alone.
  const std::unique_ptr<OpArray> ops = std::make_unique_for_overwrite<OpArray>();
  size_t num_ops = 0;
  std::map<std::string, Group, std::less<>> groups;
  Storage storage;
};

}  // namespace opreg::internal

#endif  // OPREG_REGISTRY_STATE_H_
