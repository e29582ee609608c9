// Operators that move, select or create elements: what the conformance cases do not reach.
#include <gmock/gmock.h>

#include <limits>

#include "support/net.h"
#include "support/samples.h"

namespace opreg::test {
namespace {

using testing::HasSubstr;

Tensor RunNumpy(const std::string& op, const std::vector<Tensor>& inputs,
                const AttrDict& attrs = {}) {
  Net net;
  net.numpy_shapes = true;
  std::vector<Net::Entry> entries;
  entries.reserve(inputs.size());
  for (const Tensor& input : inputs) entries.push_back(net.Input(Str("x", entries.size()), input));
  return net.Output(net.Op(op, entries, attrs)).Run().at(0);
}

struct Call {
  std::string op;
  AttrDict attrs;
  std::vector<Shape> shapes = {};
};

TEST(Layout, OperatorsBehindAConvolutionMatchThePortablePlan) {
  const std::vector<Call> calls = {
      {"slice", {{"begin", "(None,1,-1)"}, {"end", "(None,7,None)"}, {"step", "(1,2,-2)"}}},
      {"slice_axis", {{"axis", "1"}, {"begin", "2"}, {"end", "-1"}}},
      {"slice_like", {{"axes", "(2,3)"}}, {{1, 1, 3, 2}}},
      {"Crop", {{"num_args", "2"}, {"center_crop", "1"}}, {{2, 1, 3, 2}}},
      {"SliceChannel", {{"num_outputs", "4"}}},
      {"_split_v2", {{"indices", "(0,2)"}, {"axis", "-2"}}},
      {"Pad", {{"mode", "reflect"}, {"pad_width", "(0,0,0,0,1,2,3,0)"}}},
      {"Pad", {{"mode", "edge"}, {"pad_width", "(0,0,1,0,0,2,3,1)"}}},
      {"Pad", {{"mode", "constant"}, {"pad_width", "(0,0,0,0,1,2,0,0)"}, {"constant_value", "3"}}},
      {"mean", {{"axis", "(2,3)"}}},
      {"sum", {{"axis", "1"}, {"exclude", "1"}}},
      {"max", {{"axis", "-3"}, {"keepdims", "1"}}},
      {"norm", {{"keepdims", "1"}}},
      {"moments", {{"axes", "(0,2,3)"}}},
      {"argmax", {{"axis", "1"}, {"keepdims", "1"}}},
      {"argmin", {{"keepdims", "1"}}},
      {"repeat", {{"axis", "-1"}, {"repeats", "2"}}},
      {"tile", {{"reps", "(2,1,3)"}}},
      {"reverse", {{"axis", "(1,2)"}}},
      {"broadcast_greater", {}, {{8, 1, 6}}},
      {"_npi_add", {}, {{2, 8, 5, 6}}},
      {"_npi_where", {}, {{8, 1, 1}, {6}}},
      {"where", {}, {{2, 8, 5, 6}, {2, 8, 5, 6}}},
      {"_npi_concatenate", {{"num_args", "2"}, {"axis", "1"}}, {{2, 3, 5, 6}}},
  };
  for (const Call& call : calls) {
    Net net;
    std::vector<Net::Entry> inputs = {
        net.Op("Convolution",
               {net.Input("data", Tensor::Random({2, 3, 5, 6}, 1)),
                net.Weight(Tensor::Random({8, 3, 1, 1}, 2))},
               {{"kernel", "(1,1)"}, {"num_filter", "8"}, {"no_bias", "1"}})};
    for (const Shape& shape : call.shapes)
      inputs.push_back(net.Weight(Tensor::Random(shape, inputs.size())));
    net.Output(net.Op(call.op, inputs, call.attrs));
    EXPECT_TRUE(IsClose(net.Run().at(0), net.Run(Mode::kPortable).at(0), 1e-5, 1e-5)) << call.op;
  }
}

TEST(BadInput, IsNamedInTheError) {
  const std::vector<std::pair<Call, std::string>> calls = {
      {{"slice", {{"begin", "(2,)"}, {"end", "(1,)"}}, {{3}}}, "leaves nothing"},
      {{"slice", {{"begin", "(0,)"}, {"end", "(1,)"}, {"step", "(0,)"}}, {{3}}}, "must not be 0"},
      {{"slice", {{"begin", "(0,0)"}, {"end", "(1,1)"}}, {{3}}}, "cuts 2 axes"},
      {{"slice_axis", {{"axis", "0"}, {"begin", "0"}, {"end", "4"}}, {{3}}}, "not a range"},
      {{"slice_like", {}, {{3}, {4}}}, "is smaller than (4)"},
      {{"Crop", {{"num_args", "1"}, {"h_w", "(2,2)"}, {"offset", "(0,2)"}}, {{1, 1, 3, 3}}},
       "does not fit axis 3"},
      {{"SliceChannel", {{"num_outputs", "2"}}, {{2, 3}}}, "no 2 equal parts"},
      {{"_split_v2", {{"indices", "(0,4)"}}, {{2, 3}}}, "must ascend"},
      {{"Pad", {{"mode", "reflect"}, {"pad_width", "(0,3)"}}, {{3}}}, "too short"},
      {{"broadcast_to", {{"shape", "(4,3)"}}, {{2, 3}}}, "cannot be broadcast"},
      {{"tile", {{"reps", "(2147483647,)"}}, {{3}}}, "over the limit"},
      {{"depth_to_space", {{"block_size", "2"}}, {{1, 6, 1, 1}}}, "do not fill blocks"},
      {{"diag", {{"k", "3"}}, {{2, 3}}}, "has no diagonal 3"},
      {{"reshape_like", {}, {{2, 3}, {5}}}, "numbers of elements differ"},
      {{"_npx_reshape", {{"newshape", "(-3,-1)"}}, {{2, 3}}}, "cannot be dropped"},
      {{"Reshape", {{"shape", "(-4,-1,4,0)"}}, {{6, 3}}}, "6 does not split into -1 and 4"},
      {{"stack", {{"num_args", "2"}}, {{2}, {3}}}, "(2) is expected"},
      {{"pick", {}, {{2, 3}, {3}}}, "(2) is expected"},
      {{"gather_nd", {}, {{2}, {2, 1}}}, "at most 1 positions"},
      {{"_slice_assign", {{"begin", "(0,)"}, {"end", "(2,)"}}, {{3}, {3}}}, "(2) is expected"},
      {{"where", {}, {{3}, {2, 3}, {2, 3}}}, "(2) is expected"},
      {{"_unravel_index", {{"shape", "(2,0)"}}, {{1}}}, "only positive ones"},
      {{"topk", {{"k", "4"}}, {{3}}}, "only 3 elements"},
      {{"sum", {{"axis", "(0,-2)"}}, {{2, 3}}}, "repeated"},
      {{"_arange", {{"start", "0"}, {"stop", "inf"}}}, "must have 1 to"},
  };
  for (const auto& entry : calls) {
    const Call& call = entry.first;
    std::vector<Tensor> inputs;
    inputs.reserve(call.shapes.size());
    for (const Shape& shape : call.shapes) inputs.push_back(Counting(shape));
    EXPECT_THAT(ErrorOf([&] { RunOp(call.op, inputs, call.attrs); }), HasSubstr(entry.second))
        << call.op;
  }
}

TEST(Movement, ServesEveryWidthOfElement) {
  for (const DType dtype : {DType::kUint8, DType::kFloat16, DType::kInt32, DType::kFloat64}) {
    const Tensor x = Counting({2, 2}, dtype);
    EXPECT_EQ(RunOp("Pad", {x},
                    {{"mode", "constant"}, {"pad_width", "(1,0,0,1)"}, {"constant_value", "7"}}),
              Tensor::Of({3, 3}, {7, 7, 7, 0, 1, 7, 2, 3, 7}, dtype));
    EXPECT_EQ(RunOp("_np_roll", {x}, {{"shift", "(-3,1)"}, {"axis", "(0,1)"}}),
              Tensor::Of({2, 2}, {3, 2, 1, 0}, dtype));
    EXPECT_EQ(RunOp("take", {x, Tensor::Of({1}, {1}, DType::kInt64)}),
              Tensor::Of({1, 2}, {2, 3}, dtype));
    EXPECT_EQ(RunOp("ones_like", {x}), Tensor::Of({2, 2}, {1, 1, 1, 1}, dtype));
  }
}

TEST(Movement, CopiesManyShortRows) {
  constexpr int64_t kColumns = 2500;
  std::vector<double> expected;
  for (const int64_t row : {0, 1}) {
    for (int64_t column = kColumns - 1; column >= 0; --column) {
      const auto first = static_cast<double>((row * kColumns + column) * 2);
      expected.insert(expected.end(), {first, first + 1});
    }
  }
  EXPECT_EQ(RunOp("reverse", {Counting({2, kColumns, 2})}, {{"axis", "1"}}),
            Tensor::Of({2, kColumns, 2}, expected));
}

TEST(Indices, AbsurdOnesStayInBounds) {
  const Tensor table = Tensor::Of({3}, {10, 20, 30});
  const Tensor indices = Tensor::Of({5}, {kNan, kInf, -kInf, 1e30, -0.5});
  EXPECT_EQ(RunOp("take", {table, indices}), Tensor::Of({5}, {10, 30, 10, 30, 10}));
  EXPECT_EQ(RunOp("take", {table, indices}, {{"mode", "wrap"}}),
            Tensor::Of({5}, {10, 20, 20, 20, 10}));
  EXPECT_EQ(RunOp("one_hot", {indices}, {{"depth", "1"}}), Tensor::Of({5, 1}, {1, 0, 0, 0, 1}));
  EXPECT_THAT(ErrorOf([&] {
                RunOp("take", {table, indices}, {{"mode", "raise"}});
              }),
              HasSubstr("is outside"));
  const Tensor coordinates = Tensor::Of({1, 3}, {0, -3, 3});
  EXPECT_THAT(ErrorOf([&] {
                RunOp("gather_nd", {table, coordinates});
              }),
              HasSubstr("index 3 is outside axis 0"));
  EXPECT_THAT(ErrorOf([&] {
                RunOp("scatter_nd", {table, coordinates}, {{"shape", "(3,)"}});
              }),
              HasSubstr("index 3 is outside axis 0"));
}

TEST(Indices, TheLastValueForACellStays) {
  EXPECT_EQ(RunOp("scatter_nd", {Tensor::Of({2}, {1, 5}), Tensor::Of({1, 2}, {1, 1})},
                  {{"shape", "(3,)"}}),
            Tensor::Of({3}, {0, 5, 0}));
}

TEST(Indices, ManyCellsAreVisitedOnceAndInOrder) {
  std::vector<double> values(150);
  std::vector<double> places(150);
  for (int i = 0; i < 150; ++i) {
    values[i] = i;
    places[i] = i % 3;
  }
  const Tensor data = Tensor::Of({150}, values);
  const Tensor indices = Tensor::Of({1, 150}, places);
  EXPECT_EQ(RunOp("gather_nd", {data, indices}), Tensor::Of({150}, places));
  EXPECT_EQ(RunOp("scatter_nd", {data, indices}, {{"shape", "(3,)"}}),
            Tensor::Of({3}, {147, 148, 149}));
  EXPECT_EQ(RunNumpy("_npx_index_add", {Tensor::Of({3}, {0, 0, 0}), indices, data}),
            Tensor::Of({3}, {3675, 3725, 3775}));
}

TEST(Indices, SparseEmbeddingIsEmbedding) {
  EXPECT_EQ(RunOp("_contrib_SparseEmbedding", {Tensor::Of({2}, {9, 0}), Counting({3, 2})},
                  {{"input_dim", "3"}, {"output_dim", "2"}}),
            Tensor::Of({2, 2}, {4, 5, 0, 1}));
}

TEST(Creation, ZerosTakeTheirShapeFromBehindASplit) {
  Net net;
  const auto zeros = net.Op("_zeros_without_dtype", {}, {{"shape", "(0,0)"}});
  const auto parts = net.Op("SliceChannel", {zeros}, {{"num_outputs", "2"}});
  net.Output(net.Op("elemwise_add", {parts[1], net.Input("data", Counting({3, 1}))})).Output(zeros);
  EXPECT_EQ(net.Run().at(1), Tensor::Of({3, 2}, {0, 0, 0, 0, 0, 0}));
}

TEST(Creation, IntegerRangesTruncateStartAndStep) {
  EXPECT_EQ(RunOp("_contrib_arange_like", {Counting({3}, DType::kInt32)},
                  {{"start", "1.5"}, {"step", "1.5"}}),
            Tensor::Of({3}, {1, 2, 3}, DType::kInt32));
}

TEST(NumpyMode, HasScalarsAndEmptyAxes) {
  const Tensor scalar = Tensor::Of({}, {3});
  const Tensor empty = Tensor::Of({0, 2}, {});
  EXPECT_EQ(RunNumpy("_np_reshape", {Tensor::Of({1}, {3})}, {{"newshape", "()"}}), scalar);
  EXPECT_EQ(RunNumpy("_npi_take", {Counting({4}), scalar}), scalar);
  EXPECT_EQ(RunNumpy("_npi_stack", {scalar, scalar}, {{"num_args", "2"}}), Tensor::Of({2}, {3, 3}));
  EXPECT_EQ(RunNumpy("_np_reshape", {empty}, {{"newshape", "(-1,4)"}}), Tensor::Of({0, 4}, {}));
  EXPECT_EQ(RunNumpy("_npi_concatenate", {empty, scalar}, {{"num_args", "2"}, {"axis", "None"}}),
            Tensor::Of({1}, {3}));
  EXPECT_EQ(RunNumpy("_npi_slice", {Counting({4, 2})}, {{"begin", "(9,)"}, {"end", "(None,)"}}),
            empty);
  EXPECT_EQ(RunNumpy("_np_sum", {empty}, {{"axis", "0"}}), Tensor::Of({2}, {0, 0}));
  EXPECT_EQ(RunNumpy("_np_sum", {Counting({2})}, {{"axis", "()"}}), Counting({2}));
  EXPECT_EQ(RunNumpy("_npi_argmax", {scalar}), Tensor::Of({}, {0}, DType::kInt64));
  EXPECT_THAT(ErrorOf([&] { RunNumpy("_np_max", {empty}); }), HasSubstr("an empty axis"));
  EXPECT_THAT(ErrorOf([&] { RunNumpy("_npi_take", {empty, scalar}); }), HasSubstr("is empty"));
}

TEST(NumpyMode, ReshapeSplitsAnEmptyAxis) {
  EXPECT_EQ(RunNumpy("_npx_reshape", {Tensor::Of({0, 3}, {})}, {{"newshape", "(-6,-1,2,-2)"}}),
            Tensor::Of({0, 2, 3}, {}));
}

TEST(NumpyMode, WhereTakesAScalarOnEitherSide) {
  const std::vector<Tensor> inputs = {Tensor::Of({2}, {1, 0}, DType::kBool), Counting({2, 1})};
  EXPECT_EQ(RunNumpy("_npi_where_lscalar", inputs, {{"scalar", "7"}}),
            Tensor::Of({2, 2}, {7, 0, 7, 1}));
  EXPECT_EQ(RunNumpy("_npi_where_rscalar", inputs, {{"scalar", "7"}}),
            Tensor::Of({2, 2}, {0, 7, 1, 7}));
}

}  // namespace
}  // namespace opreg::test
