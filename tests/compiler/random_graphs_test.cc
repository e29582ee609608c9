// Fusion, layout and memory planning on random graphs: the optimised plan must agree with the
// unoptimised one on portable kernels. OPREG_TEST_GRAPHS sets how many seeds are tried.
#include <gtest/gtest.h>

#include <cstdlib>
#include <random>

#include "capi/predictor.h"
#include "opreg/params.h"
#include "support/net.h"

namespace opreg::test {
namespace {

class RandomGraph {
 public:
  explicit RandomGraph(uint32_t seed) : random_(seed) {
    const Shape shape = {Pick({1, 1, 2, 3}), Pick({1, 3, 4, 7, 16}), Draw(1, 12), Draw(1, 12)};
    for (int64_t i = Draw(1, 2); i > 0; --i) {
      images_.push_back({net_.Input(Str("data", i), Tensor::Random(shape, random_())), shape});
    }
    for (int64_t i = Draw(3, 24); i > 0; --i) images_.push_back(Grow(Recent()));
    net_.Output(images_.back().entry);
    // Inner values, inputs and repeats among them.
    for (int64_t i = Draw(0, 3); i > 0; --i)
      net_.Output(images_[Draw(0, std::ssize(images_) - 1)].entry);
  }

  const Net& net() const { return net_; }

 private:
  struct Image {
    Net::Entry entry;
    Shape shape;
  };

  int64_t Draw(int64_t low, int64_t high) {
    return low + static_cast<int64_t>(random_() % (high - low + 1));
  }
  template <typename T>
  T Pick(std::initializer_list<T> choices) {
    return choices.begin()[random_() % choices.size()];
  }
  Net::Entry Weight(const Shape& shape, float low, float high) {
    return net_.Weight(Tensor::Random(shape, random_(), low, high));
  }
  Image Same(const Image& x, const std::string& op, std::vector<Net::Entry> more = {},
             const AttrDict& attrs = {}) {
    more.insert(more.begin(), x.entry);
    return {net_.Op(op, more, attrs), x.shape};
  }

  // Mostly the newest, which makes chains; else any, which makes branches.
  Image Recent() {
    return Draw(0, 2) > 0 ? images_.back() : images_[Draw(0, std::ssize(images_) - 1)];
  }

  // An earlier image, or `x` itself, that is shaped like `x` except along `free_axis`.
  Image Partner(const Image& x, int free_axis = -1) {
    std::vector<Image> fitting = {x};
    for (const Image& other : images_) {
      const Shape shape =
          free_axis < 0 ? other.shape : other.shape.With(free_axis, x.shape[free_axis]);
      if (shape == x.shape) fitting.push_back(other);
    }
    return fitting[Draw(0, std::ssize(fitting) - 1)];
  }

  Image Grow(const Image& x) {
    switch (Draw(0, 13)) {
      case 0:
      case 1:
        return Convolve(x, Pick({1, 3, 8, 13, 24, 33}), Pick({1, 1, 2}));
      case 2:
        return Normalize(x);
      case 3:
        return Activate(x);
      case 4:
        return Add(x, Partner(x));
      case 5:  // A residual block.
        return Activate(Add(Normalize(Convolve(x, x.shape[1], 1)), Partner(x)));
      case 6:  // A pre-activation block.
        return Add(x, Convolve(Activate(Normalize(x)), x.shape[1], 1));
      case 7:
        return Pool(x);
      case 8:
        return Join(x);
      case 9:
        return Gate(x);
      case 10:
        return Enlarge(x);
      case 11:
        return Cut(x);
      case 12:
        return Shuffle(x);
      default:
        return Same(x, Pick({"Dropout", "softmax", "L2Normalization", "BlockGrad"}));
    }
  }

  Image Convolve(const Image& x, int64_t filters, int64_t stride) {
    const int64_t channels = x.shape[1];
    const int64_t groups = filters % channels == 0 && Draw(0, 1) == 0 ? channels : 1;
    const int64_t kernel = Pick({1, 3, 3, 5});
    const int64_t dilate = Pick({1, 1, 1, 2});
    const float spread = 1.5F / std::sqrt(static_cast<float>(channels * kernel * kernel) / groups);
    std::vector inputs = {x.entry,
                          Weight({filters, channels / groups, kernel, kernel}, -spread, spread)};
    if (Draw(0, 1) == 0) inputs.push_back(Weight({filters}, -1, 1));
    const AttrDict attrs = {{"kernel", Str(Ints(2, kernel))},
                            {"stride", Str(Ints(2, stride))},
                            {"dilate", Str(Ints(2, dilate))},
                            {"pad", Str(Ints(2, kernel / 2 * dilate))},
                            {"num_filter", Str(filters)},
                            {"num_group", Str(groups)},
                            {"no_bias", inputs.size() == 2 ? "1" : "0"}};
    return {net_.Op("Convolution", inputs, attrs),
            {x.shape[0], filters, (x.shape[2] - 1) / stride + 1, (x.shape[3] - 1) / stride + 1}};
  }

