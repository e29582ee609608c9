// Loading a model, and running it on tensors.
#include <cstring>

#include "api/models.h"
#include "support/operator_case.h"

namespace opreg::test {
namespace {

using testing::ElementsAre;

std::vector<std::string> Texts(std::span<const TensorInfo> infos) {
  std::vector<std::string> texts;
  for (const TensorInfo& info : infos) texts.push_back(Str(info.name, " ", info.dtype, info.shape));
  return texts;
}

Tensor Copy(const TensorView& view) {
  return {view.shape(), view.dtype(),
          std::string(static_cast<const char*>(view.data()), view.bytes())};
}

Net Classifier() {
  Net net;
  const auto scores = net.Op("FullyConnected",
                             {net.Variable("data", {{"__shape__", "(32, 2)"}}),
                              net.Weight(Tensor::Of({3, 2}, {1, 0, 0, 1, 1, 1}), "fc_weight")},
                             {{"num_hidden", "3"}, {"no_bias", "1"}}, "fc");
  const auto label = net.Variable("softmax_label", {{"__shape__", "(32,)"}});
  return net.Output(net.Op("SoftmaxOutput", {scores, label}, {}, "softmax"));
}

TEST(Load, TakesAPrefixAFolderOrEitherFileOfEveryVersion) {
  int folders = 0;
  for (const auto& entry : std::filesystem::directory_iterator("data/formats")) {
    const std::string folder = entry.path();
    const Tensor input = ReadArrays(ReadFile(folder + "/inputs.nd")).at(0).second;
    const Tensor expected = ReadArrays(ReadFile(folder + "/outputs.nd")).at(0).second;
    for (const char* name : {"", "/model", "/model-symbol.json", "/model-0000.params"}) {
      const Model model = Model::Load(folder + name);
      const auto outputs = model.Run({{"", input.bytes.data(), input.shape, input.dtype}});
      const double tolerance = input.dtype == DType::kFloat16 ? 1e-2 : 1e-4;
      EXPECT_TRUE(IsCloseToScale(Copy(outputs.at(0).view()), expected, tolerance)) << folder;
    }
    ++folders;
  }
  EXPECT_GT(folders, 10);
}

TEST(Load, NamesWhatIsWrongAndKeepsErrno) {
  errno = EDOM;
  EXPECT_ERROR(Model::Load("data/absent"), "no model at 'data/absent'");
  EXPECT_EQ(errno, EDOM);
  const Net net = Classifier();
  EXPECT_ERROR(Model::FromMemory(net.json(), ""), "no parameters, so the model lacks 'fc_weight'");
  EXPECT_ERROR(Model::FromMemory(net.json(), WriteArrays({{"arg:w", Tensor::Of({1}, {1})}})),
               "another model?) lacks 'fc_weight'");
  EXPECT_ERROR(Load(net, {.inputs = {{"date"}}}), "did you mean 'data'?");
  EXPECT_ERROR(Load(net, {.inputs = {{"data"}, {"data"}}}), "declared twice");
  EXPECT_ERROR(Load(net, {.inputs = {{"data", {1, 5}}}}), "node 'fc'");
  EXPECT_ERROR(Load(net, {.inputs = {{"fc_weight", {2, 2}}}}), "file has it as float32(3,2)");
  EXPECT_ERROR(Load(net, {.outputs = {"fd"}}), "no node or output is named 'fd'");
  EXPECT_ERROR(Load(net, {.threads = -1}), "threads is negative");
  EXPECT_ERROR(Load(net, {.memory_limit = -1}), "limit is negative");
  EXPECT_ERROR(Load(net, {.struct_size = sizeof(LoadOptions) + 8}), "struct_size");
  EXPECT_ERROR(Load(net, {.precision = DType::kInt8}), "must be float32, bfloat16 or float16");
  EXPECT_NO_THROW(
      Load(net, {.struct_size = offsetof(LoadOptions, precision), .precision = DType::kInt8}));
  EXPECT_ERROR(Load(net, {.devices = {DeviceId::Gpu(99)}}), "GPU");
}

TEST(Model, DescribesItsInputsAndOutputsAsFarAsTheyAreKnown) {
  const Model open = Load(SumAndDifference());
  EXPECT_THAT(Texts(open.inputs()), ElementsAre("a float32(...)", "b float32(...)"));
  EXPECT_THAT(Texts(open.outputs()),
              ElementsAre("sum_output float32(...)", "difference_output float32(...)"));
  EXPECT_THAT(Texts(open.InferOutputs({{"a", {2, 3}}, {"b", {2, 3}}})),
              ElementsAre("sum_output float32(2,3)", "difference_output float32(2,3)"));

  const Model declared = Load(Classifier(), {.inputs = {{"data", {-1, 2}, DType::kFloat64}}});
  EXPECT_THAT(Texts(declared.inputs()), ElementsAre("data float64(?,2)"));
  EXPECT_THAT(Texts(declared.outputs()), ElementsAre("softmax_output float64(?,3)"));
}

TEST(Model, RunsAtAnyShapeWhateverTheFileSaysAndNeedsNoLabel) {
  const Model model = Load(Classifier());
  for (const int64_t rows : {1, 7, 2, 7}) {
    const auto outputs = model.Run({{"data", Floats(2 * rows), {rows, 2}}});
    EXPECT_EQ(outputs.at(0).name(), "softmax_output");
    EXPECT_EQ(outputs[0].shape(), Shape({rows, 3}));
    EXPECT_THAT(FloatsOf(outputs[0].view()), testing::Each(testing::FloatEq(1.0F / 3)));
  }
  EXPECT_EQ(model.Run({{"data", Floats(2), {1, 2}}, {"softmax_label", Floats(1), {1}}}).size(), 1);
}

TEST(Model, GivesInnerOutputsAndTakesAWeightAsAnInput) {
  const Model model = Load(Classifier(), {.inputs = {{"fc_weight"}}, .outputs = {"fc"}});
  const auto outputs =
      model.Run({{"data", Floats{1, 10}, {1, 2}}, {"fc_weight", Floats{1, 2, 3, 4, 5, 6}, {3, 2}}});
  EXPECT_THAT(FloatsOf(outputs.at(0).view()), ElementsAre(21, 43, 65));
}

TEST(Model, FindsInputsByNameOrByPosition) {
  const Model model = Load(SumAndDifference());
  const Floats five = {5};
  const Floats two = {2};
  EXPECT_EQ(model.Run({{"", five, {1}}, {"", two, {1}}})[1].elements<float>()[0], 3);
  EXPECT_EQ(model.Run({{"b", five, {1}}, {"a", two, {1}}})[1].elements<float>()[0], -3);
}

TEST(Model, AnInputThatIsNeverReadComesLastUnlessGluonNumberedIt) {
  const auto reshaping = [](const char* data, const char* like) {
    Net net;
    return Load(net.Output(net.Op("reshape_like", {net.Variable(data), net.Variable(like)})));
  };
  const Floats zeros(2);
  const Floats x = {1, 2};
  const auto numbered = reshaping("data1", "data0").Run({{"", zeros, {2, 1}}, {"", x, {2}}});
  EXPECT_EQ(FloatsOf(numbered[0].view()), x);
  const auto named = reshaping("data", "box").Run({{"", x, {2}}, {"", zeros, {2, 1}}});
  EXPECT_EQ(FloatsOf(named[0].view()), x);
}

TEST(Model, TakesAnInputWithoutAName) {
  const Model model = Model::FromMemory(
      R"({"nodes": [{"op": "null", "name": "", "inputs": []},
                    {"op": "negative", "name": "y", "inputs": [[0, 0]]}], "heads": [[1, 0]]})",
      "");
  EXPECT_THAT(FloatsOf(model.Run({{"", Floats{3}, {1}}})[0].view()), ElementsAre(-3));
}

