// The transforms of Winograd's F(2x2, 3x3) and F(4x4, 3x3) in integers, for the processors that
// multiply int16. What wraps around on the way does no harm, since the result fits.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/simd/short_winograd.cc"
#include <hwy/foreach_target.h>  // Includes this file again for each instruction set.

#include "backends/cpu/simd/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace opreg::cpu::HWY_NAMESPACE {
namespace {

#if HWY_ARCH_X86 && HWY_TARGET <= HWY_SSSE3 || HWY_ARCH_ARM_A64

// The transforms of one row or column, in place.
template <int kM, int kStep, typename V>
HWY_INLINE void TransformLine(V* x) {
  const V a = x[0], b = x[kStep], c = x[2 * kStep], d = x[3 * kStep];
  if constexpr (kM == 2) {
    x[0] = a - c;
    x[kStep] = b + c;
    x[2 * kStep] = c - b;
    x[3 * kStep] = b - d;
  } else {
    const V e = x[4 * kStep], f = x[5 * kStep];
    const V even = e - hn::ShiftLeft<2>(c), odd = d - hn::ShiftLeft<2>(b);
    const V near = e - c, far = (d - b) + (d - b);
    x[0] = hn::ShiftLeft<2>(a - c) + near;
    x[kStep] = even + odd;
    x[2 * kStep] = even - odd;
    x[3 * kStep] = near + far;
    x[4 * kStep] = near - far;
    x[5 * kStep] = (f - d) - (far + far);
  }
}

template <int kM, int kStep, typename V>
HWY_INLINE void RestoreLine(V* x) {
  const V sum = x[kStep] + x[2 * kStep], difference = x[kStep] - x[2 * kStep];
  if constexpr (kM == 2) {
    x[0] = x[0] + sum;
    x[kStep] = difference - x[3 * kStep];
  } else {
    const V far_sum = x[3 * kStep] + x[4 * kStep], far_difference = x[3 * kStep] - x[4 * kStep];
    const V twice = far_difference + far_difference;
    x[0] = x[0] + sum + far_sum;
    x[kStep] = difference + twice;
    x[2 * kStep] = sum + hn::ShiftLeft<2>(far_sum);
    x[3 * kStep] = difference + hn::ShiftLeft<2>(twice + x[5 * kStep]);
  }
}

template <int kM, typename T>
HWY_NOINLINE void TransformBytes(const uint8_t* const* pixels, int64_t channels, float* positions,
                                 int64_t stride) {
  constexpr int kSpan = kM + 2;
  const hn::CappedTag<int16_t, ShortWinogradRoutines::kMultiple> d;
  const hn::Rebind<T, decltype(d)> narrow;
  for (int64_t c = 0; c < channels; c += hn::MaxLanes(d)) {
    hn::Vec<decltype(d)> x[kSpan * kSpan];
    OPREG_UNROLL for (int column = 0; column < kSpan; ++column) {
      OPREG_UNROLL for (int i = column; i < kSpan * kSpan; i += kSpan) {
        x[i] = hn::PromoteTo(d, hn::LoadU(narrow, reinterpret_cast<const T*>(pixels[i]) + c));
      }
      TransformLine<kM, kSpan>(x + column);
    }
    float* to = positions + c / 2;
    OPREG_UNROLL for (int row = 0; row < kSpan * kSpan; row += kSpan) {
      TransformLine<kM, 1>(x + row);
      OPREG_UNROLL for (int i = row; i < row + kSpan; ++i, to = Opaque(to + stride)) {
        hn::StoreU(x[i], d, reinterpret_cast<int16_t*>(to));
      }
    }
  }
}

template <int kM>
void TransformInput(const uint8_t* const* pixels, DType dtype, int64_t channels, float* positions,
                    int64_t stride) {
  const auto transform =
      dtype == DType::kInt8 ? TransformBytes<kM, int8_t> : TransformBytes<kM, uint8_t>;
  transform(pixels, channels, positions, stride);
}

// The sums come out times 4, or times 576 for F(4, 3), modulo 2^32. There 9 has an inverse.
template <int kM>
void TransformOutput(const float* positions, int64_t stride, int64_t tiles, int64_t filters,
                     float* sums) {
  constexpr int kSpan = kM + 2;
  constexpr uint32_t kNinth = 0x38e38e39;
  static_assert(kNinth * 9 == 1);
  const hn::Rebind<int32_t, Full> d;
  for (int64_t tile = 0; tile < tiles; ++tile, positions += filters, sums += kM * filters) {
    for (int64_t f = 0; f < filters; f += kLanes) {
      hn::Vec<decltype(d)> x[kSpan * kSpan];
      const float* from = positions + f;
      OPREG_UNROLL for (int row = 0; row < kSpan * kSpan; row += kSpan) {
        OPREG_UNROLL for (int i = row; i < row + kSpan; ++i, from = Opaque(from + stride)) {
          x[i] = hn::BitCast(d, hn::LoadU(Full(), from));
        }
        RestoreLine<kM, 1>(x + row);
      }
      OPREG_UNROLL for (int column = 0; column < kM; ++column) {
        RestoreLine<kM, kSpan>(x + column);
        float* to = sums + column * filters + f;
        OPREG_UNROLL for (int y = 0; y < kM; ++y, to = Opaque(to + kM * tiles * filters)) {
          const auto scaled = x[y * kSpan + column];
          const auto sum =
              kM == 2 ? hn::ShiftRight<2>(scaled) : hn::ShiftRight<6>(scaled * hn::Set(d, kNinth));
          hn::StoreU(hn::BitCast(Full(), sum), Full(), to);
        }
      }
    }
  }
}

const ShortWinogradRoutines* Routines(int m) {
  static constexpr ShortWinogradRoutines kByTwo = {TransformInput<2>, TransformOutput<2>};
  static constexpr ShortWinogradRoutines kByFour = {TransformInput<4>, TransformOutput<4>};
  return m == 2 ? &kByTwo : &kByFour;
}

#else

const ShortWinogradRoutines* Routines(int /*m*/) { return nullptr; }

#endif

}  // namespace
}  // namespace opreg::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opreg::cpu {

HWY_EXPORT(Routines);
const ShortWinogradRoutines* ChooseShortWinogradRoutines(int m) {
  return OPREG_DISPATCH(Routines)(m);
}

}  // namespace opreg::cpu
#endif
