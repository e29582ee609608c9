// What the operator cases leave out of recurrent layers, sequences, loss heads and random draws.
// Inexact values are MXNet's.
#include <gmock/gmock.h>

#include <cmath>

#include "base/threads.h"
#include "capi/predictor.h"
#include "opreg/c_predict_api.h"
#include "support/net.h"
#include "support/samples.h"

namespace opreg::test {
namespace {

using testing::AllOf;
using testing::AnyOf;
using testing::DoubleNear;
using testing::Each;
using testing::ElementsAre;
using testing::Ge;
using testing::HasSubstr;
using testing::Lt;
using testing::Pointwise;

// A bidirectional LSTM of 2 cells over 1 feature. Gives the output and both states.
std::vector<Tensor> RunLstm(const Tensor& data, AttrDict attrs, const Tensor* lengths = nullptr) {
  attrs.insert({{"mode", "lstm"},
                {"state_size", "2"},
                {"num_layers", "1"},
                {"bidirectional", "1"},
                {"state_outputs", "1"}});
  Net net;
  const Net::Entry zeros = net.Op("_zeros", {}, {{"shape", "(2, 0, 2)"}});
  std::vector inputs = {net.Input("data", data), net.Weight(Tensor::Random({80}, 1)), zeros, zeros};
  if (lengths != nullptr) inputs.push_back(net.Input("lengths", *lengths));
  const Net::Entry rnn = net.Op("RNN", inputs, attrs);
  return net.Output(rnn).Output(rnn[1]).Output(rnn[2]).Run();
}

TEST(Rnn, GivesBeginStatesTheirBatchSize) {
  EXPECT_EQ(RunLstm(Tensor::Random({3, 5, 1}, 2), {})[2].shape, Shape({2, 5, 2}));
}

TEST(Rnn, StopsAtTheLengthOfASequence) {
  const Tensor length = Tensor::Of({1}, {2}, DType::kInt32);
  const auto padded =
      RunLstm(Tensor::Of({3, 1, 1}, {1, -2, NAN}), {{"use_sequence_length", "1"}}, &length);
  const auto exact = RunLstm(Tensor::Of({2, 1, 1}, {1, -2}), {});
  std::vector<double> output = exact[0].elements();
  output.resize(12);
  EXPECT_THAT(padded[0].elements(), Pointwise(DoubleNear(1e-6), output));
  EXPECT_TRUE(IsClose(padded[1], exact[1], 0, 1e-6));
  EXPECT_TRUE(IsClose(padded[2], exact[2], 0, 1e-6));
}

TEST(Rnn, ClipsCells) {
  const AttrDict attrs = {
      {"lstm_state_clip_min", "2"}, {"lstm_state_clip_max", "3"}, {"lstm_state_clip_nan", "1"}};
  EXPECT_THAT(RunLstm(Tensor::Of({1, 2, 1}, {1, NAN}), attrs)[2].elements(), Each(2));
}

TEST(Rnn, RefusesWhatDoesNotFit) {
  const auto refusal = [](const Shape& shape, const AttrDict& attrs) {
    return ErrorOf([&] { RunLstm(Filled(shape, 0), attrs); });
  };
  EXPECT_THAT(refusal({1, 1, 2}, {}), HasSubstr("has shape (80), but (96) is expected"));
  EXPECT_THAT(refusal({1, 1}, {}), HasSubstr("must have 3 axes"));
  EXPECT_THAT(refusal({1, 1, 1}, {{"lstm_state_clip_min", "1"}}), HasSubstr("clipping needs"));
}

TEST(Sequences, LimitLengthsToTheSteps) {
  const Tensor data = Tensor::Of({2, 3}, {1, 2, 3, 4, 5, 6}, DType::kInt64);
  const Tensor lengths = Tensor::Of({3}, {-7, 1e30, NAN});
  const auto run = [&](const char* op) {
    return RunOp(op, {data, lengths}, {{"use_sequence_length", "1"}}).elements();
  };
  EXPECT_THAT(run("SequenceLast"), ElementsAre(1, 5, 3));
  EXPECT_THAT(run("SequenceReverse"), ElementsAre(1, 5, 3, 4, 2, 6));
  EXPECT_THAT(run("SequenceMask"), ElementsAre(0, 2, 0, 0, 5, 0));
}

TEST(Attention, RefusesProjectionsThatDoNotSplit) {
  EXPECT_THAT(
      ErrorOf([] {
        RunOp("_contrib_interleaved_matmul_selfatt_qk", {Filled({2, 1, 9}, 0)}, {{"heads", "2"}});
      }),
      HasSubstr("a multiple of 6"));
}

Tensor CtcScores() {
  std::vector<double> scores(18);
  for (int i = 0; i < 18; ++i) scores[i] = i * 7 % 11 / 5.0 - 1;
  return Tensor::Of({3, 2, 3}, scores);
}

TEST(CtcLoss, GivesTheLossAndItsGradient) {
  Net net;
  const Net::Entry ctc = net.Op("CTCLoss", {net.Input("data", CtcScores()),
                                            net.Input("label", Tensor::Of({2, 2}, {1, 1, 2, 0}))});
  const std::vector<Tensor> results = net.Output(ctc).Output(ctc[1]).Run();
  EXPECT_TRUE(IsClose(results[0], Tensor::Of({2}, {3.014979, 1.191752}), 0, 1e-5));
  EXPECT_TRUE(
      IsClose(results[1],
              Tensor::Of({3, 2, 3}, {0.145406, -0.410351, 0.264946, -0.277389, 0.272118, 0.005271,
                                     -0.394389, 0.272118, 0.122271, -0.141582, 0.272118, -0.130537,
                                     0.305675, -0.862651, 0.556976, 0.141562, 0.137349, -0.27891}),
              0, 1e-5));
}

TEST(CtcLoss, IsZeroForLabelsThatDoNotFit) {
  const Tensor loss = RunOp(
      "CTCLoss",
      {CtcScores(), Tensor::Of({2, 2}, {0, 0, 1, 0}), Filled({2}, 2), Tensor::Of({2}, {2, 1})},
      {{"use_data_lengths", "1"}, {"use_label_lengths", "1"}, {"blank_label", "last"}});
  EXPECT_TRUE(IsClose(loss, Tensor::Of({2}, {0, 1.961888}), 0, 1e-5));
}

TEST(CtcLoss, RefusesAnUnknownClass) {
  EXPECT_THAT(ErrorOf([] {
                RunOp("CTCLoss", {CtcScores(), Filled({2, 1}, 3)});
              }),
              HasSubstr("a label is 3, but must be from 0 to 2"));
}

TEST(Softmax, LimitsLengthsToTheAxis) {
  EXPECT_EQ(RunOp("softmax", {Filled({3, 2}, 5), Tensor::Of({3}, {-1, 1, 9}, DType::kInt64)},
                  {{"use_length", "1"}}),
            Tensor::Of({3, 2}, {0, 0, 1, 0, 0.5, 0.5}));
}

TEST(Softmax, WorksBehindAConvolution) {
  for (const AttrDict& attrs : {AttrDict{{"axis", "1"}}, AttrDict{{"axis", "-1"}}, AttrDict{}}) {
    Net net;
    const Net::Entry x = net.Op("Convolution",
                                {net.Input("data", Tensor::Random({2, 3, 5, 9}, 1)),
                                 net.Weight(Tensor::Random({8, 3, 1, 1}, 2))},
                                {{"kernel", "(1,1)"}, {"num_filter", "8"}, {"no_bias", "1"}});
    net.Output(attrs.empty()
                   ? net.Op("SoftmaxOutput", {x, net.Variable("label")}, {{"multi_output", "1"}})
                   : net.Op("softmax", {x}, attrs));
    EXPECT_TRUE(IsCloseToScale(net.Run()[0], net.Run(Mode::kPortable)[0], 1e-5));
  }
}

TEST(LossHeads, NeedNoLabel) {
  for (const Mode mode : {Mode::kOptimized, Mode::kPortable}) {
    for (const DType dtype : {DType::kFloat32, DType::kFloat16, DType::kFloat64}) {
      for (const char* op : {"SoftmaxOutput", "WarpCTC", "LogisticRegressionOutput"}) {
        Net net;
        const Net::Entry x = net.Input("data", Tensor::Of({1, 2}, {0, 0}, dtype));
        net.Output(net.Op(op, {x, net.Variable("label")}));
        EXPECT_EQ(net.Run(mode)[0], Tensor::Of({1, 2}, {0.5, 0.5}, dtype)) << op;
      }
    }
  }
}

TEST(LossHeads, CheckOnlyTheShapeOfALabel) {
  const auto run = [](const Shape& label) {
    return ErrorOf([&] {
      RunOp("SoftmaxOutput", {Filled({2, 3}, 0),
                              Tensor::Of(label, std::vector<double>(label.size()), DType::kInt32)});
    });
  };
  EXPECT_EQ(run({2}), "no error");
  EXPECT_EQ(run({2, 3}), "no error");
  EXPECT_THAT(run({2, 1}), HasSubstr("the label has shape (2,1), but data of shape (2,3) needs"));
}

TEST(Identities, NeedNoAuxiliaryState) {
  Net net;
  const Tensor data = Tensor::Random({2, 3}, 1);
  const Net::Entry x = net.Op("_CrossDeviceCopy", {net.Input("data", data)});
  net.Output(net.Op("IdentityAttachKLSparseReg", {x, net.Variable("average")}, {{"penalty", "1"}}));
  EXPECT_EQ(net.Run()[0], data);
}

std::pair<double, double> MeanAndDeviation(const std::vector<double>& draws) {
  double sum = 0;
  double squares = 0;
  for (const double x : draws) {
    sum += x;
    squares += x * x;
  }
  const auto count = static_cast<double>(draws.size());
  return {sum / count, std::sqrt(squares / count - sum * sum / count / count)};
}

TEST(Samplers, FollowTheirDistributions) {
  MXRandomSeed(1);
  const Tensor like = Filled({40000}, 0);
  const auto uniform = RunOp("_random_uniform_like", {like}, {{"low", "-1"}, {"high", "5"}});
  EXPECT_THAT(uniform.elements(), Each(AllOf(Ge(-1), Lt(5))));
  EXPECT_THAT(MeanAndDeviation(uniform.elements()),
              testing::Pair(DoubleNear(2, 0.05), DoubleNear(std::sqrt(3), 0.05)));
  const auto normal = RunOp("_random_normal_like", {like}, {{"loc", "3"}, {"scale", "2"}});
  EXPECT_THAT(MeanAndDeviation(normal.elements()),
              testing::Pair(DoubleNear(3, 0.05), DoubleNear(2, 0.05)));
}

TEST(Samplers, RepeatWithTheSeedOnAnyNumberOfThreads) {
  Net net;
  const Net::Entry noise = net.Op("normal", {}, {{"shape", "(0, 5000)"}, {"ctx", "cpu(0)"}});
  net.Output(net.Op("elemwise_add", {net.Input("data", Filled({2, 5000}, 0)), noise}));
  Predictor predictor = net.MakePredictor();
  MXRandomSeed(7);
  const Tensor first = Forward(predictor)[0];
  EXPECT_FALSE(Forward(predictor)[0] == first);
  MXRandomSeed(8);
  EXPECT_FALSE(Forward(predictor)[0] == first);
  MXRandomSeed(7);
  SetThreadLimit(1);
  EXPECT_TRUE(Forward(predictor)[0] == first);
  SetThreadLimit(0);
}

TEST(Samplers, TakeParametersFromTensors) {
  const Tensor means = Tensor::Of({2}, {1, 2});
  EXPECT_EQ(
      RunOp("_sample_normal", {means, Filled({2}, 0)}, {{"shape", "2"}, {"dtype", "float64"}}),
      Tensor::Of({2, 2}, {1, 1, 2, 2}, DType::kFloat64));
  EXPECT_EQ(RunOp("_npi_normal", {means}, {{"loc", "None"}, {"scale", "0"}, {"size", "(2, 2)"}}),
            Tensor::Of({2, 2}, {1, 2, 1, 2}));
  EXPECT_EQ(
      RunOp("_npi_uniform_n", {means, means}, {{"low", "None"}, {"high", "None"}, {"size", "1"}}),
      Tensor::Of({1, 2}, {1, 2}));
  EXPECT_THAT(ErrorOf([] {
                RunOp("_npi_normal", {Filled({1}, -1)}, {{"loc", "0"}, {"scale", "None"}});
              }),
              HasSubstr("'scale' is -1"));
}

TEST(Dropout, CanAlwaysDrop) {
  MXRandomSeed(1);
  const std::vector<double> y =
      RunOp("Dropout", {Filled({10000, 2}, 3)}, {{"mode", "always"}, {"p", "0.25"}, {"axes", "1"}})
          .elements();
  EXPECT_THAT(y, Each(AnyOf(0, 4)));
  EXPECT_NEAR(MeanAndDeviation(y).first, 3, 0.1);
  for (size_t i = 0; i < y.size(); i += 2) ASSERT_EQ(y[i], y[i + 1]);
}

}  // namespace
}  // namespace opreg::test
