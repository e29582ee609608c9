// Operators that factor, invert or solve with each matrix of a batch. They compute in float64.
#include <algorithm>
#include <array>
#include <cmath>

#include "base/elements.h"
#include "ops/common/dense_algebra.h"
#include "ops/linalg/matrices.h"

namespace opreg::ops {
namespace {

// For one index of the batch: copies of the inputs, which may be overwritten, and then the
// outputs. An output that is a vector or a number is a matrix of one row.
using Matrices = std::array<Matrix, 3>;

Kernel ForEachMatrix(KernelSetup& setup, const std::function<void(const Matrices&)>& compute) {
  const int num_inputs = setup.num_inputs();
  const int count = num_inputs + setup.num_outputs();
  const int batch_rank = setup.in(0).shape.rank() - 2;
  Matrices extents = {};
  int64_t elements = 0;
  for (int i = 0; i < count; ++i) {
    const Shape& shape = (i < num_inputs ? setup.in(i) : setup.out(i - num_inputs)).shape;
    const int64_t columns = shape.rank() > batch_rank ? shape.back() : 1;
    extents[i] = {nullptr, shape.rank() == batch_rank + 2 ? shape[batch_rank] : 1, columns,
                  columns};
    elements += extents[i].rows * columns;
  }
  setup.ReserveLaneScratch(elements * WidthOf(DType::kFloat64));
  const int64_t batch = BatchOf(setup.in(0).shape).size();
  return [=, dtype = setup.out().dtype](const KernelCall& call) {
    const auto run = [&](int64_t begin, int64_t end, std::byte* lane) {
      Matrices m = extents;
      const auto size = [&](int i) { return m[i].rows * m[i].columns; };
      m[0].data = reinterpret_cast<double*>(lane);
      for (int i = 1; i < count; ++i) m[i].data = m[i - 1].data + size(i - 1);
      for (int64_t index = begin; index < end; ++index) {
        const auto offset = [&](int i) { return index * size(i) * WidthOf(dtype); };
        for (int i = 0; i < num_inputs; ++i) {
          if (size(i) == 0) continue;
          ConvertElements(call.in<std::byte>(i) + offset(i), dtype, m[i].data, DType::kFloat64,
                          size(i));
        }
        compute(m);
        for (int i = num_inputs; i < count; ++i) {
          if (size(i) == 0) continue;
          ConvertElements(m[i].data, DType::kFloat64,
                          call.out<std::byte>(i - num_inputs) + offset(i), dtype, size(i));
        }
      }
    };
    call.ParallelFor(batch, 1 + elements * extents[0].rows, run);
  };
}

KernelBuilder Computing(void (*compute)(const Matrices&)) {
  return [=](KernelSetup& setup) { return ForEachMatrix(setup, compute); };
}

template <typename Params>
KernelBuilder Computing(void (*compute)(const Params&, const Matrices&)) {
  return [=](KernelSetup& setup) {
    return ForEachMatrix(setup,
                         [=, p = setup.params<Params>()](const Matrices& m) { compute(p, m); });
  };
}

Shape SameSquare(const ShapeInference& shapes) {
  OrderOfSquare(shapes, 0);
  return shapes.in(0);
}

void NumbersOfSquare(ShapeInference& shapes) {
  for (int i = 0; i < shapes.num_outputs(); ++i) {
    shapes.set_out(i, OrOneElement(shapes, BatchOf(SameSquare(shapes))));
  }
}

struct CholeskyParams {
  void Declare(Fields& fields) {
    fields.Optional("lower", lower, "Whether the factor is a lower or an upper triangle.");
  }
  bool lower = true;
};

void Potrf(const CholeskyParams& p, const Matrices& m) {
  FactorCholesky(m[0].TransposedIf(!p.lower), m[1].TransposedIf(!p.lower));
}

void RequireRegular(const Matrix& triangle) {
  for (int64_t i = 0; i < triangle.rows; ++i) Require(triangle(i, i) != 0, "a matrix is singular");
}

void Potri(const CholeskyParams& p, const Matrices& m) {
  RequireRegular(m[0]);
  SetIdentity(m[1]);
  SolveTriangular(m[0].TransposedIf(!p.lower), true, m[1]);
  SolveTriangular(m[0].TransposedIf(p.lower), false, m[1]);
}

struct TriangularParams {
  void Declare(Fields& fields) {
    fields.Optional("transpose", transpose, "Transpose A.");
    fields.Optional("rightside", rightside, "Put A on the right of B.");
    fields.Optional("lower", lower, "Whether A is a lower or an upper triangle.");
    fields.Optional("alpha", alpha, "The factor of the result.");
  }
  bool transpose = false;
  bool rightside = false;
  bool lower = true;
  double alpha = 1;
};

Shape TriangularShape(const ShapeInference& shapes) {
  const int64_t order = OrderOfSquare(shapes, 0);
  RequireRank(shapes, 1, 2);
  const Shape b = shapes.in(1);
  const int axis = b.Axis(shapes.params<TriangularParams>().rightside ? -1 : -2);
  Require(BatchOf(b) == BatchOf(shapes.in(0)) && b[axis] == order, "A has shape ", shapes.in(0),
          ", which does not fit axis ", axis, " and the batch of B's shape ", b);
  return b;
}

// What is on the right of B is, transposed, on the left of B's transpose.
template <void (*kApply)(Matrix, bool, Matrix)>
void WithTriangle(const TriangularParams& p, const Matrices& m) {
  std::transform(m[1].data, m[1].data + m[1].rows * m[1].columns, m[2].data,
                 [&](double x) { return p.alpha * x; });
  const bool transpose = p.transpose != p.rightside;
  kApply(m[0].TransposedIf(transpose), p.lower != transpose, m[2].TransposedIf(p.rightside));
}

void SumLogDiag(const Matrices& m) {
  m[1](0, 0) = 0;
  for (int64_t i = 0; i < m[0].rows; ++i) m[1](0, 0) += std::log(m[0](i, i));
}

void Inverse(const Matrices& m) {
  SetIdentity(m[1]);
  Eliminate(m[0], m[1]);
  RequireRegular(m[0]);
  SolveTriangular(m[0], false, m[1]);
}

void Det(const Matrices& m) {
  m[1](0, 0) = Eliminate(m[0], {});
  for (int64_t i = 0; i < m[0].rows; ++i) m[1](0, 0) *= m[0](i, i);
}

void SignAndLogDet(const Matrices& m) {
  double& sign = m[1](0, 0) = Eliminate(m[0], {});
  double& logarithm = m[2](0, 0) = 0;
  for (int64_t i = 0; i < m[0].rows; ++i) {
    sign = m[0](i, i) == 0 ? 0 : m[0](i, i) < 0 ? -sign : sign;
    logarithm += std::log(std::abs(m[0](i, i)));
  }
}

void InferLq(ShapeInference& shapes) {
  RequireRank(shapes, 0, 2);
  const Shape a = shapes.in(0);
  const int64_t rows = a[a.rank() - 2];
  Require(rows <= a.back(), "the matrices of ", a, " must not have more rows than columns");
  shapes.set_out(0, a);
  shapes.set_out(1, a.With(a.rank() - 1, rows));
}

void InferEigen(ShapeInference& shapes) {
  const Shape a = SameSquare(shapes);
  shapes.set_out(0, a);
  shapes.set_out(1, a.Without(a.rank() - 1));
}

}  // namespace

void RegisterFactorizations(Transaction& tx) {
  const auto define = [&](const std::string& name, std::string description,
                          const Names& inputs = {"A"}) {
    return DefineLinalg(tx, name, std::move(description)).inputs(inputs).types(AllFloats);
  };

  define("potrf", "The Cholesky factor of each symmetric, positive definite matrix.")
      .params<CholeskyParams>()
      .output_shape(SameSquare)
      .kernel(Computing(Potrf));

  define("potri", "The inverse of each matrix, from its Cholesky factor.")
      .params<CholeskyParams>()
      .output_shape(SameSquare)
      .kernel(Computing(Potri));

  define("trmm", "alpha * A * B, where A is triangular.", {"A", "B"})
      .params<TriangularParams>()
      .output_shape(TriangularShape)
      .kernel(Computing(WithTriangle<MultiplyTriangular>));

  define("trsm", "alpha * inverse(A) * B, where A is triangular.", {"A", "B"})
      .params<TriangularParams>()
      .output_shape(TriangularShape)
      .kernel(Computing(WithTriangle<SolveTriangular>));

  define("sumlogdiag", "The sum of the logarithms on the diagonal of each square matrix.")
      .forward_shapes(NumbersOfSquare)
      .kernel(Computing(SumLogDiag));

  define("inverse", "The inverse of each square matrix.")
      .aliases({"_npi_inv"})
      .output_shape(SameSquare)
      .kernel(Computing(Inverse));

  define("det", "The determinant of each square matrix.")
      .aliases({"_npi_det"})
      .outputs({"output0"})
      .forward_shapes(NumbersOfSquare)
      .kernel(Computing(Det));

  define("slogdet", "The sign of each determinant, and the logarithm of its magnitude.")
      .aliases({"_npi_slogdet"})
      .outputs({"output0", "output1"})
      .forward_shapes(NumbersOfSquare)
      .kernel(Computing(SignAndLogDet));

  define("gelqf", "Q with orthonormal rows, and a lower triangular L, such that A = L * Q.")
      .outputs({"output0", "output1"})
      .forward_shapes(InferLq)
      .kernel(Computing([](const Matrices& m) { FactorLq(m[0], m[1], m[2]); }));

  define("syevd",
         "The eigenvectors of each symmetric matrix as rows, and its eigenvalues in ascending "
         "order.")
      .outputs({"output0", "output1"})
      .forward_shapes(InferEigen)
      .kernel(Computing([](const Matrices& m) { DecomposeSymmetric(m[0], m[1], m[2].data); }));
}

}  // namespace opreg::ops
