// The samplers that pick whole numbers: from a range, by weights, or as a permutation.
#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <numeric>
#include <span>

#include "base/elements.h"
#include "ops/common/rules.h"
#include "ops/create/create.h"
#include "ops/random/sampling.h"
#include "ops/random/variates.h"

namespace opreg::ops {
namespace {

// Sets element i of output 0 to draw(random), with the draws of that element.
template <typename Draw>
void DrawIntegers(const KernelCall& call, const RandomStream& stream, int64_t count, DType dtype,
                  const Draw& draw) {
  call.ParallelFor(count, kDrawCost, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      Variates random(stream, i);
      StoreElement(call.out(), dtype, i, static_cast<int64_t>(draw(random)));
    }
  });
}

int64_t DistinctScratchBytes(int64_t count) {
  return std::bit_ceil<uint64_t>(2 * count) * sizeof(int64_t);
}

// Fills `picks` with what draw() gives, which is never negative, and skips repeats. Returns the
// number of draws. The scratch memory becomes a hash set, since a kernel must not allocate.
template <typename Draw>
int64_t DrawDistinct(std::span<int64_t> picks, std::byte* scratch, const Draw& draw) {
  constexpr int64_t kFree = -1;
  const std::span seen(reinterpret_cast<int64_t*>(scratch),
                       DistinctScratchBytes(std::ssize(picks)) / sizeof(int64_t));
  std::fill(seen.begin(), seen.end(), kFree);
  int64_t draws = 0;
  for (size_t found = 0; found < picks.size(); ++draws) {
    const auto pick = static_cast<int64_t>(draw());
    size_t slot = (static_cast<uint64_t>(pick) * 0x9e3779b97f4a7c15 >> 24) % seen.size();
    while (seen[slot] != kFree && seen[slot] != pick) slot = (slot + 1) % seen.size();
    if (seen[slot] == kFree) seen[slot] = picks[found++] = pick;
  }
  return draws;
}

// Picks indices in proportion to their weights, in memory that the caller owns. A weight that is
// negative or NaN counts as 0. Thread-safe.
class Categorical {
 public:
  // There is at least one weight. They start at element `first` of the input.
  Categorical(const void* weights, DType dtype, int64_t first, std::span<double> storage)
      : sums_(storage) {
    double sum = 0;
    for (double& partial : storage) {
      partial = sum += std::max(0.0, LoadElement<double>(weights, dtype, first++));
    }
  }

  int64_t operator()(Variates& random) const {
    const double target = random.Uniform() * sums_.back();
    return std::lower_bound(sums_.begin(), sums_.end() - 1, target) - sums_.begin();
  }

 private:
  std::span<const double> sums_;
};

struct RandintParams {
  void Declare(Fields& fields) {
    DeclareLong(fields, "low", low, "The least integer.");
    DeclareLong(fields, "high", high, "One more than the greatest.");
    fields.Optional("shape", shape, "The shape of the draws.");
    fields.Optional("dtype", dtype, "int32, which is the default, or int64.");
    fields.Ignored({"ctx"});
  }
  void Check() const {
    Require(low && low < high, "low must be below high");
    Require(output_type() == DType::kInt64 ||
                (output_type() == DType::kInt32 && low >= INT32_MIN && high <= int64_t{1} << 31),
            "its output must be int32 or int64 and hold the range, but would be ", output_type());
  }
  DType output_type() const { return dtype.value_or(DType::kInt32); }

  std::optional<int64_t> low;
  std::optional<int64_t> high;
  std::optional<Ints> shape;
  std::optional<DType> dtype;
};

Sampler BuildRandint(KernelSetup& setup) {
  const auto& p = setup.params<RandintParams>();
  const auto low = static_cast<uint64_t>(p.low.value_or(0));
  const uint64_t range = static_cast<uint64_t>(p.high.value_or(0)) - low;
  return [=, count = setup.out().shape.size(), dtype = setup.out().dtype](
             const KernelCall& call, const RandomStream& stream) {
    DrawIntegers(call, stream, count, dtype, [&](Variates& r) { return low + r.Below(range); });
  };
}

struct CategoricalParams {
  void Declare(Fields& fields) {
    fields.Optional("shape", shape, "The shape of the draws from each distribution.").AtLeast(0);
    fields.Optional("get_prob", gives_chances, "Also give the logarithm of each pick's chance.");
    fields.Optional("dtype", dtype, "Of the picks.");
  }
  int64_t num_outputs() const { return gives_chances ? 2 : 1; }

  Ints shape;
  bool gives_chances = false;
  DType dtype = DType::kInt32;
};

void InferCategorical(ShapeInference& shapes) {
  RequireRank(shapes, 0, 1);
  const Shape chances = shapes.in(0);
  Require(chances.back() > 0, "there is nothing to pick from in shape ", chances);
  Shape picks = chances.Without(chances.rank() - 1);
  picks.Append(Shape(shapes.params<CategoricalParams>().shape));
  if (picks.rank() == 0) picks = {1};  // Even in NumPy mode.
  for (int i = 0; i < shapes.num_outputs(); ++i) shapes.set_out(i, picks);
}

