// nnvm's interface to operators, over opreg's global registry. Link opreg::nnvm to find it.
//
//   NNVM_REGISTER_OP(add).describe("Adds two tensors.").set_num_inputs(2).set_attr<int>("cost", 1);
//
//   const nnvm::Op* add = nnvm::Op::Get("add");
//   if (add->attr_parser) add->attr_parser(&attrs);
//   int cost = nnvm::Op::GetAttr<int>("cost")[add];
//
// Any thread may read while others register. docs/registry.md lists what differs from nnvm.
#ifndef OPREG_COMPAT_NNVM_OP_H_
#define OPREG_COMPAT_NNVM_OP_H_

#include <any>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <ostream>
#include <stdexcept>
#include <string>
#include <string_view>
#include <type_traits>
#include <unordered_map>
#include <utility>
#include <vector>

#include "nnvm/base.h"
#include "opreg/op_attrs.h"
#include "opreg/op_fields.h"
#include "opreg/register.h"

namespace nnvm {
inline namespace on_opreg {

class Op;
using opreg::kVarg;

// opreg::NodeAttrs with nnvm's types. Thread-compatible.
struct NodeAttrs {
  const Op* op = nullptr;
  std::string name;
  std::unordered_map<std::string, std::string> dict;
  any parsed;
  std::vector<std::shared_ptr<const opreg::Graph>> subgraphs;
};

// Documents one input or parameter. opreg keeps one text for its type, and gives it as both.
struct ParamFieldInfo {
  std::string name;
  std::string type;
  std::string type_info_str;
  std::string description;
};

// Copies, for calls from one interface into the other.
inline NodeAttrs FromOpreg(const opreg::NodeAttrs& attrs);
inline opreg::NodeAttrs ToOpreg(const NodeAttrs& attrs);

namespace detail {

// What follows is how the two interfaces meet. Skip to OpMap for nnvm's own.

// A function of nnvm's NodeAttrs, as the registry's function of opreg's.
template <typename Function>
struct Adapter {
  auto operator()(const opreg::NodeAttrs& attrs) const { return function(FromOpreg(attrs)); }

  void operator()(opreg::NodeAttrs* attrs) const {
    NodeAttrs converted = FromOpreg(*attrs);
    try {
      function(&converted);
    } catch (const opreg::Error&) {
      throw;
    } catch (const std::runtime_error& error) {  // Such as dmlc's. opreg then names the node.
      throw opreg::Error(error.what());
    }
    *attrs = ToOpreg(converted);
  }

  Function function;
};

using FAttrParser = std::function<void(NodeAttrs*)>;
using FCount = std::function<uint32_t(const NodeAttrs&)>;

template <typename Stored, typename Function>
Stored Adapt(Function function) {
  return function ? Stored(Adapter<Function>{std::move(function)}) : Stored();
}

// nnvm's fields are data members. Ours may change while they are read, so each of these four
// classes stands for one, and asks the registry whenever it is used. All are thread-safe.
template <uint32_t (opreg::Op::*kRead)() const>
struct NumberField {
  operator uint32_t() const { return (op->*kRead)(); }

  const opreg::Op* op;
};

struct DescriptionField {
  operator std::string() const { return std::string(op->description()); }
  const char* c_str() const { return op->description().data(); }
  size_t size() const { return op->description().size(); }
  size_t length() const { return size(); }
  bool empty() const { return size() == 0; }
  bool operator==(std::string_view text) const { return op->description() == text; }
  friend std::ostream& operator<<(std::ostream& out, DescriptionField field) {
    return out << field.op->description();
  }

  const opreg::Op* op;
};

struct ArgumentsField {
  struct Iterator {
    const ParamFieldInfo& operator*() const { return *argument; }
    const ParamFieldInfo* operator->() const { return argument; }
    Iterator& operator++() { return *this = {op, index + 1, ArgumentsField{op}.Find(index + 1)}; }
    bool operator==(const Iterator& other) const { return argument == other.argument; }

    const opreg::Op* op;
    size_t index;
    const ParamFieldInfo* argument;  // Null at the end.
  };

  size_t size() const { return op->arguments().size(); }
  bool empty() const { return size() == 0; }
  const ParamFieldInfo& operator[](size_t index) const { return *Find(index); }
  Iterator begin() const { return {op, 0, Find(0)}; }
  Iterator end() const { return {op, 0, nullptr}; }
  operator std::vector<ParamFieldInfo>() const {
    std::vector<ParamFieldInfo> copies;
    for (const ParamFieldInfo& argument : *this) copies.push_back(argument);
    return copies;
  }
  inline const ParamFieldInfo* Find(size_t index) const;

  const opreg::Op* op;
};

template <typename Function, const auto& kKey>
struct FunctionField {
  explicit operator bool() const { return Find() != nullptr; }
  bool operator==(std::nullptr_t) const { return Find() == nullptr; }

  template <typename Attrs>
  auto operator()(Attrs&& attrs) const {
    const auto* stored = Find();
    if (stored == nullptr) opreg::internal::FailMissing(op, kKey.name);
    if (const auto* own = stored->template target<Adapter<Function>>()) return own->function(attrs);
    if constexpr (std::is_same_v<Function, FAttrParser>) {
      opreg::NodeAttrs converted = ToOpreg(*attrs);
      (*stored)(&converted);
      *attrs = FromOpreg(converted);
    } else {
      return (*stored)(ToOpreg(attrs));
    }
  }

  const auto* Find() const {
    const auto* stored = op->registry().snapshot().Find(op, kKey);
    return stored != nullptr && *stored ? stored : nullptr;
  }

  const opreg::Op* op;
};

// The one object of that name in a table of the registry, which gives it an address that lasts and
// that all shared objects agree on. The first call for a name is a write.
template <typename T, typename Make>
const T& Intern(const opreg::Registry& registry, opreg::TableKey<T> table, std::string_view name,
                const Make& make) {
  if (const T* known = registry.snapshot().Find(table, name)) return *known;
  const_cast<opreg::Registry&>(registry).Once(
      opreg::Str(table.name, " ", name),
      [&](opreg::Transaction& tx) { tx.define(table, name, make()); });
  return registry.snapshot().Get(table, name);
}

// Arguments are only ever added, so an index always means the same one.
const ParamFieldInfo* ArgumentsField::Find(size_t index) const {
  const std::vector<opreg::Argument> arguments = op->arguments();
  if (index >= arguments.size()) return nullptr;
  const opreg::Argument& found = arguments[index];
  return &Intern<ParamFieldInfo>(
      op->registry(), {"nnvm:arguments"}, opreg::Str(op->name, " ", index), [&] {
        return ParamFieldInfo{found.name, found.type, found.type, found.description};
      });
}

template <typename T>
inline constexpr bool kTakesNodeAttrs = false;
template <typename Result, typename... Rest>
inline constexpr bool kTakesNodeAttrs<std::function<Result(const NodeAttrs&, Rest...)>> = true;

// opreg uses names such as "FInferShape" and "FCompute<cpu>" too, for types of its own.
template <typename T>
std::string StoredKey(std::string_view key) {
  return opreg::Str(kTakesNodeAttrs<T> ? "nnvm:" : "", key);
}

// Sets an attribute of an operator or a group, and its counterpart if opreg's runtime has one.
template <typename T, typename Builder>
void SetAttr(Builder& builder, std::string_view key, const T& value, int level,
             opreg::SourceLocation where) {
  builder.template set_attr<T>(StoredKey<T>(key), value, level, where);
  [[maybe_unused]] const auto also = [&](auto counterpart, auto function) {
    if (key == counterpart.name) builder.set_attr(counterpart, std::move(function), level, where);
  };
  if constexpr (std::is_same_v<T, std::function<opreg::Names(const NodeAttrs&)>>) {
    also(opreg::kListInputNames, Adapter<T>{value});
    also(opreg::kListOutputNames, Adapter<T>{value});
  } else if constexpr (std::is_same_v<T, FCount>) {
    also(opreg::kNumVisibleOutputs, Adapter<T>{value});
  } else if constexpr (std::is_same_v<T, std::function<std::vector<uint32_t>(const NodeAttrs&)>>) {
    const auto as_ints = [value](const opreg::NodeAttrs& attrs) {
      const std::vector<uint32_t> indices = value(FromOpreg(attrs));
      return std::vector<int>(indices.begin(), indices.end());
    };
    also(opreg::kMutateInputs, as_ints);
    also(opreg::kIgnoreInputs, as_ints);
  }
}

}  // namespace detail

template <typename T>
class OpMap;

// A registered operator. It lasts until the process ends; compare it by address. Thread-safe.
class Op {
 public:
  // By name or alias. Throws opreg::Error, suggesting the nearest name.
  static const Op* Get(std::string_view name) { return From(opreg::Op::Get(name)); }

  // The same operator under each interface. Null gives null.
  static const Op* From(const opreg::Op* op) {
    if (op == nullptr) return nullptr;
    return &detail::Intern<Op>(op->registry(), {"nnvm:operators"}, op->name,
                               [&] { return Op(op); });
  }
  static const opreg::Op* Unwrap(const Op* op) { return op == nullptr ? nullptr : op->op_; }

  template <typename T>
  static const OpMap<T>& GetAttr(std::string_view key) {
    const std::string stored = detail::StoredKey<T>(key);
    const opreg::OpMap<T>& map = opreg::Op::GetAttr<T>(stored);  // It checks the type.
    return std::any_cast<const OpMap<T>&>(detail::Intern<std::any>(
        opreg::Registry::Global(), {"nnvm:maps"}, stored, [&] { return OpMap<T>(map); }));
  }

 private:
  explicit Op(const opreg::Op* op) : op_(op) {}

  const opreg::Op* op_;

 public:
  const std::string& name = op_->name;
  detail::DescriptionField description{op_};
  detail::ArgumentsField arguments{op_};
  detail::NumberField<&opreg::Op::num_inputs> num_inputs{op_};
  detail::NumberField<&opreg::Op::num_outputs> num_outputs{op_};
  detail::NumberField<&opreg::Op::support_level> support_level{op_};
  detail::FunctionField<detail::FCount, opreg::internal::kCountInputs> get_num_inputs{op_};
  detail::FunctionField<detail::FCount, opreg::internal::kCountOutputs> get_num_outputs{op_};
  detail::FunctionField<detail::FAttrParser, opreg::internal::kAttrParser> attr_parser{op_};
};

// A live view of one attribute, as opreg::OpMap is. Thread-safe.
template <typename T>
class OpMap {
 public:
  const T& operator[](const Op* op) const { return (*map_)[Op::Unwrap(op)]; }
  const T& get(const Op* op, const T& fallback) const {
    return map_->get(Op::Unwrap(op), fallback);
  }
  int count(const Op* op) const { return map_->count(Op::Unwrap(op)); }
  bool contains(const Op* op) const { return map_->contains(Op::Unwrap(op)); }

 private:
  friend class Op;
  explicit OpMap(const opreg::OpMap<T>& map) : map_(&map) {}

  const opreg::OpMap<T>* map_;
};

// opreg::OpBuilder with nnvm's types. For a name that is known only at run time, make one of
// `transaction.op(name)`, and commit that transaction. Thread-compatible.
class OpBuilder {
 public:
  using Where = opreg::SourceLocation;

  explicit OpBuilder(opreg::OpBuilder op) : op_(std::move(op)) {}

  OpBuilder& describe(std::string description, Where where = Where::Here()) {
    return Then(op_.describe(std::move(description), where));
  }
  OpBuilder& add_argument(std::string name, std::string type, std::string description,
                          Where where = Where::Here()) {
    return Then(op_.add_argument(std::move(name), std::move(type), std::move(description), where));
  }
  // It also takes the __FIELDS__() of a dmlc::Parameter.
  template <typename Info = ParamFieldInfo>
  OpBuilder& add_arguments(const std::vector<Info>& arguments, Where where = Where::Here()) {
    for (const Info& info : arguments) {
      add_argument(info.name, info.type_info_str, info.description, where);
    }
    return *this;
  }
  OpBuilder& set_num_inputs(uint32_t count, Where where = Where::Here()) {
    return Then(op_.set_num_inputs(count, where));
  }
  OpBuilder& set_num_inputs(detail::FCount count, Where where = Where::Here()) {
    return Then(op_.set_num_inputs(detail::Adapt<opreg::FCount>(std::move(count)), where));
  }
  OpBuilder& set_num_outputs(uint32_t count, Where where = Where::Here()) {
    return Then(op_.set_num_outputs(count, where));
  }
  OpBuilder& set_num_outputs(detail::FCount count, Where where = Where::Here()) {
    return Then(op_.set_num_outputs(detail::Adapt<opreg::FCount>(std::move(count)), where));
  }
  OpBuilder& set_support_level(uint32_t level, Where where = Where::Here()) {
    return Then(op_.set_support_level(level, where));
  }
  OpBuilder& set_attr_parser(detail::FAttrParser parser, Where where = Where::Here()) {
    return Then(op_.set_attr_parser(detail::Adapt<opreg::FAttrParser>(std::move(parser)), where));
  }
  OpBuilder& add_alias(std::string_view alias, Where where = Where::Here()) {
    return Then(op_.add_alias(alias, where));
  }
  OpBuilder& include(std::string_view group, Where where = Where::Here()) {
    return Then(op_.include(group, where));
  }
  template <typename T>
  OpBuilder& set_attr(std::string_view key, const T& value, int level = opreg::kDefaultLevel,
                      Where where = Where::Here()) {
    detail::SetAttr(op_, key, value, level, where);
    return *this;
  }

  opreg::Transaction& transaction() const { return op_.transaction(); }

 private:
  OpBuilder& Then(const opreg::OpBuilder& /*done*/) { return *this; }

  opreg::OpBuilder op_;
};

// opreg::GroupBuilder with nnvm's types. Thread-compatible.
class OpGroup {
 public:
  explicit OpGroup(opreg::GroupBuilder group) : group_(std::move(group)) {}

  template <typename T>
  OpGroup& set_attr(std::string_view key, const T& value, int level = opreg::kDefaultGroupLevel,
                    opreg::SourceLocation where = opreg::SourceLocation::Here()) {
    detail::SetAttr(group_, key, value, level, where);
    return *this;
  }

  opreg::Transaction& transaction() const { return group_.transaction(); }

 private:
  opreg::GroupBuilder group_;
};

NodeAttrs FromOpreg(const opreg::NodeAttrs& attrs) {
  return {Op::From(attrs.op),
          attrs.name,
          {attrs.dict.begin(), attrs.dict.end()},
          attrs.parsed,
          attrs.subgraphs};
}

opreg::NodeAttrs ToOpreg(const NodeAttrs& attrs) {
  return {Op::Unwrap(attrs.op),
          attrs.name,
          {attrs.dict.begin(), attrs.dict.end()},
          attrs.parsed.standard(),
          attrs.subgraphs};
}

}  // namespace on_opreg
}  // namespace nnvm

// Each statement is one commit, as with the macros of opreg/register.h.
#define NNVM_REGISTER_OP(name) \
  OPREG_INTERNAL_REGISTERED = ::nnvm::OpBuilder(::opreg::Transaction().op(#name))
#define NNVM_REGISTER_OP_GROUP(name) \
  OPREG_INTERNAL_REGISTERED = ::nnvm::OpGroup(::opreg::Transaction().group(#name))

#endif  // OPREG_COMPAT_NNVM_OP_H_
