// Functions of two numbers. Each comes in up to four forms: for tensors of one shape, for tensors
// that broadcast, and for a tensor with a scalar on its right or on its left. NumPy mode has twins
// of the last three, with other dtype rules.
#include <algorithm>

#include "base/vector_loop.h"
#include "opreg/op_traits.h"
#include "ops/common/descriptors.h"
#include "ops/common/elementwise.h"
#include "ops/common/numpy.h"
#include "ops/common/rules.h"
#include "ops/elementwise/functions.h"

namespace opreg::ops {
namespace {

// The dtype of a result in NumPy mode.
enum Result { kPromoted, kQuotient, kBool };

// Stands for _npi_NAME, _npi_NAME_scalar and, if the order matters, _npi_rNAME_scalar.
struct NumpyTwins {
  const char* name = nullptr;
  Result result = kPromoted;
};

// Each form is a name followed by its aliases.
struct Function {
  const char* formula;  // As in functions.h.
  NumpyTwins numpy;
  Names same_shape;
  Names broadcast;
  Names right_scalar;
  Names left_scalar = {};
};

std::vector<Function> Functions() {
  return {
      {"a + b",
       {"add"},
       {"elemwise_add", "_Plus", "_add", "_plus", "_sparse_elemwise_add", "_grad_add"},
       {"broadcast_add", "broadcast_plus", "_sparse_broadcast_add", "_sparse_broadcast_plus"},
       {"_plus_scalar", "_PlusScalar", "_scatter_plus_scalar"}},
      {"a - b",
       {"subtract"},
       {"elemwise_sub", "_Minus", "_minus", "_sub", "_sparse_elemwise_sub"},
       {"broadcast_sub", "broadcast_minus", "_sparse_broadcast_sub", "_sparse_broadcast_minus"},
       {"_minus_scalar", "_MinusScalar", "_scatter_minus_scalar"},
       {"_rminus_scalar", "_RMinusScalar"}},
      {"a * b",
       {"multiply"},
       {"elemwise_mul", "_Mul", "_mul", "_sparse_elemwise_mul"},
       {"broadcast_mul", "_sparse_broadcast_mul"},
       {"_mul_scalar", "_MulScalar"}},
      {"a / b",
       {"true_divide", kQuotient},
       {"elemwise_div", "_Div", "_div", "_sparse_elemwise_div", "_scatter_elemwise_div"},
       {"broadcast_div", "_sparse_broadcast_div"},
       {"_div_scalar", "_DivScalar"},
       {"_rdiv_scalar", "_RDivScalar"}},
      {"a mod b (with the sign of b; 0 if b is 0)",
       {"mod"},
       {"_mod", "_Mod"},
       {"broadcast_mod"},
       {"_mod_scalar", "_ModScalar"},
       {"_rmod_scalar", "_RModScalar"}},
      {"a to the power of b",
       {"power"},
       {"_power", "_Power"},
       {"broadcast_power"},
       {"_power_scalar", "_PowerScalar"},
       {"_rpower_scalar", "_RPowerScalar"}},
      {"max(a, b)",
       {},
       {"_maximum", "_Maximum"},
       {"broadcast_maximum", "_npi_maximum"},
       {"_maximum_scalar", "_MaximumScalar", "_npi_maximum_scalar"}},
      {"min(a, b)",
       {},
       {"_minimum", "_Minimum"},
       {"broadcast_minimum", "_npi_minimum"},
       {"_minimum_scalar", "_MinimumScalar", "_npi_minimum_scalar"}},
      {"sqrt(a * a + b * b)",
       {},
       {"_hypot", "_Hypot"},
       {"broadcast_hypot"},
       {"_hypot_scalar", "_HypotScalar", "_npi_hypot_scalar"}},
  };
}

// A comparison or a logical operator, whose other names follow from `name` ("not_equal").
Function Predicate(const char* formula, const char* numpy, const char* name, const char* alias,
                   const char* scalar_alias) {
  return {formula,
          {numpy, kBool},
          {Str("_", name), alias},
          {Str("broadcast_", name)},
          {Str("_", name, "_scalar"), scalar_alias}};
}

std::vector<Function> Predicates() {
  Function greater = Predicate("a > b", "greater", "greater", "_Greater", "_GreaterScalar");
  greater.broadcast.emplace_back("_npx_broadcast_greater");
  return {
      Predicate("a == b", "equal", "equal", "_Equal", "_EqualScalar"),
      Predicate("a != b", "not_equal", "not_equal", "_Not_Equal", "_NotEqualScalar"),
      greater,
      Predicate("a >= b", "greater_equal", "greater_equal", "_Greater_Equal",
                "_GreaterEqualScalar"),
      Predicate("a < b", "less", "lesser", "_Lesser", "_LesserScalar"),
      Predicate("a <= b", "less_equal", "lesser_equal", "_Lesser_Equal", "_LesserEqualScalar"),
      Predicate("a and b", "logical_and", "logical_and", "_Logical_And", "_LogicalAndScalar"),
      Predicate("a or b", "logical_or", "logical_or", "_Logical_Or", "_LogicalOrScalar"),
      Predicate("a xor b", "logical_xor", "logical_xor", "_Logical_Xor", "_LogicalXorScalar"),
  };
}

PrimitiveRule WithScalar(int function, ScalarSide side, std::string algorithm = {}) {
  const auto describe = [=](const NodeView& node) {
    return BinaryDesc{function, ScalarParams::ValueFor(node), side == ScalarSide::kLeft};
  };
  return {describe, std::move(algorithm)};
}

// Unlike the other operators, it does not convert the scalar to the dtype of an integer tensor.
OpDef DefineScalarQuotient(Transaction& tx, std::string_view name, std::string description,
                           BinaryFunction function, ScalarSide side) {
  const Rows<BinaryRow> rows = function.rows;
  const auto builder = [side]<typename T>(BinaryRow<T> row) {
    return [=](KernelSetup& setup) {
      return BuildWithScalar(setup, row, static_cast<T>(setup.params<ScalarParams>().scalar), side);
    };
  };
  return DefineElementwise(tx, name, std::move(description))
      .inputs({"data"})
      .params<ScalarParams>()
      .same_shape()
      .types(OutputIsQuotient)
      .primitive([=](const NodeView& node) {
        return BinaryDesc{function.position, node.params<ScalarParams>().scalar,
                          side == ScalarSide::kLeft};
      })
      .real_kernel(builder(rows.for_float), builder(rows.for_double));
}

std::string NumpyScalarName(const char* name, ScalarSide side) {
  return Str("_npi_", side == ScalarSide::kLeft ? "r" : "", name, "_scalar");
}
std::string NumpyScalarText(const char* formula, ScalarSide side) {
  return Str(formula, ", as in NumPy, where ", side == ScalarSide::kLeft ? "a" : "b",
             " is a scalar.");
}

// They name no algorithm, and so reach the tuned kernels only by being lowered.
void DefineNumpyTwins(Transaction& tx, const Function& f) {
  const Result result = f.numpy.result;
  const BinaryFunction function = FindBinaryFunction(f.formula);
  DefineBroadcast(tx, Str("_npi_", f.numpy.name), Str(f.formula, ", as in NumPy."), function.rows)
      .primitive(FixedDesc(BinaryDesc{function.position}))
      .types(result == kBool       ? OutputIs<DType::kBool>
             : result == kQuotient ? OutputIsQuotient
                                   : OutputIsPromoted)
      .set(kLower, LowerTo(f.broadcast[0]))
      .set(kLoweredTo, {f.broadcast[0]});
  for (const ScalarSide side : {ScalarSide::kRight, ScalarSide::kLeft}) {
    const Names& original = side == ScalarSide::kLeft ? f.left_scalar : f.right_scalar;
    if (original.empty()) continue;
    const std::string name = NumpyScalarName(f.numpy.name, side);
    const std::string text = NumpyScalarText(f.formula, side);
    OpDef op = result == kQuotient ? DefineScalarQuotient(tx, name, text, function, side)
                                   : DefineWithScalar(tx, name, text, function.rows, side)
                                         .primitive(WithScalar(function.position, side));
    op.set(kLower, LowerTo(original[0])).set(kLoweredTo, {original[0]});
    if (result == kBool) op.types(OutputIs<DType::kBool>);
  }
}

// For the functions that only NumPy mode has.
void DefineNumpyBroadcast(Transaction& tx, const char* name, const char* formula,
                          FInferType types) {
  const auto [position, rows] = FindBinaryFunction(formula);
  DefineBroadcast(tx, Str("_npi_", name), Str(formula, ", as in NumPy."), rows)
      .primitive(FixedDesc(BinaryDesc{position}))
      .types(std::move(types));
}

void DefineNumpyForms(Transaction& tx, const char* name, const char* formula, FInferType types) {
  DefineNumpyBroadcast(tx, name, formula, std::move(types));
  const auto [position, rows] = FindBinaryFunction(formula);
  for (const ScalarSide side : {ScalarSide::kRight, ScalarSide::kLeft}) {
    DefineWithScalar(tx, NumpyScalarName(name, side), NumpyScalarText(formula, side), rows, side)
        .primitive(WithScalar(position, side));
  }
}

std::optional<Epilogue> AsAddition(const NodeView& node) {
  if (node.num_inputs() != 2 || node.in(0).shape != node.in(1).shape) return std::nullopt;
  return Epilogue{Epilogue::kAdd};
}

Names Aliases(const Names& form) { return {form.begin() + 1, form.end()}; }

void Define(Transaction& tx, const Function& f) {
  const auto [position, rows] = FindBinaryFunction(f.formula);
  const PrimitiveRule of_tensors = FixedDesc(BinaryDesc{position}, f.formula);
  OpDef same_shape =
      DefineSameShape(tx, f.same_shape[0], Str(f.formula, ", for tensors of one shape."), rows)
          .primitive(of_tensors)
          .aliases(Aliases(f.same_shape));
  OpDef broadcast =
      DefineBroadcast(tx, f.broadcast[0], Str(f.formula, ", with broadcasting."), rows)
          .primitive(of_tensors)
          .aliases(Aliases(f.broadcast));
  if (std::string_view(f.formula) == "a + b") {
    same_shape.set(kEpilogue, AsAddition);
    broadcast.set(kEpilogue, AsAddition);
  }
  DefineWithScalar(tx, f.right_scalar[0], Str(f.formula, ", where b is a scalar."), rows)
      .primitive(WithScalar(position, ScalarSide::kRight, f.formula))
      .aliases(Aliases(f.right_scalar));
  if (f.numpy.name != nullptr) DefineNumpyTwins(tx, f);
  if (f.left_scalar.empty()) return;
  DefineWithScalar(tx, f.left_scalar[0], Str(f.formula, ", where a is a scalar."), rows,
                   ScalarSide::kLeft)
      .primitive(WithScalar(position, ScalarSide::kLeft, f.formula))
      .aliases(Aliases(f.left_scalar));
}

struct AddNParams {
  void Declare(Fields& fields) {
    fields.Required("num_args", num_args, "The number of inputs.").AtLeast(1);
  }
  int64_t num_args = 0;
};

template <typename T>
Kernel BuildAddN(KernelSetup& setup) {
  static constexpr int64_t kCached = 2048;
  return [size = setup.out().shape.size()](const KernelCall& call) {
    call.ParallelFor(size, std::ssize(call.inputs), [&](int64_t begin, int64_t end) {
      for (int64_t first = begin; first < end; first += kCached) {
        const int64_t count = std::min(kCached, end - first);
        T* y = call.out<T>() + first;
        const T* sum = call.in<T>(0) + first;
        for (size_t input = 1; input < call.inputs.size(); ++input, sum = y) {
          const T* term = call.in<T>(input) + first;
          SetEach(y, count, [=](int64_t i) { return sum[i] + term[i]; });
        }
        if (sum != y) std::copy_n(sum, count, y);
      }
    });
  };
}

}  // namespace

BinaryFunction FindBinaryFunction(std::string_view formula) {
  std::optional<BinaryFunction> found;
  int position = 0;
  VisitBinaryFunctions([&](const char* text, auto function) {
    if (formula == text) found = {position, RowsOf(function)};
    ++position;
  });
  return found.value();
}

void RegisterBinary(Transaction& tx) {
  for (const Function& function : Functions()) Define(tx, function);
  for (const Function& predicate : Predicates()) Define(tx, predicate);
  DefineNumpyBroadcast(tx, "hypot", "sqrt(a * a + b * b)", OutputIsQuotient);
  DefineNumpyForms(tx, "arctan2", "The angle of the point (b, a)", OutputIsQuotient);
  DefineNumpyForms(tx, "copysign", "a with the sign of b", OutputIsPromoted);
  DefineNumpyForms(tx, "ldexp", "a * 2 to the power of b", OutputIsPromoted);
  DefineNumpyForms(tx, "floor_divide", "a / b, rounded down", OutputIsPromoted);
  DefineNumpyForms(tx, "fmod", "a mod b (with the sign of a; 0 if b is 0)", OutputIsPromoted);
  DefineNumpyForms(tx, "fmax", "max(a, b) (the other if one is NaN)", OutputIsPromoted);
  DefineNumpyForms(tx, "fmin", "min(a, b) (the other if one is NaN)", OutputIsPromoted);
  DefineNumpyForms(tx, "logaddexp", "log(exp(a) + exp(b))", OutputIsQuotient);

  OpDef(tx, "add_n", "The sum of any number of tensors of one shape.")
      .aliases({"ElementWiseSum", "_sparse_add_n", "_sparse_ElementWiseSum", "_npx_add_n"})
      .variadic_inputs(CountOf(&AddNParams::num_args))
      .params<AddNParams>()
      .same_shape()
      .inplace_inputs({0})
      .set(kChannelsLast, OfAnyRank(AnyLayout))
      .set(kEpilogue, AsAddition)
      .primitive(FixedDesc(AddAllDesc{}))
      .real_kernel(BuildAddN<float>, BuildAddN<double>)
      .integer_kernel(BuildAddN<WrappingInt>);
}

}  // namespace opreg::ops
