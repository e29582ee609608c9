// SliceChannel, _split_v2 and its kin in NumPy mode.
#include <algorithm>
#include <cstring>

#include "base/integers.h"
#include "opreg/op_traits.h"
#include "ops/common/descriptors.h"
#include "ops/common/for_each.h"
#include "ops/common/rules.h"
#include "ops/common/tiled_view.h"

namespace opreg::ops {
namespace {

struct SplitAxis {
  void DeclareAxis(Fields& fields) {
    fields.Optional("axis", axis, "The axis to split.");
    fields.Optional("squeeze_axis", squeeze, "Remove that axis, which must be left with extent 1.");
  }
  int AxisOf(const Shape& input) const { return input.Axis(axis); }

  int64_t axis = 1;
  bool squeeze = false;
};

struct SliceChannelParams : SplitAxis {
  void Declare(Fields& fields) {
    fields.Required("num_outputs", parts, "The number of equal parts.").AtLeast(1);
    DeclareAxis(fields);
  }
  int64_t num_outputs() const { return parts; }
  int64_t Start(int64_t part, int64_t extent) const {
    Require(extent % parts == 0, "an extent of ", extent, " has no ", parts, " equal parts");
    return extent / parts * part;
  }
  int64_t parts = 1;
};

struct SplitParams : SplitAxis {
  void Declare(Fields& fields) {
    fields.Required("indices", starts, "Where each part starts.").AtLeast(0);
    DeclareAxis(fields);
    fields.Optional("sections", sections, "If not 0: this many parts instead, the longer first.")
        .AtLeast(0);
  }
  void Check() const { Require(num_outputs() > 0, "either 'indices' or 'sections' must be given"); }
  int64_t num_outputs() const { return sections > 0 ? sections : std::ssize(starts); }
  int64_t Start(int64_t part, int64_t extent) const {
    if (sections > 0) return extent / sections * part + std::min(part, extent % sections);
    return part < num_outputs() && extent > 0 ? starts[part] : extent;
  }
  Ints starts;
  int64_t sections = 0;
};

// These two take the parameter `axis`, but do not heed it.
struct HsplitParams : SplitParams {
  static int AxisOf(const Shape& input) { return input.Axis(input.rank() > 1 ? 1 : 0); }
};
struct DsplitParams : SplitParams {
  static int AxisOf(const Shape& input) { return input.Axis(2); }
};

// The other axes are the same in the input and in all outputs, so any of them may tell.
template <typename Params>
void InferSplit(ShapeInference& shapes) {
  const auto& p = shapes.params<Params>();
  Shape input = shapes.in(0);
  if (!input.has_rank()) return;
  const int axis = p.AxisOf(input);
  const bool drops_axis = p.squeeze && (input.rank() > 1 || shapes.numpy_shapes());
  for (int i = 0; i < shapes.num_outputs(); ++i) {
    Shape output = shapes.out(i);
    if (output.rank() != input.rank() - int{drops_axis}) continue;
    if (drops_axis) output = output.Inserting(axis, 1);
    shapes.set_in(0, output.With(axis, kUnknownExtent));
  }
  input = shapes.in(0);
  for (int i = 0; i < shapes.num_outputs(); ++i) {
    int64_t extent = kUnknownExtent;
    if (input[axis] != kUnknownExtent) {
      extent = p.Start(i + 1, input[axis]) - p.Start(i, input[axis]);
      Require(extent >= 0, "the starts of the parts must ascend within axis ", axis, " of shape ",
              input);
      Require(!p.squeeze || extent == 1, "squeeze_axis needs parts of extent 1, not ", extent);
    }
    shapes.set_out(i, drops_axis ? input.Without(axis) : input.With(axis, extent));
  }
}

void InferSliceChannel(ShapeInference& shapes) {
  const auto& p = shapes.params<SliceChannelParams>();
  for (int i = 0; i < shapes.num_outputs(); ++i) {
    const Shape part = shapes.out(i);
    if (!part.has_rank() || p.squeeze) continue;
    const int64_t extent = part[part.Axis(p.axis)];
    shapes.set_in(0, part.With(part.Axis(p.axis), extent < 0 ? extent : extent * p.parts));
  }
  InferSplit<SliceChannelParams>(shapes);
}

// For short rows. Each part takes its share of some rows while those are in the cache.
template <typename Word>
Kernel SplitByTiles(const Ints& cuts, int64_t rows) {
  const int64_t total = cuts.back();
  const int64_t band = std::min(rows, TiledView::kMostElements / total);
  std::vector<std::optional<TiledView>> parts(cuts.size() - 1);
  for (size_t i = 0; i < parts.size(); ++i) {
    if (cuts[i + 1] > cuts[i])
      parts[i].emplace(Shape{band, cuts[i + 1] - cuts[i]}, Strides{total, 1});
  }
  return [=](const KernelCall& call) {
    call.ParallelFor(CeilDiv(rows, band), band * total, [&](int64_t begin, int64_t end) {
      for (int64_t row = begin * band; row < end * band; row += band) {
        for (size_t i = 0; i < parts.size(); ++i) {
          const int64_t length = cuts[i + 1] - cuts[i];
          if (const std::optional<TiledView>& part = parts[i]) {
            part->Gather(call.in<Word>(0),
                         {0, std::min(band, rows - row) * length, row * total + cuts[i]},
                         call.out<Word>(i) + row * length);
          }
        }
      }
    });
  };
}

template <typename Params>
Kernel BuildSplit(KernelSetup& setup) {
  const auto& p = setup.params<Params>();
  const AroundAxis around(setup.in(0).shape, p.AxisOf(setup.in(0).shape));
  Ints cuts(setup.num_outputs() + 1);  // Within one block of the outer axes.
  for (int i = 0; i < std::ssize(cuts); ++i) cuts[i] = p.Start(i, around.extent) * around.inner;
  const DType dtype = setup.in(0).dtype;
  if (around.outer > 1 && cuts.back() > 0 &&
      cuts.back() < std::min(setup.num_outputs() * kShortestCopiedRow, TiledView::kMostElements)) {
    return ByWidth(dtype,
                   [&]<typename Word>(Word) { return SplitByTiles<Word>(cuts, around.outer); });
  }
  for (int64_t& cut : cuts) cut *= WidthOf(dtype);
  return [cuts, blocks = around.outer](const KernelCall& call) {
    const int64_t parts = std::ssize(cuts) - 1;
    const int64_t cost = cuts.back() / parts / int64_t{sizeof(float)} + 1;
    call.ParallelFor(blocks * parts, cost, [&](int64_t begin, int64_t end) {
      for (int64_t index = begin; index < end; ++index) {
        const int64_t block = index / parts;
        const int64_t part = index % parts;
        const int64_t bytes = cuts[part + 1] - cuts[part];
        if (bytes == 0) continue;
        std::memcpy(call.out<std::byte>(part) + block * bytes,
                    call.in<std::byte>(0) + block * cuts.back() + cuts[part], bytes);
      }
    });
  };
}

template <typename Params>
SplitDesc DescribeSplit(const NodeView& node) {
  const auto& p = node.params<Params>();
  const AroundAxis around(node.in(0).shape, p.AxisOf(node.in(0).shape));
  return {around.outer, p.Start(0, around.extent) * around.inner * WidthOf(node.in(0).dtype)};
}

template <typename Params>
std::optional<ChannelsLast> SplitChannelsLast(const NodeView& node) {
  const Shape& input = node.in(0).shape;
  if (input.rank() != node.out().shape.rank()) return std::nullopt;
  const int axis = ChannelsLastAxis(node.params<Params>().AxisOf(input), input.rank());
  return ChannelsLast{{{"axis", Str(axis)}}};
}

template <typename Params>
OpDef DefineSplit(Transaction& tx, std::string_view name, std::string description) {
  OpDef op(tx, name, std::move(description));
  op.inputs({"data"}).params<Params>().primitive(DescribeSplit<Params>);
  return op.kernel(BuildSplit<Params>);
}

template <typename Params>
OpDef DefineSplitAt(Transaction& tx, std::string_view name, const char* axis) {
  return DefineSplit<Params>(tx, name, Str("Splits ", axis, " at given positions."))
      .outputs({}, CountOf<Params>(&Params::num_outputs))
      .shapes(InferSplit<Params>);
}

}  // namespace

void RegisterSplit(Transaction& tx) {
  DefineSplit<SliceChannelParams>(tx, "SliceChannel", "Splits an axis into equal parts.")
      .aliases({"split", "_npx_slice_channel"})
      .numbered_outputs(CountOf(&SliceChannelParams::num_outputs))
      .shapes(InferSliceChannel)
      .set(kChannelsLast, OfAnyRank(SplitChannelsLast<SliceChannelParams>));

  DefineSplitAt<SplitParams>(tx, "_split_v2", "an axis")
      .aliases({"_npi_split", "_npi_array_split"})
      .set(kChannelsLast, OfAnyRank(SplitChannelsLast<SplitParams>));
  DefineSplitAt<HsplitParams>(tx, "_npi_hsplit", "axis 1, or a vector,");
  DefineSplitAt<DsplitParams>(tx, "_npi_dsplit", "axis 2");
}

}  // namespace opreg::ops