TEST(Model, RefusesBadTensorsAndGoesOnWorking) {
  const Model model = Load(SumAndDifference(), {.inputs = {{"a", {-1}}}});
  Floats x = {1, 2, 3};
  Floats y(4);
  const TensorView a("a", x, {3});
  const TensorView b = a.Named("b");
  const auto with = [&](const TensorView& other) { model.Run({other, b}); };
  EXPECT_ERROR(model.Run({a}), "these inputs are missing: 'b'");
  EXPECT_ERROR(model.Run({a, b, a}), "input 'a': it is given twice");
  EXPECT_ERROR(model.Run({a, b, a.Named("")}), "no input at position 2");
  EXPECT_ERROR(with(a.Named("c")), "no input 'c'; its inputs are: 'a', 'b'");
  EXPECT_ERROR(with({"a", x, {4}}), "has 3 elements, which do not fit its shape (4)");
  EXPECT_ERROR(with({"a", y, {4}}), "node 'sum'");
  EXPECT_ERROR(with({"a", x, {1, 3}}), "was declared as (?)");
  EXPECT_ERROR(with({"a", std::vector<double>(3), {3}}), "float64, but the model takes float32");
  EXPECT_ERROR(with({"a", nullptr, {3}, DType::kFloat32}), "its data is null");
  EXPECT_ERROR(with({"a", x.data(), {-1}, DType::kFloat32}), "not fully known");
  EXPECT_ERROR(with({"a", x.data(), {-2}, DType::kFloat32}), "negative extent");
  EXPECT_ERROR(with({"a", reinterpret_cast<char*>(y.data()) + 1, {3}, DType::kFloat32}), "aligned");
  EXPECT_ERROR(with({"a", x.data(), {3}, DType::kFloat32, DeviceId::Gpu(0)}),
               "not loaded on gpu:0");

  const MutableTensorView room("", y.data(), {3}, DType::kFloat32);
  const auto into = [&](ListOf<MutableTensorView> outputs) { model.RunInto({a, b}, outputs); };
  EXPECT_ERROR(into({{"", y, {4}}}), "is float32(3), but the memory for it is float32(4)");
  EXPECT_ERROR(into({{"", y.data(), {3}, DType::kInt32}}), "the memory for it is int32(3)");
  EXPECT_ERROR(into({{"", x, {3}}}), "overlaps");
  EXPECT_ERROR(into({room, {"", y.data() + 1, {3}, DType::kFloat32}}), "overlaps");
  EXPECT_ERROR(into({room, room.Named("sum_output")}), "given twice");
  EXPECT_ERROR(into({room.Named("sum")}), "no output 'sum'");
  EXPECT_THAT(y, testing::Each(0));
  into({room});
  EXPECT_THAT(y, ElementsAre(2, 4, 6, 0));
  EXPECT_ERROR(model.Run({a, b})[0].elements<double>(), "asked for as float64");
}

