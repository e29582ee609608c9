// Which kernel a node gets, and what passes and plug-ins add. The global registry forgets nothing,
// so each test has an operator or a node name of its own.
#include <hwy/targets.h>

#include "opreg/instruction_set.h"
#include "opreg/plugin.h"
#include "opreg/register_pass.h"
#include "plugins/kernels.h"

namespace opreg::test {
namespace {

using testing::AllOf;
using testing::Each;
using testing::HasSubstr;

FNodeTest AtLeast(int count) {
  return [count](const NodeView& node) { return node.out().shape.size() >= count; };
}

FNodeTest Named(const std::string& name) {
  return [name](const NodeView& node) { return node.attrs().name == name; };
}

TEST(Dispatch, TheHighestLevelThatAcceptsWinsAndThePortableKernelIsLast) {
  AddKernel("negative", 102, AtLeast(3));
  AddKernel("negative", 101, AtLeast(2));
  AddKernel("negative", 9, nullptr);
  EXPECT_EQ(FirstOf(OneNode("negative", "node", 3).Run()), 102);
  EXPECT_EQ(FirstOf(OneNode("negative", "node", 2).Run()), 101);
  EXPECT_EQ(FirstOf(OneNode("negative", "node", 1).Run()), 1);
}

TEST(Dispatch, APredicateSeesTheDtype) {
  AddKernel("square", 100, [](const NodeView& node) { return node.is_all(DType::kFloat32); });
  const auto run = [](DType dtype) { return RunOp("square", {Tensor::Of({1}, {3}, dtype)}); };
  EXPECT_EQ(run(DType::kFloat32), Tensor::Of({1}, {100}));
  EXPECT_EQ(run(DType::kFloat64), Tensor::Of({1}, {9}, DType::kFloat64));
  // No kernel takes float16, so the node is converted and they are asked again.
  EXPECT_EQ(run(DType::kFloat16), Tensor::Of({1}, {100}, DType::kFloat16));
}

TEST(Dispatch, APredicateCanAskForAnInstructionSet) {
  const int64_t targets = hwy::SupportedTargets();
  EXPECT_TRUE((targets & HWY_SSE4) == 0 || Supports(InstructionSet::kSse4));
  EXPECT_EQ(Supports(InstructionSet::kAvx2), (targets & HWY_AVX2) != 0);
  EXPECT_EQ(Supports(InstructionSet::kAvx512), (targets & HWY_AVX3) != 0);
  AddKernel("sign", 101, [](const NodeView&) { return Supports(InstructionSet::kNeon); });
  EXPECT_EQ(FirstOf(OneNode("sign").Run()), HWY_ARCH_ARM_A64 ? 101 : -1);
}

TEST(Dispatch, WithoutOptimisationOnlyTunedLevelsAreSkipped) {
  AddKernel("floor", 90, nullptr);
  EXPECT_EQ(FirstOf(OneNode("floor").Run()), 90);
  EXPECT_EQ(FirstOf(OneNode("floor").Run(Mode::kPortable)), -1);
  AddKernel("floor", kCustomKernelLevel, nullptr);
  EXPECT_EQ(FirstOf(OneNode("floor").Run(Mode::kPortable)), kCustomKernelLevel);
}

TEST(Dispatch, EachDeviceHasItsOwnKernels) {
  Commit(RegisterBuiltins(), [](Transaction& tx) {
    tx.op("ceil").set_attr(KernelKey(DeviceType::kGpu), {"gpu", nullptr}, 1000);
  });
  EXPECT_EQ(FirstOf(OneNode("ceil").Run()), -1);
}

TEST(Dispatch, AReplacementReachesOnlyNewPredictors) {
  const Net net = OneNode("trunc");
  Predictor old = net.MakePredictor();
  ASSERT_EQ(&net.MakePredictor().plan(), &old.plan()) << "the plan should be in the cache";
  AddKernel("trunc", 100, nullptr);
  EXPECT_EQ(FirstOf(net.Run()), 100);
  EXPECT_EQ(FirstOf(Forward(old)), -1);
}

TEST(Dispatch, AReplacementReachesViewsAndFoldedConstants) {
  Net net;
  const auto folded = net.Op("rint", {net.Weight(Tensor::Of({1}, {2}))});
  const auto view = net.Op("Flatten", {net.Input("data", Tensor::Of({1, 1}, {3}))}, {}, "view");
  net.Output(net.Op("broadcast_add", {folded, view}));
  EXPECT_EQ(FirstOf(net.Run()), 5);
  AddKernel("rint", 100, nullptr);
  AddKernel("Flatten", 200, Named("view"));
  EXPECT_EQ(FirstOf(net.Run()), 300);
}

// relu(convolution + 1)
Net ConvolutionNet(const std::string& name, const std::string& relu = "relu") {
  Net net;
  const auto x = net.Input("data", Tensor::Random({1, 16, 8, 8}, 1));
  const auto y = net.Op("Convolution", {x, net.Weight(Tensor::Random({16, 16, 3, 3}, 2))},
                        {{"kernel", "(3,3)"}, {"num_filter", "16"}, {"no_bias", "1"}}, name);
  const auto ones = net.Input("ones", Tensor::Of({1, 16, 6, 6}, std::vector<double>(576, 1)));
  return net.Output(net.Op("relu", {net.Op("elemwise_add", {y, ones})}, {}, relu));
}

bool HasStep(const Predictor& predictor, std::string_view op) {
  const auto& steps = predictor.plan().first()->steps();
  return std::any_of(steps.begin(), steps.end(),
                     [&](const auto& step) { return step.attrs->op->name == op; });
}

TEST(Dispatch, AReplacementKeepsAConvolutionFromBeingFused) {
  const Net net = ConvolutionNet("claimed");
  Predictor old = net.MakePredictor();
  ASSERT_FALSE(HasStep(old, "relu")) << "it should be fused";
  const Tensor before = Forward(old).at(0);
  AddKernel("Convolution", 100, Named("claimed"));
  EXPECT_THAT(net.Run().at(0).elements(), Each(101));
  EXPECT_EQ(Forward(old).at(0), before);
  EXPECT_EQ(ConvolutionNet("another").Run().at(0), before);
}

TEST(Dispatch, AReplacementKeepsAnEpilogueFromBeingAbsorbedUnlessItConsents) {
  AddKernel("relu", 100, Named("claimed"));
  AddKernel("relu", 101, Named("consenting"), /*may_be_rewritten=*/true);
  EXPECT_THAT(ConvolutionNet("conv", "claimed").Run().at(0).elements(), Each(100));
  EXPECT_FALSE(HasStep(ConvolutionNet("conv", "consenting").MakePredictor(), "relu"));
}

void AppendStep(Graph& graph, const std::string& step) {
  std::any& steps = graph.attrs["steps"];
  steps = (steps.has_value() ? std::any_cast<std::string>(steps) : "") + step;
}

OPREG_REGISTER_PASS(First).provide_graph_attr("steps").set_body([](Graph& graph,
                                                                   const PassContext&) {
  AppendStep(graph, "1");
});
OPREG_REGISTER_PASS(Second)
    .depend_graph_attr("steps")
    .depend_op_attr("never checked")
    .set_body([](Graph& graph, const PassContext&) { AppendStep(graph, "2"); });
OPREG_REGISTER_PASS(Bodiless).set_change_graph(true);

TEST(Passes, RunAsNamedAfterAllNamesAreResolved) {
  const PassContext context{RegisterBuiltins().snapshot()};
  Graph graph;
  const auto apply = [&](const std::vector<std::string_view>& names) {
    return ErrorOf([&] { ApplyPasses(graph, names, context); });
  };
  EXPECT_EQ(apply({"First", "Secnd"}), "Pass 'Secnd' is not registered (did you mean 'Second'?)");
  EXPECT_EQ(apply({"First", "Bodiless"}), "pass 'Bodiless' has no body");
  EXPECT_EQ(apply({"Second", "First"}),
            "pass 'Second' needs the graph attribute 'steps', which pass 'First' provides");
  EXPECT_EQ(apply({"First", "Second", "First", "InferShape"}), "no error");
  EXPECT_EQ(std::any_cast<std::string>(graph.attrs.at("steps")), "121");
}

TEST(Plugin, AddsAnOperatorAKernelAndAPass) {
  const Net custom = OneNode("Custom", "node", 1, {{"op_type", "lucky"}});
  EXPECT_THAT(ErrorOf([&] { custom.Run(); }), HasSubstr("op_type 'lucky' in node 'node'"));
  EXPECT_EQ(FirstOf(OneNode("abs", "forbidden").Run()), 1);

  LoadPlugin(PluginPath("runtime"));
  EXPECT_EQ(FirstOf(custom.Run()), 7);
  EXPECT_EQ(FirstOf(OneNode("sevens").Run()), 7);
  EXPECT_EQ(FirstOf(OneNode("abs", "marked").Run()), 7);
  EXPECT_THAT(ErrorOf([] { OneNode("abs", "forbidden").Run(); }), HasSubstr("not allowed"));
  const Snapshot now = Registry::Global().snapshot();
  EXPECT_EQ(now.Explain(now.GetOp("abs"), "FCompute<cpu>").at(0).plugin, PluginPath("runtime"));
  EXPECT_EQ(now.Explain(kPasses, "ForbidNode").at(0).plugin, PluginPath("runtime"));
}

TEST(Plugin, WinsOverTheBuiltInProposal) {
  LoadPlugin(PluginPath("runtime"));
  EXPECT_EQ(FirstOf(OneNode("Custom", "rois", 1, {{"op_type", "proposal"}}).Run()), 7);
}

TEST(Plugin, OneErrorNamesAllThatAModelLacks) {
  LoadPlugin(PluginPath("runtime"));
  Net net;
  auto x = net.Op("no_such_op", {net.Input("data", Tensor::Of({1}, {1}))});
  for (const char* type : {"luky", "lucky", "rpn"})
    x = net.Op("Custom", {x}, {{"op_type", type}}, type);
  EXPECT_THAT(ErrorOf([&] { net.Output(x).Run(); }),
              AllOf(HasSubstr("not registered: 'no_such_op'"),
                    HasSubstr("op_type 'luky' in node 'luky' (did you mean 'lucky'?), "
                              "'rpn' in node 'rpn'")));
  EXPECT_THAT(ErrorOf([] { OneNode("Custom").Run(); }), HasSubstr("no attribute 'op_type'"));
  EXPECT_THAT(ErrorOf([] {
                OneNode("Custom", "node", 1, {{"op_type", "dangling"}}).Run();
              }),
              HasSubstr("Operator 'eights' is not registered"));
}

}  // namespace
}  // namespace opreg::test
