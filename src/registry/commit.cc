#include "registry/commit.h"

#include <algorithm>
#include <bit>
#include <cstring>

#include "base/process_lock.h"
#include "base/text.h"

namespace opreg::internal {
namespace {

constexpr size_t kFewestCells = 64;

template <typename Target, typename Staged>
const Target* FindIn(const NameTable<Target>& table, const Staged& staged, std::string_view name) {
  if (const auto* record = table.Find(name, kAnyVersion)) return &record->target;
  const auto found = staged.find(name);
  return found == staged.end() ? nullptr : &found->second->target;
}

template <typename Target, typename Staged>
const Named<Target>& AddTo(std::forward_list<Named<Target>>& owner, Staged& staged,
                           std::string_view name, uint64_t commit, Target target) {
  const Named<Target>& record = owner.emplace_front(name, commit, std::move(target));
  staged.emplace(record.name, &record);
  return record;
}

template <typename T>
void Adopt(std::forward_list<T>& owner, std::forward_list<T>& staged) noexcept {
  owner.splice_after(owner.before_begin(), staged);
}

template <typename Target>
void InsertAll(NameTable<Target>& table, const std::forward_list<Named<Target>>& staged) noexcept {
  for (const Named<Target>& record : staged) table.Insert(record);
}

template <typename Target>
void SettleAll(std::forward_list<Named<Target>>& owner,
               std::forward_list<Named<Target>>& staged) noexcept {
  for (Named<Target>& record : staged) record.settled.store(true, std::memory_order_release);
  Adopt(owner, staged);
}

// Not with Require, which would quote each of the thousands of keys at start-up.
void CheckAttribute(std::string_view key, const Provenance& provenance) {
  if (provenance.level <= 0) {
    Fail("the level of attribute ", Quoted(key), " must be positive, but is ", provenance.level,
         " at ", provenance);
  }
  if (key.starts_with(kFieldPrefix)) {
    Fail("the key ", Quoted(key), " at ", provenance, " is reserved for the fields of operators");
  }
}

}  // namespace

void Commit::Apply(Registry& registry, Transaction& transaction,
                   std::optional<std::string_view> block) {
  // Declared before the lock, so that rejected values are destroyed after it is released.
  std::optional<Commit> commit;
  const ProcessLock lock(LockId::kRegistryWriter);
  commit.emplace(registry);
  commit->Stage(transaction, block);
  commit->LinkIn();
  commit->Reveal();
  commit->Settle();
}

const Key& Commit::BindKey(Registry& registry, std::string_view key, AttrType type) {
  const ProcessLock lock(LockId::kRegistryWriter);
  Commit commit(registry);
  const Key& bound = commit.OpenKey(key, type);
  commit.state_.keys.Reserve(1);
  commit.LinkIn();
  commit.Settle();
  return bound;
}

Commit::Commit(Registry& registry)
    : registry_(registry),
      state_(*registry.state_),
      number_(state_.version.load(std::memory_order_relaxed) + 1),
      num_ops_(state_.num_ops) {}

void Commit::Stage(Transaction& transaction, std::optional<std::string_view> block) {
  for (Change& change : transaction.changes_) Stage(change, transaction.plugin_);
  if (block) storage_.blocks.emplace_front(*block, number_, Done{});
  state_.op_names.Reserve(op_names_.size());
  state_.row_names.Reserve(row_names_.size());
  state_.keys.Reserve(keys_.size());
  state_.blocks.Reserve(block ? 1 : 0);
}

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
  if (name.empty() || name.find('\0') != std::string_view::npos) {
    Fail(Quoted(name), " cannot be the name of an operator");
  }
  return FindIn(state_.op_names, op_names_, name);
}

const OpName& Commit::OpenOp(const Change& change, const std::string& plugin) {
  if (const OpName* known = FindOp(change.subject)) return *known;
  return AddOp(storage_.op_names, op_names_, change.subject, {change.where, 0, plugin, {}});
}

const Op* Commit::OpenRow(std::string_view name) {
  if (const OpName* known = FindIn(state_.row_names, row_names_, name)) return known->op;
  return AddOp(storage_.row_names, row_names_, name, {}).op;
}

