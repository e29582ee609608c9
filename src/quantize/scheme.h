// Decides which values are 8-bit, and what their integers stand for.
//
// MXNet's format has one range for a whole tensor, in which a weak channel gets few levels. So each
// channel is multiplied by a factor first: the layer that computes it takes that into its scales,
// and those that read it divide their weights by it. This is known as equalisation, or smoothing.
#ifndef OPREG_QUANTIZE_SCHEME_H_
#define OPREG_QUANTIZE_SCHEME_H_

#include <map>
#include <vector>

#include "quantize/calibration.h"

namespace opreg::quantize {

struct Encoding {
  float bound = 0;  // The integers cover 0, or -bound if they are signed, to bound.
  bool is_signed = false;
  std::vector<float> factors = {};  // For each channel, at least 1.
};

// Where channels are equalised.
enum class Equalize {
  kWhereFree,   // In values that only int8 layers compute and read.
  kEverywhere,  // Also beside float nodes, which takes a multiplication at run time.
};

struct Scheme {
  std::vector<const Layer*> layers;
  std::vector<bool> has_twin;  // For each node: whether its QuantizedTwinOf takes its place.
  std::map<Channels, Encoding> encodings = {};
};

// `layers` are to be int8, and must outlive the result.
Scheme MakeScheme(const Network& network, const Calibration& calibration,
                  std::vector<const Layer*> layers, Equalize equalize);

}  // namespace opreg::quantize

#endif  // OPREG_QUANTIZE_SCHEME_H_
