#include "cudnn_parts.h"
#include "fixture.h"

namespace standin {
namespace {

// Convolves two channels of 1 x 3 with two filters of 1 x 2, unless a test describes others.
class CudnnTest : public Fixture, protected CudnnParts {
 protected:
  enum Id { kInput, kWeights, kOutput, kBias, kAddend };
  static constexpr size_t kTensorCores = 6;
  static constexpr size_t kPlain = 7;

  void SetUp() override {
    Fixture::SetUp();
    ASSERT_EQ(cudnnCreate(&handle_), CUDNN_STATUS_SUCCESS);
    cudnnSetStream(handle_, stream_);
    addresses_ = {Upload<float>({1, 2, 3, 4, 5, 6}), Upload<float>({1, 0, 0, 1, -1, -1, 0, 0}),
                  Allocate(16), Upload<float>({1, 2}), Upload<float>({10, 20, 0, 30})};
    workspace_ = Allocate(256);
  }
  void TearDown() override {
    cudnnDestroy(handle_);
    Fixture::TearDown();
  }

  Part Plain(Part y) {
    return Forward(Window(), Tensor(kInput, {1, 2, 1, 3}), Tensor(kWeights, {2, 2, 1, 2}), y);
  }
  Part Output(int64_t id = kOutput) { return Tensor(id, {1, 2, 1, 2}); }

  Part Graph(const std::vector<Part>& operations) {
    Make(CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR);
    Set(CUDNN_ATTR_OPERATIONGRAPH_OPS, CUDNN_TYPE_BACKEND_DESCRIPTOR, operations);
    Set(CUDNN_ATTR_OPERATIONGRAPH_HANDLE, CUDNN_TYPE_HANDLE, std::vector{handle_});
    return Finalize();
  }
  Part Plan(const std::vector<Part>& operations, size_t engine = kPlain) {
    const Part graph = Graph(operations);
    const Part heuristics = Make(CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR);
    Link(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, graph);
    Set(CUDNN_ATTR_ENGINEHEUR_MODE, CUDNN_TYPE_HEUR_MODE, std::vector{CUDNN_HEUR_MODE_A});
    Finalize();
    std::vector<Part> configs(engine + 1);
    for (Part& config : configs) config = Make(CUDNN_BACKEND_ENGINECFG_DESCRIPTOR);
    int64_t count = 0;
    cudnnBackendGetAttribute(heuristics, CUDNN_ATTR_ENGINEHEUR_RESULTS,
                             CUDNN_TYPE_BACKEND_DESCRIPTOR, std::ssize(configs), &count,
                             configs.data());
    Make(CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR);
    Set(CUDNN_ATTR_EXECUTION_PLAN_HANDLE, CUDNN_TYPE_HANDLE, std::vector{handle_});
    Link(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, configs.back());
    return Finalize();
  }
  cudnnStatus_t Execute(Part plan) {
    Make(CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR);
    Set(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, CUDNN_TYPE_INT64, Sizes{0, 1, 2, 3, 4});
    Set(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, CUDNN_TYPE_VOID_PTR, addresses_);
    Set(CUDNN_ATTR_VARIANT_PACK_WORKSPACE, CUDNN_TYPE_VOID_PTR, std::vector{workspace_});
    return cudnnBackendExecute(handle_, plan, Finalize());
  }
  Floats Compute(const std::vector<Part>& operations, size_t count, size_t engine = kPlain) {
    EXPECT_EQ(Execute(Plan(operations, engine)), CUDNN_STATUS_SUCCESS);
    return Download(addresses_[kOutput], count);
  }

