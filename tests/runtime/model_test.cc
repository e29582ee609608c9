// What models and plans share, what they keep, and for how long.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <atomic>
#include <future>
#include <thread>
#include <utility>

#include "opreg/builtins.h"
#include "opreg/op_def.h"
#include "runtime/executor.h"
#include "runtime/loaded_model.h"
#include "support/net.h"

namespace opreg::test {
namespace {

// A model of its own for each name.
Net Through(const std::string& op, const std::string& name = "") {
  Net net;
  return net.Output(net.Op(op, {net.Input("data", Tensor::Of({2}, {-1, 2}))}, {}, name));
}

std::shared_ptr<const LoadedModel> Load(const Net& net) {
  return LoadedModel::Load(net.json(), net.params());
}

std::shared_ptr<const Plan> PlanFor(const LoadedModel& model, int64_t size) {
  return model.GetPlan({.shapes = {{"data", {size}}}}, RegisterBuiltins().snapshot());
}

// A model that calls `hook` whenever it is loaded.
Net WithLoadHook(const std::string& op, const std::function<void()>& hook) {
  RegisterBuiltins().Once(op, [&](Transaction& tx) {
    OpDef(tx, op, "").parser([hook](NodeAttrs*) { hook(); }, {}).same_shape().view();
  });
  return Through(op);
}

TEST(LoadedModel, ThreadsThatLoadItAtOnceLoadItOnce) {
  constexpr int kThreads = 8;
  std::atomic<int> arrived = 0;
  std::atomic<int> loads = 0;
  const Net net = WithLoadHook("counted", [&] {
    ++loads;
    while (arrived < kThreads) std::this_thread::yield();
  });
  std::vector<std::shared_future<std::shared_ptr<const LoadedModel>>> models(kThreads);
  for (auto& model : models) {
    model = std::async(std::launch::async, [&] {
      ++arrived;
      return Load(net);
    });
  }
  for (const auto& model : models) EXPECT_EQ(model.get(), models[0].get());
  EXPECT_EQ(loads, 1);
}

TEST(LoadedModel, ASlowLoadDoesNotHoldUpOtherModels) {
  const Net slow = WithLoadHook("slow", [] {
    std::thread([] { EXPECT_EQ(Through("relu").Run().at(0), Tensor::Of({2}, {0, 2})); }).join();
  });
  EXPECT_NE(Load(slow), nullptr);
}

TEST(LoadedModel, AFailedLoadIsNotRemembered) {
  int loads = 0;
  const Net net = WithLoadHook("flaky", [&] { Require(++loads > 1, "not yet"); });
  EXPECT_THAT(ErrorOf([&] { Load(net); }), testing::HasSubstr("not yet"));
  EXPECT_NE(Load(net), nullptr);
}

TEST(LoadedModel, OnlyTheLatestIdleModelsAreKept) {
  std::vector<std::weak_ptr<const LoadedModel>> models;
  for (size_t i = 0; i <= LoadedModel::kIdleModels; ++i) {
    const auto model = Load(Through("relu", Str("idle", i)));
    PlanFor(*model, 1);
    models.push_back(model);
  }
  for (size_t i = 0; i < models.size(); ++i) EXPECT_EQ(models[i].expired(), i == 0) << i;
}

TEST(LoadedModel, OnlyTheLatestIdlePlansAreKeptButPlansInUseAreFound) {
  const auto model = Load(Through("relu", "plans"));
  const auto in_use = PlanFor(*model, 100);
  std::vector<std::weak_ptr<const Plan>> plans;
  for (size_t i = 0; i <= LoadedModel::kIdlePlans; ++i) plans.push_back(PlanFor(*model, 1 + i));
  for (size_t i = 0; i < plans.size(); ++i) EXPECT_EQ(plans[i].expired(), i == 0) << i;
  EXPECT_EQ(PlanFor(*model, 100), in_use);
}

TEST(LoadedModel, TheReserveCountsTheConstantsOfEveryIdlePlan) {
  // Its kernel derives a constant as large as its input, and leaves the pages untouched.
  RegisterBuiltins().Once("hoard", [](Transaction& tx) {
    OpDef(tx, "hoard", "").same_shape().kernel([](KernelSetup& setup) -> Kernel {
      setup.Derive(Str(setup.out().shape), {}, setup.out().bytes(), [](auto&&...) {});
      return [](const KernelCall&) {};
    });
  });
  Net net;
  net.Output(net.Op("hoard", {net.Variable("data")}));
  const auto plan_and_drop = [&](int64_t size) {
    const auto model = Load(net);
    PlanFor(*model, size);
    return std::weak_ptr(model);
  };
  const int64_t size = LoadedModel::kIdleModelBytes * 2 / 3 / sizeof(float);
  EXPECT_FALSE(plan_and_drop(size).expired());
  EXPECT_TRUE(plan_and_drop(size + 1).expired());
}

TEST(LoadedModel, OneWhoseShapesDependOnTheDataGoesWithItsLastUser) {
  Net net;
  const Net::Entry x = net.Variable("data");
  auto model = Load(net.Output(net.Op("_contrib_boolean_mask", {x, x})));
  PlanFor(*model, 3);
  const std::weak_ptr dropped = std::exchange(model, nullptr);
  EXPECT_TRUE(dropped.expired());
}

TEST(RecentlyUsed, KeepsWithinItsBytesAndIgnoresWhatIsTooLarge) {
  RecentlyUsed kept(3, 100);
  const std::shared_ptr<const void> a = std::make_shared<int>();
  const std::shared_ptr<const void> b = std::make_shared<int>();
  const std::shared_ptr<const void> c = std::make_shared<int>();
  EXPECT_TRUE(kept.Touch(a, 40));
  EXPECT_TRUE(kept.Touch(b, 40));
  EXPECT_FALSE(kept.Touch(a, 40));
  EXPECT_FALSE(kept.Touch(c, 101));
  EXPECT_THAT(kept.List(), testing::ElementsAre(a, b));
  EXPECT_TRUE(kept.Touch(c, 40));
  EXPECT_THAT(kept.List(), testing::ElementsAre(c, a));
}

TEST(Plan, BeyondTheLimitOfBytesIsRefused) {
  const PlanRequest request{.shapes = {{"data", {1 << 20, 1 << 14}}}};
  EXPECT_THAT(ErrorOf([&] { Executor(Load(Through("relu")), request); }),
              testing::HasSubstr(Str("the limit is ", kMaxPlanBytes)));
}

// Running the wide node's rule again after each step backwards would take quadratic time.
TEST(Plan, AWideNodeWaitsUntilShapesHaveFlowedBackwardsAlongAChain) {
  static int runs = 0;
  RegisterBuiltins().Once("wide", [](Transaction& tx) {
    OpDef(tx, "wide", "")
        .variadic_inputs([](const NodeAttrs&) { return 500; })
        .shapes([](ShapeInference& shapes) {
          ++runs;
          shapes.set_out(0, {1});
        })
        .kernel([](KernelSetup&) -> Kernel { return [](const KernelCall&) {}; });
  });
  Net net;
  std::vector<Net::Entry> chain = {net.Variable("start")};
  while (chain.size() < 500) chain.push_back(net.Op("sin", {chain.back()}));
  net.Output(net.Op("wide", chain));
  net.Output(net.Op("elemwise_add", {chain.back(), net.Variable("data")}));
  EXPECT_EQ(PlanFor(*Load(net), 3)->variables().at("start").value.shape, Shape{3});
  EXPECT_LT(runs, 10);
}

}  // namespace
}  // namespace opreg::test
