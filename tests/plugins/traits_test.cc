// A plug-in's operators and kernels in the passes, and kernels that are bound to descriptors.
#include <cmath>

#include "opreg/backend.h"
#include "opreg/builtins.h"
#include "opreg/descriptors.h"
#include "opreg/op_def.h"
#include "opreg/plugin.h"
#include "opreg/rewriter.h"
#include "plugins/kernels.h"

namespace opreg::test {
namespace {

using testing::Contains;
using testing::Each;
using testing::ElementsAre;
using testing::HasSubstr;

class Traits : public testing::Test {
 protected:
  static void SetUpTestSuite() { LoadPlugin(PluginPath("traits")); }

  // As "operator/kernel".
  static Names StepsOf(const Net& net) {
    Names names;
    const Predictor predictor = net.MakePredictor();
    for (const auto& step : predictor.plan().first()->steps()) {
      names.push_back(step.attrs->op->name + "/" + step.kernel.definition->name);
    }
    return names;
  }

  static int64_t CountTransposes(const Net& net) {
    return std::ranges::count_if(
        StepsOf(net), [](const std::string& step) { return step.starts_with("transpose/"); });
  }

  static Net::Entry Convolve(Net& net, Net::Entry x, int64_t channels, int seed) {
    return net.Op("Convolution", {x, net.Weight(Tensor::Random({16, channels, 3, 3}, seed))},
                  {{"kernel", "(3,3)"}, {"pad", "(1,1)"}, {"num_filter", "16"}, {"no_bias", "1"}});
  }

  static Net::Entry Normalize(Net& net, Net::Entry x) {
    std::vector inputs = {x};
    for (int i = 0; i < 4; ++i) inputs.push_back(net.Weight(Tensor::Random({16}, i, 0.5F)));
    return net.Op("BatchNorm", inputs, {{"fix_gamma", "0"}});
  }

  // A stem and two residual blocks, with five nodes of `relu`.
  static Net ResNet(const std::string& relu, const AttrDict& attrs = {},
                    const std::string& name = "") {
    Net net;
    const auto activate = [&](Net::Entry x) { return net.Op(relu, {x}, attrs); };
    auto x = net.Input("data", Tensor::Random({1, 3, 12, 10}, 1));
    x = activate(Normalize(net, Convolve(net, x, 3, 2)));
    x = net.Op("Pooling", {x}, {{"kernel", "(2,2)"}, {"stride", "(2,2)"}});
    for (int block = 0; block < 2; ++block) {
      const auto y = activate(Normalize(net, Convolve(net, x, 16, 3 + block)));
      x = activate(net.Op("elemwise_add", {Normalize(net, Convolve(net, y, 16, 5 + block)), x}));
    }
    return net.Output(net.Op("Pooling", {x}, {{"global_pool", "1"}, {"pool_type", "avg"}}, name));
  }

  static AttrDict Relu(const std::string& mark) { return {{"act_type", "relu"}, {mark, "1"}}; }

  static void ExpectTheUsualAnswer(const Net& net) {
    EXPECT_TRUE(IsCloseToScale(net.Run().at(0), ResNet("relu").Run(Mode::kPortable).at(0), 2e-5));
  }

