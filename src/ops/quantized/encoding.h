// How MXNet's int8 models hold real numbers. A tensor of integers travels with a minimum and a
// maximum, and element q stands for q * max(|min|, |max|) / levels. There is no zero point.
#ifndef OPREG_OPS_QUANTIZED_ENCODING_H_
#define OPREG_OPS_QUANTIZED_ENCODING_H_

#include <optional>
#include <vector>

#include "opreg/op_def.h"
#include "opreg/rewriter.h"
#include "ops/quantized/arithmetic.h"

namespace opreg::ops {

// Some writers use the largest integer instead. Models were calibrated with that mismatch.
constexpr double WholeLevelsOf(DType dtype) {
  return dtype == DType::kInt8 ? 127 : dtype == DType::kUint8 ? 255 : 0x1p31;
}

// The range of an output, as it was measured on sample data.
struct Calibration {
  void Declare(Fields& fields) {
    fields.Optional("min_calib_range", low, "The least output that calibration saw.");
    fields.Optional("max_calib_range", high, "The greatest.");
  }
  bool is_given() const { return low && high; }

  std::optional<float> low;
  std::optional<float> high;
};

// Two float32 values of shape (1).
struct Range {
  ValueId low;
  ValueId high;
};

struct Encoding {
  DType dtype;
  double levels = LevelsOf(dtype);
  bool truncates = false;  // Otherwise it rounds to nearest, ties to even.
};

inline constexpr const char* kQuantizeRowsOp = "_opreg_quantize_rows";
inline constexpr const char* kDequantizeRowsOp = "_opreg_dequantize_rows";

// These emit nodes.
Range CalibratedRange(Rewriter& rewriter, const Calibration& calibration);
Range MeasuredRange(Rewriter& rewriter, ValueId reals);
ValueId Magnitude(Rewriter& rewriter, Range range);
Range AroundZero(Rewriter& rewriter, ValueId magnitude);
ValueId Quantize(Rewriter& rewriter, ValueId reals, Range range, Encoding encoding);
ValueId Dequantize(Rewriter& rewriter, ValueId integers, Range range);
ValueId Unit(Rewriter& rewriter, Range range, DType dtype);  // What the integer 1 stands for.
ValueId RoundRows(Rewriter& rewriter, ValueId weight);       // To what int8 can hold of each.

// Parts of rules. They make the inputs from `first` on, and all outputs but the first, bounds.
void InferBounds(ShapeInference& shapes, int first);
void InferBounds(TypeInference& types, int first);

// The shape rule of a conversion: output 0 is like input 0, and all else is a bound.
void InferDataAndBounds(ShapeInference& shapes);

// Throws Error unless the input is int8, uint8, int32 or not known yet.
void RequireQuantized(const TypeInference& types, int input);

}  // namespace opreg::ops

#endif  // OPREG_OPS_QUANTIZED_ENCODING_H_
