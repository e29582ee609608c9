// Products of two tensors.
#include <algorithm>

#include "ops/common/contraction.h"
#include "ops/common/for_each.h"
#include "ops/common/rules.h"
#include "ops/common/wrapping_int.h"

namespace opreg::ops {
namespace {

// Labels beyond those that number the axes of a batch.
enum : int64_t { kRow = kMaxRank, kDepth, kColumn };

void RequireRanks(const NodeView& node, int lowest) {
  for (int i = 0; i < node.num_inputs(); ++i) {
    Require(node.in(i).shape.rank() >= lowest, "input ", i, " has shape ", node.in(i).shape,
            ", but must have at least ", lowest, " axes");
  }
}

// Sums over pairs of axes. The output has the other axes of input 0, and then those of input 1.
Contraction OverAxes(const NodeView& node, const Ints& a_axes, const Ints& b_axes) {
  const Shape& a = node.in(0).shape;
  const Shape& b = node.in(1).shape;
  Require(a_axes.size() == b_axes.size(), "the axes ", a_axes, " and ", b_axes, " do not pair up");
  const std::vector<bool> a_summed = MarkAxes(a, a_axes);
  const std::vector<bool> b_summed = MarkAxes(b, b_axes);
  Labels b_labels = LabelRange(a.rank(), b.rank());
  for (size_t i = 0; i < a_axes.size(); ++i) b_labels[b.Axis(b_axes[i])] = a.Axis(a_axes[i]);
  Labels output;
  for (int axis = 0; axis < a.rank() + b.rank(); ++axis) {
    if (!(axis < a.rank() ? a_summed[axis] : b_summed[axis - a.rank()])) output.push_back(axis);
  }
  return {{{0, LabelRange(0, a.rank())}, {1, b_labels}}, output};
}

struct Transposes {
  void Declare(Fields& fields) {
    fields.Optional("transpose_a", a, "Transpose the first operand.");
    fields.Optional("transpose_b", b, "Transpose the second operand.");
  }
  bool a = false;
  bool b = false;
};

// Of matrices whose rows run along `row_axis` and columns along the last axis.
Contraction Batched(const NodeView& node, int b_input, Transposes transposes, int64_t row_axis,
                    double alpha) {
  const Shape& shape = node.in(0).shape;
  Require(shape.rank() == node.in(b_input).shape.rank(), "the operands ", shape, " and ",
          node.in(b_input).shape, " must have the same number of axes");
  const int axis = shape.Axis(row_axis);
  Require(axis < shape.rank() - 1, "the rows cannot run along the last axis of ", shape);
  const auto matrix = [&](int64_t rows, int64_t columns, bool transposed) {
    Labels labels = LabelRange(0, shape.rank());
    labels[axis] = transposed ? columns : rows;
    labels.back() = transposed ? rows : columns;
    return labels;
  };
  return {
      {{0, matrix(kRow, kDepth, transposes.a)}, {b_input, matrix(kDepth, kColumn, transposes.b)}},
      matrix(kRow, kColumn, false),
      alpha};
}

struct DotParams {
  void Declare(Fields& fields) {
    transposes.Declare(fields);
    fields.Ignored({"forward_stype"});
  }
  Transposes transposes;
};

struct Gemm2Params {
  void Declare(Fields& fields) {
    transposes.Declare(fields);
    fields.Optional("alpha", alpha, "The factor of the product.");
    fields.Optional("axis", axis, "The axis along which the rows of the matrices are numbered.");
  }
  Contraction Describe(const NodeView& node) const {
    RequireRanks(node, 2);
    return Batched(node, 1, transposes, axis, alpha);
  }

