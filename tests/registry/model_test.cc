// Random transactions against a sequential model that is too plain to be wrong. Some conflict, and
// some run out of memory at a random allocation.
#include <cstdlib>
#include <map>
#include <new>
#include <random>
#include <set>

#include "registry/schedule.h"
#include "registry/support.h"

namespace {
thread_local int allocations_until_failure = -1;  // Negative: never.
}  // namespace

void* operator new(size_t bytes, const std::nothrow_t& /*tag*/) noexcept {
  if (allocations_until_failure >= 0 && allocations_until_failure-- == 0) return nullptr;
  return std::malloc(bytes == 0 ? 1 : bytes);
}
void* operator new(size_t bytes) {
  void* memory = operator new(bytes, std::nothrow);
  return memory != nullptr ? memory : throw std::bad_alloc();
}
void operator delete(void* memory) noexcept { std::free(memory); }
void operator delete(void* memory, size_t /*bytes*/) noexcept { std::free(memory); }

namespace opreg::test {
namespace {

constexpr AttrKey<int> kKeys[] = {{"a"}, {"b"}, {"c"}};

// Each change returns whether it is allowed.
struct Model {
  struct Attr {
    std::string_view key;
    int level;
    int value;
  };

  std::string Open(const std::string& name) {
    if (canonical.emplace(name, name).second) ops.push_back(name);
    return canonical[name];
  }
  bool Alias(const std::string& op, const std::string& alias) {
    return canonical.emplace(alias, op).first->second == op;
  }
  bool Set(const std::string& op, const Attr& attr) {
    return values[{op, attr.key}].emplace(attr.level, attr.value).second;
  }
  bool Include(const std::string& op, const std::string& group) {
    members[group].insert(op);
    bool allowed = true;
    for (const Attr& attr : group_attrs[group]) allowed &= Set(op, attr);
    return allowed;
  }
  bool SetInGroup(const std::string& group, const Attr& attr) {
    group_attrs[group].push_back(attr);
    bool allowed = true;
    for (const std::string& op : members[group]) allowed &= Set(op, attr);
    return allowed;
  }

  std::vector<int> Ranked(const std::string& op, std::string_view key) const {
    std::vector<int> ranked;
    if (const auto found = values.find({op, key}); found != values.end()) {
      for (const auto& [level, value] : found->second) ranked.insert(ranked.begin(), value);
    }
    return ranked;
  }

  std::string Dump() const {
    std::string text;
    for (const auto& [name, op] : canonical) text += Str(name, "=", op, " ");
    for (const std::string& op : ops) {
      text += Str("\n", op, " ", outputs.contains(op) ? outputs.at(op) : 1);
      for (const auto& key : kKeys) {
        for (const int value : Ranked(op, key.name)) text += Str(" ", key.name, value);
      }
    }
    return text;
  }

  std::vector<std::string> ops;
  std::map<std::string, std::string> canonical;
  std::map<std::string, int> outputs;
  std::map<std::pair<std::string, std::string_view>, std::map<int, int>> values;  // By level.
  std::map<std::string, std::set<std::string>> members;
  std::map<std::string, std::vector<Attr>> group_attrs;
};

std::string Dump(const Snapshot& snapshot) {
  std::string text;
  for (const auto name : snapshot.ListNames())
    text += Str(name, "=", snapshot.GetOp(name)->name, " ");
  for (const Op* op : snapshot.ListOps()) {
    text += Str("\n", op->name, " ", snapshot.NumOutputs(op));
    for (const auto& key : kKeys) {
      for (const auto& each : snapshot.Candidates(op, key)) text += Str(" ", key.name, *each.value);
    }
  }
  return text;
}

// Makes one random change to both.
bool Change(Schedule& random, int names, Transaction& tx, Model& model) {
  const std::string group = Str("group", random.Below(names / 4));
  const AttrKey<int> key = kKeys[random.Below(3)];
  const Model::Attr attr{key.name, 1 + random.Below(12), random.Below(1000)};
  if (random.Below(8) == 0) {
    tx.group(group).set_attr(key, attr.value, attr.level);
    return model.SetInGroup(group, attr);
  }
  const std::string name = Str("op", random.Below(names));
  const std::string alias = Str("op", random.Below(2 * names));
  const std::string op = model.Open(name);
  switch (random.Below(6)) {
    case 0:
      tx.op(name).add_alias(alias);
      return model.Alias(op, alias);
    case 1:
      tx.op(name).include(group);
      return model.Include(op, group);
    case 2:
      tx.op(name).set_num_outputs(model.outputs[op] = attr.value);
      return true;
    default:
      tx.op(name).set_attr(key, attr.value, attr.level);
      return model.Set(op, attr);
  }
}

enum Outcome { kCommitted, kRejected, kOutOfMemory };

Outcome Attempt(Registry& registry, Transaction tx, int allocations) {
  Outcome outcome = kCommitted;
  allocations_until_failure = allocations;
  try {
    registry.Commit(std::move(tx));
  } catch (const Error&) {
    outcome = kRejected;
  } catch (const std::bad_alloc&) {
    outcome = kOutOfMemory;
  }
  allocations_until_failure = -1;
  return outcome;
}

TEST(RegistryModel, RandomTransactionsAgreeWithIt) {
  Schedule random(0);
  int outcomes[3] = {};
  for (const int names : {4, 8, 8, 16, 16, 32, 200}) {
    Registry registry;
    Model model;
    std::vector<std::pair<Snapshot, std::string>> history;
    for (int step = 0; step < 100; ++step) {
      Transaction tx;
      Model next = model;
      bool allowed = true;
      for (int i = random.Below(7); i > 0; --i) allowed &= Change(random, names, tx, next);
      const int allocations = random.Below(3) == 0 ? random.Below(16) : -1;
      const Outcome outcome = Attempt(registry, std::move(tx), allocations);
      ++outcomes[outcome];
      ASSERT_TRUE(outcome == kOutOfMemory || allowed == (outcome == kCommitted)) << step;
      if (outcome == kCommitted) model = std::move(next);

      history.emplace_back(registry.snapshot(), model.Dump());
      ASSERT_EQ(Dump(registry.snapshot()), history.back().second) << step;
      for (const auto& [name, op] : model.canonical) {
        const AttrKey<int> key = kKeys[random.Below(3)];
        const std::vector<int> ranked = model.Ranked(op, key.name);
        ASSERT_EQ(registry.GetAttr(key).get(registry.GetOp(name), -1),
                  ranked.empty() ? -1 : ranked[0]);
      }
    }
    for (const auto& [snapshot, expected] : history) ASSERT_EQ(Dump(snapshot), expected);
  }
  EXPECT_THAT(outcomes, testing::Each(testing::Gt(20)));
}

}  // namespace
}  // namespace opreg::test
