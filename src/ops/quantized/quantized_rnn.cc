// The int8 LSTM, and the encoding of its input. That one has a zero point: it travels with a scale
// and a shift, and a real number x becomes the uint8 nearest to x * scale + shift.
#include "opreg/op_traits.h"
#include "ops/common/rules.h"
#include "ops/quantized/encoding.h"
#include "ops/sequence/rnn.h"

namespace opreg::ops {
namespace {

std::vector<ValueId> ExpandQuantizeAsym(Rewriter& rewriter, const Node& node) {
  constexpr float kTop = 255;
  const auto number = [&](float value) { return rewriter.Filled(1, value); };
  const auto emit = [&](std::string_view op, ValueId a, ValueId b) {
    return rewriter.Emit(op, {}, {a, b});
  };
  const DType given = rewriter.dtype(node.inputs[0]);
  if (given == DType::kUint8) return {node.inputs[0], number(1), number(0)};
  const ValueId reals = rewriter.Cast(node.inputs[0], DType::kFloat32);
  const Calibration calibration =
      given == DType::kInt8 ? Calibration{-128, 127} : node.attrs->params<Calibration>();
  const Range range = calibration.is_given() ? CalibratedRange(rewriter, calibration)
                                             : MeasuredRange(rewriter, reals);
  // Data that is all the same, such as silence, gets the scale 1 instead of an infinite one.
  const ValueId spread = emit("elemwise_sub", range.high, range.low);
  const ValueId width = rewriter.Emit("where", {}, {spread, spread, number(kTop)});
  const ValueId scale = emit("elemwise_div", number(kTop), width);
  const ValueId shift = emit("elemwise_sub", number(kTop), emit("elemwise_mul", range.high, scale));
  const ValueId placed = emit("broadcast_add", emit("broadcast_mul", reals, scale), shift);
  const ValueId bytes = Quantize(rewriter, placed, {number(1), number(1)}, {DType::kUint8, 1});
  return {rewriter.Reshape(bytes, rewriter.shape(reals)), scale, shift};
}

struct QuantizedRnnParams : RnnParams {
  void Declare(Fields& fields) {
    RnnParams::Declare(fields);
    fields.Ignored({"quantized"});
  }
  void Check() const {
    RnnParams::Check();
    Require(mode == kLstm && !use_lengths, "only an LSTM without sequence lengths is quantised");
  }
};

// The first four inputs are the float operator's.
enum QuantizedRnnInput { kDataScale = 4, kDataShift };

void InferQuantizedRnn(ShapeInference& shapes) {
  InferRnn(shapes, shapes.params<QuantizedRnnParams>());
  for (const int i : {kDataScale, kDataShift}) shapes.set_in(i, {1});
}

// MXNet also rounds the weights and each step's state to 8 bits. Here they stay as they are.
std::vector<ValueId> ExpandQuantizedRnn(Rewriter& rewriter, const Node& node) {
  std::vector<ValueId> inputs(node.inputs.begin(), node.inputs.begin() + kDataScale);
  const ValueId integers = rewriter.Cast(inputs[0], DType::kFloat32);
  const ValueId centered = rewriter.Emit("broadcast_sub", {}, {integers, node.inputs[kDataShift]});
  inputs[0] = rewriter.Emit("broadcast_div", {}, {centered, node.inputs[kDataScale]});
  AttrDict dict = node.attrs->dict;
  dict.erase("quantized");
  const auto rnn = MakeAttrs(rewriter.context().registry, "RNN", node.attrs->name, std::move(dict));
  return rewriter.Emit(rnn, std::move(inputs));
}

}  // namespace

void RegisterQuantizedRnn(Transaction& tx) {
  OpDef(tx, "_contrib_quantize_asym",
        "Spreads the calibrated range, or else that of the data, over uint8. Yields the integers, "
        "and the scale and shift that made them.")
      .inputs({"data"})
      .params<Calibration>()
      .outputs({"output", "scale", "shift"})
      .shapes(InferDataAndBounds)
      .types([](TypeInference& types) {
        InferBounds(types, 1);
        types.set_out(0, DType::kUint8);
      })
      .set(kExpand, ExpandQuantizeAsym);

  OpDef(tx, "_contrib_quantized_rnn", "An LSTM whose data comes from _contrib_quantize_asym.")
      .inputs({"data", "parameters", "state", "state_cell", "data_scale", "data_shift"})
      .params<QuantizedRnnParams>()
      .outputs({"output", "state_output", "statecell_ouput"},  // As MXNet spells it.
               CountOf<QuantizedRnnParams>(&RnnParams::num_outputs))
      .shapes(InferQuantizedRnn)
      .types([](TypeInference& types) {
        types.set_in(0, DType::kUint8);
        InferBounds(types, 1);
        types.set_out(0, DType::kFloat32);
      })
      .set(kExpand, ExpandQuantizedRnn);
}

}  // namespace opreg::ops
