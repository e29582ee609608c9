// What the operator cases leave out of products and factorisations. Inexact values are MXNet's.
#include <gmock/gmock.h>

#include <cmath>
#include <numeric>

#include "support/net.h"
#include "support/samples.h"

namespace opreg::test {
namespace {

using testing::HasSubstr;

// In NumPy mode.
std::vector<Tensor> RunAll(const std::string& op, const std::vector<Tensor>& operands,
                           const AttrDict& attrs = {}, int outputs = 1) {
  Net net;
  net.numpy_shapes = true;
  std::vector<Net::Entry> inputs;
  inputs.reserve(operands.size());
  for (const Tensor& operand : operands) {
    inputs.push_back(net.Input("x" + std::to_string(inputs.size()), operand));
  }
  const Net::Entry node = net.Op(op, inputs, attrs);
  for (int i = 0; i < outputs; ++i) net.Output(node[i]);
  return net.Run();
}

Tensor Einsum(const std::string& subscripts, const std::vector<Tensor>& operands) {
  return RunAll("_npi_einsum", operands,
                {{"subscripts", subscripts}, {"num_args", std::to_string(operands.size())}})[0];
}

std::string Refusal(const std::string& op, const std::vector<Tensor>& operands,
                    const AttrDict& attrs = {}) {
  return ErrorOf([&] { RunAll(op, operands, attrs); });
}

TEST(Products, SpanSeveralPanelsAndTiles) {
  const Tensor a = Tensor::Random({19, 100}, 1);
  const Tensor b = Tensor::Random({70, 19}, 2);
  const std::vector<double> x = a.elements();
  const std::vector<double> y = b.elements();
  std::vector<double> sums(7000);
  for (size_t i = 0; i < sums.size(); ++i) {
    for (size_t k = 0; k < 19; ++k) sums[i] += x[k * 100 + i / 70] * y[i % 70 * 19 + k];
  }
  const AttrDict attrs = {{"transpose_a", "1"}, {"transpose_b", "1"}};
  EXPECT_TRUE(IsCloseToScale(RunOp("dot", {a, b}, attrs, Mode::kPortable),
                             Tensor::Of({100, 70}, sums), 1e-6));
}

TEST(Products, KeepTheirDtype) {
  for (const DType dtype : {DType::kFloat64, DType::kFloat16, DType::kInt32}) {
    EXPECT_EQ(RunOp("dot", {Counting({2, 2}, dtype), Counting({2}, dtype)}),
              Tensor::Of({2}, {1, 3}, dtype));
  }
}

TEST(Products, OverAnEmptyAxisAreZero) {
  EXPECT_EQ(RunAll("_npi_matmul", {Counting({2, 0}), Counting({0, 1})})[0],
            Tensor::Of({2, 1}, {0, 0}));
}

TEST(Products, TakeRowsAlongAnyAxis) {
  EXPECT_EQ(RunOp("_linalg_gemm2", {Counting({2, 2, 1}), Counting({1, 2, 2})}, {{"axis", "0"}}),
            Tensor::Of({2, 2, 2}, {0, 0, 2, 3, 0, 2, 6, 9}));
}

TEST(Products, PairAnyAxes) {
  EXPECT_EQ(RunAll("_npi_tensordot", {Counting({2, 2}), Counting({2, 2})},
                   {{"a_axes_summed", "(0,1)"}, {"b_axes_summed", "(-1,0)"}})[0],
            Tensor::Of({}, {13}));
}

TEST(Products, GemmIgnoresCIfBetaIsZero) {
  const Tensor three = Tensor::Of({1, 1}, {3});
  EXPECT_EQ(RunOp("_linalg_gemm", {three, three, Tensor::Of({1, 1}, {NAN})}, {{"beta", "0"}}),
            Tensor::Of({1, 1}, {9}));
}

TEST(Products, RefuseOperandsThatDoNotFit) {
  EXPECT_THAT(Refusal("dot", {Counting({2, 3}), Counting({4, 5})}),
              HasSubstr("axis 1 of (2,3) and axis 0 of (4,5) must have the same extent"));
  EXPECT_THAT(Refusal("batch_dot", {Counting({1, 2, 2}), Counting({3, 2, 2})}),
              HasSubstr("same extent"));
  EXPECT_THAT(Refusal("_npi_matmul", {Counting({2, 1}), Counting({3, 2})}),
              HasSubstr("same extent"));
  EXPECT_THAT(Refusal("batch_dot", {Counting({2, 2}), Counting({2, 2})}),
              HasSubstr("at least 3 axes"));
}

TEST(Einsum, ReadsDiagonalsAndSums) {
  EXPECT_EQ(Einsum("ii->i", {Counting({3, 3})}), Tensor::Of({3}, {0, 4, 8}));
  EXPECT_EQ(Einsum("ii", {Counting({3, 3})}), Tensor::Of({}, {12}));
  EXPECT_EQ(Einsum("ij,kl->k", {Counting({2, 2}), Counting({2, 3})}), Tensor::Of({2}, {18, 72}));
}

TEST(Einsum, SortsAnImplicitOutputAndBroadcasts) {
  EXPECT_EQ(Einsum("ba", {Counting({2, 2})}), Tensor::Of({2, 2}, {0, 2, 1, 3}));
  EXPECT_EQ(Einsum("...i, ...i", {Counting({2, 1, 2}), Counting({2, 2})}),
            Tensor::Of({2, 2}, {1, 3, 3, 13}));
}

// From left to right, this would need 64 GB.
TEST(Einsum, ContractsTheCheapestPairFirst) {
  const Tensor ones = Tensor::Of({1 << 17}, std::vector<double>(1 << 17, 1));
  EXPECT_EQ(Einsum("i,j,i,j->", {ones, ones, ones, ones}), Tensor::Of({}, {0x1p34}));
}

TEST(Einsum, RefusesBadSubscripts) {
  const auto refusal = [](const char* text) {
    return ErrorOf([&] { Einsum(text, {Counting({2, 2})}); });
  };
  EXPECT_THAT(refusal("i1"), HasSubstr("only letters"));
  EXPECT_THAT(refusal("ij,jk"), HasSubstr("not for 1 operands"));
  EXPECT_THAT(refusal("ijk"), HasSubstr("do not fit shape (2,2)"));
  EXPECT_THAT(refusal("ij->ii"), HasSubstr("repeated or in no operand"));
  EXPECT_THAT(refusal("i...->i"), HasSubstr("needs a '...'"));
}

TEST(Factorizations, LqHasTheSignsOfLapack) {
  const auto results = RunAll("_linalg_gelqf", {Tensor::Of({2, 3}, {1, 2, 3, 4, 5, 6})}, {}, 2);
  EXPECT_TRUE(IsCloseToScale(
      results[0],
      Tensor::Of({2, 3}, {-0.267261, -0.534522, -0.801784, 0.872872, 0.218218, -0.436436}), 1e-5));
  EXPECT_TRUE(
      IsCloseToScale(results[1], Tensor::Of({2, 2}, {-3.741657, 0, -8.552359, 1.963961}), 1e-5));
}

TEST(Factorizations, EigenvectorsComeFromTheLowerTriangle) {
  const auto results =
      RunAll("_linalg_syevd", {Tensor::Of({3, 3}, {4, 9, 9, 1, 3, 9, -2, 0.5, 1})}, {}, 2);
  EXPECT_TRUE(IsCloseToScale(results[0],
                             Tensor::Of({3, 3}, {0.461147, -0.271631, 0.844725, -0.158142, 0.911591,
                                                 0.379464, 0.873117, 0.308575, -0.377422}),
                             1e-5));
  EXPECT_TRUE(IsCloseToScale(results[1], Tensor::Of({3}, {-0.25261, 3.034654, 5.217956}), 1e-5));
}

TEST(Factorizations, EndOnNan) {
  EXPECT_TRUE(std::isnan(
      RunAll("_linalg_syevd", {Tensor::Of({2, 2}, {1, 0, NAN, 1})}, {}, 2)[1].elements()[0]));
}

TEST(Factorizations, TakeUpperTriangles) {
  const AttrDict upper = {{"lower", "False"}};
  EXPECT_EQ(RunOp("_linalg_potrf", {Tensor::Of({2, 2}, {4, 2, 99, 10})}, upper),
            Tensor::Of({2, 2}, {2, 1, 0, 3}));
  EXPECT_EQ(
      RunOp("_linalg_trsm", {Tensor::Of({2, 2}, {2, 1, 99, 4}), Tensor::Of({2, 1}, {4, 8})}, upper),
      Tensor::Of({2, 1}, {1, 2}));
}

TEST(Factorizations, RefuseUnsuitableMatrices) {
  const Tensor singular = Tensor::Of({2, 2}, {1, 2, 2, 4});
  EXPECT_THAT(Refusal("_linalg_inverse", {singular}), HasSubstr("singular"));
  EXPECT_THAT(Refusal("_linalg_potrf", {singular}), HasSubstr("not positive definite"));
  EXPECT_THAT(Refusal("_linalg_det", {Counting({2, 3})}), HasSubstr("must be square"));
  EXPECT_EQ(RunOp("_linalg_det", {singular}).elements()[0], 0);
}

TEST(Triangles, LieOffTheMainDiagonal) {
  const Tensor list = Tensor::Of({6}, {1, 2, 6, 3, 7, 11}, DType::kInt8);
  EXPECT_EQ(RunOp("_linalg_extracttrian", {Counting({4, 4}, DType::kInt8)}, {{"offset", "1"}}),
            list);
  EXPECT_EQ(RunOp("_linalg_maketrian", {Tensor::Of({3}, {1, 2, 3})}, {{"offset", "-1"}}),
            Tensor::Of({3, 3}, {0, 0, 0, 1, 0, 0, 2, 3, 0}));
  EXPECT_THAT(Refusal("_linalg_maketrian", {Counting({4})}), HasSubstr("do not make a triangle"));
  EXPECT_THAT(Refusal("_linalg_extractdiag", {Counting({2, 2})}, {{"offset", "-2"}}),
              HasSubstr("no diagonal -2"));
}

TEST(NumpyPad, MirrorsAgainAndTakesExtremes) {
  const auto pad = [](const Tensor& x, const char* mode, const char* width) {
    return RunAll("_npi_pad", {x}, {{"mode", mode}, {"pad_width", width}})[0].elements();
  };
  using testing::ElementsAre;
  EXPECT_THAT(pad(Counting({3}), "reflect", "((4, 1),)"), ElementsAre(0, 1, 2, 1, 0, 1, 2, 1));
  EXPECT_THAT(pad(Counting({2}), "symmetric", "((1, 3),)"), ElementsAre(0, 0, 1, 1, 0, 0));
  EXPECT_THAT(pad(Counting({2, 2}), "maximum", "((1, 0), (1, 0))"),
              ElementsAre(3, 2, 3, 1, 0, 1, 3, 2, 3));
}

TEST(Products, ADeepOneSumsEveryTermOnce) {
  constexpr int kDepth = 1100;  // Two slabs and a part of one.
  std::vector<double> a;
  std::vector<double> b;
  std::vector<double> sums(9);
  for (int k = 0; k < kDepth; ++k) {
    for (int i = 0; i < 3; ++i) {
      a.push_back((k + i) % 7);
      b.push_back((k * (i + 1)) % 11);
    }
    for (int i = 0; i < 9; ++i) sums[i] += a[3 * k + i / 3] * b[3 * k + i % 3];
  }
  EXPECT_EQ(RunOp("dot", {Tensor::Of({kDepth, 3}, a), Tensor::Of({kDepth, 3}, b)},
                  {{"transpose_a", "1"}}),
            Tensor::Of({3, 3}, sums));
}

}  // namespace
}  // namespace opreg::test
