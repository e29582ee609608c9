// Functions that exist only for integers: the bitwise ones, gcd and lcm.
#include <algorithm>
#include <numeric>

#include "ops/common/elementwise.h"
#include "ops/common/expanding.h"
#include "ops/common/numpy.h"

namespace opreg::ops {
namespace {

void InferIntegers(TypeInference& types) {
  for (int i = 0; i < types.num_inputs(); ++i) {
    Require(!IsFloat(types.in(i)), "it needs integers, but an input is ", types.in(i));
  }
  OutputIsPromoted(types);
}

WrappingInt Lcm(WrappingInt a, WrappingInt b) {
  const uint64_t divisor = std::gcd(a.magnitude(), b.magnitude());
  return divisor == 0 ? 0 : a.magnitude() / divisor * b.magnitude();
}

// A negative number of places counts as a large one.
WrappingInt ShiftLeft(WrappingInt a, WrappingInt b) {
  return b.bits() < 64 ? a.bits() << b.bits() : 0;
}
WrappingInt ShiftRight(WrappingInt a, WrappingInt b) {
  return a.value() >> std::min<uint64_t>(b.bits(), 63);
}

void DefineOfIntegers(Transaction& tx, const char* name, const char* formula,
                      Rows<BinaryRow> rows) {
  DefineBroadcast(tx, Str("_npi_", name), Str(formula, ", with broadcasting."), rows)
      .types(InferIntegers);
  DefineWithScalar(tx, Str("_npi_", name, "_scalar"), Str(formula, ", where b is a scalar."), rows)
      .types(InferIntegers);
}

void DefineShift(Transaction& tx, const char* name, const char* formula, Rows<BinaryRow> rows) {
  DefineOfIntegers(tx, name, formula, rows);
  DefineWithScalar(tx, Str("_npi_r", name, "_scalar"), Str(formula, ", where a is a scalar."), rows,
                   ScalarSide::kLeft)
      .types(InferIntegers);
}

ValueId FlipAllBits(Rewriter& rewriter, const Node& node) {
  const char* all = rewriter.dtype(node.inputs[0]) == DType::kBool ? "1" : "-1";
  return rewriter.Emit("_npi_bitwise_xor_scalar", {{"scalar", all}}, node.inputs);
}

}  // namespace

void RegisterBitwise(Transaction& tx) {
  using Int = WrappingInt;
  DefineOfIntegers(tx, "bitwise_and", "a & b",
                   RowsOf([](Int a, Int b) { return a.bits() & b.bits(); }));
  DefineOfIntegers(tx, "bitwise_or", "a | b",
                   RowsOf([](Int a, Int b) { return a.bits() | b.bits(); }));
  DefineOfIntegers(tx, "bitwise_xor", "a ^ b",
                   RowsOf([](Int a, Int b) { return a.bits() ^ b.bits(); }));
  DefineOfIntegers(tx, "lcm", "The least common multiple of a and b",
                   RowsOf([](Int a, Int b) { return Lcm(a, b); }));
  DefineOfIntegers(tx, "gcd", "The greatest common divisor of a and b",
                   RowsOf([](Int a, Int b) { return std::gcd(a.magnitude(), b.magnitude()); }));
  DefineShift(tx, "bitwise_left_shift", "a << b",
              RowsOf([](Int a, Int b) { return ShiftLeft(a, b); }));
  DefineShift(tx, "bitwise_right_shift", "a >> b",
              RowsOf([](Int a, Int b) { return ShiftRight(a, b); }));

  OpDef(tx, "_npi_bitwise_not", "Flips each bit of an integer or a bool.")
      .inputs({"x"})
      .same_shape()
      .types(InferIntegers)
      .set(kExpand, Expanding(FlipAllBits));
}

}  // namespace opreg::ops
