// opreg quantize: reads samples from files, and writes a model in int8.
#ifndef OPREG_CLI_QUANTIZE_H_
#define OPREG_CLI_QUANTIZE_H_

#include <string>

#include "cli/inputs/calibration_samples.h"
#include "opreg/quantize.h"

namespace opreg::cli {

struct QuantizeCommand : SampleOptions {
  std::string prefix;
  double tolerance = QuantizeOptions().tolerance;
  Names keep_float;
};

struct Quantization {
  ModelFiles files;
  Names skipped;  // Why, for each file of a folder that could not be read.
  QuantizeReport report;
};

Quantization Quantize(const QuantizeCommand& command);  // Throws Error.
std::string ToText(const Quantization& quantization);

}  // namespace opreg::cli

#endif  // OPREG_CLI_QUANTIZE_H_
