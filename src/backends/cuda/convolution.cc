// Convolution and deconvolution through cuDNN. The scale of a fused convolution goes into its
// weights, and cuDNN adds the shift and the residual and applies a relu on the way. What it cannot
// fuse takes one more kernel.
#include "ops/nn/convolution.h"

#include <algorithm>
#include <atomic>
#include <memory>

#include "backends/cuda/elementwise.h"
#include "backends/cuda/kernels.h"
#include "backends/cuda/stream.h"

namespace opreg::cuda {
namespace {

using ops::ConvolutionDesc;

// An algorithm that needs more is passed over. Workspaces share the arena with the tensors.
constexpr size_t kMostWorkspaceBytes = size_t{1} << 30;

// Whether each output is summed from its own window. Winograd's method and the FFT mix in other
// pixels, so that one huge value or NaN would spoil them, and cuDNN cannot be told to look out.
bool IsDirect(cudnnConvolutionFwdAlgo_t algorithm) {
  return algorithm <= CUDNN_CONVOLUTION_FWD_ALGO_DIRECT;
}
bool IsDirect(cudnnConvolutionBwdDataAlgo_t algorithm) {
  return algorithm <= CUDNN_CONVOLUTION_BWD_DATA_ALGO_1;
}

// The most that cuDNN may round. Any type but FMA lets it round float32 to TF32, and conversion
// also to float16. It has none for bfloat16.
cudnnMathType_t MathTypeOf(const NodeView& node) {
  if (node.out().dtype == DType::kFloat16) return CUDNN_TENSOR_OP_MATH;
  if (node.graph().attrs.contains(kAllowFloat16)) return CUDNN_TENSOR_OP_MATH_ALLOW_CONVERSION;
  return AllowsTf32(node.graph()) ? CUDNN_TENSOR_OP_MATH : CUDNN_FMA_MATH;
}

// A descriptor of cuDNN. Once it is set, any number of threads may use it.
template <typename Handle, cudnnStatus_t (*kCreate)(Handle*), cudnnStatus_t (*kDestroy)(Handle)>
class Descriptor {
 public:
  Descriptor() { Check(kCreate(&handle_), "creating a cuDNN descriptor"); }
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;
  ~Descriptor() {
    if (MayCallCuda()) kDestroy(handle_);
  }
  operator Handle() const { return handle_; }

 private:
  Handle handle_ = nullptr;
};
using TensorDescriptor =
    Descriptor<cudnnTensorDescriptor_t, cudnnCreateTensorDescriptor, cudnnDestroyTensorDescriptor>;

// One number for each spatial axis. cuDNN wants at least two, so a sequence is an image of one row.
template <typename Numbers>
std::vector<int> Spatial(const Numbers& numbers, int for_one_row) {
  std::vector<int> result(numbers.begin(), numbers.end());
  if (result.size() == 1) result.insert(result.begin(), for_one_row);
  return result;
}

// As cuDNN lists them in any layout: the batch, the channels, and then the spatial axes.
std::vector<int> ExtentsOf(const Shape& shape, ops::Layout layout) {
  std::vector<int> extents = Spatial(layout.Spatial(shape), 1);
  extents.insert(extents.begin(),
                 {static_cast<int>(shape[0]), static_cast<int>(layout.Channels(shape))});
  return extents;
}

void SetTensor(cudnnTensorDescriptor_t tensor, cudnnDataType_t type,
               const std::vector<int>& extents, bool channels_last) {
  const int rank = static_cast<int>(extents.size());
  std::vector<int> strides(rank, 1);
  int stride = channels_last ? extents[1] : 1;
  for (int axis = rank - 1; axis >= 0; --axis) {
    if (axis == 1 && channels_last) continue;
    strides[axis] = stride;
    stride *= extents[axis];
  }
  OPREG_CUDA_CALL(cudnnSetTensorNdDescriptor, tensor, type, rank, extents.data(), strides.data());
}

// One convolution as cuDNN knows it, with the algorithm that its heuristics chose. For a
// deconvolution, it is the one that is reversed. Thread-safe.
class CudnnConvolution {
 public:
  CudnnConvolution(KernelSetup& setup, const ConvolutionDesc& desc)
      : output_bytes_(setup.out().bytes()) {
    Describe(setup, desc);
    const cudnnMathType_t math = MathTypeOf(setup);
    const std::shared_ptr<Stream> stream = setup.device()->TakeStream();
    const cudnnHandle_t cudnn = static_cast<CudaStream&>(*stream).cudnn();
    if (desc.is_transposed) {
      backward_ = Choose(cudnn, math, cudnnGetConvolutionBackwardDataAlgorithm_v7,
                         cudnnGetConvolutionBackwardDataWorkspaceSize, filter_, output_, input_,
                         CUDNN_CONVOLUTION_BWD_DATA_ALGO_1);
    } else {
      forward_ = Choose(cudnn, math, cudnnGetConvolutionForwardAlgorithm_v7,
                        cudnnGetConvolutionForwardWorkspaceSize, input_, filter_, output_,
                        CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_GEMM);
    }
    workspace_ = setup.ReserveScratch(static_cast<int64_t>(workspace_bytes_));
  }

