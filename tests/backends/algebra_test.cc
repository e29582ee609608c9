// The blocked factorisations against the portable kernels, which are Eigen's in float64.
#include <cmath>

#include "backends/tuned_kernels.h"

namespace opreg::test {
namespace {

constexpr DType kRealTypes[] = {DType::kFloat32, DType::kFloat64};

class BlockedAlgebra : public TunedKernels {
 protected:
  // Well conditioned, not symmetric, and positive definite by either triangle.
  Tensor NearIdentity(int64_t batch, int64_t order, DType dtype, bool is_shuffled = false) {
    const Shape shape = {batch, order, order};
    std::vector<double> a = Random(shape).elements();
    for (int64_t i = 0; i < std::ssize(a); ++i) {
      const int64_t row = i / order % order;
      const bool is_peak = i % order == (is_shuffled ? (order + 2 - row) % order : row);
      a[i] = a[i] / (2 * std::sqrt(order)) + (is_peak ? 1 : 0);
    }
    return Tensor::Of(shape, a, dtype);
  }
  Tensor Any(const Shape& shape, DType dtype) {
    return Tensor::Of(shape, Random(shape).elements(), dtype);
  }

  Net NetOf(const std::string& op, const std::vector<Tensor>& operands, const AttrDict& attrs = {},
            int output = 0) const {
    Net net = NewNet();
    std::vector<Net::Entry> inputs;
    inputs.reserve(operands.size());
    for (const Tensor& x : operands) inputs.push_back(net.Input(Str("x", inputs.size()), x));
    return net.Output(net.Op(op, inputs, attrs)[output]);
  }

  void CheckRoutine(const std::string& op, const std::vector<Tensor>& operands,
                    const AttrDict& attrs = {}, int output = 0) const {
    const Net net = NetOf(op, operands, attrs, output);
    const double share = operands[0].dtype == DType::kFloat32 ? 2e-5 : 1e-12;
    EXPECT_TRUE(
        IsCloseToScale(RunTuned(net, op + "/blocked"), net.Run(Mode::kPortable).at(0), share))
        << Str(operands[0].shape, operands[0].dtype) << net.json();
  }

