// Convolution and deconvolution through cuDNN. The scale of a fused convolution goes into its
// weights, and cuDNN adds the shift and the residual and applies a relu on the way. What it cannot
// fuse takes one more kernel.
#include "ops/nn/convolution.h"

#include <memory>

#include "backends/cuda/cudnn_graph.h"
#include "backends/cuda/elementwise.h"
#include "backends/cuda/kernels.h"

namespace opreg::cuda {
namespace {

using ops::ConvolutionJob;

// One number for each spatial axis. cuDNN wants at least two, so a sequence is an image of one row.
template <typename Numbers>
Ints Spatial(const Numbers& numbers, int64_t for_one_row) {
  Ints result(numbers.begin(), numbers.end());
  if (result.size() == 1) result.insert(result.begin(), for_one_row);
  return result;
}

Ints ExtentsOf(const Shape& shape, ops::Layout layout) {
  Ints extents = Spatial(layout.Spatial(shape), 1);
  extents.insert(extents.begin(), {shape[0], layout.Channels(shape)});
  return extents;
}

// The operands are the data, the weight and the output. If it is fused, the shift and the residual
// follow.
CudnnGraph Describe(const NodeView& node, const ConvolutionJob& job, bool is_fused) {
  using Tensor = CudnnGraph::Tensor;
  CudnnGraph graph(node.out().dtype, job.layout.channels_last());
  const Ints extents = ExtentsOf(node.out().shape, job.layout);
  const Tensor data = graph.Operand(ExtentsOf(node.in(0).shape, job.layout));
  const Tensor weight = graph.Operand(ExtentsOf(node.in(1).shape, job.weight_layout));
  const Tensor output = graph.Operand(extents);
  const CudnnGraph::Window window = {Spatial(job.window.pad, 0), Spatial(job.window.stride, 1),
                                     Spatial(job.window.dilate, 1)};
  if (job.is_transposed) {
    graph.Convolve(window, output, weight, data, true);
    return graph;
  }
  Tensor sum = is_fused ? graph.Inner(extents) : output;
  graph.Convolve(window, data, weight, sum, false);
  if (!is_fused) return graph;

  // cuDNN has fused kernels for this order.
  Ints channels(extents.size(), 1);
  channels[1] = extents[1];
  const Tensor shift = graph.Operand(channels);
  if (job.residual) {
    const Tensor convolved = std::exchange(sum, graph.Inner(extents));
    graph.Add(convolved, graph.Operand(extents), sum);
  }
  const Tensor shifted = job.clamp == Clamp() ? output : graph.Inner(extents);
  graph.Add(sum, shift, shifted);
  if (shifted != output) graph.Rectify(shifted, output);
  return graph;
}

// A deconvolution may add more outputs at the far end than any convolution would leave unread. And
// if it is dilated over three axes, cuDNN has no deterministic algorithm for it.
bool SuitsCudnn(const NodeView& node, const ConvolutionJob& job) {
  const Shape in = job.layout.Spatial(job.is_transposed ? node.out().shape : node.in(0).shape);
  const Shape out = job.layout.Spatial(job.is_transposed ? node.in(0).shape : node.out().shape);
  for (int axis = 0; axis < in.rank(); ++axis) {
    const ops::Slide slide = job.window.Along(axis, in[axis]);
    if (job.is_transposed && in.rank() == 3 && slide.dilate > 1) return false;
    const int64_t padded = slide.in + 2 * slide.pad;
    if (padded > INT32_MAX || (padded - slide.reach()) / slide.stride + 1 != out[axis])
      return false;
  }
  return RealData(node);
}

Kernel BuildConvolution(KernelSetup& setup, const ConvolutionJob& job) {
  const auto find = [&](bool is_fused) {
    return CudnnPlan::Find(static_cast<CudaDevice&>(*setup.device()),
                           Describe(setup, job, is_fused), AllowsTf32(setup.graph()));
  };
  const bool may_fuse = job.shift && !job.is_transposed && job.groups == 1 &&
                        (job.clamp == Clamp() || job.clamp == Clamp{.low = 0});
  std::shared_ptr<const CudnnPlan> plan = may_fuse ? find(true) : nullptr;
  // Every node that has a residual or a clamp has a shift.
  const bool needs_epilogue = job.shift && plan == nullptr;
  if (plan == nullptr) plan = find(false);
  Require(plan != nullptr, "cuDNN has no deterministic way to compute it");
  const Scratch workspace = setup.ReserveScratch(plan->workspace_bytes());

  const DType dtype = setup.out().dtype;
  const bool moves_channels = job.layout.channels_last() && !job.weight_layout.channels_last();
  const Adapted weights(setup, 1, {dtype, job.scale, moves_channels});
  std::optional<Adapted> shifts;
  if (job.shift) shifts.emplace(setup, *job.shift, Adapted::Changes{dtype});
  const Affine epilogue({setup.out().shape, job.layout.ChannelAxis(setup.out().shape)}, job.clamp);

  return [=, addend = job.residual](const KernelCall& call) {
    const Operand shift = shifts ? shifts->Get(call) : Operand();
    const Operand residual = Operand::Of(addend ? call.in(*addend) : nullptr, dtype);
    const Operand y{call.out(), dtype};
    const void* operands[] = {call.in(0), weights.Get(call).data, y.data, shift.data,
                              residual.data};
    plan->Queue(call, operands, call.get<void>(workspace));
    if (needs_epilogue) epilogue.Queue(call, y, {{}, shift, residual}, y);
  };
}

}  // namespace

JobKernels ConvolutionKernels() { return {KernelFor<BuildConvolution, SuitsCudnn>("cudnn")}; }

}  // namespace opreg::cuda
