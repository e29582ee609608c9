// Softmax, norms and reductions, in which a team of threads works on each line of a tensor.
#include <cmath>
#include <limits>

#include "backends/cuda/kernels.h"
#include "backends/cuda/launch.cuh"
#include "backends/cuda/lines.h"
#include "backends/cuda/walk.h"
#include "ops/common/reduction.h"

namespace opreg::cuda {
namespace {

constexpr float kInfinity = std::numeric_limits<float>::infinity();

Seating SeatingOf(const ops::AroundAxis& around) {
  return {around.lines(), around.extent, around.inner == 1};
}

// One line of input 0 and of output 0.
class Line {
 public:
  OPREG_DEVICE Line(const ops::AroundAxis& around, const Team& team, const Operands& t)
      : t_(t), start_(around.LineStart(team.line())), step_(around.inner) {}

  OPREG_DEVICE float operator[](uint32_t k) const { return t_.in[0][start_ + k * step_]; }
  OPREG_DEVICE void Set(uint32_t k, float value) const { t_.out[0].Set(start_ + k * step_, value); }

 private:
  const Operands& t_;
  uint32_t start_;
  uint32_t step_;
};

template <typename Term>
OPREG_DEVICE float LargestOf(const Team& team, const Term& term) {
  return team.Fold(
      -kInfinity, [](float a, float b) { return ops::Maximum(a, b); }, term);
}

// The largest element is subtracted before scaling. Otherwise a fused multiply-add would leave it
// with the rounding error of a product, which may be far too large an exponent.
Kernel BuildSoftmax(KernelSetup& setup, const ops::SoftmaxJob& job) {
  const float sign = job.factor < 0 ? -1 : 1;
  const auto scale = static_cast<float>(std::abs(job.factor));
  const auto normalize = [=] OPREG_DEVICE(const Team& team, const Operands& t) {
    const Line x(job.around, team, t);
    const int64_t length = job.length_dtype == DType::kUnknown
                               ? job.around.extent
                               : LoadElement<int64_t>(t.in[1].data, t.in[1].dtype, team.line());
    const float top =
        LargestOf(team, [&](uint32_t k) { return k < length ? sign * x[k] : -kInfinity; });
    const auto exponent = [&](uint32_t k) { return (sign * x[k] - top) * scale; };
    const float sum = team.Sum([&](uint32_t k) { return k < length ? std::exp(exponent(k)) : 0; });
    const float log_sum = std::log(sum);
    team.ForEach([&](uint32_t k) {
      x.Set(k, k >= length     ? 0
               : job.logarithm ? exponent(k) - log_sum
                               : std::exp(exponent(k)) / sum);
    });
  };
  return ForEachLine(setup, SeatingOf(job.around), normalize);
}

Kernel BuildStandardize(KernelSetup& setup, const ops::StandardizeJob& job) {
  const Divisor period(job.period);
  const Divisor run(job.run_length);
  const auto count = static_cast<float>(job.around.extent);
  const auto standardize = [=] OPREG_DEVICE(const Team& team, const Operands& t) {
    const Line x(job.around, team, t);
    const float mean = team.Sum([&](uint32_t k) { return x[k]; }) / count;
    const float variance =
        team.Sum([&](uint32_t k) { return (x[k] - mean) * (x[k] - mean); }) / count;
    const float deviation = std::sqrt(variance + job.eps);
    const float factor = 1 / deviation;
    const int64_t first = period.Remainder(team.line()) * job.line_step;
    team.ForEach([&](uint32_t k) {
      const int64_t i = first + run.Quotient(k);
      x.Set(k, (x[k] - mean) * factor * t.in[1][i] + t.in[2][i]);
    });
    team.Once([&] {
      if (t.out[1]) t.out[1].Set(team.line(), mean);
      if (t.out[2]) t.out[2].Set(team.line(), job.gives_variance ? variance : deviation);
    });
  };
  return ForEachLine(setup, SeatingOf(job.around), standardize);
}

Kernel BuildUnitLength(KernelSetup& setup, const ops::UnitLengthJob& job) {
  const auto normalize = [job] OPREG_DEVICE(const Team& team, const Operands& t) {
    const Line x(job.around, team, t);
    const float length = std::sqrt(team.Sum([&](uint32_t k) { return x[k] * x[k]; }) + job.eps);
    team.ForEach([&](uint32_t k) { x.Set(k, x[k] / length); });
    team.Once([&] {
      if (t.out[1]) t.out[1].Set(team.line(), length);
    });
  };
  return ForEachLine(setup, SeatingOf(job.around), normalize);
}

// The first of equal elements wins, and NaN beats any number.
Kernel BuildArgmax(KernelSetup& setup, const ops::ArgmaxJob& job) {
  const auto search = [job] OPREG_DEVICE(const Team& team, const Operands& t) {
    const Line x(job.around, team, t);
    const float best = job.sign * LargestOf(team, [&](uint32_t k) { return job.sign * x[k]; });
    const int64_t where = team.Fold(
        UINT32_MAX, [](uint32_t a, uint32_t b) { return a < b ? a : b; },
        [&](uint32_t k) { return x[k] == best || std::isnan(x[k]) ? k : UINT32_MAX; });
    team.Once([&] { StoreElement(t.out[0].data, t.out[0].dtype, team.line(), where); });
  };
  return ForEachLine(setup, SeatingOf(job.around), search);
}

// Calls visit(Fold{}) with the type that stands for `fold`.
template <typename Visitor>
OPREG_DEVICE double VisitFold(ops::ReduceJob::Fold fold, const Visitor& visit) {
  if (fold == ops::ReduceJob::kSum) return visit(ops::Sum());
  if (fold == ops::ReduceJob::kProduct) return visit(ops::Product());
  return fold == ops::ReduceJob::kLargest ? visit(ops::Largest()) : visit(ops::Smallest());
}

}  // namespace

Kernel BuildReduce(KernelSetup& setup, const ops::ReduceJob& job) {
  const Shape& shape = setup.in(0).shape;
  const Walk::Axes all = Walk::Broadcasting(shape, {shape});
  Walk::Axes kept_axes;
  Walk::Axes reduced_axes;
  for (size_t i = 0; i < all.size(); ++i)
    (job.reduced[i] ? reduced_axes : kept_axes).push_back(all[i]);
  const Walk kept(kept_axes);
  const Walk reduced(reduced_axes);
  const int64_t lines = setup.out().shape.size();
  const int64_t length = shape.size() / lines;

  const ops::ReduceJob::Fold kind = job.fold;
  const bool skips_nan = job.skips_nan;
  const double divisor = job.is_mean ? static_cast<double>(length) : 1;
  const auto reduce = [=] OPREG_DEVICE(const Team& team, const Operands& t) {
    const Operand x = t.in[0] + kept(team.line()).of[0];
    const double identity = VisitFold(kind, [](auto fold) { return decltype(fold)::kIdentity; });
    const double total = team.Fold(
        identity,
        [&](double a, double b) {
          return VisitFold(kind, [&](auto fold) { return decltype(fold)::Of(a, b); });
        },
        [&](uint32_t k) {
          const float element = x[reduced(k).of[0]];
          return skips_nan && std::isnan(element) ? identity : element;
        });
    team.Once([&] { t.out[0].Set(team.line(), static_cast<float>(total / divisor)); });
  };
  const bool is_contiguous = Walk::Merged(reduced_axes).back().strides[0] == 1;
  return ForEachLine(setup, {lines, length, is_contiguous}, reduce);
}

JobKernels LineKernels() {
  return {KernelFor<BuildSoftmax, RealData>(), KernelFor<BuildStandardize, AllReals>(),
          KernelFor<BuildUnitLength, AllReals>(), KernelFor<BuildArgmax, RealInput>(),
          KernelFor<BuildReduce, AllReals>()};
}

}  // namespace opreg::cuda
