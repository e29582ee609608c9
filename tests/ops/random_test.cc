// The samplers, by their moments and by what their draws must never be.
#include <gmock/gmock.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>
#include <set>

#include "base/threads.h"
#include "capi/predictor.h"
#include "opreg/c_predict_api.h"
#include "support/net.h"
#include "support/samples.h"

namespace opreg::test {
namespace {

using testing::AllOf;
using testing::Each;
using testing::ElementsAre;
using testing::Ge;
using testing::HasSubstr;
using testing::Lt;

constexpr int64_t kDraws = 40000;

// Within five standard errors, which are estimated from the draws.
testing::AssertionResult HasMoments(const std::vector<double>& draws, double mean,
                                    double variance) {
  const auto count = static_cast<double>(draws.size());
  const auto moment = [&](int order) {
    double sum = 0;
    for (const double x : draws) sum += std::pow(x - mean, order);
    return sum / count;
  };
  if (std::abs(moment(1)) <= 5 * std::sqrt(variance / count) &&
      std::abs(moment(2) - variance) <= 5 * std::sqrt(moment(4) / count)) {
    return testing::AssertionSuccess();
  }
  return testing::AssertionFailure() << "the mean is " << mean + moment(1) << ", not " << mean
                                     << ", and the variance " << moment(2) << ", not " << variance;
}

// Whether 0, 1, 2... occur with these chances, and nothing else does.
testing::AssertionResult HasChances(const std::vector<double>& draws,
                                    const std::vector<double>& chances) {
  const auto total = static_cast<double>(draws.size());
  int64_t counted = 0;
  for (size_t kind = 0; kind < chances.size(); ++kind) {
    const int64_t count = std::count(draws.begin(), draws.end(), kind);
    const double expected = total * chances[kind];
    if (std::abs(count - expected) > 5 * std::sqrt(expected * (1 - chances[kind]))) {
      return testing::AssertionFailure()
             << kind << " occurs " << count << " times, not " << expected;
    }
    counted += count;
  }
  return counted == total ? testing::AssertionSuccess()
                          : testing::AssertionFailure() << total - counted << " draws are strays";
}

std::vector<double> EveryNth(const Tensor& tensor, size_t first, size_t step) {
  const std::vector<double> all = tensor.elements();
  std::vector<double> some;
  for (size_t i = first; i < all.size(); i += step) some.push_back(all[i]);
  return some;
}

struct Law {
  std::string name;
  std::vector<std::pair<std::string, double>> parameters;
  double mean;
  double variance;
};

std::vector<Law> ClassicLaws() {
  return {{"uniform", {{"low", -1}, {"high", 5}}, 2, 3},
          {"normal", {{"loc", 3}, {"scale", 2}}, 3, 4},
          {"gamma", {{"alpha", 0.25}, {"beta", 2}}, 0.5, 1},
          {"gamma", {{"alpha", 9}, {"beta", 0.5}}, 4.5, 2.25},
          {"exponential", {{"lam", 4}}, 0.25, 0.0625},
          {"poisson", {{"lam", 0.5}}, 0.5, 0.5},
          {"poisson", {{"lam", 33}}, 33, 33},
          {"poisson", {{"lam", 1e6}}, 1e6, 1e6},
          {"binomial", {{"n", 7}, {"p", 0.25}}, 1.75, 1.3125},
          {"binomial", {{"n", 4000}, {"p", 0.75}}, 3000, 750},
          {"negative_binomial", {{"k", 3}, {"p", 0.25}}, 9, 36},
          {"generalized_negative_binomial", {{"mu", 20}, {"alpha", 0.5}}, 20, 220},
          {"generalized_negative_binomial", {{"mu", 2}, {"alpha", 0}}, 2, 2}};
}

std::vector<Law> NumpyLaws() {
  using std::numbers::pi;
  return {{"uniform", {{"low", -1}, {"high", 5}}, 2, 3},
          {"normal", {{"loc", 3}, {"scale", 2}}, 3, 4},
          {"gamma", {{"shape", 2}, {"scale", 3}}, 6, 18},
          {"exponential", {{"scale", 4}}, 4, 16},
          {"gumbel", {{"loc", 1}, {"scale", 2}}, 1 + 2 * std::numbers::egamma, 4 * pi * pi / 6},
          {"logistic", {{"loc", 1}, {"scale", 2}}, 1, 4 * pi * pi / 3},
          {"laplace", {{"loc", 1}, {"scale", 2}}, 1, 8},
          {"rayleigh", {{"scale", 2}}, 2 * std::sqrt(pi / 2), 2 * (4 - pi)},
          {"pareto", {{"a", 11}}, 0.1, 11.0 / 900},
          {"powerd", {{"a", 3}}, 0.75, 3.0 / 80},
          {"weibull", {{"a", 2}}, std::sqrt(pi) / 2, 1 - pi / 4},
          {"bernoulli", {{"prob", 0.25}}, 0.25, 0.1875}};
}

class Draws : public testing::Test {
 protected:
  void SetUp() override { MXRandomSeed(1); }
};

TEST_F(Draws, OfEachClassicFormHaveTheirMoments) {
  for (const Law& law : ClassicLaws()) {
    SCOPED_TRACE(law.name);
    AttrDict numbers;
    std::vector<Tensor> tensors;
    for (const auto& [key, value] : law.parameters) {
      numbers[key] = Str(value);
      tensors.push_back(Filled({2}, value));
    }
    const Tensor like = RunOp("_random_" + law.name + "_like", {Filled({kDraws}, 0)}, numbers);
    numbers["shape"] = Str(kDraws);
    const Tensor plain = RunOp("random_" + law.name, {}, numbers);
    const Tensor each = RunOp("sample_" + law.name, tensors, {{"shape", Str(kDraws / 2)}});
    EXPECT_EQ(each.shape, (Shape{2, kDraws / 2}));
    for (const Tensor& draws : {like, plain, each}) {
      EXPECT_TRUE(HasMoments(draws.elements(), law.mean, law.variance));
    }
  }
}

TEST_F(Draws, OfEachNumpyFormHaveTheirMoments) {
  for (const Law& law : NumpyLaws()) {
    // Each parameter is a number or a tensor, as a bit of `forms` says.
    for (int forms = 0; forms < 1 << law.parameters.size(); ++forms) {
      AttrDict attrs = {{"size", Str("(", kDraws / 2, ", 2)")}};
      std::vector<Tensor> tensors;
      for (int bit = 1; const auto& [key, value] : law.parameters) {
        attrs[key] = (forms & bit) != 0 ? "None" : Str(value);
        if ((forms & bit) != 0) tensors.push_back(Filled({2}, value));
        bit *= 2;
      }
      const Tensor draws = RunOp("_npi_" + law.name, tensors, attrs);
      EXPECT_TRUE(HasMoments(draws.elements(), law.mean, law.variance)) << law.name << forms;
    }
  }
}

TEST_F(Draws, OfCountsHaveTheChanceOfEachCount) {
  std::vector<double> poisson = {std::exp(-40.0)};
  std::vector<double> binomial = {std::pow(0.6, 100)};
  for (int k = 1; k <= 100; ++k) {
    poisson.push_back(poisson.back() * 40 / k);
    binomial.push_back(binomial.back() * (101 - k) / k * 0.4 / 0.6);
  }
  // The tails are too rare to be judged one by one.
  const auto has_chances = [](const Tensor& tensor, std::vector<double> chances) {
    std::vector<double> draws = tensor.elements();
    for (double& draw : draws) draw = std::clamp(draw, 28.0, 52.0) - 28;
    chances[28] = std::accumulate(chances.begin(), chances.begin() + 29, 0.0);
    chances[52] = std::accumulate(chances.begin() + 52, chances.end(), 0.0);
    return HasChances(draws, {chances.begin() + 28, chances.begin() + 53});
  };
  const std::string shape = Str(kDraws);
  EXPECT_TRUE(
      has_chances(RunOp("_random_poisson", {}, {{"lam", "40"}, {"shape", shape}}), poisson));
  EXPECT_TRUE(has_chances(
      RunOp("_random_binomial", {}, {{"n", "100"}, {"p", "0.4"}, {"shape", shape}}), binomial));
}

TEST_F(Draws, EndWhateverTheParameters) {
  const std::vector<double> odd = {kNan, -kInf, -1e300, -3,   -0.5, 0,       1e-300,
                                   0.5,  1,     40,     1e17, 1e30, 1.7e308, kInf};
  const int64_t count = std::ssize(odd);
  std::vector<double> pairs[2];
  for (int64_t i = 0; i < count * count; ++i) {
    pairs[0].push_back(odd[i / count]);
    pairs[1].push_back(odd[i % count]);
  }
  for (const Law& law : ClassicLaws()) {
    std::vector<Tensor> tensors(law.parameters.size());
    for (size_t i = 0; i < tensors.size(); ++i) {
      tensors[i] = Tensor::Of({count * count}, pairs[i], DType::kFloat64);
    }
    const Tensor draws = RunOp("_sample_" + law.name, tensors, {{"shape", "4"}});
    EXPECT_TRUE(std::isnan(draws.elements()[0])) << law.name;
  }
  EXPECT_THAT(RunOp("_random_poisson", {}, {{"lam", "1e30"}, {"shape", "9"}}).elements(),
              Each(testing::DoubleNear(1e30, 1e24)));
}

TEST_F(Draws, RefuseParametersOutsideTheirDomain) {
  const auto error = [](const char* op, AttrDict attrs) {
    attrs[op[1] == 'n' ? "size" : "shape"] = "1";
    return ErrorOf([&] { RunOp(op, {}, attrs); });
  };
  EXPECT_THAT(error("_random_gamma", {{"alpha", "-1"}}),
              HasSubstr("'alpha' is -1, but must be at least 0"));
  EXPECT_THAT(error("_npi_weibull", {{"a", "0"}}), HasSubstr("'a' is 0, but must be above 0"));
  EXPECT_THAT(error("_npi_bernoulli", {{"prob", "1.5"}}), HasSubstr("must be from 0 to 1"));
  EXPECT_THAT(error("_random_randint", {{"low", "3"}, {"high", "3"}}), HasSubstr("below high"));
  EXPECT_THAT(error("_random_randint", {{"low", "0"}, {"high", "4294967296"}}),
              HasSubstr("hold the range"));
  EXPECT_THAT(error("_npi_choice", {{"a", "0"}}), HasSubstr("cannot pick 1 from 0"));
  EXPECT_THAT(error("_npi_multinomial", {{"n", "1"}, {"pvals", "(0.7, 0.7, 0)"}}),
              HasSubstr("add up to 1.4"));
}

TEST_F(Draws, FromAUniformDistributionNeverReachHigh) {
  const auto draw = [](const char* low, const char* high, const char* dtype) {
    return RunOp("uniform", {},
                 {{"low", low}, {"high", high}, {"dtype", dtype}, {"shape", "20000"}})
        .elements();
  };
  EXPECT_THAT(draw("0", "1", "float16"), Each(AllOf(Ge(0), Lt(1))));
  EXPECT_THAT(draw("1000", "1002", "float16"), Each(AllOf(Ge(1000), Lt(1002))));
  EXPECT_THAT(draw("16777216", "16777218", "float32"), Each(16777216));
  EXPECT_THAT(draw("-3e38", "3e38", "float32"), Each(AllOf(Ge(-3.1e38), Lt(3.1e38))));
  EXPECT_THAT(draw("2", "2", "float64"), Each(2));
}

TEST_F(Draws, AreBatchedByAMarkInTheSize) {
  const Tensor means = Tensor::Of({2}, {1, 2});
  EXPECT_EQ(
      RunOp("_npi_normal", {means}, {{"loc", "None"}, {"scale", "0"}, {"size", "[-2, 2, 1]"}}),
      Tensor::Of({2, 1, 2}, {1, 2, 1, 2}));
}

TEST_F(Draws, OfAMultivariateNormalHaveItsCovariance) {
  const Tensor draws = RunOp("Custom", {Tensor::Of({2}, {1, -1}), Tensor::Of({2, 2}, {4, 3, 3, 9})},
                             {{"op_type", "mvn_fallback"}, {"size", Str(kDraws)}});
  std::vector<double> first = EveryNth(draws, 0, 2);
  const std::vector<double> second = EveryNth(draws, 1, 2);
  EXPECT_TRUE(HasMoments(first, 1, 4));
  EXPECT_TRUE(HasMoments(second, -1, 9));
  std::transform(first.begin(), first.end(), second.begin(), first.begin(), std::plus<>());
  EXPECT_TRUE(HasMoments(first, 0, 4 + 9 + 2 * 3));
}

TEST_F(Draws, OfBernoulliTakeLogitsAndAnyDtype) {
  const AttrDict attrs = {{"size", Str(kDraws)}, {"dtype", "bool"}, {"is_logit", "True"}};
  const Tensor draws = RunOp("_npi_bernoulli", {Filled({1}, std::log(3))}, attrs);
  EXPECT_EQ(draws.dtype, DType::kBool);
  EXPECT_TRUE(HasChances(draws.elements(), {0.25, 0.75}));
}

TEST_F(Draws, OfIntegersCoverTheirRange) {
  EXPECT_TRUE(
      HasChances(RunOp("_random_randint", {}, {{"low", "0"}, {"high", "3"}, {"shape", Str(kDraws)}})
                     .elements(),
                 {1.0 / 3, 1.0 / 3, 1.0 / 3}));
  const Tensor wide = RunOp("_random_randint", {},
                            {{"low", Str(INT64_MIN)},
                             {"high", Str(int64_t{1} << 62)},
                             {"shape", "9999"},
                             {"dtype", "int64"}});
  EXPECT_TRUE(HasMoments(wide.elements(), -0x1p61, std::pow(3 * 0x1p62, 2) / 12));
}

TEST_F(Draws, OfCategoriesFollowEachRow) {
  Net net;
  const Tensor chances = Tensor::Of({2, 4}, {0.1, 0, 0.9, 0, 0, 0.5, 0.25, 0.25});
  const auto picks = net.Op("_sample_multinomial", {net.Input("data", chances)},
                            {{"shape", Str(kDraws)}, {"get_prob", "True"}});
  const std::vector<Tensor> outputs = net.Output(picks).Output(picks[1]).Run();
  EXPECT_EQ(outputs[0].dtype, DType::kInt32);
  const std::vector<double> all = outputs[0].elements();
  EXPECT_TRUE(HasChances({all.begin(), all.begin() + kDraws}, {0.1, 0, 0.9, 0}));
  EXPECT_TRUE(HasChances({all.begin() + kDraws, all.end()}, {0, 0.5, 0.25, 0.25}));
  EXPECT_NEAR(outputs[1].elements()[0], std::log(chances.elements()[all[0]]), 1e-6);

  const Tensor odd = Tensor::Of({3, 2}, {kNan, kNan, -1, 0, kInf, kInf});
  EXPECT_THAT(RunOp("_sample_multinomial", {odd}).elements(), Each(AllOf(Ge(0), Lt(2))));
}

TEST_F(Draws, OfAMultinomialShareOutTheTrials) {
  const Tensor chances = Tensor::Of({3}, {0.5, 0.125, 0.375});
  const std::string size = Str(kDraws / 4);
  for (const Tensor& counts :
       {RunOp("_npi_multinomial", {chances}, {{"n", "80"}, {"size", size}}),
        RunOp("_npi_multinomial", {}, {{"n", "80"}, {"size", size}, {"pvals", "(0.5, 0.125, 0)"}}),
        RunOp("_npx__random_multinomial", {Filled({1}, 80), Tensor::Of({1, 3}, chances.elements())},
              {{"shape", size}})}) {
    for (size_t kind = 0; kind < 3; ++kind) {
      const double chance = chances.elements()[kind];
      EXPECT_TRUE(HasMoments(EveryNth(counts, kind, 3), 80 * chance, 80 * chance * (1 - chance)));
    }
    const std::vector<double> all = counts.elements();
    EXPECT_EQ(all[0] + all[1] + all[2], 80);
  }
}

// The first and the second element of output 0, over many runs.
std::array<std::vector<double>, 2> LeadingDraws(const std::string& op,
                                                const std::vector<Tensor>& inputs,
                                                const AttrDict& attrs) {
  Net net;
  std::vector<Net::Entry> entries;
  entries.reserve(inputs.size());
  for (const Tensor& input : inputs) entries.push_back(net.Input(Str("x", entries.size()), input));
  Predictor predictor = net.Output(net.Op(op, entries, attrs)).MakePredictor();
  std::array<std::vector<double>, 2> draws;
  for (int run = 0; run < 3000; ++run) {
    const std::vector<double> elements = Forward(predictor)[0].elements();
    EXPECT_EQ(std::set(elements.begin(), elements.end()).size(), elements.size());
    for (const int i : {0, 1}) draws[i].push_back(elements[i]);
  }
  return draws;
}

TEST_F(Draws, OfChoicesFollowTheirWeights) {
  const Tensor weights = Tensor::Of({3}, {0.5, 0.25, 0.25});
  const std::vector<double> even(3, 1.0 / 3);
  EXPECT_TRUE(HasChances(
      RunOp("_npi_choice", {weights}, {{"a", "None"}, {"size", "9999"}}).elements(), even));
  EXPECT_TRUE(HasChances(
      RunOp("_npi_choice", {weights}, {{"a", "3"}, {"size", "9999"}, {"weighted", "1"}}).elements(),
      weights.elements()));

  AttrDict attrs = {{"a", "3"}, {"size", "3"}, {"replace", "False"}};
  for (const auto& draws : LeadingDraws("_npi_choice", {}, attrs)) {
    EXPECT_TRUE(HasChances(draws, even));
  }
  attrs["weighted"] = "True";
  const auto [first, second] = LeadingDraws("_npi_choice", {weights}, attrs);
  EXPECT_TRUE(HasChances(first, weights.elements()));
  EXPECT_TRUE(HasChances(second, even));
}

TEST_F(Draws, OfAShuffleMoveWholeRows) {
  for (const auto& draws : LeadingDraws("shuffle", {Counting({4}, DType::kInt8)}, {})) {
    EXPECT_TRUE(HasChances(draws, {0.25, 0.25, 0.25, 0.25}));
  }
  const auto [first, second] = LeadingDraws("_shuffle", {Counting({2, 2})}, {});
  EXPECT_TRUE(HasChances(first, {0.5, 0, 0.5}));
  for (size_t i = 0; i < first.size(); ++i) ASSERT_EQ(second[i], first[i] + 1);
}

TEST_F(Draws, OfZipfAreDistinctAndCounted) {
  Net net;
  const auto zipf =
      net.Op("_sample_unique_zipfian", {}, {{"range_max", "4"}, {"shape", "(5000, 4)"}});
  const std::vector<Tensor> outputs = net.Output(zipf).Output(zipf[1]).Run();
  const auto below = [](double bound) { return std::log(bound) / std::log(4); };
  EXPECT_TRUE(HasChances(EveryNth(outputs[0], 0, 4), {below(1.5), below(2.5) - below(1.5),
                                                      below(3.5) - below(2.5), 1 - below(3.5)}));
  const std::vector<double> all = outputs[0].elements();
  EXPECT_THAT(std::set(all.end() - 4, all.end()), ElementsAre(0, 1, 2, 3));
  EXPECT_THAT(outputs[1].elements(), AllOf(Each(Ge(4)), testing::Contains(Ge(20))));
}

TEST_F(Draws, ByRejectionDoNotDependOnThreads) {
  const auto draw = [](int threads) {
    SetThreadLimit(threads);
    MXRandomSeed(3);
    return RunOp("_sample_negative_binomial", {Counting({7, 3}), Filled({7, 3}, 0.1)},
                 {{"shape", "1001"}});
  };
  const Tensor alone = draw(1);
  EXPECT_TRUE(draw(0) == alone);
}

TEST(CountSketch, AddsEachFeatureToItsPlace) {
  const Tensor signs = Tensor::Of({1, 3}, {1, -1, -1});
  const auto sketch = [&](double last_place) {
    return RunOp("_contrib_count_sketch",
                 {Counting({2, 3}), Tensor::Of({1, 3}, {2, 0, last_place}), signs},
                 {{"out_dim", "3"}});
  };
  EXPECT_EQ(sketch(2), Tensor::Of({2, 3}, {-1, 0, -2, -4, 0, -2}));
  EXPECT_THAT(ErrorOf([&] { sketch(3); }), HasSubstr("h holds 3, but out_dim is 3"));
}

}  // namespace
}  // namespace opreg::test
