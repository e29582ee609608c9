#ifndef OPREG_OPS_NN_POOLING_H_
#define OPREG_OPS_NN_POOLING_H_

#include <cmath>
#include <limits>
#include <optional>

#include "opreg/graph.h"
#include "opreg/op_traits.h"
#include "ops/nn/window.h"

namespace opreg::ops {

struct PoolingParams {
  enum Type { kMax, kAvg, kSum, kLp };
  enum Convention { kValid, kFull, kSame };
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

struct PoolDesc {
  static constexpr const char* kKind = "pool";
  OPREG_HD double area() const {
    return 1.0 * pool.window.depth.kernel * pool.window.height.kernel * pool.window.width.kernel;
  }

  // Element i of the output. `data` is anything whose elements are of type T.
  template <typename T, typename Elements>
  OPREG_HD T At(Elements data, int64_t i) const {
    const ImageIndex::Place at = pool.output.Locate(i);
    const int64_t first = pool.input(at.item, at.channel, 0);
    T largest = std::numeric_limits<T>::lowest();
    double sum = 0;
    int64_t count = 0;
    pool.window.ForEachTap(at.pixel, [&](int64_t pixel, int64_t /*tap*/) {
      const T x = data[first + pixel * pool.input.pixel_stride];
      if (type != PoolingParams::kMax) {
        double term = x;
        for (int k = 1; type == PoolingParams::kLp && k < power; ++k) term *= x;
        sum += term;
      } else if (x > largest) {
        largest = x;
      }
      ++count;
    });
    if (type == PoolingParams::kMax) {
      return is_v1 && largest < 0 && count < pool.Divisor(at.pixel) ? 0 : largest;
    }
    if (type == PoolingParams::kAvg) {
      return count == 0 ? 0 : sum / (is_v1 ? area() : pool.Divisor(at.pixel));
    }
    if (type == PoolingParams::kSum || power == 1) return sum;
    return power == 2 ? std::sqrt(sum) : std::cbrt(sum);
  }

  PoolGeometry pool;
  PoolingParams::Type type;
  int power;
  bool is_v1;  // That pads with real zeros, even for a maximum, and divides by the whole kernel.
  bool is_channels_last;
};

// Emits a node that keeps every n-th pixel of every n-th row of an NCHW image.
ValueId EmitSubsampling(Rewriter& rewriter, ValueId image, int64_t stride);

}  // namespace opreg::ops

#endif  // OPREG_OPS_NN_POOLING_H_
