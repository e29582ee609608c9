// Stands in for the part of Highway that the SIMD routines use, with vectors of 16 lanes in plain
// C++. The blocking that they choose for AVX-512 can then be tested on any processor.
#ifndef OPREG_TESTS_BACKENDS_WIDE_HWY_HIGHWAY_H_
#define OPREG_TESTS_BACKENDS_WIDE_HWY_HIGHWAY_H_

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstdint>
#include <numeric>

// NOLINTBEGIN(bugprone-macro-parentheses): some are names to declare.
#define HWY_AFTER_NAMESPACE() static_assert(true)
#define HWY_ARCH_ARM_A64 0
#define HWY_ARCH_X86 0
#define HWY_ATTR
#define HWY_BEFORE_NAMESPACE() static_assert(true)
#define HWY_DYNAMIC_DISPATCH(function) wide::function
#define HWY_EXPORT(function) static_assert(true)
#define HWY_INLINE inline
#define HWY_NAMESPACE wide
#define HWY_NOINLINE
#define HWY_ONCE 1
#define HWY_SCALAR 1
#define HWY_TARGET HWY_SCALAR
// NOLINTEND(bugprone-macro-parentheses)

namespace hwy::wide {

template <typename T, size_t kLanes>
struct CappedTag {
  using Lane = T;
  using Vector = std::array<T, kLanes>;
};
template <typename T>
using ScalableTag = CappedTag<T, 64 / sizeof(T)>;
template <typename D>
using Vec = typename D::Vector;
template <typename T, typename D>
using Rebind = CappedTag<T, Vec<D>().size()>;
template <typename D>
using RebindToUnsigned = Rebind<uint32_t, D>;

template <typename D>
constexpr size_t MaxLanes(D /*d*/) {
  return Vec<D>().size();
}

template <typename Function, typename First, typename... Rest>
auto EachLane(Function function, const First& first, const Rest&... rest) {
  std::array<decltype(function(first[0], rest[0]...)), std::tuple_size_v<First>> result{};
  for (size_t i = 0; i < result.size(); ++i) result[i] = function(first[i], rest[i]...);
  return result;
}

// Defines `name` for vectors by what it does to each lane.
#define OPREG_LANEWISE(name, parameters, result)                     \
  template <typename... Vectors>                                     \
  auto name(const Vectors&... vectors) {                             \
    return EachLane([] parameters { return (result); }, vectors...); \
  }
OPREG_LANEWISE(Abs, (float a), std::abs(a))
OPREG_LANEWISE(Add, (auto a, auto b), a + b)
OPREG_LANEWISE(And, (uint32_t a, uint32_t b), a& b)
OPREG_LANEWISE(Div, (auto a, auto b), a / b)
OPREG_LANEWISE(Eq, (float a, float b), a == b)
OPREG_LANEWISE(Gt, (float a, float b), a > b)
OPREG_LANEWISE(IfThenElse, (bool condition, auto a, auto b), condition ? a : b)
OPREG_LANEWISE(Lt, (auto a, auto b), a < b)
OPREG_LANEWISE(Max, (auto a, auto b), a > b ? a : b)
OPREG_LANEWISE(Min, (auto a, auto b), a < b ? a : b)
OPREG_LANEWISE(Mul, (auto a, auto b), (a * b))
OPREG_LANEWISE(MulAdd, (auto a, auto b, auto c), (a * b + c))
OPREG_LANEWISE(Neg, (float a), -a)
OPREG_LANEWISE(NegMulAdd, (auto a, auto b, auto c), (c - a * b))
OPREG_LANEWISE(Not, (bool a), !a)
OPREG_LANEWISE(Sqrt, (auto a), std::sqrt(a))
OPREG_LANEWISE(Sub, (float a, float b), a - b)
OPREG_LANEWISE(Xor, (uint8_t a, uint8_t b), static_cast<uint8_t>(a ^ b))
#undef OPREG_LANEWISE

template <int kBits, typename V>
V ShiftLeft(V v) {
  return EachLane([](uint32_t bits) { return bits << kBits; }, v);
}
template <typename D, typename V>
Vec<D> ConvertTo(D /*d*/, V v) {
  return EachLane([](auto x) { return static_cast<typename D::Lane>(x); }, v);
}
template <typename D, typename V>
Vec<D> PromoteTo(D d, V v) {
  return ConvertTo(d, v);
}
template <typename D, typename V>
Vec<D> TruncateTo(D d, V v) {
  return ConvertTo(d, v);
}
template <typename D, typename V>
Vec<D> BitCast(D /*d*/, V v) {
  return std::bit_cast<Vec<D>>(v);
}

template <typename D>
Vec<D> Set(D /*d*/, typename D::Lane x) {
  Vec<D> v{};
  v.fill(x);
  return v;
}
template <typename D>
Vec<D> Zero(D /*d*/) {
  return {};
}
template <typename D>
Vec<D> LoadU(D /*d*/, const typename D::Lane* from) {
  Vec<D> v{};
  std::copy_n(from, v.size(), v.begin());
  return v;
}
template <typename D>
void StoreU(Vec<D> v, D /*d*/, typename D::Lane* to) {
  std::copy(v.begin(), v.end(), to);
}
template <typename D>
void StoreInterleaved2(Vec<D> a, Vec<D> b, D /*d*/, float* to) {
  for (size_t i = 0; i < a.size(); ++i) to = std::copy_n(std::array{a[i], b[i]}.begin(), 2, to);
}
template <typename D, typename T>
void StoreInterleaved4(Vec<D> a, Vec<D> b, Vec<D> c, Vec<D> e, D /*d*/, T* to) {
  for (size_t i = 0; i < a.size(); ++i)
    to = std::copy_n(std::array{a[i], b[i], c[i], e[i]}.begin(), 4, to);
}
template <typename D, typename T>
void StoreInterleaved3(Vec<D> a, Vec<D> b, Vec<D> c, D /*d*/, T* to) {
  for (size_t i = 0; i < a.size(); ++i)
    to = std::copy_n(std::array{a[i], b[i], c[i]}.begin(), 3, to);
}
template <typename D>
void LoadInterleaved2(D /*d*/, const float* from, Vec<D>& a, Vec<D>& b) {
  for (size_t i = 0; i < a.size(); ++i) {
    for (Vec<D>* v : {&a, &b}) (*v)[i] = *from++;
  }
}
template <typename D>
void LoadInterleaved3(D /*d*/, const float* from, Vec<D>& a, Vec<D>& b, Vec<D>& c) {
  for (size_t i = 0; i < a.size(); ++i) {
    for (Vec<D>* v : {&a, &b, &c}) (*v)[i] = *from++;
  }
}

using Four = std::array<float, 4>;
inline Four InterleaveLower(CappedTag<float, 4> /*d*/, Four a, Four b) {
  return {a[0], b[0], a[1], b[1]};
}
inline Four InterleaveUpper(CappedTag<float, 4> /*d*/, Four a, Four b) {
  return {a[2], b[2], a[3], b[3]};
}

template <typename V>
auto GetLane(V v) {
  return v[0];
}
template <typename D>
Vec<D> SumOfLanes(D d, Vec<D> v) {
  return Set(d, std::accumulate(v.begin(), v.end(), typename D::Lane{0}));
}
template <typename D>
Vec<D> MaxOfLanes(D d, Vec<D> v) {
  return Set(d, *std::max_element(v.begin(), v.end()));
}
template <typename D, typename Mask>
size_t CountTrue(D /*d*/, Mask mask) {
  return std::count(mask.begin(), mask.end(), true);
}
template <typename D, typename Mask>
void StoreMaskBits(D /*d*/, Mask mask, uint8_t* bits) {
  std::fill_n(bits, (mask.size() + 7) / 8, 0);
  for (size_t i = 0; i < mask.size(); ++i) bits[i / 8] |= (mask[i] ? 1 : 0) << i % 8;
}

}  // namespace hwy::wide

#endif  // OPREG_TESTS_BACKENDS_WIDE_HWY_HIGHWAY_H_
