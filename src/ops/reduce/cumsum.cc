#include <algorithm>
#include <cmath>

#include "base/integers.h"
#include "opreg/op_def.h"
#include "ops/common/for_each.h"
#include "ops/common/numpy.h"
#include "ops/common/wrapping_int.h"

namespace opreg::ops {
namespace {

struct CumsumParams {
  void Declare(Fields& fields) {
    fields.Optional("axis", axis, "The axis to add along. By default the flattened input.");
    fields.Optional("dtype", dtype, "The dtype to which the elements are converted first.");
  }
  std::optional<int64_t> axis;
  std::optional<DType> dtype;
};

Shape ShapeOfCumsum(const ShapeInference& shapes) {
  const std::optional<int64_t> axis = shapes.params<CumsumParams>().axis;
  if (!axis) return {shapes.in(0).size()};
  shapes.in(0).Axis(*axis);  // Checks it.
  return shapes.in(0);
}

template <typename T>
Kernel BuildCumsum(KernelSetup& setup) {
  constexpr int64_t kTile = 128;
  const auto& p = setup.params<CumsumParams>();
  const AroundAxis around(setup.out().shape, p.axis.value_or(0));
  [[maybe_unused]] const bool truncates = p.dtype && !IsFloat(*p.dtype) && *p.dtype != DType::kBool;
  const int64_t tiles = CeilDiv(around.inner, kTile);
  const int64_t cost = around.extent * std::min(around.inner, kTile);
  return ForEach(around.outer * tiles, cost, [=] OPREG_HD(int64_t tile, const T* x, T* y) {
    const int64_t first = tile % tiles * kTile;
    const int64_t width = around.inner - first < kTile ? around.inner - first : kTile;
    const int64_t start = tile / tiles * around.extent * around.inner + first;
    Accumulator<T> totals[kTile];
    for (int64_t i = 0; i < width; ++i) totals[i] = 0;
    for (int64_t k = 0, at = start; k < around.extent; ++k, at += around.inner) {
      for (int64_t i = 0; i < width; ++i) {
        T term = x[at + i];
        if constexpr (std::is_floating_point_v<T>) term = truncates ? std::trunc(term) : term;
        totals[i] += term;
        y[at + i] = static_cast<T>(totals[i]);
      }
    }
  });
}

}  // namespace

void RegisterCumsum(Transaction& tx) {
  OpDef(tx, "_np_cumsum", "The running sum along an axis.")
      .aliases({"cumsum", "_npi_cumsum"})
      .inputs({"a"})
      .params<CumsumParams>()
      .output_shape(ShapeOfCumsum)
      .types([](TypeInference& types) {
        types.set_out(0, types.params<CumsumParams>().dtype.value_or(TypeOfSum(types.in(0))));
      })
      .real_kernel(BuildCumsum<float>, BuildCumsum<double>)
      .integer_kernel(BuildCumsum<WrappingInt>);
}

}  // namespace opreg::ops
