#include "cli/outputs/picture_writer.h"

#include <absl/cleanup/cleanup.h>
#include <absl/strings/match.h>

#include <cstdio>  // Before jpeglib.h, which needs it.
#include <cstdlib>

#include "base/text.h"
#include "format/model_files.h"

// clang-format off
#include <jpeglib.h>
#include <png.h>
// clang-format on

namespace opreg::cli {
namespace {

constexpr std::string_view kDrawnMark = "Drawn by opreg";

std::string EncodeJpeg(const Bitmap& rgb) {
  constexpr int kQuality = 92;
  jpeg_error_mgr errors{};
  jpeg_compress_struct encoder{};
  encoder.err = jpeg_std_error(&errors);
  errors.error_exit = [](j_common_ptr failed) {
    char message[JMSG_LENGTH_MAX];
    failed->err->format_message(failed, message);
    Fail(static_cast<const char*>(message));
  };
  const absl::Cleanup destroy = [&] { jpeg_destroy_compress(&encoder); };
  jpeg_create_compress(&encoder);
  unsigned char* bytes = nullptr;
  unsigned long size = 0;
  jpeg_mem_dest(&encoder, &bytes, &size);
  encoder.image_height = rgb.size.height;
  encoder.image_width = rgb.size.width;
  encoder.input_components = kRgb;
  encoder.in_color_space = JCS_RGB;
  jpeg_set_defaults(&encoder);
  jpeg_set_quality(&encoder, kQuality, TRUE);
  jpeg_start_compress(&encoder, TRUE);
  jpeg_write_marker(&encoder, JPEG_COM, reinterpret_cast<const JOCTET*>(kDrawnMark.data()),
                    kDrawnMark.size());
  for (int64_t y = 0; y < rgb.size.height; ++y) {
    auto* row = const_cast<uint8_t*>(&rgb.pixels[y * rgb.size.width * kRgb]);
    jpeg_write_scanlines(&encoder, &row, 1);
  }
  jpeg_finish_compress(&encoder);
  const absl::Cleanup free_bytes = [&] { std::free(bytes); };
  return {bytes, bytes + size};
}

std::string EncodePng(const Bitmap& rgb) {
  png_structp png = png_create_write_struct(
      PNG_LIBPNG_VER_STRING, nullptr, [](png_structp, const char* error) { Fail(error); }, nullptr);
  png_infop info = png_create_info_struct(png);
  const absl::Cleanup destroy = [&] { png_destroy_write_struct(&png, &info); };
  if (info == nullptr) throw std::bad_alloc();
  std::string file;
  const auto append = [](png_structp to, uint8_t* bytes, size_t count) {
    static_cast<std::string*>(png_get_io_ptr(to))->append(bytes, bytes + count);
  };
  png_set_write_fn(png, &file, append, [](png_structp) {});
  png_set_IHDR(png, info, rgb.size.width, rgb.size.height, 8, PNG_COLOR_TYPE_RGB,
               PNG_INTERLACE_NONE, PNG_COMPRESSION_TYPE_DEFAULT, PNG_FILTER_TYPE_DEFAULT);
  png_text comment{};
  comment.compression = PNG_TEXT_COMPRESSION_NONE;
  comment.key = const_cast<char*>("Comment");
  comment.text = const_cast<char*>(kDrawnMark.data());
  png_set_text(png, info, &comment, 1);
  png_write_info(png, info);
  for (int64_t y = 0; y < rgb.size.height; ++y) {
    png_write_row(png, &rgb.pixels[y * rgb.size.width * kRgb]);
  }
  png_write_end(png, nullptr);
  return file;
}

}  // namespace

void WritePicture(const std::string& path, const Bitmap& rgb) {
  const auto is = [&](const char* extension) { return absl::EndsWithIgnoreCase(path, extension); };
  Require(is(".png") || is(".jpg") || is(".jpeg"), "cannot write ", Quoted(path),
          ": a picture's name must end in .png or .jpg, and a folder's in /");
  const std::string old = ReadStart(path);
  Require(old.empty() || old.find(kDrawnMark) != std::string::npos, Quoted(path),
          " exists and was not drawn by opreg; choose another name, or remove it");
  WriteFile(path, is(".png") ? EncodePng(rgb) : EncodeJpeg(rgb));
}

}  // namespace opreg::cli
