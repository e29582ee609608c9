// Convolutions whose taps are moved by a second input. They are lowered to a node that gathers the
// taps into channels and an ordinary 1 by 1 convolution, which has the tuned kernels.
#include "base/integers.h"
#include "opreg/rewriter.h"
#include "ops/common/flops.h"
#include "ops/common/rules.h"
#include "ops/common/sum_of.h"
#include "ops/image/interpolation.h"
#include "ops/nn/convolution.h"

namespace opreg::ops {
namespace {

enum DeformedInput { kImage, kOffset, kMask };

// Everything but the filters.
struct GatherParams {
  void Declare(Fields& fields) {
    fields.Required("kernel", window.kernel, "The extents of a filter.").AtLeast(1);
    window.DeclareStrideAndPad(fields);
    window.DeclareDilate(fields);
    DeclareGroups(fields, groups);
    fields.Optional("modulated", is_modulated, "Whether there is a mask.");
    layout.Declare(fields);
  }
  static void DeclareGroups(Fields& fields, int64_t& groups) {
    fields.Optional("num_deformable_group", groups, "Groups of channels with their own offsets.")
        .AtLeast(1);
  }
  void Check() {
    window.Complete();
    Require(window.axes() == 2, "kernel ", window.kernel, " must have 2 axes");
  }
  int64_t num_inputs() const { return is_modulated ? 3 : 2; }
  int64_t taps() const { return window.kernel[0] * window.kernel[1]; }

  WindowParams window;
  int64_t groups = 1;
  bool is_modulated = false;
  Layout layout;
};

template <bool kIsModulated>
struct DeformableParams : ConvolutionParams {
  static constexpr int kWeight = kIsModulated ? 3 : 2;
  static constexpr int kBias = kWeight + 1;

  void Declare(Fields& fields) {
    ConvolutionParams::Declare(fields);
    GatherParams::DeclareGroups(fields, gather.groups);
    fields.Ignored({"im2col_step"});
  }
  void Check() {
    ConvolutionParams::Check();
    Require(!layout.channels_last(), "the layout must be NCHW");
    gather.window = window;
    gather.is_modulated = kIsModulated;
    gather.Check();
  }
  int64_t num_inputs() const { return no_bias ? kBias : kBias + 1; }

  GatherParams gather;
};

// Checks the offsets and the mask against known data, and returns a result with `channels`.
Shape InferTaps(ShapeInference& shapes, const GatherParams& p, int64_t channels) {
  const Shape data = shapes.in(kImage);
  const int64_t in_channels = p.layout.Channels(data);
  Require(in_channels > 0 && in_channels % p.groups == 0, "the input's ", in_channels,
          " channels do not divide into ", p.groups, " deformable groups");
  const Shape places = ConvolvedExtents(p.window, p.layout.Spatial(data));
  const auto with = [&](int64_t count) { return p.layout.Compose(data[0], count, places); };
  shapes.set_in(kOffset, with(CheckedProduct({2, p.groups, p.taps()})));
  if (p.is_modulated) shapes.set_in(kMask, with(p.groups * p.taps()));
  return with(channels);
}

void InferGather(ShapeInference& shapes) {
  RequireRank(shapes, kImage, 4, 4);
  const auto& p = shapes.params<GatherParams>();
  const int64_t channels = CheckedProduct({p.layout.Channels(shapes.in(kImage)), p.taps()});
  shapes.set_out(0, InferTaps(shapes, p, channels));
}

template <typename Params>
void InferDeformable(ShapeInference& shapes) {
  RequireRank(shapes, kImage, 4, 4);
  const auto& p = shapes.params<Params>();
  const Shape data = shapes.in(kImage);
  if (!data.is_known()) return;
  Require(data[1] % p.num_group == 0, "the input's ", data[1], " channels do not divide into ",
          p.num_group, " groups");
  shapes.set_out(0, InferTaps(shapes, p.gather, p.num_filter));
  shapes.set_in(Params::kWeight,
                Layout().Compose(p.num_filter, data[1] / p.num_group, Shape(p.window.kernel)));
  if (!p.no_bias) shapes.set_in(Params::kBias, {p.num_filter});
}

// Reads the taps of one output pixel. Trivially copyable.
template <typename T>
class TapReader {
 public:
  TapReader(const NodeView& node, const GatherParams& p)
      : window_(p.window.Over(p.layout.Spatial(node.in(kImage).shape),
                              p.layout.Spatial(node.in(kOffset).shape))),
        data_(node.in(kImage).shape, p.layout),
        offsets_(node.in(kOffset).shape, p.layout),
        mask_(node.in(p.is_modulated ? kMask : kOffset).shape, p.layout),
        groups_(p.groups),
        is_modulated_(p.is_modulated) {}

