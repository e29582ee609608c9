// NumPy's qr, matrix_rank and lstsq, in terms of the operators of factorizations.cc.
#include <algorithm>
#include <limits>

#include "graph/shape_probe.h"
#include "ops/common/expanding.h"
#include "ops/common/strided.h"
#include "ops/linalg/matrices.h"

namespace opreg::ops {
namespace {

int64_t ShorterSide(const Shape& shape) { return std::min(shape[shape.rank() - 2], shape.back()); }
int64_t LongerSide(const Shape& shape) { return std::max(shape[shape.rank() - 2], shape.back()); }

double EpsilonOf(DType dtype) {
  return dtype == DType::kFloat64 ? std::numeric_limits<double>::epsilon()
                                  : std::numeric_limits<float>::epsilon();
}

std::vector<ValueId> EmitAll(Rewriter& rewriter, const Node& node, const char* op, ValueId input) {
  return rewriter.Emit(MakeAttrs(rewriter.context().registry, op, node.attrs->name, {}), {input});
}

// Gives each result the shape and dtype of the node's output.
std::vector<ValueId> AsOutputs(Rewriter& rewriter, const Node& node, std::vector<ValueId> results) {
  for (size_t i = 0; i < results.size(); ++i) {
    const ValueId converted = rewriter.Cast(results[i], rewriter.dtype(node.outputs[i]));
    results[i] = rewriter.Reshape(converted, rewriter.shape(node.outputs[i]));
  }
  return results;
}

void InferQr(ShapeInference& shapes) {
  RequireRank(shapes, 0, 2);
  const Shape a = shapes.in(0);
  shapes.set_out(0, a.With(a.rank() - 1, ShorterSide(a)));
  shapes.set_out(1, a.With(a.rank() - 2, ShorterSide(a)));
}

// Q depends only on the leading square of a wide matrix.
std::vector<ValueId> ExpandQr(Rewriter& rewriter, const Node& node) {
  const ValueId a = rewriter.Cast(node.inputs[0], DType::kFloat64);
  const Shape shape = rewriter.shape(a);
  if (shape.size() == 0) return AsOutputs(rewriter, node, {a, a});
  const ValueId tall = rewriter.Emit(
      "slice_axis", {{"axis", "-1"}, {"begin", "0"}, {"end", Str(ShorterSide(shape))}}, {a});
  const ValueId rows = EmitAll(rewriter, node, "_linalg_gelqf", rewriter.MoveAxis(tall, -1, -2))[0];
  const ValueId r = rewriter.Emit("_npi_triu", {}, {rewriter.Emit("_npi_matmul", {}, {rows, a})});
  return AsOutputs(rewriter, node, {rewriter.MoveAxis(rows, -1, -2), r});
}

// Of input 0, in float64 and in descending order.
ValueId SingularValues(Rewriter& rewriter, const Node& node) {
  ValueId a = rewriter.Cast(node.inputs[0], DType::kFloat64);
  const Shape shape = rewriter.shape(a);
  if (shape.back() < LongerSide(shape)) a = rewriter.MoveAxis(a, -1, -2);
  return EmitAll(rewriter, node, "_npi_svd", a)[1];
}

// `limits` has a last axis of extent 1.
ValueId CountAbove(Rewriter& rewriter, ValueId values, ValueId limits) {
  return rewriter.Emit("_np_sum", {{"axis", "-1"}},
                       {rewriter.Emit("_npi_greater", {}, {values, limits})});
}

ValueId RankByShare(Rewriter& rewriter, ValueId values, double share) {
  const ValueId largest = rewriter.Emit("max", {{"axis", "-1"}, {"keepdims", "1"}}, {values});
  return CountAbove(rewriter, values,
                    rewriter.Emit("_mul_scalar", {{"scalar", Str(share)}}, {largest}));
}

// The result does not depend on whether a matrix is known to be symmetric, and the dtype tells its
// own precision.
struct RankParams {
  static void Declare(Fields& fields) { fields.Ignored({"hermitian", "finfoEps32", "finfoEps64"}); }
};

Shape RankShape(const ShapeInference& shapes) {
  const Shape a = shapes.in(0);
  Require(a.size() > 0, "shape ", a, " has no elements");
  if (a.rank() < 2) return OrOneElement(shapes, {});
  return OrOneElement(shapes,
                      BroadcastShape(BatchOf(a), shapes.num_inputs() > 1 ? shapes.in(1) : Shape()));
}

ValueId ExpandRank(Rewriter& rewriter, const Node& node) {
  const Shape shape = rewriter.shape(node.inputs[0]);
  if (shape.rank() < 2) return rewriter.Emit("_np_any", {}, {node.inputs[0]});
  const ValueId values = SingularValues(rewriter, node);
  if (node.inputs.size() == 1) {
    return RankByShare(rewriter, values,
                       LongerSide(shape) * EpsilonOf(rewriter.dtype(node.inputs[0])));
  }
  const ValueId limits = node.inputs[1];
  return CountAbove(rewriter, values, rewriter.Reshape(limits, rewriter.shape(limits).Append(1)));
}

struct LstsqParams {
  void Declare(Fields& fields) {
    fields.Optional("rcond", cutoff,
                    "Singular values of up to this times the largest count as 0. If it is not from "
                    "0 to 1, the dtype's precision.");
    fields.Optional("new_default", scales_with_size, "Instead: that times the longer side.");
    fields.Ignored({"finfoEps32", "finfoEps64"});
  }
  double CutoffFor(const Value& a) const {
    if (scales_with_size) return EpsilonOf(a.dtype) * LongerSide(a.shape);
    return cutoff > 0 && cutoff < 1 ? cutoff : EpsilonOf(a.dtype) / 2;
  }

