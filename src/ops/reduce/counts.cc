// Operators that count elements: bincount, histogram and getnnz.
#include <algorithm>
#include <cmath>

#include "graph/shape_probe.h"
#include "ops/common/expanding.h"
#include "ops/common/rules.h"
#include "ops/index/sort.h"

namespace opreg::ops {
namespace {

constexpr const char* kCountBins = "_opreg_count_bins";

struct BincountParams {
  void Declare(Fields& fields) {
    fields.Optional("minlength", fewest, "The fewest bins.").AtLeast(0);
    fields.Optional("has_weights", has_weights, "Add up the weights instead of counting.");
  }
  int64_t num_inputs() const { return has_weights ? 2 : 1; }
  int64_t fewest = 0;
  bool has_weights = false;
};

void InferBincount(ShapeInference& shapes) {
  RequireRank(shapes, 0, 0, 1);
  shapes.set_in(shapes.num_inputs() - 1, shapes.in(0));
  shapes.set_out(0, {Probed(shapes.node().attrs()).value_or(kUnknownExtent)});
}

void InferBincountType(TypeInference& types) {
  Require(!IsFloat(types.in(0)), "it needs integers, but its data is ", types.in(0));
  types.Unify(types.num_inputs() - 1, 0);
}

// The data of a bincount. Immutable and thread-safe.
struct BinNumbers {
  explicit BinNumbers(const NodeView& node)
      : dtype(node.in(0).dtype),
        size(node.in(0).shape.size()),
        fewest(node.params<BincountParams>().fewest) {}

  int64_t At(const KernelCall& call, int64_t i) const {
    return LoadElement<int64_t>(call.in(0), dtype, i);
  }
  int64_t CountBins(const KernelCall& call) const {
    int64_t bins = fewest;
    for (int64_t i = 0; i < size; ++i) {
      const int64_t bin = At(call, i);
      Require(bin >= 0 && bin < kMaxExtent, "an element is ", bin, ", but must be from 0 to ",
              kMaxExtent - 1);
      bins = std::max(bins, bin + 1);
    }
    return bins;
  }

  DType dtype;
  int64_t size;
  int64_t fewest;
};

// Total is double, or uint64_t, which wraps.
template <typename Total>
Kernel BuildBincountIn(KernelSetup& setup) {
  const int64_t bins = setup.out().shape[0];
  const Scratch area = setup.ReserveScratch(bins * int64_t{sizeof(Total)});
  return [=, data = BinNumbers(setup), dtype = setup.out().dtype](const KernelCall& call) {
    const int64_t count = data.CountBins(call);
    Require(count == bins, "there are ", count, " bins, but what uses the output needs ", bins);
    auto* totals = call.get<Total>(area);
    std::fill_n(totals, bins, 0);
    const void* weights = call.in(1);
    for (int64_t i = 0; i < data.size; ++i) {
      totals[data.At(call, i)] += weights != nullptr ? LoadElement<Total>(weights, dtype, i) : 1;
    }
    for (int64_t bin = 0; bin < bins; ++bin) StoreElement(call.out(), dtype, bin, totals[bin]);
  };
}

struct HistogramParams {
  void Declare(Fields& fields) {
    fields.Optional("bin_cnt", bins, "The number of equal bins. Without it, bins has their edges.")
        .AtLeast(1);
    fields.Optional("range", range, "With bin_cnt: the first edge and the last.");
  }
  void Check() {
    Require(range.size() == (bins ? 2 : 0), "bin_cnt and a range of two numbers go together");
    if (!bins) return;
    Require(range[0] <= range[1] && std::isfinite(range[1] - range[0]), "the range from ", range[0],
            " to ", range[1], " must be finite and ascend");
    if (range[0] == range[1]) range = {range[0] - 0.5, range[1] + 0.5};
  }
  int64_t num_inputs() const { return bins ? 1 : 2; }

