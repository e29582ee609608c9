// Decodes the files of pictures.
#ifndef OPREG_CLI_CODECS_H_
#define OPREG_CLI_CODECS_H_

#include <cstdint>
#include <string_view>
#include <vector>

namespace opreg::cli {

inline constexpr int kRgb = 3;

struct ImageSize {
  int64_t height;
  int64_t width;
};

// Rows of RGB pixels, from the top. Thread-compatible.
struct Bitmap {
  ImageSize size = {};
  std::vector<uint8_t> pixels = {};
};

bool IsPicture(std::string_view file);  // JPEG, PNG or BMP.

// As it is stored, without an alpha channel. Throws Error if the file is damaged or truncated.
Bitmap DecodePicture(std::string_view file);

}  // namespace opreg::cli

#endif  // OPREG_CLI_CODECS_H_