  cudnnHandle_t handle_ = nullptr;
  std::vector<float*> addresses_;
  float* workspace_ = nullptr;
};

TEST_F(CudnnTest, Convolves) { EXPECT_EQ(Compute({Plain(Output())}, 4), (Floats{6, 8, -3, -5})); }

TEST_F(CudnnTest, ConvolvesWithChannelsLast) {
  const Part y = Tensor(kOutput, {1, 2, 1, 2}, {4, 1, 4, 2});
  Graph({Plain(y)});
  EXPECT_TRUE(Refused(TakeStatus(), "format"));
  const Part operation = Forward(Window(), Tensor(kInput, {1, 2, 1, 3}, {6, 1, 6, 2}),
                                 Tensor(kWeights, {2, 2, 1, 2}, {4, 1, 4, 2}), y);
  EXPECT_EQ(Compute({operation}, 4), (Floats{5, -3, 9, -7}));
}

TEST_F(CudnnTest, ConvolvesWithGroupsPaddingStrideAndDilation) {
  const Part operation = Forward(Window({0, 2}, {1, 2}, {1, 2}), Tensor(kInput, {1, 2, 1, 3}),
                                 Tensor(kWeights, {2, 1, 1, 2}), Tensor(kOutput, {1, 2, 1, 3}));
  EXPECT_EQ(Compute({operation}, 6), (Floats{0, 1, 3, 4, 6, 0}));
}

TEST_F(CudnnTest, ConvolvesBackward) {
  const Part parts[] = {Window(), Tensor(kOutput, {1, 2, 1, 3}), Tensor(kWeights, {2, 2, 1, 2}),
                        Tensor(kInput, {1, 2, 1, 2})};
  Make(CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR);
  Link(CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_CONV_DESC, parts[0]);
  Link(CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DX, parts[1]);
  Link(CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_W, parts[2]);
  Link(CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DY, parts[3]);
  Set(CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_ALPHA, CUDNN_TYPE_FLOAT, std::vector{1.0F});
  Set(CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_BETA, CUDNN_TYPE_FLOAT, std::vector{0.0F});
  EXPECT_EQ(Compute({Finalize()}, 6), (Floats{-2, -5, -4, 0, 1, 2}));
}

TEST_F(CudnnTest, FusesTheSumTheBiasAndRelu) {
  const Part inner[] = {Output(-1), Output(-2), Output(-3)};
  std::vector operations = {
      Plain(inner[0]), Pointwise(CUDNN_POINTWISE_ADD, inner[0], Output(kAddend), inner[1]),
      Pointwise(CUDNN_POINTWISE_ADD, inner[1], Tensor(kBias, {1, 2, 1, 1}), inner[2]),
      Pointwise(CUDNN_POINTWISE_RELU_FWD, inner[2], nullptr, Output())};
  EXPECT_EQ(Compute(operations, 4), (Floats{17, 29, 0, 27}));
  addresses_[kAddend] = addresses_[kOutput];
  EXPECT_TRUE(Refused(Execute(Plan(operations)), "overlaps the result"));
  std::swap(operations[1], operations[2]);
  Graph(operations);
  EXPECT_TRUE(Refused(TakeStatus(), "pattern"));
}

TEST_F(CudnnTest, TensorCoresRoundToTf32) {
  addresses_[kInput] = Upload<float>({1.0001F, 0, 0, 0, 0, 0});
  EXPECT_EQ(Compute({Plain(Output())}, 1)[0], 1.0001F);
  EXPECT_EQ(Compute({Plain(Output())}, 1, kTensorCores)[0], 1);
}

TEST_F(CudnnTest, RefusesBadMemory) {
  const Part plan = Plan({Plain(Output())});
  const auto execute_with = [&](float*& field, float* value) {
    float* const old = std::exchange(field, value);
    const cudnnStatus_t status = Execute(plan);
    field = old;
    return status;
  };
  float*& input = addresses_[kInput];
  float*& output = addresses_[kOutput];
  EXPECT_TRUE(Refused(execute_with(output, output + 1), "misaligned"));
  EXPECT_TRUE(Refused(execute_with(output, input), "overlaps the result"));
  EXPECT_TRUE(Refused(execute_with(input, addresses_[kBias]), "past the end"));
  EXPECT_TRUE(Refused(execute_with(input, OnDevice2([&] { return Allocate(6); })), "another"));
  EXPECT_TRUE(Refused(execute_with(output, workspace_), "overlaps the workspace"));
  EXPECT_TRUE(Refused(execute_with(workspace_, workspace_ + 252), "past the end"));
  EXPECT_TRUE(Refused(OnDevice2([&] { return Execute(plan); }), "handle belongs to another"));
}

TEST_F(CudnnTest, RefusesAPlanWhoseHandleIsGone) {
  const Part plan = Plan({Plain(Output())});
  cudnnDestroy(handle_);
  cudnnCreate(&handle_);
  cudnnSetStream(handle_, stream_);
  EXPECT_TRUE(Refused(Execute(plan), "made the plan"));
}

}  // namespace
}  // namespace standin
