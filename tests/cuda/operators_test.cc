// What a GPU computes, against MXNet and against the CPU.
#include <filesystem>
#include <set>

#include "cuda/gpu.h"
#include "opreg/primitive.h"
#include "support/operator_case.h"

namespace opreg::test {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;

class GpuOperators : public testing::Test {
 protected:
  // Runs it on the GPU alone, and compares.
  static void Check(const Net& net, double share = 1e-5) {
    Predictor predictor = Case(net).OnGpu();
    EXPECT_THAT(OpsOn(Placement::kHost, predictor), IsEmpty());
    EXPECT_TRUE(AreClose(Forward(predictor), net.Run(), share));
  }
  static void CheckOp(const std::string& op, const std::vector<Shape>& shapes,
                      const AttrDict& attrs = {}) {
    SCOPED_TRACE(Str(op, shapes[0]));
    Net net;
    std::vector<Net::Entry> inputs;
    inputs.reserve(shapes.size());
    for (const Shape& shape : shapes) {
      inputs.push_back(net.Input(Str("x", inputs.size()), Tensor::Random(shape, inputs.size())));
    }
    Check(net.Output(net.Op(op, inputs, attrs)));
  }

  const std::shared_ptr<Device> gpu_ = OpenGpu(0);  // So that it is not opened for each model.
};

void ForEachOperatorCase(FunctionRef<void(const OperatorCase&)> check) {
  for (const std::string& file : ListOperatorCaseFiles()) {
    for (const OperatorCase& c : ReadOperatorCases(file)) {
      SCOPED_TRACE(c.name);
      EXPECT_EQ(ErrorOf([&] { check(c); }), "no error");
    }
  }
}

// Without the optimising passes there are other nodes to run, such as batch norms.
TEST_F(GpuOperators, AllCasesMatchMxnet) {
  std::set<std::string> on_gpu;
  ForEachOperatorCase([&](const OperatorCase& c) {
    Names before;
    for (const bool optimize : {true, false}) {
      Predictor predictor = Case(c.json, c.params, c.inputs).OnGpu(0, {.optimize = optimize});
      const Names ops = OpsOn(Placement::kGpu, predictor);
      if (!optimize && ops == before) continue;
      before = ops;
      on_gpu.insert(ops.begin(), ops.end());
      const std::vector<Tensor> outputs = Forward(predictor);
      ASSERT_EQ(outputs.size(), c.outputs.size());
      for (size_t i = 0; i < outputs.size(); ++i) {
        EXPECT_TRUE(IsClose(outputs[i], c.outputs[i], c.rtol, c.atol)) << "output " << i;
      }
    }
  });

  // Each kind of kernel has had its turn.
  const Snapshot registry = Registry::Global().snapshot();
  std::set<std::string> kinds;
  std::set<std::string> kinds_run;
  for (const Op* op : registry.ListOps()) {
    const PrimitiveRule* rule = registry.Find(op, internal::kPrimitive);
    if (rule == nullptr || registry.Find(op, KernelKey(DeviceType::kGpu)) == nullptr) continue;
    kinds.emplace(rule->kind());
    if (on_gpu.contains(op->name)) kinds_run.emplace(rule->kind());
  }
  EXPECT_EQ(kinds_run, kinds);
  EXPECT_GE(kinds.size(), 40);
}

// The CPU computes float16 in float32 too, but rounds after every node.
TEST_F(GpuOperators, TheCasesInFloat16MatchTheCpu) {
  int checked = 0;
  ForEachOperatorCase([&](const OperatorCase& c) {
    Case half(c.json, c.params, c.inputs);
    for (auto& [name, input] : half.inputs) {
      if (input.dtype != DType::kFloat32) continue;
      input = Tensor::Of(input.shape, input.elements(), DType::kFloat16);
    }
    std::vector<Tensor> expected;
    if (half.inputs == c.inputs || ErrorOf([&] { expected = half.RunOnCpu(); }) != "no error")
      return;
    Predictor predictor = half.OnGpu();
    if (!OpsOn(Placement::kHost, predictor).empty()) return;
    EXPECT_TRUE(AreClose(Forward(predictor), expected, 4e-3));
    ++checked;
  });
  EXPECT_GT(checked, 800);
}

TEST_F(GpuOperators, TheModelsOfEveryMxnetVersionMatch) {
  for (const auto& folder : std::filesystem::directory_iterator("data/formats")) {
    SCOPED_TRACE(folder.path());
    const Tensor expected = ReadArrays(ReadFile(folder.path() / "outputs.nd")).at(0).second;
    Predictor predictor = Case::Saved(folder.path()).OnGpu();
    EXPECT_TRUE(
        AreClose(Forward(predictor), {expected}, expected.dtype == DType::kFloat16 ? 4e-3 : 1e-5));
    EXPECT_EQ(OpsOn(Placement::kHost, predictor).empty(), expected.dtype != DType::kFloat64);
  }
}

TEST_F(GpuOperators, ConvolutionsTakeInWhatFollowsThem) {
  Predictor predictor = Case(ResidualNet()).OnGpu();
  EXPECT_THAT(OpsOn(Placement::kGpu, predictor),
              ElementsAre("_opreg_conv", "_opreg_conv", "_opreg_conv", "Pooling", "FullyConnected",
                          "softmax"));
  Check(ResidualNet());
}

TEST_F(GpuOperators, TensorCoresGetTheirImagesChannelsLast) {
  const std::vector<Tensor> exact = ResidualNet().Run();
  Predictor half = Case(ResidualNet(DType::kFloat16)).OnGpu();
  Predictor tf32 = Case(ResidualNet()).OnGpu(0, {.allow_tf32 = true});
  for (Predictor* predictor : {&half, &tf32}) {
    EXPECT_THAT(OpsOn(Placement::kGpu, *predictor),
                ElementsAre("transpose", "_opreg_conv", "_opreg_conv", "_opreg_conv", "Pooling",
                            "transpose", "FullyConnected", "softmax"));
    const Tensor output = Forward(*predictor).at(0);
    EXPECT_TRUE(AreClose({Tensor::Of(output.shape, output.elements())}, exact, 1e-2));
  }
}

TEST_F(GpuOperators, AResidualNeedNotBeOverwritten) {
  for (const char* activation : {"relu", "negative"}) {
    for (const bool is_read_again : {false, true}) {
      for (const int64_t groups : {1, 2}) {
        Net net;
        const Net::Entry x = net.Input("x", Tensor::Random({1, 4, 5, 5}, 1));
        const Net::Entry residual = net.Op("square", {x});
        const Net::Entry y =
            net.Op("Convolution",
                   {x, net.Weight(Tensor::Random({4, 4 / groups, 1, 1}, 2)),
                    net.Weight(Tensor::Random({4}, 3))},
                   {{"kernel", "(1,1)"}, {"num_filter", "4"}, {"num_group", Str(groups)}});
        net.Output(net.Op(activation, {net.Op("elemwise_add", {y, residual})}));
        Check(is_read_again ? net.Output(residual) : net);
      }
    }
  }
}

TEST_F(GpuOperators, ADeconvolutionsBiasAndActivationAreOneStep) {
  Net net;
  const Net::Entry y =
      net.Op("Deconvolution",
             {net.Input("x", Tensor::Random({1, 4, 5, 5}, 1)),
              net.Weight(Tensor::Random({4, 3, 4, 4}, 2)), net.Weight(Tensor::Random({3}, 3))},
             {{"kernel", "(4,4)"}, {"stride", "(2,2)"}, {"num_filter", "3"}, {"no_bias", "0"}});
  Check(net.Output(net.Op("relu", {y})));
  EXPECT_THAT(OpsOn(Placement::kGpu, Case(net).OnGpu()),
              ElementsAre("Deconvolution", "_opreg_scale_shift"));
}

// The operator cases are small. These have groups of every size, and blocks that are partly idle.
TEST_F(GpuOperators, ReductionAxesOfEveryLength) {
  for (const int64_t length : {1, 7, 8, 33, 130, 1031}) {
    for (const Shape& shape : {Shape{5, length}, Shape{2, length, 3}, Shape{1, length, 37}}) {
      for (const char* op : {"softmax", "log_softmax", "sum", "max", "argmin"}) {
        CheckOp(op, {shape}, {{"axis", "1"}});
      }
      CheckOp("LayerNorm", {shape, {length}, {length}}, {{"axis", "1"}});
    }
  }
  CheckOp("mean", {{3, 300, 2, 5}}, {{"axis", "(0,2)"}});
  CheckOp("softmax", {{700, 2}});
}

TEST_F(GpuOperators, FewLongRowsAreReducedInPieces) {
  for (const char* op : {"sum", "mean", "max", "min"}) {
    CheckOp(op, {{70001}});
    CheckOp(op, {{3, 20011}}, {{"axis", "1"}});
    CheckOp(op, {{2, 5003, 3}}, {{"axis", "1"}});
    CheckOp(op, {{1, 1031, 37}}, {{"axis", "1"}});
    CheckOp(op, {{70, 2, 301}}, {{"axis", "(0,2)"}});
  }
}

TEST_F(GpuOperators, MorePartsThanOneLaunchHolds) {
  for (const int64_t unit : {1, 4}) {
    Net net;
    std::vector<Net::Entry> parts(70);
    for (int i = 0; i < 70; ++i) {
      parts[i] = net.Input(Str("x", i), Tensor::Random({3, (i % 3 + 1) * unit}, i));
    }
    const Net::Entry whole = net.Op("Concat", parts, {{"num_args", "70"}});
    const Net::Entry columns = net.Op("SliceChannel", {whole}, {{"num_outputs", "139"}});
    for (int i = 0; i < 139; ++i) net.Output(columns[i]);
    Check(net.Output(whole), 0);
  }
}

TEST_F(GpuOperators, CopiesInWordsOfEveryWidth) {
  for (const DType dtype : {DType::kUint8, DType::kFloat16, DType::kFloat32, DType::kInt64}) {
    for (const int64_t width : {1, 2, 3, 4, 16}) {
      Net net;
      const Shape shape = {3, 50, width};
      const Net::Entry x =
          net.Input("x", Tensor::Of(shape, Tensor::Random(shape, 1, 0, 200).elements(), dtype));
      const Net::Entry turned = net.Op("transpose", {x}, {{"axes", "(1,0,2)"}});
      const Net::Entry cut =
          net.Op("slice_axis", {turned}, {{"axis", "1"}, {"begin", "1"}, {"end", "3"}});
      const Net::Entry reversed = net.Op("reverse", {cut}, {{"axis", "2"}});
      Check(net.Output(net.Op("Concat", {reversed, turned}, {{"num_args", "2"}})), 0);
    }
  }
}

TEST_F(GpuOperators, MoreTermsThanOneLaunchHolds) {
  CheckOp("add_n", std::vector<Shape>(10, {300}), {{"num_args", "10"}});
}

TEST_F(GpuOperators, ATransformerAndAnLstmStayOnTheGpu) {
  Net net;
  uint32_t seed = 0;
  const auto weight = [&](const Shape& shape) {
    return net.Weight(Tensor::Random(shape, ++seed, -0.3F, 0.3F));
  };
  const auto dense = [&](Net::Entry x) {
    return net.Op("FullyConnected", {x, weight({16, 16}), weight({16})},
                  {{"num_hidden", "16"}, {"flatten", "0"}});
  };
  const auto heads = [&](Net::Entry x) {
    const Net::Entry split = net.Op("Reshape", {dense(x)}, {{"shape", "(2,6,4,4)"}});
    return net.Op("Reshape", {net.Op("transpose", {split}, {{"axes", "(0,2,1,3)"}})},
                  {{"shape", "(8,6,4)"}});
  };
  const Net::Entry words =
      net.Op("Embedding", {net.Input("data", Tensor::Random({2, 6}, 1, 0, 30)), weight({30, 16})},
             {{"input_dim", "30"}, {"output_dim", "16"}});
  const Net::Entry x = net.Op("LayerNorm", {words, weight({16}), weight({16})});
  const Net::Entry scores = net.Op("batch_dot", {heads(x), heads(x)}, {{"transpose_b", "1"}});
  const Net::Entry attention =
      net.Op("softmax", {net.Op("_div_scalar", {scores}, {{"scalar", "2"}})});
  const Net::Entry values =
      net.Op("Reshape", {net.Op("batch_dot", {attention, heads(x)})}, {{"shape", "(2,6,16)"}});
  const Net::Entry y =
      net.Op("elemwise_add", {net.Op("LeakyReLU", {dense(values)}, {{"act_type", "gelu"}}), x});
  const Net::Entry state = net.Op("_zeros", {}, {{"shape", "(4,2,8)"}});
  Check(net.Output(net.Op(
      "RNN",
      {net.Op("SwapAxis", {y}, {{"dim2", "1"}}), weight({4 * 32 * (16 + 8 + 2)}), state, state},
      {{"mode", "lstm"}, {"state_size", "8"}, {"num_layers", "2"}, {"bidirectional", "1"}})));
}

TEST_F(GpuOperators, AnOperatorWithoutAKernelRunsOnTheHost) {
  Net net;
  const Net::Entry x = net.Op("exp", {net.Input("x", Tensor::Random({4, 9}, 1))});
  const auto along = [&](const char* axis) { return net.Op("_np_cumsum", {x}, {{"axis", axis}}); };
  const Net::Entry across = along("1");
  net.Output(net.Op("elemwise_add", {across, along("0")})).Output(across);
  Predictor predictor = Case(net).OnGpu();
  EXPECT_THAT(OpsOn(Placement::kHost, predictor), ElementsAre("_np_cumsum", "_np_cumsum"));
  EXPECT_EQ(OpsOn(Placement::kToHost, predictor).size(), 2);  // x, once for both, and the sum.
  EXPECT_EQ(OpsOn(Placement::kToGpu, predictor).size(), 3);
  EXPECT_TRUE(AreClose(Forward(predictor), net.Run()));
}

}  // namespace
}  // namespace opreg::test
