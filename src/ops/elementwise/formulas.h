#ifndef OPREG_OPS_ELEMENTWISE_FORMULAS_H_
#define OPREG_OPS_ELEMENTWISE_FORMULAS_H_

#include <cmath>

#include "ops/common/elementwise.h"

namespace opreg::ops {

// Each is its own parameter struct, and its own descriptor.
struct HardSigmoid {
  static constexpr const char* kKind = "hard sigmoid";
  void Declare(Fields& fields) {
    fields.Optional("alpha", alpha, "The slope.");
    fields.Optional("beta", beta, "The value at 0.");
  }
  template <typename T>
  OPREG_HD T operator()(T x) const {
    return Minimum<T>(Relu(alpha * x + beta), 1);
  }
  float alpha = 0.2F;
  float beta = 0.5F;
};

struct SmoothL1 {
  static constexpr const char* kKind = "smooth l1";
  void Declare(Fields& fields) {
    fields.Optional("scalar", sigma, "The square ends where abs(x) is 1 / scalar^2.");
    fields.Ignored({"is_int"});
  }
  template <typename T>
  OPREG_HD T operator()(T x) const {
    const auto scale = static_cast<T>(sigma * sigma);
    return std::abs(x) * scale > 1 ? std::abs(x) - 1 / (2 * scale) : x * x * scale / 2;
  }
  double sigma = 1;
};

struct Quadratic {
  static constexpr const char* kKind = "quadratic";
  void Declare(Fields& fields) {
    fields.Optional("a", a, "The coefficient of x * x.");
    fields.Optional("b", b, "The coefficient of x.");
    fields.Optional("c", c, "The constant.");
  }
  template <typename T>
  OPREG_HD T operator()(T x) const {
    return x * (a * x + b) + c;
  }
  float a = 0;
  float b = 0;
  float c = 0;
};

}  // namespace opreg::ops

#endif  // OPREG_OPS_ELEMENTWISE_FORMULAS_H_
