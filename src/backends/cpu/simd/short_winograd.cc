// The transforms of Winograd's F(2x2, 3x3) in integers, for the processors that multiply int16.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/simd/short_winograd.cc"
#include <hwy/foreach_target.h>  // Includes this file again for each instruction set.

#include "backends/cpu/simd/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace opreg::cpu::HWY_NAMESPACE {
namespace {

#if HWY_ARCH_X86 && HWY_TARGET <= HWY_SSSE3

template <typename V>
HWY_INLINE void TransformFour(V& a, V& b, V& c, V& d) {
  const V sum = hn::Add(b, c);
  const V difference = hn::Sub(c, b);
  a = hn::Sub(a, c);
  d = hn::Sub(b, d);
  b = sum;
  c = difference;
}

template <typename T>
HWY_NOINLINE void TransformBytes(const uint8_t* const* pixels, int64_t channels, float* positions,
                                 int64_t stride) {
  const hn::CappedTag<int16_t, ShortWinogradRoutines::kMultiple> d;
  const hn::Rebind<T, decltype(d)> narrow;
  for (int64_t c = 0; c < channels; c += hn::MaxLanes(d)) {
    hn::Vec<decltype(d)> x[16];
    OPREG_UNROLL for (int i = 0; i < 16; ++i) {
      x[i] = hn::PromoteTo(d, hn::LoadU(narrow, reinterpret_cast<const T*>(pixels[i]) + c));
    }
    OPREG_UNROLL for (int i = 0; i < 4; ++i) TransformFour(x[i], x[4 + i], x[8 + i], x[12 + i]);
    OPREG_UNROLL for (int i = 0; i < 16; i += 4) TransformFour(x[i], x[i + 1], x[i + 2], x[i + 3]);
    OPREG_UNROLL for (int i = 0; i < 16; ++i) {
      hn::StoreU(x[i], d, reinterpret_cast<int16_t*>(positions + i * stride) + c);
    }
  }
}

void TransformInput(const uint8_t* const* pixels, DType dtype, int64_t channels, float* positions,
                    int64_t stride) {
  (dtype == DType::kInt8 ? TransformBytes<int8_t> : TransformBytes<uint8_t>)(pixels, channels,
                                                                             positions, stride);
}

// What wraps around on the way does no harm, since the result fits.
void TransformOutput(const float* positions, int64_t stride, int64_t tiles, int64_t filters,
                     float* sums) {
  const hn::Rebind<int32_t, Full> d;
  for (int64_t tile = 0; tile < tiles; ++tile, positions += filters, sums += 2 * filters) {
    for (int64_t f = 0; f < filters; f += kLanes) {
      const auto load = [&](int position) HWY_ATTR {
        return hn::BitCast(d, hn::LoadU(Full(), positions + position * stride + f));
      };
      hn::Vec<decltype(d)> rows[2][4];
      OPREG_UNROLL for (int x = 0; x < 4; ++x) {
        const auto second = load(4 + x);
        const auto third = load(8 + x);
        rows[0][x] = hn::Add(hn::Add(load(x), second), third);
        rows[1][x] = hn::Sub(hn::Sub(second, third), load(12 + x));
      }
      OPREG_UNROLL for (int y = 0; y < 2; ++y) {
        const auto& r = rows[y];
        float* const pixel = sums + y * 2 * tiles * filters + f;
        const auto left = hn::ShiftRight<2>(hn::Add(hn::Add(r[0], r[1]), r[2]));
        const auto right = hn::ShiftRight<2>(hn::Sub(hn::Sub(r[1], r[2]), r[3]));
        hn::StoreU(hn::BitCast(Full(), left), Full(), pixel);
        hn::StoreU(hn::BitCast(Full(), right), Full(), pixel + filters);
      }
    }
  }
}

const ShortWinogradRoutines* Routines() {
  static constexpr ShortWinogradRoutines kRoutines = {TransformInput, TransformOutput};
  return &kRoutines;
}

#else

const ShortWinogradRoutines* Routines() { return nullptr; }

#endif

}  // namespace
}  // namespace opreg::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opreg::cpu {

HWY_EXPORT(Routines);
const ShortWinogradRoutines* ChooseShortWinogradRoutines() { return OPREG_DISPATCH(Routines)(); }

}  // namespace opreg::cpu
#endif
