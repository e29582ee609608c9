#include "backends/cpu/kernels/multiplier.h"

#include <algorithm>

#include "backends/cpu/simd/lines.h"
#include "backends/cpu/simd/routines.h"
#include "base/integers.h"

namespace opreg::cpu {
namespace {

template <typename T>
constexpr int64_t kWordsOf = std::is_same_v<T, double> ? 2 : 1;

// A long panel is taken in slabs that stay in the cache for all rows.
template <typename T>
void MultiplyInSlabs(const GemmRoutines& simd, const ops::PanelProduct<T>& p) {
  constexpr int64_t kWords = kWordsOf<T>;
  int64_t row_offsets[ops::kMostPanelRows];
  for (int64_t row = 0; row < p.rows; ++row) row_offsets[row] = row * p.a_stride * kWords;
  const int64_t width = RoundUp(p.columns * kWords, simd.lanes);
  const auto* panel = reinterpret_cast<const float*>(p.panel);
  auto* c = reinterpret_cast<float*>(p.c);
  for (int64_t k = 0; k < p.depth; k += ops::kSlabDepth) {
    const int64_t length = std::min(ops::kSlabDepth, p.depth - k);
    const int64_t run = k * kWords;
    simd.multiply({.rows = p.rows,
                   .columns = p.columns * kWords,
                   .a = reinterpret_cast<const float*>(p.a),
                   .row_offsets = row_offsets,
                   .run_offsets = &run,
                   .runs = 1,
                   .run_length = length * kWords,
                   .b = panel + k * width,
                   .panel_stride = 0,
                   .bias = nullptr,
                   .addend = k == 0 && !p.adds ? nullptr : c,
                   .late_bias = nullptr,
                   .activation = {},
                   .c = c,
                   .c_stride = p.c_stride * kWords,
                   .next_b = panel + (k + length) * width});
  }
}

}  // namespace

template <typename T>
ops::Multiplier<T> TunedMultiplier() {
  const GemmRoutines* simd = kWordsOf<T> == 1 ? &ChooseGemmRoutines() : ChooseDoubleGemmRoutines();
  if (simd == nullptr) return ops::PortableMultiplier<T>();
  const LineRoutines<T>& lines = ChooseLineRoutines<T>();
  return {simd->panel_width / kWordsOf<T>, simd->lanes / kWordsOf<T>,
          [simd](const ops::PanelProduct<T>& product) { MultiplyInSlabs(*simd, product); },
          lines.dot, lines.transpose};
}

template ops::Multiplier<float> TunedMultiplier();
template ops::Multiplier<double> TunedMultiplier();

}  // namespace opreg::cpu