// If the commit fails, the next one uses the same place.
const OpName& Commit::AddOp(std::forward_list<Named<OpName>>& owner, Staged<OpName>& staged,
                            std::string_view name, Provenance provenance) {
  Require(num_ops_ < OpArray::kCapacity, "the registry is full: it holds at most ",
          OpArray::kCapacity, " operators and names in tables");
  Op* place = state_.ops->at(num_ops_++);
  AddTo(owner, staged, name, number_, OpName{place, std::move(provenance)});
  const Named<OpName>& record = owner.front();
  new (place) Op(&registry_, record.name);
  return record.target;
}

void Commit::AddAlias(const OpName& op, std::string_view alias, Provenance provenance) {
  const OpName* taken = FindOp(alias);
  if (taken == nullptr) {
    AddTo(storage_.op_names, op_names_, alias, number_, OpName{op.op, std::move(provenance)});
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
  column->first_op_ = state_.ops->at(0);
  column->key_ = key;
  return AddTo(storage_.keys, keys_, key, 0, Key{std::move(column), type.id}).target;
}

Group::Attr Commit::TakeSetting(Change& change) {
  const Provenance& provenance = change.setting->provenance;
  if (change.kind != Change::kSetField) CheckAttribute(change.object, provenance);
  const Key& key = WithContext([&] { return Str(provenance); },
                               [&]() -> const Key& { return OpenKey(change.object, change.type); });
  if (const size_t bytes = change.type.scalar_bytes; bytes > 0) {
    void* place = key.scalars->allocate(bytes, std::bit_floor(bytes));
    change.setting->value = std::memcpy(place, change.setting->value, bytes);
  }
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
  Grow(*attr.column, op);
  const Link* published = CellOf(*attr.column, op).newest.load(std::memory_order_relaxed);
  const Link*& head = heads_[attr.column].try_emplace(op, published).first->second;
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
  head = &storage_.links.emplace_front(Link{number_, head, attr.setting, winner});
}

Cell& Commit::CellOf(const Column& column, const Op* op) {
  return column.cells_.load(std::memory_order_relaxed)[op - column.first_op_];
}

// An empty cell means the same as none, so this can be published before the commit is sure.
void Commit::Grow(Column& column, const Op* op) {
  const size_t needed = op - column.first_op_ + 1;
  const size_t count = column.bytes_.load(std::memory_order_relaxed) / sizeof(Cell);
  if (needed <= count) return;
  std::vector<Cell>& grown =
      column.copies_.emplace_back(std::max(kFewestCells, std::bit_ceil(needed)));
  for (size_t i = 0; i < count; ++i) {
    const Cell& cell = CellOf(column, column.first_op_ + i);
    grown[i].settled.store(cell.settled.load(std::memory_order_relaxed), std::memory_order_relaxed);
    grown[i].newest.store(cell.newest.load(std::memory_order_relaxed), std::memory_order_relaxed);
  }
  column.cells_.store(grown.data(), std::memory_order_release);
  column.bytes_.store(grown.size() * sizeof(Cell), std::memory_order_release);
}

void Commit::LinkIn() noexcept {
  InsertAll(state_.keys, storage_.keys);
  InsertAll(state_.op_names, storage_.op_names);
  InsertAll(state_.row_names, storage_.row_names);
  InsertAll(state_.blocks, storage_.blocks);
  for (const auto& [column, heads] : heads_) {
    for (const auto& [op, head] : heads) {
      Cell& cell = CellOf(*column, op);
      cell.settled.store(nullptr, std::memory_order_relaxed);
      cell.newest.store(head, std::memory_order_release);
    }
  }
}

void Commit::Reveal() noexcept { state_.version.store(number_, std::memory_order_release); }

void Commit::Settle() noexcept {
  for (const auto& [column, heads] : heads_) {
    for (const auto& [op, head] : heads) {
      CellOf(*column, op).settled.store(head->winner->value, std::memory_order_release);
    }
  }
  Storage& owner = state_.storage;
  SettleAll(owner.keys, storage_.keys);
  SettleAll(owner.op_names, storage_.op_names);
  SettleAll(owner.row_names, storage_.row_names);
  SettleAll(owner.blocks, storage_.blocks);
  Adopt(owner.settings, storage_.settings);
  Adopt(owner.links, storage_.links);
  state_.num_ops = num_ops_;

  state_.groups.merge(groups_);  // Takes the new groups and leaves additions to old ones.
  for (auto& [name, added] : groups_) {
    Group& group = state_.groups.find(name)->second;
    group.members.merge(added.members);
    group.attrs.splice(group.attrs.end(), added.attrs);
  }
}

}  // namespace opreg::internal