  // Whether QueueFused is worth a try. Only one algorithm fuses without an activation.
  bool Fuses(const FusedActivation& activation) const {
    return activation == FusedActivation{.low = 0} ||
           (activation == FusedActivation() &&
            forward_ == CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_PRECOMP_GEMM);
  }

  // Returns false if cuDNN has no fused kernel for these tensors after all, or wants more workspace
  // for it. There is no way to ask beforehand. The first answer stands, so that all runs give the
  // same bits, whatever cuDNN says during a capture.
  bool QueueFused(const KernelCall& call, const void* x, const void* weight, const void* shift,
                  const void* residual, void* y) const {
    const Answer answer = answer_.load(std::memory_order_relaxed);
    if (answer == kRefused) return false;
    if (residual == nullptr) {
      // cuDNN needs an addend, and does not promise that a factor of zero keeps it from being read.
      // Zero times a NaN that an earlier run left here would be NaN.
      OPREG_CUDA_CALL(cudaMemsetAsync, y, 0, output_bytes_,
                      static_cast<cudaStream_t>(call.stream->native_handle()));
    }
    const cudnnStatus_t status = cudnnConvolutionBiasActivationForward(
        CudaStream::Of(call).cudnn(), &kOne, input_, x, filter_, weight, convolution_, forward_,
        Workspace(call), workspace_bytes_, residual != nullptr ? &kOne : &kZero, output_,
        residual != nullptr ? residual : y, shift_, shift, activation_, output_, y);
    const int category = CUDNN_STATUS_CATEGORY(status);
    if (answer == kUnasked &&
        (category == CUDNN_STATUS_NOT_SUPPORTED || category == CUDNN_STATUS_BAD_PARAM)) {
      answer_.store(kRefused, std::memory_order_relaxed);
      return false;
    }
    Check(status, "cudnnConvolutionBiasActivationForward");
    if (answer == kUnasked) answer_.store(kFused, std::memory_order_relaxed);
    return true;
  }

  void QueueForward(const KernelCall& call, const void* x, const void* weight, bool adds,
                    void* y) const {
    OPREG_CUDA_CALL(cudnnConvolutionForward, CudaStream::Of(call).cudnn(), &kOne, input_, x,
                    filter_, weight, convolution_, forward_, Workspace(call), workspace_bytes_,
                    adds ? &kOne : &kZero, output_, y);
  }

  void QueueBackward(const KernelCall& call, const void* x, const void* weight, void* y) const {
    OPREG_CUDA_CALL(cudnnConvolutionBackwardData, CudaStream::Of(call).cudnn(), &kOne, filter_,
                    weight, output_, x, convolution_, backward_, Workspace(call), workspace_bytes_,
                    &kZero, input_, y);
  }

 private:
  enum Answer { kUnasked, kFused, kRefused };

  static constexpr float kZero = 0;
  static constexpr float kOne = 1;

