// cuDNN's convolutions: which algorithm supports what, the heuristics, and the calls that compute.
#include <algorithm>
#include <cmath>
#include <cstring>
#include <span>

#include "cudnn_descriptors.h"

namespace fake_cuda {
namespace {

// Heuristics and workspace sizes assume this much of every pointer.
constexpr size_t kPointerAlignment = 16;

// Backward, x is the result and y the input.
struct Problem {
  Layout x;
  Layout w;
  Layout y;
  Geometry geometry;
  size_t axes;
  bool channels_last;
  cudnnMathType_t math;

  // Only CUDNN_FMA_MATH keeps floats off the tensor cores.
  Rounding rounding() const {
    if (x.half || math == CUDNN_FMA_MATH) return Rounding::kNone;
    return math == CUDNN_TENSOR_OP_MATH_ALLOW_CONVERSION ? Rounding::kHalf : Rounding::kTf32;
  }
};

bool IsPacked(const Layout& layout, bool channels_last) {
  const Sizes strides = PackedStrides(layout.dims, channels_last);
  for (size_t axis = 0; axis < strides.size(); ++axis) {
    if (layout.dims[axis] > 1 && layout.strides[axis] != strides[axis]) return false;
  }
  return true;
}

Problem ProblemOf(Call& call, cudnnTensorDescriptor_t x_descriptor,
                  cudnnFilterDescriptor_t w_descriptor, cudnnConvolutionDescriptor_t descriptor,
                  cudnnTensorDescriptor_t y_descriptor) {
  const Layout& x = Read(call, x_descriptor).layout;
  const Layout& w = Read(call, w_descriptor).layout;
  const Layout& y = Read(call, y_descriptor).layout;
  const cudnnConvolutionStruct& convolution = Read(call, descriptor);
  const size_t axes = convolution.pad.size();
  call.Require(y.dims == OutputDims(call, convolution, x, w), "the output has the wrong shape");
  call.Require(w.dims[0] % convolution.groups == 0, "the groups do not divide the filters");
  call.Require(x.half == w.half && x.half == y.half, "the tensors' types differ");
  call.Require(axes == 2 || axes == 3, "there must be 2 or 3 spatial axes", cudaErrorNotSupported);
  call.Require(convolution.compute_type == CUDNN_DATA_FLOAT, "the fake computes only in float",
               cudaErrorNotSupported);
  // A few algorithms take other strides, but only this is supported throughout.
  const bool channels_last = w_descriptor->channels_last;
  call.Require(IsPacked(x, channels_last) && IsPacked(y, channels_last),
               "the tensors are not packed in the filter's format", cudaErrorNotSupported);

  Geometry g = {x.dims[0], x.dims[1], w.dims[0], convolution.groups,
                convolution.mode == CUDNN_CONVOLUTION};
  for (size_t axis = 0; axis < axes; ++axis) {
    g.input[axis] = x.dims[axis + 2];
    g.kernel[axis] = w.dims[axis + 2];
    g.output[axis] = y.dims[axis + 2];
    g.pad[axis] = convolution.pad[axis];
    g.stride[axis] = convolution.stride[axis];
    g.dilation[axis] = convolution.dilation[axis];
  }
  return {x, w, y, g, axes, channels_last, convolution.math};
}

// The conditions of the reference manual's tables of algorithms.

constexpr Geometry::Axes kOnes = {1, 1, 1};

bool Always(const Problem& /*problem*/) { return true; }
bool Never(const Problem& /*problem*/) { return false; }
bool UnlessNdhwc(const Problem& p) { return p.axes == 2 || !p.channels_last; }
bool UnlessDilatedNcdhw(const Problem& p) {
  return p.axes == 2 || p.channels_last || p.geometry.dilation == kOnes;
}
bool SuitsGemm(const Problem& p) {
  return p.axes == 2 && !p.channels_last && p.geometry.dilation == kOnes;
}
bool IsUnstridedSquare(const Problem& p, int64_t side) {
  return SuitsGemm(p) && p.geometry.stride == kOnes &&
         p.geometry.kernel == Geometry::Axes{side, side, 1};
}
bool SuitsWinograd(const Problem& p) { return IsUnstridedSquare(p, 3); }
bool SuitsNonfusedWinograd(const Problem& p) { return SuitsWinograd(p) || IsUnstridedSquare(p, 5); }

bool FitsTransform(const Problem& p, int64_t largest_kernel, int64_t largest_input) {
  const Geometry& g = p.geometry;
  for (size_t axis = 0; axis < p.axes; ++axis) {
    if (g.kernel[axis] <= g.pad[axis] || g.kernel[axis] > largest_kernel ||
        g.input[axis] + 2 * g.pad[axis] > largest_input) {
      return false;
    }
  }
  return !p.channels_last && g.stride == kOnes && g.dilation == kOnes;
}
bool SuitsFft(const Problem& p) { return p.axes == 2 && FitsTransform(p, 256, 256); }
bool SuitsFftTiling(const Problem& p) { return FitsTransform(p, p.axes == 2 ? 32 : 16, INT64_MAX); }

// The sizes of workspaces are invented: none, some, and more than anybody would give.
enum class Appetite { kNone, kModest, kHuge };

struct Algorithm {
  int id;
  bool (*supports)(const Problem&);
  Appetite appetite;
  bool deterministic = true;

