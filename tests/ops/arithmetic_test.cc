// Reductions, ordering, elementwise functions and casts: what the conformance cases do not reach.
#include <gtest/gtest.h>

#include <cmath>
#include <limits>

#include "support/net.h"
#include "support/samples.h"

namespace opreg::test {
namespace {

TEST(Reduce, MatchesPlainLoopsOverEverySetOfAxes) {
  const Shape shape = {3, 11, 2, 150};  // More than one tile wide.
  const Tensor x = Tensor::Random(shape, 1);
  const std::vector<double> elements = x.elements();
  for (unsigned set = 1; set < 16; ++set) {
    std::vector<int64_t> axes;
    Shape kept = shape;
    for (int axis = 0; axis < 4; ++axis) {
      if ((set >> axis & 1U) == 0) continue;
      axes.push_back(axis);
      kept[axis] = 1;
    }
    std::vector<double> sums(kept.size());
    for (int64_t i = 0; i < shape.size(); ++i) {
      int64_t at = 0;
      for (int axis = 0; axis < 4; ++axis)
        at = at * kept[axis] + i / shape.size(axis + 1, 4) % kept[axis];
      sums[at] += elements[i];
    }
    EXPECT_TRUE(IsClose(RunOp("sum", {x}, {{"axis", Str(axes)}, {"keepdims", "1"}}),
                        Tensor::Of(kept, sums), 1e-6, 1e-9))
        << Str(axes);
  }
}

TEST(Reduce, DoesNotLoseSmallTerms) {
  std::vector<double> elements(1001, 1);
  elements[0] = 1e8;
  EXPECT_EQ(RunOp("sum", {Tensor::Of({1001}, elements)}), Tensor::Of({1}, {100001000}));
  const Tensor far_from_zero = Tensor::Of({2}, {1e7 - 1, 1e7 + 1});
  EXPECT_EQ(RunOp("_npi_var", {far_from_zero}), Tensor::Of({1}, {1}));
  EXPECT_TRUE(
      IsClose(RunOp("norm", {Tensor::Of({2}, {3e30, 4e30})}), Tensor::Of({1}, {5e30}), 1e-6, 0));
}

TEST(Reduce, NanWins) {
  const Tensor x = Tensor::Of({4}, {1, kNan, 3, kNan});
  for (const char* op : {"max", "min"}) EXPECT_TRUE(std::isnan(RunOp(op, {x}).elements().at(0)));
  for (const char* op : {"argmax", "argmin"}) EXPECT_EQ(RunOp(op, {x}), Tensor::Of({1}, {1}));
}

TEST(Reduce, SearchesAndAddsAcrossWideRows) {
  constexpr int64_t kWidth = 150;
  const Tensor x = Tensor::Random({2, 2, kWidth}, 2);
  std::vector<double> running = x.elements();
  std::vector<double> winners;
  for (const int64_t start : {int64_t{0}, 2 * kWidth}) {
    for (int64_t i = start; i < start + kWidth; ++i) {
      winners.push_back(running[i + kWidth] > running[i] ? 1 : 0);
      running[i + kWidth] += running[i];
    }
  }
  EXPECT_EQ(RunOp("argmax_channel", {x}), Tensor::Of({2, kWidth}, winners));
  EXPECT_EQ(RunOp("cumsum", {x}, {{"axis", "-2"}}), Tensor::Of(x.shape, running));
}

TEST(Reduce, AllAndAnyGiveBool) {
  const Tensor x = Tensor::Of({3, 2}, {0, 0, -1, 1, 0, 0.5});
  EXPECT_EQ(RunOp("_np_all", {x}, {{"axis", "1"}}), Tensor::Of({3}, {0, 1, 0}, DType::kBool));
  EXPECT_EQ(RunOp("_np_any", {x}, {{"axis", "1"}}), Tensor::Of({3}, {0, 1, 1}, DType::kBool));
  EXPECT_EQ(RunOp("_np_any", {Tensor::Of({1, 2, 1, 2}, {0, 0, 0, 3})}, {{"axis", "(2,3)"}}),
            Tensor::Of({1, 2}, {0, 1}, DType::kBool));
}

TEST(Sort, IsStableAndPutsNanAboveEverything) {
  const Tensor x = Tensor::Of({7}, {0.0, kNan, -0.0, kInf, -2, -kInf, 0.0});
  EXPECT_EQ(RunOp("argsort", {x}), Tensor::Of({7}, {5, 4, 0, 2, 6, 3, 1}));
  EXPECT_EQ(RunOp("topk", {x}, {{"k", "4"}}), Tensor::Of({4}, {1, 3, 0, 2}));
}

TEST(Sort, TellsLargeIntegersApart) {
  Tensor x = Tensor::Of({3}, {0x1p60, 0x1p60, -1}, DType::kInt64);
  x.bytes[0] = 1;
  EXPECT_EQ(RunOp("argsort", {x}, {{"dtype", "int64"}}), Tensor::Of({3}, {2, 1, 0}, DType::kInt64));
}

TEST(Functions, ErfinvIsAccurateInFloat64) {
  const auto of = [](const std::vector<double>& elements) {
    return Tensor::Of({std::ssize(elements)}, elements, DType::kFloat64);
  };
  EXPECT_TRUE(IsClose(
      RunOp("erfinv", {of({0, 1e-20, -0.5, 1 - 0x1p-53, 1, -1, 2})}),
      of({0, 8.86226925452758e-21, -0.4769362762044699, 5.863584748755168, kInf, -kInf, kNan}),
      1e-14, 0));
}

TEST(Functions, NumpyPredicatesGiveBool) {
  const Tensor x = Tensor::Of({5}, {0, 2, kNan, kInf, -kInf});
  const std::vector<std::pair<std::string, std::vector<double>>> answers = {
      {"_npi_logical_not", {1, 0, 0, 0, 0}}, {"_npi_isnan", {0, 0, 1, 0, 0}},
      {"_npi_isinf", {0, 0, 0, 1, 1}},       {"_npi_isposinf", {0, 0, 0, 1, 0}},
      {"_npi_isneginf", {0, 0, 0, 0, 1}},    {"_npi_isfinite", {1, 1, 0, 0, 0}}};
  for (const auto& [op, answer] : answers)
    EXPECT_EQ(RunOp(op, {x}), Tensor::Of({5}, answer, DType::kBool)) << op;
}

TEST(MixedPrecision, CastLeavesIntegersAndFloat64Alone) {
  for (const DType dtype : {DType::kInt32, DType::kInt64, DType::kFloat64}) {
    const Tensor index = Tensor::Of({1}, {30001}, dtype);  // More digits than float16 has.
    EXPECT_EQ(RunOp("amp_cast", {index}, {{"dtype", "float16"}}), index);
  }
}

TEST(MixedPrecision, MulticastLeavesIntegersAndFloat64Alone) {
  using enum DType;
  const auto cast = [](const std::vector<DType>& dtypes, bool narrow) {
    Net net;
    std::vector<Net::Entry> inputs;
    inputs.reserve(dtypes.size());
    for (const DType dtype : dtypes) {
      inputs.push_back(net.Input(Str("x", inputs.size()), Counting({2}, dtype)));
    }
    const auto outputs =
        net.Op("amp_multicast", inputs,
               {{"num_outputs", Str(inputs.size())}, {"cast_narrow", Str(narrow)}});
    for (int i = 0; i < std::ssize(inputs); ++i) net.Output(outputs[i]);
    return net.Run();
  };
  const auto of = [](DType dtype) { return Counting({2}, dtype); };
  EXPECT_EQ(cast({kInt32, kFloat32, kFloat16}, false),
            (std::vector{of(kInt32), of(kFloat32), of(kFloat32)}));
  EXPECT_EQ(cast({kInt32, kFloat32, kFloat16}, true),
            (std::vector{of(kInt32), of(kFloat16), of(kFloat16)}));
  EXPECT_EQ(cast({kFloat16, kFloat64}, false), (std::vector{of(kFloat16), of(kFloat64)}));
}

TEST(Standardize, GivesEachChannelOfEachGroupItsOwnCoefficients) {
  const Tensor gamma = Tensor::Of({4}, {1, 2, 3, 4});
  const Tensor beta = Tensor::Of({4}, {10, 20, 30, 40});
  const AttrDict attrs = {{"num_groups", "2"}, {"eps", "0"}};
  EXPECT_EQ(RunOp("GroupNorm", {Counting({2, 4, 1}), gamma, beta}, attrs),
            Tensor::Of({2, 4, 1}, {9, 22, 27, 44, 9, 22, 27, 44}));
  EXPECT_EQ(
      RunOp("GroupNorm", {Tensor::Of({1, 4, 2}, {0, 2, 2, 0, 5, 5, 9, 9}), gamma, beta}, attrs),
      Tensor::Of({1, 4, 2}, {9, 11, 22, 18, 27, 27, 44, 44}));
}

TEST(NumpyTypes, ArePromotedAsInMxnet) {
  using enum DType;
  const auto of = [](double element, DType dtype) { return Tensor::Of({1}, {element}, dtype); };
  EXPECT_EQ(RunOp("_npi_add", {of(2, kInt64), of(0.5, kFloat16)}), of(2.5, kFloat16));
  EXPECT_EQ(RunOp("_npi_add", {of(1, kBool), of(1, kBool)}), of(1, kBool));
  EXPECT_EQ(RunOp("_npi_multiply", {of(200, kUint8), of(2, kInt32)}), of(400, kInt32));
  EXPECT_EQ(RunOp("_npi_true_divide", {of(1, kInt32), of(2, kInt32)}), of(0.5, kFloat32));
  EXPECT_EQ(RunOp("_npi_true_divide_scalar", {of(64, kUint8)}, {{"scalar", "256"}}),
            of(0.25, kFloat32));
  EXPECT_EQ(RunOp("_npi_add_scalar", {of(1, kInt32)}, {{"scalar", "0.5"}, {"is_int", "0"}}),
            of(1.5, kFloat64));
  EXPECT_EQ(RunOp("_npi_equal_scalar", {of(0.1, kFloat32)}, {{"scalar", "0.1"}, {"is_int", "0"}}),
            of(1, kBool));
  EXPECT_EQ(RunOp("_np_sum", {Tensor::Of({2}, {1, 1}, kBool)}), of(2, kInt64));
  EXPECT_EQ(RunOp("_npi_mean", {Tensor::Of({2}, {1, 2}, kInt32)}), of(1.5, kFloat32));
  EXPECT_EQ(RunOp("_np_cumsum", {Tensor::Of({2}, {1.5, 1.5})}, {{"dtype", "int32"}}),
            Tensor::Of({2}, {1, 2}, kInt32));
}

}  // namespace
}  // namespace opreg::test
