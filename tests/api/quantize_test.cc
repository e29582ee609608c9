// What only the C and C++ interfaces of the quantiser have. tests/cli tries what it does to models.
#include "opreg/quantize.h"

#include <cstdlib>
#include <filesystem>

#include "api/models.h"
#include "format/model_files.h"
#include "opreg/c_api.h"

namespace opreg::test {
namespace {

class QuantizeApi : public testing::Test {
 protected:
  QuantizeApi() {
    EXPECT_NE(mkdtemp(folder_.data()), nullptr);
    model_ = folder_ + "/m";
    prefix_ = folder_ + "/q";
    Net net;
    auto x = net.Variable("data");
    for (const char* name : {"first", "second"}) {
      x = net.Op("FullyConnected", {x, net.Weight(Tensor::Of({2, 2}, {1, 1, 1, -1}))},
                 {{"num_hidden", "2"}, {"no_bias", "1"}}, name);
    }
    WriteFile(model_ + "-symbol.json", net.Output(x).json());
    WriteFile(model_ + "-0000.params", net.params());
    input_.data = rows_.data();
    input_.rank = 2;
    input_.shape[0] = input_.shape[1] = 2;
  }
  ~QuantizeApi() override { std::filesystem::remove_all(folder_); }

  OpregStatus FromC(const OpregQuantizeOptions* options) {
    const OpregSample sample = {&input_, 1};
    return OpregQuantize(model_.c_str(), &sample, 1, prefix_.c_str(), options, &report_);
  }

  std::string folder_ = testing::TempDir() + "opreg-XXXXXX";
  std::string model_;
  std::string prefix_;
  Floats rows_ = {1, 2, -3, 0.5};
  OpregTensor input_ = {};
  OpregQuantizeReport* report_ = nullptr;
};

TEST_F(QuantizeApi, TheWrittenModelComputesTheSame) {
  const std::vector<Sample> samples = {{{"data", rows_, {2, 2}}}};
  EXPECT_EQ(QuantizeModel(model_, samples, prefix_).int8_layers, 2);
  EXPECT_THAT(FloatsOf(Model::Load(prefix_).Run(samples[0])[0].view()),
              testing::Pointwise(testing::FloatNear(0.1F), Floats{2, 4, -6, 1}));
  EXPECT_ERROR(QuantizeModel(model_, samples, prefix_, {.sample_names = {"a", "b"}}),
               "1 samples, but 2 names");
  EXPECT_ERROR(QuantizeModel(model_, std::vector<Sample>(1), prefix_),
               "sample 1: it has no inputs");
}

TEST_F(QuantizeApi, CGetsTheReport) {
  const char* const kept = "first";
  OpregQuantizeOptions options = {};
  options.struct_size = sizeof options;
  options.keep_float = &kept;
  options.num_keep_float = 1;
  ASSERT_EQ(FromC(&options), OPREG_OK) << OpregGetLastError();
  EXPECT_EQ(report_->parameter_file, prefix_ + "-0000.params");
  EXPECT_EQ(report_->samples, 1);
  EXPECT_EQ(report_->held_out, 0);
  EXPECT_EQ(report_->int8_layers, 1);
  ASSERT_EQ(report_->num_float_layers, 1);
  EXPECT_STREQ(report_->float_layers[0].name, kept);
  EXPECT_EQ(report_->agreement, 1);
  OpregQuantizeReportFree(report_);
  OpregQuantizeReportFree(nullptr);
}

TEST_F(QuantizeApi, CProgressCancels) {
  OpregQuantizeOptions options = {};
  options.struct_size = sizeof options;
  options.progress = [](void*, const char* stage, int64_t, int64_t) {
    return std::string_view(stage) == "Comparing" ? 1 : 0;
  };
  EXPECT_EQ(FromC(&options), OPREG_CANCELLED);
  EXPECT_EQ(report_, nullptr);
  EXPECT_FALSE(Exists(prefix_ + "-0000.params"));
}

TEST_F(QuantizeApi, CMisuseIsAnError) {
  const auto error = [](OpregStatus status) {
    return std::string(status == OPREG_ERROR ? OpregGetLastError() : "no error");
  };
  using testing::HasSubstr;
  const char* model = model_.c_str();
  const char* prefix = prefix_.c_str();
  EXPECT_THAT(error(OpregQuantize(nullptr, nullptr, 0, prefix, nullptr, &report_)),
              HasSubstr("'model' is NULL"));
  EXPECT_THAT(error(OpregQuantize(model, nullptr, 1, prefix, nullptr, &report_)),
              HasSubstr("'samples' is NULL"));
  EXPECT_THAT(error(OpregQuantize(model, nullptr, 0, prefix, nullptr, &report_)),
              HasSubstr("there are no samples"));
  const OpregQuantizeOptions unsized = {};
  EXPECT_THAT(error(FromC(&unsized)), HasSubstr("struct_size"));
  input_.data = nullptr;
  EXPECT_THAT(error(FromC(nullptr)), HasSubstr("elements on the host"));
}

}  // namespace
}  // namespace opreg::test
