// What a registry stores.
//
// 1. There is one writer at a time, under LockId::kRegistryWriter. Readers take no lock.
// 2. Whatever a reader can reach is complete and immutable, and is freed only with the registry.
// 3. Every name and link carries the number of its commit. A reader first loads `version` and then
//    skips anything newer, so a commit becomes visible at one instant: when `version` is stored.
// 4. A commit does everything that can fail before it links anything in.
#ifndef OPREG_REGISTRY_STATE_H_
#define OPREG_REGISTRY_STATE_H_

#include <atomic>
#include <forward_list>
#include <list>
#include <map>
#include <memory>
#include <set>
#include <string>
#include <typeinfo>

#include "opreg/registry.h"
#include "registry/name_table.h"

namespace opreg::internal {

// The fields of an operator are attributes whose last write wins.
inline constexpr std::string_view kFieldPrefix = "field:";
inline constexpr AttrKey<std::string> kDescription{"field:description"};
inline constexpr AttrKey<std::vector<Argument>> kArguments{"field:arguments"};
inline constexpr AttrKey<uint32_t> kNumInputs{"field:num_inputs"};
inline constexpr AttrKey<uint32_t> kNumOutputs{"field:num_outputs"};
inline constexpr AttrKey<FCount> kCountInputs{"field:get_num_inputs"};
inline constexpr AttrKey<FCount> kCountOutputs{"field:get_num_outputs"};
inline constexpr AttrKey<uint32_t> kSupportLevel{"field:support_level"};
inline constexpr AttrKey<FAttrParser> kAttrParser{"field:attr_parser"};

struct OpName {
  const Op* op;
  uint32_t index;  // In order of creation.
  Provenance provenance;
};

struct Key {
  // Throws Error, naming both types, unless the key is bound to `wanted`.
  void RequireType(const std::type_info& wanted) const;

  std::unique_ptr<Column> column;
  const std::type_info* type;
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
  std::forward_list<std::unique_ptr<Op>> ops;
  std::forward_list<Named<OpName>> op_names;
  std::forward_list<Named<OpName>> row_names;
  std::forward_list<Named<Key>> keys;
  std::forward_list<Named<Done>> blocks;
  std::forward_list<std::unique_ptr<Setting>> settings;
  std::forward_list<Link> links;
};

struct RegistryState {
  alignas(64) std::atomic<uint64_t> version = 0;
  NameTable<OpName> op_names;
  NameTable<OpName> row_names;  // Names in tables. Each has a hidden Op to hold its values.
  NameTable<Key> keys;
  NameTable<Done> blocks;  // Once-only blocks that have been committed.

  // The writer's alone.
  uint32_t slots_used = 0;
  std::map<std::string, Group, std::less<>> groups;
  Storage storage;
};

}  // namespace opreg::internal

#endif  // OPREG_REGISTRY_STATE_H_
