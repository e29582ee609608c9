#include "backends/cuda/cudnn_graph.h"

#include <algorithm>
#include <ranges>

namespace opreg::cuda {
namespace {

using Part = cudnnBackendDescriptor_t;

// An engine that needs more is passed over. Workspaces share the arena with the tensors.
constexpr int64_t kMostWorkspaceBytes = int64_t{1} << 30;
constexpr int64_t kOperandAlignment = 16;

template <typename T>
constexpr cudnnBackendAttributeType_t TypeOf() {
  if (std::is_same_v<T, bool>) return CUDNN_TYPE_BOOLEAN;
  if (std::is_same_v<T, int64_t>) return CUDNN_TYPE_INT64;
  if (std::is_same_v<T, float>) return CUDNN_TYPE_FLOAT;
  if (std::is_same_v<T, const void*>) return CUDNN_TYPE_VOID_PTR;
  if (std::is_same_v<T, cudnnHandle_t>) return CUDNN_TYPE_HANDLE;
  if (std::is_same_v<T, cudnnDataType_t>) return CUDNN_TYPE_DATA_TYPE;
  if (std::is_same_v<T, cudnnConvolutionMode_t>) return CUDNN_TYPE_CONVOLUTION_MODE;
  if (std::is_same_v<T, cudnnPointwiseMode_t>) return CUDNN_TYPE_POINTWISE_MODE;
  if (std::is_same_v<T, cudnnNanPropagation_t>) return CUDNN_TYPE_NAN_PROPOGATION;
  if (std::is_same_v<T, cudnnBackendHeurMode_t>) return CUDNN_TYPE_HEUR_MODE;
  if (std::is_same_v<T, cudnnBackendNumericalNote_t>) return CUDNN_TYPE_NUMERICAL_NOTE;
  if (std::is_same_v<T, cudnnBackendBehaviorNote_t>) return CUDNN_TYPE_BEHAVIOR_NOTE;
  return CUDNN_TYPE_BACKEND_DESCRIPTOR;
}

// `value` is one element, or a list of them.
template <typename T>
void Set(Part part, cudnnBackendAttributeName_t name, const T& value) {
  if constexpr (std::ranges::range<T>) {
    OPREG_CUDA_CALL(cudnnBackendSetAttribute, part, name, TypeOf<typename T::value_type>(),
                    std::ssize(value), value.data());
  } else {
    OPREG_CUDA_CALL(cudnnBackendSetAttribute, part, name, TypeOf<T>(), 1, &value);
  }
}

// Descriptors are not returned but filled in, so those in `room` must exist.
template <typename T>
std::vector<T> Get(Part part, cudnnBackendAttributeName_t name, std::vector<T> room) {
  int64_t count = 0;
  OPREG_CUDA_CALL(cudnnBackendGetAttribute, part, name, TypeOf<T>(), std::ssize(room), &count,
                  room.data());
  room.resize(std::min(count, std::ssize(room)));
  return room;
}

Descriptor Create(cudnnBackendDescriptorType_t type) {
  Part part = nullptr;
  OPREG_CUDA_CALL(cudnnBackendCreateDescriptor, type, &part);
  return Descriptor(part);
}

// For where a refusal only means that cuDNN cannot do it that way.
bool Accepts(Part part) {
  const cudnnStatus_t status = cudnnBackendFinalize(part);
  const int category = CUDNN_STATUS_CATEGORY(status);
  if (category == CUDNN_STATUS_NOT_SUPPORTED || category == CUDNN_STATUS_BAD_PARAM) return false;
  Check(status, "cudnnBackendFinalize");
  return true;
}

// Configurations of engines, the most promising first.
std::vector<Descriptor> Suggest(Part graph, cudnnBackendHeurMode_t mode) {
  const Descriptor heuristics = Create(CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR);
  Set(heuristics.get(), CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, graph);
  Set(heuristics.get(), CUDNN_ATTR_ENGINEHEUR_MODE, mode);
  if (!Accepts(heuristics.get())) return {};
  int64_t count = 0;
  OPREG_CUDA_CALL(cudnnBackendGetAttribute, heuristics.get(), CUDNN_ATTR_ENGINEHEUR_RESULTS,
                  TypeOf<Part>(), 0, &count, nullptr);
  if (count == 0) return {};
  std::vector<Descriptor> configs(count);
  std::vector<Part> room(count);
  for (int64_t i = 0; i < count; ++i) {
    configs[i] = Create(CUDNN_BACKEND_ENGINECFG_DESCRIPTOR);
    room[i] = configs[i].get();
  }
  configs.resize(Get(heuristics.get(), CUDNN_ATTR_ENGINEHEUR_RESULTS, room).size());
  return configs;
}

bool IsFit(Part config, bool allows_tensor_cores) {
  const Descriptor engine = Create(CUDNN_BACKEND_ENGINE_DESCRIPTOR);
  Get<Part>(config, CUDNN_ATTR_ENGINECFG_ENGINE, {engine.get()});
  const auto numerics =
      Get(engine.get(), CUDNN_ATTR_ENGINE_NUMERICAL_NOTE,
          std::vector<cudnnBackendNumericalNote_t>(CUDNN_NUMERICAL_NOTE_TYPE_COUNT));
  const auto behavior =
      Get(engine.get(), CUDNN_ATTR_ENGINE_BEHAVIOR_NOTE,
          std::vector<cudnnBackendBehaviorNote_t>(CUDNN_BEHAVIOR_NOTE_TYPE_COUNT));
  const auto has = [](const auto& notes, auto note) {
    return std::find(notes.begin(), notes.end(), note) != notes.end();
  };
  return (allows_tensor_cores || !has(numerics, CUDNN_NUMERICAL_NOTE_TENSOR_CORE)) &&
         !has(numerics, CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS) &&
         !has(numerics, CUDNN_NUMERICAL_NOTE_REDUCED_PRECISION_REDUCTION) &&
         !has(numerics, CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC) &&
         !has(behavior, CUDNN_BEHAVIOR_NOTE_RUNTIME_COMPILATION);
}

}  // namespace

void DestroyDescriptor::operator()(Part descriptor) const noexcept {
  if (MayCallCuda()) cudnnBackendDestroyDescriptor(descriptor);
}

Part CudnnGraph::Make(cudnnBackendDescriptorType_t type) {
  return parts_.emplace_back(Create(type)).get();
}

CudnnGraph::Tensor CudnnGraph::Operand(const Ints& extents) {
  operand_ids_.push_back(std::ssize(parts_));
  return MakeTensor(extents, false);
}

CudnnGraph::Tensor CudnnGraph::Inner(const Ints& extents) { return MakeTensor(extents, true); }

CudnnGraph::Tensor CudnnGraph::MakeTensor(const Ints& extents, bool is_inner) {
  Ints strides(extents.size(), 1);
  int64_t stride = channels_last_ ? extents[1] : 1;
  for (size_t axis = extents.size(); axis-- > 0;) {
    if (axis == 1 && channels_last_) continue;
    strides[axis] = stride;
    stride *= extents[axis];
  }
  const int64_t id = std::ssize(parts_);
  const Tensor tensor = Make(CUDNN_BACKEND_TENSOR_DESCRIPTOR);
  Set(tensor, CUDNN_ATTR_TENSOR_UNIQUE_ID, id);
  Set(tensor, CUDNN_ATTR_TENSOR_DATA_TYPE,
      dtype_ == DType::kFloat16 && !is_inner ? CUDNN_DATA_HALF : CUDNN_DATA_FLOAT);
  Set(tensor, CUDNN_ATTR_TENSOR_DIMENSIONS, extents);
  Set(tensor, CUDNN_ATTR_TENSOR_STRIDES, strides);
  Set(tensor, CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, kOperandAlignment);
  Set(tensor, CUDNN_ATTR_TENSOR_IS_VIRTUAL, is_inner);
  OPREG_CUDA_CALL(cudnnBackendFinalize, tensor);
  return tensor;
}

void CudnnGraph::Convolve(const Window& window, Tensor x, Tensor weight, Tensor y,
                          bool is_backward) {
  const Part how = Make(CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR);
  Set(how, CUDNN_ATTR_CONVOLUTION_COMP_TYPE, CUDNN_DATA_FLOAT);
  Set(how, CUDNN_ATTR_CONVOLUTION_CONV_MODE, CUDNN_CROSS_CORRELATION);
  Set(how, CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, int64_t{std::ssize(window.pad)});
  Set(how, CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, window.pad);
  Set(how, CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, window.pad);
  Set(how, CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, window.stride);
  Set(how, CUDNN_ATTR_CONVOLUTION_DILATIONS, window.dilate);
  OPREG_CUDA_CALL(cudnnBackendFinalize, how);

  const Part operation =
      Make(is_backward ? CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR
                       : CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR);
  if (is_backward) {
    Set(operation, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_CONV_DESC, how);
    Set(operation, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DX, x);
    Set(operation, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_W, weight);
    Set(operation, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DY, y);
    Set(operation, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_ALPHA, 1.0F);
    Set(operation, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_BETA, 0.0F);
  } else {
    Set(operation, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC, how);
    Set(operation, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X, x);
    Set(operation, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W, weight);
    Set(operation, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y, y);
    Set(operation, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA, 1.0F);
    Set(operation, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_BETA, 0.0F);
  }
  OPREG_CUDA_CALL(cudnnBackendFinalize, operation);
  operations_.push_back(operation);
}

void CudnnGraph::Apply(cudnnPointwiseMode_t mode, Tensor a, Tensor b, Tensor y) {
  const Part how = Make(CUDNN_BACKEND_POINTWISE_DESCRIPTOR);
  Set(how, CUDNN_ATTR_POINTWISE_MODE, mode);
  Set(how, CUDNN_ATTR_POINTWISE_MATH_PREC, CUDNN_DATA_FLOAT);
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"  // It has no successor.
  if (b == nullptr) Set(how, CUDNN_ATTR_POINTWISE_NAN_PROPAGATION, CUDNN_PROPAGATE_NAN);
#pragma GCC diagnostic pop
  OPREG_CUDA_CALL(cudnnBackendFinalize, how);

  const Part operation = Make(CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR);
  Set(operation, CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR, how);
  Set(operation, CUDNN_ATTR_OPERATION_POINTWISE_XDESC, a);
  if (b != nullptr) Set(operation, CUDNN_ATTR_OPERATION_POINTWISE_BDESC, b);
  Set(operation, CUDNN_ATTR_OPERATION_POINTWISE_YDESC, y);
  OPREG_CUDA_CALL(cudnnBackendFinalize, operation);
  operations_.push_back(operation);
}

std::unique_ptr<const CudnnPlan> CudnnPlan::Find(CudaDevice& device, CudnnGraph graph,
                                                 bool allows_tf32) {
  const bool allows_tensor_cores = allows_tf32 || graph.dtype_ == DType::kFloat16;
  auto plan = std::make_unique<CudnnPlan>(device.context(), std::move(graph));
  bool is_found = false;
  device.WithPlanner(
      [&](cudnnHandle_t handle) { is_found = plan->Choose(handle, allows_tensor_cores); });
  return is_found ? std::move(plan) : nullptr;
}

CudnnPlan::~CudnnPlan() {
  context_.UseIfPossible([&] {
    while (!graph_.parts_.empty()) graph_.parts_.pop_back();
  });
}

bool CudnnPlan::Choose(cudnnHandle_t handle, bool allows_tensor_cores) {
  const Part whole = graph_.Make(CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR);
  Set(whole, CUDNN_ATTR_OPERATIONGRAPH_OPS, graph_.operations_);
  Set(whole, CUDNN_ATTR_OPERATIONGRAPH_HANDLE, handle);
  if (!Accepts(whole)) return false;
  const auto finds = [&](cudnnBackendHeurMode_t mode) {
    for (Descriptor& config : Suggest(whole, mode)) {
      if (IsFit(config.get(), allows_tensor_cores) && Adopt(handle, config)) return true;
    }
    return false;
  };
  // The engines of last resort are slow, so a fusion is not worth one.
  return finds(CUDNN_HEUR_MODE_A) ||
         (graph_.operations_.size() == 1 && finds(CUDNN_HEUR_MODE_FALLBACK));
}

bool CudnnPlan::Adopt(cudnnHandle_t handle, Descriptor& config) {
  Descriptor plan = Create(CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR);
  Set(plan.get(), CUDNN_ATTR_EXECUTION_PLAN_HANDLE, handle);
  Set(plan.get(), CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, config.get());
  if (!Accepts(plan.get())) return false;
  workspace_bytes_ = Get<int64_t>(plan.get(), CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE, {0}).at(0);
  if (workspace_bytes_ > kMostWorkspaceBytes) return false;
  graph_.parts_.push_back(std::move(config));
  plan_ = graph_.parts_.emplace_back(std::move(plan)).get();
  return true;
}

void CudnnPlan::Queue(const KernelCall& call, std::span<const void* const> operands,
                      void* workspace) const {
  const Descriptor addresses = Create(CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR);
  Set(addresses.get(), CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, graph_.operand_ids_);
  Set(addresses.get(), CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS,
      operands.first(graph_.operand_ids_.size()));
  Set<const void*>(addresses.get(), CUDNN_ATTR_VARIANT_PACK_WORKSPACE,
                   workspace_bytes_ > 0 ? workspace : nullptr);
  OPREG_CUDA_CALL(cudnnBackendFinalize, addresses.get());
  const std::lock_guard lock(mutex_);
  OPREG_CUDA_CALL(cudnnBackendExecute, CudaStream::Of(call).cudnn(), plan_, addresses.get());
}

}  // namespace opreg::cuda