Sampler BuildCategorical(KernelSetup& setup) {
  const int64_t kinds = setup.in(0).shape.back();
  const int64_t rows = setup.in(0).shape.size() / kinds;
  const int64_t picks = setup.out().shape.size() / rows;
  setup.ReserveLaneScratch(kinds * sizeof(double));
  return [=, real = setup.in(0).dtype, dtype = setup.out().dtype](const KernelCall& call,
                                                                  const RandomStream& stream) {
    const auto draw_rows = [&](int64_t begin, int64_t end, std::byte* scratch) {
      for (int64_t row = begin; row < end; ++row) {
        const Categorical categorical(call.in(0), real, row * kinds,
                                      std::span(reinterpret_cast<double*>(scratch), kinds));
        for (int64_t i = row * picks; i < (row + 1) * picks; ++i) {
          Variates random(stream, i);
          const int64_t pick = categorical(random);
          StoreElement(call.out(), dtype, i, pick);
          if (call.out(1) == nullptr) continue;
          const auto chance = LoadElement<double>(call.in(0), real, row * kinds + pick);
          StoreElement(call.out(1), real, i, std::log(chance));
        }
      }
    };
    call.ParallelFor(rows, 4 * kinds + kDrawCost * picks, draw_rows);
  };
}

struct ChoiceParams {
  void Declare(Fields& fields) {
    DeclareLong(fields, "a", kinds, "How many there are to pick from, or None: the first input's.");
    fields.Optional("size", size, "The shape of the picks.").AtLeast(0);
    fields.Optional("replace", may_repeat, "Whether an index may be picked again.");
    fields.Optional("weighted", is_weighted, "Whether the last input has a chance for each.");
    fields.Ignored({"ctx"});
  }
  int64_t num_inputs() const { return int64_t{!kinds} + int64_t{is_weighted}; }

  std::optional<int64_t> kinds;
  Ints size;
  bool may_repeat = true;
  bool is_weighted = false;
};

int64_t KindsOf(const NodeView& node) {
  const std::optional<int64_t> kinds = node.params<ChoiceParams>().kinds;
  return kinds ? *kinds : node.in(0).shape.size();
}

Shape ChoiceShape(const ShapeInference& shapes) {
  const auto& p = shapes.params<ChoiceParams>();
  const int64_t kinds = p.kinds ? *p.kinds : shapes.in(0).size();
  const Shape picks = OrOneElement(shapes, Shape(p.size));
  picks.CheckLimits();
  Require(kinds >= (p.may_repeat ? std::min<int64_t>(picks.size(), 1) : picks.size()),
          "it cannot pick ", picks.size(), " from ", kinds);
  if (p.is_weighted) {
    const Shape chances = shapes.in(shapes.num_inputs() - 1);
    Require(chances.size() == kinds, "it needs ", kinds, " chances, but has shape ", chances);
  }
  return picks;
}

// Each index waits for an exponential time, at the rate of its weight. The first to come are
// picked.
Sampler BuildWeightedPicks(KernelSetup& setup, int input) {
  using Arrival = std::pair<double, int64_t>;
  const int64_t kinds = KindsOf(setup);
  const Scratch area = setup.ReserveScratch(kinds * sizeof(Arrival));
  return [=, count = setup.out().shape.size(), real = setup.in(input).dtype](
             const KernelCall& call, const RandomStream& stream) {
    auto* arrivals = call.get<Arrival>(area);
    for (int64_t i = 0; i < kinds; ++i) {
      const auto weight = LoadElement<double>(call.in(input), real, i);
      arrivals[i] = {weight > 0 ? Variates(stream, i).Exponential() / weight : INFINITY, i};
    }
    std::partial_sort(arrivals, arrivals + count, arrivals + kinds);
    for (int64_t i = 0; i < count; ++i) call.out<int64_t>()[i] = arrivals[i].second;
  };
}

Sampler BuildChoice(KernelSetup& setup) {
  const auto& p = setup.params<ChoiceParams>();
  const int64_t kinds = KindsOf(setup);
  const int64_t count = setup.out().shape.size();
  const int input = setup.num_inputs() - 1;
  if (p.is_weighted && !p.may_repeat) return BuildWeightedPicks(setup, input);
  if (p.is_weighted) {
    return [=, sums = setup.ReserveScratch(kinds * sizeof(double)), real = setup.in(input).dtype](
               const KernelCall& call, const RandomStream& stream) {
      DrawIntegers(call, stream, count, DType::kInt64,
                   Categorical(call.in(input), real, 0, std::span(call.get<double>(sums), kinds)));
    };
  }
  if (p.may_repeat) {
    return [=](const KernelCall& call, const RandomStream& stream) {
      DrawIntegers(call, stream, count, DType::kInt64, [&](Variates& r) { return r.Below(kinds); });
    };
  }
  return [=, seen = setup.ReserveScratch(DistinctScratchBytes(count))](const KernelCall& call,
                                                                       const RandomStream& stream) {
    Variates random(stream, 0);
    DrawDistinct(std::span(call.out<int64_t>(), count), call.get<std::byte>(seen),
                 [&] { return random.Below(kinds); });
  };
}