  std::optional<int64_t> bins;
  Reals range;
};

void InferHistogram(ShapeInference& shapes) {
  const std::optional<int64_t> bins = shapes.params<HistogramParams>().bins;
  const Shape edges = bins ? Shape{*bins + 1} : shapes.in(1);
  Require(edges.rank() == 1 && edges[0] >= 2, "bins has shape ", edges,
          ", but must be a vector of two or more edges");
  shapes.set_out(0, {edges[0] - 1});
  shapes.set_out(1, edges);
}

// An element is placed by arithmetic, and then moved if the edges, as its dtype has them, say so.
Kernel BuildEqualBins(const KernelSetup& setup, double low, double high) {
  return [=, bins = setup.out().shape[0], size = setup.in(0).shape.size(),
          dtype = setup.in(0).dtype](const KernelCall& call) {
    const auto n = static_cast<double>(bins);
    const auto exact_edge = [&](int64_t i) {
      return (low * (n - static_cast<double>(i)) + high * static_cast<double>(i)) / n;
    };
    const auto edge = [&](int64_t i) {
      // Not the stored integer, which may have wrapped, as 256 does in uint8.
      return IsFloat(dtype) ? LoadElement<double>(call.out(1), dtype, i)
                            : std::trunc(exact_edge(i));
    };
    for (int64_t i = 0; i <= bins; ++i) StoreElement(call.out(1), dtype, i, exact_edge(i));
    std::fill_n(call.out<int64_t>(), bins, 0);
    for (int64_t i = 0; i < size; ++i) {
      const auto x = LoadElement<double>(call.in(0), dtype, i);
      if (x < low || x > high || std::isnan(x)) continue;
      int64_t bin = std::min(ConvertElement<int64_t>((x - low) * n / (high - low)), bins - 1);
      if (bin > 0 && x < edge(bin)) --bin;
      if (bin < bins - 1 && x >= edge(bin + 1)) ++bin;
      ++call.out<int64_t>()[bin];
    }
  };
}

Kernel BuildHistogram(KernelSetup& setup) {
  const Reals& range = setup.params<HistogramParams>().range;
  if (!range.empty()) return BuildEqualBins(setup, range[0], range[1]);
  const int64_t bins = setup.out().shape[0];
  const Scratch area = setup.ReserveScratch((bins + 1) * int64_t{sizeof(uint64_t)});
  return [=, size = setup.in(0).shape.size(), dtype = setup.in(0).dtype](const KernelCall& call) {
    std::copy_n(call.in<std::byte>(1), (bins + 1) * WidthOf(dtype), call.out<std::byte>(1));
    auto* edges = call.get<uint64_t>(area);
    for (int64_t i = 0; i <= bins; ++i) edges[i] = LoadKey(call.in(1), dtype, i);
    Require(std::is_sorted(edges, edges + bins + 1), "the edges in bins must ascend");
    std::fill_n(call.out<int64_t>(), bins, 0);
    for (int64_t i = 0; i < size; ++i) {
      const uint64_t key = LoadKey(call.in(0), dtype, i);
      if (key < edges[0] || key > edges[bins]) continue;
      ++call.out<int64_t>()[std::upper_bound(edges, edges + bins, key) - edges - 1];
    }
  };
}

struct NnzParams {
  void Declare(Fields& fields) {
    fields.Optional("axis", axis, "The axis to count along. By default both.").AtLeast(0).AtMost(1);
  }
  std::optional<int64_t> axis;
};

Shape ShapeOfNnz(const ShapeInference& shapes) {
  RequireRank(shapes, 0, 2, 2);
  const std::optional<int64_t> axis = shapes.params<NnzParams>().axis;
  return axis ? shapes.in(0).Without(*axis) : Shape{1};
}

ValueId CountNonzero(Rewriter& rewriter, const Node& node) {
  const std::optional<int64_t> axis = node.attrs->params<NnzParams>().axis;
  return rewriter.Emit("_np_sum", {{"axis", axis ? Str(*axis) : "None"}},
                       {rewriter.Cast(node.inputs[0], DType::kBool)});
}

}  // namespace

void RegisterCounts(Transaction& tx) {
  OpDef(tx, "_npi_bincount", "How often each integer from 0 to the largest occurs.")
      .inputs({"data", "weights"}, CountOf(&BincountParams::num_inputs))
      .params<BincountParams>()
      .shapes(InferBincount)
      .types(InferBincountType)
      .set(kShapeProbe, kCountBins)
      .kernel([](KernelSetup& setup) {
        return IsFloat(setup.out().dtype) ? BuildBincountIn<double>(setup)
                                          : BuildBincountIn<uint64_t>(setup);
      });

  DefineProbe(tx, kCountBins, "Counts the bins of _npi_bincount.")
      .inputs({"data", "weights"}, CountOf(&BincountParams::num_inputs))
      .params<BincountParams>()
      .kernel([](KernelSetup& setup) -> Kernel {
        return [data = BinNumbers(setup)](const KernelCall& call) {
          *call.out<int64_t>() = data.CountBins(call);
        };
      });

  OpDef(tx, "_histogram", "The number of elements in each bin, and the edges. The last is closed.")
      .aliases({"_npi_histogram"})
      .inputs({"data", "bins"}, CountOf(&HistogramParams::num_inputs))
      .params<HistogramParams>()
      .outputs({"output0", "output1"})
      .forward_shapes(InferHistogram)
      .types([](TypeInference& types) {
        types.set_out(0, DType::kInt64);
        for (int i = 0; i < types.num_inputs(); ++i) types.Unify(i, 1);
      })
      .kernel(BuildHistogram);

  OpDef(tx, "_contrib_getnnz", "The number of elements of a matrix that are not 0.")
      .inputs({"data"})
      .params<NnzParams>()
      .output_shape(ShapeOfNnz)
      .types(OutputIs<DType::kInt64>)
      .set(kExpand, Expanding(CountNonzero));
}

}  // namespace opreg::ops