  void Describe(const NodeView& node, const ConvolutionDesc& desc) {
    const cudnnDataType_t type =
        node.out().dtype == DType::kFloat16 ? CUDNN_DATA_HALF : CUDNN_DATA_FLOAT;
    const bool channels_last = desc.output_layout.channels_last();
    std::vector<int> input = ExtentsOf(node.in(0).shape, desc.output_layout);
    std::vector<int> output = ExtentsOf(node.out().shape, desc.output_layout);
    if (desc.is_transposed) std::swap(input, output);
    const int rank = static_cast<int>(input.size());
    std::vector<int> shift(rank, 1);
    shift[1] = output[1];
    SetTensor(input_, type, input, channels_last);
    SetTensor(output_, type, output, channels_last);
    SetTensor(shift_, type, shift, channels_last);
    OPREG_CUDA_CALL(cudnnSetFilterNdDescriptor, filter_, type,
                    channels_last ? CUDNN_TENSOR_NHWC : CUDNN_TENSOR_NCHW, rank,
                    ExtentsOf(node.in(1).shape, desc.weight_layout).data());
    OPREG_CUDA_CALL(cudnnSetConvolutionNdDescriptor, convolution_, rank - 2,
                    Spatial(desc.window.pad, 0).data(), Spatial(desc.window.stride, 1).data(),
                    Spatial(desc.window.dilate, 1).data(), CUDNN_CROSS_CORRELATION,
                    CUDNN_DATA_FLOAT);
    OPREG_CUDA_CALL(cudnnSetConvolutionGroupCount, convolution_, static_cast<int>(desc.groups));
    OPREG_CUDA_CALL(
        cudnnSetActivationDescriptor, activation_,
        desc.activation == FusedActivation() ? CUDNN_ACTIVATION_IDENTITY : CUDNN_ACTIVATION_RELU,
        CUDNN_PROPAGATE_NAN, 0);

    std::vector<int> expected(rank);
    OPREG_CUDA_CALL(cudnnGetConvolutionNdForwardOutputDim, convolution_, input_, filter_, rank,
                    expected.data());
    Require(expected == output, "cuDNN expects another shape than ", node.out().shape);
  }

  // The first direct and deterministic algorithm that the heuristics name. Both directions take
  // their three descriptors in one order for both questions.
  template <typename First, typename Second, typename Result, typename Algorithm>
  Algorithm Choose(cudnnHandle_t cudnn, cudnnMathType_t math,
                   cudnnStatus_t (*rank)(cudnnHandle_t, First, Second, cudnnConvolutionDescriptor_t,
                                         cudnnTensorDescriptor_t, int, int*, Result*),
                   cudnnStatus_t (*measure)(cudnnHandle_t, First, Second,
                                            cudnnConvolutionDescriptor_t, cudnnTensorDescriptor_t,
                                            Algorithm, size_t*),
                   std::type_identity_t<First> first, std::type_identity_t<Second> second,
                   cudnnTensorDescriptor_t third, Algorithm last_resort) {
    OPREG_CUDA_CALL(cudnnSetConvolutionMathType, convolution_, math);
    std::vector<Result> results(size_t{2} * CUDNN_CONVOLUTION_FWD_ALGO_COUNT);
    int count = 0;
    Check(rank(cudnn, first, second, convolution_, third, static_cast<int>(results.size()), &count,
               results.data()),
          "asking cuDNN for an algorithm");
    results.resize(count);
    results.push_back(
        {last_resort, CUDNN_STATUS_SUCCESS, 0, 0, CUDNN_DETERMINISTIC, CUDNN_DEFAULT_MATH, {}});
    for (const Result& result : results) {
      if (result.status != CUDNN_STATUS_SUCCESS || result.determinism != CUDNN_DETERMINISTIC ||
          !IsDirect(result.algo)) {
        continue;
      }
      if (math != CUDNN_FMA_MATH) {
        if (result.mathType == CUDNN_TENSOR_OP_MATH_ALLOW_CONVERSION && result.mathType != math)
          continue;
        OPREG_CUDA_CALL(cudnnSetConvolutionMathType, convolution_, result.mathType);
      }
      const cudnnStatus_t status =
          measure(cudnn, first, second, convolution_, third, result.algo, &workspace_bytes_);
      if (CUDNN_STATUS_CATEGORY(status) == CUDNN_STATUS_NOT_SUPPORTED) continue;
      Check(status, "asking cuDNN for the size of a workspace");
      if (workspace_bytes_ <= kMostWorkspaceBytes) return result.algo;
    }
    Fail("cuDNN has no deterministic algorithm for it within ", kMostWorkspaceBytes,
         " bytes of workspace");
  }

