#include "base/float_mode.h"

#include <gtest/gtest.h>

#include <bit>
#include <cfenv>

#if defined(__x86_64__)
#include <xmmintrin.h>
#elif defined(__aarch64__)
#include <fpu_control.h>
#endif

namespace opreg::test {
namespace {

#if defined(__x86_64__) || defined(__aarch64__)

// Each bit of the control register that changes a result, or traps.
#if defined(__x86_64__)
constexpr uint32_t kOddestMode = _MM_ROUND_TOWARD_ZERO | _MM_FLUSH_ZERO_ON;
uint32_t GetControl() { return _mm_getcsr(); }
void SetControl(uint32_t bits) { _mm_setcsr(bits); }
#else
constexpr uint32_t kOddestMode = 0x7c89f00;  // AHP, DN, FZ, RMode, FZ16 and the traps.
uint32_t GetControl() {
  fpu_control_t bits = 0;
  _FPU_GETCW(bits);
  return bits;
}
void SetControl(uint32_t bits) { _FPU_SETCW(bits); }
#endif

class FloatMode : public testing::Test {
 protected:
  void TearDown() override { std::fesetenv(FE_DFL_ENV); }

  // At run time, and before the mode changes again.
  template <typename T>
  static T Times(T a, T b) {
    const volatile T factors[] = {a, b};
    const volatile T product = factors[0] * factors[1];
    return product;
  }
  static uint32_t Bits(float x) { return std::bit_cast<uint32_t>(x); }
  static uint64_t Bits(double x) { return std::bit_cast<uint64_t>(x); }
};

TEST_F(FloatMode, SubnormalOperandsAndResultsAreZero) {
  {
    const ScopedFloatMode mode;
    EXPECT_EQ(Bits(Times(1e-40F, 1e30F)), 0);
    EXPECT_EQ(Bits(Times(-1e-20F, 1e-20F)), Bits(-0.0F));
    EXPECT_EQ(Bits(Times(1e-310, 1e300)), 0);
    EXPECT_EQ(Bits(Times(1e-155, 1e-155)), 0);
  }
  EXPECT_GT(Times(1e-40F, 1e30F), 0);
  EXPECT_GT(Times(1e-155, 1e-155), 0);
}

TEST_F(FloatMode, NoBitOfTheCallersModeAppliesOrIsLost) {
  constexpr uint32_t kMarkedNan = 0x7fc01234;
  const uint32_t usual = GetControl();
  SetControl(kOddestMode);
  const uint32_t odd = GetControl();  // A processor may lack some of the bits.
  {
    const ScopedFloatMode mode;
    EXPECT_EQ(Bits(Times(1 / 3.0F, 5 / 3.0F)), Bits(1 / 3.0F * (5 / 3.0F)));
    EXPECT_EQ(Bits(Times(3e38F, 2.0F)), 0x7f800000);
    EXPECT_EQ(Bits(Times(std::bit_cast<float>(kMarkedNan), 2.0F)), kMarkedNan);
  }
  const uint32_t after = GetControl();
  SetControl(usual);
  EXPECT_EQ(after, odd);
}

TEST_F(FloatMode, NestedScopesKeepTheCallersFlagsAndAddNone) {
  std::feclearexcept(FE_ALL_EXCEPT);
  std::feraiseexcept(FE_DIVBYZERO);
  {
    const ScopedFloatMode outer;
    { const ScopedFloatMode inner; }
    EXPECT_EQ(Bits(Times(1e-20F, 1e-20F)), 0);
    EXPECT_EQ(Bits(Times(3e38F, 2.0F)), 0x7f800000);
  }
  EXPECT_EQ(std::fetestexcept(FE_ALL_EXCEPT), FE_DIVBYZERO);
}

#endif

}  // namespace
}  // namespace opreg::test
