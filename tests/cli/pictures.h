#ifndef OPREG_TESTS_CLI_PICTURES_H_
#define OPREG_TESTS_CLI_PICTURES_H_

#include <stb_image_write.h>

#include <cstdint>
#include <string>
#include <vector>

namespace opreg::test {

enum Format { kPng, kBmp, kJpeg };

inline std::string Picture(int height, int width, const std::vector<uint8_t>& rgb,
                           Format format = kPng) {
  std::string file;
  const auto append = [](void* to, void* data, int size) {
    static_cast<std::string*>(to)->append(static_cast<const char*>(data), size);
  };
  if (format == kPng) stbi_write_png_to_func(append, &file, width, height, 3, rgb.data(), 0);
  if (format == kBmp) stbi_write_bmp_to_func(append, &file, width, height, 3, rgb.data());
  if (format == kJpeg) stbi_write_jpg_to_func(append, &file, width, height, 3, rgb.data(), 100);
  return file;
}

}  // namespace opreg::test

#endif  // OPREG_TESTS_CLI_PICTURES_H_
