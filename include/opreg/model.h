// Loads a model and runs it, from any number of threads:
//
//   const opreg::Model model = opreg::Model::Load("resnet18");
//   std::vector<float> image(3 * 224 * 224);
//   const std::vector<opreg::Tensor> outputs = model.Run({{"data", image, {1, 3, 224, 224}}});
//   const std::span<const float> scores = outputs[0].elements<float>();
//
// Inputs may have any shape that the model accepts, and are read where they lie. In a list of
// tensors, one with an empty name stands for the model's input or output at the same position.
//
// A failure throws Error or std::bad_alloc, and leaves every object usable.
#ifndef OPREG_MODEL_H_
#define OPREG_MODEL_H_

#include <chrono>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <stop_token>
#include <string>
#include <string_view>
#include <vector>

#include "opreg/error.h"
#include "opreg/tensor.h"

namespace opreg {

// The errors that are not the request's fault, and that a server reports differently.
class OPREG_API Cancelled : public Error {
 public:
  using Error::Error;
};
class OPREG_API DeadlineExceeded : public Error {
 public:
  using Error::Error;
};
class OPREG_API MemoryLimitExceeded : public Error {
 public:
  using Error::Error;
};
class OPREG_API DeviceOutOfMemory : public Error {
 public:
  using Error::Error;
};
// A GPU can do no more work in this process. The model sends later runs to its other devices.
class OPREG_API DeviceFailed : public Error {
 public:
  using Error::Error;
};

// Both kinds of options only ever grow at their end. `struct_size` tells the library which fields a
// program was compiled with: leave it alone, and name the others, as in {.threads = 1}.
// Thread-compatible.
struct LoadOptions {
  size_t struct_size = sizeof(LoadOptions);

  // Each run goes to the one with the fewest runs in progress; among equals, to the first. A run
  // with tensors on a GPU goes to that GPU. If empty, the CPU.
  std::vector<DeviceId> devices = {};
  // Shapes and dtypes to which runs are held. An input that is not listed may have any shape, and
  // has the dtype that the model declares or implies. A weight that is listed becomes an input.
  std::vector<TensorInfo> inputs = {};
  // Nodes, or outputs of nodes, to compute in place of the model's own outputs.
  std::vector<std::string> outputs = {};
  // The most threads that one run uses, the caller included. 0 is the limit of the process.
  int threads = 0;
  // Lets a GPU round the float32 operands of products to 10 bits, which is faster.
  bool allow_tf32 = false;
  // The most working memory, in bytes, of all runs and sessions together. Weights and the tensors
  // of callers do not count. A run that would exceed it throws MemoryLimitExceeded. 0 is no limit.
  int64_t memory_limit = 0;
  // kBfloat16 lets a device round the operands of convolutions and dense layers to 8 bits, if it
  // has the instructions for that. kFloat16 lets a GPU round them to that dtype, and means nothing
  // to a CPU. Sums and tensors stay float32.
  DType precision = DType::kFloat32;
};

// One kernel call of a run. Fusion makes one step of several nodes. Thread-compatible.
struct StepTime {
  std::string node;
  std::string op;
  std::string kernel;
  double flops = 0;
  std::chrono::nanoseconds time = {};
};

// The same step, as it was planned. Thread-compatible.
struct StepInfo {
  std::string node;
  std::string op;
  std::string kernel;
  std::vector<Shape> inputs;
  std::vector<Shape> outputs;
  double flops = 0;
  bool is_on_host = true;  // It neither computes on a GPU nor copies to or from one.
};

// A model as it is compiled for one set of input shapes. Where a shape depends on the data, the
// steps and the sizes end at that node. Thread-compatible.
struct PlanInfo {
  std::vector<TensorInfo> outputs = {};
  std::vector<StepInfo> steps = {};
  int64_t shared_bytes = 0;   // Weights, as the kernels hold them for all runs.
  int64_t working_bytes = 0;  // Of each run in progress.
};

struct RunOptions {
  size_t struct_size = sizeof(RunOptions);

