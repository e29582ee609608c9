#include "cuda/gpu.h"

#include <sys/wait.h>
#include <unistd.h>

#include <filesystem>
#include <latch>
#include <thread>

namespace {
constinit bool has_lost_threads = false;
}  // namespace

// LeakSanitizer must stop every thread that it knows of and read its stack, and a child knows of
// its parent's threads without having them. The parent is checked, as is a child that lost none.
extern "C" __attribute__((visibility("default"))) int __lsan_is_turned_off() {
  return has_lost_threads ? 1 : 0;
}

namespace opreg::test {

Case Case::Saved(const std::string& folder) {
  Tensors inputs;
  for (auto& [name, tensor] : ReadArrays(ReadFile(folder + "/inputs.nd"))) inputs[name] = tensor;
  return {ReadFile(folder + "/model-symbol.json"), ReadFile(folder + "/model-0000.params"), inputs};
}

Predictor Case::OnGpu(int index, PlanRequest request) const {
  request.device = DeviceId::Gpu(index);
  return MakePredictor(json, params, inputs, std::move(request));
}

Net ResidualNet(DType dtype) {
  Net net;
  uint32_t seed = 0;
  const auto random = [&](const Shape& shape, float size) {
    return Tensor::Of(shape, Tensor::Random(shape, ++seed, -size, size).elements(), dtype);
  };
  const auto layer = [&](Net::Entry x, int64_t channels, const std::string& name) {
    const Net::Entry y = net.Op(
        "Convolution", {x, net.Weight(random({8, channels, 3, 3}, 0.2F), name + "_weight")},
        {{"kernel", "(3,3)"}, {"pad", "(1,1)"}, {"num_filter", "8"}, {"no_bias", "1"}}, name);
    std::vector<Net::Entry> inputs = {y};
    for (int i = 0; i < 4; ++i) inputs.push_back(net.Weight(Tensor::Random({8}, ++seed, 0.5, 1)));
    return net.Op("BatchNorm", inputs, {{"fix_gamma", "0"}});
  };
  const auto relu = [&](Net::Entry x) { return net.Op("Activation", {x}, {{"act_type", "relu"}}); };
  const Net::Entry stem = relu(layer(net.Input("data", random({2, 4, 8, 8}, 1)), 4, "stem"));
  const Net::Entry inner =
      net.Op("clip", {layer(stem, 8, "inner")}, {{"a_min", "0"}, {"a_max", "1"}});
  const Net::Entry block = relu(net.Op("elemwise_add", {layer(inner, 8, "outer"), stem}));
  const Net::Entry pooled = net.Op("Pooling", {block}, {{"kernel", "(2,2)"}, {"stride", "(2,2)"}});
  const Net::Entry scores = net.Op(
      "FullyConnected", {pooled, net.Weight(random({10, 128}, 0.2F)), net.Weight(random({10}, 1))},
      {{"num_hidden", "10"}});
  return net.Output(net.Op("softmax", {scores}));
}

CudaBuffer::CudaBuffer(const Tensor& contents, bool is_pinned)
    : like_(contents), is_pinned_(is_pinned) {
  const size_t bytes = contents.bytes.size();
  EXPECT_EQ(cudaSetDevice(CountGpus() - 1), cudaSuccess);
  EXPECT_EQ(
      is_pinned ? cudaHostAlloc(&data_, bytes, cudaHostAllocDefault) : cudaMalloc(&data_, bytes),
      cudaSuccess);
  EXPECT_EQ(cudaMemcpy(data_, contents.bytes.data(), bytes,
                       is_pinned ? cudaMemcpyHostToHost : cudaMemcpyHostToDevice),
            cudaSuccess);
  EXPECT_EQ(cudaDeviceSynchronize(), cudaSuccess);
}

CudaBuffer::~CudaBuffer() {
  EXPECT_EQ(is_pinned_ ? cudaFreeHost(data_) : cudaFree(data_), cudaSuccess);
}

Tensor CudaBuffer::Read() const {
  Tensor copy = like_;
  EXPECT_EQ(cudaMemcpy(copy.bytes.data(), data_, copy.bytes.size(),
                       is_pinned_ ? cudaMemcpyHostToHost : cudaMemcpyDeviceToHost),
            cudaSuccess);
  return copy;
}

CallersStream::CallersStream() {
  EXPECT_EQ(cudaSetDevice(CountGpus() - 1), cudaSuccess);
  EXPECT_EQ(cudaStreamCreateWithFlags(&stream_, cudaStreamNonBlocking), cudaSuccess);
}

CallersStream::~CallersStream() {
  Wait();
  EXPECT_EQ(cudaStreamDestroy(stream_), cudaSuccess);
}

void CallersStream::Copy(const CudaBuffer& to, const CudaBuffer& from) const {
  EXPECT_EQ(cudaMemcpyAsync(to.Target().data(), from.Source().data(), from.Source().bytes(),
                            cudaMemcpyDefault, stream_),
            cudaSuccess);
}

void CallersStream::Wait() const { EXPECT_EQ(cudaStreamSynchronize(stream_), cudaSuccess); }

Model LoadOnLastGpu(const Net& net) {
  return Model::FromMemory(net.json(), net.params(), {.devices = {DeviceId::Gpu(CountGpus() - 1)}});
}

Tensor RunOn(Session& session, const Tensor& input, const RunOptions& options) {
  const TensorView y =
      session.Run({{"", input.bytes.data(), input.shape, input.dtype}}, options)[0];
  return {y.shape(), y.dtype(), std::string(static_cast<const char*>(y.data()), y.bytes())};
}

Names OpsOn(Placement side, const Predictor& predictor) {
  Names ops;
  for (const Segment::Step& step : predictor.plan().first()->steps()) {
    if (step.kernel.placement == side) ops.push_back(step.attrs->op->name);
  }
  return ops;
}

testing::AssertionResult AreClose(const std::vector<Tensor>& actual,
                                  const std::vector<Tensor>& expected, double share) {
  if (actual.size() != expected.size()) {
    return testing::AssertionFailure() << actual.size() << " outputs, not " << expected.size();
  }
  for (size_t i = 0; i < actual.size(); ++i) {
    testing::AssertionResult result = IsCloseToScale(actual[i], expected[i], share);
    if (!result) return result << ", in output " << i;
  }
  return testing::AssertionSuccess();
}

Handle::Handle(const Case& c, int dev_type, int dev_id) : input_(c.inputs.at("data")) {
  const char* key = "data";
  const std::vector<uint32_t> extents(input_.shape.begin(), input_.shape.end());
  const uint32_t bounds[] = {0, static_cast<uint32_t>(extents.size())};
  Succeeded(MXPredCreate(c.json.c_str(), c.params.data(), static_cast<int>(c.params.size()),
                         dev_type, dev_id, 1, &key, bounds, extents.data(), &handle_));
}

bool Handle::Succeeded(int status) {
  error_ = status == 0 ? "" : MXGetLastError();
  return status == 0;
}

std::vector<Tensor> Handle::Predict() {
  const auto* elements = reinterpret_cast<const float*>(input_.bytes.data());
  uint32_t* extents = nullptr;
  uint32_t rank = 0;
  if (handle_ == nullptr ||
      !Succeeded(MXPredSetInput(handle_, "data", elements, input_.shape.size())) ||
      !Succeeded(MXPredForward(handle_)) ||
      !Succeeded(MXPredGetOutputShape(handle_, 0, &extents, &rank))) {
    return {};
  }
  Tensor output{Shape(std::vector<int64_t>(extents, extents + rank)), DType::kFloat32, {}};
  output.bytes.resize(output.shape.size() * sizeof(float));
  auto* target = reinterpret_cast<float*>(output.bytes.data());
  if (!Succeeded(MXPredGetOutput(handle_, 0, target, output.shape.size()))) return {};
  return {output};
}

void OnThreads(int count, FunctionRef<void(int)> body) {
  std::latch start(count);
  std::vector<std::jthread> threads;
  threads.reserve(count);
  for (int i = 0; i < count; ++i) {
    threads.emplace_back([&, i] {
      start.arrive_and_wait();
      body(i);
    });
  }
}

void ExitWithVerdict() {
  EXPECT_THAT(Misuses(), testing::IsEmpty());
  // A death test passes on only what is written to stderr.
  const testing::TestResult& result =
      *testing::UnitTest::GetInstance()->current_test_info()->result();
  for (int i = 0; i < result.total_part_count(); ++i) {
    std::fprintf(stderr, "line %d: %s\n", result.GetTestPartResult(i).line_number(),
                 result.GetTestPartResult(i).message());
  }
  std::exit(result.Failed() ? 1 : 0);
}

testing::AssertionResult SucceedsInChild(FunctionRef<void()> body) {
  std::fflush(nullptr);
  int pipe_ends[2];
  if (pipe(pipe_ends) != 0) return testing::AssertionFailure() << "no pipe";
  const auto threads = std::distance(std::filesystem::directory_iterator("/proc/self/task"), {});
  const pid_t child = fork();
  if (child == 0) {
    has_lost_threads = threads > 1;
    dup2(pipe_ends[1], STDERR_FILENO);
    body();
    ExitWithVerdict();
  }
  close(pipe_ends[1]);
  std::string words;
  char buffer[256];
  for (ssize_t count = 0; (count = read(pipe_ends[0], buffer, sizeof buffer)) > 0;) {
    words.append(buffer, count);
  }
  close(pipe_ends[0]);
  int status = -1;
  waitpid(child, &status, 0);
  if (status == 0 && words.empty()) return testing::AssertionSuccess();
  return testing::AssertionFailure() << "the child ended with status " << status << ": " << words;
}

}  // namespace opreg::test
