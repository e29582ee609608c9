// Models that are made in memory, and what a model tells of its plans.
#include <cstddef>
#include <cstring>

#include "api/models.h"
#include "opreg/subgraph.h"

namespace opreg::test {
namespace {

using testing::ElementsAre;

ValueId AddVariable(Graph& graph, const std::string& name) {
  return graph.variables.emplace_back(graph.Add({.name = name}));
}

ValueId AddNode(Graph& graph, const char* op, std::vector<ValueId> inputs, AttrDict dict = {}) {
  const auto attrs = std::make_shared<NodeAttrs>();
  attrs->op = RegisterBuiltins().GetOp(op);
  attrs->name = Str("node", graph.nodes.size());
  attrs->dict = std::move(dict);
  graph.nodes.push_back({attrs, std::move(inputs), {graph.Add({})}});
  return graph.nodes.back().outputs[0];
}

// Dropout has a hidden output, which this leaves out.
Graph DenseLayer() {
  Graph graph;
  const ValueId dense =
      AddNode(graph, "FullyConnected", {AddVariable(graph, "x"), AddVariable(graph, "w")},
              {{"num_hidden", "2"}, {"no_bias", "True"}});
  graph.outputs = {AddNode(graph, "relu", {AddNode(graph, "Dropout", {dense})})};
  return graph;
}

Value ConstantOf(const Floats& elements, const Shape& shape, Digest id) {
  auto constant = std::make_shared<Constant>(Constant{Buffer(4 * std::ssize(elements)), id});
  std::memcpy(constant->bytes.data(), elements.data(), constant->bytes.size());
  return {shape, DType::kFloat32, constant};
}

Floats RunDense(const Model& model) {
  const Floats x = {1, 2};
  return FloatsOf(model.Run({{"x", x, {1, 2}}})[0].view());
}

TEST(FromGraph, CopiesItsWeights) {
  Floats w = {3, 4, -1, -1};
  const Model model = Model::FromGraph(DenseLayer(), {{"w", w, {2, 2}}});
  w.assign(4, 0);
  ASSERT_EQ(model.inputs().size(), 1);
  EXPECT_EQ(model.outputs()[0].name, "node2_output");
  EXPECT_THAT(RunDense(model), ElementsAre(11, 0));
}

TEST(FromGraph, SharesTheConstantsOfTheGraph) {
  Graph graph = DenseLayer();
  Value& w = graph.values[graph.variables[1]] = ConstantOf({3, 4, 1, 1}, {2, 2}, Digest::Unique());
  w.name = "w";
  const ValueId offset = graph.Add(ConstantOf({10, 20}, {1, 2}, Digest::Unique()));
  graph.outputs = {AddNode(graph, "elemwise_add", {graph.outputs[0], offset})};
  EXPECT_THAT(RunDense(Model::FromGraph(graph, {})), ElementsAre(21, 23));
}

TEST(FromGraph, RefusesWhatIsNoGraph) {
  const auto refusal = [](void (*spoil)(Graph&)) {
    Graph graph = DenseLayer();
    spoil(graph);
    return ErrorOf([&] { Model::FromGraph(graph, {}); });
  };
  using testing::HasSubstr;
  EXPECT_THAT(refusal([](Graph& g) { g.outputs.clear(); }), HasSubstr("no outputs"));
  EXPECT_THAT(refusal([](Graph& g) { g.outputs = {99}; }), HasSubstr("there is no value 99"));
  EXPECT_THAT(refusal([](Graph& g) { g.nodes[1].inputs = {-1}; }),
              HasSubstr("node 'node1' (Dropout): there is no value -1"));
  EXPECT_THAT(refusal([](Graph& g) { std::swap(g.nodes[0], g.nodes[1]); }),
              HasSubstr("nor the output of an earlier node"));
  EXPECT_THAT(refusal([](Graph& g) { g.nodes[2].outputs = g.nodes[1].outputs; }),
              HasSubstr("is defined twice"));
  EXPECT_THAT(refusal([](Graph& g) { g.nodes[0].inputs.pop_back(); }),
              HasSubstr("it needs 2 inputs, but has 1"));
  EXPECT_THAT(refusal([](Graph& g) { g.nodes[0].attrs = nullptr; }), HasSubstr("has no operator"));
  EXPECT_THAT(refusal([](Graph& g) { g.values[g.variables[1]].name = "x"; }),
              HasSubstr("needs a name of its own"));
  EXPECT_THAT(refusal([](Graph& g) { g.outputs = {AddNode(g, "clip", g.outputs)}; }),
              HasSubstr("a_min"));
  EXPECT_THAT(refusal([](Graph& g) { g.outputs = {g.Add(ConstantOf({1}, {2}, {}))}; }),
              HasSubstr("but has 4 bytes"));
  EXPECT_THAT(refusal([](Graph& g) {
                g.outputs = {g.Add(ConstantOf({1}, {1}, {})), g.Add(ConstantOf({2}, {1}, {}))};
              }),
              HasSubstr("has the id of another"));
}

TEST(FromGraph, RefusesWeightsThatItCannotUse) {
  const Floats w(4);
  EXPECT_ERROR(Model::FromGraph(DenseLayer(), {{"w", w, {2, 2}}, {"w", w, {2, 2}}}), "given twice");
  EXPECT_ERROR(Model::FromGraph(DenseLayer(), {{"w", nullptr, {2, 2}, DType::kFloat32}}),
               "weight 'w' needs");
  EXPECT_ERROR(Model::FromGraph(DenseLayer(), {{"v", w, {2, 2}}}),
               "weight 'v' fills no variable of the graph");
}

TEST(Subgraphs, AnOperatorOfOnesOwnCompilesAndRunsOne) {
  RegisterBuiltins().Once("call_twice", [](Transaction& tx) {
    OpDef(tx, "call_twice", "").same_shape().kernel([](KernelSetup& setup) -> Kernel {
      const auto body = setup.Compile({*setup.attrs().subgraphs[0], {0}, {setup.in(0)}});
      return [body](const KernelCall& call) {
        const void* x = call.in(0);
        for (int i = 0; i < 2; ++i, x = call.out()) {
          body->Run(call, {&x, 1});
          std::memcpy(call.out(), body->Output(call, 0), body->outputs()[0].bytes());
        }
      };
    });
  });
  Graph body;
  body.outputs = {AddNode(body, "_mul_scalar", {AddVariable(body, "")}, {{"scalar", "3"}})};
  Graph graph;
  graph.outputs = {AddNode(graph, "call_twice", {AddVariable(graph, "x")})};
  auto attrs = std::make_shared<NodeAttrs>(*graph.nodes[0].attrs);
  attrs->subgraphs = {std::make_shared<Graph>(body)};
  graph.nodes[0].attrs = attrs;
  EXPECT_THAT(RunDense(Model::FromGraph(graph, {})), ElementsAre(9, 18));

  attrs->op = RegisterBuiltins().GetOp("_CachedOp");
  EXPECT_THAT(RunDense(Model::FromGraph(graph, {})), ElementsAre(3, 6));

  body.outputs = {AddVariable(body, "")};
  body.nodes.clear();
  *attrs = {RegisterBuiltins().GetOp("_sg_mkldnn_conv"),
            "empty",
            {{"quantized", "1"}},
            {},
            {std::make_shared<Graph>(body)}};
  EXPECT_ERROR(Model::FromGraph(graph, {}), "its subgraph has no nodes");
}

TEST(DescribePlan, TellsTheStepsThatARunTakes) {
  const Floats w(4);
  const Model model = Model::FromGraph(DenseLayer(), {{"w", w, {2, 2}}});
  const PlanInfo plan = model.DescribePlan({{"x", {5, 2}}});
  EXPECT_EQ(plan.outputs.at(0).shape, Shape({5, 2}));
  EXPECT_GE(plan.shared_bytes, 4 * sizeof(float));
  EXPECT_GE(plan.working_bytes, 10 * sizeof(float));

  const Floats x(10);
  std::vector<StepInfo> ran;
  model.Run({{"x", x, {5, 2}}}, {.step_infos = &ran});
  ASSERT_EQ(ran.size(), plan.steps.size());
  EXPECT_EQ(ran.at(0).node, "node0");
  EXPECT_EQ(ran[0].kernel, plan.steps[0].kernel);
  EXPECT_EQ(ran[0].inputs.at(0), Shape({5, 2}));
  EXPECT_EQ(ran[0].flops, 2 * 5 * 2 * 2);
}

TEST(WarmUp, PassesOverLabels) {
  Net net;
  const Model model =
      Load(net.Output(net.Op("SoftmaxOutput", {net.Variable("data"), net.Variable("label")})));
  model.WarmUp({{"data", {1, 3}}, {"label", {7}}});
  EXPECT_GT(model.Count(Counter::kWorkingBytes), 0);
}

TEST(RunOptions, AProgramThatKnowsFewerFieldsStillRuns) {
  std::vector<StepTime> steps;
  std::vector<StepInfo> beyond_its_struct(1);
  const Floats x(1);
  Load(Hooked([](const KernelCall&) {}, 2))
      .Run({{"", x, {1}}}, {.struct_size = offsetof(RunOptions, step_infos),
                            .steps = &steps,
                            .step_infos = &beyond_its_struct});
  EXPECT_EQ(steps.size(), 2);
  EXPECT_EQ(beyond_its_struct.size(), 1);
}

}  // namespace
}  // namespace opreg::test
