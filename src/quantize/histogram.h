#ifndef OPREG_QUANTIZE_HISTOGRAM_H_
#define OPREG_QUANTIZE_HISTOGRAM_H_

#include <cstdint>
#include <span>
#include <vector>

namespace opreg::quantize {

// What 8 bits are to cover: from 0 to `bound`, or from -`bound` if it is signed.
struct Range {
  float bound = 0;
  bool is_signed = false;
};

// The magnitudes that a value takes. The bins are logarithmic, so one pass over the samples is
// enough. Thread-compatible.
class Histogram {
 public:
  void Add(std::span<const float> elements);
  bool is_finite() const;

  // The range with the least squared error, where that of clipping counts `clipping_cost` times as
  // much as that of rounding. Its bound is never above the largest magnitude, and 0 only if that
  // is.
  Range BestRange(double clipping_cost) const;

 private:
  static constexpr int kDroppedBits = 18;  // Of a float32, which leaves 32 bins for each octave.

  std::vector<int64_t> counts_ = std::vector<int64_t>(size_t{1} << (31 - kDroppedBits));
  uint32_t largest_ = 0;  // As bits, which sort as magnitudes do, with NaN last.
  bool has_negative_ = false;
};

}  // namespace opreg::quantize

#endif  // OPREG_QUANTIZE_HISTOGRAM_H_
