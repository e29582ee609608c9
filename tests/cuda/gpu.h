// What the tests of the GPU back end share.
#ifndef OPREG_TESTS_CUDA_GPU_H_
#define OPREG_TESTS_CUDA_GPU_H_

#include <cuda_runtime_api.h>
#include <gmock/gmock.h>

#include <string>
#include <vector>

#include "capi/predictor.h"
#include "opreg/c_predict_api.h"
#include "opreg/device.h"
#include "opreg/model.h"
#include "support/net.h"

namespace opreg::test {

// What the machine has seen that its documentation forbids. Each program defines it.
std::vector<std::string> Misuses();

// A model with its inputs.
struct Case {
  Case(std::string symbol, std::string weights, Tensors values)
      : json(std::move(symbol)), params(std::move(weights)), inputs(std::move(values)) {}
  Case(const Net& net) : Case(net.json(), net.params(), net.inputs()) {}
  static Case Saved(const std::string& folder);

  // The inputs are set. The shapes and the device of `request` are filled in.
  Predictor OnGpu(int index = 0, PlanRequest request = {}) const;
  std::vector<Tensor> RunOnCpu() const { return RunModel(json, params, inputs); }

  std::string json;
  std::string params;
  Tensors inputs;
};

// Convolutions with all that fuses into them, pooling and a classifier, on "data" of (2,4,8,8).
Net ResidualNet(DType dtype = DType::kFloat32);

// Memory of the application's own, on the last GPU or pinned.
class CudaBuffer {
 public:
  CudaBuffer(const Tensor& contents, bool is_pinned = false);
  CudaBuffer(const CudaBuffer&) = delete;
  CudaBuffer& operator=(const CudaBuffer&) = delete;
  ~CudaBuffer();

  MutableTensorView Target() const { return {"", data_, like_.shape, like_.dtype, device()}; }
  TensorView Source() const { return {"", data_, like_.shape, like_.dtype, device()}; }
  Tensor Read() const;

 private:
  DeviceId device() const { return is_pinned_ ? DeviceId::Cpu() : DeviceId::Gpu(CountGpus() - 1); }

  const Tensor like_;
  const bool is_pinned_;
  void* data_ = nullptr;
};

// A stream of the application's own, on the last GPU.
class CallersStream {
 public:
  CallersStream();
  CallersStream(const CallersStream&) = delete;
  CallersStream& operator=(const CallersStream&) = delete;
  ~CallersStream();

  cudaStream_t get() const { return stream_; }
  void Copy(const CudaBuffer& to, const CudaBuffer& from) const;
  void Wait() const;

 private:
  cudaStream_t stream_ = nullptr;
};

Model LoadOnLastGpu(const Net& net);

// The first output for the one input.
Tensor RunOn(Session& session, const Tensor& input, const RunOptions& options = {});

// The operators of the steps of a plan that run on `side`.
Names OpsOn(Placement side, const Predictor& predictor);

testing::AssertionResult AreClose(const std::vector<Tensor>& actual,
                                  const std::vector<Tensor>& expected, double share = 1e-5);

// A handle of the C API, for a case whose one input is "data". Thread-compatible.
class Handle {
 public:
  Handle(const Case& c, int dev_type, int dev_id);
  Handle(const Handle&) = delete;
  Handle& operator=(const Handle&) = delete;
  ~Handle() { MXPredFree(handle_); }

  // Output 0, or nothing after a failure.
  std::vector<Tensor> Predict();
  const std::string& error() const { return error_; }  // Of creating, or of the last Predict.

 private:
  bool Succeeded(int status);

  const Tensor input_;
  PredictorHandle handle_ = nullptr;
  std::string error_;
};

// Runs body(0) to body(count - 1) on threads that start at once.
void OnThreads(int count, FunctionRef<void(int)> body);

// Runs `body` in a child of this process. It succeeds if the child exits, in the ordinary way,
// without a failed expectation and without a word.
testing::AssertionResult SucceedsInChild(FunctionRef<void()> body);

// The same in a new run of this program, in which nothing has been used yet.
#define EXPECT_IN_NEW_PROCESS(statement)          \
  GTEST_FLAG_SET(death_test_style, "threadsafe"); \
  EXPECT_EXIT((statement, ::opreg::test::ExitWithVerdict()), testing::ExitedWithCode(0), "^$")
[[noreturn]] void ExitWithVerdict();

}  // namespace opreg::test

#endif  // OPREG_TESTS_CUDA_GPU_H_
