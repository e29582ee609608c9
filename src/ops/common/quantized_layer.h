// A layer of an int8 model is a float computation between conversions: its quantised inputs are
// turned into reals, and its result is quantised again. A Layer says which, and how.
#ifndef OPREG_OPS_COMMON_QUANTIZED_LAYER_H_
#define OPREG_OPS_COMMON_QUANTIZED_LAYER_H_

#include <functional>
#include <string>

#include "ops/quantized/encoding.h"

namespace opreg::ops {

// The inputs of a node are the tensors, and then a minimum and a maximum for each quantised one.
struct Layer {
  // Where the range of the output comes from.
  enum Output {
    kReal,          // It has none, and stays as it is computed.
    kSameIntegers,  // That of the one quantised input, whose integers are only moved or dropped.
    kSameRange,     // The same, but they are computed with as reals, and rounded.
    kCalibrated,    // `calibration`.
    kUnion,         // It covers those of the inputs.
    // These give int32.
    kSum,       // It covers any sum of the first two inputs.
    kProduct,   // A unit is the product of their units.
    kMeasured,  // It is that of the result.
  };

  // The float operator, which gets the tensors and `attrs`. If empty, subgraph 0 does.
  std::string op = {};
  AttrDict attrs = {};

  Names tensors = {};
  Ints quantized = {};  // Indices of tensors.
  Ints rounded = {};    // Float weights that MXNet quantises on loading, row by row.
  Output output = kReal;
  Calibration calibration = {};
  // For kCalibrated and kUnion. If unknown: uint8 if all quantised inputs are, else int8.
  DType dtype = DType::kUnknown;
  bool truncates = false;  // For kCalibrated.
};

// `inputs` and `parameters` are for the documentation. `parse` may throw Error.
OpDef DefineLayer(Transaction& tx, std::string_view name, std::string description,
                  const Names& inputs, std::vector<Argument> parameters,
                  std::function<Layer(const NodeAttrs&)> parse);

// The tensors, followed by "min_NAME" and "max_NAME" for each quantised one.
Names InputNamesOf(const Layer& layer);

}  // namespace opreg::ops

#endif  // OPREG_OPS_COMMON_QUANTIZED_LAYER_H_