  int64_t column_length() const { return data_.channels * window_.taps(); }

  // Writes tap k of channel c to column[(c * taps + k) * stride].
  void Read(const KernelCall& call, int64_t item, int64_t pixel, T* column, int64_t stride) const {
    const int64_t taps = window_.taps();
    const int64_t depth = data_.channels / groups_;
    for (int64_t i = 0; i < groups_ * taps; ++i) {
      const int64_t tap = i % taps;
      const T* offset = call.in<T>(kOffset) + offsets_(item, 2 * i, pixel);
      const Bilinear<T> sample(
          Locate(window_.height, pixel / window_.width.out, tap / window_.width.kernel, offset[0]),
          Locate(window_.width, pixel % window_.width.out, tap % window_.width.kernel,
                 offset[offsets_.channel_stride]),
          window_.width.in, data_.pixel_stride);
      const T factor = is_modulated_ ? call.in<T>(kMask)[mask_(item, i, pixel)] : 1;
      for (int64_t first = i / taps * depth, c = first; c < first + depth; ++c) {
        column[(c * taps + tap) * stride] = factor * sample(call.in<T>(kImage) + data_(item, c, 0));
      }
    }
  }

 private:
  // The older operator drops to 0 before the first pixel, and repeats the last one.
  Neighbours<T> Locate(const Slide& slide, int64_t at, int64_t tap, T offset) const {
    const T position = slide.Start(at) + tap * slide.dilate + offset;
    if (is_modulated_) return Neighbours<T>::ZeroPadded(position, slide.in);
    return position >= 0 && position < slide.in ? Neighbours<T>::Clamped(position, slide.in)
                                                : Neighbours<T>::None();
  }