  size_t WorkspaceFor(const Problem& p) const {
    if (appetite == Appetite::kNone) return 0;
    return appetite == Appetite::kHuge ? size_t{6} << 30 : p.w.bytes() + 100 * id + 4;
  }
};

// In the heuristics' order, which puts the awkward ones first.
constexpr Algorithm kForward[] = {
    {CUDNN_CONVOLUTION_FWD_ALGO_FFT, SuitsFft, Appetite::kHuge},
    {CUDNN_CONVOLUTION_FWD_ALGO_WINOGRAD_NONFUSED, SuitsNonfusedWinograd, Appetite::kModest},
    {CUDNN_CONVOLUTION_FWD_ALGO_WINOGRAD, SuitsWinograd, Appetite::kModest},
    {CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_PRECOMP_GEMM, Always, Appetite::kModest},
    {CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_GEMM, UnlessNdhwc, Appetite::kNone},
    {CUDNN_CONVOLUTION_FWD_ALGO_GEMM, SuitsGemm, Appetite::kModest},
    {CUDNN_CONVOLUTION_FWD_ALGO_FFT_TILING, SuitsFftTiling, Appetite::kModest},
    {CUDNN_CONVOLUTION_FWD_ALGO_DIRECT, Never, Appetite::kNone},
};
constexpr Algorithm kBackward[] = {
    {CUDNN_CONVOLUTION_BWD_DATA_ALGO_FFT, SuitsFft, Appetite::kHuge},
    {CUDNN_CONVOLUTION_BWD_DATA_ALGO_0, UnlessNdhwc, Appetite::kNone, false},
    {CUDNN_CONVOLUTION_BWD_DATA_ALGO_WINOGRAD_NONFUSED, SuitsNonfusedWinograd, Appetite::kModest},
    {CUDNN_CONVOLUTION_BWD_DATA_ALGO_1, UnlessDilatedNcdhw, Appetite::kModest},
    {CUDNN_CONVOLUTION_BWD_DATA_ALGO_WINOGRAD, SuitsWinograd, Appetite::kModest},
    {CUDNN_CONVOLUTION_BWD_DATA_ALGO_FFT_TILING, SuitsFftTiling, Appetite::kModest},
};
using Algorithms = std::span<const Algorithm>;

const Algorithm& Named(Call& call, Algorithms algorithms, int id) {
  const auto found = std::find_if(algorithms.begin(), algorithms.end(),
                                  [&](const Algorithm& algorithm) { return algorithm.id == id; });
  call.Require(found != algorithms.end(), "there is no such algorithm");
  return *found;
}

template <typename Result>
void Rank(Call& call, Algorithms algorithms, const Problem& problem, int requested, int* returned,
          Result* results) {
  call.Require(requested > 0 && returned != nullptr && results != nullptr, "no result is wanted");
  *returned = 0;
  for (const bool supported : {true, false}) {
    for (const Algorithm& algorithm : algorithms) {
      if (algorithm.supports(problem) != supported || *returned == requested) continue;
      // Nothing promises that the math type is the descriptor's. Whoever copies it gets TF32.
      results[(*returned)++] = {
          static_cast<decltype(Result::algo)>(algorithm.id),
          supported ? CUDNN_STATUS_SUCCESS : CUDNN_STATUS_NOT_SUPPORTED,
          -1,
          supported ? algorithm.WorkspaceFor(problem) : 0,
          algorithm.deterministic ? CUDNN_DETERMINISTIC : CUDNN_NON_DETERMINISTIC,
          problem.math == CUDNN_FMA_MATH ? CUDNN_DEFAULT_MATH : problem.math,
          {}};
    }
  }
}

// Asking is a fair way to learn whether an algorithm is supported, so it is no violation.
size_t WorkspaceSize(const Algorithm& algorithm, const Problem& problem) {
  if (!algorithm.supports(problem)) Call::Fail(cudaErrorNotSupported);
  return algorithm.WorkspaceFor(problem);
}

float Scalar(Call& call, const void* address) {
  call.Require(address != nullptr && !IsDeviceAddress(address), "a factor is not on the host");
  return *static_cast<const float*>(address);
}

// result = activation(alpha * convolution(input, w) + beta * addend + bias)
struct Computation {
  bool backward;
  int algorithm;
  const void* input;
  const void* w;
  void* result;
  void* workspace;
  size_t workspace_size;
  float alpha;
  float beta;
  const void* addend;
  const void* bias = nullptr;
  bool relu = false;
  bool propagates_nan = false;
};

void AddBiasAndActivate(Floats& y, const Floats& bias, int64_t batch, const Computation& desc) {
  const size_t plane = y.size() / bias.size() / batch;
  for (size_t first = 0; first < y.size(); first += plane) {
    const float shift = bias[first / plane % bias.size()];
    for (float& value : std::span(y).subspan(first, plane)) {
      value += shift;
      if (desc.relu && (value < 0 || (std::isnan(value) && !desc.propagates_nan))) value = 0;
    }
  }
}

void Compute(Call& call, cudnnHandle_t handle, const Problem& p, const Computation& desc) {
  Stream* stream = call.OwnStream(call.Claim(handle, kCudnn).stream);
  const Algorithm& algorithm =
      Named(call, desc.backward ? Algorithms(kBackward) : Algorithms(kForward), desc.algorithm);
  call.Require(algorithm.supports(p), "the algorithm does not support this convolution",
               cudaErrorNotSupported);
  const size_t needed = algorithm.WorkspaceFor(p);
  call.Require(desc.workspace_size >= needed, "the workspace is too short");

  const Layout& from = desc.backward ? p.y : p.x;
  const Layout& to = desc.backward ? p.x : p.y;
  const Layout bias_layout = {p.x.half, {p.geometry.filters}, {1}};
  const auto reach = [&](const std::string& name, const void* address, size_t size,
                         bool is_result) {
    call.Require(!Overlap(address, size, desc.workspace, desc.workspace_size),
                 name + " overlaps the workspace");
    call.Require(is_result || !Overlap(address, size, desc.result, to.bytes()),
                 name + " overlaps the result");
    return call.Reach(stream, name, address, size, kPointerAlignment);
  };
  const std::byte* input = reach("the input", desc.input, from.bytes(), false);
  const std::byte* w = reach("the filter", desc.w, p.w.bytes(), false);
  std::byte* result = reach("the result", desc.result, to.bytes(), true);
  const std::byte* addend = reach("z", desc.addend, to.bytes(), desc.addend == desc.result);
  const std::byte* bias =
      desc.bias ? reach("the bias", desc.bias, bias_layout.bytes(), false) : nullptr;
  std::byte* workspace = desc.workspace_size == 0
                             ? nullptr
                             : call.Reach(stream, "the workspace", desc.workspace,
                                          desc.workspace_size, kPointerAlignment);

  call.CountLaunch(p.rounding());
  call.Enqueue(stream, [=] {
    if (workspace != nullptr) std::memset(workspace, kGarbage, needed);
    Floats data = Load(from, input);
    Floats weights = Load(p.w, w);
    Round(data, p.rounding());
    Round(weights, p.rounding());
    Floats values = (desc.backward ? ConvolveBackward : Convolve)(p.geometry, data, weights);
    // Only of an output does cuDNN promise that a factor of zero keeps it from being read, not of
    // z.
    Blend(values, desc.alpha, desc.beta, to, desc.beta == 0 && bias == nullptr ? nullptr : addend);
    if (bias != nullptr)
      AddBiasAndActivate(values, Load(bias_layout, bias), p.geometry.batch, desc);
    Store(values, to, result);
  });
}

void CheckFusion(Call& call, const Problem& p, int algorithm, const Layout& z, const Layout& bias,
                 cudnnActivationMode_t activation) {
  call.Require(z == p.y, "z is not described as y is");
  Sizes bias_dims(p.y.dims.size(), 1);
  bias_dims[1] = p.geometry.filters;
  call.Require(bias.dims == bias_dims && bias.strides[1] == 1 && bias.half == p.y.half,
               "the bias is not a packed (1, K, 1...) of y's type", cudaErrorNotSupported);
  call.Require(activation == CUDNN_ACTIVATION_RELU || activation == CUDNN_ACTIVATION_IDENTITY,
               "only ReLU and the identity can be fused", cudaErrorNotSupported);
  call.Require(activation == CUDNN_ACTIVATION_RELU ||
                   algorithm == CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_PRECOMP_GEMM,
               "the identity needs IMPLICIT_PRECOMP_GEMM", cudaErrorNotSupported);
  if (call->settings.fusion == Refusal::kNotSupported) Call::Fail(cudaErrorNotSupported);
  if (call->settings.fusion == Refusal::kBadParam) Call::Fail(cudaErrorInvalidValue);
}

}  // namespace
}  // namespace fake_cuda

