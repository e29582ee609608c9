// From the file of a picture to the input of a model.
#include "cli/pictures.h"

#include <gmock/gmock.h>

#include <algorithm>
#include <random>

#include "cli/fixture.h"

namespace opreg::test {
namespace {

using testing::AllOf;
using testing::DoubleNear;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Pointwise;

std::vector<uint8_t> Greys(const std::vector<uint8_t>& levels) {
  std::vector<uint8_t> rgb;
  for (const uint8_t level : levels) rgb.insert(rgb.end(), 3, level);
  return rgb;
}

std::string Noise(int height, int width, Format format) {
  std::minstd_rand random(1);
  std::vector<uint8_t> rgb(height * width * 3);
  for (uint8_t& level : rgb) level = random() % 256;
  return Picture(height, width, rgb, format);
}

TEST_F(Cli, RunNamesTheFileThatIsBad) {
  Write("page.jpg", "<html>");
  Write("cut.png", Picture(1, 1, {1, 2, 3}).substr(0, 40));
  EXPECT_THAT(Failure("run echo absent.png"), HasSubstr("cannot read 'absent.png'"));
  EXPECT_THAT(Failure("run echo page.jpg"), AllOf(HasSubstr("'page.jpg'"), HasSubstr("HTML")));
  EXPECT_THAT(Failure("run echo cut.png"), HasSubstr("'cut.png': the picture cannot be decoded"));
}

TEST_F(Cli, ATruncatedPictureIsAnError) {
  for (const Format format : {kPng, kBmp, kJpeg}) {
    const std::string file = Noise(16, 16, format);
    for (const size_t size : {size_t{4}, size_t{30}, file.size() / 2, file.size() - 20}) {
      Write("cut", file.substr(0, size));
      EXPECT_THAT(Failure("run echo cut"), HasSubstr("cannot be decoded")) << format << " " << size;
    }
  }
  const std::string jpeg = Noise(16, 16, kJpeg);
  Write("whole", jpeg);
  Write("without_its_end_marker", jpeg.substr(0, jpeg.size() - 2));
  EXPECT_EQ(Output("echo without_its_end_marker --size 16"), Output("echo whole --size 16"));
}

TEST_F(Cli, AJpegWithAnImpossibleHeaderIsAnError) {
  std::string file = Noise(8, 8, kJpeg);
  Write("vast.jpg", std::string(file).replace(file.find("\xff\xc0") + 5, 4, 4, '\xf0'));
  EXPECT_THAT(Failure("run echo vast.jpg"), HasSubstr("too large: 61680 x 61680"));
  // More Huffman codes than a table holds.
  Write("codes.jpg", file.replace(file.find("\xff\xc4") + 5, 16, 16, '\xf0'));
  EXPECT_THAT(Failure("run echo codes.jpg"), HasSubstr("Huffman"));
}

// Red rises from left to right and green from top to bottom, which any resizing preserves.
TEST_F(Cli, PicturesOfAnySizeAreResizedToAnyOther) {
  const std::pair<int, int> sources[] = {{333, 500}, {600, 800}, {375, 500}, {640, 427}, {225, 223},
                                         {97, 101},  {1, 1},     {1, 9000},  {9000, 2},  {7, 3}};
  const std::pair<int, int> targets[] = {{224, 224}, {416, 416}, {299, 299}, {5, 112}, {1, 1}};
  for (const auto& [height, width] : sources) {
    std::vector<uint8_t> rgb;
    for (int i = 0; i < height * width; ++i) {
      const auto ramp = [](int at, int side) {
        return static_cast<uint8_t>((at + 0.5) / side * 256);
      };
      rgb.insert(rgb.end(), {ramp(i % width, width), ramp(i / width, height), 255});
    }
    Write("p.bmp", Picture(height, width, rgb, kBmp));
    for (const auto& [rows, columns] : targets) {
      const std::string pixels =
          Output(Str("echo p.bmp --dtype uint8 --shape 1,3,", rows, ",", columns)).bytes;
      const auto level = [&](int at) { return static_cast<uint8_t>(pixels[at]); };
      // A triangle's samples are off centre by under a tenth of a pixel. The ramp ends at the
      // centres of the outer pixels, so near them it is bent.
      const auto error = [](int level, int at, int from, int to) {
        const double place = (at + 0.5) / to;
        const double reach = 1.0 / std::min(from, to);
        const bool is_near_edge = std::min(place, 1 - place) < 0.5 / from + reach;
        return std::abs(level + 0.5 - 256 * place) - 256 * (is_near_edge ? reach / 2 : 0.1 / from);
      };
      double worst = 0;
      const int area = rows * columns;
      for (int i = 0; i < area; ++i) {
        worst = std::max({worst, error(level(i), i % columns, width, columns),
                          error(level(area + i), i / columns, height, rows)});
      }
      SCOPED_TRACE(Str(height, "x", width, " to ", rows, "x", columns));
      EXPECT_LE(worst, 1.01);  // Two roundings.
      EXPECT_EQ(pixels.substr(2 * area), std::string(area, '\xff'));
    }
  }
}

TEST_F(Cli, PicturesAreNormalizedInEveryLayout) {
  Write("p.png", Picture(1, 2, {255, 0, 51, 10, 20, 30}));
  Write("p.bmp", Picture(1, 2, {255, 0, 51, 10, 20, 30}, kBmp));
  EXPECT_THAT(Elements("echo p.png --raw --size 1x2"), ElementsAre(255, 10, 0, 20, 51, 30));
  EXPECT_THAT(Elements("echo p.bmp --raw --size 1x2 --bgr"), ElementsAre(51, 30, 0, 20, 255, 10));
  EXPECT_THAT(Elements("echo p.png --dtype uint8 --shape 1,2,2,3"),
              ElementsAre(255, 0, 51, 10, 20, 30, 255, 0, 51, 10, 20, 30));
  EXPECT_THAT(Elements("echo p.png --raw --shape 2,1,1,2"), ElementsAre(82, 18, 82, 18));
  EXPECT_THAT(Elements("echo --scale 2 --mean 10,-20,2 --std 10 p.png --size 1x2"),
              ElementsAre(50, 1, 2, 6, 10, 5.8F));

  Write("dot.png", Picture(1, 1, {255, 0, 51}));
  const std::vector<double> rgb = {(1 - 0.485) / 0.229, -0.456 / 0.224, (0.2 - 0.406) / 0.225};
  EXPECT_THAT(Elements("echo dot.png --size 1"), Pointwise(DoubleNear(1e-6), rgb));
  EXPECT_THAT(Elements("echo dot.png --size 1 --bgr"),
              Pointwise(DoubleNear(1e-6), {rgb[2], rgb[1], rgb[0]}));
  EXPECT_THAT(Failure("run echo p.png --mean 1,2"), HasSubstr("--mean has 2 values"));
  EXPECT_THAT(Failure("run echo p.png --std 0"), HasSubstr("--std must not be 0"));
  EXPECT_THAT(Failure("run echo p.png --shape 1,6"), HasSubstr("a picture needs"));
}

TEST_F(Cli, PicturesAreResizedOrCropped) {
  Write("wide.png", Picture(1, 4, Greys({0, 100, 200, 0})));
  Write("ring.png", Picture(3, 3, Greys({0, 0, 0, 0, 90, 0, 0, 0, 0})));
  EXPECT_THAT(Elements("echo wide.png --raw --shape 1,1,1,2 --crop 1"), ElementsAre(100, 200));
  EXPECT_THAT(Elements("echo ring.png --raw --shape 1,1,1,1 --crop 0.33"), ElementsAre(90));
  // The triangle has the weights 1, 3, 3, 1.
  EXPECT_THAT(Elements("echo wide.png --raw --shape 1,1,1,2"),
              Pointwise(DoubleNear(0.5), {62.5, 87.5}));
}

TEST_F(Cli, PhotographsAreTurnedUpright) {
  const std::string jpeg = Picture(2, 3, Greys({0, 40, 80, 120, 160, 200}), kJpeg);
  const std::vector<double> upright[] = {{0, 40, 80, 120, 160, 200}, {80, 40, 0, 200, 160, 120},
                                         {200, 160, 120, 80, 40, 0}, {120, 160, 200, 0, 40, 80},
                                         {0, 120, 40, 160, 80, 200}, {120, 0, 160, 40, 200, 80},
                                         {200, 80, 160, 40, 120, 0}, {80, 200, 40, 160, 0, 120}};
  // A segment of Exif with one entry, the orientation, whose value is third from the end.
  std::string exif("\xff\xe1\0\36Exif\0\0MM\0*\0\0\0\10\0\1\1\22\0\3\0\0\0\1\0?\0\0", 32);
  for (char turn = 1; turn <= 8; ++turn) {
    exif.end()[-3] = turn;
    Write("p.jpg", std::string(jpeg).insert(2, exif));
    EXPECT_THAT(Elements(Str("echo p.jpg --raw --shape 1,1,", turn < 5 ? "2,3" : "3,2")),
                Pointwise(DoubleNear(3), upright[turn - 1]))
        << int{turn};
  }
}

TEST_F(Cli, TheShapeOfAPictureIsFoundFromTheModel) {
  Write("p.png", Picture(1, 1, {1, 2, 3}));
  Save("grey", LeNet());
  Save("last", LeNet(true));
  Save("declared", Echo({{"__shape__", "(32, 3, 5, 7)"}}));
  const auto shape = [&](const std::string& model) {
    return ShapeOf(RunOnce(model + " p.png").Get("inputs").items.at(0));
  };
  EXPECT_EQ(shape("echo"), "(1,3,224,224)");
  EXPECT_EQ(shape("grey"), "(1,1,28,28)");
  EXPECT_EQ(shape("last"), "(1,28,28,1)");
  EXPECT_EQ(shape("declared"), "(1,3,5,7)");
  EXPECT_THAT(Failure("run m p.png"), HasSubstr("accepts no usual shape"));
}

}  // namespace
}  // namespace opreg::test
