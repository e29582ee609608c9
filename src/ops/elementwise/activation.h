#ifndef OPREG_OPS_ELEMENTWISE_ACTIVATION_H_
#define OPREG_OPS_ELEMENTWISE_ACTIVATION_H_

#include <optional>

#include "graph/rewrite_attrs.h"
#include "opreg/params.h"

namespace opreg::ops {

struct ActivationParams {
  enum Type { kRelu, kSigmoid, kTanh, kSoftrelu, kSoftsign };
  void Declare(Fields& fields) {
    fields.Required("act_type", type, {"relu", "sigmoid", "tanh", "softrelu", "softsign"},
                    "The function. softrelu is log(1 + exp(x)).");
  }
  Type type = kRelu;
};

struct LeakyReluParams {
  enum Type { kLeaky, kPrelu, kRrelu, kElu, kSelu, kGelu };
  void Declare(Fields& fields) {
    fields.Optional("act_type", type, {"leaky", "prelu", "rrelu", "elu", "selu", "gelu"},
                    "The function. prelu takes its slopes from gamma; gelu is the erf form.");
    fields.Optional("slope", slope, "For leaky, and the alpha of elu.");
    fields.Optional("lower_bound", lower_bound, "rrelu's slope is the mean of its bounds.");
    fields.Optional("upper_bound", upper_bound, "See lower_bound.");
  }
  int64_t num_inputs() const { return type == kPrelu ? 2 : 1; }
  int64_t num_outputs() const { return type == kRrelu ? 2 : 1; }

  Type type = kLeaky;
  float slope = 0.25F;
  float lower_bound = 0.125F;
  float upper_bound = 0.334F;
};

// The Clamp that a node of the operator amounts to, if any.
std::optional<Clamp> ClampOfActivation(const NodeView& node);
std::optional<Clamp> ClampOfLeakyRelu(const NodeView& node);
std::optional<Clamp> ClampOfClip(const NodeView& node);

}  // namespace opreg::ops

#endif  // OPREG_OPS_ELEMENTWISE_ACTIVATION_H_
