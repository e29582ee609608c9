// Reads a detector's boxes from its outputs.
#ifndef OPREG_CLI_OUTPUTS_DETECTIONS_H_
#define OPREG_CLI_OUTPUTS_DETECTIONS_H_

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "cli/inputs/image.h"
#include "cli/outputs/heads.h"
#include "opreg/tensor.h"

namespace opreg::cli {

struct Detection {
  std::optional<int64_t> id;  // Of its class, if the model has classes.
  double score;
  Box box;                              // In the model's own units.
  int64_t row;                          // Counted through the whole batch.
  std::optional<Box> picture_box = {};  // In the pixels of the user's picture.
  std::optional<std::string> label = {};
};
using Detections = std::vector<std::vector<Detection>>;  // For each item of the batch, best first.

struct Output {
  Value value;  // Without elements.
  Head head;
  std::vector<double> numbers;
};

Output ToOutput(const TensorView& tensor, const Head& head);

// If `boxes`, which is one of `outputs`, holds boxes: as rows with ids and scores, or beside two
// outputs that hold those. Padding and suppressed rows are left out.
std::optional<Detections> FindDetections(const Output& boxes, std::span<const Output> outputs);

// Sets the boxes in `picture`, which became an input of that shape.
void LocateInPicture(std::vector<Detection>& detections, const Image& picture, const Shape& input,
                     const ImageOptions& options);

}  // namespace opreg::cli

#endif  // OPREG_CLI_OUTPUTS_DETECTIONS_H_