using fake_cuda::Call;
using fake_cuda::Cudnn;
using fake_cuda::kCudnn;
using fake_cuda::ProblemOf;
using fake_cuda::Read;
using fake_cuda::Role;
using fake_cuda::Scalar;

cudnnStatus_t cudnnGetConvolutionForwardAlgorithm_v7(
    cudnnHandle_t handle, cudnnTensorDescriptor_t srcDesc, cudnnFilterDescriptor_t filterDesc,
    cudnnConvolutionDescriptor_t convDesc, cudnnTensorDescriptor_t destDesc, int requestedAlgoCount,
    int* returnedAlgoCount, cudnnConvolutionFwdAlgoPerf_t* perfResults) {
  return Cudnn(__func__, Role::kWorks, [&](Call& call) {
    call.Claim(handle, kCudnn);
    fake_cuda::Rank(call, fake_cuda::kForward,
                    ProblemOf(call, srcDesc, filterDesc, convDesc, destDesc), requestedAlgoCount,
                    returnedAlgoCount, perfResults);
  });
}

cudnnStatus_t cudnnGetConvolutionBackwardDataAlgorithm_v7(
    cudnnHandle_t handle, cudnnFilterDescriptor_t filterDesc, cudnnTensorDescriptor_t diffDesc,
    cudnnConvolutionDescriptor_t convDesc, cudnnTensorDescriptor_t gradDesc, int requestedAlgoCount,
    int* returnedAlgoCount, cudnnConvolutionBwdDataAlgoPerf_t* perfResults) {
  return Cudnn(__func__, Role::kWorks, [&](Call& call) {
    call.Claim(handle, kCudnn);
    fake_cuda::Rank(call, fake_cuda::kBackward,
                    ProblemOf(call, gradDesc, filterDesc, convDesc, diffDesc), requestedAlgoCount,
                    returnedAlgoCount, perfResults);
  });
}