  Transposes transposes;
  double alpha = 1;
  int64_t axis = -2;
};

struct GemmParams {
  void Declare(Fields& fields) {
    product.Declare(fields);
    fields.Optional("beta", beta, "The factor of C.");
  }
  Gemm2Params product;
  double beta = 1;
};

Contraction ContractionOfGemm(const NodeView& node) {
  return node.params<GemmParams>().product.Describe(node);
}

void InferGemm(ShapeInference& shapes) {
  if (const Shape a = shapes.in(0); a.has_rank()) shapes.set_in(2, Shape::OfRank(a.rank()));
  InferContraction(shapes, ContractionOfGemm);
  shapes.Unify(2, 0);
}

struct SyrkParams {
  void Declare(Fields& fields) {
    fields.Optional("transpose", transpose, "Put the transposed matrix first.");
    fields.Optional("alpha", alpha, "The factor of the product.");
  }
  bool transpose = false;
  double alpha = 1;
};

struct TensordotParams {
  void Declare(Fields& fields) {
    fields.Required("a_axes_summed", a_axes, "The axes of a to sum over.");
    fields.Required("b_axes_summed", b_axes, "The axes of b that go with them.");
  }
  Ints a_axes;
  Ints b_axes;
};

struct TensordotIntAxesParams {
  void Declare(Fields& fields) {
    fields.Required("axes", count, "How many axes to sum over.").AtLeast(0).AtMost(kMaxRank);
  }
  int64_t count = 0;
};

struct KhatriRaoParams {
  void Declare(Fields& fields) {
    fields.Required("num_args", count, "The number of matrices.").AtLeast(1);
  }
  int64_t count = 0;
};

Shape KhatriRaoShape(const ShapeInference& shapes) {
  RequireRank(shapes, 0, 2, 2);
  Shape result = shapes.in(0);
  for (int i = 1; i < shapes.num_inputs(); ++i) {
    RequireRank(shapes, i, 2, 2);
    Require(shapes.in(i)[1] == result[1], "the matrices ", shapes.in(0), " and ", shapes.in(i),
            " must have the same number of columns");
    result[0] *= shapes.in(i)[0];
    result.CheckLimits();
  }
  return result;
}

template <typename T>
Kernel BuildKhatriRao(KernelSetup& setup) {
  Ints heights;
  for (int i = 0; i < setup.num_inputs(); ++i) heights.push_back(setup.in(i).shape[0]);
  return [heights, shape = setup.out().shape](const KernelCall& call) {
    const int64_t width = shape[1];
    call.ParallelFor(shape[0], width * std::ssize(heights), [&](int64_t begin, int64_t end) {
      for (int64_t row = begin; row < end; ++row) {
        T* y = call.out<T>() + row * width;
        std::fill_n(y, width, 1);
        int64_t repeats = shape[0];  // How many rows of the output one row of a matrix spans.
        for (size_t i = 0; i < heights.size(); ++i) {
          repeats /= heights[i];
          const T* x = call.in<T>(i) + row / repeats % heights[i] * width;
          for (int64_t j = 0; j < width; ++j) y[j] *= x[j];
        }
      }
    });
  };
}

Contraction ContractionOfDot(const NodeView& node) {
  RequireRanks(node, 1);
  const Transposes transposes = node.params<DotParams>().transposes;
  return OverAxes(node, {transposes.a ? 0 : -1}, {transposes.b ? -1 : 0});
}

Contraction ContractionOfBatchDot(const NodeView& node) {
  RequireRanks(node, 3);
  return Batched(node, 1, node.params<DotParams>().transposes, -2, 1);
}

Contraction ContractionOfGemm2(const NodeView& node) {
  return node.params<Gemm2Params>().Describe(node);
}

Contraction ContractionOfSyrk(const NodeView& node) {
  RequireRanks(node, 2);
  const auto& p = node.params<SyrkParams>();
  return Batched(node, 0, {p.transpose, !p.transpose}, -2, p.alpha);
}

Contraction ContractionOfNumpyDot(const NodeView& node) {
  const int b_rank = node.in(1).shape.rank();
  if (node.in(0).shape.rank() == 0 || b_rank == 0) return OverAxes(node, {}, {});
  return OverAxes(node, {-1}, {b_rank == 1 ? 0 : -2});
}

Contraction ContractionOfMatmul(const NodeView& node) {
  RequireRanks(node, 1);
  const auto labels = [](int rank, const Labels& matrix) {
    const int batch_rank = std::max(rank - 2, 0);
    Labels all = LabelRange(-batch_rank, batch_rank);
    all.insert(all.end(), matrix.begin(), matrix.end());
    return all;
  };
  const int a_rank = node.in(0).shape.rank();
  const int b_rank = node.in(1).shape.rank();
  Labels output = labels(std::max(a_rank, b_rank), {});
  if (a_rank > 1) output.push_back(kRow);
  if (b_rank > 1) output.push_back(kColumn);
  return {{{0, a_rank > 1 ? labels(a_rank, {kRow, kDepth}) : Labels{kDepth}},
           {1, b_rank > 1 ? labels(b_rank, {kDepth, kColumn}) : Labels{kDepth}}},
          output};
}

Contraction ContractionOfTensordot(const NodeView& node) {
  const auto& p = node.params<TensordotParams>();
  return OverAxes(node, p.a_axes, p.b_axes);
}

Contraction ContractionOfTensordotIntAxes(const NodeView& node) {
  const int64_t count = node.params<TensordotIntAxesParams>().count;
  return OverAxes(node, LabelRange(-count, count), LabelRange(0, count));
}

GemmDesc DescribeGemm(const NodeView& node) {
  return {ContractionOfGemm(node), node.params<GemmParams>().beta};
}

template <typename T>
Kernel BuildPortableGemm(KernelSetup& setup) {
  return BuildGemm(setup, DescribeGemm(setup), PortableMultiplier<T>());
}

}  // namespace

void RegisterProducts(Transaction& tx) {
  DefineContraction(tx, "dot",
                    "Sums products over the last axis of lhs and the first of rhs. To transpose "
                    "an operand means to take the axis at its other end.",
                    ContractionOfDot)
      .aliases({"_sparse_dot"})
      .inputs({"lhs", "rhs"})
      .params<DotParams>();

  DefineContraction(tx, "batch_dot", "The products of the matrices in the last two axes.",
                    ContractionOfBatchDot)
      .aliases({"_npx_batch_dot"})
      .inputs({"lhs", "rhs"})
      .params<DotParams>();

  DefineContraction(tx, "_linalg_gemm2", "alpha * A * B, for batches of matrices.",
                    ContractionOfGemm2)
      .aliases({"linalg_gemm2"})
      .inputs({"A", "B"})
      .params<Gemm2Params>();

  OpDef(tx, "_linalg_gemm", "alpha * A * B + beta * C, for batches of matrices.")
      .aliases({"linalg_gemm"})
      .inputs({"A", "B", "C"})
      .params<GemmParams>()
      .shapes(InferGemm)
      .set(kFlops,
           [](const NodeView& node) { return FlopsOfContraction(node, ContractionOfGemm(node)); })
      .primitive(DescribeGemm)
      .real_kernel(BuildPortableGemm<float>, BuildPortableGemm<double>);

  DefineContraction(tx, "_linalg_syrk", "alpha times each matrix times its transpose.",
                    ContractionOfSyrk)
      .aliases({"linalg_syrk"})
      .inputs({"A"})
      .params<SyrkParams>();

  DefineContraction(tx, "_np_dot",
                    "Sums products over the last axis of a and the last but one of b, as "
                    "numpy.dot does.",
                    ContractionOfNumpyDot)
      .aliases({"_npi_dot"})
      .inputs({"a", "b"});

  DefineContraction(tx, "_npi_matmul",
                    "The products of the matrices in the last two axes. The others broadcast.",
                    ContractionOfMatmul)
      .inputs({"a", "b"});

  DefineContraction(tx, "_npi_tensordot", "Sums products over pairs of axes.",
                    ContractionOfTensordot)
      .inputs({"a", "b"})
      .params<TensordotParams>();

  DefineContraction(tx, "_npi_tensordot_int_axes",
                    "Sums products over the last axes of a and the first axes of b.",
                    ContractionOfTensordotIntAxes)
      .inputs({"a", "b"})
      .params<TensordotIntAxesParams>();

  OpDef(tx, "khatri_rao", "The Kronecker product of matrices, column by column.")
      .variadic_inputs(CountOf(&KhatriRaoParams::count))
      .params<KhatriRaoParams>()
      .output_shape(KhatriRaoShape)
      .real_kernel(BuildKhatriRao<float>, BuildKhatriRao<double>)
      .integer_kernel(BuildKhatriRao<WrappingInt>);
}

}  // namespace opreg::ops
