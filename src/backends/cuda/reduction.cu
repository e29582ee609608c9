// Softmax, norms and reductions, in which a group of threads works on each row of a tensor.
#include <cmath>
#include <limits>

#include "backends/cuda/kernels.h"
#include "backends/cuda/launch.cuh"
#include "backends/cuda/offset_calculator.h"
#include "backends/cuda/reduction.h"
#include "ops/common/reduction.h"

namespace opreg::cuda {
namespace {

constexpr float kInfinity = std::numeric_limits<float>::infinity();

ThreadLayout ThreadLayoutOf(const AroundAxis& around) {
  return {around.rows(), around.extent, around.inner == 1};
}

// One row of input 0 and of output 0.
class ReductionAxis {
 public:
  OPREG_DEVICE ReductionAxis(const AroundAxis& around, const ThreadGroup& group, const Operands& t)
      : t_(t), start_(around.RowStart(group.row())), step_(around.inner) {}

  OPREG_DEVICE float operator[](uint32_t k) const { return t_.in[0][start_ + k * step_]; }
  OPREG_DEVICE void Set(uint32_t k, float value) const { t_.out[0].Set(start_ + k * step_, value); }

 private:
  const Operands& t_;
  uint32_t start_;
  uint32_t step_;
};

template <typename Term>
OPREG_DEVICE float LargestOf(const ThreadGroup& group, const Term& term) {
  return group.Fold(
      -kInfinity, [](float a, float b) { return ops::Maximum(a, b); }, term);
}

// The largest element is subtracted before scaling. Otherwise a fused multiply-add would leave it
// with the rounding error of a product, which may be far too large an exponent.
Kernel BuildSoftmax(KernelSetup& setup, const SoftmaxDesc& desc) {
  const float sign = desc.factor < 0 ? -1 : 1;
  const auto scale = static_cast<float>(std::abs(desc.factor));
  const auto normalize = [=] OPREG_DEVICE(const ThreadGroup& group, const Operands& t) {
    const ReductionAxis x(desc.around, group, t);
    const int64_t length = desc.length_dtype == DType::kUnknown
                               ? desc.around.extent
                               : LoadElement<int64_t>(t.in[1].data, t.in[1].dtype, group.row());
    const float top =
        LargestOf(group, [&](uint32_t k) { return k < length ? sign * x[k] : -kInfinity; });
    const auto exponent = [&](uint32_t k) { return (sign * x[k] - top) * scale; };
    const float sum = group.Sum([&](uint32_t k) { return k < length ? std::exp(exponent(k)) : 0; });
    const float log_sum = std::log(sum);
    group.ForEach([&](uint32_t k) {
      x.Set(k, k >= length      ? 0
               : desc.logarithm ? exponent(k) - log_sum
                                : std::exp(exponent(k)) / sum);
    });
  };
  return ForEachRow(setup, ThreadLayoutOf(desc.around), normalize);
}

Kernel BuildStandardize(KernelSetup& setup, const StandardizeDesc& desc) {
  const Divisor period(desc.period);
  const Divisor run(desc.run_length);
  const auto count = static_cast<float>(desc.around.extent);
  const auto standardize = [=] OPREG_DEVICE(const ThreadGroup& group, const Operands& t) {
    const ReductionAxis x(desc.around, group, t);
    const float mean = group.Sum([&](uint32_t k) { return x[k]; }) / count;
    const float variance =
        group.Sum([&](uint32_t k) { return (x[k] - mean) * (x[k] - mean); }) / count;
    const float deviation = std::sqrt(variance + desc.eps);
    const float factor = 1 / deviation;
    const int64_t first = period.Remainder(group.row()) * desc.row_step;
    group.ForEach([&](uint32_t k) {
      const int64_t i = first + run.Quotient(k);
      x.Set(k, (x[k] - mean) * factor * t.in[1][i] + t.in[2][i]);
    });
    group.Once([&] {
      if (t.out[1]) t.out[1].Set(group.row(), mean);
      if (t.out[2]) t.out[2].Set(group.row(), desc.gives_variance ? variance : deviation);
    });
  };
  return ForEachRow(setup, ThreadLayoutOf(desc.around), standardize);
}

Kernel BuildUnitLength(KernelSetup& setup, const UnitLengthDesc& desc) {
  const auto normalize = [desc] OPREG_DEVICE(const ThreadGroup& group, const Operands& t) {
    const ReductionAxis x(desc.around, group, t);
    const float length = std::sqrt(group.Sum([&](uint32_t k) { return x[k] * x[k]; }) + desc.eps);
    group.ForEach([&](uint32_t k) { x.Set(k, x[k] / length); });
    group.Once([&] {
      if (t.out[1]) t.out[1].Set(group.row(), length);
    });
  };
  return ForEachRow(setup, ThreadLayoutOf(desc.around), normalize);
}

// The first of equal elements wins, and NaN beats any number.
Kernel BuildArgmax(KernelSetup& setup, const ArgmaxDesc& desc) {
  const auto search = [desc] OPREG_DEVICE(const ThreadGroup& group, const Operands& t) {
    const ReductionAxis x(desc.around, group, t);
    const float best = desc.sign * LargestOf(group, [&](uint32_t k) { return desc.sign * x[k]; });
    const int64_t where = group.Fold(
        UINT32_MAX, [](uint32_t a, uint32_t b) { return a < b ? a : b; },
        [&](uint32_t k) { return x[k] == best || std::isnan(x[k]) ? k : UINT32_MAX; });
    group.Once([&] { StoreElement(t.out[0].data, t.out[0].dtype, group.row(), where); });
  };
  return ForEachRow(setup, ThreadLayoutOf(desc.around), search);
}

// Calls visit(Fold{}) with the type that stands for `fold`.
template <typename Visitor>
OPREG_DEVICE double VisitFold(ReduceDesc::Fold fold, const Visitor& visit) {
  if (fold == ReduceDesc::kSum) return visit(ops::Sum());
  if (fold == ReduceDesc::kProduct) return visit(ops::Product());
  return fold == ReduceDesc::kLargest ? visit(ops::Largest()) : visit(ops::Smallest());
}

// Folds whole rows, or their pieces into partial results, or those. Pieces are numbered across the
// rows first, so that neighbouring groups still read neighbouring elements.
struct Reduce {
  OPREG_DEVICE void operator()(const ThreadGroup& group, const Operands& t) const {
    const uint32_t row = rows.Remainder(group.row());
    const uint32_t first = rows.Quotient(group.row()) * piece_length;
    const Operand x = t.in[0] + kept(row).of[0];
    const double identity = VisitFold(kind, [](auto fold) { return decltype(fold)::kIdentity; });
    const double total = group.Fold(
        identity,
        [&](double a, double b) {
          return VisitFold(kind, [&](auto fold) { return decltype(fold)::Of(a, b); });
        },
        [&](uint32_t k) -> double {
          if (from_partials != nullptr) return from_partials[k * rows.value() + row];
          if (first + k >= length) return identity;
          const float element = x[reduced(first + k).of[0]];
          return skips_nan && std::isnan(element) ? identity : element;
        });
    group.Once([&] {
      if (to_partials != nullptr) {
        to_partials[group.row()] = total;
      } else {
        t.out[0].Set(row, static_cast<float>(is_mean ? total / length : total));
      }
    });
  }

