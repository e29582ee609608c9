// The samplers that count how often each outcome occurs in a number of trials.
#include <algorithm>
#include <cmath>

#include "base/elements.h"
#include "graph/attr_text.h"
#include "ops/common/rules.h"
#include "ops/create/create.h"
#include "ops/random/sampling.h"
#include "ops/random/variates.h"

namespace opreg::ops {
namespace {

// Shares `trials` out among `kinds`, as elements from `first` on of output 0. The last kind has the
// chance that the others leave.
template <typename Chance>
void DrawCounts(const KernelCall& call, Variates random, double trials, int64_t kinds,
                const Chance& chance_of, DType dtype, int64_t first) {
  double rest = 1;
  for (int64_t kind = 0; kind < kinds; ++kind) {
    const double chance = kind + 1 < kinds ? std::min(chance_of(kind), rest) : rest;
    const double count = chance == rest ? trials : random.Binomial(trials, chance / rest);
    StoreElement(call.out(), dtype, first + kind, count);
    trials -= count;
    rest -= chance;
  }
}

struct NumpyCountsParams {
  void Declare(Fields& fields) {
    fields.Required("n", trials, "The number of trials.").AtLeast(0);
    fields.Optional("pvals", chances, "Of each outcome, or None to take them from the input.");
    fields.Optional("size", size, "The shape of the experiments.").AtLeast(0);
  }

  int64_t trials = 0;
  Reals chances;
  Ints size;
};

// An empty list of chances is a list all the same.
uint32_t CountChanceInputs(const NodeAttrs& attrs) {
  const auto listed = attrs.dict.find("pvals");
  return listed == attrs.dict.end() || IsNone(listed->second) ? 1 : 0;
}

Shape NumpyCountsShape(const ShapeInference& shapes) {
  const auto& p = shapes.params<NumpyCountsParams>();
  if (shapes.num_inputs() == 0) return Shape(p.size).Append(std::ssize(p.chances));
  RequireRank(shapes, 0, 1, 1);
  return Shape(p.size).Append(shapes.in(0));
}

Sampler BuildNumpyCounts(KernelSetup& setup) {
  const int64_t kinds = setup.out().shape.back();
  const DType real = setup.num_inputs() > 0 ? setup.in(0).dtype : DType::kFloat64;
  return [=, p = setup.params<NumpyCountsParams>(), rows = setup.out().shape.size() / kinds](
             const KernelCall& call, const RandomStream& stream) {
    const void* chances = p.chances.empty() ? call.in(0) : p.chances.data();
    const auto chance_of = [&](int64_t kind) { return LoadElement<double>(chances, real, kind); };
    double sum = 0;
    for (int64_t kind = 0; kind + 1 < kinds; ++kind) {
      Require(chance_of(kind) >= 0, "a chance is ", chance_of(kind), ", but must be at least 0");
      sum += chance_of(kind);
    }
    constexpr double kRounding = 1e-3;
    Require(sum <= 1 + kRounding, "the chances add up to ", sum, ", which is more than 1");
    call.ParallelFor(rows, kDrawCost * kinds, [&](int64_t begin, int64_t end) {
      for (int64_t row = begin; row < end; ++row) {
        DrawCounts(call, {stream, row}, p.trials, kinds, chance_of, DType::kInt64, row * kinds);
      }
    });
  };
}

struct CountsParams {
  void Declare(Fields& fields) {
    fields.Optional("shape", shape, "The shape of the experiments with each row.").AtLeast(0);
    fields.Ignored({"ctx", "dtype"});
  }
  Ints shape;
};

Shape CountsShape(const ShapeInference& shapes) {
  const Shape trials = shapes.in(0);
  const Shape chances = shapes.in(1);
  Require(chances.rank() > 0 && chances.Without(chances.rank() - 1) == trials, "p has shape ",
          chances, ", but must have that of n, ", trials, ", and one more axis");
  return Shape(trials).Append(Shape(shapes.params<CountsParams>().shape)).Append(chances.back());
}

Sampler BuildCounts(KernelSetup& setup) {
  const int64_t kinds = setup.out().shape.back();
  const int64_t rows = setup.out().shape.size() / kinds;
  const int64_t repeats = rows / setup.in(0).shape.size();
  return [=, dtype = setup.in(0).dtype, real = setup.in(1).dtype](const KernelCall& call,
                                                                  const RandomStream& stream) {
    call.ParallelFor(rows, kDrawCost * kinds, [&](int64_t begin, int64_t end) {
      for (int64_t row = begin; row < end; ++row) {
        const auto trials = LoadElement<double>(call.in(0), dtype, row / repeats);
        const auto chance_of = [&](int64_t kind) {
          return LoadElement<double>(call.in(1), real, row / repeats * kinds + kind);
        };
        DrawCounts(call, {stream, row}, trials, kinds, chance_of, dtype, row * kinds);
      }
    });
  };
}

}  // namespace

void RegisterMultinomial(Transaction& tx) {
  DefineSampler(tx, "_npi_multinomial", "Counts how often each outcome occurs in n trials.",
                BuildNumpyCounts)
      .inputs({"a"}, FCount(CountChanceInputs))
      .params<NumpyCountsParams>()
      .output_shape(NumpyCountsShape)
      .types(OutputsAreInt64);

  DefineSampler(tx, "_npx__random_multinomial",
                "Counts how often each outcome occurs in n trials, for each row of chances in p.",
                BuildCounts)
      .inputs({"n", "p"})
      .params<CountsParams>()
      .output_shape(CountsShape)
      .types(OutputTypeOfFirstInput);
}

}  // namespace opreg::ops
