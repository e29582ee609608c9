// Tensors whose elements follow from their positions, or from the shape of another tensor.
#include <algorithm>
#include <cmath>
#include <numeric>

#include "ops/common/strided.h"
#include "ops/common/wrapping_int.h"
#include "ops/create/create.h"

namespace opreg::ops {
namespace {

struct Progression {
  void DeclareSteps(Fields& fields) {
    fields.Optional("step", step, "From one number to the next.");
    fields.Optional("repeat", repeat, "How often each number appears.").AtLeast(1);
  }
  double start = 0;
  double step = 1;
  int64_t repeat = 1;
};

struct ArangeParams : Progression, Created {
  void Declare(Fields& fields) {
    fields.Required("start", start,
                    "The first number; or, without stop, the end of a range from 0.");
    fields.Optional("stop", stop, "The end of the range, which is left out.");
    DeclareSteps(fields);
    fields.Optional("infer_range", infer, "Without stop: what uses the output decides its length.");
    DeclareType(fields);
  }
  void Check() {
    Require(step != 0, "'step' must not be 0");
    if (!stop && !infer) stop = std::exchange(start, 0);
  }
  std::optional<double> stop;
  bool infer = false;
};

void InferArange(ShapeInference& shapes) {
  const auto& p = shapes.params<ArangeParams>();
  if (!p.stop) return shapes.set_out(0, Shape::OfRank(1));
  const double count = std::ceil((*p.stop - p.start) / p.step);
  Require(count <= kMaxExtent && (count > 0 || shapes.numpy_shapes()), "the range from ", p.start,
          " to ", *p.stop, " by ", p.step, " must have 1 to ", kMaxExtent, " numbers");
  shapes.set_out(0, {static_cast<int64_t>(std::max(count, 0.0)) * p.repeat});
}

struct ArangeLikeParams : Progression {
  void Declare(Fields& fields) {
    fields.Optional("start", start, "The first number.");
    DeclareSteps(fields);
    fields.Optional("axis", axis,
                    "Make a vector as long as this axis, not a tensor like the input.");
    fields.Ignored({"ctx"});
  }
  std::optional<int64_t> axis;
};

Shape ShapeOfArangeLike(const ShapeInference& shapes) {
  const std::optional<int64_t> axis = shapes.params<ArangeLikeParams>().axis;
  const Shape input = shapes.in(0);
  return axis ? Shape{input[input.Axis(*axis)]} : input;
}

// As in MXNet, start and step are first converted to the output's dtype.
template <typename Params>
Kernel BuildProgression(KernelSetup& setup) {
  const auto converted = [&](double number) {
    return VisitDType(setup.out().dtype, [&]<typename T>(T) {
      return ConvertElement<double>(ConvertElement<T>(number));
    });
  };
  const Progression& p = setup.params<Params>();
  if (!IsFloat(setup.out().dtype)) {
    return Generate(setup, [start = WrappingInt(p.start), step = WrappingInt(p.step),
                            repeat = p.repeat] OPREG_HD(int64_t i) {
      return (start + i / repeat * step).value();
    });
  }
  return Generate(setup, [start = converted(p.start), step = converted(p.step),
                          repeat = p.repeat] OPREG_HD(int64_t i) {
    const int64_t steps = i / repeat;
    return start + static_cast<double>(steps) * step;
  });
}

struct LinspaceParams : Created {
  void Declare(Fields& fields) {
    fields.Required("start", start, "The first number.");
    fields.Required("stop", stop, "The end of the range.");
    fields.Required("num", count, "How many numbers.").AtLeast(0);
    fields.Optional("endpoint", endpoint, "Whether stop is the last of them.");
    DeclareType(fields);
  }
  double start = 0;
  double stop = 0;
  int64_t count = 0;
  bool endpoint = true;
};

Kernel BuildLinspace(KernelSetup& setup) {
  const auto p = setup.params<LinspaceParams>();
  const int64_t steps = std::max<int64_t>(p.count - (p.endpoint ? 1 : 0), 1);
  const double step = (p.stop - p.start) / static_cast<double>(steps);
  return Generate(setup, [=] OPREG_HD(int64_t i) {
    return i == steps ? p.stop : p.start + static_cast<double>(i) * step;
  });
}

struct EyeParams : Created {
  void Declare(Fields& fields) {
    fields.Required("N", rows, "The number of rows.").AtLeast(0);
    fields
        .Optional("M", columns, "The number of columns. By default, or outside NumPy mode if 0, N.")
        .AtLeast(0);
    fields.Optional("k", diagonal, "Which diagonal: positive ones are above the main one.");
    DeclareType(fields);
  }
  int64_t rows = 0;
  std::optional<int64_t> columns;
  int64_t diagonal = 0;
};

Shape ShapeOfEye(const ShapeInference& shapes) {
  const auto& p = shapes.params<EyeParams>();
  return {p.rows, p.columns == 0 && !shapes.numpy_shapes() ? p.rows : p.columns.value_or(p.rows)};
}

Kernel BuildEye(KernelSetup& setup) {
  return Generate(setup, [columns = setup.out().shape[1],
                          diagonal = setup.params<EyeParams>().diagonal] OPREG_HD(int64_t i) {
    return i % columns - i / columns == diagonal ? 1 : 0;
  });
}

struct IndexArrayParams {
  void Declare(Fields& fields) {
    fields.Optional("axes", axes, "The axes whose positions to list. By default all.");
  }
  Ints Resolve(const Shape& input) const {
    Ints all(input.rank());
    std::iota(all.begin(), all.end(), 0);
    Ints chosen = axes.value_or(all);
    for (int64_t& axis : chosen) axis = input.Axis(axis);
    return chosen;
  }
  std::optional<Ints> axes;
};

Shape ShapeOfIndexArray(const ShapeInference& shapes) {
  return shapes.in(0).Append(std::ssize(shapes.params<IndexArrayParams>().Resolve(shapes.in(0))));
}

Kernel BuildIndexArray(KernelSetup& setup) {
  const Shape input = setup.in(0).shape;
  const Shape axes(setup.params<IndexArrayParams>().Resolve(input));
  return Generate(setup, [=, strides = DenseStrides(input)] OPREG_HD(int64_t i) {
    const int64_t axis = axes[i % axes.rank()];
    return i / axes.rank() / strides[axis] % input[axis];
  });
}

OpDef DefineOfShape(Transaction& tx, std::string_view name, std::string description) {
  return OpDef(tx, name, std::move(description))
      .inputs({"data"})
      .ignored_inputs({0})
      .types([](TypeInference& types) { types.set_out(0, DType::kInt64); });
}

}  // namespace

void RegisterRanges(Transaction& tx) {
  for (const char* name : {"_arange", "_npi_arange"}) {
    DefineCreation<ArangeParams>(tx, name, "Numbers that are a given step apart.")
        .shapes(InferArange)
        .kernel(BuildProgression<ArangeParams>);
  }
  DefineCreation<LinspaceParams>(tx, "_linspace", "A given number of evenly spaced numbers.")
      .aliases({"_npi_linspace"})
      .output_shape(
          [](const ShapeInference& shapes) { return Shape{shapes.params<LinspaceParams>().count}; })
      .kernel(BuildLinspace);
  for (const char* name : {"_eye", "_npi_eye"}) {
    DefineCreation<EyeParams>(tx, name, "A matrix with ones on a diagonal and zeros elsewhere.")
        .output_shape(ShapeOfEye)
        .kernel(BuildEye);
  }

  OpDef(tx, "_contrib_arange_like", "Numbers that are a given step apart, one for each element.")
      .aliases({"_npx_arange_like"})
      .inputs({"data"})
      .params<ArangeLikeParams>()
      .ignored_inputs({0})
      .output_shape(ShapeOfArangeLike)
      .kernel(BuildProgression<ArangeLikeParams>);

  DefineOfShape(tx, "_contrib_index_array", "The position of each element, along a new last axis.")
      .params<IndexArrayParams>()
      .output_shape(ShapeOfIndexArray)
      .kernel(BuildIndexArray);
  DefineOfShape(tx, "shape_array", "The extents of the input.")
      .aliases({"_npx_shape_array"})
      .output_shape([](const ShapeInference& shapes) { return Shape{shapes.in(0).rank()}; })
      .kernel([](KernelSetup& setup) {
        return Generate(setup,
                        [shape = setup.in(0).shape] OPREG_HD(int64_t i) { return shape[i]; });
      });
  DefineOfShape(tx, "size_array", "The number of elements of the input.")
      .output_shape([](const ShapeInference&) { return Shape{1}; })
      .kernel([](KernelSetup& setup) {
        return Generate(setup,
                        [size = setup.in(0).shape.size()] OPREG_HD(int64_t) { return size; });
      });
}

}  // namespace opreg::ops
