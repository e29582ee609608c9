// argmax and argmin. The first of equal elements wins, and NaN beats any number.
#include <cmath>

#include "base/elements.h"
#include "base/integers.h"
#include "opreg/op_traits.h"
#include "ops/common/descriptors.h"
#include "ops/common/for_each.h"
#include "ops/common/rules.h"

namespace opreg::ops {
namespace {

struct ArgParams {
  void Declare(Fields& fields) {
    fields.Optional("axis", axis, "The axis to search. By default the flattened input.");
    fields.Optional("keepdims", keepdims, "Leave what was searched in place, with extent 1.");
  }
  AroundAxis Around(const Shape& input) const {
    if (axis && input.rank() > 0) return {input, *axis};
    return {{input.size()}, input.rank() == 0 ? axis.value_or(0) : 0};
  }
  std::optional<int64_t> axis;
  bool keepdims = false;
};

constexpr ArgParams kOverChannels = {.axis = 1};

enum Extreme { kSmallest = -1, kLargest = 1 };

Shape Searched(const ShapeInference& shapes, const ArgParams& p) {
  const Shape input = shapes.in(0);
  const AroundAxis around = p.Around(input);
  Require(around.extent > 0 || around.rows() == 0, "shape ", input, " has no element to find");
  if (!p.axis || input.rank() == 0)
    return OrOneElement(shapes, Shape::OfRank(p.keepdims ? input.rank() : 0, 1));
  const int axis = input.Axis(*p.axis);
  return p.keepdims ? input.With(axis, 1) : OrOneElement(shapes, input.Without(axis));
}

// Reverses the order if `sign` is -1. Unlike its negative, the complement of an integer always
// fits.
template <typename T>
OPREG_HD T Oriented(T x, T sign) {
  if constexpr (std::is_integral_v<T>) {
    return sign < 0 ? ~x : x;
  } else {
    return sign * x;
  }
}

// Neighbouring rows are searched together, which reads memory in order.
template <typename T>
Kernel BuildSearchOf(const AroundAxis& around, T sign, DType dtype) {
  constexpr int64_t kTile = 64;
  constexpr int64_t kShortestLoneRow = 16;
  // Short rows that follow each other are neighbours too.
  const bool are_short = around.inner == 1 && around.extent < kShortestLoneRow;
  const int64_t neighbours = are_short ? around.outer : around.inner;
  const int64_t apart = are_short ? around.extent : 1;
  const int64_t tiles = CeilDiv(neighbours, kTile);
  const int64_t cost = around.extent * std::min(neighbours, kTile);
  return ForEach((are_short ? 1 : around.outer) * tiles, cost,
                 [=] OPREG_HD(int64_t tile, const T* x, void* y) {
                   const int64_t first = tile % tiles * kTile;
                   const int64_t width = neighbours - first < kTile ? neighbours - first : kTile;
                   const int64_t row = tile / tiles * neighbours + first;
                   x += around.RowStart(row);
                   T best[kTile];
                   int64_t where[kTile];
                   for (int64_t i = 0; i < width; ++i) {
                     best[i] = Oriented(x[i * apart], sign);
                     where[i] = 0;
                   }
                   for (int64_t k = 1; k < around.extent; ++k) {
                     for (int64_t i = 0; i < width; ++i) {
                       const T value = Oriented(x[k * around.inner + i * apart], sign);
                       if (value <= best[i] || std::isnan(best[i])) continue;
                       best[i] = value;
                       where[i] = k;
                     }
                   }
                   for (int64_t i = 0; i < width; ++i) StoreElement(y, dtype, row + i, where[i]);
                 });
}

Kernel BuildSearch(const KernelSetup& setup, const ArgParams& p, Extreme extreme) {
  const AroundAxis around = p.Around(setup.in(0).shape);
  const DType dtype = setup.out().dtype;
  if (setup.in(0).dtype == DType::kFloat32) return BuildSearchOf<float>(around, extreme, dtype);
  if (setup.in(0).dtype == DType::kInt64) return BuildSearchOf<int64_t>(around, extreme, dtype);
  return BuildSearchOf<double>(around, extreme, dtype);
}

bool IsSearchable(const NodeView& node) {
  const DType dtype = node.in(0).dtype;
  return dtype == DType::kFloat32 || dtype == DType::kFloat64 || dtype == DType::kInt64;
}

std::optional<ChannelsLast> SearchChannelsLast(const NodeView& node) {
  const std::optional<int64_t> axis = node.params<ArgParams>().axis;
  if (!axis || node.in(0).shape.rank() != 4) return std::nullopt;
  return ChannelsLast{{{"axis", Str(ChannelsLastAxis(node.in(0).shape.Axis(*axis)))}}};
}

OpDef DefineSearch(Transaction& tx, std::string_view name, Extreme extreme, const char* dtype) {
  const char* which = extreme == kLargest ? "largest" : "smallest";
  return OpDef(tx, name, Str("The index of the ", which, " element along an axis, ", dtype, "."))
      .inputs({"data"})
      .params<ArgParams>()
      .output_shape(
          [](const ShapeInference& shapes) { return Searched(shapes, shapes.params<ArgParams>()); })
      .set(kChannelsLast, SearchChannelsLast)
      .primitive([sign = static_cast<float>(extreme)](const NodeView& node) {
        return ArgmaxDesc{node.params<ArgParams>().Around(node.in(0).shape), sign};
      })
      .kernel(
          [=](KernelSetup& setup) {
            return BuildSearch(setup, setup.params<ArgParams>(), extreme);
          },
          IsSearchable);
}

}  // namespace

void RegisterArgmax(Transaction& tx) {
  for (const Extreme extreme : {kLargest, kSmallest}) {
    const char* name = extreme == kLargest ? "argmax" : "argmin";
    DefineSearch(tx, name, extreme, "in the input's dtype");
    DefineSearch(tx, Str("_npi_", name), extreme, "as int64").types(OutputIs<DType::kInt64>);
  }
  OpDef(tx, "argmax_channel", "argmax along axis 1.")
      .inputs({"data"})
      .output_shape([](const ShapeInference& shapes) { return Searched(shapes, kOverChannels); })
      .primitive([](const NodeView& node) {
        return ArgmaxDesc{{node.in(0).shape, 1}, 1};
      })
      .kernel([](KernelSetup& setup) { return BuildSearch(setup, kOverChannels, kLargest); },
              IsSearchable);
}

}  // namespace opreg::ops
