#include "ops/nn/pooling.h"

#include "base/integers.h"
#include "opreg/op_traits.h"
#include "opreg/primitive.h"
#include "opreg/rewriter.h"
#include "ops/common/flops.h"
#include "ops/common/for_each.h"
#include "ops/common/rules.h"

namespace opreg::ops {
namespace {

void InferPooling(ShapeInference& shapes) {
  const auto& p = shapes.params<PoolingParams>();
  const int rank = p.window.axes() + 2;
  RequireRank(shapes, 0, p.global ? 3 : rank, p.global ? 2 + kMaxSpatialAxes : rank);
  const Shape data = shapes.in(0);
  if (!data.has_rank()) return;
  const Shape in = p.layout.Spatial(data);
  Shape out = p.global ? Shape::OfRank(in.rank(), 1) : in;
  for (int axis = 0; axis < in.rank() && !p.global; ++axis) {
    if (in[axis] == kUnknownExtent) continue;
    const Slide slide = p.window.Along(axis, in[axis]);
    if (p.convention == PoolingParams::kSame) {
      out[axis] = CeilDiv(slide.in, slide.stride);
      continue;
    }
    const int64_t room = slide.in + 2 * slide.pad - slide.kernel;
    Require(room >= 0, "kernel ", p.window.kernel, " is larger than the input ", in,
            " with padding ", p.window.pad);
    out[axis] = 1 + (p.convention == PoolingParams::kFull ? CeilDiv(room, slide.stride)
                                                          : room / slide.stride);
  }
  shapes.set_out(0, p.layout.Compose(data[0], p.layout.Channels(data), out));
}

enum Version { kV1, kCurrent };

template <Version kVersion>
PoolDesc DescribePooling(const NodeView& node) {
  const auto& p = node.params<PoolingParams>();
  return {PoolGeometry::Of(node), p.type, static_cast<int>(p.power.value_or(1)), kVersion == kV1,
          p.layout.channels_last()};
}

template <typename T, Version kVersion>
Kernel BuildPooling(KernelSetup& setup) {
  const PoolDesc desc = DescribePooling<kVersion>(setup);
  const auto cost =
      static_cast<int64_t>(std::min<double>(desc.area(), desc.pool.window.in_pixels()));
  return ForEach(setup.out().shape.size(), cost,
                 [=] OPREG_HD(int64_t i, const T* x, T* y) { y[i] = desc.At<T>(x, i); });
}

std::optional<ChannelsLast> PoolChannelsLast(const NodeView& node) {
  if (node.params<PoolingParams>().layout.channels_last()) return std::nullopt;
  return ChannelsLast{Layout::ChangeToChannelsLast(node.out().shape.rank())};
}

// Where no window leaves the input, the two versions agree.
std::optional<ValueId> LowerV1(Rewriter& rewriter, const Node& node) {
  const auto& p = node.attrs->params<PoolingParams>();
  const auto is_zero = [](int64_t pad) { return pad == 0; };
  if (!p.global && (p.convention != PoolingParams::kValid ||
                    !std::all_of(p.window.pad.begin(), p.window.pad.end(), is_zero))) {
    return std::nullopt;
  }
  return rewriter.Emit("Pooling", node.attrs->dict, node.inputs);
}

}  // namespace

void PoolingParams::Declare(Fields& fields) {
  fields.Optional("kernel", window.kernel, "The extents of the window.").AtLeast(0);
  fields.Optional("pool_type", type, {"max", "avg", "sum", "lp"}, "How a window is reduced.");
  fields.Optional("global_pool", global, "One window over everything; ignores the kernel.");
  fields.Optional("pooling_convention", convention, {"valid", "full", "same"},
                  "The number of windows is rounded down, or up, or one starts at each stride.");
  window.DeclareStrideAndPad(fields);
  fields.Optional("p_value", power, "The power of lp.");
  fields.Optional("count_include_pad", count_padding,
                  "Whether avg counts padding. By default yes.");
  layout.Declare(fields);
  fields.Ignored({"cudnn_off"});
}

void PoolingParams::Check() {
  if (!global) window.Complete();
  Require(global || convention != kSame || window.pad == Ints{0},
          "the convention 'same' is for one axis without padding");
  Require(type != kLp || (power >= 1 && power <= 3), "lp pooling needs a p_value of 1, 2 or 3");
}

PoolGeometry PoolGeometry::Of(const NodeView& node) {
  const auto& p = node.params<PoolingParams>();
  const Shape in = p.layout.Spatial(node.in(0).shape);
  WindowParams window = p.window;
  if (p.global) {
    const Ints ones(in.rank(), 1);
    window = {{in.begin(), in.end()}, ones, ones, Ints(in.rank(), 0)};
  }
  return {node.in(0).shape[0], window.Over(in, p.layout.Spatial(node.out().shape)),
          ImageIndex(node.in(0).shape, p.layout), ImageIndex(node.out().shape, p.layout),
          p.count_padding.value_or(true)};
}

ValueId EmitSubsampling(Rewriter& rewriter, ValueId image, int64_t stride) {
  return rewriter.Emit(
      "Pooling", {{"kernel", "(1,1)"}, {"stride", Str(Ints(2, stride))}, {"pool_type", "sum"}},
      {image});
}

void RegisterPooling(Transaction& tx) {
  OpDef(tx, "Pooling", "Reduces each window of each channel to one number.")
      .aliases({"_npx_pooling"})
      .inputs({"data"})
      .params<PoolingParams>()
      .shapes(InferPooling)
      .set(kChannelsLast, OfAnyRank(PoolChannelsLast))
      .set(kFitsAnySize, true)
      .set(kFlops, FlopsOfReading)
      .primitive(DescribePooling<kCurrent>)
      .real_kernel(BuildPooling<float, kCurrent>, BuildPooling<double, kCurrent>);

  OpDef(tx, "Pooling_v1", "The older Pooling, whose padding is real zeros and always counts.")
      .inputs({"data"})
      .params<PoolingParams>()
      .shapes(InferPooling)
      .set(kLower, LowerV1)
      .set(kFlops, FlopsOfReading)
      .primitive(DescribePooling<kV1>)
      .real_kernel(BuildPooling<float, kV1>, BuildPooling<double, kV1>);
}

}  // namespace opreg::ops
