#include "cli/outputs/draw.h"

#include <stb_easy_font.h>

#include <algorithm>
#include <cmath>

#include "cli/display.h"

namespace opreg::cli {
namespace {

using Ink = std::array<uint8_t, kRgb>;

// All are light enough for black letters.
constexpr Ink kClassInks[] = {{0, 230, 118},  {255, 214, 0},   {64, 196, 255}, {255, 128, 171},
                              {255, 145, 0},  {179, 136, 255}, {24, 255, 255}, {198, 255, 0},
                              {255, 110, 90}, {238, 238, 238}};
constexpr size_t kLongestLabel = 30;
constexpr double kLineHeight = 12;  // Of the font, in its own pixels.

void Fill(Bitmap& picture, const Box& box, const Ink& ink) {
  const auto within = [](double at, int64_t end) {
    return std::llround(std::clamp(at, 0.0, static_cast<double>(end)));
  };
  const auto [height, width] = picture.size;
  for (int64_t y = within(box[1], height); y < within(box[3], height); ++y) {
    for (int64_t x = within(box[0], width); x < within(box[2], width); ++x) {
      std::ranges::copy(ink, &picture.pixels[(y * width + x) * kRgb]);
    }
  }
}

std::string CaptionOf(const Detection& detection) {
  std::string caption = detection.label ? detection.label->substr(0, kLongestLabel) + " "
                        : detection.id  ? Str("class ", *detection.id, " ")
                                        : "";
  // The font has only ASCII. One mark stands for all bytes of another character.
  std::erase_if(caption, [](char c) { return (c & 0xc0) == 0x80; });
  std::ranges::replace_if(
      caption, [](unsigned char c) { return c < ' ' || c > '~'; }, '?');
  return caption + Fixed(detection.score, 2);
}

// Above the box if there is room, and otherwise inside it.
void DrawCaption(Bitmap& picture, std::string text, const Box& box, double zoom, const Ink& ink) {
  const double width = (stb_easy_font_width(text.data()) + 3) * zoom;
  const double height = kLineHeight * zoom;
  const double left = std::max(0.0, std::min(box[0], picture.size.width - width));
  const double top = box[1] >= height ? box[1] - height : box[1];
  Fill(picture, {left, top, left + width, top + height}, ink);

  struct Vertex {
    float x, y, z, color;
  };
  constexpr size_t kMostStrokes = 32;  // Of a letter. Each is a rectangle.
  std::vector<std::array<Vertex, 4>> strokes(kMostStrokes * text.size());
  strokes.resize(stb_easy_font_print(2, 2, text.data(), nullptr, strokes.data(),
                                     static_cast<int>(strokes.size() * sizeof strokes[0])));
  for (const auto& corners : strokes) {
    Fill(picture,
         {left + corners[0].x * zoom, top + corners[0].y * zoom, left + corners[2].x * zoom,
          top + corners[2].y * zoom},
         Ink{});
  }
}

}  // namespace

Bitmap DrawDetections(Bitmap picture, std::span<const Detection> detections) {
  const auto height = static_cast<double>(picture.size.height);
  const auto width = static_cast<double>(picture.size.width);
  const double zoom = std::max(1.0, std::round((height + width) / 640));
  const double line = zoom + 1;
  for (auto detection = detections.rbegin(); detection != detections.rend(); ++detection) {
    Box box = detection->picture_box.value_or(detection->box);
    if (std::ranges::any_of(box, [](double at) { return std::isnan(at); })) continue;
    for (size_t i = 0; i < box.size(); ++i) {
      box[i] = std::round(std::clamp(box[i], 0.0, i % 2 == 0 ? width : height));
    }
    const auto [left, top, right, bottom] = box;
    const Ink& ink = kClassInks[detection->id.value_or(0) % std::ssize(kClassInks)];
    Fill(picture, {left, top, right, top + line}, ink);
    Fill(picture, {left, bottom - line, right, bottom}, ink);
    Fill(picture, {left, top, left + line, bottom}, ink);
    Fill(picture, {right - line, top, right, bottom}, ink);
    DrawCaption(picture, CaptionOf(*detection), box, zoom, ink);
  }
  return picture;
}

}  // namespace opreg::cli
