#ifndef OPREG_CLI_PEAK_H_
#define OPREG_CLI_PEAK_H_

#include <string>

#include "cli/display.h"

namespace opreg::cli {

// How fast the CPU multiplies and adds float32 that is in registers.
struct Peak {
  std::string instruction_set;  // The one that the tuned kernels use.
  double flops_per_second = 0;
};

Peak MeasurePeak(int threads, const Progress& progress);

}  // namespace opreg::cli

#endif  // OPREG_CLI_PEAK_H_