cudnnStatus_t cudnnGetConvolutionForwardWorkspaceSize(
    cudnnHandle_t handle, cudnnTensorDescriptor_t xDesc, cudnnFilterDescriptor_t wDesc,
    cudnnConvolutionDescriptor_t convDesc, cudnnTensorDescriptor_t yDesc,
    cudnnConvolutionFwdAlgo_t algo, size_t* sizeInBytes) {
  return Cudnn(__func__, Role::kWorks, [&](Call& call) {
    call.Claim(handle, kCudnn);
    *sizeInBytes = fake_cuda::WorkspaceSize(fake_cuda::Named(call, fake_cuda::kForward, algo),
                                            ProblemOf(call, xDesc, wDesc, convDesc, yDesc));
  });
}

cudnnStatus_t cudnnGetConvolutionBackwardDataWorkspaceSize(
    cudnnHandle_t handle, cudnnFilterDescriptor_t wDesc, cudnnTensorDescriptor_t dyDesc,
    cudnnConvolutionDescriptor_t convDesc, cudnnTensorDescriptor_t dxDesc,
    cudnnConvolutionBwdDataAlgo_t algo, size_t* sizeInBytes) {
  return Cudnn(__func__, Role::kWorks, [&](Call& call) {
    call.Claim(handle, kCudnn);
    *sizeInBytes = fake_cuda::WorkspaceSize(fake_cuda::Named(call, fake_cuda::kBackward, algo),
                                            ProblemOf(call, dxDesc, wDesc, convDesc, dyDesc));
  });
}

