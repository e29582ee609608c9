// opreg quantize: reads samples from files, and writes a model in int8.
#ifndef OPREG_CLI_QUANTIZE_H_
#define OPREG_CLI_QUANTIZE_H_

#include <string>

#include "cli/inputs.h"
#include "opreg/quantize.h"

namespace opreg::cli {

struct QuantizeCommand {
  ModelOptions model;
  Names samples;  // Files and folders.
  ImageOptions image;
  std::string prefix;
  int64_t limit = 200;  // Of files.
  double tolerance = QuantizeOptions().tolerance;
};

struct Quantization {
  ModelFiles files;
  int64_t samples = 0;
  QuantizeReport report;
};

Quantization Quantize(const QuantizeCommand& command);  // Throws Error.
std::string ToText(const Quantization& quantization);

}  // namespace opreg::cli

#endif  // OPREG_CLI_QUANTIZE_H_
