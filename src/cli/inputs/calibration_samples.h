// Turns the files and folders that `opreg quantize` is given into the inputs of requests.
#ifndef OPREG_CLI_INPUTS_CALIBRATION_SAMPLES_H_
#define OPREG_CLI_INPUTS_CALIBRATION_SAMPLES_H_

#include <string_view>
#include <vector>

#include "cli/inputs/inputs.h"
#include "opreg/function_ref.h"

namespace opreg::cli {

struct SampleOptions {
  ModelOptions model;
  Names samples;  // Each "[NAME=]PATH". Request i has the i-th file of each name.
  ImageOptions image;
  int64_t limit = 200;  // Of requests.
};

// Thread-compatible.
struct CalibrationSamples {
  std::vector<std::vector<Value>> samples;  // Constants, with the names of inputs.
  Names names;                              // For each: its first file.
  Names skipped;                            // Why, for each file of a folder that is unreadable.
};

// Throws Error, also if a file that is named by itself cannot be read, or if none can.
CalibrationSamples ReadCalibrationSamples(
    const ModelFiles& files, const SampleOptions& options,
    FunctionRef<void(std::string_view, int64_t, int64_t)> progress);

}  // namespace opreg::cli

#endif  // OPREG_CLI_INPUTS_CALIBRATION_SAMPLES_H_
