// NumPy mode's insert and delete, which lengthen or shorten one axis.
#include <algorithm>
#include <utility>

#include "base/elements.h"
#include "graph/shape_probe.h"
#include "ops/common/axes.h"
#include "ops/common/expanding.h"
#include "ops/common/for_each.h"
#include "ops/common/rules.h"
#include "ops/shape/slice.h"

namespace opreg::ops {
namespace {

constexpr const char* kCountKept = "_opreg_count_kept";

// Positions along an axis: a slice if there is a step, else one index, else those of a tensor.
struct Places {
  void Declare(Fields& fields) {
    fields.Optional("start", start, "With step: the first position, as in a Python slice.");
    fields.Optional("stop", stop, "With step: the position after the last.");
    fields.Optional("step", step, "From one position to the next.");
    fields.Optional("int_ind", index, "Without step: the one position.");
    fields.Optional("axis", axis, "The axis. By default the input is flattened.");
  }
  void Check() const { Require(step != 0, "a step must not be 0"); }

  bool is_tensor() const { return !step && !index; }
  Shape ShapeToEdit(const Shape& input) const { return axis ? input : Shape{input.size()}; }
  int AxisOf(const Shape& edited) const { return edited.Axis(axis.value_or(0)); }

  // For all but a tensor. An index may lie up to `beyond` after the last position.
  Cutout Within(int64_t extent, int64_t beyond = 0) const {
    if (step) return SliceParams{{start}, {stop}, {step}}.WindowOf({extent});
    Cutout one({extent + beyond});
    one.Narrow(0, Resolve(*index, extent, beyond), 1);
    return one;
  }
  static int64_t Resolve(int64_t at, int64_t extent, int64_t beyond) {
    Require(at >= -extent && at < extent + beyond, "index ", at, " is outside an axis of extent ",
            extent);
    return at < 0 ? at + extent : at;
  }

  std::optional<int64_t> start;
  std::optional<int64_t> stop;
  std::optional<int64_t> step;
  std::optional<int64_t> index;
  std::optional<int64_t> axis;
};

// Copies slice `from` of a tensor with `extent` of them to slice `to` of output 0.
struct SliceCopier {
  SliceCopier(const Value& output, int axis)
      : around(output.shape, axis), bytes(around.inner * WidthOf(output.dtype)) {}

  void operator()(const KernelCall& call, int input, int64_t extent, int64_t from,
                  int64_t to) const {
    for (int64_t block = 0; block < around.outer; ++block) {
      std::copy_n(call.in<std::byte>(input) + (block * extent + from) * bytes, bytes,
                  call.out<std::byte>() + (block * around.extent + to) * bytes);
    }
  }

  AroundAxis around;
  int64_t bytes;
};

struct DeleteParams : Places {
  int64_t num_inputs() const { return is_tensor() ? 2 : 1; }
};

Shape ShapeAfterDelete(const ShapeInference& shapes) {
  const auto& p = shapes.params<DeleteParams>();
  const Shape input = p.ShapeToEdit(shapes.in(0));
  const int axis = p.AxisOf(input);
  return input.With(axis, p.is_tensor() ? Probed(shapes.node().attrs()).value_or(kUnknownExtent)
                                        : input[axis] - p.Within(input[axis]).shape[0]);
}

// Which positions a delete leaves. Immutable and thread-safe.
class Survivors {
 public:
  explicit Survivors(KernelSetup& setup) {
    const auto& p = setup.params<DeleteParams>();
    const Shape input = p.ShapeToEdit(setup.in(0).shape);
    extent_ = input[p.AxisOf(input)];
    marks_ = setup.ReserveScratch(extent_);
    if (p.is_tensor()) {
      dtype_ = setup.in(1).dtype;
      count_ = setup.in(1).shape.size();
    } else {
      count_ = window_.emplace(p.Within(extent_)).shape[0];
    }
  }

