// Functions of one number.
#include <cmath>
#include <limits>
#include <numbers>

#include "graph/rewrite_attrs.h"
#include "ops/common/elementwise.h"
#include "ops/common/numpy.h"

namespace opreg::ops {
namespace {

constexpr double kDegreesPerRadian = 180 / std::numbers::pi;

// The other names of a function, as bits.
enum Spellings : unsigned {
  kPlain = 0,
  kSparse = 1,  // The alias _sparse_NAME.
  kNpx = 2,     // The alias _npx_NAME.
  kNumpy = 4,   // An operator of its own, _npi_NAME.
};

struct Function {
  const char* name;
  const char* description;
  unsigned spellings;
  Rows<UnaryRow> rows;
};

OPREG_HD double InverseErf(double x) {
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

OPREG_HD double LogGamma(double x) {
#ifdef __CUDA_ARCH__
  return lgamma(x);
#else
  int sign = 0;  // std::lgamma would write it to a global variable.
  return lgamma_r(x, &sign);
#endif
}

#define OPREG_OF_X(expression) RowsOf([] OPREG_HD(auto x) { return expression; })

std::vector<Function> Functions() {
  return {
      {"abs", "Absolute value.", kSparse, OPREG_OF_X(std::abs(x))},
      {"negative", "-x.", kSparse | kNumpy, OPREG_OF_X(-x)},
      {"sign", "-1, 0 or 1; 0 for NaN.", kSparse | kNumpy, OPREG_OF_X((x > 0) - (x < 0))},
      {"square", "x * x.", kSparse | kNumpy, OPREG_OF_X(x * x)},
      {"reciprocal", "1 / x.", kNumpy, OPREG_OF_X(1 / x)},
      {"sqrt", "Square root.", kSparse | kNumpy, OPREG_OF_X(std::sqrt(x))},
      {"rsqrt", "1 / sqrt(x).", kSparse, OPREG_OF_X(1 / std::sqrt(x))},
      {"cbrt", "Cube root.", kSparse | kNumpy, OPREG_OF_X(std::cbrt(x))},
      {"rcbrt", "1 / cbrt(x).", kPlain, OPREG_OF_X(1 / std::cbrt(x))},
      {"exp", "e to the x.", kSparse | kNumpy, OPREG_OF_X(std::exp(x))},
      {"expm1", "exp(x) - 1.", kSparse | kNumpy, OPREG_OF_X(std::expm1(x))},
      {"log", "Natural logarithm.", kSparse | kNumpy, OPREG_OF_X(std::log(x))},
      {"log2", "Logarithm to base 2.", kSparse | kNumpy, OPREG_OF_X(std::log2(x))},
      {"log10", "Logarithm to base 10.", kSparse | kNumpy, OPREG_OF_X(std::log10(x))},
      {"log1p", "log(1 + x).", kSparse | kNumpy, OPREG_OF_X(std::log1p(x))},
      {"sin", "Sine.", kSparse | kNumpy, OPREG_OF_X(std::sin(x))},
      {"cos", "Cosine.", kSparse | kNumpy, OPREG_OF_X(std::cos(x))},
      {"tan", "Tangent.", kSparse | kNumpy, OPREG_OF_X(std::tan(x))},
      {"arcsin", "Inverse sine.", kSparse | kNumpy, OPREG_OF_X(std::asin(x))},
      {"arccos", "Inverse cosine.", kSparse | kNumpy, OPREG_OF_X(std::acos(x))},
      {"arctan", "Inverse tangent.", kSparse | kNumpy, OPREG_OF_X(std::atan(x))},
      {"sinh", "Hyperbolic sine.", kSparse | kNumpy, OPREG_OF_X(std::sinh(x))},
      {"cosh", "Hyperbolic cosine.", kSparse | kNumpy, OPREG_OF_X(std::cosh(x))},
      {"tanh", "Hyperbolic tangent.", kSparse | kNumpy, OPREG_OF_X(std::tanh(x))},
      {"arcsinh", "Inverse hyperbolic sine.", kSparse | kNumpy, OPREG_OF_X(std::asinh(x))},
      {"arccosh", "Inverse hyperbolic cosine.", kSparse | kNumpy, OPREG_OF_X(std::acosh(x))},
      {"arctanh", "Inverse hyperbolic tangent.", kSparse | kNumpy, OPREG_OF_X(std::atanh(x))},
      {"degrees", "Radians to degrees.", kSparse | kNumpy, OPREG_OF_X(x * kDegreesPerRadian)},
      {"radians", "Degrees to radians.", kSparse | kNumpy, OPREG_OF_X(x / kDegreesPerRadian)},
      {"floor", "Rounds down.", kSparse | kNumpy, OPREG_OF_X(std::floor(x))},
      {"ceil", "Rounds up.", kSparse | kNumpy, OPREG_OF_X(std::ceil(x))},
      {"trunc", "Rounds towards zero.", kSparse | kNumpy, OPREG_OF_X(std::trunc(x))},
      {"fix", "Rounds towards zero.", kSparse | kNumpy, OPREG_OF_X(std::trunc(x))},
      {"round", "Rounds to nearest, halves away from zero.", kSparse, OPREG_OF_X(std::round(x))},
      {"rint", "Rounds to nearest, halves down.", kSparse | kNumpy,
       OPREG_OF_X(x - std::floor(x) <= std::ceil(x) - x ? std::floor(x) : std::ceil(x))},
      {"relu", "max(x, 0).", kSparse, OPREG_OF_X(Relu(x))},
      {"sigmoid", "1 / (1 + exp(-x)).", kSparse, OPREG_OF_X(Sigmoid(x))},
      {"softsign", "x / (1 + abs(x)).", kPlain, OPREG_OF_X(Softsign(x))},
      {"erf", "The error function.", kNpx, OPREG_OF_X(std::erf(x))},
      {"erfinv", "The inverse of the error function.", kNpx, OPREG_OF_X(InverseErf(x))},
      {"gamma", "The gamma function.", kSparse | kNpx, OPREG_OF_X(std::tgamma(x))},
      {"gammaln", "log(abs(gamma(x))).", kSparse | kNpx, OPREG_OF_X(LogGamma(x))},
      {"logical_not", "1 if x is 0, else 0.", kPlain, OPREG_OF_X(x == 0)},
  };
}

// The operators that give bool, which exist only in NumPy mode.
std::vector<Function> Predicates() {
  return {
      {"_npi_logical_not", "Whether x is 0.", kPlain, OPREG_OF_X(x == 0)},
      {"_npi_isnan", "Whether x is NaN.", kPlain, OPREG_OF_X(std::isnan(x))},
      {"_npi_isinf", "Whether x is infinite.", kPlain, OPREG_OF_X(std::isinf(x))},
      {"_npi_isposinf", "Whether x is +inf.", kPlain, OPREG_OF_X(std::isinf(x) && x > 0)},
      {"_npi_isneginf", "Whether x is -inf.", kPlain, OPREG_OF_X(std::isinf(x) && x < 0)},
      {"_npi_isfinite", "Whether x is neither infinite nor NaN.", kPlain,
       OPREG_OF_X(std::isfinite(x))},
  };
}

// Operators that compute the same as one of the functions above.
struct Twin {
  const char* name;
  std::string_view original;
  const char* alias = nullptr;
};
constexpr Twin kTwins[] = {
    {"_npi_absolute", "abs", "_npi_abs"},
    {"_npx_relu", "relu"},
    {"_npx_sigmoid", "sigmoid"},
    {"_contrib_round_ste", "round", "_sparse__contrib_round_ste"},
    {"_contrib_sign_ste", "sign", "_sparse__contrib_sign_ste"},
};

void Define(Transaction& tx, const Function& f) {
  const auto define_twin = [&](std::string_view name) {
    return DefineUnary(tx, name, f.description, f.rows).set(kLower, LowerTo(f.name));
  };
  OpDef op = DefineUnary(tx, f.name, f.description, f.rows);
  if ((f.spellings & kSparse) != 0) op.aliases({Str("_sparse_", f.name)});
  if ((f.spellings & kNpx) != 0) op.aliases({Str("_npx_", f.name)});
  if ((f.spellings & kNumpy) != 0) define_twin(Str("_npi_", f.name));
  for (const Twin& twin : kTwins) {
    if (twin.original != f.name) continue;
    define_twin(twin.name).aliases(twin.alias != nullptr ? Names{twin.alias} : Names{});
  }
}

}  // namespace

void RegisterUnary(Transaction& tx) {
  for (const Function& function : Functions()) Define(tx, function);
  for (const Function& predicate : Predicates()) {
    DefineUnary(tx, predicate.name, predicate.description, predicate.rows).types(OutputIsBool);
  }
  tx.op("relu").set_attr(kEpilogue, [](const NodeView&) {
    return Epilogue{Epilogue::kClamp, {.low = 0}};
  });
}

}  // namespace opreg::ops
