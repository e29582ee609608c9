// Conversions to and from 8-bit integers. No multiplication here is fused with an addition (see
// src/CMakeLists.txt), so that every instruction set gives the same bits.
#include <algorithm>
#include <cstring>
#include <limits>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/simd/bytes.cc"
#include <hwy/foreach_target.h>  // Includes this file again for each instruction set.

#include "backends/cpu/simd/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace opreg::cpu::HWY_NAMESPACE {
namespace {

template <typename D, typename T>
HWY_INLINE hn::Vec<D> LoadReals(D d, const T* from) {
  if constexpr (std::is_same_v<T, float>) {
    return hn::LoadU(d, from);
  } else {
    const hn::Rebind<int32_t, D> wide;
    return hn::ConvertTo(d, hn::PromoteTo(wide, hn::LoadU(hn::Rebind<T, D>(), from)));
  }
}

// Rounds `y`, which is within the range of a byte of either kind. Adding 1.5 * 2^23 leaves the
// nearest integer in the lowest bits.
template <typename D, size_t kCount>
HWY_INLINE void StoreBytes(D d, const hn::Vec<D> (&y)[kCount], uint8_t* to) {
  const hn::Rebind<uint32_t, D> wide;
  const hn::Rebind<uint8_t, D> narrow;
  const auto round = [&](size_t i) HWY_ATTR {
    return hn::BitCast(wide, hn::Add(y[i], hn::Set(d, 0x1.8p23F)));
  };
#if HWY_TARGET == HWY_AVX2
  if constexpr (kCount == 4) {  // Crossing the halves of a vector is slow, so it is done once.
    const auto low = [&](size_t i) HWY_ATTR { return hn::And(round(i), hn::Set(wide, 255)).raw; };
    const __m256i bytes = _mm256_packus_epi16(_mm256_packus_epi32(low(0), low(1)),
                                              _mm256_packus_epi32(low(2), low(3)));
    const __m256i order = _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7);
    return _mm256_storeu_si256(reinterpret_cast<__m256i*>(to),
                               _mm256_permutevar8x32_epi32(bytes, order));
  }
#endif
  OPREG_UNROLL for (size_t i = 0; i < kCount; ++i) {
    hn::StoreU(hn::TruncateTo(narrow, round(i)), narrow, to + i * kLanes);
  }
}

// Calls body.operator()<kCount>(tag, index) for runs of four vectors, and then for single ones.
template <typename Body>
HWY_INLINE void ForEachRun(int64_t count, const Body& body) {
  int64_t done = 0;
  for (; done + 4 * kLanes <= count; done += 4 * kLanes) body.template operator()<4>(Full(), done);
  ForEachVectorFrom(
      done, count, false, [&](auto d, int64_t i) __attribute__((always_inline)) HWY_ATTR {
        body.template operator()<1>(d, i);
      });
}

float LowestOf(DType dtype) { return dtype == DType::kInt8 ? -128 : 0; }

template <typename D>
HWY_INLINE hn::Vec<D> Saturate(D d, hn::Vec<D> y, float low, float high) {
  const auto number = hn::IfThenElse(hn::Eq(y, y), y, hn::Zero(d));
  return hn::Min(hn::Max(number, hn::Set(d, low)), hn::Set(d, high));
}

void Quantize(const float* x, float factor, DType dtype, uint8_t* y, int64_t count) {
  const float low = LowestOf(dtype);
  ForEachRun(
      count, [=]<int kCount>(auto d, int64_t first) __attribute__((always_inline)) HWY_ATTR {
        hn::Vec<decltype(d)> scaled[kCount];
        OPREG_UNROLL for (int i = 0; i < kCount; ++i) {
          scaled[i] = Saturate(d, hn::Mul(hn::LoadU(d, x + first + i * kLanes), hn::Set(d, factor)),
                               low, low + 255);
        }
        StoreBytes(d, scaled, y + first);
      });
}

void Dequantize(const uint8_t* x, DType dtype, float unit, float* y, int64_t count) {
  const auto convert = [&](const auto* from) HWY_ATTR {
    ForEachRun(
        count, [=]<int kCount>(auto d, int64_t first) __attribute__((always_inline)) HWY_ATTR {
          OPREG_UNROLL for (int64_t i = first; i < first + kCount * kLanes; i += kLanes) {
            hn::StoreU(hn::Mul(LoadReals(d, from + i), hn::Set(d, unit)), d, y + i);
          }
        });
  };
  dtype == DType::kInt8 ? convert(reinterpret_cast<const int8_t*>(x)) : convert(x);
}

void Relu(const int8_t* x, int8_t* y, int64_t count) {
  const hn::ScalableTag<int8_t> d;
  constexpr int64_t kWidth = hn::MaxLanes(d);
  int64_t i = 0;
  for (; i + kWidth <= count; i += kWidth)
    hn::StoreU(hn::Max(hn::LoadU(d, x + i), hn::Zero(d)), d, y + i);
  for (; i < count; ++i) y[i] = std::max<int8_t>(x[i], 0);
}

