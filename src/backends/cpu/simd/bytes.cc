// Conversions to and from 8-bit integers. No multiplication here is fused with an addition (see
// src/CMakeLists.txt), so that every instruction set gives the same bits.
#include <algorithm>
#include <cstring>
#include <limits>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/simd/bytes.cc"
#include <hwy/foreach_target.h>  // Includes this file again for each instruction set.

#include "backends/cpu/simd/depthwise-inl.h"
#include "ops/quantized/arithmetic.h"

HWY_BEFORE_NAMESPACE();
namespace opreg::cpu::HWY_NAMESPACE {
namespace {

#if HWY_TARGET == HWY_AVX2
// Stores two or four vectors of int32 as uint8, saturated. Highway would cross the halves of each.
template <size_t kCount, typename Integers>
HWY_INLINE void StorePacked(const Integers& integers, uint8_t* to) {
  const __m256i shorts = _mm256_packs_epi32(integers(0), integers(1));
  const __m256i bytes = _mm256_packus_epi16(
      shorts,
      kCount == 4 ? _mm256_packs_epi32(integers(kCount - 2), integers(kCount - 1)) : shorts);
  const __m128i lower = _mm256_castsi256_si128(bytes);
  const __m128i upper = _mm256_extracti128_si256(bytes, 1);
  auto* const halves = reinterpret_cast<__m128i*>(to);
  _mm_storeu_si128(halves, _mm_unpacklo_epi32(lower, upper));
  if constexpr (kCount == 4) _mm_storeu_si128(halves + 1, _mm_unpackhi_epi32(lower, upper));
}
#endif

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
  if constexpr (kCount > 1) {
    const auto low = [&](size_t i) HWY_ATTR { return hn::And(round(i), hn::Set(wide, 255)).raw; };
    return StorePacked<kCount>(low, to);
  }
#elif HWY_ARCH_ARM_A64
  if constexpr (kCount > 1) {
    const auto pair = [&](size_t i) HWY_ATTR {
      return vuzp1q_u16(vreinterpretq_u16_u32(round(i).raw),
                        vreinterpretq_u16_u32(round(i + 1).raw));
    };
    if constexpr (kCount == 2) return vst1_u8(to, vmovn_u16(pair(0)));
    return vst1q_u8(to, vuzp1q_u8(vreinterpretq_u8_u16(pair(0)), vreinterpretq_u8_u16(pair(2))));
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

void FlipSign(const uint8_t* x, DType /*dtype*/, uint8_t* terms, int64_t count) {
  const hn::ScalableTag<uint8_t> d;
  constexpr int64_t kWidth = hn::MaxLanes(d);
  constexpr uint8_t kSign = 128;
  int64_t i = 0;
  for (; i + kWidth <= count; i += kWidth) {
    hn::StoreU(hn::Xor(hn::LoadU(d, x + i), hn::Set(d, kSign)), d, terms + i);
  }
  for (; i < count; ++i) terms[i] = x[i] ^ kSign;
}

void Interleave(const uint8_t* const (&planes)[4], int64_t size, uint8_t* y, int64_t count) {
  const hn::ScalableTag<uint8_t> d;
  constexpr int64_t kWidth = hn::MaxLanes(d);
  int64_t i = 0;
  for (; i + kWidth <= count; i += kWidth) {
    const auto plane = [&](int index) HWY_ATTR { return hn::LoadU(d, planes[index] + i); };
    size == 3 ? hn::StoreInterleaved3(plane(0), plane(1), plane(2), d, y + 3 * i)
              : hn::StoreInterleaved4(plane(0), plane(1), plane(2), plane(3), d, y + 4 * i);
  }
  for (; i < count; ++i) {
    for (int64_t c = 0; c < size; ++c) y[i * size + c] = planes[c][i];
  }
}

struct AnyType {};  // Is asked for at each vector.

template <typename T, typename D>
HWY_INLINE hn::Vec<D> LoadAs(D d, const void* from, DType dtype, int64_t at) {
  if constexpr (std::is_same_v<T, AnyType>) {
    if (dtype == DType::kInt32) return LoadAs<int32_t>(d, from, dtype, at);
    if (dtype == DType::kFloat32) return LoadAs<float>(d, from, dtype, at);
    if (dtype == DType::kInt8) return LoadAs<int8_t>(d, from, dtype, at);
    return LoadAs<uint8_t>(d, from, dtype, at);
  } else {
    return LoadReals(d, static_cast<const T*>(from) + at);
  }
}

// A Requantization for some columns, with its factors multiplied out.
struct Folded {
  static constexpr int64_t kMostColumns = 512;

  explicit Folded(const Requantization& q)
      : activation(ops::Scaled(q.activation, q.factor)),
        low(std::clamp(activation.low, LowestOf(q.dtype), LowestOf(q.dtype) + 255)),
        high(std::clamp(activation.high, LowestOf(q.dtype), LowestOf(q.dtype) + 255)),
        is_rectified(low == 0),
        residual_unit(q.residual_unit * q.factor) {}

  HWY_INLINE void TakeColumns(const Requantization& q, int64_t first, int64_t count) {
    const float unit = q.sums.unit * q.factor;
    ForEachVector(count, [&](auto d, int64_t i) HWY_ATTR {
      hn::StoreU(hn::Mul(hn::LoadU(d, q.scale + first + i), hn::Set(d, unit)), d, scale + i);
      hn::StoreU(hn::Mul(hn::LoadU(d, q.shift + first + i), hn::Set(d, q.factor)), d, shift + i);
    });
  }

  template <typename D>
  HWY_INLINE hn::Vec<D> Scale(D d, hn::Vec<D> sums, int64_t column) const {
    return hn::Add(hn::Mul(sums, hn::LoadU(d, scale + column)), hn::LoadU(d, shift + column));
  }

  // For an activation that is no more than bounds. A NaN stays, and its lowest bits are zeros.
  template <typename D, size_t kCount>
  HWY_INLINE void Store(D d, hn::Vec<D> (&y)[kCount], uint8_t* to) const {
    OPREG_UNROLL for (auto& v : y) v = AtMost(v, hn::Set(d, high));
#if HWY_TARGET == HWY_AVX2
    if constexpr (kCount > 1) {  // Packing is the relu, and a NaN converts to a negative number.
      const auto round = [&](size_t i) HWY_ATTR { return _mm256_cvtps_epi32(y[i].raw); };
      if (is_rectified) return StorePacked<kCount>(round, to);
    }
#endif
    OPREG_UNROLL for (auto& v : y) v = AtLeast(v, hn::Set(d, low));
    StoreBytes(d, y, to);
  }

  FusedActivation activation;
  float low;  // With the range of a byte.
  float high;
  bool is_rectified;
  float residual_unit;
  alignas(kAlignment) float scale[kMostColumns];
  alignas(kAlignment) float shift[kMostColumns];
};

// With given types, it is for a plain requantization.
template <typename Sum, typename Residual>
HWY_NOINLINE void RequantizeColumns(const Requantization q,  // A copy, which no store can alias.
                                    int64_t first, int64_t count) {
  constexpr bool kIsAny = std::is_same_v<Sum, AnyType>;
  Folded folded(q);
  folded.TakeColumns(q, first, count);
  const VectorActivation activation(folded.activation);
  for (int64_t row = 0; row < q.rows; ++row) {
    const int64_t from = row * q.sums.stride + first;
    const int64_t to = row * q.pitch + first;
    const auto run = [&]<int kCount>(auto d, int64_t column) __attribute__((always_inline))
    HWY_ATTR {
      hn::Vec<decltype(d)> y[kCount];
      OPREG_UNROLL for (int64_t i = 0, c = column; i < kCount; ++i, c += kLanes) {
        y[i] = folded.Scale(d, LoadAs<Sum>(d, q.sums.data, q.sums.dtype, from + c), c);
        if constexpr (!std::is_void_v<Residual>) {
          if (kIsAny && q.residual == nullptr) continue;
          const auto residual = LoadAs<Residual>(d, q.residual, q.residual_dtype, to + c);
          y[i] = hn::Add(y[i], hn::Mul(residual, hn::Set(d, folded.residual_unit)));
        }
      }
      if constexpr (kIsAny) {
        activation(d, y);
        if (q.dtype == DType::kFloat32) {
          OPREG_UNROLL for (int i = 0; i < kCount; ++i) {
            hn::StoreU(y[i], d, static_cast<float*>(q.output) + to + column + i * kLanes);
          }
          return;
        }
        OPREG_UNROLL for (auto& v : y) v =
            Saturate(d, v, LowestOf(q.dtype), LowestOf(q.dtype) + 255);
        StoreBytes(d, y, static_cast<uint8_t*>(q.output) + to + column);
      } else {
        folded.Store(d, y, static_cast<uint8_t*>(q.output) + to + column);
      }
    };
    ForEachRun(count, run);
  }
}

void Requantize(const Requantization& q) {
  const auto has = [&](DType sums, DType residual) {
    return Requantization::IsPlain(q.dtype, q.activation) && q.sums.dtype == sums &&
           (q.residual != nullptr ? q.residual_dtype : DType::kUnknown) == residual;
  };
  using enum DType;
  const auto run = has(kInt32, kUnknown)   ? RequantizeColumns<int32_t, void>
                   : has(kInt32, kInt8)    ? RequantizeColumns<int32_t, int8_t>
                   : has(kInt32, kUint8)   ? RequantizeColumns<int32_t, uint8_t>
                   : has(kInt8, kUnknown)  ? RequantizeColumns<int8_t, void>
                   : has(kUint8, kUnknown) ? RequantizeColumns<uint8_t, void>
                                           : RequantizeColumns<AnyType, AnyType>;
  for (int64_t first = 0; first < q.columns; first += Folded::kMostColumns) {
    run(q, first, std::min(Folded::kMostColumns, q.columns - first));
  }
}

template <int kKernel, int kStride, bool kHasAllRows, typename T>
HWY_NOINLINE void SlideBytes(const DepthwiseRow r, const Requantization& q) {
  constexpr int kCount = kLanes >= DepthwiseRow::kGroup ? 1 : 2;
  const T* rows[kKernel] = {};
  for (int64_t row = 0; row < r.rows; ++row) rows[row] = r.Input<T>(row);
  auto* const output = static_cast<uint8_t*>(q.output);
  Folded folded(q);
  for (int64_t done = 0; done < r.channels; done += kCount * kLanes) {
    const int64_t c = std::min(done, r.channels - kCount * kLanes);  // The last reaches back.
    folded.TakeColumns(q, c, kCount * kLanes);
    const auto finish = [&](int64_t to, hn::Vec<Full>(&sums)[kCount]) __attribute__((always_inline))
    HWY_ATTR {
      OPREG_UNROLL for (int v = 0; v < kCount; ++v) sums[v] =
          folded.Scale(Full(), sums[v], v * kLanes);
      folded.Store(Full(), sums, output + to);
    };
    Slide<kKernel, kStride, kCount, kHasAllRows>(Full(), r, rows, c, finish);
  }
}

template <int kStride, typename T>
void SlideAnyKernel(const DepthwiseRow& r, const Requantization& q) {
  if (r.along.kernel == 5) return SlideBytes<5, kStride, false, T>(r, q);
  r.rows == 3 ? SlideBytes<3, kStride, true, T>(r, q) : SlideBytes<3, kStride, false, T>(r, q);
}

void Depthwise(const DepthwiseRow& r, DType dtype, const Requantization& q) {
  if (dtype == DType::kInt8) {
    r.along.stride == 1 ? SlideAnyKernel<1, int8_t>(r, q) : SlideAnyKernel<2, int8_t>(r, q);
  } else {
    r.along.stride == 1 ? SlideAnyKernel<1, uint8_t>(r, q) : SlideAnyKernel<2, uint8_t>(r, q);
  }
}

template <typename D>
HWY_INLINE void MaxOfWindows(D d, const WindowRow r, uint8_t* output) {
  using T = decltype(hn::GetLane(hn::Zero(d)));
  constexpr int64_t kWidth = hn::MaxLanes(D());
  for (int64_t x = 0; x < r.along.out; ++x, output += r.channels) {
    const int64_t begin = std::clamp<int64_t>(r.along.Start(x), 0, r.along.in) * r.channels;
    const int64_t end = std::min(r.along.Start(x) + r.along.kernel, r.along.in) * r.channels;
    for (int64_t done = 0; done < r.channels; done += kWidth) {
      const int64_t c = std::min(done, r.channels - kWidth);  // The last reaches back.
      auto largest = hn::Set(d, std::numeric_limits<T>::lowest());
      for (int64_t row = 0; row < r.rows; ++row) {
        const T* const input = r.Input<T>(row) + c;
        for (int64_t at = begin; at < end; at += r.channels) {
          largest = hn::Max(largest, hn::LoadU(d, input + at));
        }
      }
      hn::StoreU(largest, d, reinterpret_cast<T*>(output) + c);
    }
  }
}

void Max(const WindowRow& r, DType dtype, uint8_t* output) {
  const auto run = [&]<typename T>(T) HWY_ATTR {
    const hn::ScalableTag<T> full;
    if (r.channels >= int64_t{hn::MaxLanes(full)}) return MaxOfWindows(full, r, output);
    MaxOfWindows(hn::CappedTag<T, DepthwiseRow::kGroup>(), r, output);
  };
  dtype == DType::kInt8 ? run(int8_t{}) : run(uint8_t{});
}

const ByteRoutines* Routines() {
  static constexpr ByteRoutines kRoutines = {Quantize,   Dequantize, Relu,      Widen, FlipSign,
                                             Interleave, Requantize, Depthwise, Max};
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
