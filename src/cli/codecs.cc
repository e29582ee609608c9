// libjpeg decodes JPEG, since a damaged one makes stb read out of bounds. stb has the other two
// formats, and is compiled here so that a failed assertion is an error and not an abort.
#include "cli/codecs.h"

#include <algorithm>
#include <climits>
#include <cstdio>
#include <cstdlib>
#include <memory>

#include "base/text.h"

#define STB_IMAGE_IMPLEMENTATION
#define STB_IMAGE_STATIC
#define STBI_ONLY_BMP
#define STBI_ONLY_PNG
#define STBI_NO_LINEAR
#define STBI_NO_STDIO
#define STBI_ASSERT(condition) ::opreg::Require(condition, "it is damaged")
#include <jerror.h>
#include <jpeglib.h>
#include <stb_image.h>

namespace opreg::cli {
namespace {

constexpr int kCmyk = 4;

bool IsJpeg(std::string_view file) { return file.starts_with("\xff\xd8"); }

[[noreturn]] void ThrowJpegError(j_common_ptr decoder) {
  char message[JMSG_LENGTH_MAX];
  decoder->err->format_message(decoder, message);
  Fail(static_cast<const char*>(message));
}

// After these, libjpeg would make pixels up. Its other warnings are about harmless oddities.
void ThrowIfPixelsAreLost(j_common_ptr decoder, int /*level*/) {
  const int code = decoder->err->msg_code;
  if (code == JWRN_HIT_MARKER || code == JWRN_HUFF_BAD_CODE || code == JWRN_MUST_RESYNC) {
    ThrowJpegError(decoder);
  }
}

Bitmap DecodeJpeg(std::string_view file) {
  jpeg_error_mgr errors{};
  jpeg_decompress_struct decoder{};
  decoder.err = jpeg_std_error(&errors);
  errors.error_exit = ThrowJpegError;
  errors.emit_message = ThrowIfPixelsAreLost;
  const std::unique_ptr<jpeg_decompress_struct, decltype(&jpeg_destroy_decompress)> cleanup(
      &decoder, jpeg_destroy_decompress);
  jpeg_create_decompress(&decoder);
  jpeg_mem_src(&decoder, reinterpret_cast<const uint8_t*>(file.data()), file.size());
  jpeg_read_header(&decoder, TRUE);

  const auto [height, width] = ImageSize{decoder.image_height, decoder.image_width};
  Require(height * width * kRgb <= INT_MAX, "it is too large: ", height, " x ", width);  // As stb.
  const bool is_cmyk = decoder.num_components == kCmyk;
  decoder.out_color_space = is_cmyk ? JCS_CMYK : JCS_RGB;
  jpeg_start_decompress(&decoder);

  Bitmap bitmap{{height, width}};
  bitmap.pixels.reserve(height * width * kRgb);
  std::vector<uint8_t> row(width * decoder.output_components);
  while (decoder.output_scanline < decoder.output_height) {
    uint8_t* pixel = row.data();
    jpeg_read_scanlines(&decoder, &pixel, 1);
    for (int64_t x = 0; x < width; ++x, pixel += decoder.output_components) {
      const int light = is_cmyk ? pixel[3] : 255;  // Files hold 255 for no ink.
      for (int c = 0; c < kRgb; ++c) bitmap.pixels.push_back((pixel[c] * light + 127) / 255);
    }
  }
  return bitmap;
}

// From memory, stb would take zeros for whatever a file lacks.
struct StbSource {
  static int Read(void* self, char* bytes, int most) {
    auto& source = *static_cast<StbSource*>(self);
    const auto count = static_cast<int>(source.rest.copy(bytes, most));
    source.rest.remove_prefix(count);
    source.is_truncated |= count == 0 && most > 0;
    return count;
  }
  static void Skip(void* self, int count) {
    std::string_view& rest = static_cast<StbSource*>(self)->rest;
    rest.remove_prefix(std::min<size_t>(count, rest.size()));
  }
  static int IsAtEnd(void* self) { return static_cast<StbSource*>(self)->rest.empty() ? 1 : 0; }

  std::string_view rest;
  bool is_truncated = false;
};

Bitmap DecodeWithStb(std::string_view file) {
  const stbi_io_callbacks callbacks = {StbSource::Read, StbSource::Skip, StbSource::IsAtEnd};
  StbSource source{file};
  int width = 0;
  int height = 0;
  const std::unique_ptr<uint8_t, decltype(&stbi_image_free)> pixels(
      stbi_load_from_callbacks(&callbacks, &source, &width, &height, nullptr, kRgb),
      stbi_image_free);
  Require(!source.is_truncated, "it is truncated");
  if (!pixels) Fail(stbi_failure_reason() != nullptr ? stbi_failure_reason() : "it is damaged");
  Require(width > 0 && height > 0, "it has no pixels");
  return {{height, width}, {pixels.get(), pixels.get() + int64_t{height} * width * kRgb}};
}

}  // namespace

bool IsPicture(std::string_view file) {
  return IsJpeg(file) || file.starts_with("\x89PNG") || file.starts_with("BM");
}

Bitmap DecodePicture(std::string_view file) {
  return WithContext([] { return "the picture cannot be decoded"; },
                     [&] { return IsJpeg(file) ? DecodeJpeg(file) : DecodeWithStb(file); });
}

}  // namespace opreg::cli
