// opreg run on many samples, and the drawing of boxes.
#include <gmock/gmock.h>
#include <stb_image.h>

#include "cli/fixture.h"
#include "cli/pictures.h"
#include "opreg/model.h"

namespace opreg::test {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;

std::string Plain(int height, int width, uint8_t level, Format format = kPng) {
  return Picture(height, width, std::vector<uint8_t>(height * width * 3, level), format);
}

// Whatever the picture of 10 x 20, it finds these rows.
Net FixedDetector(const std::vector<double>& rows) {
  Net net;
  const auto sum = net.Op("sum", {net.Variable("data", {{"__shape__", "(1,3,10,20)"}})});
  const auto found = net.Weight(Tensor::Of({1, std::ssize(rows) / 6, 6}, rows));
  const auto both =
      net.Op("broadcast_add", {found, net.Op("_mul_scalar", {sum}, {{"scalar", "0"}})});
  return net.Output(net.Op("_contrib_box_nms", {both}, {{"id_index", "0"}}));
}

class Series : public Cli {
 protected:
  Series() {
    Write("photos/a.png", Plain(2, 2, 10));
    Write("photos/b.PNG", Plain(3, 5, 20));
    Write("photos/more/a.bmp", Plain(4, 4, 30, kBmp));
    Write("photos/notes.txt", "no picture");
  }