  Window window_;
  ImageIndex data_;
  ImageIndex offsets_;
  ImageIndex mask_;
  int64_t groups_;
  bool is_modulated_;
};

template <typename T>
Kernel BuildGather(KernelSetup& setup) {
  const auto& p = setup.params<GatherParams>();
  const TapReader<T> reader(setup, p);
  const ImageIndex out(setup.out().shape, p.layout);
  return [=, items = setup.out().shape[0]](const KernelCall& call) {
    call.ParallelFor(items * out.pixels, 10 * out.channels, [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) {
        const int64_t item = i / out.pixels;
        const int64_t pixel = i % out.pixels;
        reader.Read(call, item, pixel, call.out<T>() + out(item, 0, pixel), out.channel_stride);
      }
    });
  };
}

template <typename Params, typename T>
Kernel BuildDeformable(KernelSetup& setup) {
  const auto& p = setup.params<Params>();
  const TapReader<T> reader(setup, p.gather);
  const ImageIndex out(setup.out().shape, Layout());
  const int64_t length = reader.column_length() / p.num_group;
  const int64_t filters_per_group = p.num_filter / p.num_group;
  setup.ReserveLaneScratch(reader.column_length() * sizeof(T));
  return [=, items = setup.out().shape[0]](const KernelCall& call) {
    const T* bias = call.in<T>(Params::kBias);
    const auto convolve = [&](int64_t item, int64_t pixel, T* column) {
      reader.Read(call, item, pixel, column, 1);
      for (int64_t filter = 0; filter < out.channels; ++filter) {
        const T* weight = call.in<T>(Params::kWeight) + filter * length;
        const T* taps = column + filter / filters_per_group * length;
        const T sum = SumOf<T>(length, [&](int64_t k) { return weight[k] * taps[k]; });
        call.out<T>()[out(item, filter, pixel)] = sum + (bias ? bias[filter] : 0);
      }
    };
    call.ParallelFor(items * out.pixels, out.channels * length,
                     [&](int64_t begin, int64_t end, std::byte* scratch) {
                       for (int64_t i = begin; i < end; ++i) {
                         convolve(i / out.pixels, i % out.pixels, reinterpret_cast<T*>(scratch));
                       }
                     });
  };
}

template <typename Params>
std::optional<ValueId> LowerDeformable(Rewriter& rewriter, const Node& node) {
  if (!rewriter.View(node).is_all(DType::kFloat32)) return std::nullopt;
  const auto& p = node.attrs->params<Params>();
  const ValueId taps = rewriter.Emit("_opreg_deformable_taps",
                                     {{"kernel", Str(p.window.kernel)},
                                      {"stride", Str(p.window.stride)},
                                      {"pad", Str(p.window.pad)},
                                      {"dilate", Str(p.window.dilate)},
                                      {"num_deformable_group", Str(p.gather.groups)},
                                      {"modulated", Str(p.gather.is_modulated)}},
                                     {node.inputs.begin(), node.inputs.begin() + Params::kWeight});
  const ValueId weight = node.inputs[Params::kWeight];
  const Shape pointwise{p.num_filter, rewriter.shape(weight).size(1, 4), 1, 1};
  return EmitFusedConv(rewriter, {{1, 1}, {1, 1}, {1, 1}, {0, 0}}, p.num_group, taps,
                       rewriter.Reshape(weight, pointwise),
                       p.no_bias ? std::nullopt : std::optional(node.inputs[Params::kBias]));
}

std::optional<ChannelsLast> GatherChannelsLast(const NodeView& node) {
  if (node.params<GatherParams>().layout.channels_last()) return std::nullopt;
  return ChannelsLast{.changes = {{"layout", "NHWC"}}, .preferred = true};
}

template <typename Params>
OpDef DefineDeformable(OpDef op, const Names& inputs) {
  return op.inputs(inputs, CountOf(&Params::num_inputs))
      .template params<Params>()
      .shapes(InferDeformable<Params>)
      .types(AllFloats)
      .set(kLower, LowerDeformable<Params>)
      .set(kLoweredTo, {"_opreg_deformable_taps", "_opreg_conv"})
      .set(kFlops, FlopsOfLayer<Params::kWeight>)
      .real_kernel(BuildDeformable<Params, float>, BuildDeformable<Params, double>);
}

}  // namespace

void RegisterDeformableConvolution(Transaction& tx) {
  DefineDeformable<DeformableParams<false>>(
      OpDef(tx, "_contrib_DeformableConvolution",
            "A 2-D convolution whose taps are moved. The offsets' channels are (group, kernel row, "
            "kernel column, dy or dx)."),
      {"data", "offset", "weight", "bias"})
      .aliases({"_npx_deformable_convolution"});

  DefineDeformable<DeformableParams<true>>(
      OpDef(tx, "_contrib_ModulatedDeformableConvolution",
            "A deformable convolution whose taps are also weighted by a mask."),
      {"data", "offset", "mask", "weight", "bias"})
      .aliases({"_npx_modulated_deformable_convolution"});

  OpDef(tx, "_opreg_deformable_taps", "The taps of a deformable convolution, as channels.")
      .inputs({"data", "offset", "mask"}, CountOf(&GatherParams::num_inputs))
      .params<GatherParams>()
      .forward_shapes(InferGather)
      .set(kChannelsLast, GatherChannelsLast)
      .real_kernel(BuildGather<float>, BuildGather<double>);
}

}  // namespace opreg::ops
