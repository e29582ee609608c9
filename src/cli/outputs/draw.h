// Draws a detector's boxes into the user's picture.
#ifndef OPREG_CLI_OUTPUTS_DRAW_H_
#define OPREG_CLI_OUTPUTS_DRAW_H_

#include <span>

#include "cli/outputs/detections.h"

namespace opreg::cli {

// Each `picture_box` with its label and score. The first ends up on top.
Bitmap DrawDetections(Bitmap picture, std::span<const Detection> detections);

}  // namespace opreg::cli

#endif  // OPREG_CLI_OUTPUTS_DRAW_H_
