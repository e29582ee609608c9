// norm, sums of squares, moments, var and std.
#include <algorithm>
#include <cmath>
#include <functional>

#include "ops/common/expanding.h"
#include "ops/common/reduction.h"
#include "ops/common/rules.h"

namespace opreg::ops {
namespace {

// For Params with a `dtype` that all outputs have, if it is given.
template <typename Params>
void InferChosenType(TypeInference& types) {
  const std::optional<DType> dtype = types.params<Params>().dtype;
  if (!dtype) return types.UnifyAll();
  for (int i = 0; i < types.num_outputs(); ++i) types.set_out(i, *dtype);
}

struct NormParams : ReducedAxes {
  void Declare(Fields& fields) {
    fields.Optional("ord", order, "1 adds up absolute values, 2 is the Euclidean norm.")
        .AtLeast(1)
        .AtMost(2);
    DeclareAxes(fields);
    fields.Optional("out_dtype", dtype, "The dtype of the output. By default the input's.");
  }
  void Check() { TakeEmptyAsAll(); }
  int64_t order = 2;
  std::optional<DType> dtype;
};

bool AddsMagnitudes(const NodeView& node) { return node.params<NormParams>().order == 1; }

template <typename T>
Kernel BuildSumOfMagnitudes(KernelSetup& setup) {
  return Reduce<T, Sum>(
      ReductionOf<NormParams>(setup), [] OPREG_HD(Accumulator<T> x) { return Abs(x); },
      std::identity());
}

template <typename T>
Kernel BuildNorm(KernelSetup& setup) {
  if (AddsMagnitudes(setup)) return BuildSumOfMagnitudes<T>(setup);
  return Reduce<T, Sum>(
      ReductionOf<NormParams>(setup), [] OPREG_HD(double x) { return x * x; },
      [] OPREG_HD(double total) { return std::sqrt(total); });
}

struct SumsOfSquaresParams {
  void Declare(Fields& fields) {
    fields.Required("num_arrays", count, "The number of inputs.").AtLeast(1);
    fields.Optional("scale", scale, "What to multiply each element by first.");
  }
  int64_t count = 0;
  float scale = 1;
};

ValueId SumsOfSquares(Rewriter& rewriter, const Node& node) {
  std::vector<ValueId> sums = node.inputs;
  const AttrDict scale = {{"scalar", Str(node.attrs->params<SumsOfSquaresParams>().scale)}};
  for (ValueId& id : sums) {
    id = rewriter.Emit("_mul_scalar", scale, {rewriter.Cast(id, DType::kFloat32)});
    id = rewriter.Emit("_square_sum", {}, {id});
  }
  return rewriter.Emit("stack", {{"num_args", Str(sums.size())}}, sums);
}

struct MomentsParams : ReducedAxes {
  void Declare(Fields& fields) { DeclareAxes(fields, "axes"); }
  void Check() { TakeEmptyAsAll(); }
};

struct VarianceParams : ReducedAxes {
  void Declare(Fields& fields) {
    DeclareAxes(fields);
    fields.Optional("dtype", dtype, "The dtype of the output. By default the input's.");
    fields.Optional("ddof", ddof, "The divisor is the number of elements less this.");
  }
  std::optional<DType> dtype;
  int64_t ddof = 0;
};

enum Outputs { kMeanAndVariance, kVarianceAndMean, kDeviationAndMean };

// Two passes, so that a large mean does not drown a small variance.
template <typename T>
Kernel BuildSpread(const Reduction& reduction, int64_t ddof, Outputs outputs) {
  const auto count = static_cast<double>(reduction.count());
  const double divisor = std::max(count - static_cast<double>(ddof), 0.0);
  return ForEach(
      reduction.tiles(), 3 * reduction.cost(),
      [=] OPREG_HD(int64_t index, const T* x, T* first, T* second) {
        const Reduction::Tile tile = reduction.TileAt(index);
        double means[Reduction::kTileWidth];
        double squares[Reduction::kTileWidth];
        reduction.Accumulate<Sum>(x, tile, means, [](double value, int) { return value; });
        for (int i = 0; i < tile.width; ++i) means[i] /= count;
        reduction.Accumulate<Sum>(x, tile, squares, [&](double value, int i) {
          return (value - means[i]) * (value - means[i]);
        });
        T* mean = (outputs == kMeanAndVariance ? first : second) + tile.output;
        T* spread = (outputs == kMeanAndVariance ? second : first) + tile.output;
        for (int i = 0; i < tile.width; ++i) {
          const double variance = squares[i] / divisor;
          mean[i] = static_cast<T>(means[i]);
          spread[i] = static_cast<T>(outputs == kDeviationAndMean ? std::sqrt(variance) : variance);
        }
      });
}

template <typename T>
Kernel BuildMoments(KernelSetup& setup) {
  return BuildSpread<T>(ReductionOf<MomentsParams>(setup), 0, kMeanAndVariance);
}

template <typename T, Outputs kOutputs>
Kernel BuildVariance(KernelSetup& setup) {
  return BuildSpread<T>(ReductionOf<VarianceParams>(setup), setup.params<VarianceParams>().ddof,
                        kOutputs);
}

template <Outputs kOutputs>
void DefineVariance(Transaction& tx, const char* name, const char* result) {
  DefineReduction<VarianceParams>(tx, Str("_npi_", name), Str(result, " over some axes."), "a")
      .outputs({name, "mean"})
      .visible_outputs(1)
      .types(InferChosenType<VarianceParams>)
      .real_kernel(BuildVariance<float, kOutputs>, BuildVariance<double, kOutputs>);
}

}  // namespace

void RegisterStatistics(Transaction& tx) {
  DefineReduction<NormParams>(tx, "norm", "The norm of the elements over some axes.")
      .aliases({"_sparse_norm", "_npx_norm"})
      .types(InferChosenType<NormParams>)
      .real_kernel(BuildNorm<float>, BuildNorm<double>)
      .integer_kernel(BuildSumOfMagnitudes<WrappingInt>, AddsMagnitudes);

  OpDef(tx, "multi_sum_sq", "The sum of the squares of each input, as float32.")
      .variadic_inputs(CountOf(&SumsOfSquaresParams::count))
      .params<SumsOfSquaresParams>()
      .output_shape([](const ShapeInference& shapes) { return Shape{shapes.num_inputs()}; })
      .types(OutputIs<DType::kFloat32>)
      .set(kExpand, Expanding(SumsOfSquares));

  DefineReduction<MomentsParams>(tx, "moments", "The mean and the variance over some axes.", "data",
                                 "axes")
      .outputs({"output0", "output1"})
      .real_kernel(BuildMoments<float>, BuildMoments<double>);

  DefineVariance<kVarianceAndMean>(tx, "var", "The variance");
  DefineVariance<kDeviationAndMean>(tx, "std", "The standard deviation");
}

}  // namespace opreg::ops