  double cutoff = -1;
  bool scales_with_size = false;
};

enum LstsqOutput { kSolution, kResiduals, kRank, kSingularValues };

void InferLstsq(ShapeInference& shapes) {
  RequireRank(shapes, 0, 2, 2);
  RequireRank(shapes, 1, 1, 2);
  const Shape a = shapes.in(0);
  const Shape b = shapes.in(1);
  Require(a[0] == b[0], "A has shape ", a, ", but B has shape ", b);
  shapes.set_out(kSolution, b.With(0, a[1]));
  shapes.set_out(kRank, OrOneElement(shapes, {}));
  shapes.set_out(kSingularValues, {ShorterSide(a)});

  // There are residuals only if the equations are more than the unknowns, and determine those.
  const int64_t sides = b.size(1, b.rank());
  const std::optional<int64_t> rank = a[1] == 0 ? 0 : Probed(shapes.node().attrs());
  if (a[0] <= a[1] || sides == 0) return shapes.set_out(kResiduals, {0});
  shapes.set_out(kResiduals, {!rank ? kUnknownExtent : rank == a[1] ? sides : 0});
}

void InferLstsqTypes(TypeInference& types) {
  if (!types.inputs_known()) return;
  const bool is_single = types.in(0) == DType::kFloat32 && types.in(1) == DType::kFloat32;
  for (const int i : {kSolution, kResiduals, kSingularValues}) {
    types.set_out(i, is_single ? DType::kFloat32 : DType::kFloat64);
  }
  types.set_out(kRank, DType::kInt64);
}

double CutoffOf(const Rewriter& rewriter, const Node& node) {
  return node.attrs->params<LstsqParams>().CutoffFor(rewriter.View(node).in(0));
}

ValueId RankOfEquations(Rewriter& rewriter, const Node& node) {
  return RankByShare(rewriter, SingularValues(rewriter, node), CutoffOf(rewriter, node));
}

std::vector<ValueId> ExpandLstsq(Rewriter& rewriter, const Node& node) {
  std::vector<ValueId> results;
  results.reserve(node.outputs.size());
  for (const ValueId id : node.outputs) {
    results.push_back(EmitFull(rewriter, rewriter.shape(id), 0, DType::kFloat64));
  }
  const ValueId a = rewriter.Cast(node.inputs[0], DType::kFloat64);
  const ValueId b = rewriter.Cast(node.inputs[1], DType::kFloat64);
  ValueId misfit = b;
  if (rewriter.shape(a).size() > 0) {
    const double cutoff = CutoffOf(rewriter, node);
    const ValueId inverse = rewriter.Emit("_npi_pinv_scalar_rcond", {{"rcond", Str(cutoff)}}, {a});
    results[kSolution] = rewriter.Emit("_np_dot", {}, {inverse, b});
    results[kSingularValues] = SingularValues(rewriter, node);
    results[kRank] = RankByShare(rewriter, results[kSingularValues], cutoff);
    misfit = rewriter.Emit("elemwise_sub", {},
                           {b, rewriter.Emit("_np_dot", {}, {a, results[kSolution]})});
  }
  if (rewriter.shape(node.outputs[kResiduals]).size() > 0) {
    results[kResiduals] =
        rewriter.Emit("_np_sum", {{"axis", "0"}}, {rewriter.Emit("square", {}, {misfit})});
  }
  return AsOutputs(rewriter, node, std::move(results));
}

}  // namespace

void RegisterLeastSquares(Transaction& tx) {
  OpDef(tx, "_npi_qr",
        "Q with orthonormal columns, and an upper triangular R, such that A = Q * R.")
      .inputs({"A"})
      .outputs({"output0", "output1"})
      .forward_shapes(InferQr)
      .types(OutputsAreFloats)
      .set(kExpand, ExpandQr);

  const auto define_rank = [&](const char* name, const char* limit, const Names& inputs) {
    OpDef(tx, name, Str("The number of singular values of each matrix that are above ", limit, "."))
        .inputs(inputs)
        .params<RankParams>()
        .output_shape(RankShape)
        .types(OutputIs<DType::kInt64>)
        .set(kExpand, Expanding(ExpandRank));
  };
  define_rank("_npi_matrix_rank", "tol", {"M", "tol"});
  define_rank("_npi_matrix_rank_none_tol", "what rounding can cause", {"M"});

  constexpr const char* kRankProbe = "_opreg_rank_of_equations";
  OpDef(tx, "_npi_lstsq",
        "The X for which A * X is nearest to B, the squared distances that remain if X is the only "
        "one, and the rank and singular values of A.")
      .inputs({"A", "B"})
      .params<LstsqParams>()
      .outputs({"output0", "output1", "output2", "output3"})
      .forward_shapes(InferLstsq)
      .types(InferLstsqTypes)
      .set(kShapeProbe, kRankProbe)
      .set(kExpand, ExpandLstsq);
  DefineProbe(tx, kRankProbe, "The rank that _npi_lstsq will find.")
      .params<LstsqParams>()
      .set(kExpand, Expanding(RankOfEquations));
}

}  // namespace opreg::ops
