// What one handle, or one failed run, may not do to another.
#include "api/models.h"
#include "capi/predictor.h"
#include "opreg/c_predict_api.h"

namespace opreg::test {
namespace {

using testing::ElementsAre;

Net Noisy() {
  Net net;
  return net.Output(
      net.Op("_random_uniform_like", {net.Input("data", Tensor::Of({4}, {0, 0, 0, 0}))}));
}

TEST(Draws, DependOnTheSeedTheOrderOfCreationAndOwnRunsAlone) {
  const Floats zeros(4);
  const auto draw = [&](int seed, int watched, bool others_run) {
    MXRandomSeed(seed);
    Predictor predictor = Noisy().MakePredictor();
    const Model model = Load(Noisy());
    Session session(model);
    const std::function<Floats()> handles[] = {
        [&] {
          const std::vector<double> elements = Forward(predictor)[0].elements();
          return Floats(elements.begin(), elements.end());
        },
        [&] {
          return FloatsOf(model.Run({{"data", zeros, {4}}})[0].view());
        },
        [&] {
          return FloatsOf(session.Run({{"data", zeros, {4}}})[0]);
        }};
    if (others_run) model.WarmUp({{"data", {4}}});
    std::vector<Floats> draws;
    for (int turn = 0; turn < 6; ++turn) {
      if (turn % 3 == watched) {
        draws.push_back(handles[watched]());
      } else if (others_run) {
        handles[turn % 3]();
      }
    }
    return draws;
  };
  for (int handle = 0; handle < 3; ++handle) {
    const std::vector<Floats> alone = draw(7, handle, false);
    EXPECT_EQ(draw(7, handle, true), alone);
    EXPECT_NE(alone[0], alone[1]);
    EXPECT_NE(draw(8, handle, false)[0], alone[0]);
    EXPECT_NE(draw(7, (handle + 1) % 3, false)[0], alone[0]);
  }
}

TEST(Draws, DifferBetweenHandlesThatWereEachSeededBeforeTheyWereMade) {
  std::vector<Predictor> ensemble;
  for (const int seed : {5, 6, 7}) {
    MXRandomSeed(seed);
    ensemble.push_back(Noisy().MakePredictor());
  }
  std::set<std::string> draws;
  for (Predictor& member : ensemble) draws.insert(Forward(member)[0].bytes);
  EXPECT_EQ(draws.size(), 3);
}

TEST(Draws, RepeatWhenEachNewHandleIsSeededAfterItIsMade) {
  const auto draw = [](int seed) {
    Predictor predictor = Noisy().MakePredictor();
    MXRandomSeed(seed);
    return Forward(predictor)[0];
  };
  MXRandomSeed(1);
  const Tensor first = draw(7);
  EXPECT_NE(draw(8), first);
  EXPECT_EQ(draw(7), first);
}

TEST(Session, KeepsItsLastGoodOutputsThroughAnyFailure) {
  for (const bool shapes_depend_on_data : {false, true}) {
    bool fails = false;
    Net net;
    Net::Entry state = net.Op("_plus_scalar", {net.Variable("state")}, {{"scalar", "1"}});
    if (shapes_depend_on_data) state = net.Op("_contrib_boolean_mask", {state, state});
    const std::string hook = AddHook(Str("fails_on_request", shapes_depend_on_data),
                                     [&](const KernelCall&) { Require(!fails, "broken"); });
    Session session(Load(net.Output(net.Op(hook, {state})), {.memory_limit = 1 << 16}));
    const Floats start = {1, 2};
    const Floats other(300, 9);
    const Floats huge(1 << 16, 9);
    auto outputs = session.Run({{"state", start, {2}}});
    for (float step = 1; step < 4; ++step) {
      fails = true;
      EXPECT_ERROR(session.Run({outputs[0].Named("state")}), "broken");
      EXPECT_ERROR(session.Run({{"state", other, {300}}}), "broken");
      fails = false;
      EXPECT_THROW(session.Run({{"state", huge, {1 << 16}}}), MemoryLimitExceeded);
      EXPECT_THROW(session.Run({outputs[0].Named("state")}, {.deadline = {}}), DeadlineExceeded);
      ASSERT_THAT(FloatsOf(outputs[0]), ElementsAre(1 + step, 2 + step));
      outputs = session.Run({outputs[0].Named("state")});
    }
  }
}

TEST(Model, NeedsOnlyTheInputsOfTheOutputsThatAreWanted) {
  Net net;
  const Net::Entry features = net.Op("negative", {net.Variable("data")}, {}, "features");
  net.Output(net.Op("broadcast_add", {features, net.Variable("target")}, {}, "loss"));
  const Model model = Load(net.Output(features));
  const Floats data = {1, 2};
  Floats result(2);
  model.RunInto({{"data", data, {2}}}, {{"features_output", result, {2}}});
  EXPECT_THAT(result, ElementsAre(-1, -2));
  EXPECT_ERROR(model.RunInto({{"data", data, {2}}}, {{"loss_output", result, {2}}}),
               "'loss_output' cannot be computed, because these inputs are missing: 'target'");
  EXPECT_ERROR(model.Run({{"data", data, {2}}}), "missing: 'target'");
  EXPECT_ERROR(model.WarmUp({}), "missing: 'data', 'target'");

  net.Output(net.Op("MarginLoss", {features}));
  EXPECT_ERROR(Load(net), "'MarginLoss'");
  EXPECT_THAT(FloatsOf(Load(net, {.outputs = {"features"}}).Run({{"data", data, {2}}})[0].view()),
              ElementsAre(-1, -2));
}

}  // namespace
}  // namespace opreg::test
