#ifndef OPREG_REGISTRY_COMMIT_H_
#define OPREG_REGISTRY_COMMIT_H_

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>

#include "registry/state.h"

namespace opreg::internal {

// One write to a registry. It belongs to the holder of LockId::kRegistryWriter.
class Commit {
 public:
  // Takes the lock and runs the four steps below. `block` names the once-only block that this
  // commit completes, if any.
  static void Apply(Registry& registry, Transaction& transaction,
                    std::optional<std::string_view> block);

  // Creates the key unless it exists. This adds no version, since an empty key has no contents.
  static const Key& BindKey(Registry& registry, std::string_view key, AttrType type);

  explicit Commit(Registry& registry);

  // Checks and allocates, out of the readers' sight. The only step that can fail.
  void Stage(Transaction& transaction, std::optional<std::string_view> block);
  // Puts everything where readers can reach it. They skip it, since its number is too high.
  void LinkIn() noexcept;
  // Makes all of it visible, with one store.
  void Reveal() noexcept;
  // Marks it as visible, which spares readers a look at the version.
  void Settle() noexcept;

 private:
  template <typename Target>
  using Staged = std::unordered_map<std::string_view, const Named<Target>*>;

  void Stage(Change& change, const std::string& plugin);
  const OpName* FindOp(std::string_view name) const;
  const OpName& OpenOp(const Change& change, const std::string& plugin);
  const Op* OpenRow(std::string_view name);
  const OpName& AddOp(std::forward_list<Named<OpName>>& owner, Staged<OpName>& staged,
                      std::string_view name, Provenance provenance);
  void AddAlias(const OpName& op, std::string_view alias, Provenance provenance);
  const Key& OpenKey(std::string_view key, AttrType type);
  Group::Attr TakeSetting(Change& change);
  void Include(const Op* op, const std::string& group);
  void SetGroupAttr(const std::string& group, Group::Attr attr);
  void Set(const Op* op, Group::Attr attr);
  static Cell& CellOf(const Column& column, const Op* op);
  static void Grow(Column& column, const Op* op);

  Registry& registry_;
  RegistryState& state_;
  const uint64_t number_;
  size_t num_ops_;

  Storage storage_;
  Staged<OpName> op_names_;
  Staged<OpName> row_names_;
  Staged<Key> keys_;
  std::map<Column*, std::unordered_map<const Op*, const Link*>> heads_;  // The cells to change.
  std::map<std::string, Group, std::less<>> groups_;  // Only what this commit adds.
};

}  // namespace opreg::internal

#endif  // OPREG_REGISTRY_COMMIT_H_
