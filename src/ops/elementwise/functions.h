// The functions of one and of two numbers, a row for each. The portable kernels and those of a GPU
// are both compiled from these tables.
#ifndef OPREG_OPS_ELEMENTWISE_FUNCTIONS_H_
#define OPREG_OPS_ELEMENTWISE_FUNCTIONS_H_

#include <cmath>
#include <concepts>
#include <limits>
#include <numbers>

#include "ops/common/elementwise.h"

namespace opreg::ops {

inline constexpr double kDegreesPerRadian = 180 / std::numbers::pi;

OPREG_HD inline double InverseErf(double x) {
  const double size = std::abs(x);
  if (size == 1) return x * std::numeric_limits<double>::infinity();
  // Winitzki's approximation has two digits, and each step of Halley's method triples them.
  constexpr double kA = 0.147;
  const double log = std::log1p(-size * size);
  const double t = 2 / (std::numbers::pi * kA) + log / 2;
  double y = std::sqrt(std::sqrt(t * t - log / kA) - t);
  for (int step = 0; step < 3; ++step) {
    const double excess = size < 0.5 ? std::erf(y) - size : 1 - size - std::erfc(y);
    const double newton = excess * std::exp(y * y) / (2 * std::numbers::inv_sqrtpi);
    y -= newton / (1 + y * newton);
  }
  return std::copysign(y, x);
}

OPREG_HD inline double LogGamma(double x) {
#ifdef __CUDA_ARCH__
  return lgamma(x);
#else
  int sign = 0;  // std::lgamma would write it to a global variable.
  return lgamma_r(x, &sign);
#endif
}

OPREG_HD inline double Digamma(double x) {
  double sum = 0;
  if (x <= 0) {
    if (x == std::floor(x)) return std::numeric_limits<double>::infinity();
    sum = -std::numbers::pi / std::tan(std::numbers::pi * (x - std::round(x)));
    x = 1 - x;
  }
  for (; x < 16; ++x) sum -= 1 / x;
  const double s = 1 / (x * x);  // From here on, these terms of the asymptotic series suffice.
  return sum + std::log(x) - 0.5 / x -
         s * (1.0 / 12 - s * (1.0 / 120 - s * (1.0 / 252 - s * (1.0 / 240 - s / 132))));
}

template <typename T>
OPREG_HD T Mod(T a, T b) {
  if (b == 0) return 0;
  const T rest = std::fmod(a, b);
  return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}

OPREG_HD inline WrappingInt Mod(WrappingInt a, WrappingInt b) {
  if (b.value() == 0) return 0;
  const WrappingInt rest = a - a / b * b;
  return rest.value() != 0 && (rest.value() < 0) != (b.value() < 0) ? rest + b : rest;
}

// With the sign of a.
template <typename T>
OPREG_HD T Fmod(T a, T b) {
  if (b == 0) return 0;
  if constexpr (std::is_floating_point_v<T>) {
    return std::fmod(a, b);
  } else {
    return a - a / b * b;
  }
}

template <typename T>
OPREG_HD T FloorDivide(T a, T b) {
  if constexpr (std::is_floating_point_v<T>) {
    return std::floor(a / b);
  } else {
    return Mod(a, b) == Fmod(a, b) ? a / b : a / b - 1;
  }
}

template <typename T>
OPREG_HD T LogAddExp(T a, T b) {
  return Maximum(a, b) + std::log1p(std::exp(a == b ? 0 : -std::abs(a - b)));
}

template <typename T>
OPREG_HD T Power(T base, T exponent) {
  return std::pow(base, exponent);
}

// A negative power is truncated, as a quotient is.
OPREG_HD inline WrappingInt Power(WrappingInt base, WrappingInt exponent) {
  if (exponent.value() < 0) base = 1 / base;
  WrappingInt result = 1;
  for (uint64_t rest = exponent.magnitude(); rest != 0; rest >>= 1, base *= base) {
    if ((rest & 1) != 0) result *= base;
  }
  return result;
}

template <typename T>
OPREG_HD T Ldexp(T x, T exponent) {
  return x * std::exp2(exponent);
}

OPREG_HD inline WrappingInt Ldexp(WrappingInt x, WrappingInt exponent) {
  const uint64_t places = exponent.magnitude();
  if (places >= 64) return 0;
  if (exponent.value() >= 0) return x.bits() << places;
  return x.value() < 0 ? -(x.magnitude() >> places) : x.magnitude() >> places;
}

template <typename T>
OPREG_HD T Prelu(T x, T slope) {
  return x > 0 ? x : x * slope;
}

// The other names of a function, as bits.
enum Spellings : unsigned {
  kPlain = 0,
  kSparse = 1,     // The alias _sparse_NAME.
  kNpx = 2,        // The alias _npx_NAME.
  kNumpy = 4,      // An operator of its own, _npi_NAME.
  kGivesBool = 8,  // It has none: it exists only in NumPy mode.
};

// Functions of floats, to which integers are converted.
#define OPREG_OF_X(expression) [](std::floating_point auto x) { return expression; }
#define OPREG_OF_A_B(expression) [](std::floating_point auto a, auto b) { return expression; }
// Functions that also compute on integers, exactly.
#define OPREG_EXACT_OF_X(expression) [](auto x) { return expression; }
#define OPREG_EXACT_OF_A_B(expression) [](auto a, auto b) { return expression; }
#define OPREG_ROUNDING_OF_X(expression)                    \
  [](auto x) {                                             \
    if constexpr (std::is_floating_point_v<decltype(x)>) { \
      return expression;                                   \
    } else {                                               \
      return x;                                            \
    }                                                      \
  }

// Calls row(name, description, spellings, function) for each.
template <typename Visitor>
OPREG_HD void VisitUnaryFunctions(const Visitor& row) {
  row("abs", "Absolute value.", kSparse, OPREG_EXACT_OF_X(Abs(x)));
  row("negative", "-x.", kSparse | kNumpy, OPREG_EXACT_OF_X(-x));
  row("sign", "-1, 0 or 1; 0 for NaN.", kSparse | kNumpy, OPREG_EXACT_OF_X((x > 0) - (x < 0)));
  row("square", "x * x.", kSparse | kNumpy, OPREG_EXACT_OF_X(x * x));
  row("reciprocal", "1 / x.", kNumpy, OPREG_EXACT_OF_X(1 / x));
  row("sqrt", "Square root.", kSparse | kNumpy, OPREG_OF_X(std::sqrt(x)));
  row("rsqrt", "1 / sqrt(x).", kSparse, OPREG_OF_X(1 / std::sqrt(x)));
  row("cbrt", "Cube root.", kSparse | kNumpy, OPREG_OF_X(std::cbrt(x)));
  row("rcbrt", "1 / cbrt(x).", kPlain, OPREG_OF_X(1 / std::cbrt(x)));
  row("exp", "e to the x.", kSparse | kNumpy, OPREG_OF_X(std::exp(x)));
  row("expm1", "exp(x) - 1.", kSparse | kNumpy, OPREG_OF_X(std::expm1(x)));
  row("log", "Natural logarithm.", kSparse | kNumpy, OPREG_OF_X(std::log(x)));
  row("log2", "Logarithm to base 2.", kSparse | kNumpy, OPREG_OF_X(std::log2(x)));
  row("log10", "Logarithm to base 10.", kSparse | kNumpy, OPREG_OF_X(std::log10(x)));
  row("log1p", "log(1 + x).", kSparse | kNumpy, OPREG_OF_X(std::log1p(x)));
  row("sin", "Sine.", kSparse | kNumpy, OPREG_OF_X(std::sin(x)));
  row("cos", "Cosine.", kSparse | kNumpy, OPREG_OF_X(std::cos(x)));
  row("tan", "Tangent.", kSparse | kNumpy, OPREG_OF_X(std::tan(x)));
  row("arcsin", "Inverse sine.", kSparse | kNumpy, OPREG_OF_X(std::asin(x)));
  row("arccos", "Inverse cosine.", kSparse | kNumpy, OPREG_OF_X(std::acos(x)));
  row("arctan", "Inverse tangent.", kSparse | kNumpy, OPREG_OF_X(std::atan(x)));
  row("sinh", "Hyperbolic sine.", kSparse | kNumpy, OPREG_OF_X(std::sinh(x)));
  row("cosh", "Hyperbolic cosine.", kSparse | kNumpy, OPREG_OF_X(std::cosh(x)));
  row("tanh", "Hyperbolic tangent.", kSparse | kNumpy, OPREG_OF_X(std::tanh(x)));
  row("arcsinh", "Inverse hyperbolic sine.", kSparse | kNumpy, OPREG_OF_X(std::asinh(x)));
  row("arccosh", "Inverse hyperbolic cosine.", kSparse | kNumpy, OPREG_OF_X(std::acosh(x)));
  row("arctanh", "Inverse hyperbolic tangent.", kSparse | kNumpy, OPREG_OF_X(std::atanh(x)));
  row("degrees", "Radians to degrees.", kSparse | kNumpy, OPREG_OF_X(x * kDegreesPerRadian));
  row("radians", "Degrees to radians.", kSparse | kNumpy, OPREG_OF_X(x / kDegreesPerRadian));
  row("floor", "Rounds down.", kSparse | kNumpy, OPREG_ROUNDING_OF_X(std::floor(x)));
  row("ceil", "Rounds up.", kSparse | kNumpy, OPREG_ROUNDING_OF_X(std::ceil(x)));
  row("trunc", "Rounds towards zero.", kSparse | kNumpy, OPREG_ROUNDING_OF_X(std::trunc(x)));
  row("fix", "Rounds towards zero.", kSparse | kNumpy, OPREG_ROUNDING_OF_X(std::trunc(x)));
  row("round", "Rounds to nearest, halves away from zero.", kSparse,
      OPREG_ROUNDING_OF_X(std::round(x)));
  row("rint", "Rounds to nearest, halves down.", kSparse | kNumpy,
      OPREG_ROUNDING_OF_X(x - std::floor(x) <= std::ceil(x) - x ? std::floor(x) : std::ceil(x)));
  row("relu", "max(x, 0).", kSparse, OPREG_EXACT_OF_X(Relu(x)));
  row("sigmoid", "1 / (1 + exp(-x)).", kSparse, OPREG_OF_X(Sigmoid(x)));
  row("softsign", "x / (1 + abs(x)).", kNpx, OPREG_OF_X(Softsign(x)));
  row("erf", "The error function.", kNpx, OPREG_OF_X(std::erf(x)));
  row("erfinv", "The inverse of the error function.", kNpx, OPREG_OF_X(InverseErf(x)));
  row("gamma", "The gamma function.", kSparse | kNpx, OPREG_OF_X(std::tgamma(x)));
  row("gammaln", "log(abs(gamma(x))).", kSparse | kNpx, OPREG_OF_X(LogGamma(x)));
  row("digamma", "The derivative of gammaln.", kSparse | kNpx, OPREG_OF_X(Digamma(x)));
  row("logical_not", "1 if x is 0, else 0.", kPlain, OPREG_OF_X(x == 0));
  row("_npi_logical_not", "Whether x is 0.", kGivesBool, OPREG_OF_X(x == 0));
  row("_npi_isnan", "Whether x is NaN.", kGivesBool, OPREG_OF_X(std::isnan(x)));
  row("_npi_isinf", "Whether x is infinite.", kGivesBool, OPREG_OF_X(std::isinf(x)));
  row("_npi_isposinf", "Whether x is +inf.", kGivesBool, OPREG_OF_X(std::isinf(x) && x > 0));
  row("_npi_isneginf", "Whether x is -inf.", kGivesBool, OPREG_OF_X(std::isinf(x) && x < 0));
  row("_npi_isfinite", "Whether x is neither infinite nor NaN.", kGivesBool,
      OPREG_OF_X(std::isfinite(x)));
}

// Calls row(formula, function) for each. binary.cc has the names of their operators.
template <typename Visitor>
OPREG_HD void VisitBinaryFunctions(const Visitor& row) {
  row("a + b", OPREG_EXACT_OF_A_B(a + b));
  row("a - b", OPREG_EXACT_OF_A_B(a - b));
  row("a * b", OPREG_EXACT_OF_A_B(a * b));
  row("a / b", OPREG_EXACT_OF_A_B(a / b));
  row("a mod b (with the sign of b; 0 if b is 0)", OPREG_EXACT_OF_A_B(Mod(a, b)));
  row("a to the power of b", OPREG_EXACT_OF_A_B(Power(a, b)));
  row("max(a, b)", OPREG_EXACT_OF_A_B(Maximum(a, b)));
  row("min(a, b)", OPREG_EXACT_OF_A_B(Minimum(a, b)));
  row("sqrt(a * a + b * b)", OPREG_OF_A_B(std::hypot(a, b)));
  row("The angle of the point (b, a)", OPREG_OF_A_B(std::atan2(a, b)));
  row("a with the sign of b", OPREG_EXACT_OF_A_B((a < 0) == (b < 0) ? a : -a));
  row("a * 2 to the power of b", OPREG_EXACT_OF_A_B(Ldexp(a, b)));
  row("a / b, rounded down", OPREG_EXACT_OF_A_B(FloorDivide(a, b)));
  row("a mod b (with the sign of a; 0 if b is 0)", OPREG_EXACT_OF_A_B(Fmod(a, b)));
  row("max(a, b) (the other if one is NaN)", OPREG_EXACT_OF_A_B(a > b || IsNan(b) ? a : b));
  row("min(a, b) (the other if one is NaN)", OPREG_EXACT_OF_A_B(a < b || IsNan(b) ? a : b));
  row("log(exp(a) + exp(b))", OPREG_OF_A_B(LogAddExp(a, b)));
  row("a == b", OPREG_EXACT_OF_A_B(a == b));
  row("a != b", OPREG_EXACT_OF_A_B(a != b));
  row("a > b", OPREG_EXACT_OF_A_B(a > b));
  row("a >= b", OPREG_EXACT_OF_A_B(a >= b));
  row("a < b", OPREG_EXACT_OF_A_B(a < b));
  row("a <= b", OPREG_EXACT_OF_A_B(a <= b));
  row("a and b", OPREG_OF_A_B(a != 0 && b != 0));
  row("a or b", OPREG_OF_A_B(a != 0 || b != 0));
  row("a xor b", OPREG_OF_A_B((a != 0) != (b != 0)));
  row("a if it is positive, else a * b", OPREG_OF_A_B(Prelu(a, b)));
}

#undef OPREG_OF_X
#undef OPREG_OF_A_B
#undef OPREG_EXACT_OF_X
#undef OPREG_EXACT_OF_A_B
#undef OPREG_ROUNDING_OF_X

struct BinaryFunction {
  int position;
  Rows<BinaryRow> rows;
};
BinaryFunction FindBinaryFunction(std::string_view formula);

}  // namespace opreg::ops

#endif  // OPREG_OPS_ELEMENTWISE_FUNCTIONS_H_