  // Eigenvectors of close eigenvalues are not unique, so this checks what defines them.
  void CheckEigensystem(const std::vector<double>& symmetric, int64_t order) const {
    for (const DType dtype : kRealTypes) {
      const Tensor matrix = Tensor::Of({order, order}, symmetric, dtype);
      CheckRoutine("_linalg_syevd", {matrix}, {}, 1);
      const std::vector<double> a = matrix.elements();
      const std::vector<double> u = NetOf("_linalg_syevd", {matrix}).Run().at(0).elements();
      const std::vector<double> values =
          NetOf("_linalg_syevd", {matrix}, {}, 1).Run().at(0).elements();
      const double share = dtype == DType::kFloat32 ? 1e-5 : 1e-13;
      for (int64_t i = 0; i < order * order; ++i) {
        double image = 0;
        double cosine = 0;
        for (int64_t k = 0; k < order; ++k) {
          image += u[i / order * order + k] * a[i % order * order + k];
          cosine += u[i / order * order + k] * u[i % order * order + k];
        }
        ASSERT_NEAR(image, values[i / order] * u[i], share * std::max(-values[0], values.back()));
        ASSERT_NEAR(cosine, i / order == i % order ? 1 : 0, share);
      }
    }
  }
};

TEST_P(BlockedAlgebra, FactorsAndInverts) {
  for (const int64_t order : {9, 17, 50, 147}) {
    for (const DType dtype : kRealTypes) {
      const int64_t batch = order == 17 ? 3 : 1;
      for (const char* lower : {"0", "1"}) {
        CheckRoutine("_linalg_potrf", {NearIdentity(batch, order, dtype)}, {{"lower", lower}});
        CheckRoutine("_linalg_potri", {NearIdentity(batch, order, dtype)}, {{"lower", lower}});
      }
      const Tensor a = NearIdentity(batch, order, dtype, true);
      CheckRoutine("_linalg_inverse", {a});
      CheckRoutine("_linalg_det", {a});
      CheckRoutine("_linalg_slogdet", {a});
      CheckRoutine("_npi_solve", {a, Any({batch, order}, dtype)});
      CheckRoutine("_npi_solve", {a, Any({batch, order, 21}, dtype)});
      CheckRoutine("_linalg_slogdet", {Any({batch, order, order}, dtype)}, {}, 1);
      const Tensor wide = Any({batch, order, order + Pick({19, 140})}, dtype);
      for (const int output : {0, 1}) CheckRoutine("_linalg_gelqf", {wide}, {}, output);
      CheckRoutine("_linalg_gelqf", {NearIdentity(batch, order, dtype)});
    }
  }
}

TEST_P(BlockedAlgebra, AppliesTriangles) {
  for (int i = 0; i < 48; ++i) {
    const int64_t order = i == 1 ? 530 : Pick({2, 16, 35, 70});
    const int64_t other = order == 2 ? 300 : i == 1 ? 3 : Pick({1, 19, 261});
    const int64_t batch = Draw(1, 2);
    const DType dtype = kRealTypes[Draw(0, 1)];
    const bool rightside = (i & 8) != 0;
    CheckRoutine(i % 2 == 0 ? "_linalg_trmm" : "_linalg_trsm",
                 {NearIdentity(batch, order, dtype),
                  Any(rightside ? Shape{batch, other, order} : Shape{batch, order, other}, dtype)},
                 {{"lower", Str(i / 2 % 2)},
                  {"transpose", Str(i / 4 % 2)},
                  {"rightside", rightside ? "1" : "0"},
                  {"alpha", Str(Pick({1, -3}))}});
  }
}

TEST_P(BlockedAlgebra, FindsEigenvectorsHoweverTheValuesCluster) {
  constexpr int64_t kOrder = 75;
  const std::vector<double> noise = Random({kOrder, kOrder}).elements();
  const std::function<double(int64_t, int64_t)> matrices[] = {
      [&](int64_t i, int64_t j) { return noise[i * kOrder + j]; },
      [&](int64_t i, int64_t j) { return 1e30 * noise[i * kOrder + j]; },
      [&](int64_t i, int64_t j) { return noise[i * kOrder + j] * std::pow(0.7, i + j); },
      [&](int64_t i, int64_t j) { return noise[i] * noise[j]; },
      [&](int64_t i, int64_t j) { return (i == j ? 1 : 0) + 1e-6 * noise[i * kOrder + j]; },
      [](int64_t /*i*/, int64_t /*j*/) { return 0; },
      [](int64_t i, int64_t j) { return i == j       ? 2
                                        : j == i + 1 ? -1
                                                     : 0; },
      // Wilkinson's matrices, glued together.
      [](int64_t i, int64_t j) {
        return i == j ? std::abs(i % 15 - 7.0) : j > i + 1 ? 0 : j % 15 == 0 ? 1e-5 : 1;
      }};
  for (const auto& upper : matrices) {
    std::vector<double> a(kOrder * kOrder);
    for (int64_t i = 0; i < kOrder; ++i) {
      for (int64_t j = i; j < kOrder; ++j) a[i * kOrder + j] = a[j * kOrder + i] = upper(i, j);
    }
    CheckEigensystem(a, kOrder);
  }
}

TEST_P(BlockedAlgebra, ReadsOneTriangleAndChoosesTheSignsOfEigenvectors) {
  const Tensor a = Any({2, 11, 11}, DType::kFloat64);
  CheckRoutine("_linalg_syevd", {a});
  for (const char* triangle : {"L", "U"}) {
    CheckRoutine("_npi_eigh", {a}, {{"UPLO", triangle}}, 1);
    CheckRoutine("_npi_eigvalsh", {a}, {{"UPLO", triangle}});
  }
}

TEST_P(BlockedAlgebra, RefusesOrSpoilsWhatThePortableKernelsDo) {
  constexpr int64_t kOrder = 40;
  const Tensor ones = Tensor::Of({kOrder, kOrder}, std::vector<double>(kOrder * kOrder, 1));
  EXPECT_THAT(ErrorOf([&] { NetOf("_linalg_inverse", {ones}).Run(); }),
              testing::HasSubstr("singular"));
  EXPECT_THAT(ErrorOf([&] { NetOf("_linalg_potrf", {ones}).Run(); }),
              testing::HasSubstr("not positive definite"));
  EXPECT_EQ(NetOf("_linalg_det", {ones}).Run().at(0).elements()[0], 0);
  for (const bool is_read : {false, true}) {
    std::vector<double> elements = NearIdentity(1, kOrder, DType::kFloat32).elements();
    elements[is_read ? 30 * kOrder + 20 : 20 * kOrder + 30] = NAN;
    const Tensor a = Tensor::Of({kOrder, kOrder}, elements);
    EXPECT_EQ(std::isnan(NetOf("_linalg_syevd", {a}).Run().at(0).elements()[0]), is_read);
    EXPECT_EQ(ErrorOf([&] { NetOf("_linalg_potrf", {a}).Run(); }) != "no error", is_read);
  }
}

INSTANTIATE_TEST_SUITE_P(Targets, BlockedAlgebra, EachTarget(), NameOfTarget);

}  // namespace
}  // namespace opreg::test
