// Elementwise functions over rows. Every element goes through a full vector, so its result does not
// depend on where in the row it is.
#include <algorithm>
#include <cmath>
#include <limits>
#include <numbers>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/simd/rows.cc"
#include <hwy/foreach_target.h>  // Includes this file again for each instruction set.

#include "backends/cpu/simd/vectors-inl.h"
// After highway.h, which it needs.
#include <hwy/contrib/math/math-inl.h>

HWY_BEFORE_NAMESPACE();
namespace opreg::cpu::HWY_NAMESPACE {
namespace {

using V = hn::Vec<Full>;

HWY_INLINE V Splat(float x) { return hn::Set(Full(), x); }

// One input of a row: consecutive elements, or one that repeats.
class Source {
 public:
  Source(const float* data, int64_t step) : data_(data), step_(step) {
    if (step == 0) std::fill_n(repeated_, kLanes, *data);
  }
  HWY_INLINE V At(int64_t i) const { return hn::LoadU(Full(), step_ == 0 ? repeated_ : data_ + i); }
  HWY_INLINE V First(int64_t count) const {
    if (step_ == 0) return At(0);
    float padded[kLanes] = {};
    std::copy_n(data_, count, padded);
    return hn::LoadU(Full(), padded);
  }

 private:
  const float* data_;
  int64_t step_;
  float repeated_[kLanes] = {};
};

template <typename Function, typename... Sources>
HWY_INLINE void Map(float* y, int64_t count, const Function& function, const Sources&... sources) {
  if (count < kLanes) {
    float padded[kLanes];
    hn::StoreU(function(sources.First(count)...), Full(), padded);
    std::copy_n(padded, count, y);
    return;
  }
  // The last vector may overlap the one before, so it is computed before `y` overwrites a source.
  const V last = function(sources.At(count - kLanes)...);
  for (int64_t i = 0; i < count - kLanes; i += kLanes) {
    hn::StoreU(function(sources.At(i)...), Full(), y + i);
  }
  hn::StoreU(last, Full(), y + count - kLanes);
}

template <V (*kFunction)(V)>
void Unary(const float* x, float* y, int64_t count) {
  Map(
      y, count, [](V v) HWY_ATTR { return kFunction(v); }, Source(x, 1));
}

template <V (*kFunction)(V, V)>
void Binary(const float* a, int64_t a_step, const float* b, int64_t b_step, float* y,
            int64_t count) {
  Map(
      y, count, [](V u, V v) HWY_ATTR { return kFunction(u, v); }, Source(a, a_step),
      Source(b, b_step));
}

HWY_INLINE V KeepNan(V x, V result) { return hn::IfThenElse(hn::Eq(x, x), result, x); }

// The coefficients start with that of the highest power.
template <typename... Floats>
HWY_INLINE V Polynomial(V x, float first, Floats... rest) {
  V sum = Splat(first);
  ((sum = hn::MulAdd(sum, x, Splat(rest))), ...);
  return sum;
}

// 2^(n - 1) * 2 exp(r), where r = x - n ln 2 is small enough for seven terms of Taylor's series.
// Adding kRounder leaves the biased exponent of 2^(n - 1) in the lowest bits. Results below 2e-38
// are 0, and NaN stays.
HWY_INLINE V Exp(V x) {
  constexpr float kRounder = (3 << 22) + 126;
  constexpr float kLn2High = 0.693359375F;  // Short, so that its multiples are exact.
  constexpr auto kLn2Low = static_cast<float>(std::numbers::ln2 - kLn2High);
  x = AtMost(AtLeast(x, Splat(-87.3F)), Splat(89));
  const V biased = hn::MulAdd(x, Splat(std::numbers::log2e_v<float>), Splat(kRounder));
  const V n = hn::Sub(biased, Splat(kRounder));
  const V r = hn::NegMulAdd(n, Splat(kLn2Low), hn::NegMulAdd(n, Splat(kLn2High), x));
  const V power =
      hn::BitCast(Full(), hn::ShiftLeft<23>(hn::BitCast(hn::RebindToUnsigned<Full>(), biased)));
  return hn::Mul(Polynomial(r, 1 / 360.0F, 1 / 60.0F, 1 / 12.0F, 1 / 3.0F, 1, 2, 2), power);
}
HWY_INLINE V Abs(V x) { return hn::Abs(x); }
HWY_INLINE V Negative(V x) { return hn::Neg(x); }
HWY_INLINE V Square(V x) { return hn::Mul(x, x); }
HWY_INLINE V Cube(V x) { return hn::Mul(Square(x), x); }
HWY_INLINE V SquareRoot(V x) { return hn::Sqrt(x); }
HWY_INLINE V Reciprocal(V x) { return hn::Div(Splat(1), x); }
HWY_INLINE V Rsqrt(V x) { return Reciprocal(SquareRoot(x)); }
HWY_INLINE V Sigmoid(V x) { return Reciprocal(hn::Add(Splat(1), Exp(hn::Neg(x)))); }
HWY_INLINE V Softsign(V x) { return hn::Div(x, hn::Add(Splat(1), hn::Abs(x))); }
HWY_INLINE V Softrelu(V x) {
  return hn::Add(AtLeast(x, Splat(0)), hn::Log1p(Full(), Exp(hn::Neg(hn::Abs(x)))));
}

// Near 0, where their formulas would cancel, this, Expm1 and Erf are Taylor's series.
HWY_INLINE V Tanh(V x) {
  const V far = hn::NegMulAdd(Splat(2), Sigmoid(hn::Mul(x, Splat(-2))), Splat(1));
  const V near = Polynomial(Square(x), 62 / 2835.0F, -17 / 315.0F, 2 / 15.0F, -1 / 3.0F, 1);
  return hn::IfThenElse(hn::Lt(hn::Abs(x), Splat(0.35F)), hn::Mul(x, near), far);
}

HWY_INLINE V Expm1(V x) {
  const V near =
      Polynomial(x, 1 / 5040.0F, 1 / 720.0F, 1 / 120.0F, 1 / 24.0F, 1 / 6.0F, 0.5F, 1, 0);
  return hn::IfThenElse(hn::Lt(hn::Abs(x), Splat(0.35F)), near, hn::Sub(Exp(x), Splat(1)));
}

// Highway's is only for positive, finite numbers.
HWY_INLINE V Log(V x) {
  constexpr float kInfinity = std::numeric_limits<float>::infinity();
  const V below = hn::IfThenElse(hn::Eq(x, Splat(0)), Splat(-kInfinity), Splat(NAN));
  const V above = hn::IfThenElse(hn::Lt(x, Splat(kInfinity)), hn::Log(Full(), x), x);
  return hn::IfThenElse(hn::Gt(x, Splat(0)), above, below);
}

// erfc(z) for z >= 0, by formula 7.1.26 of Abramowitz and Stegun, whose error is below 1.5e-7.
HWY_INLINE V Erfc(V z) {
  const V t = Reciprocal(hn::MulAdd(z, Splat(0.3275911F), Splat(1)));
  const V sum =
      Polynomial(t, 1.061405429F, -1.453152027F, 1.421413741F, -0.284496736F, 0.254829592F, 0);
  return hn::Mul(sum, Exp(hn::Neg(Square(z))));
}
HWY_INLINE V Erf(V x) {
  const V far = hn::Sub(Splat(1), Erfc(hn::Abs(x)));
  const V near =
      Polynomial(Square(x), -1 / 1320.0F, 1 / 216.0F, -1 / 42.0F, 1 / 10.0F, -1 / 3.0F, 1);
  return hn::IfThenElse(hn::Lt(hn::Abs(x), Splat(0.5F)),
                        hn::Mul(hn::Mul(x, Splat(2 * std::numbers::inv_sqrtpi_v<float>)), near),
                        hn::IfThenElse(hn::Lt(x, Splat(0)), hn::Neg(far), far));
}
HWY_INLINE V Gelu(V x) {
  const V tail =
      hn::Mul(Erfc(hn::Mul(hn::Abs(x), Splat(1 / std::numbers::sqrt2_v<float>))), Splat(0.5F));
  return hn::Mul(x, hn::IfThenElse(hn::Lt(x, Splat(0)), tail, hn::Sub(Splat(1), tail)));
}

HWY_INLINE V Add(V a, V b) { return hn::Add(a, b); }
HWY_INLINE V Subtract(V a, V b) { return hn::Sub(a, b); }
HWY_INLINE V Multiply(V a, V b) { return hn::Mul(a, b); }
HWY_INLINE V Divide(V a, V b) { return hn::Div(a, b); }
HWY_INLINE V Maximum(V a, V b) { return KeepNan(b, AtLeast(a, b)); }
HWY_INLINE V Minimum(V a, V b) { return KeepNan(b, AtMost(a, b)); }
HWY_INLINE V Prelu(V x, V slope) {
  return hn::IfThenElse(hn::Gt(x, Splat(0)), x, hn::Mul(x, slope));
}

// y = activation(function(x)), several vectors at a time so that the choice of steps is made once
// for all.
template <typename Function>
HWY_INLINE void MapAndActivate(const float* x, const Function& function, FusedActivation fused,
                               float* y, int64_t count) {
  constexpr int kCount = 4;
  const VectorActivation activation(fused);
  int64_t i = 0;
  for (; i + kCount * kLanes <= count; i += kCount * kLanes) {
    V values[kCount];
    OPREG_UNROLL for (int v = 0; v < kCount; ++v) {
      values[v] = function(hn::LoadU(Full(), x + i + v * kLanes));
    }
    activation(Full(), values);
    OPREG_UNROLL for (int v = 0; v < kCount; ++v) hn::StoreU(values[v], Full(), y + i + v * kLanes);
  }
  const auto activated = [&](V v) HWY_ATTR {
    V one[1] = {function(v)};
    activation(Full(), one);
    return one[0];
  };
  if (i < count) Map(y + i, count - i, activated, Source(x + i, 1));
}

void ActivateRow(const float* x, FusedActivation activation, float* y, int64_t count) {
  MapAndActivate(
      x, [](V v) HWY_ATTR { return v; }, activation, y, count);
}

void ScaleShift(const float* x, float scale, float shift, FusedActivation activation, float* y,
                int64_t count) {
  MapAndActivate(
      x, [=](V v) HWY_ATTR { return hn::MulAdd(v, Splat(scale), Splat(shift)); }, activation, y,
      count);
}

void Elu(const float* x, float alpha, float scale, float* y, int64_t count) {
  const auto elu = [=](V v) HWY_ATTR {
    const V unscaled = hn::IfThenElse(hn::Gt(v, Splat(0)), v, hn::Mul(Splat(alpha), Expm1(v)));
    return hn::Mul(unscaled, Splat(scale));
  };
  Map(y, count, elu, Source(x, 1));
}

// The sum of term(x) over a row. In blocks, so that a long row's small terms are not lost.
template <typename Term>
HWY_INLINE double Sum(const float* x, int64_t count, const Term& term) {
  constexpr int64_t kBlock = 512;
  const int64_t whole = count - count % kLanes;
  double total = 0;
  for (int64_t block = 0; block < whole; block += kBlock) {
    V sums = Splat(0);
    for (int64_t i = block; i < std::min(block + kBlock, whole); i += kLanes) {
      sums = hn::Add(sums, term(hn::LoadU(Full(), x + i)));
    }
    total += hn::GetLane(hn::SumOfLanes(Full(), sums));
  }
  for (int64_t i = whole; i < count; ++i) total += hn::GetLane(term(Splat(x[i])));
  return total;
}

// It may miss a NaN.
HWY_INLINE float Largest(const float* x, int64_t count) {
  if (count < kLanes) return *std::max_element(x, x + count);
  V largest = hn::LoadU(Full(), x + count - kLanes);
  for (int64_t i = 0; i < count - kLanes; i += kLanes) {
    largest = hn::Max(largest, hn::LoadU(Full(), x + i));
  }
  return hn::GetLane(hn::MaxOfLanes(Full(), largest));
}

void Softmax(const float* x, float* y, int64_t count) {
  const V top = Splat(Largest(x, count));
  Map(
      y, count, [=](V v) HWY_ATTR { return Exp(hn::Sub(v, top)); }, Source(x, 1));
  const V factor = Splat(static_cast<float>(1 / Sum(y, count, [](V v) HWY_ATTR { return v; })));
  Map(
      y, count, [=](V v) HWY_ATTR { return hn::Mul(v, factor); }, Source(y, 1));
}

void LogSoftmax(const float* x, float* y, int64_t count) {
  const V top = Splat(Largest(x, count));
  const double sum = Sum(x, count, [=](V v) HWY_ATTR { return Exp(hn::Sub(v, top)); });
  const V offset = Splat(static_cast<float>(std::log(sum)));
  Map(
      y, count, [=](V v) HWY_ATTR { return hn::Sub(hn::Sub(v, top), offset); }, Source(x, 1));
}

void LayerNorm(const float* x, const float* gamma, const float* beta, float eps, float* y,
               float* mean, float* deviation, int64_t count) {
  // Summing differences keeps the digits of a row whose mean is far from 0.
  const V first = Splat(x[0]);
  *mean = x[0] + Sum(x, count, [=](V v) HWY_ATTR { return hn::Sub(v, first); }) / count;
  const V centre = Splat(*mean);
  const double squares = Sum(x, count, [=](V v) HWY_ATTR { return Square(hn::Sub(v, centre)); });
  *deviation = std::sqrt(squares / count + eps);
  const V factor = Splat(1 / *deviation);
  Map(
      y, count,
      [=](V v, V a, V b) HWY_ATTR { return hn::MulAdd(hn::Mul(hn::Sub(v, centre), factor), a, b); },
      Source(x, 1), Source(gamma, 1), Source(beta, 1));
}

float Extreme(const float* x, float sign, int64_t count) {
  constexpr int kChains = 4;
  const Full d;
  V largest[kChains];
  V nans[kChains];  // Any lane that has seen one keeps it.
  OPREG_UNROLL for (int i = 0; i < kChains; ++i) largest[i] = nans[i] = Splat(sign * x[0]);
  int64_t k = 0;
  for (; k + kChains * kLanes <= count; k += kChains * kLanes) {
    OPREG_UNROLL for (int i = 0; i < kChains; ++i) {
      const V v = hn::Mul(hn::LoadU(d, x + k + i * kLanes), Splat(sign));
      largest[i] = hn::Max(largest[i], v);
      nans[i] = hn::IfThenElse(hn::Eq(v, v), nans[i], v);
    }
  }
  float result = sign * x[0];
  const auto take = [&](float v) { result = result > v || result != result ? result : v; };
  for (int i = 0; i < kChains; ++i) {
    if (hn::CountTrue(d, hn::Eq(nans[i], nans[i])) < kLanes) return std::nanf("");
    take(hn::GetLane(hn::MaxOfLanes(d, largest[i])));
  }
  for (; k < count; ++k) take(sign * x[k]);
  return sign * result;
}

const RowRoutines* Routines() {
  static constexpr RowRoutines kRoutines = {
      .abs = Unary<Abs>,
      .negative = Unary<Negative>,
      .square = Unary<Square>,
      .cube = Unary<Cube>,
      .sqrt = Unary<SquareRoot>,
      .rsqrt = Unary<Rsqrt>,
      .reciprocal = Unary<Reciprocal>,
      .exp = Unary<Exp>,
      .log = Unary<Log>,
      .sigmoid = Unary<Sigmoid>,
      .tanh = Unary<Tanh>,
      .softrelu = Unary<Softrelu>,
      .softsign = Unary<Softsign>,
      .erf = Unary<Erf>,
      .gelu = Unary<Gelu>,
      .add = Binary<Add>,
      .subtract = Binary<Subtract>,
      .multiply = Binary<Multiply>,
      .divide = Binary<Divide>,
      .maximum = Binary<Maximum>,
      .minimum = Binary<Minimum>,
      .prelu = Binary<Prelu>,
      .activation = ActivateRow,
      .scale_shift = ScaleShift,
      .elu = Elu,
      .extreme = Extreme,
      .softmax = Softmax,
      .log_softmax = LogSoftmax,
      .layer_norm = LayerNorm,
  };
  return &kRoutines;
}

}  // namespace
}  // namespace opreg::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opreg::cpu {

HWY_EXPORT(Routines);
const RowRoutines& ChooseRowRoutines() { return *OPREG_DISPATCH(Routines)(); }

}  // namespace opreg::cpu
#endif
