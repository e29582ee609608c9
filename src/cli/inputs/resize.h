#ifndef OPREG_CLI_INPUTS_RESIZE_H_
#define OPREG_CLI_INPUTS_RESIZE_H_

#include "image/codecs.h"

namespace opreg::cli {

// Resizes with the antialiased bilinear filter that models are trained with. Pixels beyond an edge
// repeat it, and the same size gives a copy. No side may be 0.
Bitmap Resize(const Bitmap& source, ImageSize size);

}  // namespace opreg::cli

#endif  // OPREG_CLI_INPUTS_RESIZE_H_