TEST(RunInto, KernelsReadAndWriteTheCallersMemory) {
  std::pair<const void*, void*> seen;
  const Model model = Load(Hooked([&](const KernelCall& call) {
    seen = {call.in(0), call.out()};
  }));
  const Floats x = {1, 2};
  Floats y(2);
  model.RunInto({{"data", x, {2}}}, {{"", y, {2}}});
  EXPECT_EQ(seen.first, x.data());
  EXPECT_EQ(seen.second, y.data());
  const auto outputs = model.Run({{"data", x, {2}}});
  EXPECT_EQ(seen.second, outputs[0].data());
}

TEST(RunInto, FillsOutputsThatRepeatAreConstantAreInputsOrFeedLaterSteps) {
  Net net;
  const auto x = net.Variable("x");
  const auto twice = net.Op("_mul_scalar", {x}, {{"scalar", "2"}});
  net.Output(twice).Output(twice).Output(net.Op("expand_dims", {twice}, {{"axis", "0"}}));
  net.Output(x).Output(net.Weight(Tensor::Of({1}, {7}))).Output(net.Op("negative", {twice}));
  Floats y(6);
  std::vector<MutableTensorView> room;
  for (float& one : y) {
    room.emplace_back("", &one, room.size() == 2 ? Shape{1, 1} : Shape{1}, DType::kFloat32);
  }
  Load(net).RunInto({{"x", Floats{3}, {1}}}, room);
  EXPECT_THAT(y, ElementsAre(6, 6, 6, 3, 7, -6));
}

TEST(Model, HandlesShapesThatDependOnTheData) {
  Net net;
  const auto x = net.Variable("x");
  const Model model = Load(net.Output(net.Op("_contrib_boolean_mask", {x, x}, {}, "kept")));
  EXPECT_THAT(Texts(model.InferOutputs({{"x", {3}}})), ElementsAre("kept_output float32(?)"));
  EXPECT_THAT(FloatsOf(model.Run({{"x", Floats{4, 0, 5}, {3}}})[0].view()), ElementsAre(4, 5));
  EXPECT_EQ(model.Run({{"x", Floats{0, 0}, {2}}})[0].shape(), Shape({0}));
  Floats y(2);
  EXPECT_ERROR(model.RunInto({{"x", Floats{1, 2, 3}, {3}}}, {{"", y, {2}}}), "is float32(3), but");
  model.RunInto({{"x", Floats{0, 2, 3}, {3}}}, {{"", y, {2}}});
  EXPECT_THAT(y, ElementsAre(2, 3));
}

// Aligned for one element and no more, between bytes that must not change. Under a sanitizer the
// allocation ends with it, so that a read past it shows too.
class TightMemory {
 public:
  explicit TightMemory(const Tensor& like)
      : like_(like), bytes_(WidthOf(like.dtype) + like.bytes.size() + kAfter, kFill) {}

  MutableTensorView view(std::string_view name) {
    return {name, bytes_.data() + WidthOf(like_.dtype), like_.shape, like_.dtype};
  }
  bool is_intact() const {
    return std::count(bytes_.begin(), bytes_.begin() + WidthOf(like_.dtype), kFill) +
               std::count(bytes_.end() - kAfter, bytes_.end(), kFill) ==
           WidthOf(like_.dtype) + kAfter;
  }