  void* Workspace(const KernelCall& call) const {
    return workspace_bytes_ == 0 ? nullptr : call.get<void>(workspace_);
  }

  const int64_t output_bytes_;
  TensorDescriptor input_;
  TensorDescriptor output_;
  TensorDescriptor shift_;
  Descriptor<cudnnFilterDescriptor_t, cudnnCreateFilterDescriptor, cudnnDestroyFilterDescriptor>
      filter_;
  Descriptor<cudnnConvolutionDescriptor_t, cudnnCreateConvolutionDescriptor,
             cudnnDestroyConvolutionDescriptor>
      convolution_;
  Descriptor<cudnnActivationDescriptor_t, cudnnCreateActivationDescriptor,
             cudnnDestroyActivationDescriptor>
      activation_;
  cudnnConvolutionFwdAlgo_t forward_ = {};
  cudnnConvolutionBwdDataAlgo_t backward_ = {};
  size_t workspace_bytes_ = 0;
  Scratch workspace_;
  mutable std::atomic<Answer> answer_ = kUnasked;  // It publishes nothing else.
};

// A deconvolution may add more outputs at the far end than any convolution would leave unread. And
// if it is dilated over three axes, cuDNN has no deterministic algorithm for it.
bool SuitsCudnn(const NodeView& node, const ConvolutionDesc& desc) {
  if (desc.input_layout.channels_last() != desc.output_layout.channels_last()) return false;
  const Shape in =
      desc.output_layout.Spatial(desc.is_transposed ? node.out().shape : node.in(0).shape);
  const Shape out =
      desc.output_layout.Spatial(desc.is_transposed ? node.in(0).shape : node.out().shape);
  for (int axis = 0; axis < in.rank(); ++axis) {
    const ops::Slide slide = desc.window.Along(axis, in[axis]);
    if (desc.is_transposed && in.rank() == 3 && slide.dilate > 1) return false;
    const int64_t padded = slide.in + 2 * slide.pad;
    if (padded > INT32_MAX || (padded - slide.reach()) / slide.stride + 1 != out[axis])
      return false;
  }
  return true;
}

Kernel BuildConvolution(KernelSetup& setup, const ConvolutionDesc& desc) {
  const DType dtype = setup.out().dtype;
  const auto cudnn = std::make_shared<const CudnnConvolution>(setup, desc);
  const bool moves_channels =
      desc.output_layout.channels_last() && !desc.weight_layout.channels_last();
  const PreparedInput weights(setup, 1, {dtype, desc.scale, moves_channels});
  std::optional<PreparedInput> shifts;
  if (desc.shift) shifts.emplace(setup, *desc.shift, PreparedInput::Changes{dtype});
  const bool tries_fused =
      shifts && !desc.is_transposed && desc.groups == 1 && cudnn->Fuses(desc.activation);
  const Affine epilogue({setup.out().shape, desc.output_layout.ChannelAxis(setup.out().shape)},
                        desc.activation);

  return [=, is_transposed = desc.is_transposed, addend = desc.residual](const KernelCall& call) {
    const void* x = call.in(0);
    const void* weight = weights.Get(call).data;
    const Operand shift = shifts ? shifts->Get(call) : Operand();
    const void* residual = addend ? call.in(*addend) : nullptr;
    const Operand y{call.out(), dtype};
    if (tries_fused && cudnn->QueueFused(call, x, weight, shift.data, residual, y.data)) return;

    const bool is_in_place = residual == y.data;
    if (is_transposed) {
      cudnn->QueueBackward(call, x, weight, y.data);
    } else {
      cudnn->QueueForward(call, x, weight, is_in_place, y.data);
    }
    if (shift) {  // Every node that has a residual or an activation has one.
      epilogue.Queue(call, y, {{}, shift, Operand::Of(is_in_place ? nullptr : residual, dtype)}, y);
    }
  };
}

}  // namespace

void AddConvolutionKernels(Transaction& tx) {
  AddKernel(tx, BuildConvolution, kRealData, SuitsCudnn, "cudnn");
}

}  // namespace opreg::cuda
