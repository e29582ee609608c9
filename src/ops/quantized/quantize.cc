// The operators that make int8 or uint8 tensors, as MXNet's oneDNN builds compute them.
#include "opreg/op_traits.h"
#include "ops/quantized/arithmetic.h"
#include "ops/quantized/encoding.h"

namespace opreg::ops {
namespace {

enum OutType { kInt8, kUint8, kAuto };

struct QuantizeParams {
  void Declare(Fields& fields) {
    fields.Optional("out_type", out_type, {"int8", "uint8"}, "The dtype of the output.");
  }
  DType dtype() const { return out_type == kInt8 ? DType::kInt8 : DType::kUint8; }

  OutType out_type = kUint8;
};

struct CalibratedParams {
  void Declare(Fields& fields) {
    fields.Optional("out_type", out_type, {"int8", "uint8", "auto"},
                    "The dtype of the output. auto is uint8 if calibration saw nothing negative.");
    calibration.Declare(fields);
  }
  DType dtype() const {
    const bool is_positive = calibration.is_given() && calibration.low >= 0;
    return out_type == kUint8 || (out_type == kAuto && is_positive) ? DType::kUint8 : DType::kInt8;
  }
  Range FindRange(Rewriter& rewriter, ValueId reals) const {
    return calibration.is_given() ? CalibratedRange(rewriter, calibration)
                                  : MeasuredRange(rewriter, reals);
  }

  OutType out_type = kInt8;
  Calibration calibration;
};

std::vector<ValueId> Encode(Rewriter& rewriter, ValueId reals, Range range, Encoding encoding) {
  if (encoding.dtype == DType::kInt8) range = AroundZero(rewriter, Magnitude(rewriter, range));
  return {Quantize(rewriter, reals, range, encoding), range.low, range.high};
}

std::vector<ValueId> ExpandQuantize(Rewriter& rewriter, const Node& node) {
  const DType dtype = node.attrs->params<QuantizeParams>().dtype();
  return Encode(rewriter, rewriter.Cast(node.inputs[0], DType::kFloat32),
                {node.inputs[1], node.inputs[2]}, {dtype, WholeLevelsOf(dtype)});
}

std::vector<ValueId> ExpandQuantizeV2(Rewriter& rewriter, const Node& node) {
  const auto& params = node.attrs->params<CalibratedParams>();
  const DType given = rewriter.dtype(node.inputs[0]);
  if (IsByte(given)) {
    const auto top = static_cast<float>(LevelsOf(given));
    const Calibration whole{given == DType::kInt8 ? -top : 0, top};
    const Range range =
        CalibratedRange(rewriter, params.calibration.is_given() ? params.calibration : whole);
    return {node.inputs[0], range.low, range.high};
  }
  const ValueId reals = rewriter.Cast(node.inputs[0], DType::kFloat32);
  return Encode(rewriter, reals, params.FindRange(rewriter, reals), {params.dtype()});
}

std::vector<ValueId> ExpandRequantize(Rewriter& rewriter, const Node& node) {
  const auto& params = node.attrs->params<CalibratedParams>();
  const ValueId reals = Dequantize(rewriter, node.inputs[0], {node.inputs[1], node.inputs[2]});
  const Range range{rewriter.Filled(1, 0), Magnitude(rewriter, params.FindRange(rewriter, reals))};
  return Encode(rewriter, reals, range, {params.dtype(), WholeLevelsOf(params.dtype())});
}

template <typename Params>
OpDef Define(Transaction& tx, std::string_view name, const Names& inputs, std::string description) {
  return OpDef(tx, name, std::move(description))
      .inputs(inputs)
      .template params<Params>()
      .outputs({"output0", "output1", "output2"})
      .shapes(InferDataAndBounds);
}

}  // namespace

void RegisterQuantize(Transaction& tx) {
  const Names ranged = {"data", "min_range", "max_range"};

  Define<QuantizeParams>(tx, "_contrib_quantize", ranged,
                         "Quantises to a given range. Yields the integers and their two bounds.")
      .aliases({"_npx_contrib_quantize"})
      .types([](TypeInference& types) {
        InferBounds(types, 1);
        types.set_out(0, types.params<QuantizeParams>().dtype());
      })
      .set(kExpand, ExpandQuantize);

  Define<CalibratedParams>(tx, "_contrib_quantize_v2", {"data"},
                           "Quantises to the calibrated range, or else to that of the data. Yields "
                           "the integers and their two bounds. int8 and uint8 data pass through.")
      .aliases({"_npx_contrib_quantize_v2"})
      .types([](TypeInference& types) {
        InferBounds(types, 1);
        if (!types.inputs_known()) return;
        const DType given = types.in(0);
        types.set_out(0, IsByte(given) ? given : types.params<CalibratedParams>().dtype());
      })
      .set(kExpand, ExpandQuantizeV2);

  Define<CalibratedParams>(tx, "_contrib_requantize", ranged,
                           "Narrows int32 to the calibrated range, or else to that of the data.")
      .aliases({"_npx_requantize"})
      .types([](TypeInference& types) {
        RequireQuantized(types, 0);
        InferBounds(types, 1);
        types.set_out(0, types.params<CalibratedParams>().dtype());
      })
      .set(kExpand, ExpandRequantize);
}

}  // namespace opreg::ops
