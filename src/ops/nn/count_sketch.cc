// _contrib_count_sketch, the random projection of compact bilinear pooling.
#include <algorithm>

#include "ops/common/rules.h"

namespace opreg::ops {
namespace {

struct SketchParams {
  void Declare(Fields& fields) {
    fields.Required("out_dim", width, "The last extent of the output.").AtLeast(1);
    fields.Ignored({"processing_batch_size"});
  }
  int64_t width = 1;
};

void InferSketch(ShapeInference& shapes) {
  RequireRank(shapes, 0, 1);
  const Shape data = shapes.in(0);
  if (!data.has_rank()) return;
  shapes.set_in(1, {1, data.back()});
  shapes.set_in(2, {1, data.back()});
  shapes.set_out(0, data.With(data.rank() - 1, shapes.params<SketchParams>().width));
}

template <typename T>
Kernel BuildSketch(KernelSetup& setup) {
  const int64_t features = setup.in(0).shape.back();
  const int64_t width = setup.out().shape.back();
  return [=, rows = setup.out().shape.size() / width](const KernelCall& call) {
    const T* places = call.in<T>(1);
    for (const T place : std::span(places, features)) {
      Require(place >= 0 && place < static_cast<double>(width), "h holds ", place,
              ", but out_dim is ", width);
    }
    call.ParallelFor(rows, features + width, [&](int64_t begin, int64_t end) {
      for (int64_t row = begin; row < end; ++row) {
        T* y = call.out<T>() + row * width;
        std::fill_n(y, width, T{0});
        for (int64_t i = 0; i < features; ++i) {
          y[static_cast<int64_t>(places[i])] +=
              call.in<T>(2)[i] * call.in<T>(0)[row * features + i];
        }
      }
    });
  };
}

}  // namespace

void RegisterCountSketch(Transaction& tx) {
  OpDef(tx, "_contrib_count_sketch",
        "Along the last axis, adds each element i, times s[i], to place h[i] of the output.")
      .inputs({"data", "h", "s"})
      .params<SketchParams>()
      .shapes(InferSketch)
      .real_kernel(BuildSketch<float>, BuildSketch<double>);
}

}  // namespace opreg::ops
