#include "format/symbol.h"

#include <gmock/gmock.h>

#include "format/json.h"
#include "opreg/builtins.h"
#include "support/net.h"

namespace opreg::test {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;

const char* const kData = R"({"op": "null", "name": "x", "inputs": []})";

// With `kData` as node 0. Version 0 leaves the version out.
std::string Symbol(const std::string& nodes, const std::string& heads = "[[1, 0]]",
                   int version = 10901) {
  return Str(R"({"nodes": [)", kData, ",", nodes, R"(], "arg_nodes": [0], "heads": )", heads,
             version == 0 ? "" : Str(R"(, "attrs": {"mxnet_version": ["int", )", version, "]}"),
             "}");
}

std::string NodeOf(const std::string& op, const std::string& inputs, const std::string& more = "") {
  return Str(R"({"op": ")", op, R"(", "name": "n", "inputs": )", inputs, more.empty() ? "" : ", ",
             more, "}");
}

Graph Read(const std::string& json) { return ReadSymbol(json, RegisterBuiltins().snapshot()); }

std::string SymbolRefusal(const std::string& json) {
  return ErrorOf([&] { Read(json); });
}

std::vector<std::string> VariableNames(const Graph& graph) {
  std::vector<std::string> names;
  names.reserve(graph.variables.size());
  for (const ValueId id : graph.variables) names.push_back(graph.values[id].name);
  return names;
}

TEST(Symbol, FollowsForwardReferencesAndSkipsWhatIsUnreachable) {
  const Graph graph =
      Read(Symbol(NodeOf("elemwise_add", "[[3, 0], [0, 0, 1]]") + "," + NodeOf("gone", "[[9, 9]]") +
                  R"(, {"op": "null", "name": "y", "inputs": []})"));
  EXPECT_EQ(graph.nodes.size(), 1);
  EXPECT_THAT(VariableNames(graph), ElementsAre("y", "x"));
}

TEST(Symbol, RefusesBrokenStructure) {
  const std::pair<std::string, std::string> cases[] = {
      {Symbol(NodeOf("relu", "[[1, 0]]")), "depends on its own output"},
      {Symbol(NodeOf("relu", "[[2, 0]]") + "," + NodeOf("relu", "[[1, 0]]")), "its own output"},
      {Symbol(NodeOf("relu", "[[2, 0]]")), "refers to node 2, but there are 2"},
      {Symbol(NodeOf("relu", "[[-1, 0]]")), "refers to node -1"},
      {Symbol(NodeOf("relu", "[[18446744073709551615, 0]]")), "refers to node"},
      {Symbol(NodeOf("relu", "[[0, 1]]")), "output 1 of variable 'x'"},
      {Symbol(NodeOf("relu", "[[0, 0]]"), "[[1, -1]]"), "output -1 of node 'n'"},
      {Symbol(NodeOf("relu", "[[0]]")), "must be [node, output]"},
      {Symbol(NodeOf("relu", R"([["0", 0]])")), "entry 0 of \"inputs\": a node id must be an"},
      {Symbol(NodeOf("relu", "[[0, 0]]"), "[[1, 0], [1.5, 0]]"), "entry 1 of \"heads\": a node id"},
      {Symbol(NodeOf("relu", "[[0, 0], [0, 0]]")), "needs 1 inputs, but has 2"},
      {Symbol(NodeOf("relu", "[]")), "needs 1 inputs, but has 0"},
      {Symbol(NodeOf("relu", "[[0, 0]]"), "[]"), "no output"},
      {Symbol(NodeOf("null", "[[0, 0]]")), "a variable cannot have inputs"},
      {Symbol(NodeOf("relu", "[[0, 0]]", R"("unused": 1 "attrs": {})")), "line 1: syntax error"},
      {Symbol(NodeOf("relu", "[[0, 0]]", "\"unused\": [\n\n], \"attrs\": {,}")), "line 3: syntax"},
      {Symbol("7"), "must be an object"},
      {Symbol(NodeOf("relu", "[[0, 0],]")), "line 1"},
      {Symbol(NodeOf("Cast", "[[0, 0]]", R"("attrs": {"dtype": []})")), "must be a string"},
      {R"({"architectures": ["Bert"]})", "\"nodes\" is missing"},
  };
  for (const auto& [json, message] : cases) {
    EXPECT_THAT(SymbolRefusal(json), HasSubstr(message)) << json;
  }
}

TEST(Symbol, NamesAllUnknownOperatorsAtOnce) {
  const std::string inner = R"("subgraphs": [)" + Symbol(NodeOf("Inner", "[[0, 0]]")) + "]";
  const std::string nodes = NodeOf("Convolutoin", "[[0, 0]]") + "," + NodeOf("Mine", "[[1, 0]]") +
                            "," + NodeOf("_foreach", "[[2, 0]]", inner);
  EXPECT_THAT(SymbolRefusal(Symbol(nodes, "[[3, 0]]")),
              AllOf(HasSubstr("3 operators"), HasSubstr("did you mean 'Convolution'"),
                    HasSubstr("'Mine'"), HasSubstr("'Inner'")));
}

TEST(Symbol, LaterAttributesReplaceEarlierOnesAndBeatParam) {
  const Graph graph = Read(Symbol(NodeOf(
      "relu", "[[0, 0]]",
      R"("attrs": {"a": "1", "b": "1"}, "attr": {"a": 2, "d": true}, "param": {"a": "3", "c": "3"})")));
  EXPECT_EQ(graph.nodes[0].attrs->dict, (AttrDict{{"a", "2"}, {"c", "3"}, {"d", "true"}}));
}

TEST(Symbol, ReadsWhatVariablesDeclare) {
  const auto declared = [](const AttrDict& attrs, bool numpy_shapes = false) {
    Net net;
    net.numpy_shapes = numpy_shapes;
    return Read(net.Output(net.Variable("x", attrs)).json()).values[0];
  };
  EXPECT_EQ(declared({{"__shape__", "(4L, 0, -1)"}}).shape, Shape({4, -1, -1}));
  EXPECT_EQ(declared({{"__shape__", "[4,0,-1]"}}, true).shape, Shape({4, 0, -1}));
  EXPECT_EQ(declared({{"__shape__", "()"}}).shape, Shape::Unknown());
  EXPECT_EQ(declared({{"__dtype__", "2"}, {"kernel", "anything"}}).dtype, DType::kFloat16);
  EXPECT_THAT(ErrorOf([&] { declared({{"__shape__", "(3 2)"}}); }), HasSubstr("'(3 2)'"));
  EXPECT_THAT(ErrorOf([&] { declared({{"__dtype__", "99"}}); }), HasSubstr("no dtype"));
}

TEST(Symbol, OnlyOldFilesMayLeaveOutInputs) {
  const std::string node = NodeOf("BatchNorm", "[[0, 0]]");
  EXPECT_THAT(VariableNames(Read(Symbol(node, "[[1, 0]]", 0))),
              ElementsAre("x", "n_gamma", "n_beta", "n_moving_mean", "n_moving_var"));
  EXPECT_THAT(SymbolRefusal(Symbol(node, "[[1, 0]]", 900)), HasSubstr("needs 5 inputs"));
}

TEST(Symbol, DropsBareTrainingHints) {
  const auto with = [](const std::string& key) {
    return Symbol(
        NodeOf("Cast", "[[0, 0]]", R"("attr": {"dtype": "int8", ")" + key + R"(": "1"})"));
  };
  EXPECT_EQ(SymbolRefusal(with("ctx_group")), "no error");
  EXPECT_EQ(SymbolRefusal(with("weight_lr_mult")), "no error");
  EXPECT_THAT(SymbolRefusal(with("xlr_mult")), HasSubstr("unknown attribute"));
}

TEST(Symbol, AnAxisOfMinusOneOnceMeantTheWholeArray) {
  const auto argmax = [](int version) {
    const std::string node = NodeOf("argmax", "[[0, 0]]", R"("attr": {"axis": "-1"})");
    return RunModel(Symbol(node, "[[1, 0]]", version), WriteArrays({}),
                    {{"x", Tensor::Of({2, 2}, {1, 0, 2, 3})}})[0];
  };
  EXPECT_EQ(argmax(904), Tensor::Of({1}, {3}));
  EXPECT_EQ(argmax(905), Tensor::Of({2}, {0, 1}));
}

TEST(Symbol, RefusesWhatIsBeyondTheLimits) {
  EXPECT_THAT(SymbolRefusal(R"({"nodes": )" + std::string(1'000'000, '[')),
              HasSubstr("limit of 64"));
  std::string crowd = "0";
  for (int i = 1; i < kMaxNodes; ++i) crowd += ",0";
  EXPECT_THAT(SymbolRefusal(Symbol(crowd)), HasSubstr("more nodes than the limit of 1000000"));
  const std::string split = R"("attrs": {"num_outputs": "2000000000"})";
  EXPECT_THAT(SymbolRefusal(Symbol(NodeOf("SliceChannel", "[[0, 0]]", split))),
              HasSubstr("2000000000"));
  for (const char* shape : {"(1,1,1,1,1,1,1,1,1,1,1,1,1)", "(2000000000,2000000000)"}) {
    const std::string attrs = Str(R"("attrs": {"__shape__": ")", shape, "\"}");
    EXPECT_THAT(SymbolRefusal(Symbol(NodeOf("null", "[]", attrs))), HasSubstr("limit"));
  }
}

