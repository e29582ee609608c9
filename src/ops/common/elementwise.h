// The machinery of the elementwise families. An operator is a function of one or two numbers:
//
//   DefineUnary(tx, "square", "x * x.", RowsOf([] OPREG_HD(auto x) { return x * x; }));
//
// Only the innermost loop, a "row", is compiled for each function. Tuned kernels supply vectorised
// rows to the same builders.
#ifndef OPREG_OPS_COMMON_ELEMENTWISE_H_
#define OPREG_OPS_COMMON_ELEMENTWISE_H_

#include <cmath>
#include <string>
#include <string_view>
#include <type_traits>

#include "base/vector_loop.h"
#include "opreg/op_def.h"
#include "ops/common/wrapping_int.h"

namespace opreg::ops {

// `y` may be the very same memory as an input. A step is 1, or 0 to repeat one element.
template <typename T>
using UnaryRow = void (*)(const T* x, T* y, int64_t count);
template <typename T>
using BinaryRow = void (*)(const T* a, int64_t a_step, const T* b, int64_t b_step, T* y,
                           int64_t count);

// Null where the function is not defined. Integers are then converted to floats.
template <template <typename> typename Row>
struct Rows {
  Row<float> for_float = nullptr;
  Row<double> for_double = nullptr;
  Row<WrappingInt> for_integer = nullptr;
  Row<int32_t> for_int32 = nullptr;  // The same, without the conversions to int64 and back.
};

// What a function gets for an element of type T.
template <typename T>
using ArgumentOf = std::conditional_t<std::is_same_v<T, int32_t>, WrappingInt, T>;

template <typename F, typename T, typename... Rest>
T ApplyTo(T first, Rest... rest) {
  const auto result = F()(ArgumentOf<T>{first}, ArgumentOf<T>{rest}...);
  if constexpr (std::is_same_v<decltype(result), const bool>) {
    return result ? T{1} : T{0};  // Unlike a cast, this is vectorised.
  } else if constexpr (std::is_same_v<T, int32_t>) {
    return static_cast<int32_t>(WrappingInt(result).value());
  } else {
    return static_cast<T>(result);
  }
}

template <typename F, typename T>
void MapRow(const T* x, T* y, int64_t count) {
  SetEach(y, count, [=](int64_t i) { return ApplyTo<F>(x[i]); });
}

template <typename F, typename T>
void ZipRows(const T* a, int64_t a_step, const T* b, int64_t b_step, T* y, int64_t count) {
  if (a_step == 1 && b_step == 1) {
    SetEach(y, count, [=](int64_t i) { return ApplyTo<F>(a[i], b[i]); });
  } else if (a_step == 1) {
    SetEach(y, count, [a, right = *b](int64_t i) { return ApplyTo<F>(a[i], right); });
  } else {
    for (int64_t i = 0; i < count; ++i) y[i] = ApplyTo<F>(*a, b[i * b_step]);
  }
}

template <typename F, typename T>
auto RowOf() {
  if constexpr (std::is_invocable_v<F, ArgumentOf<T>>) {
    return MapRow<F, T>;
  } else if constexpr (std::is_invocable_v<F, ArgumentOf<T>, ArgumentOf<T>>) {
    return ZipRows<F, T>;
  } else {
    return nullptr;
  }
}

// From a function object without state. Its one or two arguments are `auto`, or else
// `std::floating_point auto` or WrappingInt if it is defined only for those.
template <typename F>
auto RowsOf(F /*function*/) {
  constexpr bool kIsUnary = std::is_invocable_v<F, float> || std::is_invocable_v<F, WrappingInt>;
  return std::conditional_t<kIsUnary, Rows<UnaryRow>, Rows<BinaryRow>>{
      RowOf<F, float>(), RowOf<F, double>(), RowOf<F, WrappingInt>(), RowOf<F, int32_t>()};
}

// For T of float, double, WrappingInt or int32_t.
template <typename T>
Kernel BuildUnary(KernelSetup& setup, UnaryRow<T> row);
// Of inputs 0 and 1, which broadcast to the output.
template <typename T>
Kernel BuildBinary(KernelSetup& setup, BinaryRow<T> row);

enum class ScalarSide { kRight, kLeft };  // x - scalar, or scalar - x.

// Of input 0 and one number.
template <typename T>
Kernel BuildWithScalar(KernelSetup& setup, BinaryRow<T> row, T scalar, ScalarSide side);

struct ScalarParams {
  void Declare(Fields& fields) {
    fields.Optional("scalar", scalar, "The other operand.");
    fields.Optional("is_int", is_int,
                    "With an integer tensor: truncate the scalar, or else compute in float64.");
  }
  // The scalar as the node's own dtype has it.
  static double ValueFor(const NodeView& node);

  double scalar = 1;
  bool is_int = true;
};

// What all elementwise operators have in common: any layout, and an output that may overwrite an
// input. Inputs, shapes and kernels are left to the caller.
OpDef DefineElementwise(Transaction& tx, std::string_view name, std::string description,
                        SourceLocation where = SourceLocation::Here());

// These leave the dtype rule at its default, all alike, except that DefineWithScalar sets MXNet's
// at a low level. So a caller can go on with types() as well as with aliases().
OpDef DefineUnary(Transaction& tx, std::string_view name, std::string description,
                  Rows<UnaryRow> rows, SourceLocation where = SourceLocation::Here());
OpDef DefineSameShape(Transaction& tx, std::string_view name, std::string description,
                      Rows<BinaryRow> rows, SourceLocation where = SourceLocation::Here());
OpDef DefineBroadcast(Transaction& tx, std::string_view name, std::string description,
                      Rows<BinaryRow> rows, SourceLocation where = SourceLocation::Here());
OpDef DefineWithScalar(Transaction& tx, std::string_view name, std::string description,
                       Rows<BinaryRow> rows, ScalarSide side = ScalarSide::kRight,
                       SourceLocation where = SourceLocation::Here());

// Functions that several operators need. No float overflows, and NaN stays NaN.
template <typename T>
OPREG_HD bool IsNan(T x) {
  if constexpr (std::is_floating_point_v<T>) {
    return std::isnan(x);
  } else {
    return false;
  }
}
template <typename T>
OPREG_HD T Abs(T x) {
  if constexpr (std::is_floating_point_v<T>) {
    return std::abs(x);
  } else {
    return x.magnitude();
  }
}
template <typename T>
OPREG_HD T Sigmoid(T x) {
  return 1 / (1 + std::exp(-x));
}
template <typename T>
OPREG_HD T Relu(T x) {
  return x < 0 ? 0 : x;
}
template <typename T>
OPREG_HD T Softsign(T x) {
  return x / (1 + std::abs(x));
}
template <typename T>
OPREG_HD T Maximum(T a, T b) {
  return a > b || IsNan(a) ? a : b;
}
template <typename T>
OPREG_HD T Minimum(T a, T b) {
  return a < b || IsNan(a) ? a : b;
}

}  // namespace opreg::ops

#endif  // OPREG_OPS_COMMON_ELEMENTWISE_H_
