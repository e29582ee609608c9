// Portable kernels that work in tiles or batches, against their definitions, on several of those.
#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "opreg/params.h"
#include "ops/detection/box.h"
#include "support/net.h"

namespace opreg::test {
namespace {

template <typename F>
Tensor Tabulate(const Shape& shape, const F& element, DType dtype = DType::kFloat32) {
  std::vector<double> elements(shape.size());
  for (int64_t i = 0; i < shape.size(); ++i) elements[i] = element(i);
  return Tensor::Of(shape, elements, dtype);
}

int64_t Scrambled(int64_t i) { return (i * i * 31 + i * 17) % 101; }

// Where a tensor that broadcasts to `to` has element i of that.
int64_t BroadcastSource(const Shape& from, const Shape& to, int64_t i) {
  int64_t source = 0;
  for (int axis = 0; axis < to.rank(); ++axis) {
    source = source * from[axis] + i / to.size(axis + 1, to.rank()) % to[axis] % from[axis];
  }
  return source;
}

TEST(ShortRows, BroadcastAlongAnyAxes) {
  const Shape shape = {2, 211, 5, 3};
  for (int axes = 0; axes < 16; ++axes) {
    Shape a = shape;
    Shape b = shape;
    for (int axis = 0; axis < 4; ++axis) {
      if ((axes >> axis & 1) != 0) (axis == 2 ? a : b)[axis] = 1;
    }
    const auto left = [&](int64_t i) { return Scrambled(BroadcastSource(a, shape, i)); };
    const auto right = [&](int64_t i) { return Scrambled(BroadcastSource(b, shape, i)); };
    for (const DType dtype : {DType::kFloat32, DType::kInt32}) {
      EXPECT_EQ(
          RunOp("broadcast_sub", {Tabulate(a, Scrambled, dtype), Tabulate(b, Scrambled, dtype)}),
          Tabulate(
              shape, [&](int64_t i) { return left(i) - right(i); }, dtype));
    }
    EXPECT_EQ(
        RunOp("broadcast_to", {Tabulate(b, Scrambled, DType::kUint8)}, {{"shape", Str(shape)}}),
        Tabulate(shape, right, DType::kUint8));
    const Tensor odd = Tabulate(
        b, [](int64_t i) { return Scrambled(i) % 2; }, DType::kInt8);
    EXPECT_EQ(RunOp("_npi_where", {odd, Tabulate(a, Scrambled), Tabulate(shape, std::negate())}),
              Tabulate(shape, [&](int64_t i) { return right(i) % 2 == 1 ? left(i) : -i; }));
  }
}

TEST(ShortRows, SplitIntoUnequalParts) {
  const Ints starts = {1, 2, 5, 7};
  Net net;
  const Net::Entry parts =
      net.Op("_split_v2", {net.Input("data", Tabulate({333, 7}, std::identity()))},
             {{"indices", "(1,2,5)"}, {"axis", "1"}});
  for (int i = 0; i < 3; ++i) net.Output(parts[i]);
  const std::vector<Tensor> outputs = net.Run();
  for (int part = 0; part < 3; ++part) {
    const int64_t width = starts[part + 1] - starts[part];
    EXPECT_EQ(outputs[part], Tabulate({333, width}, [&](int64_t i) {
                return i / width * 7 + starts[part] + i % width;
              }));
  }
}

TEST(ShortRows, AreTakenAtAnyWidth) {
  for (const int64_t width : {1, 2, 3, 4, 7, 8, 15, 16, 32, 33, 64, 65}) {
    const auto source = [=](int64_t i) {
      const int64_t row = i / width / 300 * 90 + std::min<int64_t>(Scrambled(i / width % 300), 89);
      return Scrambled(row * width + i % width);
    };
    EXPECT_EQ(
        RunOp("take",
              {Tabulate({2, 90, width}, Scrambled, DType::kUint8), Tabulate({300}, Scrambled)},
              {{"axis", "1"}}),
        Tabulate({2, 300, width}, source, DType::kUint8));
  }
}

TEST(ShortRows, HaveTheirFirstLargestElementFound) {
  const std::vector<double> x =
      Tabulate({150, 3}, [](int64_t i) { return Scrambled(i) % 4; }).elements();
  EXPECT_EQ(RunOp("argmax", {Tensor::Of({150, 3}, x)}, {{"axis", "1"}}),
            Tabulate({150}, [&](int64_t i) {
              return std::max_element(x.begin() + 3 * i, x.begin() + 3 * i + 3) - x.begin() - 3 * i;
            }));
}

TEST(Products, OfAVectorAndAWideMatrixSumItsRows) {
  const Tensor expected = Tabulate({2, 1, 1031}, [](int64_t i) {
    int64_t sum = 0;
    for (int64_t k = i / 1031 * 5; k < i / 1031 * 5 + 5; ++k)
      sum += Scrambled(k) * Scrambled(k * 1031 + i % 1031);
    return 3 * sum;
  });
  EXPECT_EQ(
      RunOp("_linalg_gemm2", {Tabulate({2, 1, 5}, Scrambled), Tabulate({2, 5, 1031}, Scrambled)},
            {{"alpha", "3"}}),
      expected);
}

TEST(Topk, OfALongRowIsTheStartOfAStableSort) {
  constexpr int64_t kLength = 1000;
  for (const int64_t slope : {-1, 0, 1}) {
    std::vector<double> x =
        Tabulate({kLength}, [=](int64_t i) { return Scrambled(i) - 50 + slope * i; }).elements();
    x[700] = INFINITY;
    for (const bool ascends : {false, true}) {
      std::vector<double> order(kLength);
      std::iota(order.begin(), order.end(), 0);
      std::stable_sort(order.begin(), order.end(),
                       [&](size_t i, size_t j) { return ascends ? x[i] < x[j] : x[i] > x[j]; });
      std::vector<double> with_nan = x;
      with_nan[700] = NAN;
      for (const int64_t k : {1, 5, 300, 499, 999}) {
        AttrDict attrs = {{"k", Str(k)}, {"is_ascend", ascends ? "1" : "0"}};
        const Tensor data = Tensor::Of({kLength}, with_nan);
        EXPECT_EQ(RunOp("topk", {data}, attrs),
                  Tensor::Of({k}, {order.begin(), order.begin() + k}));
        attrs["ret_typ"] = "mask";
        EXPECT_EQ(RunOp("topk", {data}, attrs), Tabulate({kLength}, [&](int64_t i) {
                    return std::count(order.begin(), order.begin() + k, i);
                  }));
      }
    }
  }
}

TEST(BoxIou, IsTheOverlapOfEachPair) {
  const Tensor lhs = Tensor::Random({35, 4}, 1);
  std::vector<double> b = Tensor::Random({263, 4}, 2).elements();
  std::fill_n(b.begin(), 4, 0);
  b[9] = NAN;
  const std::vector<double> a = lhs.elements();
  const Tensor expected = Tabulate({35, 263}, [&](int64_t i) {
    const auto format = ops::BoxFormat::kCenter;
    return Overlap(ops::Box<double>::Load(&a[i / 263 * 4], format),
                   ops::Box<double>::Load(&b[i % 263 * 4], format));
  });
  EXPECT_TRUE(
      IsClose(RunOp("_contrib_box_iou", {lhs, Tensor::Of({263, 4}, b)}, {{"format", "center"}}),
              expected, 1e-4, 1e-5));
}

}  // namespace
}  // namespace opreg::test
