#include "cli/inputs/image.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "cli/inputs/resize.h"
#include "opreg/error.h"

namespace opreg::cli {
namespace {

constexpr int64_t kMaxPixels = int64_t{1} << 28;

using Color = std::array<double, kRgb>;
constexpr Color kImageNetMean = {0.485, 0.456, 0.406};
constexpr Color kImageNetDeviation = {0.229, 0.224, 0.225};

template <typename T>
double Grey(const T* rgb) {
  return 0.299 * rgb[0] + 0.587 * rgb[1] + 0.114 * rgb[2];  // Rec. 601, as OpenCV and Pillow do it.
}

// Cameras store a picture as the sensor saw it, and say in an Exif tag how to turn it: 1 to 8.
int64_t ExifOrientation(std::string_view file) {
  const auto number = [](std::string_view bytes, size_t at, size_t width, bool big_endian) {
    int64_t value = 0;  // Also beyond the end.
    for (size_t i = 0; i < width && at + width <= bytes.size(); ++i) {
      value = value << 8 | static_cast<uint8_t>(bytes[at + (big_endian ? i : width - 1 - i)]);
    }
    return value;
  };
  constexpr std::string_view kExif("Exif\0\0", 6);
  constexpr int64_t kOrientationTag = 0x112;
  for (size_t at = 2; at + 4 < file.size() && file[at] == '\xff';
       at += 2 + number(file, at + 2, 2, true)) {
    if (!file.substr(at + 4).starts_with(kExif)) continue;
    const std::string_view tiff = file.substr(at + 4 + kExif.size());
    const bool big_endian = tiff.starts_with("MM");
    const int64_t directory = number(tiff, 4, 4, big_endian);
    for (int64_t i = 0; i < number(tiff, directory, 2, big_endian); ++i) {
      const int64_t entry = directory + 2 + 12 * i;
      if (number(tiff, entry, 2, big_endian) == kOrientationTag) {
        return number(tiff, entry + 8, 2, big_endian);
      }
    }
    break;
  }
  return 1;
}

struct Layout {
  ImageSize size;
  int64_t channels;
  bool channels_last;
};

Layout LayoutOf(const Shape& shape) {
  const auto is_channels = [](int64_t extent) { return extent == 1 || extent == kRgb; };
  if ((shape.rank() == 3 || shape.rank() == 4) && shape.size() > 0) {
    const Shape item = shape.Slice(shape.rank() - 3, shape.rank());
    if (is_channels(item[0])) return {{item[1], item[2]}, item[0], false};
    if (is_channels(item[2])) return {{item[0], item[1]}, item[2], true};
  }
  Fail("a picture needs an input in NCHW, NHWC, CHW or HWC with 1 or 3 channels, but its shape is ",
       shape);
}

// In the order of the model's channels.
Color PerChannel(const char* option, const std::vector<double>& given, Color usual,
                 int64_t channels, bool bgr) {
  if (given.size() == 1) return {given[0], given[0], given[0]};
  if (!given.empty()) {
    Require(std::ssize(given) == channels, option, " has ", given.size(),
            " values, but needs one, or one for each of the model's channels: ", channels);
    return {given[0], given[1], given[2]};
  }
  if (channels == 1) return {Grey(usual.data())};
  if (bgr) std::swap(usual[0], usual[2]);
  return usual;
}

}  // namespace

ImageSize PictureSizeOf(const Shape& shape) { return LayoutOf(shape).size; }

Image::Image(std::string_view file) {
  const Bitmap stored = DecodePicture(file, kRgb);
  const auto [height, width] = stored.size;
  const int64_t turn = ExifOrientation(file);
  const bool transposed = turn >= 5 && turn <= 8;
  const bool from_right = turn == 2 || turn == 3 || turn == 7 || turn == 8;
  const bool from_bottom = turn == 3 || turn == 4 || turn == 6 || turn == 7;
  bitmap_.size = transposed ? ImageSize{width, height} : stored.size;
  bitmap_.pixels.resize(stored.pixels.size());
  for (int64_t row = 0; row < height; ++row) {
    for (int64_t column = 0; column < width; ++column) {
      const int64_t y = from_bottom ? height - 1 - row : row;
      const int64_t x = from_right ? width - 1 - column : column;
      std::copy_n(&stored.pixels[(row * width + column) * kRgb], kRgb,
                  &bitmap_.pixels[(transposed ? x * height + y : y * width + x) * kRgb]);
    }
  }
}

Box Image::Region(ImageSize target, const ImageOptions& options) const {
  const auto height = static_cast<double>(size().height);
  const auto width = static_cast<double>(size().width);
  if (!options.crop) return {0, 0, width, height};
  const double aspect = static_cast<double>(target.width) / static_cast<double>(target.height);
  const double kept = std::min(height, width / aspect) * *options.crop;
  const double rows = std::clamp(std::round(kept), 1.0, height);
  const double columns = std::clamp(std::round(kept * aspect), 1.0, width);
  const double left = std::floor((width - columns) / 2);
  const double top = std::floor((height - rows) / 2);
  return {left, top, left + columns, top + rows};
}

Bitmap Image::Cropped(const Box& region) const {
  const auto [left, top, right, bottom] = region;
  Bitmap part{{std::llround(bottom - top), std::llround(right - left)}};
  for (int64_t row = std::llround(top); row < std::llround(bottom); ++row) {
    const uint8_t* first = &bitmap_.pixels[(row * size().width + std::llround(left)) * kRgb];
    part.pixels.insert(part.pixels.end(), first, first + part.size.width * kRgb);
  }
  return part;
}

std::vector<float> Image::ToTensor(const Shape& shape, const ImageOptions& options) const {
  const auto [size, channels, channels_last] = LayoutOf(shape);
  const double scale = options.scale.value_or(options.raw ? 1 : 1 / 255.0);
  const Color mean = PerChannel("--mean", options.mean, options.raw ? Color{} : kImageNetMean,
                                channels, options.bgr);
  const Color deviation =
      PerChannel("--std", options.deviation, options.raw ? Color{1, 1, 1} : kImageNetDeviation,
                 channels, options.bgr);

  const int64_t area = size.height * size.width;
  Require(area <= kMaxPixels, "the input has ", area, " pixels; the limit is ", kMaxPixels);
  const Bitmap resized =
      options.crop ? Resize(Cropped(Region(size, options)), size) : Resize(bitmap_, size);
  std::vector<float> tensor(shape.size());
  for (int64_t c = 0; c < channels; ++c) {
    Require(deviation[c] != 0, "--std must not be 0");
    for (int64_t i = 0; i < area; ++i) {
      const uint8_t* rgb = &resized.pixels[i * kRgb];
      const double pixel = channels == 1 ? std::round(Grey(rgb)) : rgb[options.bgr ? 2 - c : c];
      tensor[channels_last ? i * channels + c : c * area + i] =
          static_cast<float>((pixel * scale - mean[c]) / deviation[c]);
    }
  }
  for (int64_t at = area * channels; at < shape.size(); at += area * channels) {
    std::copy_n(tensor.begin(), area * channels, tensor.begin() + at);
  }
  return tensor;
}

}  // namespace opreg::cli