  OffsetCalculator kept;
  OffsetCalculator reduced;
  Divisor rows;
  uint32_t length;
  ReduceDesc::Fold kind;
  bool skips_nan;
  bool is_mean;
  uint32_t piece_length = 0;
  double* to_partials = nullptr;
  const double* from_partials = nullptr;
};

}  // namespace

Kernel BuildReduce(KernelSetup& setup, const ReduceDesc& desc) {
  const Shape& shape = setup.in(0).shape;
  const OffsetCalculator::Axes all = OffsetCalculator::Broadcasting(shape, {shape});
  OffsetCalculator::Axes kept_axes;
  OffsetCalculator::Axes reduced_axes;
  for (size_t i = 0; i < all.size(); ++i)
    (desc.reduced[i] ? reduced_axes : kept_axes).push_back(all[i]);
  const OffsetCalculator kept(kept_axes);
  const OffsetCalculator reduced(reduced_axes);
  const int64_t rows = setup.out().shape.size();
  const int64_t length = shape.size() / rows;

  const bool is_contiguous = OffsetCalculator::Merged(reduced_axes).back().strides[0] == 1;
  const ThreadLayout whole(rows, length, is_contiguous);
  const Reduce reduce{kept,      reduced,        Divisor(rows), static_cast<uint32_t>(length),
                      desc.fold, desc.skips_nan, desc.is_mean};

  // Few long rows would leave most of a GPU idle, so those are cut into pieces.
  constexpr int64_t kEnoughBlocks = 512;
  constexpr int64_t kFewestTermsPerThread = 16;
  const int64_t pieces =
      std::min(kEnoughBlocks / whole.blocks(), length / whole.group_size / kFewestTermsPerThread);
  if (pieces < 4) return ForEachRow(setup, whole, reduce);
  const ThreadLayout each_piece(rows * pieces, CeilDiv(length, pieces), is_contiguous);
  const ThreadLayout all_pieces(rows, pieces, rows == 1);
  const Scratch partials = setup.ReserveScratch(rows * pieces * int64_t{sizeof(double)});
  return [=, all = Operands(setup)](const KernelCall& call) {
    Reduce first = reduce;
    Reduce second = reduce;
    first.piece_length = each_piece.length;
    second.from_partials = first.to_partials = call.get<double>(partials);
    QueueRows(call, each_piece, all.At(call), first);
    QueueRows(call, all_pieces, all.At(call), second);
  };
}

void AddReductionKernels(Transaction& tx) {
  AddKernel(tx, BuildSoftmax, kRealData);
  AddKernel(tx, BuildStandardize, kAllReals);
  AddKernel(tx, BuildUnitLength, kAllReals);
  AddKernel(tx, BuildArgmax, kRealInput);
  AddKernel(tx, BuildReduce, kAllReals);
}

}  // namespace opreg::cuda
