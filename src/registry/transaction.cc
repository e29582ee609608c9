#include "opreg/transaction.h"

#include "base/text.h"
#include "registry/state.h"

namespace opreg {
namespace {

using internal::Change;

template <typename T>
void SetField(internal::Subject& op, AttrKey<T> field, T value, SourceLocation where) {
  op.Set<T>(Change::kSetField, field.name, std::move(value), 0, where);
}

}  // namespace

void AppendTo(std::string& out, const Provenance& provenance) {
  out += Str(provenance.where.file, ":", provenance.where.line);
  if (!provenance.group.empty()) out += Str(" through group ", Quoted(provenance.group));
  if (!provenance.plugin.empty()) out += Str(" in plug-in ", Quoted(provenance.plugin));
}

internal::Setting::~Setting() = default;

void internal::Subject::Add(Change::Kind kind, std::string_view object, SourceLocation where,
                            AttrType type, std::unique_ptr<Setting> setting, int level) {
  if (setting) {
    setting->provenance = {where, level, transaction_->plugin_,
                           kind == Change::kSetGroupAttr ? name_ : std::string()};
  }
  transaction_->changes_.push_back(
      {kind, name_, std::string(object), where, type, std::move(setting)});
}

OpBuilder Transaction::op(std::string_view name, SourceLocation where) {
  internal::Subject subject(*this, name);
  subject.Add(Change::kOpen, {}, where);
  return OpBuilder(std::move(subject));
}

GroupBuilder Transaction::group(std::string_view name) { return GroupBuilder({*this, name}); }

OpBuilder& OpBuilder::describe(std::string description, Where where) {
  SetField(subject_, internal::kDescription, std::move(description), where);
  return *this;
}

OpBuilder& OpBuilder::add_argument(std::string name, std::string type, std::string description,
                                   Where where) {
  return add_arguments({{std::move(name), std::move(type), std::move(description)}}, where);
}

OpBuilder& OpBuilder::add_arguments(std::vector<Argument> arguments, Where where) {
  SetField(subject_, internal::kArguments, std::move(arguments), where);
  return *this;
}

OpBuilder& OpBuilder::set_num_inputs(uint32_t count, Where where) {
  SetField(subject_, internal::kNumInputs, count, where);
  return *this;
}

OpBuilder& OpBuilder::set_num_inputs(FCount count, Where where) {
  SetField(subject_, internal::kCountInputs, std::move(count), where);
  return *this;
}

OpBuilder& OpBuilder::set_num_outputs(uint32_t count, Where where) {
  SetField(subject_, internal::kNumOutputs, count, where);
  return *this;
}

OpBuilder& OpBuilder::set_num_outputs(FCount count, Where where) {
  SetField(subject_, internal::kCountOutputs, std::move(count), where);
  return *this;
}

OpBuilder& OpBuilder::set_support_level(uint32_t level, Where where) {
  SetField(subject_, internal::kSupportLevel, level, where);
  return *this;
}

OpBuilder& OpBuilder::set_attr_parser(FAttrParser parser, Where where) {
  SetField(subject_, internal::kAttrParser, std::move(parser), where);
  return *this;
}

OpBuilder& OpBuilder::add_alias(std::string_view alias, Where where) {
  subject_.Add(Change::kAlias, alias, where);
  return *this;
}

OpBuilder& OpBuilder::include(std::string_view group, Where where) {
  subject_.Add(Change::kInclude, group, where);
  return *this;
}

}  // namespace opreg
