#include "base/float_mode.h"

#if defined(__x86_64__)
#include <xmmintrin.h>
#else
#include <cfenv>
#endif

namespace opreg {
namespace {

#if defined(__x86_64__)
constexpr uint64_t kOurMode = _MM_MASK_MASK | _MM_FLUSH_ZERO_ON | 0x40;  // And denormals-are-zero.
uint64_t GetMode() { return _mm_getcsr(); }
void SetMode(uint64_t mode) { _mm_setcsr(static_cast<unsigned>(mode)); }
#else
// Standard C++ reaches only the rounding.
constexpr uint64_t kOurMode = FE_TONEAREST;
uint64_t GetMode() { return std::fegetround(); }
void SetMode(uint64_t mode) { std::fesetround(static_cast<int>(mode)); }
#endif

}  // namespace

ScopedFloatMode::ScopedFloatMode() : saved_(GetMode()) { SetMode(kOurMode); }

ScopedFloatMode::~ScopedFloatMode() { SetMode(saved_); }

}  // namespace opreg
