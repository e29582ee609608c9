// The only kernels of the int8 operators. All others are written in terms of these and of float
// operators, whose tuned kernels they thereby share.
#include "ops/quantized/encoding.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "opreg/op_traits.h"
#include "ops/common/for_each.h"
#include "ops/common/rules.h"

namespace opreg::ops {
namespace {

struct RoundingParams {
  void Declare(Fields& fields) {
    fields.Required("dtype", dtype, "int8, uint8 or int32.");
    fields.Required("levels", levels, "What the larger bound becomes.");
    fields.Optional("truncate", truncate, "Round towards zero instead of to nearest.");
  }
  DType dtype = DType::kInt8;
  float levels = 0;
  bool truncate = false;
};

struct DequantizeParams {
  enum OutType { kFloat32 };
  void Declare(Fields& fields) {
    fields.Optional("out_type", out_type, {"float32"}, "The dtype of the output.");
  }
  OutType out_type = kFloat32;
};

// Saturates, and turns NaN into 0.
template <typename Integer>
OPREG_HD Integer ToInteger(float value, bool truncate) {
  using Real = std::conditional_t<sizeof(Integer) == 1, float, double>;
  // Adding this leaves no bits for a fraction. Unlike a call of rint, it can be vectorised.
  constexpr Real kRounder = sizeof(Integer) == 1 ? 0x1.8p23 : 0x1.8p52;
  constexpr Real kLowest = std::numeric_limits<Integer>::min();
  constexpr Real kHighest = std::numeric_limits<Integer>::max();
  const Real clamped = std::min(std::max<Real>(value == value ? value : 0, kLowest), kHighest);
  return static_cast<Integer>(truncate ? clamped : clamped + kRounder - kRounder);
}

// Builds a kernel that maps input 0 to the output by convert(element, factor), where the factor is
// make_factor(the larger bound).
template <typename From, typename To, typename MakeFactor, typename Convert>
Kernel MapWithRange(const NodeView& node, MakeFactor make_factor, Convert convert) {
  return [=, count = node.out().shape.size()](const KernelCall& call) {
    const float factor =
        make_factor(std::max(std::abs(*call.in<float>(1)), std::abs(*call.in<float>(2))));
    call.ParallelFor(count, 2, [&](int64_t begin, int64_t end) {
      std::transform(call.in<From>(0) + begin, call.in<From>(0) + end, call.out<To>() + begin,
                     [=](From element) { return convert(element, factor); });
    });
  };
}

template <typename Build>
Kernel ByQuantizedType(DType dtype, const Build& build) {
  Require(dtype == DType::kInt8 || dtype == DType::kUint8 || dtype == DType::kInt32,
          "expected int8, uint8 or int32, but found ", dtype);
  if (dtype == DType::kInt32) return build(int32_t{});
  return dtype == DType::kInt8 ? build(int8_t{}) : build(uint8_t{});
}

Kernel BuildQuantize(KernelSetup& setup) {
  const auto& params = setup.params<RoundingParams>();
  return ByQuantizedType(params.dtype, [&]<typename Integer>(Integer) {
    return MapWithRange<float, Integer>(
        setup, [levels = params.levels](float bound) { return bound > 0 ? levels / bound : 0; },
        [truncate = params.truncate](float x, float scale) {
          return ToInteger<Integer>(x * scale, truncate);
        });
  });
}

Kernel BuildDequantize(KernelSetup& setup) {
  const auto levels = static_cast<float>(LevelsOf(setup.in(0).dtype));
  return ByQuantizedType(setup.in(0).dtype, [&]<typename Integer>(Integer) {
    return MapWithRange<Integer, float>(
        setup, [levels](float bound) { return bound / levels; },
        [](Integer q, float unit) { return static_cast<float>(q) * unit; });
  });
}

Kernel BuildRoundRows(KernelSetup& setup) {
  const int64_t rows = setup.out().shape[0];
  const int64_t length = setup.out().shape.size() / rows;
  return ForEach(rows, 4 * length, [=] OPREG_HD(int64_t row, const float* x, float* y) {
    float bound = 0;
    for (int64_t i = row * length; i < (row + 1) * length; ++i) {
      bound = std::max(bound, std::abs(x[i]));
    }
    const float scale = static_cast<float>(LevelsOf(DType::kInt8)) / (bound > 0 ? bound : 1);
    for (int64_t i = row * length; i < (row + 1) * length; ++i) {
      y[i] = static_cast<float>(ToInteger<int8_t>(x[i] * scale, false)) / scale;
    }
  });
}

OpDef DefineConversion(Transaction& tx, std::string_view name, std::string description) {
  return OpDef(tx, name, std::move(description))
      .inputs({"data", "min_range", "max_range"})
      .shapes([](ShapeInference& shapes) {
        shapes.Unify(0, 0);
        InferBounds(shapes, 1);
      })
      .set(kChannelsLast, [](const NodeView& /*node*/) { return ChannelsLast{.inputs = {0}}; });
}

template <typename T>
void SetBounds(Inference<T>& node, int first, const T& bound) {
  for (int i = first; i < node.num_inputs(); ++i) node.set_in(i, bound);
  for (int i = 1; i < node.num_outputs(); ++i) node.set_out(i, bound);
}

}  // namespace

Range CalibratedRange(Rewriter& rewriter, const Calibration& calibration) {
  return {rewriter.Filled(1, calibration.low.value_or(0)),
          rewriter.Filled(1, calibration.high.value_or(0))};
}

Range MeasuredRange(Rewriter& rewriter, ValueId reals) {
  return {rewriter.Reshape(rewriter.Emit("min", {}, {reals}), {1}),
          rewriter.Reshape(rewriter.Emit("max", {}, {reals}), {1})};
}

ValueId Magnitude(Rewriter& rewriter, Range range) {
  return rewriter.Emit(
      "_maximum", {},
      {rewriter.Emit("abs", {}, {range.low}), rewriter.Emit("abs", {}, {range.high})});
}

Range AroundZero(Rewriter& rewriter, ValueId magnitude) {
  return {rewriter.Emit("negative", {}, {magnitude}), magnitude};
}

ValueId Quantize(Rewriter& rewriter, ValueId reals, Range range, Encoding encoding) {
  return rewriter.Emit("_opreg_quantize",
                       {{"dtype", Str(encoding.dtype)},
                        {"levels", Str(encoding.levels)},
                        {"truncate", Str(encoding.truncates)}},
                       {reals, range.low, range.high});
}

ValueId Dequantize(Rewriter& rewriter, ValueId integers, Range range) {
  return rewriter.Emit("_contrib_dequantize", {}, {integers, range.low, range.high});
}

void InferBounds(ShapeInference& shapes, int first) { SetBounds(shapes, first, Shape{1}); }
void InferBounds(TypeInference& types, int first) { SetBounds(types, first, DType::kFloat32); }

void RequireQuantized(const TypeInference& types, int input) {
  const DType dtype = types.in(input);
  if (dtype == DType::kUnknown || dtype == DType::kInt32) return;
  if (dtype == DType::kInt8 || dtype == DType::kUint8) return;
  Fail("input '", InputName(types.registry(), types.node().attrs(), input), "' is ", dtype,
       ", but must be quantised: int8, uint8 or int32");
}

void RegisterEncoding(Transaction& tx) {
  DefineConversion(tx, "_contrib_dequantize", "Turns quantised integers back into real numbers.")
      .params<DequantizeParams>()
      .types([](TypeInference& types) {
        RequireQuantized(types, 0);
        InferBounds(types, 1);
        types.set_out(0, DType::kFloat32);
      })
      .kernel(BuildDequantize);

  DefineConversion(tx, "_opreg_quantize", "Scales real numbers to a range, and rounds them.")
      .params<RoundingParams>()
      .types([](TypeInference& types) {
        InferBounds(types, 0);
        types.set_out(0, types.params<RoundingParams>().dtype);
      })
      .kernel(BuildQuantize);

  OpDef(tx, "_opreg_round_rows", "Rounds each row of a weight to what int8 can hold of it.")
      .inputs({"data"})
      .same_shape()
      .kernel(BuildRoundRows, [](const NodeView& node) { return node.is_all(DType::kFloat32); });
}

}  // namespace opreg::ops
