// libjpeg and libpng, as in OpenCV, so the pixels are the same. stb has BMP, and is compiled here
// so that a failed assertion is an error and not an abort.
#include "image/codecs.h"

#include <algorithm>
#include <climits>
#include <cstdio>
#include <cstdlib>
#include <memory>

#include "base/text.h"

#define STB_IMAGE_IMPLEMENTATION
#define STB_IMAGE_STATIC
#define STBI_ONLY_BMP
#define STBI_NO_LINEAR
#define STBI_NO_STDIO
#define STBI_ASSERT(condition) ::opreg::Require(condition, "it is damaged")
#include <jpeglib.h>
#include <png.h>
#include <stb_image.h>
// After jpeglib.h, on whose version the numbers of the messages depend.
#include <jerror.h>

namespace opreg {
namespace {

constexpr int kCmyk = 4;

bool IsJpeg(std::string_view file) { return file.starts_with("\xff\xd8"); }

bool IsPng(std::string_view file) { return file.starts_with("\x89PNG"); }

// Its rows are added as they are decoded, so a short file cannot claim much memory.
Bitmap ReserveBitmap(int64_t height, int64_t width, int channels) {
  Require(height * width * kRgb <= INT_MAX, "it is too large: ", height, " x ", width);  // As stb.
  Bitmap bitmap{{height, width}};
  bitmap.pixels.reserve(height * width * channels);
  return bitmap;
}

uint8_t* AppendRow(Bitmap& bitmap, int channels) {
  const size_t start = bitmap.pixels.size();
  bitmap.pixels.resize(start + bitmap.size.width * channels);
  return bitmap.pixels.data() + start;
}

uint8_t GreyOf(const uint8_t* rgb) {  // By ITU-R BT.601.
  return (299 * rgb[0] + 587 * rgb[1] + 114 * rgb[2] + 500) / 1000;
}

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

Bitmap DecodeJpeg(std::string_view file, int channels) {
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

  Bitmap bitmap = ReserveBitmap(decoder.image_height, decoder.image_width, channels);
  const bool is_cmyk = decoder.num_components == kCmyk;
  decoder.out_color_space = is_cmyk ? JCS_CMYK : channels == kRgb ? JCS_RGB : JCS_GRAYSCALE;
  jpeg_start_decompress(&decoder);
  std::vector<uint8_t> inks(is_cmyk ? bitmap.size.width * kCmyk : 0);
  while (decoder.output_scanline < decoder.output_height) {
    uint8_t* row = AppendRow(bitmap, channels);
    uint8_t* decoded = is_cmyk ? inks.data() : row;
    jpeg_read_scanlines(&decoder, &decoded, 1);
    for (size_t i = 0; i < inks.size(); i += kCmyk, row += channels) {
      uint8_t* pixel = &inks[i];  // Files hold 255 for no ink.
      for (int c = 0; c < kRgb; ++c) pixel[c] = (pixel[c] * pixel[3] + 127) / 255;
      if (channels == 1) pixel[0] = GreyOf(pixel);
      std::copy_n(pixel, channels, row);
    }
  }
  return bitmap;
}

// Thread-compatible.
struct PngReader {
  explicit PngReader(std::string_view file) : rest(file) {}
  PngReader(const PngReader&) = delete;
  PngReader& operator=(const PngReader&) = delete;
  ~PngReader() { png_destroy_read_struct(&png, &info, nullptr); }

  static void Throw(png_structp /*png*/, const char* message) { Fail(message); }
  static void Ignore(png_structp /*png*/, const char* /*warning*/) {}
  static void Read(png_structp png, uint8_t* bytes, size_t count) {
    std::string_view& rest = *static_cast<std::string_view*>(png_get_io_ptr(png));
    Require(count <= rest.size(), "it is truncated");
    rest.remove_prefix(rest.copy(reinterpret_cast<char*>(bytes), count));
  }

  std::string_view rest;
  png_structp png = png_create_read_struct(PNG_LIBPNG_VER_STRING, nullptr, Throw, Ignore);
  png_infop info = png_create_info_struct(png);
};

Bitmap DecodePng(std::string_view file, int channels) {
  PngReader reader(file);
  if (reader.info == nullptr) throw std::bad_alloc();
  png_structp png = reader.png;
  png_set_read_fn(png, &reader.rest, PngReader::Read);
  png_read_info(png, reader.info);
  Bitmap bitmap = ReserveBitmap(png_get_image_height(png, reader.info),
                                png_get_image_width(png, reader.info), channels);
  png_set_expand(png);
  png_set_strip_16(png);
  png_set_strip_alpha(png);
  if (channels == kRgb) {
    png_set_gray_to_rgb(png);
  } else {
    png_set_rgb_to_gray(png, PNG_ERROR_ACTION_NONE, 0.299, 0.587);
  }
  const int passes = png_set_interlace_handling(png);
  png_read_update_info(png, reader.info);
  const size_t row_bytes = bitmap.size.width * channels;
  Require(png_get_rowbytes(png, reader.info) == row_bytes, "its kind of pixel is not supported");
  for (int pass = 0; pass < passes; ++pass) {
    for (int64_t y = 0; y < bitmap.size.height; ++y) {
      if (pass == 0) AppendRow(bitmap, channels);
      png_read_row(png, &bitmap.pixels[y * row_bytes], nullptr);
    }
  }
  png_read_end(png, nullptr);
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

Bitmap DecodeBmp(std::string_view file, int channels) {
  const stbi_io_callbacks callbacks = {StbSource::Read, StbSource::Skip, StbSource::IsAtEnd};
  StbSource header{file};
  int width = 0;
  int height = 0;
  // stb would fill whatever size the header claims. Each pixel takes at least a bit.
  if (stbi_info_from_callbacks(&callbacks, &header, &width, &height, nullptr) != 0) {
    Require(std::abs(int64_t{width} * height) <= 8 * std::ssize(file), "it is truncated");
  }
  StbSource source{file};
  const std::unique_ptr<uint8_t, decltype(&stbi_image_free)> pixels(
      stbi_load_from_callbacks(&callbacks, &source, &width, &height, nullptr, kRgb),
      stbi_image_free);
  Require(!source.is_truncated, "it is truncated");
  if (!pixels) Fail(stbi_failure_reason() != nullptr ? stbi_failure_reason() : "it is damaged");
  Require(width > 0 && height > 0, "it has no pixels");
  const int64_t count = int64_t{height} * width;
  for (int64_t i = 0; channels == 1 && i < count; ++i)
    pixels.get()[i] = GreyOf(pixels.get() + kRgb * i);
  return {{height, width}, {pixels.get(), pixels.get() + count * channels}};
}

}  // namespace

bool IsPicture(std::string_view file) {
  return IsJpeg(file) || IsPng(file) || file.starts_with("BM");
}

Bitmap DecodePicture(std::string_view file, int channels) {
  return WithContext(
      [] { return "the picture cannot be decoded"; },
      [&] {
        Require(IsPicture(file), "it is no JPEG, PNG or BMP file");
        return (IsJpeg(file) ? DecodeJpeg : IsPng(file) ? DecodePng : DecodeBmp)(file, channels);
      });
}

}  // namespace opreg
