// Functions that exist only for integers: the bitwise ones, and lcm.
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

void DefineOfIntegers(Transaction& tx, const char* name, const char* formula,
                      Rows<BinaryRow> rows) {
  DefineBroadcast(tx, Str("_npi_", name), Str(formula, ", with broadcasting."), rows)
      .types(InferIntegers);
  DefineWithScalar(tx, Str("_npi_", name, "_scalar"), Str(formula, ", where b is a scalar."), rows)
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

  OpDef(tx, "_npi_bitwise_not", "Flips each bit of an integer or a bool.")
      .inputs({"x"})
      .same_shape()
      .types(InferIntegers)
      .set(kExpand, Expanding(FlipAllBits));
}

}  // namespace opreg::ops
