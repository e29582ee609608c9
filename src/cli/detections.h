// Reads a detector's boxes from its outputs.
#ifndef OPREG_CLI_DETECTIONS_H_
#define OPREG_CLI_DETECTIONS_H_

#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "cli/heads.h"

namespace opreg::cli {

struct Detection {
  std::optional<int64_t> id;  // Of its class, if the model has classes.
  double score;
  std::array<double, 4> box;  // Left, top, right and bottom, in the model's own units.
  std::optional<std::string> label = {};
};
using Detections = std::vector<std::vector<Detection>>;  // For each item of the batch, best first.

struct Output {
  Value value;  // Without elements.
  Head head;
  std::vector<double> numbers;
};

// If `boxes`, which is one of `outputs`, holds boxes: as rows with ids and scores, or beside two
// outputs that hold those. Padding and suppressed rows are left out.
std::optional<Detections> FindDetections(const Output& boxes, std::span<const Output> outputs);

}  // namespace opreg::cli

#endif  // OPREG_CLI_DETECTIONS_H_
