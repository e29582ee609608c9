// Integers where MXNet gives no exact answer to compare with, because it rounds or traps.
#include <gmock/gmock.h>

#include "base/elements.h"
#include "support/net.h"

namespace opreg::test {
namespace {

using enum DType;

constexpr int64_t kHuge = (int64_t{1} << 62) + 1;

Tensor Integers(const std::vector<int64_t>& elements, DType dtype = kInt64) {
  Tensor tensor{{std::ssize(elements)}, dtype, std::string(elements.size() * WidthOf(dtype), '\0')};
  ConvertElements(elements.data(), kInt64, tensor.bytes.data(), dtype, std::ssize(elements));
  return tensor;
}

TEST(Integers, DivisionNeverTraps) {
  for (const auto& [dtype, lowest] :
       {std::pair<DType, int64_t>(kInt64, INT64_MIN), {kInt32, INT32_MIN}, {kInt8, INT8_MIN}}) {
    const Tensor a = Integers({lowest, 7, 0, -7, 7}, dtype);
    const Tensor b = Integers({-1, 0, 0, 2, -2}, dtype);
    EXPECT_EQ(RunOp("elemwise_div", {a, b}), Integers({lowest, 0, 0, -3, -3}, dtype));
    EXPECT_EQ(RunOp("_mod", {a, b}), Integers({0, 0, 0, 1, -1}, dtype));
  }
  EXPECT_EQ(RunOp("reciprocal", {Integers({0, 1, -1, 2})}), Integers({0, 1, -1, 0}));
}

TEST(Integers, RemaindersKeepEveryDigit) {
  EXPECT_EQ(RunOp("_mod_scalar", {Integers({kHuge, -kHuge})}, {{"scalar", "10"}}),
            Integers({5, 5}));
  EXPECT_EQ(RunOp("_rdiv_scalar", {Integers({3}, kInt32)}, {{"scalar", "2147483647"}}),
            Integers({715827882}, kInt32));
}

TEST(Integers, PowersWrap) {
  EXPECT_EQ(RunOp("_power", {Integers({3, 3, 0, -1, -1, 2, 0}),
                             Integers({39, 41, 0, INT64_MIN, -3, -1, -1})}),
            Integers({4052555153018976267, -420491770248316829, 1, 1, -1, 0, 0}));
  EXPECT_EQ(RunOp("_power_scalar", {Integers({7}, kUint8)}, {{"scalar", "20"}}),
            Integers({225}, kUint8));
  EXPECT_EQ(RunOp("square", {Integers({46341, 4097}, kInt32)}),
            Integers({-2147479015, 16785409}, kInt32));
}

TEST(Integers, AreTheirOwnRoundings) {
  const Tensor x = Integers({kHuge, -kHuge, INT64_MIN});
  for (const char* op : {"floor", "ceil", "trunc", "fix", "round", "rint", "_npi_floor"}) {
    EXPECT_EQ(RunOp(op, {x}), x) << op;
  }
  EXPECT_EQ(RunOp("abs", {x}), Integers({kHuge, kHuge, INT64_MIN}));
  EXPECT_EQ(RunOp("norm", {Integers({-kHuge, 2})}, {{"ord", "1"}}), Integers({kHuge + 2}));
}

TEST(Integers, TheLowestIsTheSmallest) {
  EXPECT_EQ(RunOp("_npi_argmin", {Integers({-1, INT64_MIN, INT64_MAX})}), Integers({1}));
  EXPECT_EQ(RunOp("max", {Integers({INT64_MIN, INT64_MIN})}), Integers({INT64_MIN}));
}

TEST(Integers, CompareAcrossDtypes) {
  EXPECT_EQ(RunOp("_npi_greater", {Integers({200}, kUint8), Integers({-56}, kInt8)}),
            Integers({1}, kBool));
  EXPECT_EQ(RunOp("_npi_equal", {Integers({(int64_t{1} << 32) + 5, 5}), Integers({5}, kInt32)}),
            Integers({0, 1}, kBool));
  EXPECT_EQ(RunOp("_npi_less_scalar", {Integers({2, 3})}, {{"scalar", "2.5"}, {"is_int", "0"}}),
            Integers({1, 0}, kBool));
  EXPECT_EQ(RunOp("_npi_add", {Integers({kHuge}), Integers({1}, kBool)}), Integers({kHuge + 1}));
}

TEST(Integers, AMeanIsTrueIfItsCountDoesNotFitTheDtype) {
  EXPECT_EQ(RunOp("mean", {Integers(std::vector<int64_t>(256, 200), kUint8)}),
            Integers({200}, kUint8));
}

TEST(Integers, RangesAndProductsKeepEveryDigit) {
  EXPECT_EQ(RunOp("_contrib_arange_like", {Integers({0, 0})}, {{"start", Str(kHuge - 1)}}),
            Integers({kHuge - 1, kHuge}));
  EXPECT_EQ(RunOp("dot", {Integers({kHuge, 1}), Integers({4, 3})}), Integers({7}));
  const Tensor three = Tensor::Of({1, 1}, {3}, kInt32);
  EXPECT_EQ(RunOp("_linalg_gemm2", {three, three}, {{"alpha", "0.5"}}),
            Tensor::Of({1, 1}, {4}, kInt32));
  EXPECT_EQ(RunOp("_contrib_div_sqrt_dim", {Integers({kHuge, 3, -3, 0, 4})}),
            Integers({kHuge / 2, 1, -1, 0, 2}));
}

TEST(Integers, FoldedWeightsAreExactToo) {
  Net net;
  const auto product = net.Op("elemwise_mul", {net.Weight(Integers({123456789}, kInt32)),
                                               net.Weight(Integers({1103515245}, kInt32))});
  net.Output(net.Op("elemwise_add", {product, net.Input("data", Integers({0}, kInt32))}));
  EXPECT_EQ(net.Run().at(0), Integers({231782385}, kInt32));
}

}  // namespace
}  // namespace opreg::test
