// What models and plans share, what they keep, and for how long.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <atomic>
#include <future>
#include <thread>
#include <utility>

#include "capi/predictor.h"
#include "opreg/builtins.h"
#include "opreg/op_def.h"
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
  const Net net = WithLoadHook("flaky", [&] {
    if (++loads == 1) throw std::bad_alloc();
  });
  EXPECT_THROW(Load(net), std::bad_alloc);
  EXPECT_NE(Load(net), nullptr);
}

TEST(LoadedModel, OnlyTheLatestIdleModelsAreKept) {
  std::vector<std::weak_ptr<const LoadedModel>> models;
  for (size_t i = 0; i <= LoadedModel::kIdleModels.objects; ++i) {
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
  for (size_t i = 0; i <= LoadedModel::kIdlePlans.objects; ++i)
    plans.push_back(PlanFor(*model, 1 + i));
  for (size_t i = 0; i < plans.size(); ++i) EXPECT_EQ(plans[i].expired(), i == 0) << i;
  EXPECT_EQ(PlanFor(*model, 100), in_use);
}

// Its kernel derives a constant of 1 MiB for each element of its input, and leaves the pages
// untouched.
Net::Entry Hoard(Net& net, Net::Entry x) {
  RegisterBuiltins().Once("hoard", [](Transaction& tx) {
    OpDef(tx, "hoard", "").same_shape().kernel([](KernelSetup& setup) -> Kernel {
      setup.Derive(Str(setup.out().shape), {}, setup.out().shape.size() << 20, [](auto&&...) {});
      return [](const KernelCall&) {};
    });
  });
  return net.Op("hoard", {x});
}

TEST(LoadedModel, IdlePlansAreBoundedInBytes) {
  Net net;
  const auto model = Load(net.Output(Hoard(net, net.Op("sin", {net.Variable("data")}))));
  constexpr int64_t kThird = (LoadedModel::kIdlePlans.bytes >> 20) / 3;
  std::vector<std::weak_ptr<const Plan>> plans(4);
  for (int64_t i = 0; i < 4; ++i) plans[i] = PlanFor(*model, kThird + 1 + i);
  for (size_t i = 0; i < plans.size(); ++i) EXPECT_EQ(plans[i].expired(), i < 2) << i;
  const std::weak_ptr too_large = PlanFor(*model, 4 * kThird);
  EXPECT_TRUE(too_large.expired());
}

TEST(LoadedModel, IdleSegmentsAreBoundedInBytes) {
  static int built = 0;
  RegisterBuiltins().Once("tally", [](Transaction& tx) {
    OpDef(tx, "tally", "").same_shape().kernel([](KernelSetup&) -> Kernel {
      ++built;
      return [](const KernelCall&) {};
    });
  });
  constexpr int64_t kThird = (LoadedModel::kIdleSegments.bytes >> 20) / 3;
  Net net;
  const Net::Entry x = net.Input("data", Tensor::Random({2 * kThird}, 1));
  net.Output(net.Op("tally", {Hoard(net, net.Op("_contrib_boolean_mask", {x, x}))}));
  Predictor predictor = net.MakePredictor();
  const auto compiles = [&](int64_t kept) {
    std::vector<float> mask(2 * kThird);
    std::fill_n(mask.begin(), kept, 1);
    predictor.SetInput("data", mask.data(), std::ssize(mask));
    const int before = built;
    predictor.Forward();
    return built > before;
  };
  for (int64_t i = 1; i <= 3; ++i) EXPECT_TRUE(compiles(kThird + i));
  EXPECT_FALSE(compiles(kThird + 2));
  EXPECT_TRUE(compiles(kThird + 1));
}

TEST(LoadedModel, TheReserveCountsTheConstantsOfEveryIdlePlan) {
  Net net;
  const Net::Entry ballast = net.Weight(Tensor::Random({1 << 19}, 1));
  net.Output(Hoard(net, net.Variable("data"))).Output(ballast);
  const auto plan_and_drop = [&](int64_t size) {
    const auto model = Load(net);
    PlanFor(*model, size);
    return std::weak_ptr(model);
  };
  const int64_t size = (LoadedModel::kIdleModels.bytes >> 20) / 2;
  EXPECT_FALSE(plan_and_drop(size - 1).expired());
  EXPECT_TRUE(plan_and_drop(size).expired());
}

TEST(LoadedModel, OneWhoseShapesDependOnTheDataGoesWithItsLastUser) {
  Net net;
  const Net::Entry x = net.Variable("data");
  auto model = Load(net.Output(net.Op("_contrib_boolean_mask", {x, x})));
  PlanFor(*model, 3);
  const std::weak_ptr dropped = std::exchange(model, nullptr);
  EXPECT_TRUE(dropped.expired());
}

TEST(LoadedModel, ReadsItsSymbolOnlyOnceMoreAfterTheRegistryHasChanged) {
  static int reads = 0;
  const auto model = Load(WithLoadHook("reread", [] { ++reads; }));
  RegisterBuiltins().Once("a later commit", [](Transaction& tx) { tx.op("reread").describe("."); });
  for (int64_t size = 1; size <= 3; ++size) PlanFor(*model, size);
  EXPECT_EQ(reads, 2);
}

TEST(Digest, DiffersBetweenProcesses) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");  // The child starts from nothing.
  const std::string own = Str(Digest::Of("model").low);
  setenv("OPREG_TEST_DIGEST", own.c_str(), 0);
  EXPECT_EXIT(_exit(own == std::getenv("OPREG_TEST_DIGEST")), testing::ExitedWithCode(0), "");
}

TEST(Plan, BeyondTheLimitOfBytesIsRefused) {
  const PlanRequest request{.shapes = {{"data", {1 << 20, 1 << 14}}}};
  EXPECT_THAT(ErrorOf([&] { Predictor(Load(Through("relu")), request); }),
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