  // As in MXNet, those of a tensor's indices that are negative or too large delete nothing.
  std::span<const bool> Mark(const KernelCall& call) const {
    const std::span kept(call.get<bool>(marks_), extent_);
    std::fill(kept.begin(), kept.end(), true);
    for (int64_t i = 0; i < count_; ++i) {
      const int64_t at = window_ ? window_->first + i * window_->strides[0]
                                 : LoadElement<int64_t>(call.in(1), dtype_, i);
      if (at >= 0 && at < extent_) kept[at] = false;
    }
    return kept;
  }

 private:
  int64_t extent_;
  int64_t count_;  // Of indices.
  std::optional<Cutout> window_;
  DType dtype_ = DType::kUnknown;
  Scratch marks_;
};

Kernel BuildCountKept(KernelSetup& setup) {
  return [survivors = Survivors(setup)](const KernelCall& call) {
    *call.out<int64_t>() = std::ranges::count(survivors.Mark(call), true);
  };
}

Kernel BuildDelete(KernelSetup& setup) {
  const SliceCopier copy(setup.out(), setup.params<DeleteParams>().AxisOf(setup.out().shape));
  return [copy, survivors = Survivors(setup)](const KernelCall& call) {
    const std::span<const bool> kept = survivors.Mark(call);
    const int64_t count = std::ranges::count(kept, true);
    Require(count == copy.around.extent, count,
            " positions are left, but what uses the output needs ", copy.around.extent);
    for (int64_t from = 0, to = 0; from < std::ssize(kept); ++from) {
      if (kept[from]) copy(call, 0, std::ssize(kept), from, to++);
    }
  };
}

struct InsertParams : Places {
  void Declare(Fields& fields) {
    fields.Optional("val", value, "What to insert, instead of the input values.");
    Places::Declare(fields);
  }
  Names inputs() const {
    Names names = {"arr"};
    if (!value) names.emplace_back("values");
    if (is_tensor()) names.emplace_back("obj");
    return names;
  }
  std::optional<double> value;
};

// How NumPy reads the arguments of an insert. Throws Error if they do not fit.
struct Insertion {
  explicit Insertion(const NodeView& node) {
    const auto& p = node.params<InsertParams>();
    array = p.ShapeToEdit(node.in(0).shape);
    axis = p.AxisOf(array);
    const Shape places = p.is_tensor() ? node.in(node.num_inputs() - 1).shape
                         : p.step      ? p.Within(array[axis]).shape
                                       : Shape();
    Require(places.rank() <= 1, "obj has shape ", places, ", but must have at most one axis");
    if (!p.is_tensor()) window = p.Within(array[axis], 1);

    values = p.value ? Shape() : node.in(1).shape;
    while (values.rank() > array.rank() && values[0] == 1) values = values.Without(0);
    values = WithRank(values, array.rank());
    values_axis = places.rank() == 0 ? 0 : axis;
    const Shape moved = values.Without(values_axis).Inserting(axis, values[values_axis]);
    inserted = array.With(axis, places.size() == 1 ? moved[axis] : places.size());
    Require(BroadcastShape(moved, inserted) == inserted, "values of shape ", values,
            " do not broadcast to ", inserted);
  }