void Widen(const uint8_t* x, DType dtype, uint8_t* terms, int64_t count) {
  const hn::ScalableTag<int16_t> d;
  constexpr int64_t kWidth = hn::MaxLanes(d);
  const auto convert = [&]<typename T>(const T* from) HWY_ATTR {
    int64_t i = 0;
    for (; i + kWidth <= count; i += kWidth) {
      hn::StoreU(hn::PromoteTo(d, hn::LoadU(hn::Rebind<T, decltype(d)>(), from + i)), d,
                 reinterpret_cast<int16_t*>(terms) + i);
    }
    for (; i < count; ++i) {
      const auto term = static_cast<int16_t>(from[i]);  // NOLINT(bugprone-signed-char-misuse)
      std::memcpy(terms + i * sizeof term, &term, sizeof term);
    }
  };
  dtype == DType::kInt8 ? convert(reinterpret_cast<const int8_t*>(x)) : convert(x);
}

void MakeUnsigned(const uint8_t* x, DType dtype, uint8_t* terms, int64_t count) {
  const hn::ScalableTag<uint8_t> d;
  constexpr int64_t kWidth = hn::MaxLanes(d);
  const uint8_t flip = dtype == DType::kInt8 ? 128 : 0;
  int64_t i = 0;
  for (; i + kWidth <= count; i += kWidth) {
    hn::StoreU(hn::Xor(hn::LoadU(d, x + i), hn::Set(d, flip)), d, terms + i);
  }
  for (; i < count; ++i) terms[i] = x[i] ^ flip;
}

// A plain one gives bytes, and has no more than bounds for an activation. Those commute with the
// factor, so they and the range of a byte are one clamp.
template <bool kIsPlain, bool kAreIntegers, typename Residual>
HWY_NOINLINE void RequantizeBlock(const Requantization q) {  // A copy, which no store can alias.
  const VectorActivation activation(q.activation);
  const float lowest = LowestOf(q.dtype);
  const float low = std::clamp(q.activation.low * q.factor, lowest, lowest + 255);
  const float high = std::clamp(q.activation.high * q.factor, lowest, lowest + 255);
  for (int64_t row = 0; row < q.rows; ++row) {
    const float* const sums = q.sums.data + row * q.sums.stride;
    const int64_t start = row * q.pitch;
    const auto run = [&]<int kCount>(auto d, int64_t first) __attribute__((always_inline))
    HWY_ATTR {
      using D = decltype(d);
      hn::Vec<D> y[kCount];
      OPREG_UNROLL for (int64_t i = 0, c = first; i < kCount; ++i, c += kLanes) {
        y[i] = hn::LoadU(d, sums + c);
        if constexpr (kAreIntegers)
          y[i] = hn::ConvertTo(d, hn::BitCast(hn::Rebind<int32_t, D>(), y[i]));
        y[i] = hn::Add(hn::Mul(y[i], hn::LoadU(d, q.scale + c)), hn::LoadU(d, q.shift + c));
        if constexpr (!std::is_void_v<Residual>) {
          const auto residual = LoadReals(d, static_cast<const Residual*>(q.residual) + start + c);
          y[i] = hn::Add(y[i], hn::Mul(residual, hn::Set(d, q.residual_unit)));
        }
      }
      if constexpr (!kIsPlain) activation(d, y);
      if (!kIsPlain && q.dtype == DType::kFloat32) {
        OPREG_UNROLL for (int i = 0; i < kCount; ++i) {
          hn::StoreU(y[i], d, static_cast<float*>(q.output) + start + first + i * kLanes);
        }
        return;
      }
      OPREG_UNROLL for (int i = 0; i < kCount; ++i) {
        y[i] = hn::Mul(y[i], hn::Set(d, q.factor));
        // In a plain one a NaN stays, and its lowest bits are zeros.
        y[i] = kIsPlain ? AtMost(AtLeast(y[i], hn::Set(d, low)), hn::Set(d, high))
                        : Saturate(d, y[i], lowest, lowest + 255);
      }
      StoreBytes(d, y, static_cast<uint8_t*>(q.output) + start + first);
    };
    ForEachRun(q.columns, run);
  }
}

template <typename Residual>
void RequantizeWith(const Requantization& q) {
  const bool is_plain = q.dtype != DType::kFloat32 && q.activation.slope == 1 &&
                        q.activation.low <= q.activation.high && q.factor > 0 &&
                        q.factor < std::numeric_limits<float>::infinity();
  if (q.sums.are_integers) {
    is_plain ? RequantizeBlock<true, true, Residual>(q) : RequantizeBlock<false, true, Residual>(q);
  } else {
    is_plain ? RequantizeBlock<true, false, Residual>(q)
             : RequantizeBlock<false, false, Residual>(q);
  }
}

void Requantize(const Requantization& q) {
  if (q.residual == nullptr) return RequantizeWith<void>(q);
  if (q.residual_dtype == DType::kFloat32) return RequantizeWith<float>(q);
  q.residual_dtype == DType::kInt8 ? RequantizeWith<int8_t>(q) : RequantizeWith<uint8_t>(q);
}

const ByteRoutines* Routines() {
  static constexpr ByteRoutines kRoutines = {Quantize, Dequantize,   Relu,
                                             Widen,    MakeUnsigned, Requantize};
  return &kRoutines;
}

}  // namespace
}  // namespace opreg::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opreg::cpu {

HWY_EXPORT(Routines);
const ByteRoutines& ChooseByteRoutines() { return *OPREG_DISPATCH(Routines)(); }

}  // namespace opreg::cpu
#endif