 private:
#ifdef OPREG_SANITIZED
  static constexpr int kAfter = 0;
#else
  static constexpr int kAfter = 64;
#endif
  static constexpr char kFill = 0x5a;

  Tensor like_;
  std::vector<char> bytes_;
};

void CheckInTightMemory(const OperatorCase& c) {
  LoadOptions options;
  std::vector<TightMemory> memory;
  memory.reserve(c.inputs.size() + c.outputs.size());
  std::vector<TensorView> inputs;
  for (const auto& [name, tensor] : c.inputs) {
    options.inputs.push_back({name, Shape::Unknown(), tensor.dtype});
    const MutableTensorView view = memory.emplace_back(tensor).view(name);
    std::memcpy(view.data(), tensor.bytes.data(), tensor.bytes.size());
    inputs.push_back(view);
  }
  std::vector<MutableTensorView> outputs;
  outputs.reserve(c.outputs.size());
  for (const Tensor& tensor : c.outputs) outputs.push_back(memory.emplace_back(tensor).view(""));

  const Model model = Model::FromMemory(c.json, c.params, options);
  model.RunInto(inputs, outputs);
  ASSERT_EQ(model.outputs().size(), outputs.size());
  for (size_t i = 0; i < outputs.size(); ++i) {
    EXPECT_TRUE(IsClose(Copy(outputs[i]), c.outputs[i], c.rtol, c.atol));
    EXPECT_EQ(NameOf(model.outputs()[i].dtype), NameOf(c.outputs[i].dtype));
    EXPECT_TRUE(Shape(model.outputs()[i].shape).Merge(c.outputs[i].shape));
  }
  for (const TensorView& input : inputs) {
    EXPECT_TRUE(Copy(input) == c.inputs.at(std::string(input.name())));
  }
  for (const TightMemory& one : memory) EXPECT_TRUE(one.is_intact());
}

TEST(RunInto, EveryOperatorIsAsDescribedAndKeepsToTheCallersMemory) {
  int cases = 0;
  for (const std::string& path : ListOperatorCaseFiles()) {
    for (const OperatorCase& c : ReadOperatorCases(path)) {
      SCOPED_TRACE(c.name);
      EXPECT_EQ(ErrorOf([&] { CheckInTightMemory(c); }), "no error");
      ++cases;
    }
  }
  EXPECT_GT(cases, 1000);
}

TEST(Session, ItsOutputsMayBeItsNextInputs) {
  Session session(Load(SumAndDifference()));  // It keeps the model alive.
  auto outputs = session.Run({{"a", Floats{3, 30}, {2}}, {"b", Floats{1, 10}, {2}}});
  EXPECT_ERROR(session.Run({outputs[0].Named("a")}), "missing");
  for (int i = 0; i < 2; ++i) outputs = session.Run({outputs[0].Named("a"), outputs[1].Named("b")});
  EXPECT_THAT(FloatsOf(outputs[0]), ElementsAre(8, 80));
  EXPECT_THAT(FloatsOf(outputs[1]), ElementsAre(4, 40));
}

TEST(Session, RefusesToRunTwiceAtOnceOrAfterAMove) {
  std::function<void()> inside;
  const Model model = Load(Hooked([&](const KernelCall&) { inside(); }));
  Session session(model);
  const Floats x = {1};
  inside = [&] { session.Run({{"", x, {1}}}); };
  EXPECT_ERROR(inside(), "running already");
  Session moved = std::move(session);
  EXPECT_ERROR(inside(), "moved from");
  inside = [] {};
  EXPECT_EQ(FloatsOf(moved.Run({{"", x, {1}}})[0]), x);
  EXPECT_ERROR(Session(model, DeviceId::Gpu(1)), "not loaded on gpu:1; its devices are: cpu");
}

TEST(DeviceId, IsReadAsItIsWritten) {
  for (const char* text : {"cpu", "gpu:0", "gpu:12"}) EXPECT_EQ(Str(DeviceId::Parse(text)), text);
  EXPECT_EQ(DeviceId::Parse("gpu"), DeviceId::Gpu(0));
  for (const char* text : {"", "gpu:", "gpu:1x", "gpu:99999999999", "cuda"}) {
    EXPECT_ERROR(DeviceId::Parse(text), "a device is 'cpu', 'gpu' or 'gpu:N'");
  }
  EXPECT_ERROR(DeviceId::Parse("gpu:-1"), "negative");
}

}  // namespace
}  // namespace opreg::test
