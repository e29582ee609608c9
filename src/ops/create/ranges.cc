// Tensors whose elements follow from their positions, or from the shape of another tensor.
#include <algorithm>
#include <cmath>
#include <numeric>

#include "ops/common/rounded_to.h"
#include "ops/common/rules.h"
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
  const DType dtype = setup.out().dtype;
  const Progression& p = setup.params<Params>();
  if (!IsFloat(dtype)) {
    return Generate(setup, [start = WrappingInt(p.start), step = WrappingInt(p.step),
                            repeat = p.repeat] OPREG_HD(int64_t i) {
      return (start + i / repeat * step).value();
    });
  }
  return Generate(setup, [start = RoundedTo(dtype, p.start), step = RoundedTo(dtype, p.step),
                          repeat = p.repeat] OPREG_HD(int64_t i) {
    const int64_t steps = i / repeat;
    return start + static_cast<double>(steps) * step;
  });
}

struct LinspaceParams : Created {
  OPREG_HD double operator()(int64_t i) const {
    const int64_t steps = count > 1 && endpoint ? count - 1 : count;
    if (i == steps) return stop;
    return start + static_cast<double>(i) * ((stop - start) / static_cast<double>(steps));
  }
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

struct LogspaceParams : LinspaceParams {
  OPREG_HD double operator()(int64_t i) const {
    return std::pow(base, LinspaceParams::operator()(i));
  }
  void Declare(Fields& fields) {
    LinspaceParams::Declare(fields);
    fields.Optional("base", base, "What is raised to those numbers.");
  }
  double base = 10;
};

template <typename Params>
OpDef DefineSpaced(Transaction& tx, std::string_view name, std::string description) {
  return DefineCreation<Params>(tx, name, std::move(description))
      .output_shape(
          [](const ShapeInference& shapes) { return Shape{shapes.params<Params>().count}; })
      .kernel([](KernelSetup& setup) { return Generate(setup, setup.params<Params>()); });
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

Kernel BuildEye(const KernelSetup& setup, int64_t diagonal) {
  return Generate(setup, [=, columns = setup.out().shape[1]] OPREG_HD(int64_t i) {
    return i % columns - i / columns == diagonal ? 1 : 0;
  });
}

struct IdentityParams : Created {
  void Declare(Fields& fields) {
    fields.Required("shape", shape, "The two extents.").AtLeast(0);
    DeclareType(fields);
  }
  void Check() const { Require(shape.size() == 2, "shape ", shape, " must have two extents"); }
  Ints shape;
};

struct IndicesParams : Created {
  IndicesParams() : Created{DType::kInt32} {}
  void Declare(Fields& fields) {
    fields.Required("dimensions", grid, "The extents of the grid.").AtLeast(0);
    DeclareType(fields);
  }
  Ints grid;
};

Shape ShapeOfIndices(const ShapeInference& shapes) {
  const Shape grid(shapes.params<IndicesParams>().grid);
  return grid.Inserting(0, grid.rank());
}

Kernel BuildIndices(KernelSetup& setup) {
  const Shape grid = setup.out().shape.Without(0);
  return Generate(setup, [=, size = grid.size(), strides = DenseStrides(grid)] OPREG_HD(int64_t i) {
    return i / strides[i / size] % grid[i / size];
  });
}

Shape ShapeOfDiagonalIndices(const ShapeInference& shapes) {
  RequireRank(shapes, 0, 2);
  const Shape input = shapes.in(0);
  Require(input == Shape::OfRank(input.rank(), input[0]), "all extents of shape ", input,
          " must be equal");
  return {input.rank(), input[0]};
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
      .types(OutputIs<DType::kInt64>);
}

}  // namespace

void RegisterRanges(Transaction& tx) {
  for (const char* name : {"_arange", "_npi_arange"}) {
    DefineCreation<ArangeParams>(tx, name, "Numbers that are a given step apart.")
        .shapes(InferArange)
        .kernel(BuildProgression<ArangeParams>);
  }
  DefineSpaced<LinspaceParams>(tx, "_linspace", "A given number of evenly spaced numbers.")
      .aliases({"_npi_linspace"});
  DefineSpaced<LogspaceParams>(tx, "_npi_logspace",
                               "A base to the power of evenly spaced numbers.");
  for (const char* name : {"_eye", "_npi_eye"}) {
    DefineCreation<EyeParams>(tx, name, "A matrix with ones on a diagonal and zeros elsewhere.")
        .output_shape(ShapeOfEye)
        .kernel(
            [](KernelSetup& setup) { return BuildEye(setup, setup.params<EyeParams>().diagonal); });
  }
  DefineCreation<IdentityParams>(tx, "_npi_identity", "The identity matrix.")
      .output_shape(
          [](const ShapeInference& shapes) { return Shape(shapes.params<IdentityParams>().shape); })
      .kernel([](KernelSetup& setup) { return BuildEye(setup, 0); });
  DefineCreation<IndicesParams>(tx, "_npi_indices",
                                "The position of each cell of a grid, along a new first axis.")
      .output_shape(ShapeOfIndices)
      .kernel(BuildIndices);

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
  DefineOfShape(tx, "_npi_diag_indices_from",
                "The positions on the main diagonal, a row for each axis.")
      .output_shape(ShapeOfDiagonalIndices)
      .kernel([](KernelSetup& setup) {
        return Generate(setup,
                        [side = setup.out().shape[1]] OPREG_HD(int64_t i) { return i % side; });
      });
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
