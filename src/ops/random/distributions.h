// The distributions of one or two parameters, a row for each.
#ifndef OPREG_OPS_RANDOM_DISTRIBUTIONS_H_
#define OPREG_OPS_RANDOM_DISTRIBUTIONS_H_

#include <array>
#include <cmath>
#include <optional>

#include "ops/random/variates.h"

namespace opreg::ops {

struct Distribution {
  enum Domain { kAny, kNotNegative, kPositive, kProbability };
  struct Parameter {
    const char* key = nullptr;
    std::optional<float> standard = std::nullopt;  // Its default.
    Domain domain = kAny;
    const char* input = key;  // What _sample_NAME calls it.
  };

  enum Traits : unsigned {
    kClassic = 1,      // The operators _random_NAME, _random_NAME_like and _sample_NAME.
    kNumpy = 2,        // The operator _npi_NAME.
    kBatched = 4,      // The operator _npi_NAME_n.
    kShowsNoise = 8,   // These two have a hidden output: the draw under the standard parameters.
    kBelowSecond = 16  // Draws must not be rounded to the second parameter.
  };

  int num_parameters() const { return parameters[1].key == nullptr ? 1 : 2; }

  const char* name;
  unsigned traits;
  const char* summary;
  std::array<Parameter, 2> parameters;
  double (*draw)(Variates&, double, double);
};

namespace distributions {

using enum Distribution::Domain;
using enum Distribution::Traits;

inline constexpr Distribution::Parameter kLocation = {"loc", 0, kAny, "mu"};
inline constexpr Distribution::Parameter kScale = {"scale", 1, kNotNegative, "sigma"};
inline constexpr Distribution::Parameter kRate = {"lam", 1, kNotNegative};
inline constexpr Distribution::Parameter kChance = {"p", 1, kProbability};
inline constexpr Distribution::Parameter kExponent = {"a", std::nullopt, kPositive};

inline double Gamma(Variates& random, double shape, double scale) {
  return scale * random.Gamma(shape);
}

inline double Logistic(Variates& random, double location, double scale) {
  const double u = random.Uniform();
  return location + scale * std::log(u / (1 - u));
}

// clang-format off
inline constexpr Distribution kAll[] = {
    {"uniform", kClassic | kNumpy | kBatched | kBelowSecond, "evenly from [low, high)",
     {{{"low", 0}, {"high", 1}}},
     [](Variates& r, double low, double high) { return std::lerp(low, high, r.Uniform()); }},
    {"normal", kClassic | kNumpy | kBatched | kShowsNoise, "from a normal distribution",
     {kLocation, kScale},
     [](Variates& r, double mean, double deviation) { return mean + deviation * r.Normal(); }},
    {"gamma", kClassic, "from a gamma distribution of shape alpha and scale beta",
     {{{"alpha", 1, kNotNegative}, {"beta", 1, kNotNegative}}}, Gamma},
    {"gamma", kNumpy, "from a gamma distribution",
     {{{"shape", 1, kNotNegative}, kScale}}, Gamma},
    {"exponential", kClassic, "from an exponential distribution of rate lam", {kRate},
     [](Variates& r, double rate, double) { return r.Exponential() / rate; }},
    {"exponential", kNumpy | kShowsNoise, "from an exponential distribution", {kScale},
     [](Variates& r, double scale, double) { return scale * r.Exponential(); }},
    {"poisson", kClassic, "from a Poisson distribution of mean lam", {kRate},
     [](Variates& r, double mean, double) { return r.Poisson(mean); }},
    {"binomial", kClassic, "the successes in n trials of chance p",
     {{{"n", 1, kNotNegative}, kChance}},
     [](Variates& r, double trials, double chance) { return r.Binomial(trials, chance); }},
    {"negative_binomial", kClassic, "the failures before k successes of chance p",
     {{{"k", 1, kNotNegative}, kChance}},
     [](Variates& r, double k, double p) { return r.Poisson(r.Gamma(k) * (1 - p) / p); }},
    {"generalized_negative_binomial", kClassic, "counts of mean mu and variance mu + alpha * mu^2",
     {{{"mu", 1, kNotNegative}, {"alpha", 1, kNotNegative}}},
     [](Variates& r, double mu, double alpha) {
       return r.Poisson(alpha == 0 ? mu : mu * alpha * r.Gamma(1 / alpha));
     }},
    {"gumbel", kNumpy | kShowsNoise, "from a Gumbel distribution", {kLocation, kScale},
     [](Variates& r, double mode, double scale) { return mode - scale * std::log(r.Exponential()); }},
    {"logistic", kNumpy | kShowsNoise, "from a logistic distribution", {kLocation, kScale},
     Logistic},
    {"laplace", kNumpy, "from a Laplace distribution", {kLocation, kScale},
     [](Variates& r, double mean, double scale) {
       const double u = 2 * r.Uniform() - 1;
       return mean + scale * std::copysign(std::log(std::abs(u)), u);
     }},
    {"rayleigh", kNumpy | kShowsNoise, "from a Rayleigh distribution", {kScale},
     [](Variates& r, double scale, double) { return scale * std::sqrt(2 * r.Exponential()); }},
    {"pareto", kNumpy, "from a Pareto distribution, less 1", {kExponent},
     [](Variates& r, double a, double) { return std::expm1(r.Exponential() / a); }},
    {"powerd", kNumpy, "from [0, 1] with the density a * x^(a - 1)", {kExponent},
     [](Variates& r, double a, double) { return std::pow(r.Uniform(), 1 / a); }},
    {"weibull", kNumpy, "from a Weibull distribution of shape a", {kExponent},
     [](Variates& r, double a, double) { return std::pow(r.Exponential(), 1 / a); }},
};

// _npi_bernoulli is one of these two.
inline constexpr Distribution kBernoulli =
    {"bernoulli", kNumpy, "1 with a chance, else 0", {{{"prob", std::nullopt, kProbability}}},
     [](Variates& r, double chance, double) { return r.Uniform() < chance ? 1.0 : 0.0; }};
inline constexpr Distribution kBernoulliOfLogit =
    {"bernoulli", kNumpy, "1 with a chance, else 0", {{{"logit"}}},
     [](Variates& r, double logit, double) { return Logistic(r, logit, 1) > 0 ? 1.0 : 0.0; }};
// clang-format on

}  // namespace distributions
}  // namespace opreg::ops

#endif  // OPREG_OPS_RANDOM_DISTRIBUTIONS_H_
