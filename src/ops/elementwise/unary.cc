// The operators of the functions of one number in functions.h.
#include <array>

#include "graph/mxnet2.h"
#include "opreg/op_traits.h"
#include "ops/common/descriptors.h"
#include "ops/common/elementwise.h"
#include "ops/common/numpy.h"
#include "ops/common/rules.h"
#include "ops/elementwise/functions.h"

namespace opreg::ops {
namespace {

struct UnaryOperator {
  const char* name;
  const char* description;
  unsigned spellings;
  Rows<UnaryRow> rows;
  UnaryDesc desc;
};

// Operators that compute the same as a function of functions.h, under a name that
// its spellings do not cover.
struct Twin {
  const char* name;
  std::string_view original;
  std::array<const char*, 2> aliases = {};
};
constexpr Twin kTwins[] = {
    {"_npi_absolute", "abs", {"_npi_abs"}},
    {"_npx_relu", "relu"},
    {"_npx_sigmoid", "sigmoid"},
    {"_contrib_round_ste", "round", {"_sparse__contrib_round_ste", "_npx_round_ste"}},
    {"_contrib_sign_ste", "sign", {"_sparse__contrib_sign_ste", "_npx_sign_ste"}},
};

// In MXNet 1.x, a function such as the square root of an integer is an integer again.
void InferRealResult(TypeInference& types) {
  const DType given = types.in(0);
  if (IsFloat(given) || !types.node().attrs().dict.contains(kFromMxnet2)) return types.UnifyAll();
  if (given != DType::kUnknown)
    types.set_out(0, WidthOf(given) > 1 ? DType::kFloat32 : DType::kFloat16);
}

void Define(Transaction& tx, const UnaryOperator& f) {
  // A twin names no algorithm, and so reaches the tuned kernels only by being lowered.
  const auto define_twin = [&](std::string_view name) {
    return DefineUnary(tx, name, f.description, f.rows)
        .primitive(FixedDesc(f.desc))
        .set(kLower, LowerTo(f.name))
        .set(kLoweredTo, {f.name});
  };
  OpDef op = DefineUnary(tx, f.name, f.description, f.rows).primitive(FixedDesc(f.desc, f.name));
  if (std::string_view(f.name) == "relu") op.set(kEpilogue, AsActivation({.low = 0}));
  if ((f.spellings & kGivesBool) != 0) op.types(OutputIs<DType::kBool>);
  if ((f.spellings & kSparse) != 0) op.aliases({Str("_sparse_", f.name)});
  if ((f.spellings & kNpx) != 0) op.aliases({Str("_npx_", f.name)});
  if ((f.spellings & kNumpy) != 0) {
    OpDef twin = define_twin(Str("_npi_", f.name));
    if (f.rows.for_integer == nullptr) twin.types(InferRealResult);
  }
  for (const Twin& twin : kTwins) {
    if (twin.original != f.name) continue;
    OpDef other = define_twin(twin.name);
    for (const char* alias : twin.aliases) {
      if (alias != nullptr) other.aliases({alias});
    }
  }
}

}  // namespace

void RegisterUnary(Transaction& tx) {
  int position = 0;
  VisitUnaryFunctions([&](const char* name, const char* description, unsigned spellings, auto f) {
    Define(tx, {name, description, spellings, RowsOf(f), {position++}});
  });
}

}  // namespace opreg::ops
