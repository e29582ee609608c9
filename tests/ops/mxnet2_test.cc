// What the cases in data/ops/mxnet2 leave out, mostly because MXNet 2.0.0b1 cannot export it.
#include <gmock/gmock.h>

#include <array>

#include "capi/predictor.h"
#include "support/net.h"
#include "support/samples.h"

namespace opreg::test {
namespace {

using testing::HasSubstr;

// Output 0 of one node, in a file of that version.
Tensor RunInVersion(int version, const std::string& op, const std::vector<Tensor>& inputs,
                    const AttrDict& attrs = {}) {
  Net net;
  net.numpy_shapes = true;
  net.version = version;
  std::vector<Net::Entry> entries;
  entries.reserve(inputs.size());
  for (const Tensor& input : inputs) entries.push_back(net.Input(Str("x", entries.size()), input));
  return net.Output(net.Op(op, entries, attrs)).Run()[0];
}

Tensor Whole(const std::vector<double>& elements) {
  return Tensor::Of({std::ssize(elements)}, elements, DType::kInt32);
}

TEST(Mxnet2, MeansOtherThingsBySomeNames) {
  EXPECT_EQ(RunInVersion(10901, "_npi_sqrt", {Whole({9})}), Whole({3}));
  EXPECT_EQ(RunInVersion(20000, "_npi_sqrt", {Whole({9})}), Tensor::Of({1}, {3}));
  const Tensor chances = Tensor::Of({1, 3}, {0, 1, 0});
  EXPECT_EQ(RunInVersion(10901, "_sample_multinomial", {chances}), Whole({1}));
  EXPECT_EQ(RunInVersion(20000, "_sample_categorical", {chances}), Whole({1}));
  EXPECT_EQ(RunInVersion(20000, "_sample_multinomial", {Filled({1}, 7), chances}),
            Tensor::Of({1, 3}, {0, 7, 0}));
}

TEST(Mxnet2, PoolsAdaptivelyToAnOutputSize) {
  EXPECT_EQ(RunInVersion(20000, "Pooling", {Counting({1, 1, 2, 3})}, {{"output_size", "[1,2]"}}),
            Tensor::Of({1, 1, 1, 2}, {2, 3}));
}

TEST(Pooling, CanStartAWindowAtEachStride) {
  const auto pooled = [](const char* type, int64_t length, int64_t channels = 1) {
    return RunOp("Pooling", {Counting({1, channels, length})},
                 {{"kernel", "3"},
                  {"stride", "2"},
                  {"pad", "(0,0,0)"},
                  {"pool_type", type},
                  {"pooling_convention", "same"}});
  };
  EXPECT_EQ(pooled("max", 7), Tensor::Of({1, 1, 4}, {2, 4, 6, 6}));  // As MXNet 1.9.1 has them.
  EXPECT_EQ(pooled("avg", 7), Tensor::Of({1, 1, 4}, {1, 3, 5, 6}));
  EXPECT_EQ(pooled("max", 1, 20), Counting({1, 20, 1}));
}

TEST(Mxnet2, ScalesBeforeSummingSquares) {
  EXPECT_EQ(RunOp("multi_sum_sq", {Counting({3})}, {{"num_arrays", "1"}, {"scale", "2"}}),
            Filled({1}, 20));
}

TEST(Mxnet2, ShiftsByScalarsAndByTooMuch) {
  const Tensor x = Whole({-9, 3, 40});
  const auto shifted = [&](const char* op, const char* scalar) {
    return RunInVersion(20000, op, {x}, {{"scalar", scalar}});
  };
  EXPECT_EQ(shifted("_npi_bitwise_left_shift_scalar", "2"), Whole({-36, 12, 160}));
  EXPECT_EQ(shifted("_npi_bitwise_right_shift_scalar", "70"), Whole({-1, 0, 0}));
  EXPECT_EQ(shifted("_npi_rbitwise_left_shift_scalar", "1"), Whole({0, 8, 0}));
}

TEST(Mxnet2, AddsExponentialsWithoutOverflow) {
  EXPECT_TRUE(IsClose(RunOp("_npi_logaddexp", {Tensor::Of({3}, {500, -kInf, kInf}),
                                               Tensor::Of({3}, {500, -kInf, kInf})}),
                      Tensor::Of({3}, {500.693147, -kInf, kInf}), 1e-6, 0));
}

TEST(Mxnet2, FillsADiagonal) {
  const auto filled = [](const char* wrap) {
    return RunOp("_npi_fill_diagonal", {Filled({4, 2}, 0)}, {{"val", "[7,8]"}, {"wrap", wrap}});
  };
  EXPECT_EQ(filled("0"), Tensor::Of({4, 2}, {7, 0, 0, 8, 0, 0, 0, 0}));
  EXPECT_EQ(filled("1"), Tensor::Of({4, 2}, {7, 0, 0, 8, 0, 0, 7, 0}));
}

TEST(Mxnet2, PutsCrossProductsAlongAnyAxis) {
  EXPECT_EQ(RunOp("_npi_cross", {Counting({2, 3}), Tensor::Of({2}, {1, 0})}, {{"axisc", "0"}}),
            Tensor::Of({3, 2}, {0, 0, 2, 5, -1, -4}));
}

TEST(Mxnet2, ReshapesByWhatEachRunSays) {
  Net net;
  const auto shape = net.Input("shape", Tensor::Of({2}, {3, -1}));
  net.Output(net.Op("_contrib_dynamic_reshape", {net.Input("data", Counting({2, 3})), shape}));
  Predictor predictor = net.MakePredictor();
  const auto reshaped = [&](std::array<float, 2> codes) {
    predictor.SetInput("shape", codes.data(), codes.size());
    return Forward(predictor)[0];
  };
  EXPECT_EQ(reshaped({3, -1}), Counting({3, 2}));
  EXPECT_EQ(reshaped({-3, 1}), Counting({6, 1}));
  EXPECT_THAT(ErrorOf([&] { reshaped({4, 4}); }), HasSubstr("cannot reshape (2,3) by (4,4)"));
}

TEST(Mxnet2, SaysWhyAnExportedWhileLoopCannotRun) {
  EXPECT_THAT(ErrorOf([] { RunInVersion(20000, "_npx_while_loop", {Filled({1}, 0)}); }),
              HasSubstr("exported it without its attributes"));
}

}  // namespace
}  // namespace opreg::test
