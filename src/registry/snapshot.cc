#include <algorithm>

#include "base/text.h"
#include "opreg/registry.h"
#include "registry/state.h"

namespace opreg {
namespace {

constexpr uint32_t kDefaultSupportLevel = 10;

// The sorted names of the records that `keep` accepts.
template <typename Target, typename Predicate>
std::vector<std::string_view> NamesIn(const internal::NameTable<Target>& table, uint64_t version,
                                      const Predicate& keep) {
  std::vector<std::string_view> names;
  table.ForEach(version, [&](const internal::Named<Target>& record) {
    if (keep(record)) names.push_back(record.name);
  });
  std::sort(names.begin(), names.end());
  return names;
}

uint32_t ValueOr(const uint32_t* value, uint32_t fallback) {
  return value == nullptr ? fallback : *value;
}

}  // namespace

const Op* Snapshot::FindOp(std::string_view name) const {
  const auto* record = state_->op_names.Find(name, version_);
  return record == nullptr ? nullptr : record->target.op;
}

const Op* Snapshot::GetOp(std::string_view name) const {
  if (const Op* op = FindOp(name)) return op;
  Fail("Operator ", Quoted(name), " is not registered", Suggestion(name, ListNames()));
}

std::vector<const Op*> Snapshot::ListOps() const {
  std::vector<const Op*> ops;
  state_->op_names.ForEach(version_, [&](const auto& record) {
    if (record.name == record.target.op->name) ops.push_back(record.target.op);
  });
  std::sort(ops.begin(), ops.end());  // They lie in order of creation.
  return ops;
}

std::vector<std::string_view> Snapshot::ListNames() const {
  return NamesIn(state_->op_names, version_, [](const auto&) { return true; });
}

std::vector<Provenance> Snapshot::Explain(const Op* op, std::string_view key) const {
  std::vector<Provenance> sources;
  for (const auto* setting : Ranked(FindLink(op, key, nullptr))) {
    sources.push_back(setting->provenance);
  }
  return sources;
}

std::vector<std::string_view> Snapshot::ListKeys(const Op* op) const {
  return NamesIn(state_->keys, version_, [&](const auto& key) {
    return !key.name.starts_with(internal::kFieldPrefix) &&
           key.target.column->Find(op, version_) != nullptr;
  });
}

std::string_view Snapshot::Description(const Op* op) const {
  const std::string* description = Find(op, internal::kDescription);
  return description == nullptr ? std::string_view("") : *description;
}

std::vector<Argument> Snapshot::Arguments(const Op* op) const {
  std::vector<Argument> arguments;
  const auto batches = Candidates(op, internal::kArguments);
  for (auto batch = batches.rbegin(); batch != batches.rend(); ++batch) {
    arguments.insert(arguments.end(), batch->value->begin(), batch->value->end());
  }
  return arguments;
}

uint32_t Snapshot::SupportLevel(const Op* op) const {
  return ValueOr(Find(op, internal::kSupportLevel), kDefaultSupportLevel);
}

uint32_t Snapshot::NumInputs(const Op* op) const {
  return ValueOr(Find(op, internal::kNumInputs), 1);
}

uint32_t Snapshot::NumOutputs(const Op* op) const {
  return ValueOr(Find(op, internal::kNumOutputs), 1);
}

uint32_t Snapshot::NumInputs(const NodeAttrs& attrs) const {
  const FCount* count = Find(attrs.op, internal::kCountInputs);
  return count != nullptr && *count ? (*count)(attrs) : NumInputs(attrs.op);
}

uint32_t Snapshot::NumOutputs(const NodeAttrs& attrs) const {
  const FCount* count = Find(attrs.op, internal::kCountOutputs);
  return count != nullptr && *count ? (*count)(attrs) : NumOutputs(attrs.op);
}

void Snapshot::ParseAttrs(NodeAttrs& attrs) const {
  const FAttrParser* parser = Find(attrs.op, internal::kAttrParser);
  if (parser != nullptr && *parser) (*parser)(&attrs);
}

const internal::Link* Snapshot::FindLink(const Op* op, std::string_view key,
                                         const std::type_info* type) const {
  const auto* record = state_->keys.Find(key, version_);
  if (record == nullptr) return nullptr;
  if (type != nullptr) record->target.RequireType(*type);
  return record->target.column->Find(op, version_);
}

const void* Snapshot::FindValue(const Op* op, std::string_view key,
                                const std::type_info& type) const {
  const internal::Link* link = FindLink(op, key, &type);
  return link == nullptr ? nullptr : link->winner->value;
}

// By level, and the newest first among the writes of a field.
std::vector<const internal::Setting*> Snapshot::Ranked(const internal::Link* newest) {
  std::vector<const internal::Setting*> settings;
  for (const auto* link = newest; link != nullptr; link = link->previous) {
    settings.push_back(link->added);
  }
  std::stable_sort(settings.begin(), settings.end(), [](const auto* a, const auto* b) {
    return a->provenance.level > b->provenance.level;
  });
  return settings;
}

const Op* Snapshot::FindTableRow(std::string_view name) const {
  const auto* record = state_->row_names.Find(name, version_);
  return record == nullptr ? nullptr : record->target.op;
}

std::vector<std::string_view> Snapshot::ListTableRows(std::string_view table) const {
  return NamesIn(state_->row_names, version_, [&](const auto& row) {
    return FindLink(row.target.op, table, nullptr) != nullptr;
  });
}

void Snapshot::FailMissingRow(std::string_view table, std::string_view name) const {
  Fail(table, " ", Quoted(name), " is not registered", Suggestion(name, ListTableRows(table)));
}

}  // namespace opreg