TEST(Symbol, RefusesLongListsWhileItReadsThem) {
  std::string list = "[0, 0]";
  for (int i = 0; i < kMaxArity; ++i) list += ",[0, 0]";
  // The text is broken further on, which a reader that stops at the limit never sees.
  EXPECT_THAT(SymbolRefusal(Symbol(NodeOf("add_n", "[" + list + ",,]"))),
              HasSubstr("more inputs of a node than the limit of 100000"));
  EXPECT_THAT(SymbolRefusal(Symbol(NodeOf("relu", "[[" + list + ",,]]"))),
              HasSubstr("more numbers in an entry than the limit"));
}

TEST(Symbol, CountsTheNodesOfSubgraphsTowardsTheLimit) {
  std::string half = "{}";
  for (int i = 1; i < kMaxNodes / 2; ++i) half += ",{}";
  const std::string inner = Symbol(half, "[[0, 0]]");
  const std::string subgraphs = Str(R"("subgraphs": [)", inner, ",", inner, "]");
  EXPECT_THAT(SymbolRefusal(Symbol(NodeOf("_cond", "[[0, 0]]", subgraphs))),
              HasSubstr("with its subgraphs, there are more nodes than the limit"));
}

TEST(Json, KeepsRawBytesAndDecodesEscapes) {
  EXPECT_EQ(ParseJson("{\"k\": \"\xff\t\\n\\\\\\\"\\ud83d\\ude00\\uf741x\"}").Get("k").text,
            "\xff\t\n\\\"\U0001f600\uf741x");
  for (const char* bad : {R"({"k": "\q"})", R"({"k": "\u12"})", R"({"k": "\ud83d"})"}) {
    EXPECT_THAT(ErrorOf([&] { ParseJson(bad); }), HasSubstr("bad escape"));
  }
  EXPECT_THAT(ErrorOf([] { ParseJson(R"({"k": "a\)"); }), HasSubstr("syntax error"));
}

TEST(Json, LeavesOutWhatTheSchemaDoesNotWant) {
  static constexpr JsonSchema kList = {.items = &kJsonScalar};
  static constexpr JsonSchema::Member kMembers[] = {{"list", &kList}, {"text", &kJsonScalar}};
  const Json json = ParseJson(R"({"a": [1, {"]": "\"]"}], "list": [7, [8, 9], {"k": 1}], "b": "\\",
                                  "c": {"text": 1}, "d": "", "text": "é\u00e9", "e": null})",
                              {.members = kMembers});
  ASSERT_EQ(json.items.size(), 2);
  EXPECT_EQ(json.Get("text").text, "éé");
  const std::vector<Json>& list = json.Get("list").items;
  ASSERT_EQ(list.size(), 3);
  EXPECT_EQ(list[0].integer, 7);
  EXPECT_THAT(list[1].AsArray("it"), testing::IsEmpty());
  EXPECT_THAT(list[2].AsObject("it"), testing::IsEmpty());
}

TEST(Symbol, VariablesOfOneNameAreOne) {
  const auto twice = [](const char* first, const char* second) {
    Net net;
    return net.Output(net.Variable("w", {{"__shape__", first}}))
        .Output(net.Variable("w", {{"__shape__", second}}))
        .json();
  };
  const Graph graph = Read(twice("(2, 0)", "(0, 3)"));
  ASSERT_THAT(VariableNames(graph), ElementsAre("w"));
  EXPECT_EQ(graph.outputs[0], graph.outputs[1]);
  EXPECT_EQ(graph.values[graph.outputs[0]].shape, Shape({2, 3}));
  EXPECT_THAT(SymbolRefusal(twice("(2,)", "(3,)")), HasSubstr("another of that name"));
}

TEST(Symbol, RunsAChainOfAHundredThousandNodes) {
  Net net;
  Net::Entry x = net.Input("x", Tensor::Of({1}, {5}));
  for (int i = 0; i < 100'000; ++i) x = net.Op("_plus_scalar", {x}, {{"scalar", "1"}});
  EXPECT_EQ(net.Output(x).Run().at(0), Tensor::Of({1}, {100'005}));
}

}  // namespace
}  // namespace opreg::test
