// Elementwise functions over rows. The end of a row goes through a padded copy, so an element's
// result does not depend on where in the row it is.
#include <algorithm>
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
  HWY_INLINE V Last(int64_t i, int64_t count) const {
    if (step_ == 0) return At(0);
    float padded[kLanes] = {};
    std::copy_n(data_ + i, count, padded);
    return hn::LoadU(Full(), padded);
  }

 private:
  const float* data_;
  int64_t step_;
  float repeated_[kLanes] = {};
};

template <typename Function, typename... Sources>
HWY_INLINE void Map(float* y, int64_t count, const Function& function, const Sources&... sources) {
  int64_t i = 0;
  for (; i + kLanes <= count; i += kLanes) hn::StoreU(function(sources.At(i)...), Full(), y + i);
  if (i == count) return;
  float padded[kLanes];
  hn::StoreU(function(sources.Last(i, count - i)...), Full(), padded);
  std::copy_n(padded, count - i, y + i);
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

// Highway's approximations leave NaN, and arguments beyond their range, undefined.
V KeepNan(V x, V result) { return hn::IfThenElse(hn::Eq(x, x), result, x); }

V Exp(V x) {
  constexpr float kOverflows = 89;
  constexpr float kUnderflows = -104;
  return KeepNan(x, hn::Exp(Full(), hn::Min(hn::Max(x, Splat(kUnderflows)), Splat(kOverflows))));
}
V Abs(V x) { return hn::Abs(x); }
V Negative(V x) { return hn::Neg(x); }
V Square(V x) { return hn::Mul(x, x); }
V SquareRoot(V x) { return hn::Sqrt(x); }
V Reciprocal(V x) { return hn::Div(Splat(1), x); }
V Rsqrt(V x) { return Reciprocal(SquareRoot(x)); }
V Sigmoid(V x) { return Reciprocal(hn::Add(Splat(1), Exp(hn::Neg(x)))); }
V Tanh(V x) { return KeepNan(x, hn::Tanh(Full(), x)); }
V Softsign(V x) { return hn::Div(x, hn::Add(Splat(1), hn::Abs(x))); }
V Softrelu(V x) {
  return hn::Add(AtLeast(x, Splat(0)), hn::Log1p(Full(), Exp(hn::Neg(hn::Abs(x)))));
}

// erfc by formula 7.1.26 of Abramowitz and Stegun, whose error is below 1.5e-7.
V Gelu(V x) {
  const V z = hn::Mul(hn::Abs(x), Splat(1 / std::numbers::sqrt2_v<float>));
  const V t = Reciprocal(hn::MulAdd(z, Splat(0.3275911F), Splat(1)));
  V sum = Splat(1.061405429F);
  for (const float term : {-1.453152027F, 1.421413741F, -0.284496736F, 0.254829592F, 0.0F}) {
    sum = hn::MulAdd(sum, t, Splat(term));
  }
  const V tail = hn::Mul(hn::Mul(sum, Splat(0.5F)), Exp(hn::Neg(hn::Mul(z, z))));
  return hn::Mul(x, hn::IfThenElse(hn::Lt(x, Splat(0)), tail, hn::Sub(Splat(1), tail)));
}

V Add(V a, V b) { return hn::Add(a, b); }
V Subtract(V a, V b) { return hn::Sub(a, b); }
V Multiply(V a, V b) { return hn::Mul(a, b); }
V Divide(V a, V b) { return hn::Div(a, b); }
V Maximum(V a, V b) { return KeepNan(b, AtLeast(a, b)); }
V Minimum(V a, V b) { return KeepNan(b, AtMost(a, b)); }
V Prelu(V x, V slope) { return hn::IfThenElse(hn::Gt(x, Splat(0)), x, hn::Mul(x, slope)); }

HWY_INLINE V Clamped(V x, const Clamp& clamp) {
  V one[1] = {x};
  ClampAll(Full(), clamp, one);
  return one[0];
}

void ClampRow(const float* x, Clamp clamp, float* y, int64_t count) {
  Map(
      y, count, [=](V v) HWY_ATTR { return Clamped(v, clamp); }, Source(x, 1));
}

void ScaleShift(const float* x, const float* scale, const float* shift, int64_t step, Clamp clamp,
                float* y, int64_t count) {
  Map(
      y, count, [=](V v, V a, V b) HWY_ATTR { return Clamped(hn::MulAdd(v, a, b), clamp); },
      Source(x, 1), Source(scale, step), Source(shift, step));
}

// Combines all elements, by vectors as far as they go.
template <typename Combine>
HWY_INLINE float Reduce(const float* x, int64_t count, float start, const Combine& combine) {
  V partial = Splat(start);
  int64_t i = 0;
  for (; i + kLanes <= count; i += kLanes) partial = combine(partial, hn::LoadU(Full(), x + i));
  float lanes[kLanes];
  hn::StoreU(partial, Full(), lanes);
  V all = Splat(start);
  for (const float lane : lanes) all = combine(all, Splat(lane));
  for (; i < count; ++i) all = combine(all, Splat(x[i]));
  return hn::GetLane(all);
}

void Softmax(const float* x, float* y, int64_t count) {
  const float top = Reduce(x, count, -std::numeric_limits<float>::infinity(), Maximum);
  Map(
      y, count, [=](V v) HWY_ATTR { return Exp(hn::Sub(v, Splat(top))); }, Source(x, 1));
  // In blocks, so that a large vocabulary's small terms are not lost in a float.
  constexpr int64_t kBlock = 512;
  double sum = 0;
  for (int64_t i = 0; i < count; i += kBlock)
    sum += Reduce(y + i, std::min(kBlock, count - i), 0, Add);
  Map(
      y, count,
      [total = static_cast<float>(sum)](V v) HWY_ATTR { return hn::Div(v, Splat(total)); },
      Source(y, 1));
}

const RowRoutines* Routines() {
  static constexpr RowRoutines kRoutines = {
      .abs = Unary<Abs>,
      .negative = Unary<Negative>,
      .square = Unary<Square>,
      .sqrt = Unary<SquareRoot>,
      .rsqrt = Unary<Rsqrt>,
      .reciprocal = Unary<Reciprocal>,
      .exp = Unary<Exp>,
      .sigmoid = Unary<Sigmoid>,
      .tanh = Unary<Tanh>,
      .softrelu = Unary<Softrelu>,
      .softsign = Unary<Softsign>,
      .gelu = Unary<Gelu>,
      .add = Binary<Add>,
      .subtract = Binary<Subtract>,
      .multiply = Binary<Multiply>,
      .divide = Binary<Divide>,
      .maximum = Binary<Maximum>,
      .minimum = Binary<Minimum>,
      .prelu = Binary<Prelu>,
      .clamp = ClampRow,
      .scale_shift = ScaleShift,
      .softmax = Softmax,
  };
  return &kRoutines;
}

}  // namespace
}  // namespace opreg::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opreg::cpu {

HWY_EXPORT(Routines);
const RowRoutines& ChooseRowRoutines() { return *HWY_DYNAMIC_DISPATCH(Routines)(); }

}  // namespace opreg::cpu
#endif