  Image Normalize(const Image& x) {
    const int axis = Pick({1, 1, 1, 1, 2, 3});
    const Shape each = {x.shape[axis]};
    return Same(
        x, "BatchNorm",
        {Weight(each, -1, 1), Weight(each, -1, 1), Weight(each, -1, 1), Weight(each, 0.5F, 2)},
        {{"axis", Str(axis)}, {"fix_gamma", Str(Draw(0, 1))}});
  }

  Image Activate(const Image& x) {
    switch (Draw(0, 4)) {
      case 0:
        return Same(x, "clip", {}, {{"a_min", Pick({"0", "-0.5", "0.1"})}, {"a_max", "0.9"}});
      case 1:
        return Same(x, "LeakyReLU", {},
                    {{"act_type", Pick({"leaky", "elu", "gelu"})}, {"slope", "0.2"}});
      case 2:
        return Same(x, "LeakyReLU", {Weight({x.shape[1]}, -1, 1)}, {{"act_type", "prelu"}});
      default:
        return Same(x, "Activation", {}, {{"act_type", Pick({"relu", "relu", "tanh"})}});
    }
  }

  Image Add(Image a, Image b) {
    if (Draw(0, 1) == 0) std::swap(a, b);
    const std::string op =
        Pick({"elemwise_add", "elemwise_add", "broadcast_add", "add_n", "_maximum"});
    return Same(a, op, {b.entry}, op == "add_n" ? AttrDict{{"num_args", "2"}} : AttrDict());
  }

  Image Pool(const Image& x) {
    const int64_t stride = Draw(1, 2);
    return {net_.Op("Pooling", {x.entry},
                    {{"kernel", "(3,3)"},
                     {"pad", "(1,1)"},
                     {"stride", Str(Ints(2, stride))},
                     {"pool_type", Pick({"max", "avg"})}}),
            {x.shape[0], x.shape[1], (x.shape[2] - 1) / stride + 1, (x.shape[3] - 1) / stride + 1}};
  }

  Image Join(const Image& x) {
    const int axis = Pick({1, 1, 1, 1, 0, 2, 3});
    Image joined = x;
    std::vector inputs = {x.entry};
    for (int64_t i = Draw(0, 2); i > 0 && joined.shape.size() < 5000; --i) {
      const Image more = Draw(0, 1) == 0 && axis == 1 ? Activate(Convolve(x, Pick({4, 9, 16}), 1))
                                                      : Partner(x, axis);
      inputs.insert(inputs.begin() + Draw(0, 1), more.entry);
      joined.shape[axis] += more.shape[axis];
    }
    joined.entry =
        net_.Op("Concat", inputs, {{"dim", Str(axis)}, {"num_args", Str(inputs.size())}});
    return joined;
  }

  // Broadcasts: against the image's own means, or against a weight of lower rank.
  Image Gate(const Image& x) {
    switch (Draw(0, 2)) {
      case 0:
        return Same(x, "broadcast_sub",
                    {Weight(x.shape.With(Draw(1, 3), 1).Slice(Draw(1, 3), 4), -1, 1)});
      case 1:
        return Same(x, "broadcast_add",
                    {net_.Op("mean", {x.entry},
                             {{"axis", Pick({"1", "(2,3)", "-1"})}, {"keepdims", "1"}})});
      default:
        const Net::Entry means =
            net_.Op("Pooling", {x.entry}, {{"global_pool", "1"}, {"pool_type", "avg"}});
        return Same(x, "broadcast_mul", {net_.Op("sigmoid", {means})});
    }
  }