  // These two are checked before each step, and throw DeadlineExceeded and Cancelled.
  std::chrono::steady_clock::time_point deadline = std::chrono::steady_clock::time_point::max();
  std::stop_token stop = {};
  int threads = 0;                              // Lowers LoadOptions::threads for this run.
  std::vector<StepTime>* steps = nullptr;       // Is filled with the steps that ran.
  std::vector<StepInfo>* step_infos = nullptr;  // Likewise, with their shapes.
  // The caller's cudaStream_t, on the GPU that has the run's tensors. The run uses those after the
  // work that is on this stream, and later work on it sees the outputs. So if no tensor is on the
  // host, the call may return before the GPU is done.
  std::optional<void*> stream = {};
};

// What a model counts, for Run and for sessions alike. More may be added.
enum class Counter : int {
  kSucceeded = 0,  // Runs that have ended, by how they did,
  kFailed = 1,     // for any reason but the next three,
  kCancelled = 2,
  kDeadlineExceeded = 3,
  kMemoryLimitExceeded = 4,
  kNanoseconds = 5,    // and the time that all of those took.
  kRunning = 6,        // Runs in progress now.
  kWorkingBytes = 7,   // Working memory now, in use or kept for the next run.
  kFailedDevices = 8,  // Those of devices() on which a run has thrown DeviceFailed.
};

struct Graph;

namespace internal {
class ModelState;
class SessionState;
}  // namespace internal

// A loaded model. Copies are cheap and are the same model, which lasts until the last copy and the
// last session are gone. Thread-safe, but for assignment.
class OPREG_API Model {
 public:
  // `path` is the PREFIX of PREFIX-symbol.json, either file, or a folder with one model. Unless it
  // names the parameter file, the latest epoch is taken.
  static Model Load(const std::filesystem::path& path, const LoadOptions& options = {});
  // From the contents of the two files, which are copied. A model without weights needs no second.
  static Model FromMemory(std::string_view symbol_json, std::string_view parameters,
                          const LoadOptions& options = {});
  // From a graph of opreg/graph.h, whose nodes need only an operator, a name and a dictionary. Each
  // of `weights` is copied, and fills the variable of its name. A variable may hold a constant
  // instead, which is then shared; no two may have the same id.
  static Model FromGraph(const Graph& graph, ListOf<TensorView> weights,
                         const LoadOptions& options = {});

  Model(const Model&) = default;  // Moving copies too, so that no Model is ever empty.
  Model& operator=(const Model&) = default;

  // These live as long as the model. Shapes hold what is known before any run, which is little
  // unless LoadOptions::inputs tells more. Inputs are sorted by name, with data2 before data10.
  // Those whose elements are never read come last, unless they have such a numbered name.
  std::span<const TensorInfo> inputs() const;
  std::span<const TensorInfo> outputs() const;
  std::span<const DeviceId> devices() const;

  // The outputs for inputs of these shapes. An extent that depends on the data is -1.
  std::vector<TensorInfo> InferOutputs(ListOf<TensorInfo> inputs) const;

  // The same and more, for any device. It leaves open the outputs that need further inputs. A GPU
  // that is not one of the model's need not exist.
  PlanInfo DescribePlan(ListOf<TensorInfo> inputs, DeviceId device = {}) const;

  // Runs zeros of these shapes on every device, so that the first real run is as quick as the rest.
  // It is not counted.
  void WarmUp(ListOf<TensorInfo> inputs) const;

  // Computes on the calling thread, and returns tensors in the order of outputs().
  std::vector<Tensor> Run(ListOf<TensorView> inputs, const RunOptions& options = {}) const;

  // The same, straight into the caller's memory, which must have the exact shapes and overlap no
  // other tensor. Outputs that are not wanted may be left out, and so may the inputs that only
  // they depend on. After a failure it holds anything.
  // While the shapes stay the same, this allocates nothing and takes no lock.
  void RunInto(ListOf<TensorView> inputs, ListOf<MutableTensorView> outputs,
               const RunOptions& options = {}) const;

  int64_t Count(Counter counter) const;
  int64_t Count(Counter counter, DeviceId device) const;

  // Frees the working memory that is kept for later runs.
  void ReleaseMemory() const;

 private:
  friend class Session;
  explicit Model(std::shared_ptr<internal::ModelState> state);

  std::shared_ptr<internal::ModelState> state_;
};

// Working memory of one's own, on one device, for a thread that serves one request after another.
// Thread-compatible: a run that starts while another is in progress throws Error.
class OPREG_API Session {
 public:
  explicit Session(const Model& model);          // On the device with the fewest sessions.
  Session(const Model& model, DeviceId device);  // One of the model's.
  Session(Session&&) noexcept;
  Session& operator=(Session&&) noexcept;
  ~Session();

  DeviceId device() const;

  // As Model::Run, but the outputs stay in the session, readable by the host, until its next Run
  // succeeds. So they may be that run's inputs, and those of another try if it fails. While the
  // shapes stay the same, this allocates nothing.
  std::span<const TensorView> Run(ListOf<TensorView> inputs, const RunOptions& options = {});
  void RunInto(ListOf<TensorView> inputs, ListOf<MutableTensorView> outputs,
               const RunOptions& options = {});

 private:
  std::unique_ptr<internal::SessionState> state_;
};

}  // namespace opreg

#endif  // OPREG_MODEL_H_
