#include "registry/commit.h"

#include <bit>

#include "base/process_lock.h"
#include "base/text.h"

namespace opreg::internal {
namespace {

constexpr uint64_t kAnyVersion = UINT64_MAX;
constexpr uint32_t kFirstSegment = 64;  // Cells. Each further segment has twice as many.

Slot SlotOf(uint32_t index) {
  const uint32_t shifted = index + kFirstSegment;
  return {std::bit_width(shifted / kFirstSegment) - 1, shifted - std::bit_floor(shifted)};
}

template <typename Target, typename Staged>
const Target* FindIn(const NameTable<Target>& table, const Staged& staged, std::string_view name) {
  if (const auto* record = table.Find(name, kAnyVersion)) return &record->target;
  const auto found = staged.find(name);
  return found == staged.end() ? nullptr : &found->second->target;
}

template <typename Target, typename Staged>
const Target& AddTo(std::forward_list<Named<Target>>& owner, Staged& staged, std::string_view name,
                    uint64_t commit, Target target) {
  const Named<Target>& record = owner.emplace_front(name, commit, std::move(target));
  staged.emplace(record.name, &record);
  return record.target;
}

template <typename T>
void Adopt(std::forward_list<T>& owner, std::forward_list<T>& staged) noexcept {
  owner.splice_after(owner.before_begin(), staged);
}

template <typename Target>
void InsertAll(NameTable<Target>& table, std::forward_list<Named<Target>>& owner,
               std::forward_list<Named<Target>>& staged) noexcept {
  for (const Named<Target>& record : staged) table.Insert(record);
  Adopt(owner, staged);
}

}  // namespace

void Commit::Apply(Registry& registry, Transaction& transaction,
                   std::optional<std::string_view> block) {
  // Declared before the lock, so that rejected values are destroyed after it is released.
  std::optional<Commit> commit;
  const ProcessLock lock(LockId::kRegistryWriter);
  commit.emplace(Commit(registry));
  for (Change& change : transaction.changes_) commit->Stage(change, transaction.plugin_);
  if (block) commit->storage_.blocks.emplace_front(*block, commit->number_, Done{});
  commit->Reserve();
  commit->Publish();
}

const Key& Commit::BindKey(Registry& registry, std::string_view key, AttrType type) {
  const ProcessLock lock(LockId::kRegistryWriter);
  Commit commit(registry);
  const Key& bound = commit.OpenKey(key, type);
  commit.Reserve();
  commit.LinkIn();
  return bound;
}

Commit::Commit(Registry& registry)
    : registry_(registry),
      state_(*registry.state_),
      number_(state_.version.load(std::memory_order_relaxed) + 1),
      slots_used_(state_.slots_used) {}

void Commit::Stage(Change& change, const std::string& plugin) {
  switch (change.kind) {
    case Change::kOpen:
      OpenOp(change, plugin);
      break;
    case Change::kAlias:
      AddAlias(OpenOp(change, plugin), change.object, {change.where, 0, plugin, {}});
      break;
    case Change::kInclude:
      Include(OpenOp(change, plugin).op, change.object);
      break;
    case Change::kSetField:
    case Change::kSetAttr:
      Set(OpenOp(change, plugin).op, TakeSetting(change));
      break;
    case Change::kSetGroupAttr:
      SetGroupAttr(change.subject, TakeSetting(change));
      break;
    case Change::kDefine:
      Set(OpenRow(change.subject), TakeSetting(change));
      break;
  }
}

const OpName* Commit::FindOp(std::string_view name) const {
  Require(!name.empty() && name.find('\0') == std::string_view::npos, Quoted(name),
          " cannot be the name of an operator");
  return FindIn(state_.op_names, op_names_, name);
}

const OpName& Commit::OpenOp(const Change& change, const std::string& plugin) {
  if (const OpName* known = FindOp(change.subject)) return *known;
  return AddTo(storage_.op_names, op_names_, change.subject, number_,
               NewOp(change.subject, {change.where, 0, plugin, {}}));
}

const Op* Commit::OpenRow(std::string_view name) {
  if (const OpName* known = FindIn(state_.row_names, row_names_, name)) return known->op;
  return AddTo(storage_.row_names, row_names_, name, number_, NewOp(name, {})).op;
}

OpName Commit::NewOp(std::string_view name, Provenance provenance) {
  const uint32_t index = slots_used_++;
  Require(index < INT32_MAX, "the registry is full");
  std::unique_ptr<Op> op(new Op(&registry_, SlotOf(index), name));
  return {storage_.ops.emplace_front(std::move(op)).get(), index, std::move(provenance)};
}

void Commit::AddAlias(const OpName& op, std::string_view alias, Provenance provenance) {
  const OpName* taken = FindOp(alias);
  if (taken == nullptr) {
    AddTo(storage_.op_names, op_names_, alias, number_,
          OpName{op.op, op.index, std::move(provenance)});
  } else if (taken->op != op.op) {
    Fail(Quoted(alias), " cannot become an alias of operator ", Quoted(op.op->name), " at ",
         provenance, ": it names operator ", Quoted(taken->op->name), " since ", taken->provenance);
  }
}

const Key& Commit::OpenKey(std::string_view key, AttrType type) {
  if (const Key* known = FindIn(state_.keys, keys_, key)) {
    known->RequireType(*type.id);
    return *known;
  }
  std::unique_ptr<Column> column = type.make_column();
  column->registry_ = &registry_;
  column->version_ = &state_.version;
  column->key_ = key;
  return AddTo(storage_.keys, keys_, key, 0, Key{std::move(column), type.id});
}

Group::Attr Commit::TakeSetting(Change& change) {
  const Provenance& provenance = change.setting->provenance;
  Require(change.kind == Change::kSetField || provenance.level > 0, "the level of attribute ",
          Quoted(change.object), " must be positive, but is ", provenance.level, " at ",
          provenance);
  const Key& key = WithContext([&] { return Str(provenance); },
                               [&]() -> const Key& { return OpenKey(change.object, change.type); });
  return {key.column.get(), storage_.settings.emplace_front(std::move(change.setting)).get()};
}

void Commit::Include(const Op* op, const std::string& group) {
  Group& added = groups_[group];
  bool is_member = false;
  if (const auto known = state_.groups.find(group); known != state_.groups.end()) {
    for (const Group::Attr& attr : known->second.attrs) Set(op, attr);
    is_member = known->second.members.contains(op);
  }
  for (const Group::Attr& attr : added.attrs) Set(op, attr);
  if (!is_member) added.members.insert(op);
}

void Commit::SetGroupAttr(const std::string& group, Group::Attr attr) {
  Group& added = groups_[group];
  if (const auto known = state_.groups.find(group); known != state_.groups.end()) {
    for (const Op* op : known->second.members) Set(op, attr);
  }
  for (const Op* op : added.members) Set(op, attr);
  added.attrs.push_back(attr);
}

void Commit::Set(const Op* op, Group::Attr attr) {
  Cell& cell = CellOf(*attr.column, op);
  const Link*& head = heads_.try_emplace(&cell, cell.load(std::memory_order_relaxed)).first->second;
  const Provenance& mine = attr.setting->provenance;
  const Setting* winner = attr.setting;
  if (head != nullptr && mine.level > 0 && mine.level <= head->winner->provenance.level) {
    winner = head->winner;
    for (const Link* link = head; link != nullptr; link = link->previous) {
      const Provenance& other = link->added->provenance;
      if (other.level != mine.level) continue;
      Fail("attribute ", Quoted(attr.column->key()), " of ", Quoted(op->name),
           " is set twice at level ", mine.level, ": at ", other, " and at ", mine);
    }
  }
  head = &storage_.links.emplace_front(Link{number_, winner->value, head, attr.setting, winner});
}

// An empty segment means the same as none, so it can be published before the commit is sure.
Cell& Commit::CellOf(Column& column, const Op* op) {
  std::atomic<Cell*>& slot = column.segments_[op->slot_.segment];
  Cell* segment = slot.load(std::memory_order_relaxed);
  if (segment == nullptr) {
    segment = new Cell[size_t{kFirstSegment} << op->slot_.segment]();
    slot.store(segment, std::memory_order_release);
  }
  return segment[op->slot_.offset];
}

void Commit::Reserve() {
  state_.op_names.Reserve(op_names_.size());
  state_.row_names.Reserve(row_names_.size());
  state_.keys.Reserve(keys_.size());
  state_.blocks.Reserve(1);
}

void Commit::LinkIn() noexcept {
  Storage& owner = state_.storage;
  InsertAll(state_.keys, owner.keys, storage_.keys);
  InsertAll(state_.op_names, owner.op_names, storage_.op_names);
  InsertAll(state_.row_names, owner.row_names, storage_.row_names);
  InsertAll(state_.blocks, owner.blocks, storage_.blocks);
  Adopt(owner.ops, storage_.ops);
  Adopt(owner.settings, storage_.settings);
  Adopt(owner.links, storage_.links);
  state_.slots_used = slots_used_;

  state_.groups.merge(groups_);  // Takes the new groups and leaves additions to old ones.
  for (auto& [name, added] : groups_) {
    Group& group = state_.groups.find(name)->second;
    group.members.merge(added.members);
    group.attrs.splice(group.attrs.end(), added.attrs);
  }
}

void Commit::Publish() noexcept {
  LinkIn();
  for (const auto& [cell, head] : heads_) cell->store(head, std::memory_order_release);
  state_.version.store(number_, std::memory_order_release);
}

}  // namespace opreg::internal
