// A table of operators that can be extended while other threads read it.
//
//   Registry& registry = Registry::Global();
//   registry.Once("my operators", [](Transaction& tx) { tx.op("add").set_attr(kCost, 1); });
//
//   Snapshot now = registry.snapshot();           // One version, whatever is committed later.
//   int cost = now.Get(now.GetOp("add"), kCost);
//
// Nothing is ever removed or moved: an override adds a version and leaves the old one in place.
#ifndef OPREG_REGISTRY_H_
#define OPREG_REGISTRY_H_

#include <atomic>
#include <cstdint>
#include <memory>
#include <string_view>
#include <typeinfo>
#include <vector>

#include "opreg/function_ref.h"
#include "opreg/op.h"
#include "opreg/transaction.h"

namespace opreg {

namespace internal {
struct RegistryState;
}  // namespace internal

// One of the values that an attribute was given.
template <typename T>
struct Candidate {
  const T* value;
  const Provenance* provenance;
};

// The registry as it was at one commit. Two words, free to copy and to keep. Thread-safe.
// A read throws Error if its key is bound to another type.
class OPREG_API Snapshot {
 public:
  // Grows with every commit, so equal versions of one registry have equal contents.
  uint64_t version() const { return version_; }

  const Op* FindOp(std::string_view name) const;    // Null if absent.
  const Op* GetOp(std::string_view name) const;     // Throws Error, suggesting the nearest name.
  std::vector<const Op*> ListOps() const;           // In order of creation.
  std::vector<std::string_view> ListNames() const;  // Sorted, with aliases, NUL-terminated.

  template <typename T>
  const T* Find(const Op* op, AttrKey<T> key) const {
    return static_cast<const T*>(FindValue(op, key.name, typeid(T)));
  }
  template <typename T>
  const T& Get(const Op* op, AttrKey<T> key) const {
    const T* value = Find(op, key);
    if (value == nullptr) internal::FailMissing(op, key.name);
    return *value;
  }

  // The value in force, then those that it shadows, from the highest level down.
  template <typename T>
  std::vector<Candidate<T>> Candidates(const Op* op, AttrKey<T> key) const {
    std::vector<Candidate<T>> candidates;
    for (const internal::Setting* setting : Ranked(FindLink(op, key.name, &typeid(T)))) {
      candidates.push_back({static_cast<const T*>(setting->value), &setting->provenance});
    }
    return candidates;
  }
  // The same order, for a key of any type.
  std::vector<Provenance> Explain(const Op* op, std::string_view key) const;
  std::vector<std::string_view> ListKeys(const Op* op) const;  // Sorted, without the fields.

  // Values in tables.
  template <typename T>
  const T* Find(TableKey<T> table, std::string_view name) const {
    return Find(FindTableRow(name), AttrKey<T>{table.name});
  }
  template <typename T>
  const T& Get(TableKey<T> table, std::string_view name) const {
    const T* value = Find(table, name);
    if (value == nullptr) FailMissingRow(table.name, name);
    return *value;
  }
  template <typename T>
  std::vector<Provenance> Explain(TableKey<T> table, std::string_view name) const {
    return Explain(FindTableRow(name), table.name);
  }
  template <typename T>
  std::vector<std::string_view> ListNames(TableKey<T> table) const {
    return ListTableRows(table.name);
  }

  // Fields.
  std::string_view Description(const Op* op) const;
  std::vector<Argument> Arguments(const Op* op) const;
  uint32_t SupportLevel(const Op* op) const;
  uint32_t NumInputs(const Op* op) const;  // The constant.
  uint32_t NumOutputs(const Op* op) const;
  uint32_t NumInputs(const NodeAttrs& attrs) const;  // The function if there is one.
  uint32_t NumOutputs(const NodeAttrs& attrs) const;
  void ParseAttrs(NodeAttrs& attrs) const;  // Runs the operator's parser, if it has one.

 private:
  friend class Registry;
  Snapshot(const internal::RegistryState* state, uint64_t version)
      : state_(state), version_(version) {}

  const internal::Link* FindLink(const Op* op, std::string_view key,
                                 const std::type_info* type) const;
  const void* FindValue(const Op* op, std::string_view key, const std::type_info& type) const;
  static std::vector<const internal::Setting*> Ranked(const internal::Link* newest);
  const Op* FindTableRow(std::string_view name) const;
  std::vector<std::string_view> ListTableRows(std::string_view table) const;
  [[noreturn]] void FailMissingRow(std::string_view table, std::string_view name) const;

  const internal::RegistryState* state_;
  uint64_t version_;
};

// Thread-safe, and usable in the child after a fork. Writers take turns; readers never wait.
class OPREG_API Registry {
 public:
  // The registry that the runtime uses. It is never destroyed, so it works during exit. It starts
  // empty: see RegisterBuiltins in opreg/builtins.h.
  static Registry& Global();

  Registry();  // A private instance.
  Registry(const Registry&) = delete;
  Registry& operator=(const Registry&) = delete;
  ~Registry();

  Snapshot snapshot() const;

  // As of the latest commit; see Snapshot.
  const Op* FindOp(std::string_view name) const;
  const Op* GetOp(std::string_view name) const;

  // The first set or get of a key fixes its type; another type then throws, naming both. Getting
  // a key that nobody has used yet therefore counts as a write, and waits for other writers.
  template <typename T>
  const OpMap<T>& GetAttr(std::string_view key) {
    return static_cast<const OpMap<T>&>(BindKey(key, internal::AttrTypeOf<T>()));
  }
  template <typename T>
  const OpMap<T>& GetAttr(AttrKey<T> key) {
    return GetAttr<T>(key.name);
  }

  // Publishes all of the changes at one instant, or throws and leaves no trace.
  void Commit(Transaction transaction);

  // Runs `block` and commits its transaction, unless a block of this name has been committed.
  // Threads that arrive meanwhile return after that commit. If the block or its commit throws,
  // the exception goes to its own caller and the next caller tries again. Blocks may nest,
  // and then commit separately; re-entry, and a cycle of waiting threads, throw Error. Once done,
  // a call is a lock-free read.
  void Once(std::string_view name, FunctionRef<void(Transaction&)> block);

 private:
  friend class internal::Commit;
  friend const internal::Column& internal::BindGlobalKey(std::string_view, internal::AttrType);

  const internal::Column& BindKey(std::string_view key, internal::AttrType type);

  const std::unique_ptr<internal::RegistryState> state_;
};

}  // namespace opreg

#endif  // OPREG_REGISTRY_H_
