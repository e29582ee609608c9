// Turns a picture into the input of a model.
#ifndef OPREG_CLI_INPUTS_IMAGE_H_
#define OPREG_CLI_INPUTS_IMAGE_H_

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "image/codecs.h"
#include "opreg/shape.h"

namespace opreg::cli {

// An element is (pixel * scale - mean) / deviation.
struct ImageOptions {
  std::optional<double> scale;    // 1 / 255 by default.
  std::vector<double> mean;       // One, or one per channel of the model. ImageNet's by default.
  std::vector<double> deviation;  // Likewise.
  bool raw = false;               // Changes those defaults to 1, 0 and 1.
  bool bgr = false;
  // Cuts the picture to the model's proportions, and keeps this share of each side around the
  // centre. Without it the whole picture is resized.
  std::optional<double> crop;
};

using Box = std::array<double, 4>;  // Left, top, right and bottom.

// The height and width of an input that takes a picture. Throws Error.
ImageSize PictureSizeOf(const Shape& shape);

// Upright RGB pixels. Thread-compatible.
class Image {
 public:
  explicit Image(std::string_view file);  // Throws Error.

  ImageSize size() const { return bitmap_.size; }
  const Bitmap& bitmap() const { return bitmap_; }

  // The elements of a tensor in NCHW, NHWC, CHW or HWC with one or three channels. Each item of a
  // batch gets the same ones. Throws Error for other shapes.
  std::vector<float> ToTensor(const Shape& shape, const ImageOptions& options) const;

  // The part of the picture that an input of this size shows, in whole pixels.
  Box Region(ImageSize target, const ImageOptions& options) const;

 private:
  Bitmap Cropped(const Box& region) const;

  Bitmap bitmap_;
};

}  // namespace opreg::cli

#endif  // OPREG_CLI_INPUTS_IMAGE_H_
