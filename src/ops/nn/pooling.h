#ifndef OPREG_OPS_NN_POOLING_H_
#define OPREG_OPS_NN_POOLING_H_

#include <optional>

#include "opreg/graph.h"
#include "ops/nn/window.h"

namespace opreg::ops {

struct PoolingParams {
  enum Type { kMax, kAvg, kSum, kLp };
  enum Convention { kValid, kFull };
  void Declare(Fields& fields);
  void Check();

  WindowParams window;
  Type type = kMax;
  bool global = false;
  Convention convention = kValid;
  std::optional<int64_t> power;
  std::optional<bool> count_padding;
  Layout layout;
};

// One pooling node's sizes. A global one has a window as large as its input.
struct PoolGeometry {
  static PoolGeometry Of(const NodeView& node);

  // What an average divides by. With count_padding that is the part of the window within the
  // padded input, so the overhang of the "full" convention never counts.
  OPREG_HD int64_t Divisor(const Slide& slide, int64_t at) const {
    if (!count_padding) return slide.Taps(at).size();
    const int64_t room = slide.in + slide.pad - slide.Start(at);
    return room < 0 ? 0 : room < slide.kernel ? room : slide.kernel;
  }
  OPREG_HD double Divisor(int64_t pixel) const {
    const int64_t row = pixel / window.width.out;
    return static_cast<double>(Divisor(window.width, pixel % window.width.out)) *
           static_cast<double>(Divisor(window.height, row % window.height.out)) *
           static_cast<double>(Divisor(window.depth, row / window.height.out));
  }

  int64_t batch;
  Window window;
  ImageIndex input;
  ImageIndex output;
  bool count_padding;
};

}  // namespace opreg::ops

#endif  // OPREG_OPS_NN_POOLING_H_
