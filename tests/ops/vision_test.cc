// What the conformance cases leave out of normalisation, resizing, sampling and detection.
// Numbers that are spelt out are MXNet 1.9.1's, unless a test says otherwise.
#include <gmock/gmock.h>

#include <cmath>

#include "support/net.h"
#include "support/samples.h"

namespace opreg::test {
namespace {

using testing::HasSubstr;

struct ImageCall {
  std::string op;
  AttrDict attrs;
  std::vector<Tensor> others = {};  // The inputs after the first.
};

void AddCall(Net& net, Net::Entry first, const ImageCall& call) {
  std::vector<Net::Entry> inputs = {first};
  for (const Tensor& other : call.others) inputs.push_back(net.Weight(other));
  net.Output(net.Op(call.op, inputs, call.attrs));
}

// Convolutions run channels-last, and so does what follows them.
TEST(Vision, GivesTheSameInEitherLayout) {
  constexpr int64_t kChannels = 70;  // Over two bundles of lines, and not a whole number of blocks.
  const Tensor vector = Tensor::Random({kChannels}, 1);
  const Tensor finer = Tensor::Random({2, kChannels, 12, 18}, 2);
  const Tensor regions = Tensor::Of({3, 5}, {0, 1, 2, 9, 7, 1, -4, -3, 30, 20, 1, 5, 5, 5, 5});
  const Tensor offsets = Tensor::Random({2, 36, 6, 9}, 3, -2, 2);
  const Tensor filters = Tensor::Random({6, kChannels / 2, 3, 3}, 4);
  const AttrDict bins = {{"pooled_size", "(2,3)"}, {"spatial_scale", "0.5"}};
  const AttrDict nearest = {{"sample_type", "nearest"}, {"scale", "4"}, {"num_args", "2"}};
  AttrDict summed = nearest;
  summed["multi_input_mode"] = "sum";
  const AttrDict deformable = {{"kernel", "(3,3)"}, {"pad", "(1,1)"},
                               {"num_filter", "6"}, {"num_group", "2"},
                               {"no_bias", "1"},    {"num_deformable_group", "2"}};
  const std::vector<ImageCall> calls = {
      {"InstanceNorm", {}, {vector, vector}},
      {"L2Normalization", {{"mode", "instance"}}},
      {"L2Normalization", {{"mode", "channel"}}},
      {"L2Normalization", {{"mode", "spatial"}}},
      {"LRN", {{"nsize", "5"}, {"alpha", "0.5"}}},
      {"UpSampling", nearest, {finer}},
      {"UpSampling", summed, {finer}},
      {"UpSampling",
       {{"sample_type", "bilinear"}, {"scale", "3"}},
       {Tensor::Random({kChannels, 1, 5, 5}, 5)}},
      {"_contrib_BilinearResize2D", {{"height", "11"}, {"width", "4"}}},
      {"_contrib_BilinearResize2D", {{"mode", "like"}, {"align_corners", "0"}}, {finer}},
      {"_contrib_AdaptiveAvgPooling2D", {{"output_size", "(4,2)"}}},
      {"_contrib_AdaptiveAvgPooling2D", {{"output_size", "3"}}},
      {"ROIPooling", bins, {regions}},
      {"_contrib_ROIAlign", bins, {regions}},
      {"_contrib_RROIAlign", bins, {Tensor::Of({1, 6}, {1, 8, 6, 14, 9, 30})}},
      {"_contrib_DeformableConvolution", deformable, {offsets, filters}},
      {"_contrib_ModulatedDeformableConvolution",
       deformable,
       {offsets, Tensor::Random({2, 18, 6, 9}, 6), filters}},
  };
  for (const ImageCall& call : calls) {
    Net net;
    const auto image = net.Input("data", Tensor::Random({2, 3, 6, 9}, 7));
    const auto weight = net.Weight(Tensor::Random({kChannels, 3, 1, 1}, 8));
    const AttrDict pointwise = {{"kernel", "(1,1)"}, {"num_filter", "70"}, {"no_bias", "1"}};
    AddCall(net, net.Op("Convolution", {image, weight}, pointwise), call);
    EXPECT_TRUE(IsCloseToScale(net.Run().at(0), net.Run(Mode::kPortable).at(0), 1e-5)) << call.op;
  }
}

TEST(Vision, NamesWhatIsWrong) {
  const Tensor image = Tensor::Random({1, 4, 6, 6}, 1);
  const Tensor regions = Filled({1, 5}, 0);
  const std::vector<std::pair<ImageCall, std::string>> cases = {
      {{"LRN", {{"nsize", "4"}}}, "must be odd"},
      {{"GroupNorm", {{"num_groups", "3"}}, {Filled({3}, 1), Filled({3}, 1)}}, "3 equal groups"},
      {{"UpSampling",
        {{"sample_type", "nearest"}, {"scale", "2"}, {"num_args", "2"}},
        {Filled({1, 1, 5, 6}, 0)}},
       "no whole factors"},
      {{"_contrib_BilinearResize2D", {{"scale_height", "0.1"}, {"scale_width", "1"}}},
       "shrink to 0 by 6"},
      {{"_contrib_BilinearResize2D", {{"scale_height", "1e30"}, {"scale_width", "1"}}}, "limit"},
      {{"_contrib_BilinearResize2D", {{"scale_height", "2"}}}, "needs both"},
      {{"_contrib_box_nms", {{"coord_start", "3"}}}, "need 7 columns"},
      {{"_contrib_box_nms", {{"score_index", "2"}}}, "different columns"},
      {{"_contrib_box_iou", {}, {regions}}, "a box has 4 numbers"},
      {{"_contrib_Proposal", {}, {image, Filled({1, 3}, 1)}}, "each of the 12 anchors"},
      {{"ROIPooling", {{"pooled_size", "(1,1)"}, {"spatial_scale", "1"}}, {Filled({1, 4}, 0)}},
       "5 columns"},
      {{"_contrib_PSROIPooling",
        {{"pooled_size", "3"}, {"spatial_scale", "1"}, {"output_dim", "1"}},
        {regions}},
       "need 9 channels"},
      {{"_contrib_RROIAlign",
        {{"pooled_size", "(1,1)"}, {"spatial_scale", "1"}},
        {Tensor::Of({1, 6}, {0, 0, 0, 1e9, 1e9, 0})}},
       "far larger"},
      {{"Correlation", {{"max_displacement", "3"}}, {image}}, "need over 6 cells"},
      {{"SpatialTransformer",
        {{"transform_type", "affine"}, {"sampler_type", "bilinear"}},
        {Filled({1, 6}, 0)}},
       "target_shape"},
      {{"_image_crop", {{"x", "5"}, {"y", "0"}, {"width", "2"}, {"height", "1"}}}, "outside shape"},
      {{"_image_normalize", {{"mean", "(1,2,3)"}}}, "has 4 channels"},
      {{"_image_resize", {{"size", "3"}, {"interp", "5"}}}, "interp"},
  };
  for (const auto& [call, message] : cases) {
    Net net;
    AddCall(net, net.Input("data", image), call);
    EXPECT_THAT(ErrorOf([&] { net.Run(); }), HasSubstr(message)) << call.op;
  }
}

// These values are ours: MXNet reads out of bounds or does not return.
TEST(Vision, ReadsZerosAtCoordinatesThatAreNowhere) {
  const AttrDict bins = {{"pooled_size", "(2,2)"}, {"spatial_scale", "1"}};
  const AttrDict parts = {{"pooled_size", "2"}, {"spatial_scale", "1"}, {"output_dim", "1"}};
  const AttrDict pointwise = {{"kernel", "(1,1)"}, {"num_filter", "1"}, {"no_bias", "1"}};
  for (const double far : {1e30, -1e30, HUGE_VAL, -HUGE_VAL, std::nan("")}) {
    const Tensor regions =
        Tensor::Of({3, 5}, {0, far, far, far, far, -1, 0, 0, 3, 3, 1, 0, 0, 3, 3});
    const Tensor points = Filled({1, 2, 5, 5}, far);
    const Tensor filter = Filled({1, 4, 1, 1}, 1);
    const std::vector<ImageCall> calls = {
        {"ROIPooling", bins, {regions}},
        {"_contrib_ROIAlign", bins, {regions}},
        {"_contrib_RROIAlign", bins, {Tensor::Of({1, 6}, {0, far, far, 2, 2, far})}},
        {"_contrib_PSROIPooling", parts, {regions}},
        {"_contrib_DeformablePSROIPooling", parts, {regions, Filled({3, 2, 2, 2}, far)}},
        {"BilinearSampler", {}, {points}},
        {"_contrib_DeformableConvolution", pointwise, {points, filter}},
        {"_contrib_ModulatedDeformableConvolution",
         pointwise,
         {points, Filled({1, 1, 5, 5}, 1), filter}},
    };
    for (const ImageCall& call : calls) {
      Net net;
      AddCall(net, net.Input("data", Filled({1, 4, 5, 5}, 1)), call);
      EXPECT_THAT(net.Run().at(0).elements(), testing::Each(0)) << call.op << " at " << far;
    }
  }
}

// Of a million samples per axis, the five in [-1, 4] see the image.
TEST(RoiAlign, SkipsSamplesOutsideTheImage) {
  const Tensor region = Tensor::Of({1, 5}, {0, -5e5, -5e5, 5e5, 5e5});
  const Tensor mean = RunOp("_contrib_ROIAlign", {Filled({1, 1, 4, 4}, 1e12), region},
                            {{"pooled_size", "(1,1)"}, {"spatial_scale", "1"}});
  EXPECT_TRUE(IsClose(mean, Filled({1, 1, 1, 1}, 25), 1e-5, 0));
}

TEST(GroupNorm, TakesOneGammaPerChannelToo) {
  const Tensor x = Tensor::Of({1, 2, 2}, {-1, 1, 1, -1});
  EXPECT_EQ(
      RunOp("GroupNorm", {x, Tensor::Of({2}, {2, 3}), Tensor::Of({2}, {0, 10})}, {{"eps", "0"}}),
      Tensor::Of({1, 2, 2}, {-2, 2, 13, 7}));
}

TEST(BilinearResize, ConvertsHalvesAroundAnIgnoredInput) {
  const Tensor x = Tensor::Of({1, 1, 1, 2}, {0, 4}, DType::kFloat16);
  const Tensor like = Tensor::Of({1, 1, 1, 3}, {0, 0, 0}, DType::kFloat16);
  EXPECT_EQ(RunOp("_contrib_BilinearResize2D", {x, like}, {{"mode", "like"}}),
            Tensor::Of({1, 1, 1, 3}, {0, 2, 4}, DType::kFloat16));
}

TEST(ImageResize, RoundsBytesAsOpenCvDoes) {
  const Tensor picture =
      Tensor::Of({3, 4, 1}, {0, 255, 10, 200, 31, 90, 77, 3, 250, 128, 64, 5}, DType::kUint8);
  const std::vector<double> narrower[] = {{0, 255, 10, 31, 90, 77},
                                          {42, 120, 130, 182, 93, 15},
                                          {34, 129, 133, 190, 90, 7},
                                          {58, 116, 109, 162, 92, 20},
                                          {33, 132, 127, 191, 88, 3}};
  const std::vector<double> wider[] = {{0, 0, 255, 10, 200, 31, 31, 90, 77, 3},
                                       {8, 152, 120, 64, 151, 195, 141, 93, 48, 5},
                                       {0, 177, 129, 41, 163, 207, 143, 90, 44, 0},
                                       {10, 152, 116, 58, 134, 177, 131, 92, 52, 4},
                                       {0, 185, 132, 28, 170, 210, 136, 88, 49, 0}};
  for (int interp = 0; interp < 5; ++interp) {
    const auto resize = [&](const char* size) {
      return RunOp("_image_resize", {picture},
                   {{"size", size}, {"interp", std::to_string(interp)}});
    };
    EXPECT_EQ(resize("(3,2)"), Tensor::Of({2, 3, 1}, narrower[interp], DType::kUint8)) << interp;
    EXPECT_EQ(resize("(5,2)"), Tensor::Of({2, 5, 1}, wider[interp], DType::kUint8)) << interp;
  }
}

TEST(ImageAdjustLighting, SaturatesBytes) {
  EXPECT_EQ(RunOp("_image_adjust_lighting",
                  {Tensor::Of({1, 2, 3}, {0, 100, 255, 10, 20, 30}, DType::kUint8)},
                  {{"alpha", "(0.3,-0.5,0.8)"}}),
            Tensor::Of({1, 2, 3}, {0, 89, 247, 0, 9, 22}, DType::kUint8));
}

// MXNet's flips go wrong on odd sizes, and its col2im has only two spatial axes.
TEST(ImageFlip, MirrorsOddSizesAndBatches) {
  const Tensor pictures = Tensor::Of({2, 1, 3, 1}, {1, 2, 3, 4, 5, 6}, DType::kUint8);
  EXPECT_EQ(RunOp("_image_flip_left_right", {pictures}),
            Tensor::Of({2, 1, 3, 1}, {3, 2, 1, 6, 5, 4}, DType::kUint8));
}

TEST(Columns, WorkAlongOneAxis) {
  const Tensor columns =
      RunOp("im2col", {Tensor::Of({1, 1, 3}, {1, 2, 3})}, {{"kernel", "(2,)"}, {"pad", "(1,)"}});
  EXPECT_EQ(columns, Tensor::Of({1, 2, 4}, {0, 1, 2, 3, 1, 2, 3, 0}));
  EXPECT_EQ(RunOp("col2im", {columns}, {{"kernel", "(2,)"}, {"pad", "(1,)"}, {"output_size", "3"}}),
            Tensor::Of({1, 1, 3}, {2, 4, 6}));
}

TEST(BoxNms, BreaksTiesByPositionAndDropsNan) {
  const double nan = std::nan("");
  const Tensor rows =
      Tensor::Of({4, 5}, {nan, 0, 0, 1, 1, 0.5, 0, 0, 1, 1, 0.5, 2, 2, 3, 3, 0.5, 4, 4, 5, 5});
  EXPECT_EQ(RunOp("_contrib_box_nms", {rows},
                  {{"score_index", "0"}, {"coord_start", "1"}, {"topk", "2"}}),
            Tensor::Of({4, 5},
                       {0.5, 0, 0, 1, 1, 0.5, 2, 2, 3, 3, -1, -1, -1, -1, -1, -1, -1, -1, -1, -1}));
}

TEST(BipartiteMatching, StopsOneMatchAfterTopk) {
  const Tensor scores = Tensor::Of({3, 3}, {0.9, 0.1, 0.2, 0.8, 0.7, 0.3, 0.4, 0.5, 0.6});
  EXPECT_EQ(RunOp("_contrib_bipartite_matching", {scores}, {{"threshold", "0"}, {"topk", "1"}}),
            Tensor::Of({3}, {0, 1, -1}));
}

TEST(PythonProposal, RunsOnTheBuiltInOneWithItsOwnDefaults) {
  const auto propose = [](const std::string& op, const AttrDict& attrs, int version = 10901) {
    Net net;
    net.Output(net.Op(op,
                      {net.Input("scores", Tensor::Random({1, 18, 12, 14}, 1, 0, 1)),
                       net.Input("offsets", Tensor::Random({1, 36, 12, 14}, 2, -0.3, 0.3)),
                       net.Input("im_info", Tensor::Of({1, 3}, {192, 224, 1}))},
                      attrs));
    net.version = version;
    return net.Run()[0];
  };
  const auto custom = [&](AttrDict attrs, int version = 10901) {
    attrs["op_type"] = "proposal";
    return propose("Custom", attrs, version);
  };
  const auto built_in = [&](AttrDict attrs) {
    attrs.emplace("scales", "(8, 16, 32)");
    return propose("_contrib_Proposal", attrs);
  };
  EXPECT_EQ(custom({}), built_in({{"threshold", "0.3"}}));
  EXPECT_NE(custom({}), built_in({}));
  EXPECT_EQ(custom({{"feat_stride", "8"}, {"scales", "(2L, 4L, 8L)"}, {"nms_threshold", "0.5"}}),
            built_in({{"feature_stride", "8"}, {"scales", "(2, 4, 8)"}, {"threshold", "0.5"}}));
  EXPECT_EQ(custom({{"feat_stride", "16"}}, 800), built_in({}));
  EXPECT_EQ(custom({{"is_train", "True"}}),
            built_in({{"rpn_pre_nms_top_n", "12000"}, {"rpn_post_nms_top_n", "6000"}}));
}

Tensor Anchors() {
  return Tensor::Of({1, 5, 4},
                    {0, 0, .5, .5, .1, .1, .5, .5, .5, .5, 1, 1, .5, 0, 1, .5, 0, .5, .5, 1});
}

TEST(MultiBoxDetection, LeavesUnsortedRowsBeyondTopk) {
  const Tensor scores = Tensor::Of({1, 2, 5}, {0, 0, 0, 0, 0, .3, .9, .8, .001, .5});
  const Tensor rows =
      RunOp("MultiBoxDetection", {scores, Filled({1, 20}, 0), Anchors()}, {{"nms_topk", "2"}});
  EXPECT_TRUE(IsClose(
      rows, Tensor::Of({1, 5, 6}, {0,  .9, .1, .1, .5, .5, 0,  .8, .5, .5, 1,  1,  -1, .8, .5,
                                   .5, 1,  1,  -1, .5, 0,  .5, .5, 1,  -1, -1, -1, -1, -1, -1}),
      0, 1e-6));
}

std::vector<Tensor> Targets(const AttrDict& attrs) {
  Net net;
  const auto labels = net.Input(
      "label", Tensor::Of({1, 3, 5}, {2, .05, .05, .5, .5, 0, .7, .7, .9, .9, -1, -1, -1, -1, -1}));
  const auto logits = net.Input("data", Tensor::Of({1, 2, 5}, {0, 0, 0, 2, 1, 0, 0, 0, 0, 0}));
  const auto target = net.Op("MultiBoxTarget", {net.Weight(Anchors()), labels, logits}, attrs);
  return net.Output(target[0]).Output(target[1]).Output(target[2]).Run();
}

TEST(MultiBoxTarget, MatchesObjectsAndMinesNegatives) {
  const std::vector<Tensor> targets = Targets({});
  std::vector<double> offsets = {.5,      .5,      -.526803, -.526803, -.625,    -.625,
                                 .588915, .588915, 1,        1,        -4.58145, -4.58145};
  std::vector<double> mask(offsets.size(), 1);
  offsets.resize(20);
  mask.resize(20);
  EXPECT_TRUE(IsClose(targets[0], Tensor::Of({1, 20}, offsets), 0, 1e-5));
  EXPECT_EQ(targets[1], Tensor::Of({1, 20}, mask));
  EXPECT_EQ(targets[2], Tensor::Of({1, 5}, {3, 3, 1, 0, 0}));
  EXPECT_EQ(Targets({{"negative_mining_ratio", "0.5"}})[2], Tensor::Of({1, 5}, {3, 3, 1, -1, 0}));
}

TEST(MultiBoxTarget, NeedsNoLabelBehindALossHead) {
  Net net;
  const auto logits = net.Input("data", Filled({1, 2, 5}, 0));
  const auto anchors = net.Op("MultiBoxPrior", {net.Weight(Filled({1, 1, 1, 5}, 0))});
  const auto target = net.Op("MultiBoxTarget", {anchors, net.Variable("label"), logits});
  net.Output(net.Op("SoftmaxOutput", {logits, target[2]}, {{"multi_output", "True"}}));
  EXPECT_EQ(net.Run().at(0), Filled({1, 2, 5}, 0.5));
}

}  // namespace
}  // namespace opreg::test
