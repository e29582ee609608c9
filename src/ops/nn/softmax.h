#ifndef OPREG_OPS_NN_SOFTMAX_H_
#define OPREG_OPS_NN_SOFTMAX_H_

#include <optional>

#include "opreg/params.h"

namespace opreg::ops {

// Of softmax, log_softmax and softmin. SoftmaxActivation and SoftmaxOutput are lowered to softmax.
struct SoftmaxParams {
  void Declare(Fields& fields) {
    fields.Optional("axis", axis, "The axis to normalise.");
    fields.Optional("temperature", temperature, "The input is divided by this first.");
    fields.Optional("dtype", dtype, "Of the output. By default that of the input.");
    fields.Optional("use_length", use_length,
                    "Only the first 'length' elements of each line count. The others become 0.");
  }
  int64_t num_inputs() const { return use_length.value_or(false) ? 2 : 1; }

  int64_t axis = -1;
  std::optional<double> temperature;
  std::optional<DType> dtype;
  std::optional<bool> use_length = false;
};

}  // namespace opreg::ops

#endif  // OPREG_OPS_NN_SOFTMAX_H_