  Image Enlarge(const Image& x) {
    if (x.shape[2] * x.shape[3] > 60) return Pool(x);
    const Shape shape = {x.shape[0], x.shape[1], 2 * x.shape[2], 2 * x.shape[3]};
    switch (Draw(0, 2)) {
      case 0:
        return {net_.Op("UpSampling", {x.entry},
                        {{"scale", "2"}, {"sample_type", "nearest"}, {"num_args", "1"}}),
                shape};
      case 1:
        return {net_.Op("_contrib_BilinearResize2D", {x.entry},
                        {{"height", Str(shape[2])}, {"width", Str(shape[3])}}),
                shape};
      default:
        const int64_t filters = Pick({2, 9});
        return {net_.Op("Deconvolution", {x.entry, Weight({shape[1], filters, 4, 4}, -0.2F, 0.2F)},
                        {{"kernel", "(4,4)"},
                         {"stride", "(2,2)"},
                         {"pad", "(1,1)"},
                         {"num_filter", Str(filters)}}),
                shape.With(1, filters)};
    }
  }

  Image Cut(const Image& x) {
    const int64_t axis = Draw(0, 3);
    if (x.shape[axis] % 2 == 0) {
      const Net::Entry halves =
          net_.Op("SliceChannel", {x.entry}, {{"axis", Str(axis)}, {"num_outputs", "2"}});
      images_.push_back({halves[0], x.shape.With(axis, x.shape[axis] / 2)});
      return {halves[1], images_.back().shape};
    }
    if (axis < 2) {
      const int64_t begin = Draw(0, x.shape[axis] - 1);
      return {net_.Op("slice_axis", {x.entry},
                      {{"axis", Str(axis)}, {"begin", Str(begin)}, {"end", "None"}}),
              x.shape.With(axis, x.shape[axis] - begin)};
    }
    return {net_.Op("Pad", {x.entry},
                    {{"mode", Pick({"edge", "constant"})}, {"pad_width", "(0,0,0,0,1,0,0,1)"}}),
            {x.shape[0], x.shape[1], x.shape[2] + 1, x.shape[3] + 1}};
  }

  // Operators for which the order of the elements in memory matters.
  Image Shuffle(const Image& x) {
    const Shape& s = x.shape;
    if (Draw(0, 1) == 0) {
      return {net_.Op("transpose", {x.entry}, {{"axes", "(0,2,3,1)"}}), {s[0], s[2], s[3], s[1]}};
    }
    const Shape shape = {s[0], s[3], s[1], s[2]};
    return {net_.Op("Reshape", {x.entry}, {{"shape", Str(shape)}}), shape};
  }

  std::mt19937 random_;
  Net net_;
  std::vector<Image> images_;
};

int CountGraphs() {
  const char* wanted = std::getenv("OPREG_TEST_GRAPHS");
  return wanted == nullptr ? 400 : std::stoi(wanted);
}

TEST(RandomGraphs, OptimisingChangesNoResult) {
  for (int seed = 0; seed < CountGraphs() && !HasFailure(); ++seed) {
    const RandomGraph graph(seed);
    SCOPED_TRACE(Str("seed ", seed, ": ", graph.net().json()));
    const std::vector<Tensor> actual = graph.net().Run(Mode::kOptimized);
    const std::vector<Tensor> expected = graph.net().Run(Mode::kPortable);
    for (size_t i = 0; i < expected.size(); ++i) {
      EXPECT_TRUE(IsClose(actual.at(i), expected[i], 1e-3, 2e-4)) << "output " << i;
    }
  }
}

// What a plan computes must not depend on the sizes that the model was used at before.
TEST(RandomGraphs, APlanIsTheSameFromADraftAsFromNothing) {
  int resized = 0;
  for (int seed = 0; seed < CountGraphs() && !HasFailure(); ++seed) {
    const RandomGraph graph(seed);
    const Net& net = graph.net();
    SCOPED_TRACE(Str("seed ", seed, ": ", net.json()));
    const Predictor first = net.MakePredictor();
    for (const int axis : {0, 1, 2, 3}) {
      Tensors inputs = net.inputs();
      for (auto& [name, tensor] : inputs) {
        tensor = Tensor::Random(tensor.shape.With(axis, tensor.shape[axis] + 2), seed);
      }
      std::vector<Tensor> actual;
      std::vector<Tensor> expected;
      // The spaces make it a model that has not been seen.
      const std::string fresh = net.json() + std::string(axis + 1, ' ');
      const std::string error = ErrorOf([&] { expected = RunModel(fresh, net.params(), inputs); });
      EXPECT_EQ(ErrorOf([&] { actual = RunModel(net.json(), net.params(), inputs); }), error);
      EXPECT_EQ(actual, expected) << "axis " << axis;
      resized += expected.empty() ? 0 : 1;
    }
  }
  EXPECT_GT(resized, CountGraphs());
}

}  // namespace
}  // namespace opreg::test
