// Operators that change only the shape.
#include <algorithm>

#include "base/text.h"
#include "graph/shape_probe.h"
#include "ops/common/expanding.h"
#include "ops/common/rules.h"

namespace opreg::ops {
namespace {

constexpr int64_t kInfer = -1;

// What the numbers in a new shape mean, other than kInfer. Each operator has codes of its own.
struct Codes {
  static constexpr int64_t kNone = INT64_MIN;
  int64_t copy = kNone;
  int64_t copy_rest = kNone;
  int64_t merge = kNone;
  int64_t split = kNone;
  int64_t drop = kNone;
};

struct NewShape {
  Ints shape;
  bool reverse = false;
};

struct ReshapeParams : NewShape {
  static constexpr Codes kCodes = {.copy = 0, .copy_rest = -2, .merge = -3, .split = -4};
  void Declare(Fields& fields) {
    fields
        .Optional("shape", shape,
                  "Extents or codes: 0 copies an extent, -1 infers one, -2 copies the rest, -3 "
                  "merges two, and -4 splits one into the next two.")
        .AtLeast(-4);
    fields.Optional("reverse", reverse, "Match the codes with the axes from the right.");
    fields.Optional("target_shape", target_shape, "The older form of shape: 0 infers an extent.")
        .AtLeast(0);
    fields.Optional("keep_highest", keep_highest, "With target_shape: keep the first extent.");
  }
  void Check() {
    if (!shape.empty()) return;
    Require(!target_shape.empty(), "either 'shape' or 'target_shape' must be given");
    shape = target_shape;
    std::replace(shape.begin(), shape.end(), 0, -1);
    if (keep_highest) shape[0] = 0;
    reverse = false;
  }

