// cuDNN's graph API, as far as convolutions need it. Its older functions make a new plan in every
// call, which takes longer than most convolutions of one image do.
#ifndef OPREG_BACKENDS_CUDA_CUDNN_GRAPH_H_
#define OPREG_BACKENDS_CUDA_CUDNN_GRAPH_H_

#include <memory>
#include <mutex>
#include <span>
#include <vector>

#include "backends/cuda/device.h"
#include "opreg/params.h"

namespace opreg::cuda {

struct DestroyDescriptor {
  void operator()(cudnnBackendDescriptor_t descriptor) const noexcept;
};
using Descriptor = std::unique_ptr<void, DestroyDescriptor>;

// A few operations on dense tensors of one dtype and layout. Extents are listed as the batch, the
// channels and two or three spatial axes, whatever the layout is. Thread-compatible.
class CudnnGraph {
 public:
  using Tensor = cudnnBackendDescriptor_t;
  struct Window {
    Ints pad;
    Ints stride;
    Ints dilate;
  };

  CudnnGraph(DType dtype, bool channels_last) : dtype_(dtype), channels_last_(channels_last) {}

  // One that is in memory. CudnnPlan::Queue takes their addresses in the order of these calls.
  Tensor Operand(const Ints& extents);
  // One that only leads from an operation to the next, in float32.
  Tensor Inner(const Ints& extents);

  // The groups follow from the channels. Backward, it computes `x` from `y`.
  void Convolve(const Window& window, Tensor x, Tensor weight, Tensor y, bool is_backward);
  void Add(Tensor a, Tensor b, Tensor sum) { Apply(CUDNN_POINTWISE_ADD, a, b, sum); }
  void Rectify(Tensor x, Tensor y) { Apply(CUDNN_POINTWISE_RELU_FWD, x, nullptr, y); }

 private:
  friend class CudnnPlan;

  cudnnBackendDescriptor_t Make(cudnnBackendDescriptorType_t type);
  Tensor MakeTensor(const Ints& extents, bool is_inner);
  void Apply(cudnnPointwiseMode_t mode, Tensor a, Tensor b, Tensor y);

  DType dtype_;
  bool channels_last_;
  std::vector<Descriptor> parts_;
  std::vector<cudnnBackendDescriptor_t> operations_;
  Ints operand_ids_;
};

// A graph with the engine that runs it. It must not outlive its device. Thread-safe.
class CudnnPlan {
 public:
  // Takes the first engine that the heuristics name which is deterministic, needs no compiler, and
  // rounds no more than it may. Null if there is none. Call it within Device::Use.
  static std::unique_ptr<const CudnnPlan> Find(CudaDevice& device, CudnnGraph graph,
                                               bool allows_tf32);

  CudnnPlan(const Context& context, CudnnGraph graph)
      : context_(context), graph_(std::move(graph)) {}
  CudnnPlan(const CudnnPlan&) = delete;
  CudnnPlan& operator=(const CudnnPlan&) = delete;
  ~CudnnPlan();

  int64_t workspace_bytes() const { return workspace_bytes_; }

  // Outputs must overlap nothing.
  void Queue(const KernelCall& call, std::span<const void* const> operands, void* workspace) const;

 private:
  bool Choose(cudnnHandle_t handle, bool allows_tensor_cores);
  bool Adopt(cudnnHandle_t handle, Descriptor& config);

  const Context& context_;
  CudnnGraph graph_;
  cudnnBackendDescriptor_t plan_ = nullptr;  // One of the graph's parts.
  int64_t workspace_bytes_ = 0;
  mutable std::mutex mutex_;  // cuDNN does not promise that two threads can queue one plan at once.
};

}  // namespace opreg::cuda

#endif  // OPREG_BACKENDS_CUDA_CUDNN_GRAPH_H_
