// Changes to a registry, gathered privately and then committed whole or not at all.
//
//   Transaction tx;
//   tx.op("add").describe("Adds two tensors.").set_num_inputs(2).set_attr<int>("cost", 1);
//   tx.group("cheap").set_attr(kCost, 2);
//   registry.Commit(std::move(tx));
//
// Nothing is checked, and nothing is visible, before the commit.
#ifndef OPREG_TRANSACTION_H_
#define OPREG_TRANSACTION_H_

#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

#include "opreg/op.h"

namespace opreg {

// A place in the source. As a default argument, Here() is the place of the call.
struct SourceLocation {
  static constexpr SourceLocation Here(const char* file = __builtin_FILE(),
                                       int line = __builtin_LINE()) {
    return {file, line};
  }
  const char* file;
  int line;
};

// Who set an attribute, and how strongly.
struct Provenance {
  SourceLocation where;
  int level = 0;       // 0 for a field, of which the last write wins.
  std::string plugin;  // Empty unless a plug-in set it.
  std::string group;   // Empty unless it came through a group.
};
OPREG_API void AppendTo(std::string& out, const Provenance& provenance);

// The key of values that belong to a name instead of an operator, such as passes. Each table has
// names of its own, and its key must differ from those of attributes.
template <typename T>
struct TableKey {
  std::string_view name;
};

inline constexpr int kDefaultLevel = 10;
inline constexpr int kDefaultGroupLevel = 1;  // So that an operator's own value wins.

using FAttrParser = std::function<void(NodeAttrs*)>;
using FCount = std::function<uint32_t(const NodeAttrs&)>;

class Transaction;

namespace internal {

class DeferredStatics;

// A value with its provenance. Made before the commit, so that no user code runs under the lock.
struct OPREG_API Setting {
  virtual ~Setting();
  const void* value = nullptr;
  Provenance provenance;
};

template <typename T>
struct TypedSetting final : Setting {
  explicit TypedSetting(T&& initial) : stored(std::move(initial)) { value = &stored; }
  T stored;
};

// Conversions that C++ allows, but that a typed key must not: 1.5 to an int, "no" to a bool.
template <typename From, typename To>
concept Mistaken = std::is_integral_v<To> &&
    (std::is_floating_point_v<From> || std::is_pointer_v<From>);

struct Change {
  enum Kind { kOpen, kAlias, kInclude, kSetField, kSetAttr, kSetGroupAttr, kDefine };
  Kind kind;
  std::string subject;  // The operator, the group, or the name in a table.
  std::string object;   // The alias, the included group, or the key.
  SourceLocation where;
  AttrType type = {};
  std::unique_ptr<Setting> setting = nullptr;
};

// Names one operator or group within a transaction.
class OPREG_API Subject {
 public:
  Subject(Transaction& transaction, std::string_view name)
      : transaction_(&transaction), name_(name) {}

  Transaction& transaction() const { return *transaction_; }

  template <typename T>
  void Set(Change::Kind kind, std::string_view key, T value, int level, SourceLocation where) {
    Add(kind, key, where, AttrTypeOf<T>(), std::make_unique<TypedSetting<T>>(std::move(value)),
        level);
  }
  void Add(Change::Kind kind, std::string_view object, SourceLocation where, AttrType type = {},
           std::unique_ptr<Setting> setting = nullptr, int level = 0);

 private:
  Transaction* transaction_;
  std::string name_;
};

}  // namespace internal

// Adds to one operator. It must not outlive its transaction. Thread-compatible.
class OPREG_API OpBuilder {
 public:
  using Where = SourceLocation;

  // Fields have no level: the last write wins, except that arguments add up.
  OpBuilder& describe(std::string description, Where where = Where::Here());
  OpBuilder& add_argument(std::string name, std::string type, std::string description,
                          Where where = Where::Here());
  OpBuilder& add_arguments(std::vector<Argument> arguments, Where where = Where::Here());
  OpBuilder& set_num_inputs(uint32_t count, Where where = Where::Here());
  OpBuilder& set_num_inputs(FCount count, Where where = Where::Here());  // Beats the constant.
  OpBuilder& set_num_outputs(uint32_t count, Where where = Where::Here());
  OpBuilder& set_num_outputs(FCount count, Where where = Where::Here());
  OpBuilder& set_support_level(uint32_t level, Where where = Where::Here());
  OpBuilder& set_attr_parser(FAttrParser parser, Where where = Where::Here());