  static constexpr size_t kRelus = 5;
  static constexpr size_t kFusedSteps = 7;
};

TEST_F(Traits, TheBuiltInReluCostsNoStep) {
  EXPECT_EQ(StepsOf(ResNet("relu")).size(), kFusedSteps);
  EXPECT_EQ(CountTransposes(ResNet("relu")), 0);
}

TEST_F(Traits, AnElementwiseOperatorAddsNoTranspose) {
  const Net net = ResNet("elementwise_relu");
  EXPECT_EQ(CountTransposes(net), 0);
  EXPECT_EQ(StepsOf(net).size(), kFusedSteps + kRelus);
  ExpectTheUsualAnswer(net);
}

TEST_F(Traits, AnEpilogueAddsNoStep) {
  const Net net = ResNet("fused_relu");
  EXPECT_EQ(StepsOf(net), StepsOf(ResNet("relu")));
  EXPECT_EQ(net.Run(), ResNet("relu").Run());
}

TEST_F(Traits, AKernelForAnyLayoutRunsAndAddsNoTranspose) {
  const Net net = ResNet("Activation", Relu("__any__"));
  EXPECT_EQ(CountTransposes(net), 0);
  EXPECT_THAT(StepsOf(net), Contains("Activation/any").Times(kRelus));
  ExpectTheUsualAnswer(net);
}

TEST_F(Traits, WhatSaysNothingOfLayoutsGetsTheModels) {
  for (const Net& net : {ResNet("old_relu"), ResNet("Activation", Relu("__old__"))}) {
    EXPECT_GT(CountTransposes(net), 0);
    ExpectTheUsualAnswer(net);
  }
  Net net;
  const auto x = Convolve(net, net.Input("data", Tensor::Random({1, 3, 5, 7}, 1)), 3, 2);
  net.Output(net.Op("Activation", {x}, Relu("__extent__")));
  EXPECT_THAT(net.Run().at(0).elements(), Each(16));
}

TEST_F(Traits, ALayoutRuleIsForImagesUnlessItSaysOtherwise) {
  const auto second_extent = [](const std::string& op, const Shape& extents) {
    Net net;
    const Shape kernel = Shape::OfRank(extents.rank(), 1);
    const auto x = net.Op("Convolution",
                          {net.Input("data", Tensor::Random(Shape{1, 8}.Append(extents), 1)),
                           net.Weight(Tensor::Random(Shape{16, 8}.Append(kernel), 2))},
                          {{"kernel", Str(kernel)}, {"num_filter", "16"}, {"no_bias", "1"}});
    return FirstOf(net.Output(net.Op(op, {x})).Run());
  };
  EXPECT_EQ(second_extent("image_extent", {5, 7}), 5);
  for (const Shape& extents : {Shape{5}, Shape{5, 6, 7}}) {
    EXPECT_EQ(second_extent("image_extent", extents), 16);
    EXPECT_EQ(second_extent("any_extent", extents), 5);
  }
}

TEST_F(Traits, AnyLayoutNeverChangesTheAttributesUnderAKernel) {
  Net net;
  const auto x = Convolve(net, net.Input("data", Tensor::Random({1, 3, 5, 7}, 1)), 3, 2);
  net.Output(net.Op("Pooling", {x}, {{"kernel", "(2,2)"}, {"__extent__", "1"}}));
  EXPECT_THAT(net.Run().at(0).elements(), Each(16));
}

TEST_F(Traits, AnOperatorCanBeExpandedOrLowered) {
  EXPECT_THAT(StepsOf(OneNode("swish")), ElementsAre("sigmoid/simd", "elemwise_mul/simd"));
  EXPECT_NEAR(FirstOf(OneNode("swish").Run()), -1 / (1 + std::exp(1.0)), 1e-6);
  EXPECT_EQ(FirstOf(OneNode("magnitude").Run()), 1);
  EXPECT_EQ(FirstOf(OneNode("magnitude").Run(Mode::kPortable)), 0);
}

TEST_F(Traits, AnOperatorStatesItsCost) {
  const Snapshot registry = Registry::Global().snapshot();
  Graph graph;
  const Node node{
      MakeAttrs(registry, "magnitude", "node", {}), {graph.Add({{3}})}, {graph.Add({{3}})}};
  EXPECT_EQ(CountFlops(registry, {graph, node}), 42);
}

TEST_F(Traits, ABuiltInDescriptorBringsTheTunedKernels) {
  const Tensor x = Tensor::Random({5, 19}, 1);
  const Tensor gamma = Tensor::Random({19}, 2);
  const Tensor weight = Tensor::Random({7, 19}, 3);
  EXPECT_EQ(RunOp("row_softmax", {x}), RunOp("softmax", {x}));
  EXPECT_EQ(RunOp("row_norm", {x, gamma, gamma}), RunOp("LayerNorm", {x, gamma, gamma}));
  EXPECT_EQ(RunOp("weight_first", {weight, x}),
            RunOp("FullyConnected", {x, weight}, {{"num_hidden", "7"}, {"no_bias", "1"}}));

  const Snapshot registry = Registry::Global().snapshot();
  const std::vector<Provenance> kernels =
      registry.Explain(registry.GetOp("row_softmax"), "FCompute<cpu>");
  ASSERT_EQ(kernels.size(), 2);
  EXPECT_EQ(kernels[1].level, kTunedKernelLevel);
  EXPECT_THAT(kernels[1].where.file, HasSubstr("src/backends/cpu/kernels/"));
}

struct ConstantDesc {
  static constexpr const char* kKind = "test constant";
  int value;
};

template <typename T>
Kernel BuildConstant(KernelSetup& setup, const ConstantDesc& desc) {
  return [desc, count = setup.out().shape.size()](const KernelCall& call) {
    std::fill_n(call.out<T>(), count, desc.value);
  };
}

TEST_F(Traits, KernelsAreBoundByDtypeAndAlgorithmInAnyOrder) {
  const auto define = [](const char* name, const char* algorithm) {
    Commit(Registry::Global(), [=](Transaction& tx) {
      OpDef(tx, name, "Threes.").same_shape().primitive(FixedDesc(ConstantDesc{3}, algorithm));
    });
  };
  define("early", "");
  Commit(Registry::Global(), [](Transaction& tx) {
    AddPrimitiveKernel<ConstantDesc>(
        tx, {"float", TypeConstraint::All({DType::kFloat32}), BuildConstant<float>});
    AddPrimitiveKernel<ConstantDesc>(tx, {.name = "int8",
                                          .types = TypeConstraint::All({DType::kInt8}),
                                          .build = BuildConstant<int8_t>,
                                          .level = kTunedKernelLevel + 1,
                                          .algorithm = "narrow"});
  });
  define("late", "narrow");
  const auto steps = [](const char* op, DType dtype) {
    Net net;
    net.Output(net.Op(op, {net.Input("data", Tensor::Of({2}, {0, 0}, dtype))}));
    EXPECT_EQ(net.Run().at(0), Tensor::Of({2}, {3, 3}, dtype));
    return StepsOf(net);
  };
  EXPECT_THAT(steps("early", DType::kFloat32), ElementsAre("early/float"));
  EXPECT_THAT(steps("late", DType::kFloat32), ElementsAre("late/float"));
  EXPECT_THAT(steps("late", DType::kInt8), ElementsAre("late/int8"));
  EXPECT_THAT(steps("early", DType::kInt8), Contains("early/float"));
}

// The new preferences differ from the built-in ones only for graphs with a node of this name.
TEST_F(Traits, ThePassesFollowTheBackEndsPreferences) {
  Commit(Registry::Global(), [](Transaction& tx) {
    BackendPreferences preferences = PreferencesOf({Registry::Global().snapshot()});
    preferences.fuses_epilogue = [](const NodeView& node) {
      return node.is_all(DType::kFloat32) && node.attrs().name != "apart";
    };
    preferences.prefers_channels_last = [](const Graph& graph) {
      return graph.nodes.empty() || graph.nodes.back().attrs->name != "apart";
    };
    tx.define(kBackends, BackendName(DeviceType::kCpu), preferences, kDefaultLevel + 1);
  });
  const auto steps = [](const char* name) {
    Net net;
    const auto x = Convolve(net, net.Input("data", Tensor::Random({1, 3, 5, 7}, 1)), 3, 2);
    return StepsOf(net.Output(net.Op("relu", {x}, {}, name)));
  };
  EXPECT_THAT(steps("together"), ElementsAre("_opreg_conv/gemm", "transpose/simd"));
  EXPECT_THAT(steps("apart"), ElementsAre("_opreg_conv/planar", "relu/simd clamp"));
}

// The two fused nodes have the same inputs, and differ only in their typed parameters.
TEST_F(Traits, FoldingTellsTypedNodesApart) {
  Net net;
  const auto x = net.Weight(Tensor::Random({1, 16, 2, 2}, 9));
  const auto rectified = net.Op("relu", {Normalize(net, x)});
  const auto clipped = net.Op("clip", {Normalize(net, x)}, {{"a_min", "-2"}, {"a_max", "-1"}});
  const auto data = net.Input("data", Tensor::Random({1, 16, 2, 2}, 1));
  net.Output(net.Op("elemwise_mul", {net.Op("elemwise_sub", {rectified, clipped}), data}));
  EXPECT_TRUE(IsCloseToScale(net.Run().at(0), net.Run(Mode::kPortable).at(0), 2e-5));
}

TEST_F(Traits, FoldingTellsApartOperatorsThatShareAKernel) {
  Net net;
  const auto weight = net.Weight(Tensor::Random({2, 70}, 9));
  for (const char* op : {"softmax", "log_softmax", "min", "max"}) net.Output(net.Op(op, {weight}));
  const std::vector<Tensor> folded = net.Run();
  const std::vector<Tensor> portable = net.Run(Mode::kPortable);
  for (size_t i = 0; i < 4; ++i) EXPECT_TRUE(IsCloseToScale(folded.at(i), portable.at(i), 2e-5));
}

TEST_F(Traits, FoldingRepeatsNoStepWhoseResultAnotherPlanHolds) {
  static int calls = 0;
  RegisterBuiltins().Once("counted_copy", [](Transaction& tx) {
    OpDef(tx, "counted_copy", "Counts its calls.")
        .inputs({"data"})
        .same_shape()
        .kernel([](KernelSetup& setup) {
          return [count = setup.out().shape.size()](const KernelCall& call) {
            ++calls;
            std::copy_n(call.in<float>(0), count, call.out<float>());
          };
        });
  });
  Net net;
  const auto weight =
      net.Op("negative", {net.Op("counted_copy", {net.Weight(Tensor::Of({1}, {3}))})});
  net.Output(net.Op("broadcast_mul", {net.Input("data", Tensor::Of({1}, {2})), weight}));
  const Predictor first = net.MakePredictor();
  EXPECT_THAT(RunModel(net.json(), net.params(), {{"data", Tensor::Of({2, 1}, {1, 5})}}),
              ElementsAre(Tensor::Of({2, 1}, {-3, -15})));
  EXPECT_EQ(calls, 1);
}

TEST_F(Traits, OnlyTheHiddenAttributesOfATypedNodeChangeAsText) {
  const Snapshot registry = Registry::Global().snapshot();
  const auto typed = WithParams(*MakeAttrs(registry, "Pooling", "node", {{"global_pool", "1"}}), 7);
  EXPECT_EQ(ChangeAttrs(registry, *typed, {{"__note__", "1"}})->params<int>(), 7);
  EXPECT_THAT(ErrorOf([&] {
                ChangeAttrs(registry, *typed, {{"layout", "NHWC"}});
              }),
              HasSubstr("cannot be changed as text"));
}

}  // namespace
}  // namespace opreg::test
