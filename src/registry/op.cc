#include "opreg/op.h"

#include <cxxabi.h>

#include <cstdlib>

#include "base/text.h"
#include "registry/state.h"

namespace opreg {
namespace {

std::string NameOfType(const std::type_info& type) {
  const std::unique_ptr<char, decltype(&std::free)> readable(
      abi::__cxa_demangle(type.name(), nullptr, nullptr, nullptr), std::free);
  return readable ? readable.get() : type.name();
}

}  // namespace

const Op* Op::Get(std::string_view name) { return Registry::Global().GetOp(name); }

std::string_view Op::description() const { return registry_->snapshot().Description(this); }
std::vector<Argument> Op::arguments() const { return registry_->snapshot().Arguments(this); }
uint32_t Op::num_inputs() const { return registry_->snapshot().NumInputs(this); }
uint32_t Op::num_outputs() const { return registry_->snapshot().NumOutputs(this); }
uint32_t Op::support_level() const { return registry_->snapshot().SupportLevel(this); }

namespace internal {

Column::~Column() = default;

const Link* Column::Find(const Op* op, uint64_t version) const {
  const Cell* cell = FindCell(op);
  if (cell == nullptr) return nullptr;
  const Link* link = cell->newest.load(std::memory_order_acquire);  // Pairs with Commit::LinkIn.
  while (link != nullptr && link->commit > version) link = link->previous;
  return link;
}

const void* Column::FindUnsettled(const Op* op) const {
  const Link* link = Find(op, op->registry().snapshot().version());
  return link == nullptr ? nullptr : link->winner->value;
}

void FailMissing(const Op* op, std::string_view key) {
  Require(op != nullptr, "attribute ", Quoted(key), " was asked of a null operator");
  Fail("attribute ", Quoted(key), " is not set for operator ", Quoted(op->name));
}

// Compares the types, not their addresses, which differ between shared objects.
void Key::RequireType(const std::type_info& wanted) const {
  if (*type == wanted) return;
  Fail("attribute ", Quoted(column->key()), " has type ", NameOfType(*type), ", not ",
       NameOfType(wanted));
}

}  // namespace internal
}  // namespace opreg