cudnnStatus_t cudnnConvolutionForward(cudnnHandle_t handle, const void* alpha,
                                      cudnnTensorDescriptor_t xDesc, const void* x,
                                      cudnnFilterDescriptor_t wDesc, const void* w,
                                      cudnnConvolutionDescriptor_t convDesc,
                                      cudnnConvolutionFwdAlgo_t algo, void* workSpace,
                                      size_t workSpaceSizeInBytes, const void* beta,
                                      cudnnTensorDescriptor_t yDesc, void* y) {
  return Cudnn(__func__, Role::kWorks, [&](Call& call) {
    fake_cuda::Compute(call, handle, ProblemOf(call, xDesc, wDesc, convDesc, yDesc),
                       {/*backward=*/false, algo, x, w, y, workSpace, workSpaceSizeInBytes,
                        Scalar(call, alpha), Scalar(call, beta), y});
  });
}

cudnnStatus_t cudnnConvolutionBiasActivationForward(
    cudnnHandle_t handle, const void* alpha1, cudnnTensorDescriptor_t xDesc, const void* x,
    cudnnFilterDescriptor_t wDesc, const void* w, cudnnConvolutionDescriptor_t convDesc,
    cudnnConvolutionFwdAlgo_t algo, void* workSpace, size_t workSpaceSizeInBytes,
    const void* alpha2, cudnnTensorDescriptor_t zDesc, const void* z,
    cudnnTensorDescriptor_t biasDesc, const void* bias, cudnnActivationDescriptor_t activationDesc,
    cudnnTensorDescriptor_t yDesc, void* y) {
  return Cudnn(__func__, Role::kWorks, [&](Call& call) {
    const fake_cuda::Problem problem = ProblemOf(call, xDesc, wDesc, convDesc, yDesc);
    const cudnnActivationStruct& activation = Read(call, activationDesc);
    fake_cuda::CheckFusion(call, problem, algo, Read(call, zDesc).layout,
                           Read(call, biasDesc).layout, activation.mode);
    call.Require(bias != nullptr, "the bias is null");
    fake_cuda::Compute(call, handle, problem,
                       {/*backward=*/false, algo, x, w, y, workSpace, workSpaceSizeInBytes,
                        Scalar(call, alpha1), Scalar(call, alpha2), z, bias,
                        activation.mode == CUDNN_ACTIVATION_RELU, activation.propagates_nan});
  });
}

cudnnStatus_t cudnnConvolutionBackwardData(cudnnHandle_t handle, const void* alpha,
                                           cudnnFilterDescriptor_t wDesc, const void* w,
                                           cudnnTensorDescriptor_t dyDesc, const void* dy,
                                           cudnnConvolutionDescriptor_t convDesc,
                                           cudnnConvolutionBwdDataAlgo_t algo, void* workSpace,
                                           size_t workSpaceSizeInBytes, const void* beta,
                                           cudnnTensorDescriptor_t dxDesc, void* dx) {
  return Cudnn(__func__, Role::kWorks, [&](Call& call) {
    fake_cuda::Compute(call, handle, ProblemOf(call, dxDesc, wDesc, convDesc, dyDesc),
                       {/*backward=*/true, algo, dy, w, dx, workSpace, workSpaceSizeInBytes,
                        Scalar(call, alpha), Scalar(call, beta), dx});
  });
}
