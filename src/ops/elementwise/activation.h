#ifndef OPREG_OPS_ELEMENTWISE_ACTIVATION_H_
#define OPREG_OPS_ELEMENTWISE_ACTIVATION_H_

#include <cmath>
#include <numbers>
#include <optional>

#include "opreg/op_traits.h"
#include "opreg/params.h"
#include "ops/common/elementwise.h"

namespace opreg::ops {

struct ActivationParams {
  static constexpr const char* kKind = "activation";
  enum Type { kRelu, kSigmoid, kTanh, kSoftrelu, kSoftsign };
  void Declare(Fields& fields) {
    fields.Required("act_type", type, {"relu", "sigmoid", "tanh", "softrelu", "softsign"},
                    "The function. softrelu is log(1 + exp(x)).");
  }
  template <typename T>
  OPREG_HD T operator()(T x) const {
    switch (type) {
      case kRelu:
        return Relu(x);
      case kSigmoid:
        return Sigmoid(x);
      case kTanh:
        return std::tanh(x);
      case kSoftrelu:
        return Relu(x) + std::log1p(std::exp(-std::abs(x)));
      default:
        return Softsign(x);
    }
  }
  Type type = kRelu;
};

struct LeakyReluParams {
  static constexpr const char* kKind = "leaky relu";
  enum Type { kLeaky, kPrelu, kRrelu, kElu, kSelu, kGelu };
  // Klambauer and others, "Self-normalizing neural networks", 2017.
  static constexpr double kSeluScale = 1.0507009873554805;
  static constexpr double kSeluAlpha = 1.6732632423543772;

  void Declare(Fields& fields) {
    fields.Optional("act_type", type, {"leaky", "prelu", "rrelu", "elu", "selu", "gelu"},
                    "The function. prelu takes its slopes from gamma; gelu is the erf form.");
    fields.Optional("slope", slope, "For leaky, and the alpha of elu.");
    fields.Optional("lower_bound", lower_bound, "rrelu's slope is the mean of its bounds.");
    fields.Optional("upper_bound", upper_bound, "See lower_bound.");
  }
  int64_t num_inputs() const { return type == kPrelu ? 2 : 1; }
  int64_t num_outputs() const { return type == kRrelu ? 2 : 1; }
  OPREG_HD float fixed_slope() const {
    return type == kRrelu ? (lower_bound + upper_bound) / 2 : slope;
  }

  // For all but prelu.
  template <typename T>
  OPREG_HD T operator()(T x) const {
    if (type == kElu) return x > 0 ? x : slope * std::expm1(x);
    if (type == kSelu)
      return static_cast<T>(kSeluScale) * (x > 0 ? x : static_cast<T>(kSeluAlpha) * std::expm1(x));
    if (type == kGelu) return x / 2 * (1 + std::erf(x / std::numbers::sqrt2_v<T>));
    return x > 0 ? x : x * fixed_slope();
  }

  Type type = kLeaky;
  float slope = 0.25F;
  float lower_bound = 0.125F;
  float upper_bound = 0.334F;
};

struct ClipParams {
  static constexpr const char* kKind = "clip";
  void Declare(Fields& fields) {
    fields.Required("a_min", low, "The lowest value.");
    fields.Required("a_max", high, "The highest value.");
  }
  template <typename T>
  OPREG_HD T operator()(T x) const {
    const auto lowest = static_cast<T>(low);
    const auto highest = static_cast<T>(high);
    return x > highest ? highest : x < lowest ? lowest : x;
  }
  float low = 0;
  float high = 0;
};

// The FusedActivation that each amounts to, if any.
std::optional<FusedActivation> AsFusedActivation(const ActivationParams& p);
std::optional<FusedActivation> AsFusedActivation(const LeakyReluParams& p);
std::optional<FusedActivation> AsFusedActivation(const ClipParams& p);

}  // namespace opreg::ops

#endif  // OPREG_OPS_ELEMENTWISE_ACTIVATION_H_
