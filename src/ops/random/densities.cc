// The _random_pdf_ operators. Each element of the parameters serves the samples that lie in its
// place along the leading axes. As in MXNet, nothing checks that a sample is possible.
#include <cmath>
#include <numbers>

#include "ops/common/for_each.h"
#include "ops/common/rules.h"
#include "ops/elementwise/functions.h"

namespace opreg::ops {
namespace {

double LogNegativeBinomial(double x, double successes, double chance) {
  return LogGamma(x + successes) - LogGamma(x + 1) - LogGamma(successes) +
         successes * std::log(chance) + x * std::log1p(-chance);
}

struct Density {
  const char* name;
  const char* first;
  const char* second;  // May be null.
  double (*logarithm)(double x, double first, double second);
};

constexpr Density kDensities[] = {
    {"uniform", "low", "high",
     [](double, double low, double high) { return -std::log(high - low); }},
    {"normal", "mu", "sigma",
     [](double x, double mean, double deviation) {
       const double z = (x - mean) / deviation;
       return -z * z / 2 - std::log(deviation * std::sqrt(2 * std::numbers::pi));
     }},
    {"gamma", "alpha", "beta",  // Here, unlike in the samplers, beta is a rate.
     [](double x, double shape, double rate) {
       return shape * std::log(rate) + (shape - 1) * std::log(x) - rate * x - LogGamma(shape);
     }},
    {"exponential", "lam", nullptr,
     [](double x, double rate, double) { return std::log(rate) - rate * x; }},
    {"poisson", "lam", nullptr,
     [](double x, double mean, double) { return x * std::log(mean) - LogGamma(x + 1) - mean; }},
    {"negative_binomial", "k", "p", LogNegativeBinomial},
    {"generalized_negative_binomial", "mu", "alpha",
     [](double x, double mu, double alpha) {
       return LogNegativeBinomial(x, 1 / alpha, 1 / (mu * alpha + 1));
     }},
};

struct DensityParams {
  void Declare(Fields& fields) { fields.Optional("is_log", is_log, "Give the logarithm."); }
  double Finish(double logarithm) const { return is_log ? logarithm : std::exp(logarithm); }

  bool is_log = false;
};

constexpr int64_t kDensityCost = 100;

void RequireLeadingAxes(const Shape& parameters, const Shape& samples) {
  Require(parameters.rank() <= samples.rank() && parameters == samples.Slice(0, parameters.rank()),
          "the shape of the samples, ", samples, ", must begin with that of the parameters, ",
          parameters);
}

Shape DensityShape(const ShapeInference& shapes) {
  const Shape last = shapes.in(shapes.num_inputs() - 1);
  Require(shapes.in(1) == last, "its parameters have the shapes ", shapes.in(1), " and ", last);
  RequireLeadingAxes(last, shapes.in(0));
  return shapes.in(0);
}

template <typename T>
KernelBuilder DensityBuilder(const Density& density) {
  return [logarithm = density.logarithm](KernelSetup& setup) {
    const auto p = setup.params<DensityParams>();
    const int64_t count = setup.out().shape.size();
    const int64_t run = count / setup.in(1).shape.size();
    return ForEach(count, kDensityCost, [=](int64_t i, const T* x, const T* a, const T* b, T* y) {
      y[i] = p.Finish(logarithm(x[i], a[i / run], b == nullptr ? 0 : b[i / run]));
    });
  };
}

Shape DirichletShape(const ShapeInference& shapes) {
  RequireRank(shapes, 0, 1);
  RequireRank(shapes, 1, 1);
  const Shape samples = shapes.in(0);
  const Shape alpha = shapes.in(1);
  Require(samples.back() == alpha.back(), "samples of shape ", samples,
          " do not fit alpha of shape ", alpha);
  const Shape densities = samples.Without(samples.rank() - 1);
  RequireLeadingAxes(alpha.Without(alpha.rank() - 1), densities);
  return densities.rank() == 0 ? Shape{1} : densities;
}

template <typename T>
Kernel BuildDirichlet(KernelSetup& setup) {
  const auto p = setup.params<DensityParams>();
  const Shape& shape = setup.in(1).shape;
  const int64_t kinds = shape.back();
  const int64_t count = setup.out().shape.size();
  const int64_t run = count / shape.size(0, shape.rank() - 1);
  return ForEach(count, kDensityCost * kinds, [=](int64_t i, const T* x, const T* alphas, T* y) {
    double total = 0;
    double logarithm = 0;
    for (int64_t k = 0; k < kinds; ++k) {
      const double alpha = alphas[i / run * kinds + k];
      total += alpha;
      logarithm += (alpha - 1) * std::log(double{x[i * kinds + k]}) - LogGamma(alpha);
    }
    y[i] = p.Finish(logarithm + LogGamma(total));
  });
}

OpDef DefineDensity(Transaction& tx, std::string_view name, const Names& inputs) {
  return OpDef(tx, Str("_random_pdf_", name),
               Str("The density of the ", name, " distribution at each sample."))
      .aliases({Str("random_pdf_", name)})
      .inputs(inputs)
      .params<DensityParams>()
      .types(AllFloats);
}

}  // namespace

void RegisterDensities(Transaction& tx) {
  for (const Density& density : kDensities) {
    Names inputs = {"sample", density.first};
    if (density.second != nullptr) inputs.emplace_back(density.second);
    DefineDensity(tx, density.name, inputs)
        .output_shape(DensityShape)
        .real_kernel(DensityBuilder<float>(density), DensityBuilder<double>(density));
  }
  DefineDensity(tx, "dirichlet", {"sample", "alpha"})
      .output_shape(DirichletShape)
      .real_kernel(BuildDirichlet<float>, BuildDirichlet<double>);
}

}  // namespace opreg::ops
