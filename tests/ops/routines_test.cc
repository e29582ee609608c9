// NumPy mode's routines and the odd operators: what the conformance cases do not reach.
#include <gmock/gmock.h>

#include <cmath>
#include <complex>
#include <numbers>

#include "opreg/params.h"
#include "support/net.h"
#include "support/samples.h"

namespace opreg::test {
namespace {

using enum DType;

Net Routine(const std::string& op, const std::vector<Tensor>& operands, const AttrDict& attrs = {},
            int outputs = 1) {
  Net net;
  net.numpy_shapes = true;
  std::vector<Net::Entry> inputs;
  inputs.reserve(operands.size());
  for (const Tensor& operand : operands)
    inputs.push_back(net.Input(Str("x", inputs.size()), operand));
  const Net::Entry node = net.Op(op, inputs, attrs);
  for (int i = 0; i < outputs; ++i) net.Output(node[i]);
  return net;
}

Tensor Call(const std::string& op, const std::vector<Tensor>& operands,
            const AttrDict& attrs = {}) {
  return Routine(op, operands, attrs).Run().at(0);
}

Tensor Vector(const std::vector<double>& elements, DType dtype = kFloat32) {
  return Tensor::Of({std::ssize(elements)}, elements, dtype);
}

TEST(Routines, RefuseWhatDoesNotFit) {
  struct Misuse {
    const char* op;
    std::vector<Tensor> inputs;
    AttrDict attrs;
    const char* message;
  };
  const Tensor three = Counting({3});
  const Tensor wide = Counting({2, 3});
  const Tensor singular = Tensor::Of({2, 2}, {1, 2, 2, 4});
  const Tensor mask = Vector({1, 0, 1}, kBool);
  const std::vector<Misuse> misuses = {
      {"_npi_bitwise_and", {three, three}, {}, "it needs integers, but an input is float32"},
      {"_npi_polyval", {wide, three}, {}, "input 'p' has shape (2,3)"},
      {"_npi_vstack", {three, Counting({4})}, {{"num_args", "2"}}, "(3) and (4) cannot be joined"},
      {"_npi_dsplit", {wide}, {{"indices", "(0,1)"}}, "axis 2"},
      {"_npi_rot90", {wide}, {{"axes", "(0,-2)"}}, "an axis is repeated"},
      {"_npi_rot90", {wide}, {{"axes", "(0)"}}, "must have two numbers"},
      {"_np_diag", {Counting({2, 2, 2})}, {}, "must have 1 to 2 axes"},
      {"_np_trace", {three}, {}, "at least 2 axes"},
      {"_npi_diag_indices_from", {wide}, {}, "must be equal"},
      {"_npi_diff", {three}, {{"n", "-1"}}, "'n' must be at least 0"},
      {"_npi_delete", {three}, {{"int_ind", "3"}}, "index 3 is outside an axis of extent 3"},
      {"_npi_delete", {three}, {{"step", "0"}}, "a step must not be 0"},
      {"_npi_insert_scalar", {three}, {{"val", "1"}, {"int_ind", "-4"}}, "index -4 is outside"},
      {"_npi_insert_tensor", {three, Vector({4, 0})}, {{"val", "1"}}, "index 4 is outside"},
      {"_npi_insert_tensor", {three, three, Vector({0, 1})}, {}, "cannot be broadcast"},
      {"_npi_insert_tensor", {three, three, wide}, {}, "at most one axis"},
      {"_npi_unique", {three}, {{"axis", "1"}}, "axis 1"},
      {"_npi_bincount", {three}, {}, "it needs integers"},
      {"_npi_bincount", {Vector({1, -1}, kInt32)}, {}, "an element is -1"},
      {"_npi_bincount", {Vector({0x1p62}, kInt64)}, {}, "must be from 0 to"},
      {"_histogram", {three}, {{"bin_cnt", "2"}}, "go together"},
      {"_histogram", {three}, {{"bin_cnt", "2"}, {"range", "(2,1)"}}, "must be finite and ascend"},
      {"_histogram", {three, Vector({0, 2, 1})}, {}, "must ascend"},
      {"_npi_percentile", {three, Vector({101})}, {}, "a percentage is 101"},
      {"_npi_percentile", {three, Vector({kNan})}, {}, "must be from 0 to 100"},
      {"_npi_percentile", {Counting({0})}, {{"q_scalar", "5"}}, "an empty axis"},
      {"_npi_average", {wide, three}, {{"axis", "0"}}, "the weights must have the shape (2,3)"},
      {"_npi_boolean_mask_assign_scalar", {wide, mask}, {{"value", "1"}}, "the mask has shape (3)"},
      {"_npi_boolean_mask_assign_tensor", {three, mask, three}, {}, "chooses 2 places"},
      {"_npi_boolean_mask_assign_tensor", {three, mask, wide}, {}, "value has shape (2,3)"},
      {"_npx_constraint_check",
       {mask},
       {{"msg", "scale must be positive"}},
       "scale must be positive"},
      {"_sparse_retain", {wide, Vector({2})}, {}, "index 2 is outside"},
      {"_contrib_allclose", {wide, three}, {}, "has shape"},
      {"_contrib_ifft", {wide}, {}, "must be even"},
      {"softmax_cross_entropy", {wide, three}, {}, "has shape (3), but (2) is expected"},
      {"_npi_norm", {wide}, {{"ord", "3"}}, "matrices have no norm of order 3"},
      {"_npi_norm", {three}, {{"flag", "2"}}, "no nuclear norm"},
      {"_npi_solve", {singular, Counting({2})}, {}, "singular"},
      {"_npi_solve", {singular, three}, {}, "B has shape (3)"},
      {"_npi_svd", {Counting({3, 2})}, {}, "more rows than columns"},
      {"_npi_eigvals", {Tensor::Of({2, 2}, {0, -1, 1, 0})}, {}, "complex eigenvalues"},
      {"_npi_eigvalsh", {singular}, {{"UPLO", "X"}}, "must be one of: L, U"},
      {"_npi_pinv", {wide, three}, {}, "rcond has shape (3)"},
      {"_npi_tensorinv", {Counting({2, 2, 3})}, {}, "as many elements as the others"},
      {"_npi_tensorsolve", {singular, three}, {}, "must have 2 elements"},
  };
  for (const Misuse& m : misuses) {
    EXPECT_THAT(ErrorOf([&] { Call(m.op, m.inputs, m.attrs); }), testing::HasSubstr(m.message))
        << m.op;
  }
}

TEST(Routines, TakeEmptyTensors) {
  const Tensor none = Counting({0}, kInt64);
  EXPECT_EQ(Call("_npi_unique", {none}), none);
  EXPECT_EQ(Call("_npi_bincount", {none}, {{"minlength", "2"}}), Vector({0, 0}, kInt64));
  EXPECT_EQ(Call("_npi_delete", {Counting({2}), none}), Counting({2}));
  EXPECT_EQ(Call("_npi_delete", {Counting({2}), Counting({2})}), Counting({0}));
  EXPECT_EQ(Call("_npi_insert_scalar", {none}, {{"val", "4"}, {"int_ind", "0"}}),
            Vector({4}, kInt64));
  EXPECT_EQ(Call("_npi_ediff1d", {none}, {{"to_end_scalar", "4"}}), Vector({4}, kInt64));
  EXPECT_EQ(Call("_npi_norm", {Counting({0, 2})}), Tensor::Of({}, {0}));
  EXPECT_EQ(Call("_npi_pinv_scalar_rcond", {Counting({0, 2})}), Counting({2, 0}));
  EXPECT_EQ(Call("_npi_det", {Counting({0, 0})}), Tensor::Of({}, {1}));
  EXPECT_EQ(Call("_npi_hanning", {}, {{"M", "-1"}}), Counting({0}));
}

TEST(Routines, ShapesThatDependOnTheDataMayFollowEachOther) {
  Net net;
  net.numpy_shapes = true;
  const auto x = net.Input("x", Vector({3, 1, 3, 1}, kInt64));
  const auto distinct = net.Op("_npi_unique", {x});
  net.Output(net.Op("_npi_delete", {net.Op("_npi_bincount", {x}), distinct}));
  net.Output(net.Op("_npi_diff", {distinct}));
  EXPECT_EQ(net.Run(), (std::vector{Vector({0, 0}, kInt64), Vector({2}, kInt64)}));
}

TEST(Routines, UniqueHasOneNanAndOneZero) {
  EXPECT_TRUE(IsClose(Call("_npi_unique", {Vector({kNan, -0.0, kInf, 0, kNan})}),
                      Vector({0, kInf, kNan}), 0, 0));
}

TEST(Routines, RoundAtTheLimits) {
  const Tensor x = Vector({3e38, -1.5e-30});
  EXPECT_EQ(Call("_npi_around", {x}, {{"decimals", "2147483647"}}), x);
  EXPECT_EQ(Call("_npi_around", {x}, {{"decimals", "-2147483648"}}).elements(), (Reals{0, 0}));
  EXPECT_EQ(Call("_npi_ldexp", {Vector({3, -7, 1, 1}, kInt64), Vector({61, -1, 64, -64}, kInt64)}),
            Vector({0x1.8p62, -3, 0, 0}, kInt64));
}

TEST(Routines, ShareMemoryOnlyWithThemselves) {
  Net net;
  const auto x = net.Input("x", Counting({2}));
  net.Output(net.Op("_npi_share_memory", {x, x}));
  EXPECT_EQ(net.Run().at(0), Vector({1}, kBool));
}

TEST(Routines, NormsOfInfiniteOrder) {
  const Tensor x = Tensor::Of({2, 2}, {1, -2, -3, 4});
  EXPECT_EQ(Call("_npi_norm", {x}, {{"ord", "inf"}}), Tensor::Of({}, {7}));
  EXPECT_EQ(Call("_npi_norm", {x}, {{"ord", "-inf"}, {"axis", "0"}}), Vector({1, 2}));
}

TEST(Routines, DecompositionsEndOnNan) {
  for (const char* op : {"_npi_svd", "_npi_eig", "_npi_eigh", "_npi_pinv_scalar_rcond"}) {
    EXPECT_TRUE(std::isnan(Call(op, {Tensor::Of({2, 2}, {1, 0, kInf, 1})}).elements()[0])) << op;
  }
}

// Large enough for Eigen's blocked algorithms.
TEST(Routines, SolutionsAndEigenvectorsSatisfyTheirEquations) {
  const auto product = [](const Tensor& a, const Tensor& b) { return Call("_npi_matmul", {a, b}); };
  const Tensor a = Tensor::Of({70, 70}, Tensor::Random({70, 70}, 1).elements(), kFloat64);
  const Tensor b = Counting({70, 3}, kFloat64);
  EXPECT_TRUE(IsCloseToScale(product(a, Call("_npi_solve", {a, b})), b, 1e-10));
  EXPECT_TRUE(
      IsCloseToScale(product(a, product(Call("_npi_pinv_scalar_rcond", {a}), b)), b, 1e-10));
  const Tensor symmetric = Call("_linalg_syrk", {a});
  for (const char* op : {"_npi_eig", "_npi_eigh"}) {
    const std::vector<Tensor> pairs = Routine(op, {symmetric}, {}, 2).Run();
    EXPECT_TRUE(IsCloseToScale(product(symmetric, pairs[1]), Call("_npi_multiply", pairs), 1e-10))
        << op;
  }
}

// MXNet has no transform on the CPU, so this compares with the definition.
TEST(Fourier, MatchesItsDefinitionAtEveryKindOfLength) {
  for (const int64_t n : {1, 2, 7, 16, 30, 77}) {
    const Tensor x = Tensor::Random({2, n}, n);
    const Tensor z = Tensor::Random({2, 2 * n}, n + 1);
    const std::vector<double> reals = x.elements();
    const std::vector<double> pairs = z.elements();
    std::vector<double> forward(4 * n);
    std::vector<double> backward(2 * n);
    for (int64_t i = 0; i < 2 * n; ++i) {
      for (int64_t k = i / n * n; k < i / n * n + n; ++k) {
        const auto turn = std::polar(1.0, 2 * std::numbers::pi * (i * k % n) / n);
        forward[2 * i] += reals[k] * turn.real();
        forward[2 * i + 1] -= reals[k] * turn.imag();
        backward[i] += (std::complex(pairs[2 * k], pairs[2 * k + 1]) * turn).real();
      }
    }
    EXPECT_TRUE(IsCloseToScale(RunOp("_contrib_fft", {x}), Tensor::Of(z.shape, forward), 1e-6))
        << n;
    EXPECT_TRUE(IsCloseToScale(RunOp("_contrib_ifft", {z}), Tensor::Of(x.shape, backward), 1e-6))
        << n;
  }
}

}  // namespace
}  // namespace opreg::test
