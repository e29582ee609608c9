#ifndef OPREG_OPS_NN_CONVOLUTION_H_
#define OPREG_OPS_NN_CONVOLUTION_H_

#include "opreg/inference.h"
#include "opreg/kernel.h"
#include "opreg/op_traits.h"
#include "ops/nn/window.h"

namespace opreg::ops {

// What Convolution and its relatives declare alike.
struct ConvolutionParams {
  void Declare(Fields& fields);
  void Check();
  int64_t num_inputs() const { return no_bias ? 2 : 3; }

  WindowParams window;
  int64_t num_filter = 0;
  int64_t num_group = 1;
  bool no_bias = false;
  Layout layout;
};

// The spatial extents of the output. An unknown extent stays unknown.
Shape ConvolvedExtents(const WindowParams& window, const Shape& in);

// The operator "_opreg_conv", to which convolutions are lowered:
//
//   output = activation(convolve(data, weight) * scale + shift + residual)
//
// The weight is (filters, channels / groups, kernel...) whatever the layouts are, scale and shift
// have one element for each filter, and the residual is shaped like the output.
//
// A quantised one has 8-bit data and an int8 weight, and sums their products exactly. It has two
// more inputs, of one number each. The first multiplies the residual, which may be 8-bit too. The
// second is the bound to which an 8-bit output is quantised; see ops/quantized/arithmetic.h.
struct FusedConvParams {
  static constexpr int64_t kMostQuantizedTerms = INT32_MAX / 255 / 128;  // Of one sum.

  enum Input { kData, kWeight, kScale, kShift, kResidual };
  void Declare(Fields& fields);
  void Check();

  WindowParams window;
  int64_t num_group = 1;
  bool residual = false;
  bool rectified = false;
  FusedActivation activation;
  Layout input_layout;
  Layout output_layout;
  bool quantized = false;
  DType dtype = DType::kFloat32;  // Of the output of a quantised one,
  float levels = 0;               // and what the bound becomes there.
};

Kernel BuildQuantizedConv(KernelSetup& setup);

// Null for a node of another operator.
inline const FusedConvParams* AsFusedConv(const NodeAttrs& attrs) {
  return std::any_cast<FusedConvParams>(&attrs.parsed);
}

// Emits "_opreg_conv" for channels-first data. `bias` may be absent.
ValueId EmitFusedConv(Rewriter& rewriter, const WindowParams& window, int64_t groups, ValueId data,
                      ValueId weight, std::optional<ValueId> bias);

// output = activation(convolve(data, weight) * scale + shift + residual), where data and weight are
// inputs 0 and 1. The other terms name their inputs, if they are there.
struct ConvolutionDesc {
  static constexpr const char* kKind = "convolution";
  WindowParams window;
  int64_t groups;
  Layout input_layout;
  Layout output_layout;  // Of the residual too.
  Layout weight_layout;
  std::optional<int> shift;
  std::optional<int> scale = std::nullopt;
  std::optional<int> residual = std::nullopt;
  FusedActivation activation = {};
  // A deconvolution: `window` and the weight are those of the convolution that it reverses.
  bool is_transposed = false;
  bool is_rectified = false;  // A hint that the data comes from a relu.
  // If given, it is quantised: see FusedConvParams.
  std::optional<float> levels = std::nullopt;
};

// One convolution's sizes, and its sum for one output element.
struct ConvGeometry {
  static ConvGeometry Of(const NodeView& node, const WindowParams& window, int64_t groups,
                         Layout input_layout, Layout output_layout);

  int64_t channels_per_group() const { return input.channels / groups; }

  // `weight_index` takes a filter for an item and a tap for a pixel.
  template <typename T, typename Weight>
  OPREG_HD auto Sum(const T* data, const Weight* weight, const ImageIndex& weight_index,
                    const ImageIndex::Place& at) const {
    const int64_t depth = weight_index.channels;
    data += input(at.item, at.channel / (output.channels / groups) * depth, 0);
    weight += weight_index(at.channel, 0, 0);
    decltype(*data * *weight) sum = 0;
    window.ForEachTap(at.pixel, [&](int64_t pixel, int64_t tap) {
      for (int64_t c = 0; c < depth; ++c) {
        sum += data[input(0, c, pixel)] * weight[weight_index(0, c, tap)];
      }
    });
    return sum;
  }

  int64_t batch;
  int64_t groups;
  Window window;
  ImageIndex input;
  ImageIndex output;
};

}  // namespace opreg::ops

#endif  // OPREG_OPS_NN_CONVOLUTION_H_
