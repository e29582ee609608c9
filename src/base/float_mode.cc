#include "base/float_mode.h"

#if defined(__x86_64__)
#include <xmmintrin.h>
#elif !defined(__aarch64__)
#include <cfenv>
#endif

namespace opreg {
namespace {

#if defined(__x86_64__)
constexpr uint64_t kOurMode = _MM_MASK_MASK | _MM_FLUSH_ZERO_ON | 0x40;  // And denormals-are-zero.
uint64_t GetMode() { return _mm_getcsr(); }
void SetMode(uint64_t mode) { _mm_setcsr(static_cast<unsigned>(mode)); }
#elif defined(__aarch64__)
// The control register FPCR is the lower half, and the flags of FPSR are the upper. Only FZ is set,
// which flushes operands and results. So NaNs keep their payloads (DN), and float16 is IEEE's (AHP)
// and keeps its subnormals (FZ16), as on x86-64.
constexpr uint64_t kOurMode = 1 << 24;

uint64_t GetMode() {
  uint64_t control = 0;
  uint64_t flags = 0;
  asm volatile("mrs %0, fpcr\n\tmrs %1, fpsr" : "=r"(control), "=r"(flags) : : "memory");
  return flags << 32 | control;
}

// A write may drain the pipeline, and scopes nest, so only what differs is written.
void SetMode(uint64_t mode) {
  const uint64_t changes = mode ^ GetMode();
  if (changes << 32 != 0) asm volatile("msr fpcr, %0" : : "r"(mode & UINT32_MAX) : "memory");
  if (changes >> 32 != 0) asm volatile("msr fpsr, %0" : : "r"(mode >> 32) : "memory");
}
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
