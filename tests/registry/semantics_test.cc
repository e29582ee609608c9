// What one thread sees: nnvm's behaviour, and what goes beyond it.
#include <algorithm>
#include <memory>
#include <set>

#include "registry/name_table.h"
#include "registry/support.h"

namespace opreg::test {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Not;

class RegistryTest : public testing::Test {
 protected:
  // Commits one chain of calls that began with op() or group(), and returns the error, if any.
  template <typename Builder>
  std::string Try(const Builder& builder) {
    return FailureOf(
        [&] { registry_.Commit(std::exchange(builder.transaction(), Transaction())); });
  }
  template <typename Builder>
  void Do(const Builder& builder) {
    EXPECT_EQ(Try(builder), "no error");
  }
  OpBuilder op(std::string_view name) { return tx_.op(name); }
  GroupBuilder group(std::string_view name) { return tx_.group(name); }
  const Op* Get(std::string_view name) const { return registry_.GetOp(name); }
  int CostOf(std::string_view name) { return registry_.GetAttr(kCost)[Get(name)]; }

  Registry registry_;
  Transaction tx_;
};

TEST_F(RegistryTest, ANameCreatesAnOperatorOrReopensIt) {
  Do(op("b").add_alias("beta"));
  const Op* b = Get("b");
  Do(op("a"));
  Do(op("b").set_attr(kCost, 1));
  Do(op("beta").describe("By its alias."));
  EXPECT_THAT(registry_.snapshot().ListOps(), ElementsAre(b, Get("a")));
  EXPECT_THAT(registry_.snapshot().ListNames(), ElementsAre("a", "b", "beta"));
  EXPECT_EQ(Get("beta"), b);
  EXPECT_EQ(b->name, "b");
  EXPECT_EQ(b->description(), "By its alias.");
  EXPECT_EQ(CostOf("beta"), 1);
}

TEST_F(RegistryTest, AnUnknownNameSuggestsTheNearest) {
  Do(op("Convolution"));
  EXPECT_EQ(registry_.FindOp("convolutoin"), nullptr);
  EXPECT_EQ(FailureOf([&] { Get("convolutoin"); }),
            "Operator 'convolutoin' is not registered (did you mean 'Convolution'?)");
  EXPECT_EQ(FailureOf([&] { Get("relu"); }), "Operator 'relu' is not registered");
}

TEST_F(RegistryTest, NamesMustSurviveATripThroughC) {
  EXPECT_THAT(Try(op("")), HasSubstr("cannot be the name of an operator"));
  EXPECT_THAT(Try(op("a").add_alias({"b\0c", 3})), HasSubstr("cannot be the name"));
}

TEST_F(RegistryTest, AnAliasMayBeRepeatedButNotTaken) {
  Do(op("a").add_alias("x").add_alias("x").add_alias("a"));
  Do(op("a").add_alias("x"));
  for (const char* taken : {"a", "x"}) {
    EXPECT_THAT(Try(op("b").add_alias(taken)),
                testing::ContainsRegex("alias of operator 'b' at .*:[0-9]+: it names operator 'a' "
                                       "since .*semantics_test.cc:[0-9]+"));
  }
}

TEST_F(RegistryTest, FieldsHaveDefaultsAndTheLastWriteWins) {
  Do(op("a"));
  const Op* a = Get("a");
  EXPECT_EQ(a->num_inputs(), 1);
  EXPECT_EQ(a->num_outputs(), 1);
  EXPECT_EQ(a->support_level(), 10);
  EXPECT_EQ(a->description(), "");
  Do(op("a").describe("Old.").set_num_inputs(3).set_num_inputs(kVarg).add_argument("x", "X", ""));
  Do(op("a").describe("New.").set_num_outputs(0).set_support_level(2).add_arguments(
      {{"y", "Y", ""}, {"z", "Z", ""}}));
  EXPECT_EQ(a->num_inputs(), 0xffffffff);
  EXPECT_EQ(a->num_outputs(), 0);
  EXPECT_EQ(a->support_level(), 2);
  EXPECT_EQ(a->description(), "New.");
  std::string arguments;
  for (const Argument& argument : a->arguments()) arguments += argument.name + argument.type;
  EXPECT_EQ(arguments, "xXyYzZ");
  EXPECT_THAT(Try(op("a").set_attr("field:num_inputs", 2U)), HasSubstr("is reserved"));
}

TEST_F(RegistryTest, AFunctionOfTheParsedAttributesBeatsTheConstant) {
  const auto count = [](const NodeAttrs& attrs) { return attrs.params<int>(); };
  Do(op("a").set_num_inputs(count).set_num_inputs(7).set_num_outputs(2).set_attr_parser(
      [](NodeAttrs* attrs) { attrs->parsed = std::stoi(attrs->dict.at("n")); }));
  NodeAttrs attrs;
  attrs.op = Get("a");
  attrs.dict = {{"n", "3"}};
  registry_.snapshot().ParseAttrs(attrs);
  EXPECT_EQ(registry_.snapshot().NumInputs(attrs), 3);
  EXPECT_EQ(registry_.snapshot().NumOutputs(attrs), 2);
  Do(op("a").set_num_outputs(count));
  EXPECT_EQ(registry_.snapshot().NumOutputs(attrs), 3);
}

TEST_F(RegistryTest, TheHighestLevelWinsInAnyOrder) {
  int levels[] = {5, 10, 20};
  do {
    const std::string name = Str(levels[0], "_", levels[1]);
    for (const int level : levels) Do(op(name).set_attr(kCost, level, level));
    EXPECT_EQ(CostOf(name), 20);
  } while (std::next_permutation(levels, levels + 3));
  EXPECT_THAT(Try(op("a").set_attr(kCost, 1, 0)), HasSubstr("must be positive, but is 0"));
}

TEST_F(RegistryTest, TheSameLevelTwiceFailsAndCitesBothPlaces) {
  const int line = __LINE__;
  Do(op("a").set_attr(kCost, 1));
  const std::string error = Try(op("a").set_attr(kCost, 1));
  EXPECT_EQ(error, Str("attribute 'cost' of 'a' is set twice at level 10: at ", __FILE__, ":",
                       line + 1, " and at ", __FILE__, ":", line + 2));
  // nnvm forgets the losers, and lets this one pass.
  Do(op("a").set_attr(kCost, 2, 5));
  EXPECT_THAT(Try(op("a").set_attr(kCost, 3, 5)), HasSubstr("twice at level 5"));
}

TEST_F(RegistryTest, AMapIsLiveAndAcceptsAnyOperator) {
  const OpMap<int>& cost = registry_.GetAttr<int>("cost");
  Do(op("unset"));
  Do(op("a").set_attr<int>("cost", 4));
  EXPECT_EQ(&cost, &registry_.GetAttr(kCost));
  EXPECT_EQ(cost[Get("a")], 4);
  EXPECT_EQ(cost.count(Get("a")), 1);

  Registry other;
  Commit(other, [](Transaction& tx) { tx.op("a").set_attr(kCost, 5); });
  const int fallback = 9;
  for (const Op* stranger : {Get("unset"), other.GetOp("a"), static_cast<const Op*>(nullptr)}) {
    EXPECT_EQ(&cost.get(stranger, fallback), &fallback);
    EXPECT_EQ(cost.count(stranger), 0);
    EXPECT_FALSE(cost.contains(stranger));
    EXPECT_EQ(registry_.snapshot().Find(stranger, kCost), nullptr);
  }
  EXPECT_EQ(FailureOf([&] { cost[Get("unset")]; }),
            "attribute 'cost' is not set for operator 'unset'");
  EXPECT_EQ(FailureOf([&] { cost[nullptr]; }), "attribute 'cost' was asked of a null operator");
}

TEST_F(RegistryTest, TheFirstUseOfAKeyFixesItsType) {
  registry_.GetAttr<float>("read first");
  EXPECT_THAT(Try(op("a").set_attr("read first", 1)), HasSubstr("has type float, not int"));
  Do(op("a").set_attr(kCost, 1));
  EXPECT_THAT(Try(op("b").set_attr("cost", 1.0)), HasSubstr("has type int, not double"));
  EXPECT_EQ(FailureOf([&] { registry_.GetAttr<bool>("cost"); }),
            "attribute 'cost' has type int, not bool");
  EXPECT_THAT(FailureOf([&] { registry_.snapshot().Find(Get("a"), AttrKey<char>{"cost"}); }),
              HasSubstr("has type int, not char"));
}

TEST_F(RegistryTest, AGroupReachesPastAndFutureMembers) {
  Do(op("past").include("g"));
  Do(op("own").set_attr(kCost, 7).include("g"));
  Do(group("g").set_attr(kCost, 1));
  Do(op("future").include("g"));
  EXPECT_THAT((std::vector{CostOf("past"), CostOf("own"), CostOf("future")}), ElementsAre(1, 7, 1));
  Do(group("g").set_attr(kCost, 2, 11));
  EXPECT_THAT((std::vector{CostOf("past"), CostOf("own"), CostOf("future")}), ElementsAre(2, 2, 2));
}

TEST_F(RegistryTest, GroupsConflictAsAttributesDo) {
  Do(op("early").include("g").include("g"));
  Do(group("g").set_attr(kCost, 1));
  Do(group("h").set_attr(kCost, 2));
  EXPECT_THAT(Try(op("a").include("g").include("h")),
              AllOf(HasSubstr("through group 'g'"), HasSubstr("through group 'h'")));
  EXPECT_THAT(Try(op("early").include("g")), HasSubstr("set twice at level 1"));
}

TEST_F(RegistryTest, ReferencesAndSnapshotsSurviveOverridesAndGrowth) {
  Do(op("a").set_attr(kLabel, "old"));
  const Op* a = Get("a");
  const std::string& label = registry_.GetAttr(kLabel)[a];
  const Snapshot before = registry_.snapshot();
  Do(op("a").set_attr(kLabel, "new", 11).add_alias("later").set_attr(kCost, 1).describe("New."));
  for (int i = 0; i < 1000; ++i) Do(op(Str("op", i)).set_attr(kLabel, "filler"));

  EXPECT_EQ(label, "old");
  EXPECT_EQ(registry_.GetAttr(kLabel)[a], "new");
  EXPECT_EQ(&before.Get(a, kLabel), &label);
  EXPECT_EQ(before.Description(a), "");
  EXPECT_EQ(before.FindOp("later"), nullptr);
  EXPECT_THAT(before.ListNames(), ElementsAre("a"));
  EXPECT_THAT(before.ListKeys(a), ElementsAre("label"));
  EXPECT_THAT(registry_.snapshot().ListKeys(a), ElementsAre("cost", "label"));
}

TEST_F(RegistryTest, ProvenanceSaysWhoSetAValueAndWhatItShadows) {
  Do(group("g").set_attr(kCost, 1));
  Do(Transaction("fast.so").op("a").set_attr(kCost, 3, 30, {"fast.cc", 12}));
  Do(op("a").include("g").set_attr(kCost, 2, 10, {"a.cc", 5}));
  const std::vector<Provenance> sources = registry_.snapshot().Explain(Get("a"), "cost");
  ASSERT_EQ(sources.size(), 3);
  EXPECT_EQ(Str(sources[0]), "fast.cc:12 in plug-in 'fast.so'");
  EXPECT_EQ(Str(sources[1]), "a.cc:5");
  EXPECT_EQ(sources[2].group, "g");
  std::vector<int> values;
  for (const auto& candidate : registry_.snapshot().Candidates(Get("a"), kCost)) {
    values.push_back(*candidate.value);
  }
  EXPECT_THAT(values, ElementsAre(3, 2, 1));
  EXPECT_THAT(registry_.snapshot().Explain(Get("a"), "unknown"), IsEmpty());
}

TEST_F(RegistryTest, TablesHaveNamesOfTheirOwn) {
  Commit(registry_, [](Transaction& tx) {
    tx.define(kRates, "daily", 1);
    tx.define(kRates, "daily", 2, 11);
    tx.define(TableKey<char>{"letter"}, "first", 'a');
  });
  const Snapshot now = registry_.snapshot();
  EXPECT_EQ(now.Get(kRates, "daily"), 2);
  EXPECT_EQ(now.Explain(kRates, "daily").size(), 2);
  EXPECT_THAT(now.ListNames(kRates), ElementsAre("daily"));
  EXPECT_THAT(now.ListNames(), IsEmpty());
  EXPECT_EQ(FailureOf([&] { now.Get(kRates, "dayly"); }),
            "rate 'dayly' is not registered (did you mean 'daily'?)");
}

TEST_F(RegistryTest, AFailedCommitLeavesNoTrace) {
  Do(op("old").set_attr(kCost, 1));
  const uint64_t version = registry_.snapshot().version();
  tx_.op("new").add_alias("alias").set_attr("fresh key", 1).include("g");
  tx_.group("g").set_attr(kLabel, "from g");
  tx_.define(kRates, "daily", 1);
  EXPECT_THAT(Try(op("old").set_attr(kCost, 2, 20).set_attr(kCost, 3)), HasSubstr("set twice"));
  EXPECT_EQ(registry_.snapshot().version(), version);

  Do(op("next").include("g").set_attr("fresh key", 1.0));  // Nothing surfaces with a later commit.
  EXPECT_THAT(registry_.snapshot().ListNames(), ElementsAre("next", "old"));
  EXPECT_THAT(registry_.snapshot().ListKeys(Get("next")), ElementsAre("fresh key"));
  EXPECT_THAT(registry_.snapshot().ListNames(kRates), IsEmpty());
  EXPECT_EQ(CostOf("old"), 1);
}

// This would deadlock if the writer's lock were still held.
TEST_F(RegistryTest, ARejectedValueMayUseTheRegistryAsItDies) {
  std::shared_ptr<void> value(
      nullptr, [&](void*) { Commit(registry_, [](Transaction& tx) { tx.op("farewell"); }); });
  EXPECT_THAT(Try(op("a").set_attr("key", std::move(value)).set_attr(kCost, 1, -1)),
              Not("no error"));
  EXPECT_NE(registry_.FindOp("farewell"), nullptr);
}

TEST(PrivateRegistry, OwnsItsValuesWhichNeedNotBeCopyable) {
  const auto witness = std::make_shared<int>();
  {
    Registry registry;
    Commit(registry, [&](Transaction& tx) {
      tx.op("private").set_attr("key", std::make_unique<std::shared_ptr<int>>(witness));
    });
    EXPECT_EQ(witness.use_count(), 2);
    EXPECT_EQ(Registry::Global().FindOp("private"), nullptr);
  }
  EXPECT_EQ(witness.use_count(), 1);
}

// Random hashes would fill 63% of as many buckets as there are names.
TEST(HashName, SpreadsSimilarNamesOfEveryLength) {
  constexpr size_t kNames = 1024;
  for (size_t padding = 0; padding < 40; ++padding) {
    for (const size_t before : {size_t{0}, padding / 2, padding}) {
      std::set<size_t> buckets;
      for (size_t i = 0; i < kNames; ++i) {
        buckets.insert(internal::HashName(std::string(padding, '_').insert(before, Str(i))) %
                       kNames);
      }
      EXPECT_GT(buckets.size(), kNames * 0.58) << padding << " " << before;
    }
  }
}

}  // namespace
}  // namespace opreg::test