  Shape array;
  int axis;
  std::optional<Cutout> window;  // The positions, unless a tensor has them.
  Shape values;                  // With the rank of the array.
  int values_axis;               // The one that counts the new slices.
  Shape inserted;
};

Shape ShapeAfterInsert(const ShapeInference& shapes) {
  const Insertion in(shapes.node());
  return in.array.With(in.axis, in.array[in.axis] + in.inserted[in.axis]);
}

// The kernel needs a position for each new slice, and the slices in full.
bool IsSpelledOut(const NodeView& node) {
  if (node.num_inputs() < 3) return false;
  const Insertion in(node);
  return node.in(1).shape == in.inserted && node.in(1).dtype == node.out().dtype &&
         node.in(2).shape == Shape{in.inserted[in.axis]};
}

ValueId SpellOutInsert(Rewriter& rewriter, const Node& node) {
  const auto& p = node.attrs->params<InsertParams>();
  const Insertion in(rewriter.View(node));
  if (in.inserted.size() == 0) {
    const Shape output = rewriter.shape(node.outputs[0]);
    return rewriter.Reshape(node.inputs[0], output);
  }
  const DType dtype = rewriter.dtype(node.outputs[0]);
  ValueId values = p.value ? EmitFull(rewriter, {}, *p.value, dtype) : node.inputs[1];
  values = rewriter.Reshape(rewriter.Cast(values, dtype), in.values);
  values = EmitBroadcast(rewriter, rewriter.MoveAxis(values, in.values_axis, in.axis), in.inserted);
  ValueId places = node.inputs.back();
  if (const std::optional<Cutout>& w = in.window) {
    places = rewriter.Emit("_arange",
                           {{"start", Str(w->first)},
                            {"stop", Str(w->first + w->shape[0] * w->strides[0])},
                            {"step", Str(w->strides[0])},
                            {"dtype", "int64"}},
                           {});
  }
  return rewriter.Emit("_npi_insert_tensor", {{"axis", Str(in.axis)}},
                       {rewriter.Reshape(node.inputs[0], in.array), values,
                        EmitBroadcast(rewriter, places, {in.inserted[in.axis]})});
}

Kernel BuildInsert(KernelSetup& setup) {
  using NewSlice = std::pair<int64_t, int64_t>;  // The old one that it precedes, and its number.
  const Insertion in(setup);
  const int64_t count = in.inserted[in.axis];
  const Scratch sorted = setup.ReserveScratch(count * int64_t{sizeof(NewSlice)});
  return [=, extent = in.array[in.axis], copy = SliceCopier(setup.out(), in.axis),
          dtype = setup.in(2).dtype](const KernelCall& call) {
    auto* slices = call.get<NewSlice>(sorted);
    for (int64_t i = 0; i < count; ++i) {
      slices[i] = {Places::Resolve(LoadElement<int64_t>(call.in(2), dtype, i), extent, 1), i};
    }
    std::sort(slices, slices + count);
    for (int64_t old = 0, added = 0; old + added < extent + count;) {
      const int64_t to = old + added;
      if (added < count && slices[added].first == old) {
        copy(call, 1, count, slices[added++].second, to);
      } else {
        copy(call, 0, extent, old++, to);
      }
    }
  };
}

OpDef DefineInsert(Transaction& tx, const char* name, const char* where) {
  return OpDef(tx, name, Str("Inserts slices before ", where, ", as numpy.insert does."))
      .inputs({"arr", "values", "obj"},
              [](const NodeAttrs& attrs) { return attrs.params<InsertParams>().inputs(); })
      .params<InsertParams>()
      .output_shape(ShapeAfterInsert)
      .types(OutputTypeOfFirstInput)
      .set(kExpand, Expanding(SpellOutInsert));
}

}  // namespace

void RegisterInsertDelete(Transaction& tx) {
  DefineInsert(tx, "_npi_insert_scalar", "one position");
  DefineInsert(tx, "_npi_insert_slice", "the positions of a slice");
  DefineInsert(tx, "_npi_insert_tensor", "the positions in obj").kernel(BuildInsert, IsSpelledOut);

  OpDef(tx, "_npi_delete", "Removes the slices at some positions, as numpy.delete does.")
      .inputs({"arr", "obj"}, CountOf(&DeleteParams::num_inputs))
      .params<DeleteParams>()
      .output_shape(ShapeAfterDelete)
      .types(OutputTypeOfFirstInput)
      .set(kShapeProbe, kCountKept)
      .kernel(BuildDelete);

  DefineProbe(tx, kCountKept, "Counts the slices that _npi_delete leaves.")
      .inputs({"arr", "obj"}, CountOf(&DeleteParams::num_inputs))
      .params<DeleteParams>()
      .kernel(BuildCountKept);
}

}  // namespace opreg::ops
