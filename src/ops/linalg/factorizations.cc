// Operators that factor, invert or solve with each matrix of a batch. Their portable kernels
// compute in float64.
#include "ops/linalg/factorizations.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "base/elements.h"
#include "opreg/primitive.h"
#include "ops/common/dense_algebra.h"
#include "ops/common/expanding.h"
#include "ops/common/strided.h"
#include "ops/linalg/matrices.h"

namespace opreg::ops {
namespace {

// For one index of the batch: copies of the inputs, which may be overwritten, and then the
// outputs. A vector or a number is a matrix of one row. The rest have no rows.
constexpr int kMostMatrices = 4;
using Matrices = std::array<Matrix, kMostMatrices>;

Kernel ForEachMatrix(KernelSetup& setup, const std::function<void(const Matrices&)>& compute) {
  const int num_inputs = setup.num_inputs();
  const int count = num_inputs + setup.num_outputs();
  const int batch_rank = setup.in(0).shape.rank() - 2;
  Matrices extents = {};
  std::array<DType, kMostMatrices> dtypes = {};
  int64_t elements = 0;
  for (int i = 0; i < count; ++i) {
    const Value& value = i < num_inputs ? setup.in(i) : setup.out(i - num_inputs);
    const Shape& shape = value.shape;
    dtypes[i] = value.dtype;
    const int64_t columns = shape.rank() > batch_rank ? shape.back() : 1;
    extents[i] = {nullptr, shape.rank() == batch_rank + 2 ? shape[batch_rank] : 1, columns,
                  columns};
    elements += extents[i].rows * columns;
  }
  setup.ReserveLaneScratch(elements * WidthOf(DType::kFloat64));
  const int64_t batch = BatchOf(setup.in(0).shape).size();
  return [=](const KernelCall& call) {
    const auto run = [&](int64_t begin, int64_t end, std::byte* scratch) {
      Matrices m = extents;
      const auto size = [&](int i) { return m[i].rows * m[i].columns; };
      m[0].data = reinterpret_cast<double*>(scratch);
      for (int i = 1; i < count; ++i) m[i].data = m[i - 1].data + size(i - 1);
      for (int64_t index = begin; index < end; ++index) {
        const auto offset = [&](int i) { return index * size(i) * WidthOf(dtypes[i]); };
        for (int i = 0; i < num_inputs; ++i) {
          if (size(i) == 0) continue;
          ConvertElements(call.in<std::byte>(i) + offset(i), dtypes[i], m[i].data, DType::kFloat64,
                          size(i));
        }
        compute(m);
        for (int i = num_inputs; i < count; ++i) {
          if (size(i) == 0) continue;
          ConvertElements(m[i].data, DType::kFloat64,
                          call.out<std::byte>(i - num_inputs) + offset(i), dtypes[i], size(i));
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

void Potri(const CholeskyParams& p, const Matrices& m) {
  for (int64_t i = 0; i < m[0].rows; ++i) Require(m[0](i, i) != 0, kSingular);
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

// It reads only the diagonals, so it copies no matrix.
Kernel BuildSumLogDiag(KernelSetup& setup) {
  const int64_t order = setup.in(0).shape.back();
  return [order, batch = setup.out().shape.size(),
          dtype = setup.out().dtype](const KernelCall& call) {
    constexpr int64_t kCostOfLog = 32;
    call.ParallelFor(batch, 1 + order * kCostOfLog, [&](int64_t begin, int64_t end) {
      for (int64_t matrix = begin; matrix < end; ++matrix) {
        double sum = 0;
        for (int64_t i = 0; i < order; ++i) {
          sum += std::log(LoadElement<double>(call.in(0), dtype, (matrix * order + i) * order + i));
        }
        StoreElement(call.out(), dtype, matrix, sum);
      }
    });
  };
}

void Inverse(const Matrices& m) {
  SetIdentity(m[1]);
  Solve(m[0], m[1], m[1]);
}

void Det(const Matrices& m) {
  m[1](0, 0) = FactorLu(m[0]);
  for (int64_t i = 0; i < m[0].rows; ++i) m[1](0, 0) *= m[0](i, i);
}

void SignAndLogDet(const Matrices& m) {
  double& sign = m[1](0, 0) = FactorLu(m[0]);
  double& logarithm = m[2](0, 0) = 0;
  for (int64_t i = 0; i < m[0].rows; ++i) {
    sign = m[0](i, i) == 0 ? 0 : m[0](i, i) < 0 ? -sign : sign;
    logarithm += std::log(std::abs(m[0](i, i)));
  }
}

// The shape of a batch of squares that are as high as the matrices of input 0.
Shape SquaresOfWide(const ShapeInference& shapes) {
  RequireRank(shapes, 0, 2);
  const Shape a = shapes.in(0);
  const int64_t rows = a[a.rank() - 2];
  Require(rows <= a.back(), "the matrices of ", a, " must not have more rows than columns");
  return a.With(a.rank() - 1, rows);
}

void InferLq(ShapeInference& shapes) {
  shapes.set_out(1, SquaresOfWide(shapes));
  shapes.set_out(0, shapes.in(0));
}

void InferSvd(ShapeInference& shapes) {
  const Shape u = SquaresOfWide(shapes);
  shapes.set_out(0, u);
  shapes.set_out(1, u.Without(u.rank() - 1));
  shapes.set_out(2, shapes.in(0));
}

// Output kValues has the eigenvalues. The other, if there is one, has the eigenvectors.
template <int kValues>
void InferEigen(ShapeInference& shapes) {
  const Shape a = SameSquare(shapes);
  for (int i = 0; i < shapes.num_outputs(); ++i) {
    shapes.set_out(i, i == kValues ? a.Without(a.rank() - 1) : a);
  }
}

struct EighParams {
  enum Triangle { kLower, kUpper };
  void Declare(Fields& fields) {
    fields.Optional("UPLO", triangle, {"L", "U"},
                    "Whether to read the lower triangle or the upper.");
  }
  Triangle triangle = kLower;
};

void Eigh(const EighParams& p, const Matrices& m) {
  DecomposeSymmetric(m[0].TransposedIf(p.triangle == EighParams::kUpper), m[1],
                     m[2].TransposedIf(true));
}

void Eig(const Matrices& m) { DecomposeSquare(m[0], m[1], m[2].TransposedIf(true)); }

Shape ShapeOfSolution(const ShapeInference& shapes) {
  const Shape a = SameSquare(shapes);
  const Shape b = shapes.in(1);
  const Shape vectors = a.Without(a.rank() - 1);
  Require(b == vectors || (b.rank() == a.rank() && b.Without(b.rank() - 1) == vectors),
          "B has shape ", b, ", but must have shape ", vectors, ", or one more axis after those");
  return b;
}

Kernel BuildSolve(KernelSetup& setup) {
  const bool is_vector = setup.in(1).shape.rank() < setup.in(0).shape.rank();
  return ForEachMatrix(setup, [=](const Matrices& m) {
    Solve(m[0], m[1].TransposedIf(is_vector), m[2].TransposedIf(is_vector));
  });
}

// The result does not depend on whether a matrix is known to be symmetric.
struct PinvParams {
  static void Declare(Fields& fields) { fields.Ignored({"hermitian"}); }
};

struct PinvScalarParams {
  void Declare(Fields& fields) {
    fields.Optional("rcond", cutoff, "Singular values of up to this times the largest count as 0.");
    PinvParams::Declare(fields);
  }
  double cutoff = 1e-15;
};

Shape ShapeOfPinv(const ShapeInference& shapes) {
  RequireRank(shapes, 0, 2);
  const Shape a = shapes.in(0);
  Shape batch = BatchOf(a);
  if (shapes.num_inputs() > 1) {
    Require(BroadcastShape(shapes.in(1), batch) == batch, "rcond has shape ", shapes.in(1),
            ", which does not broadcast to the batch ", batch);
  }
  return batch.Append({a.back(), a[a.rank() - 2]});
}

void InferPinvType(TypeInference& types) {
  if (types.in(0) == DType::kUnknown) return;
  types.set_out(0, IsFloat(types.in(0)) ? types.in(0) : DType::kFloat64);
}

bool HasCutoffForEach(const NodeView& node) {
  return node.in(1).shape == BatchOf(node.in(0).shape);
}

ValueId BroadcastCutoff(Rewriter& rewriter, const Node& node) {
  const ValueId a = node.inputs[0];
  return rewriter.Emit("_npi_pinv", {},
                       {a, EmitBroadcast(rewriter, node.inputs[1], BatchOf(rewriter.shape(a)))});
}

using Routine = FactorizationDesc::Routine;

PrimitiveRule AsRoutine(Routine routine) { return FixedDesc(FactorizationDesc{routine}); }

template <Routine kRoutine>
FactorizationDesc DescribeCholesky(const NodeView& node) {
  return {kRoutine, node.params<CholeskyParams>().lower};
}

template <Routine kRoutine>
FactorizationDesc DescribeTriangular(const NodeView& node) {
  const auto& p = node.params<TriangularParams>();
  return {kRoutine, p.lower, p.transpose, p.rightside, p.alpha};
}

FactorizationDesc DescribeEigh(const NodeView& node) {
  return {Routine::kEigh, node.params<EighParams>().triangle == EighParams::kLower};
}

void DefineNumpyFactorizations(Transaction& tx) {
  const auto define = [&](const char* name, const char* description, const Names& inputs = {"A"}) {
    return OpDef(tx, name, description).inputs(inputs).types(OutputsAreFloats);
  };

  define("_npi_solve", "The X for which A * X is B, for batches of matrices or of vectors.",
         {"A", "B"})
      .output_shape(ShapeOfSolution)
      .primitive(AsRoutine(Routine::kSolve))
      .kernel(BuildSolve);

  define("_npi_svd",
         "U, the singular values s in descending order, and V, such that A = U * diag(s) * V.")
      .outputs({"output0", "output1", "output2"})
      .forward_shapes(InferSvd)
      .kernel(Computing([](const Matrices& m) { DecomposeSingular(m[0], m[1], m[2], m[3]); }));

  define("_npi_eigh",
         "The eigenvalues of each symmetric matrix in ascending order, and its eigenvectors as "
         "columns.")
      .params<EighParams>()
      .outputs({"output0", "output1"})
      .forward_shapes(InferEigen<0>)
      .primitive(DescribeEigh)
      .kernel(Computing(Eigh));

  define("_npi_eigvalsh", "The eigenvalues of each symmetric matrix, in ascending order.")
      .params<EighParams>()
      .forward_shapes(InferEigen<0>)
      .primitive(DescribeEigh)
      .kernel(Computing(Eigh));

  define("_npi_eig",
         "The eigenvalues of each matrix, which must be real, and its eigenvectors as columns.")
      .outputs({"output0", "output1"})
      .forward_shapes(InferEigen<0>)
      .kernel(Computing(Eig));

  define("_npi_eigvals", "The eigenvalues of each matrix, which must be real.")
      .forward_shapes(InferEigen<0>)
      .kernel(Computing(Eig));

  define("_npi_pinv_scalar_rcond", "The pseudo-inverse of each matrix.")
      .params<PinvScalarParams>()
      .output_shape(ShapeOfPinv)
      .kernel(Computing<PinvScalarParams>([](const PinvScalarParams& p, const Matrices& m) {
        PseudoInvert(m[0], p.cutoff, m[1]);
      }));

  OpDef(tx, "_npi_pinv", "The pseudo-inverse of each matrix, with an rcond for each.")
      .inputs({"A", "rcond"})
      .params<PinvParams>()
      .output_shape(ShapeOfPinv)
      .types(InferPinvType)
      .set(kExpand, Expanding(BroadcastCutoff))
      .kernel(Computing([](const Matrices& m) { PseudoInvert(m[0], m[1](0, 0), m[2]); }),
              HasCutoffForEach);
}

}  // namespace

void RegisterFactorizations(Transaction& tx) {
  PrepareDenseAlgebra();
  const auto define = [&](const std::string& name, std::string description,
                          const Names& inputs = {"A"}) {
    return DefineLinalg(tx, name, std::move(description)).inputs(inputs).types(AllFloats);
  };

  define("potrf", "The Cholesky factor of each symmetric, positive definite matrix.")
      .aliases({"_npi_cholesky"})
      .params<CholeskyParams>()
      .output_shape(SameSquare)
      .primitive(DescribeCholesky<Routine::kPotrf>)
      .kernel(Computing(Potrf));

  define("potri", "The inverse of each matrix, from its Cholesky factor.")
      .params<CholeskyParams>()
      .output_shape(SameSquare)
      .primitive(DescribeCholesky<Routine::kPotri>)
      .kernel(Computing(Potri));

  define("trmm", "alpha * A * B, where A is triangular.", {"A", "B"})
      .params<TriangularParams>()
      .output_shape(TriangularShape)
      .primitive(DescribeTriangular<Routine::kTrmm>)
      .kernel(Computing(WithTriangle<MultiplyTriangular>));

  define("trsm", "alpha * inverse(A) * B, where A is triangular.", {"A", "B"})
      .params<TriangularParams>()
      .output_shape(TriangularShape)
      .primitive(DescribeTriangular<Routine::kTrsm>)
      .kernel(Computing(WithTriangle<SolveTriangular>));

  define("sumlogdiag", "The sum of the logarithms on the diagonal of each square matrix.")
      .forward_shapes(NumbersOfSquare)
      .kernel(BuildSumLogDiag);

  define("inverse", "The inverse of each square matrix.")
      .aliases({"_npi_inv"})
      .output_shape(SameSquare)
      .primitive(AsRoutine(Routine::kInverse))
      .kernel(Computing(Inverse));

  define("det", "The determinant of each square matrix.")
      .aliases({"_npi_det"})
      .outputs({"output0"})
      .forward_shapes(NumbersOfSquare)
      .primitive(AsRoutine(Routine::kDet))
      .kernel(Computing(Det));

  define("slogdet", "The sign of each determinant, and the logarithm of its magnitude.")
      .aliases({"_npi_slogdet"})
      .outputs({"output0", "output1"})
      .forward_shapes(NumbersOfSquare)
      .primitive(AsRoutine(Routine::kSlogdet))
      .kernel(Computing(SignAndLogDet));

  define("gelqf", "Q with orthonormal rows, and a lower triangular L, such that A = L * Q.")
      .outputs({"output0", "output1"})
      .forward_shapes(InferLq)
      .primitive(AsRoutine(Routine::kGelqf))
      .kernel(Computing([](const Matrices& m) { FactorLq(m[0], m[1], m[2]); }));

  define("syevd",
         "The eigenvectors of each symmetric matrix as rows, and its eigenvalues in ascending "
         "order.")
      .outputs({"output0", "output1"})
      .forward_shapes(InferEigen<1>)
      .primitive(AsRoutine(Routine::kSyevd))
      .kernel(Computing([](const Matrices& m) { DecomposeSymmetric(m[0], m[2], m[1]); }));

  DefineNumpyFactorizations(tx);
}

}  // namespace opreg::ops
