// Sorting and suppression against the CPU, at sizes that the operator cases do not reach.
#include <cmath>

#include "cuda/gpu.h"

namespace opreg::test {
namespace {

class GpuDetectors : public testing::Test {
 protected:
  // Also once it is replayed, and with what the earlier runs left in the arena.
  static void Check(const Net& net, double share = 0, bool allow_tf32 = false) {
    const std::vector<Tensor> expected = net.Run();
    Predictor predictor = Case(net).OnGpu(0, {.allow_tf32 = allow_tf32});
    EXPECT_THAT(OpsOn(Placement::kHost, predictor), testing::IsEmpty());
    for (int run = 0; run < 2; ++run) EXPECT_TRUE(AreClose(Forward(predictor), expected, share));
  }

  // Multiples of 1 / `steps`, so that there are ties, and no rounding decides what survives.
  static Tensor Coarse(const Shape& shape, uint32_t seed, float low, float high, double steps) {
    std::vector<double> values = Tensor::Random(shape, seed, low, high).elements();
    for (double& value : values) value = std::round(value * steps) / steps;
    return Tensor::Of(shape, values);
  }

  const std::shared_ptr<Device> gpu_ = OpenGpu(0);  // So that it is not opened for each model.
};

TEST_F(GpuDetectors, RowsOfEveryLengthAreSorted) {
  for (const int64_t length : {1, 2, 8, 9, 64, 65, 513, 4100}) {
    for (const Shape& shape : {Shape{3, length}, Shape{1, length, 2}}) {
      SCOPED_TRACE(Str(shape));
      std::vector<double> values = Coarse(shape, 1, -4, 4, 4).elements();
      const double odd[] = {NAN, -0.0, INFINITY, -INFINITY, -NAN};
      for (size_t i = 1; i < values.size(); i += 7) values[i] = odd[i % 5];
      Net net;
      const Net::Entry x = net.Input("x", Tensor::Of(shape, values));
      net.Output(net.Op("argsort", {x}, {{"axis", "1"}, {"dtype", "int32"}}));
      net.Output(net.Op("argsort", {x}, {{"axis", "None"}, {"is_ascend", "0"}}));
      for (const int64_t k : {int64_t{1}, (length + 2) / 3, length}) {
        for (const char* result : {"indices", "mask"}) {
          net.Output(net.Op("topk", {x}, {{"axis", "1"}, {"k", Str(k)}, {"ret_typ", result}}));
        }
      }
      Check(net);
    }
  }
}

TEST_F(GpuDetectors, ManyBoxesAreSuppressed) {
  Net net;
  const Net::Entry rows = net.Op("Concat",
                                 {net.Input("classes", Coarse({2, 1500, 1}, 1, 0, 3, 1)),
                                  net.Input("scores", Coarse({2, 1500, 1}, 2, -0.2F, 1, 64)),
                                  net.Input("centres", Coarse({2, 1500, 2}, 3, 0, 60, 1)),
                                  net.Input("sizes", Coarse({2, 1500, 2}, 4, 4, 20, 1))},
                                 {{"num_args", "4"}, {"dim", "2"}});
  for (AttrDict attrs : std::vector<AttrDict>{{},
                                              {{"topk", "400"}, {"id_index", "0"}},
                                              {{"id_index", "0"}, {"background_id", "1"}},
                                              {{"valid_thresh", "2"}}}) {
    attrs["in_format"] = "center";
    net.Output(net.Op("_contrib_box_nms", {rows}, attrs));
  }
  Check(net);
}

TEST_F(GpuDetectors, TooManyCandidatesForOneLaunchStayOnTheHost) {
  const auto host_ops = [](const char* topk) {
    Net net;
    const Net::Entry rows = net.Input("rows", Tensor::Random({1, 40000, 6}, 1));
    net.Output(net.Op("_contrib_box_nms", {rows}, {{"topk", topk}}));
    return OpsOn(Placement::kHost, Case(net).OnGpu(0));
  };
  EXPECT_THAT(host_ops("400"), testing::IsEmpty());
  EXPECT_THAT(host_ops("-1"), testing::ElementsAre("_contrib_box_nms"));
}

TEST_F(GpuDetectors, TheLastStepOfSsd) {
  Net net;
  const Net::Entry anchors =
      net.Op("_contrib_MultiBoxPrior", {net.Weight(Tensor::Random({1, 1, 16, 16}, 1))},
             {{"sizes", "(0.21,0.37)"}, {"ratios", "(1,2)"}});
  const Net::Entry scores = net.Input("scores", Coarse({2, 4, 768}, 2, 0, 1, 64));
  const Net::Entry offsets = net.Input("offsets", Tensor::Random({2, 4 * 768}, 3));
  for (AttrDict attrs : std::vector<AttrDict>{
           {}, {{"nms_topk", "100"}}, {{"force_suppress", "1"}}, {{"nms_threshold", "0"}}}) {
    attrs["threshold"] = "0.7";
    net.Output(net.Op("_contrib_MultiBoxDetection", {scores, offsets, anchors}, attrs));
  }
  Check(net, 1e-5);
}

TEST_F(GpuDetectors, TheMiddleOfFasterRcnnInEitherLayout) {
  for (const char* candidates : {"20", "900"}) {
    Net net;
    const Net::Entry regions =
        net.Op("_contrib_MultiProposal",
               {net.Input("scores", Coarse({2, 24, 11, 13}, 1, 0, 1, 256)),
                net.Input("offsets", Tensor::Random({2, 48, 11, 13}, 2, -0.5F, 0.5F)),
                net.Input("info", Tensor::Of({2, 3}, {176, 208, 1, 150, 190, 2}))},
               {{"rpn_pre_nms_top_n", candidates},
                {"rpn_post_nms_top_n", "40"},
                {"scales", "(1,2,4,8)"},
                {"output_score", "1"}});
    const Net::Entry maps = net.Input("maps", Tensor::Random({2, 32, 11, 13}, 3));
    for (const char* op : {"ROIPooling", "_contrib_ROIAlign"}) {
      net.Output(
          net.Op(op, {maps, regions}, {{"pooled_size", "(3,2)"}, {"spatial_scale", "0.0625"}}));
    }
    net.Output(regions).Output(regions[1]);
    for (const bool allow_tf32 : {false, true}) Check(net, 1e-4, allow_tf32);
  }
}

}  // namespace
}  // namespace opreg::test
