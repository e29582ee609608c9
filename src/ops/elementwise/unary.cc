// Functions of one number.
#include <cmath>
#include <numbers>

#include "graph/rewrite_attrs.h"
#include "ops/common/elementwise.h"

namespace opreg::ops {
namespace {

constexpr double kDegreesPerRadian = 180 / std::numbers::pi;

// Whether MXNet also has the operator as _sparse_NAME.
enum Spellings { kPlain, kAlsoSparse };

struct Function {
  const char* name;
  const char* description;
  Spellings spellings;
  Rows<UnaryRow> rows;
};

#define OPREG_OF_X(expression) RowsOf([] OPREG_HD(auto x) { return expression; })

std::vector<Function> Functions() {
  return {
      {"abs", "Absolute value.", kAlsoSparse, OPREG_OF_X(std::abs(x))},
      {"negative", "-x.", kAlsoSparse, OPREG_OF_X(-x)},
      {"sign", "-1, 0 or 1; 0 for NaN.", kAlsoSparse, OPREG_OF_X((x > 0) - (x < 0))},
      {"square", "x * x.", kAlsoSparse, OPREG_OF_X(x * x)},
      {"reciprocal", "1 / x.", kPlain, OPREG_OF_X(1 / x)},
      {"sqrt", "Square root.", kAlsoSparse, OPREG_OF_X(std::sqrt(x))},
      {"rsqrt", "1 / sqrt(x).", kAlsoSparse, OPREG_OF_X(1 / std::sqrt(x))},
      {"cbrt", "Cube root.", kAlsoSparse, OPREG_OF_X(std::cbrt(x))},
      {"rcbrt", "1 / cbrt(x).", kPlain, OPREG_OF_X(1 / std::cbrt(x))},
      {"exp", "e to the x.", kAlsoSparse, OPREG_OF_X(std::exp(x))},
      {"expm1", "exp(x) - 1.", kAlsoSparse, OPREG_OF_X(std::expm1(x))},
      {"log", "Natural logarithm.", kAlsoSparse, OPREG_OF_X(std::log(x))},
      {"log2", "Logarithm to base 2.", kAlsoSparse, OPREG_OF_X(std::log2(x))},
      {"log10", "Logarithm to base 10.", kAlsoSparse, OPREG_OF_X(std::log10(x))},
      {"log1p", "log(1 + x).", kAlsoSparse, OPREG_OF_X(std::log1p(x))},
      {"sin", "Sine.", kAlsoSparse, OPREG_OF_X(std::sin(x))},
      {"cos", "Cosine.", kAlsoSparse, OPREG_OF_X(std::cos(x))},
      {"tan", "Tangent.", kAlsoSparse, OPREG_OF_X(std::tan(x))},
      {"arcsin", "Inverse sine.", kAlsoSparse, OPREG_OF_X(std::asin(x))},
      {"arccos", "Inverse cosine.", kAlsoSparse, OPREG_OF_X(std::acos(x))},
      {"arctan", "Inverse tangent.", kAlsoSparse, OPREG_OF_X(std::atan(x))},
      {"sinh", "Hyperbolic sine.", kAlsoSparse, OPREG_OF_X(std::sinh(x))},
      {"cosh", "Hyperbolic cosine.", kAlsoSparse, OPREG_OF_X(std::cosh(x))},
      {"tanh", "Hyperbolic tangent.", kAlsoSparse, OPREG_OF_X(std::tanh(x))},
      {"arcsinh", "Inverse hyperbolic sine.", kAlsoSparse, OPREG_OF_X(std::asinh(x))},
      {"arccosh", "Inverse hyperbolic cosine.", kAlsoSparse, OPREG_OF_X(std::acosh(x))},
      {"arctanh", "Inverse hyperbolic tangent.", kAlsoSparse, OPREG_OF_X(std::atanh(x))},
      {"degrees", "Radians to degrees.", kAlsoSparse, OPREG_OF_X(x * kDegreesPerRadian)},
      {"radians", "Degrees to radians.", kAlsoSparse, OPREG_OF_X(x / kDegreesPerRadian)},
      {"floor", "Rounds down.", kAlsoSparse, OPREG_OF_X(std::floor(x))},
      {"ceil", "Rounds up.", kAlsoSparse, OPREG_OF_X(std::ceil(x))},
      {"trunc", "Rounds towards zero.", kAlsoSparse, OPREG_OF_X(std::trunc(x))},
      {"fix", "Rounds towards zero.", kAlsoSparse, OPREG_OF_X(std::trunc(x))},
      {"round", "Rounds to nearest, halves away from zero.", kAlsoSparse,
       OPREG_OF_X(std::round(x))},
      {"rint", "Rounds to nearest, halves down.", kAlsoSparse,
       OPREG_OF_X(x - std::floor(x) <= std::ceil(x) - x ? std::floor(x) : std::ceil(x))},
      {"relu", "max(x, 0).", kAlsoSparse, OPREG_OF_X(Relu(x))},
      {"sigmoid", "1 / (1 + exp(-x)).", kAlsoSparse, OPREG_OF_X(Sigmoid(x))},
      {"softsign", "x / (1 + abs(x)).", kPlain, OPREG_OF_X(Softsign(x))},
  };
}

}  // namespace

void RegisterUnary(Transaction& tx) {
  for (const Function& function : Functions()) {
    OpDef op = DefineUnary(tx, function.name, function.description, function.rows);
    if (function.spellings == kAlsoSparse) op.aliases({Str("_sparse_", function.name)});
  }
  tx.op("relu").set_attr(kEpilogue, [](const NodeView&) {
    return Epilogue{Epilogue::kClamp, {.low = 0}};
  });
}

}  // namespace opreg::ops
