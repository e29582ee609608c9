// Runs the float model on samples, and records what each channel around its layers holds.
#ifndef OPREG_QUANTIZE_CALIBRATION_H_
#define OPREG_QUANTIZE_CALIBRATION_H_

#include <map>
#include <vector>

#include "quantize/layers.h"
#include "quantize/samples.h"

namespace opreg::quantize {

struct Statistics {
  std::vector<float> peaks;         // The largest magnitudes,
  std::vector<float> second_peaks;  // and what they would be without the sample that has each.
  std::vector<double> means;
  int64_t samples = 0;
  int64_t pixels = 0;  // The elements of one channel in the first sample.
  bool has_negative = false;
};
using Calibration = std::map<Channels, Statistics>;

// For the data and the addend of each layer, and the output of each convolution. Throws Error if
// one is not finite.
Calibration Calibrate(const Network& network, const std::vector<Layer>& layers,
                      const Samples& samples, const QuantizeOptions& options);

}  // namespace opreg::quantize

#endif  // OPREG_QUANTIZE_CALIBRATION_H_