  // Repeating an alias is harmless. Taking another operator's name or alias fails the commit.
  OpBuilder& add_alias(std::string_view alias, Where where = Where::Here());

  // Joins a group, which need not exist yet, and gets its past and future attributes.
  OpBuilder& include(std::string_view group, Where where = Where::Here());

  // The highest level wins, in whatever order they come. A level must be positive, and the same
  // level twice fails the commit.
  template <typename T>
  OpBuilder& set_attr(std::string_view key, T value, int level = kDefaultLevel,
                      Where where = Where::Here()) {
    subject_.Set<T>(internal::Change::kSetAttr, key, std::move(value), level, where);
    return *this;
  }
  template <typename T>
  OpBuilder& set_attr(AttrKey<T> key, std::type_identity_t<T> value, int level = kDefaultLevel,
                      Where where = Where::Here()) {
    return set_attr<T>(key.name, std::move(value), level, where);
  }
  template <typename T, internal::Mistaken<T> Wrong>
  OpBuilder& set_attr(AttrKey<T> key, Wrong value, int level = 0, Where where = {}) = delete;

  Transaction& transaction() const { return subject_.transaction(); }

 private:
  friend class Transaction;
  explicit OpBuilder(internal::Subject subject) : subject_(std::move(subject)) {}

  internal::Subject subject_;
};

// Adds to one group of operators. It must not outlive its transaction. Thread-compatible.
class GroupBuilder {
 public:
  template <typename T>
  GroupBuilder& set_attr(std::string_view key, T value, int level = kDefaultGroupLevel,
                         SourceLocation where = SourceLocation::Here()) {
    subject_.Set<T>(internal::Change::kSetGroupAttr, key, std::move(value), level, where);
    return *this;
  }
  template <typename T>
  GroupBuilder& set_attr(AttrKey<T> key, std::type_identity_t<T> value,
                         int level = kDefaultGroupLevel,
                         SourceLocation where = SourceLocation::Here()) {
    return set_attr<T>(key.name, std::move(value), level, where);
  }
  template <typename T, internal::Mistaken<T> Wrong>
  GroupBuilder& set_attr(AttrKey<T> key, Wrong value, int level = 0,
                         SourceLocation where = {}) = delete;

  Transaction& transaction() const { return subject_.transaction(); }

 private:
  friend class Transaction;
  explicit GroupBuilder(internal::Subject subject) : subject_(std::move(subject)) {}

  internal::Subject subject_;
};

// A batch of changes. Dropping it discards them. Thread-compatible.
class OPREG_API Transaction {
 public:
  // `plugin` is recorded as the source of every value in the batch.
  explicit Transaction(std::string plugin = {}) : plugin_(std::move(plugin)) {}

  // Creates the operator, or reopens it, also through an alias.
  OpBuilder op(std::string_view name, SourceLocation where = SourceLocation::Here());
  GroupBuilder group(std::string_view name);

  // Gives `name` a value in a table. Levels work as for attributes.
  template <typename T>
  void define(TableKey<T> table, std::string_view name, std::type_identity_t<T> value,
              int level = kDefaultLevel, SourceLocation where = SourceLocation::Here()) {
    internal::Subject(*this, name)
        .Set<T>(internal::Change::kDefine, table.name, std::move(value), level, where);
  }
  template <typename T, internal::Mistaken<T> Wrong>
  void define(TableKey<T> table, std::string_view name, Wrong value, int level = 0,
              SourceLocation where = {}) = delete;

 private:
  friend class internal::Commit;
  friend class internal::DeferredStatics;
  friend class internal::Subject;

  std::string plugin_;
  std::vector<internal::Change> changes_;
};

}  // namespace opreg

#endif  // OPREG_TRANSACTION_H_
