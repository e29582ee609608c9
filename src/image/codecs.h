// Decodes the files of pictures. The command line has these functions linked in. The library has no
// codecs, and finds them in the plug-in libopreg_image.so.
#ifndef OPREG_IMAGE_CODECS_H_
#define OPREG_IMAGE_CODECS_H_

#include <cstdint>
#include <functional>
#include <string_view>
#include <vector>

#include "opreg/transaction.h"

namespace opreg {

inline constexpr int kRgb = 3;

struct ImageSize {
  int64_t height;
  int64_t width;
};

// Rows of pixels, from the top. Thread-compatible.
struct Bitmap {
  ImageSize size = {};
  std::vector<uint8_t> pixels = {};
};

bool IsPicture(std::string_view file);  // JPEG, PNG or BMP.

// As it is stored, without an alpha channel. `channels` is kRgb, or 1 for grey. Throws Error if the
// file is damaged or truncated.
Bitmap DecodePicture(std::string_view file, int channels);

using PictureDecoder = std::function<decltype(DecodePicture)>;
inline constexpr TableKey<PictureDecoder> kPictureDecoders{"PictureDecoder"};
inline constexpr std::string_view kPictureDecoderName = "picture";

}  // namespace opreg

#endif  // OPREG_IMAGE_CODECS_H_