struct ZipfParams {
  void Declare(Fields& fields) {
    fields.Required("range_max", kinds, "One more than the greatest integer.").AtLeast(1);
    fields.Optional("shape", shape, "(rows, draws in each).");
  }
  int64_t kinds = 1;
  std::optional<Ints> shape;
};

void InferZipf(ShapeInference& shapes) {
  const auto& p = shapes.params<ZipfParams>();
  InferGivenShape(shapes, p.shape);
  shapes.set_out(0, Shape::OfRank(2));
  Require(shapes.out()[1] <= p.kinds, "it cannot pick ", shapes.out()[1], " from ", p.kinds);
  shapes.set_out(1, {shapes.out()[0]});
}

Sampler BuildZipf(KernelSetup& setup) {
  const int64_t count = setup.out().shape[1];
  setup.ReserveLaneScratch(DistinctScratchBytes(count));
  return [=, rows = setup.out().shape[0], range = std::log(setup.params<ZipfParams>().kinds)](
             const KernelCall& call, const RandomStream& stream) {
    call.ParallelFor(rows, kDrawCost * count, [&](int64_t begin, int64_t end, std::byte* seen) {
      for (int64_t row = begin; row < end; ++row) {
        Variates random(stream, row);
        call.out<int64_t>(1)[row] =
            DrawDistinct(std::span(call.out<int64_t>() + row * count, count), seen,
                         [&] { return std::llround(std::exp(random.Uniform() * range)) - 1; });
      }
    });
  };
}

Sampler BuildShuffle(KernelSetup& setup) {
  const int64_t rows = setup.out().shape.rank() > 0 ? setup.out().shape[0] : 1;
  const int64_t bytes = setup.out().bytes() / rows;
  return [=, area = setup.ReserveScratch(rows * sizeof(int64_t))](const KernelCall& call,
                                                                  const RandomStream& stream) {
    auto* order = call.get<int64_t>(area);
    std::iota(order, order + rows, int64_t{0});
    Variates random(stream, 0);
    for (int64_t i = 1; i < rows; ++i) std::swap(order[i], order[random.Below(i + 1)]);
    call.ParallelFor(rows, bytes, [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) {
        std::memcpy(call.out<char>() + i * bytes, call.in<char>(0) + order[i] * bytes, bytes);
      }
    });
  };
}

}  // namespace

void RegisterChoices(Transaction& tx) {
  DefineSampler(tx, "_random_randint", "Draws integers evenly from [low, high).", BuildRandint)
      .aliases({"random_randint", "_npi_random_randint"})
      .inputs({})
      .params<RandintParams>()
      .shapes([](ShapeInference& shapes) {
        InferGivenShape(shapes, shapes.params<RandintParams>().shape);
      })
      .types([](TypeInference& types) {
        types.set_out(0, types.params<RandintParams>().output_type());
      });

  // MXNet 2.0 has the second name, and means _npx__random_multinomial by the first.
  for (const Names& names :
       {Names{"sample_multinomial"}, Names{"sample_categorical", "_npx__random_categorical"}}) {
    DefineSampler(tx, Str("_", names[0]),
                  "Picks indices along the last axis, with the chances that the data has there.",
                  BuildCategorical)
        .aliases(names)
        .inputs({"data"})
        .params<CategoricalParams>()
        .outputs({"output0", "output1"}, CountOf(&CategoricalParams::num_outputs))
        .forward_shapes(InferCategorical)
        .types([](TypeInference& types) {
          types.set_out(0, types.params<CategoricalParams>().dtype);
          if (types.num_outputs() > 1) types.Unify(0, 1);
        });
  }

  DefineSampler(tx, "_npi_choice", "Picks indices, evenly or with given chances.", BuildChoice)
      .inputs({"input1", "input2"}, CountOf(&ChoiceParams::num_inputs))
      .params<ChoiceParams>()
      .output_shape(ChoiceShape)
      .types(OutputsAreInt64);

  DefineSampler(tx, "_sample_unique_zipfian",
                "Fills each row with distinct integers, whose logarithms are spread evenly. The "
                "second output counts the draws that each row took.",
                BuildZipf)
      .inputs({})
      .params<ZipfParams>()
      .outputs({"output0", "output1"})
      .shapes(InferZipf)
      .types(OutputsAreInt64);

  DefineSampler(tx, "_shuffle", "Puts the slices along axis 0 into a random order.", BuildShuffle)
      .aliases({"shuffle", "_npi_shuffle"})
      .inputs({"data"})
      .same_shape();
}

}  // namespace opreg::ops
