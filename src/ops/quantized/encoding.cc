// The conversions of int8 models. Every other quantised operator is defined by these and by a float
// operator, which a back end may fuse into integer kernels.
#include "ops/quantized/encoding.h"

#include <algorithm>
#include <cmath>

#include "base/vector_loop.h"
#include "opreg/op_traits.h"
#include "opreg/primitive.h"
#include "ops/common/rules.h"
#include "ops/quantized/arithmetic.h"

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

// Builds a kernel that maps input 0 to the output by convert(element, factor), where the factor is
// make_factor(the larger bound).
template <typename From, typename To, typename MakeFactor, typename Convert>
Kernel MapWithRange(const NodeView& node, MakeFactor make_factor, Convert convert) {
  return [=, count = node.out().shape.size()](const KernelCall& call) {
    const float factor = make_factor(BoundOf(call));
    call.ParallelFor(count, 2, [&](int64_t begin, int64_t end) {
      std::transform(call.in<From>(0) + begin, call.in<From>(0) + end, call.out<To>() + begin,
                     [=](From element) { return convert(element, factor); });
    });
  };
}

template <typename Build>
Kernel ByQuantizedType(DType dtype, const Build& build) {
  Require(IsByte(dtype) || dtype == DType::kInt32, "expected int8, uint8 or int32, but found ",
          dtype);
  return dtype == DType::kInt32 ? build(int32_t{}) : VisitByte(dtype, build);
}

Kernel BuildQuantize(KernelSetup& setup) {
  const auto& params = setup.params<RoundingParams>();
  return ByQuantizedType(params.dtype, [&]<typename Integer>(Integer) {
    return MapWithRange<float, Integer>(
        setup, [levels = params.levels](float bound) { return FactorOf(levels, bound); },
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

Kernel BuildQuantizeRows(KernelSetup& setup) {
  const int64_t rows = setup.out().shape[0];
  const int64_t length = setup.out().shape.size() / rows;
  return [=](const KernelCall& call) {
    for (int64_t row = 0; row < rows; ++row) {
      const float* const reals = call.in<float>(0) + row * length;
      float bound = 0;
      for (int64_t i = 0; i < length; ++i) bound = std::max(bound, std::abs(reals[i]));
      const float scale = static_cast<float>(LevelsOf(DType::kInt8)) / (bound > 0 ? bound : 1);
      SetEach(call.out<int8_t>(0) + row * length, length,
              [=](int64_t i) { return ToInteger<int8_t>(reals[i] * scale, false); });
      call.out<float>(1)[row] = 1 / scale;
    }
  };
}

Kernel BuildDequantizeRows(KernelSetup& setup) {
  const int64_t length = setup.out().shape.size() / setup.out().shape[0];
  return [=, count = setup.out().shape.size()](const KernelCall& call) {
    for (int64_t i = 0; i < count; ++i) {
      call.out<float>()[i] =
          static_cast<float>(call.in<int8_t>(0)[i]) * call.in<float>(1)[i / length];
    }
  };
}

OpDef DefineConversion(Transaction& tx, std::string_view name, std::string description) {
  return OpDef(tx, name, std::move(description))
      .inputs({"data", "min_range", "max_range"})
      .shapes(InferDataAndBounds)
      .set(kChannelsLast,
           OfAnyRank([](const NodeView& /*node*/) { return ChannelsLast{.inputs = {0}}; }));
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

ValueId Unit(Rewriter& rewriter, Range range, DType dtype) {
  return rewriter.Emit("_div_scalar", {{"scalar", Str(LevelsOf(dtype))}},
                       {Magnitude(rewriter, range)});
}

ValueId RoundRows(Rewriter& rewriter, ValueId weight) {
  const std::vector<Node>& nodes = rewriter.graph().nodes;
  if (!rewriter.graph().values[weight].constant) {  // Rounding again would change the units.
    const auto producer = std::find_if(nodes.rbegin(), nodes.rend(),
                                       [&](const Node& node) { return node.outputs[0] == weight; });
    if (producer != nodes.rend() && producer->attrs->op->name == kDequantizeRowsOp) return weight;
  }
  const auto attrs = MakeAttrs(rewriter.context().registry, kQuantizeRowsOp, "weight", {});
  return rewriter.Emit(kDequantizeRowsOp, {}, rewriter.Emit(attrs, {weight}));
}

void InferBounds(ShapeInference& shapes, int first) { SetBounds(shapes, first, Shape{1}); }
void InferBounds(TypeInference& types, int first) { SetBounds(types, first, DType::kFloat32); }

void InferDataAndBounds(ShapeInference& shapes) {
  shapes.Unify(0, 0);
  InferBounds(shapes, 1);
}

void RequireQuantized(const TypeInference& types, int input) {
  const DType dtype = types.in(input);
  if (dtype == DType::kUnknown || dtype == DType::kInt32 || IsByte(dtype)) return;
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
      .primitive([](const NodeView& node) {
        return DequantizeDesc{static_cast<float>(LevelsOf(node.in(0).dtype))};
      })
      .kernel(BuildDequantize);

  DefineConversion(tx, "_opreg_quantize", "Scales real numbers to a range, and rounds them.")
      .params<RoundingParams>()
      .types([](TypeInference& types) {
        InferBounds(types, 0);
        types.set_out(0, types.params<RoundingParams>().dtype);
      })
      .primitive([](const NodeView& node) {
        const auto& params = node.params<RoundingParams>();
        return QuantizeDesc{params.levels, params.truncate};
      })
      .kernel(BuildQuantize);

  OpDef(tx, kDequantizeRowsOp, "Multiplies each row of int8 by its unit.")
      .inputs({"data", "units"})
      .forward_shapes([](ShapeInference& shapes) {
        RequireRank(shapes, 0, 1);
        shapes.Unify(0, 0);
        shapes.set_in(1, {shapes.in(0)[0]});
      })
      .types([](TypeInference& types) {
        types.set_in(0, DType::kInt8);
        types.set_in(1, DType::kFloat32);
        types.set_out(0, DType::kFloat32);
      })
      .primitive(FixedDesc(DequantizeRowsDesc{}))
      .kernel(BuildDequantizeRows);

  OpDef(tx, kQuantizeRowsOp, "Scales each row of a weight to int8, and gives its unit.")
      .inputs({"data"})
      .outputs({"output", "units"})
      .forward_shapes([](ShapeInference& shapes) {
        RequireRank(shapes, 0, 1);
        shapes.Unify(0, 0);
        shapes.set_out(1, {shapes.in(0)[0]});
      })
      .types([](TypeInference& types) {
        InferBounds(types, 0);
        types.set_out(0, DType::kInt8);
      })
      .kernel(BuildQuantizeRows);
}

}  // namespace opreg::ops