  Ints target_shape;
  bool keep_highest = false;
};

struct NumpyReshapeParams : NewShape {
  static constexpr Codes kCodes = {};
  enum Order { kRowMajor };
  void Declare(Fields& fields) {
    fields.Required("newshape", shape, "The extents, of which one may be -1.").AtLeast(kInfer);
    DeclareOrder(fields);
  }
  void DeclareOrder(Fields& fields) { fields.Optional("order", order, {"C"}, "Row-major."); }
  Order order = kRowMajor;
};

struct NpxReshapeParams : NumpyReshapeParams {
  static constexpr Codes kCodes = {
      .copy = -2, .copy_rest = -4, .merge = -5, .split = -6, .drop = -3};
  void Declare(Fields& fields) {
    fields
        .Required("newshape", shape,
                  "Extents or codes: -1 infers an extent, -2 copies one, -3 drops an extent of 1, "
                  "-4 copies the rest, -5 merges two, and -6 splits one into the next two.")
        .AtLeast(-6);
    fields.Optional("reverse", reverse, "Match the codes with the axes from the right.");
    DeclareOrder(fields);
  }
};

// The extents that `codes` make of `input`, with kInfer left in place.
Ints Decode(const Ints& input, const Ints& codes, const Codes& meaning) {
  Ints result;
  size_t axis = 0;
  const auto take = [&] {
    Require(axis < input.size(), "it runs out of axes");
    return input[axis++];
  };
  for (size_t i = 0; i < codes.size(); ++i) {
    if (codes[i] == meaning.copy) {
      result.push_back(take());
    } else if (codes[i] == meaning.copy_rest) {
      while (axis < input.size()) result.push_back(take());
    } else if (codes[i] == meaning.merge) {
      result.push_back(take());
      result.back() *= take();
    } else if (codes[i] == meaning.split) {
      Require(i + 2 < codes.size(), meaning.split, " must be followed by two extents");
      const int64_t whole = take();
      int64_t first = codes[++i];
      int64_t second = codes[++i];
      if (first == kInfer && second > 0) first = whole / second;
      if (second == kInfer && first > 0) second = whole / first;
      Require(first >= 0 && second >= 0 && first * second == whole, "an extent of ", whole,
              " does not split into ", codes[i - 1], " and ", codes[i]);
      result.insert(result.end(), {first, second});
    } else if (codes[i] == meaning.drop) {
      const int64_t extent = take();
      Require(extent == 1, "an extent of ", extent, " cannot be dropped");
    } else {
      result.push_back(codes[i]);
      ++axis;
    }
  }
  return result;
}

Shape Reshaped(const Shape& input, const NewShape& p, const Codes& codes) {
  const auto oriented = [&](Ints list) {
    if (p.reverse) std::reverse(list.begin(), list.end());
    return list;
  };
  Shape result(oriented(Decode(oriented({input.begin(), input.end()}), oriented(p.shape), codes)));
  if (const auto* open = std::find(result.begin(), result.end(), kInfer); open != result.end()) {
    const int64_t axis = open - result.begin();
    const int64_t others = result.With(axis, 1).size();
    Require(others > 0, "only one extent can be inferred, and not beside an empty axis");
    result[axis] = input.size() / others;
  }
  Require(result.size() == input.size(), "the numbers of elements differ");
  return result;
}

// The number of elements stays the same, which gives one extent of the input if that is all it
// lacks.
void InferOnlyUnknownExtent(ShapeInference& shapes) {
  const Shape input = shapes.in(0);
  const auto* open = std::find(input.begin(), input.end(), kUnknownExtent);
  if (open == input.end() || !shapes.out().is_known()) return;
  const int64_t others = input.With(open - input.begin(), 1).size();
  if (others > 0) shapes.set_in(0, input.With(open - input.begin(), shapes.out().size() / others));
}

void InferNewShape(ShapeInference& shapes, const NewShape& p, const Codes& codes) {
  const Shape input = shapes.in(0);
  if (input.is_known()) {
    return shapes.set_out(
        0, WithContext([&] { return Str("cannot reshape ", input, " by ", p.shape); },
                       [&] { return Reshaped(input, p, codes); }));
  }
  Ints partial = p.shape;
  std::replace(partial.begin(), partial.end(), codes.copy, kUnknownExtent);
  if (std::all_of(partial.begin(), partial.end(), [](int64_t code) { return code >= kInfer; })) {
    shapes.set_out(0, Shape(partial));
  }
  InferOnlyUnknownExtent(shapes);
}

void InferDynamicShape(ShapeInference& shapes) {
  RequireRank(shapes, 1, 1, 1);
  Require(shapes.in(1).size() <= 3 * kMaxRank, "shape has ", shapes.in(1).size(),
          " codes, which are too many");
  const AttrDict& dict = shapes.node().attrs().dict;
  if (const auto codes = dict.find(kProbed); codes != dict.end()) {
    InferNewShape(shapes, ParseParams<ReshapeParams>({{"shape", codes->second}}),
                  ReshapeParams::kCodes);
  }
  if (!shapes.inputs_known() || !shapes.out().is_known()) return;
  Require(shapes.out().size() == shapes.in(0).size(), "cannot reshape ", shapes.in(0), " to ",
          shapes.out());
}

template <typename Params>
OpDef DefineReshape(Transaction& tx, std::string_view name, const char* input) {
  OpDef op(tx, name, "Gives the elements another shape.");
  op.inputs({input}).params<Params>();
  return op
      .shapes([](ShapeInference& shapes) {
        InferNewShape(shapes, shapes.params<Params>(), Params::kCodes);
      })
      .view();
}

struct ReshapeLikeParams {
  // Some neighbouring axes.
  struct Range {
    std::pair<int64_t, int64_t> Resolve(const Shape& shape) const {
      const auto resolve = [&](int64_t axis) { return axis < 0 ? axis + shape.rank() : axis; };
      const int64_t first = resolve(begin.value_or(0));
      const int64_t last = resolve(end.value_or(shape.rank()));
      Require(first >= 0 && first <= last && last <= shape.rank(), "axes ", first, " to ", last,
              " are not a range within shape ", shape);
      return {first, last};
    }
    std::optional<int64_t> begin;
    std::optional<int64_t> end;
  };
  void Declare(Fields& fields) {
    fields.Optional("lhs_begin", lhs.begin, "The first axis of lhs to replace.");
    fields.Optional("lhs_end", lhs.end, "The axis after the last.");
    fields.Optional("rhs_begin", rhs.begin, "The first axis of rhs to put in their place.");
    fields.Optional("rhs_end", rhs.end, "The axis after the last.");
  }
  Range lhs;
  Range rhs;
};

Shape ReshapedLike(const ShapeInference& shapes) {
  const auto& p = shapes.params<ReshapeLikeParams>();
  const Shape input = shapes.in(0);
  const auto [first, last] = p.lhs.Resolve(input);
  const auto [like_first, like_last] = p.rhs.Resolve(shapes.in(1));
  const Shape middle = shapes.in(1).Slice(like_first, like_last);
  Require(middle.size() == input.size(first, last), "cannot reshape ", input.Slice(first, last),
          " to ", middle, ": the numbers of elements differ");
  return OrOneElement(shapes,
                      input.Slice(0, first).Append(middle).Append(input.Slice(last, input.rank())));
}

void InferFlatten(ShapeInference& shapes) {
  RequireRank(shapes, 0, 1);
  const Shape input = shapes.in(0);
  if (!input.has_rank()) return shapes.set_out(0, Shape::OfRank(2));
  shapes.set_out(0, {input[0], input.size(1, input.rank())});
  shapes.set_in(0, input.With(0, shapes.out()[0]));
  InferOnlyUnknownExtent(shapes);
}

struct ExpandDimsParams {
  void Declare(Fields& fields) {
    fields.Required("axis", axis, "Where the new axis is in the output.");
  }
  int64_t axis = 0;
};

void InferExpandDims(ShapeInference& shapes) {
  const int64_t axis = shapes.params<ExpandDimsParams>().axis;
  if (const Shape input = shapes.in(0); input.has_rank()) {
    shapes.set_out(0, input.Inserting(axis < 0 ? axis + input.rank() + 1 : axis, 1));
  }
  if (const Shape output = shapes.out(); output.has_rank()) {
    shapes.set_in(0, output.Without(output.Axis(axis)));
  }
}

struct SqueezeParams {
  void Declare(Fields& fields) {
    fields.Optional("axis", axes, "The axes to remove. By default all of extent 1.");
  }
  std::optional<Ints> axes;
};

Shape Squeezed(const ShapeInference& shapes) {
  const std::optional<Ints>& axes = shapes.params<SqueezeParams>().axes;
  const Shape input = shapes.in(0);
  if (input.rank() == 0 && (axes == Ints{0} || axes == Ints{-1})) return input;  // As in NumPy.
  const std::vector<bool> chosen = MarkAxes(input, axes.value_or(Ints()));
  Shape result;
  for (int axis = 0; axis < input.rank(); ++axis) {
    Require(!chosen[axis] || input[axis] == 1, "axis ", axis, " of shape ", input,
            " cannot be removed, because its extent is not 1");
    if (axes ? !chosen[axis] : input[axis] != 1) result.Append(input[axis]);
  }
  return OrOneElement(shapes, result);
}

struct ViewParams {
  void Declare(Fields& fields) { fields.Required("shape", shape, "The extents.").AtLeast(0); }
  Ints shape;
};

Shape Viewed(const ShapeInference& shapes) {
  const Shape shape(shapes.params<ViewParams>().shape);
  Require(shape.size() == shapes.in(0).size(), "cannot view ", shapes.in(0), " as ", shape);
  return shape;
}

}  // namespace

void RegisterReshape(Transaction& tx) {
  DefineReshape<ReshapeParams>(tx, "Reshape", "data").aliases({"reshape"});
  DefineReshape<NumpyReshapeParams>(tx, "_np_reshape", "a");
  DefineReshape<NpxReshapeParams>(tx, "_npx_reshape", "a").aliases({"_npi_reshape"});

  constexpr const char* kCodesProbe = "_opreg_reshape_codes";
  OpDef(tx, "_contrib_dynamic_reshape", "Reshape, with the extents or codes in a tensor.")
      .inputs({"data", "shape"})
      .shapes(InferDynamicShape)
      .types(OutputTypeOfFirstInput)
      .set(kShapeProbe, kCodesProbe)
      .set(kExpand,
           Expanding([](Rewriter& /*rewriter*/, const Node& node) { return node.inputs[0]; }));
  OpDef(tx, kCodesProbe, "The second input, as int64.")
      .inputs({"data", "shape"})
      .output_shape([](const ShapeInference& shapes) { return shapes.in(1); })
      .types(OutputIs<DType::kInt64>)
      .set(kExpand,
           Expanding([](Rewriter& /*rewriter*/, const Node& node) { return node.inputs[1]; }));

  OpDef(tx, "reshape_like", "Gives the elements the shape of another tensor.")
      .aliases({"_npx_reshape_like"})
      .inputs({"lhs", "rhs"})
      .params<ReshapeLikeParams>()
      .output_shape(ReshapedLike)
      .types(OutputTypeOfFirstInput)
      .ignored_inputs({1})
      .view();

  OpDef(tx, "Flatten", "Merges all axes but the first.")
      .aliases({"flatten", "_npx_batch_flatten"})
      .inputs({"data"})
      .shapes(InferFlatten)
      .view();

  OpDef(tx, "expand_dims", "Inserts an axis of extent 1.")
      .aliases({"_npi_expand_dims"})
      .inputs({"data"})
      .params<ExpandDimsParams>()
      .shapes(InferExpandDims)
      .view();

  for (const auto& [name, aliases] :
       {std::pair("squeeze", Names{}), {"_np_squeeze", {"_npi_squeeze"}}}) {
    OpDef(tx, name, "Removes axes of extent 1.")
        .aliases(aliases)
        .inputs({"data"})
        .params<SqueezeParams>()
        .output_shape(Squeezed)
        .view();
  }

  OpDef(tx, "_opreg_view", "Reshape without codes, as passes insert it.")
      .inputs({"data"})
      .params<ViewParams>()
      .output_shape(Viewed)
      .set(kFitsAnySize, false)  // It is made for one shape.
      .view();
}

}  // namespace opreg::ops
