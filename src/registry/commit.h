#ifndef OPREG_REGISTRY_COMMIT_H_
#define OPREG_REGISTRY_COMMIT_H_

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>

#include "registry/state.h"

namespace opreg::internal {

// One write to a registry, in two phases. Staging checks and allocates, out of the readers' sight,
// and may throw. Publishing links the staged things in and cannot fail.
class Commit {
 public:
  // `block` names the once-only block that this commit completes, if any.
  static void Apply(Registry& registry, Transaction& transaction,
                    std::optional<std::string_view> block);

  // Creates the key unless it exists. This adds no version, since an empty key has no contents.
  static const Key& BindKey(Registry& registry, std::string_view key, AttrType type);

 private:
  template <typename Target>
  using Staged = std::unordered_map<std::string_view, const Named<Target>*>;

  explicit Commit(Registry& registry);

  void Stage(Change& change, const std::string& plugin);
  const OpName* FindOp(std::string_view name) const;
  const OpName& OpenOp(const Change& change, const std::string& plugin);
  const Op* OpenRow(std::string_view name);
  OpName NewOp(std::string_view name, Provenance provenance);
  void AddAlias(const OpName& op, std::string_view alias, Provenance provenance);
  const Key& OpenKey(std::string_view key, AttrType type);
  Group::Attr TakeSetting(Change& change);
  void Include(const Op* op, const std::string& group);
  void SetGroupAttr(const std::string& group, Group::Attr attr);
  void Set(const Op* op, Group::Attr attr);
  static Cell& CellOf(Column& column, const Op* op);

  void Reserve();
  void LinkIn() noexcept;
  void Publish() noexcept;

  Registry& registry_;
  RegistryState& state_;
  const uint64_t number_;
  uint32_t slots_used_;

  Storage storage_;
  Staged<OpName> op_names_;
  Staged<OpName> row_names_;
  Staged<Key> keys_;
  std::unordered_map<Cell*, const Link*> heads_;
  std::map<std::string, Group, std::less<>> groups_;  // Only what this commit adds.
};

}  // namespace opreg::internal

#endif  // OPREG_REGISTRY_COMMIT_H_