  // Of each result, the largest element of the first output.
  static std::vector<double> Peaks(const Json& report) {
    std::vector<double> peaks;
    for (const Json& result : report.Get("results").items) {
      peaks.push_back(Number(result.Get("outputs").items.at(0).Get("max")));
    }
    return peaks;
  }
  std::vector<double> BoxIn(const std::string& arguments) {
    const Json output = RunOnce(arguments).Get("outputs").items.at(0);
    std::vector<double> box;
    for (const Json& at :
         output.Get("detections").items.at(0).items.at(0).Get("picture_box").items) {
      box.push_back(Number(at));
    }
    return box;
  }
  int GreenAt(const std::string& name, int y, int x) {
    const std::string file = Read(name);
    int width = 0;
    int height = 0;
    const std::unique_ptr<uint8_t, decltype(&stbi_image_free)> pixels(
        stbi_load_from_memory(reinterpret_cast<const uint8_t*>(file.data()),
                              static_cast<int>(file.size()), &width, &height, nullptr, 3),
        stbi_image_free);
    return y < height && x < width ? pixels.get()[(y * width + x) * 3 + 1] : -1;
  }
};

TEST_F(Series, EachPictureHasItsOwnResultInAnyBatch) {
  for (const std::string batch : {"", " --batch 1", " --batch 2", " --batch 8"}) {
    const Json report = RunOnce("echo photos --raw --size 2 --save out_" + batch);
    EXPECT_THAT(Column(report.Get("results"), "file"),
                ElementsAre("photos/a.png", "photos/b.PNG", "photos/more/a.bmp"));
    EXPECT_THAT(Peaks(report), ElementsAre(10, 20, 30)) << batch;
    EXPECT_EQ(ReadNpy(Read("out_a-2_0.npy")).shape, (Shape{1, 3, 2, 2}));
  }
  EXPECT_THAT(Peaks(RunOnce("echo photos/b.PNG photos/a.png --raw")), ElementsAre(20, 10));
  EXPECT_EQ(Output("echo photos/a.png --size 2 --batch 4").shape, (Shape{4, 3, 2, 2}));
  EXPECT_EQ(Output("m --batch 4").shape, (Shape{4, 3}));
}

TEST_F(Series, ABadFileLosesNoOtherResult) {
  Write("photos/0.jpg", "<html>");
  Write("photos/c.png", Plain(2, 2, 0).substr(0, 40));
  Write("photos/d.gif", "GIF89a");
  const std::string command = "run echo photos --raw --size 2 --batch 2 --repeat 1";
  const Json report = Report(command, 1);
  EXPECT_THAT(Peaks(report), ElementsAre(10, 20, 30));
  EXPECT_THAT(Column(report.Get("failures"), "error"),
              ElementsAre(HasSubstr("HTML"), HasSubstr("truncated"), HasSubstr("a GIF picture")));
  const Result result = Opreg(command, 1);
  EXPECT_THAT(result.out, AllOf(HasSubstr("3 done, 3 failed"), HasSubstr("photos/b.PNG:")));
  EXPECT_THAT(result.err, HasSubstr("opreg: 'photos/c.png': "));
  EXPECT_THAT(Failure("run echo photos/0.jpg photos/c.png"), HasSubstr("no sample can be used"));
}

TEST_F(Series, ArraysKeepTheirShapesAndAMisfitFailsAlone) {
  Write("in/0.npy", Npy("(1, 3)", {1, 2, 3}));
  Write("in/1.npy", Npy("(1, 2)", {1, 2}));
  Write("in/2.npy", Npy("(1, 1)", {7}));
  Write("in/3.npy", Npy("(1, 2)", {3, 4}));
  EXPECT_THAT(Peaks(RunOnce("echo in --batch 2")), ElementsAre(3, 2, 7, 4));
  const Json report = Report("run m in --repeat 1", 1);
  EXPECT_THAT(Peaks(report), ElementsAre(3, 7));
  EXPECT_THAT(Column(report.Get("failures"), "file"), ElementsAre("in/0.npy", "in/2.npy"));
}

TEST_F(Series, ABatchNeedsOutputsThatStartWithIt) {
  Net net;
  Save("turned", net.Output(net.Op("transpose", {net.Variable("data")})));
  EXPECT_THAT(Failure("run turned x.npy x.npy --batch 2"), HasSubstr("omit --batch"));
}

TEST_F(Series, AFileOfArraysFillsInputsByName) {
  Net net;
  Save("two", net.Output(net.Op("elemwise_sub", {net.Variable("b"), net.Variable("a")})));
  const auto one = [](double x) { return Tensor::Of({1}, {x}); };
  Write("1.nd", WriteArrays({{"a", one(1)}, {"b", one(5)}, {"label", one(9)}}));
  Write("2.nd", WriteArrays({{"a", one(2)}, {"b", one(9)}}));
  Write("only.nd", WriteArrays({{"x", one(3)}}));
  Write("wrong.nd", WriteArrays({{"x", one(1)}, {"y", one(2)}}));
  EXPECT_THAT(Peaks(RunOnce("two 1.nd 2.nd")), ElementsAre(4, 7));
  EXPECT_THAT(Peaks(RunOnce("two 1.nd 2.nd a=only.nd")), ElementsAre(2, 6));
  EXPECT_THAT(Failure("run two wrong.nd"), HasSubstr("its arrays are named 'x', 'y'"));
}

TEST_F(Series, BoxesAreDrawnWhereTheyAreInThePicture) {
  Write("big.png", Plain(200, 200, 50));
  Save("pixels", FixedDetector({0, 0.9, 4, 5, 16, 9, 1, 0.2, 1, 1, 3, 3}));
  Save("shares", FixedDetector({0, 0.9, 0.25, 0.5, 0.75, 1}));
  EXPECT_THAT(BoxIn("pixels big.png --draw out.png"), ElementsAre(40, 100, 160, 180));
  EXPECT_THAT(BoxIn("pixels big.png --crop 1"), ElementsAre(40, 100, 160, 140));
  EXPECT_THAT(BoxIn("shares big.png"), ElementsAre(50, 100, 150, 200));
  EXPECT_EQ(GreenAt("out.png", 140, 40), 230);
  EXPECT_EQ(GreenAt("out.png", 179, 100), 230);
  EXPECT_EQ(GreenAt("out.png", 140, 100), 50);
  EXPECT_EQ(GreenAt("out.png", 40, 10), 50);
  RunOnce("pixels big.png --draw out.png --threshold 0.1");
  EXPECT_EQ(GreenAt("out.png", 40, 10), 214);

  Write("big.jpg", Plain(200, 200, 50, kJpeg));
  RunOnce("pixels big.jpg photos --draw drawn");
  EXPECT_GT(GreenAt("drawn/big.jpg", 140, 40), 150);
  EXPECT_GE(GreenAt("drawn/a-2.png", 3, 3), 0);
}

TEST_F(Series, DrawingReplacesNoPhotograph) {
  Save("found", FixedDetector({0, 0.9, 4, 5, 16, 9}));
  for (const std::string arguments : {"--draw photos/a.png photos/b.PNG", "photos --draw photos"}) {
    EXPECT_THAT(Failure("run found " + arguments), HasSubstr("was not drawn by opreg"));
  }
  EXPECT_EQ(Read("photos/a.png"), Plain(2, 2, 10));
  EXPECT_THAT(Failure("run found photos --draw out.png"), HasSubstr("takes a folder"));
  EXPECT_THAT(Failure("run found --draw out.png"), HasSubstr("needs a picture"));
  EXPECT_THAT(Failure("run echo photos --draw out"), HasSubstr("needs a detector"));
}

TEST_F(Series, MistakenArgumentsAreNamedAsSuch) {
  for (const std::string command :
       {"run photos/a.png m", "profile photos m", "run x.npy m-symbol.json",
        "quantize photos m --out q", "run m-0000.params --params m-symbol.json"}) {
    EXPECT_THAT(Failure(command), HasSubstr("are swapped")) << command;
  }
  EXPECT_THAT(Failure("run m-symbol.json m-0000.params x.npy"), HasSubstr("a file of a model"));
  EXPECT_THAT(Failure("inspect photos/a.png"), HasSubstr("a PNG picture"));
  Write("zoo/net.onnx", "\x08\x09\x12\x07pytorch");
  for (const std::string command : {"run zoo/net.onnx x.npy", "inspect zoo/net", "inspect zoo",
                                    "run m --params zoo/net.onnx"}) {
    EXPECT_THAT(Failure(command), HasSubstr("an ONNX model")) << command;
  }
  EXPECT_THAT(ErrorOf([&] { Model::FromMemory(Read("zoo/net.onnx"), ""); }), HasSubstr("ONNX"));
}

}  // namespace
}  // namespace opreg::test
