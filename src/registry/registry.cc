#include "opreg/registry.h"

#include "base/immortal.h"
#include "registry/commit.h"
#include "registry/once_gate.h"
#include "registry/state.h"

namespace opreg {
namespace {

constinit Immortal<Registry> global_registry;

}  // namespace

Registry& Registry::Global() { return *global_registry; }

Registry::Registry() : state_(std::make_unique<internal::RegistryState>()) {}

Registry::~Registry() = default;

Snapshot Registry::snapshot() const { return {state_.get(), state_->LatestVersion()}; }

const Op* Registry::FindOp(std::string_view name) const {
  const auto* record = state_->FindLatest(state_->op_names, name);
  return record == nullptr ? nullptr : record->target.op;
}

const Op* Registry::GetOp(std::string_view name) const {
  const Op* op = FindOp(name);
  return op != nullptr ? op : snapshot().GetOp(name);
}

void Registry::Commit(Transaction transaction) {
  internal::Commit::Apply(*this, transaction, std::nullopt);
}

void Registry::Once(std::string_view name, FunctionRef<void(Transaction&)> block) {
  const auto is_done = [&] { return state_->FindLatest(state_->blocks, name) != nullptr; };
  if (is_done()) return;
  const internal::OnceGate gate(this, name);
  if (is_done()) return;
  Transaction transaction;
  block(transaction);
  internal::Commit::Apply(*this, transaction, name);
}

const internal::Column& Registry::BindKey(std::string_view key, internal::AttrType type) {
  const auto* known = state_->keys.Find(key, 0);
  if (known == nullptr) return *internal::Commit::BindKey(*this, key, type).column;
  known->target.RequireType(*type.id);
  return *known->target.column;
}

const internal::Column& internal::BindGlobalKey(std::string_view key, AttrType type) {
  return Registry::Global().BindKey(key, type);
}

}  // namespace opreg
