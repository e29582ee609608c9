// Pooling in any layout and over any axes. The rows of a window are first folded into one line, and
// then the window slides along that.
#include <algorithm>
#include <cmath>
#include <limits>

#include "backends/cpu/kernels/kernels.h"
#include "backends/cpu/kernels/reals.h"
#include "backends/cpu/simd/lines.h"
#include "base/integers.h"
#include "base/vector_loop.h"
#include "ops/common/sum_of.h"
#include "ops/nn/pooling.h"

namespace opreg::cpu {
namespace {

int64_t PaddedExtent(const ops::Slide& slide) {
  return std::max(slide.pad + slide.in, (slide.out - 1) * slide.stride + slide.kernel);
}

// Padding that dwarfs the input is not worth writing out.
bool SuitsLinePooling(const NodeView& /*node*/, const ops::PoolDesc& desc) {
  const ops::Slide& along = desc.pool.window.width;
  return !desc.is_v1 && PaddedExtent(along) <= 4 * along.in + 64;
}

// A plane is one channel of one item, or with channels last all of them: its pixels have a depth.
template <typename T>
class LinePooling {
 public:
  LinePooling(KernelSetup& setup, const ops::PoolDesc& desc)
      : desc_(desc), depth_(desc.pool.input.pixel_stride) {
    ops::Window& w = desc_.pool.window;
    const auto is_whole = [](const ops::Slide& s) {
      return s.out == 1 && s.pad == 0 && s.kernel == s.in;
    };
    if (depth_ == 1 && is_whole(w.depth) && is_whole(w.height) && is_whole(w.width)) {
      w = {.depth = {}, .height = {}, .width = {.in = w.in_pixels(), .kernel = w.in_pixels()}};
    }
    planes_ = desc.pool.batch * desc.pool.input.channels / depth_;
    const int64_t padded = PaddedExtent(w.width);
    line_ = padded * depth_;
    constexpr int64_t kVector = 8;
    constexpr int64_t kBandElements = 2048;
    slides_by_one_ = padded * std::min(depth_, kVector) <= kVector * w.width.out;
    band_ = std::min(w.height.out, CeilDiv(kBandElements, line_));
    most_rows_ = std::min(w.depth.kernel, w.depth.in) * std::min(w.height.kernel, w.height.in);
    for (int64_t k = 0; k < w.width.kernel && (slides_by_one_ || depth_ > 1); ++k) {
      taps_.push_back(k * depth_);
    }
    for (int64_t x = 0; x < w.width.out && desc.type == Params::kAvg; ++x) {
      divisors_.push_back(Divisor(w.width, x));
    }
    setup.ReserveLaneScratch(most_rows_ * int64_t{sizeof(int64_t)} +
                             CheckedProduct({2, band_, line_, sizeof(T)}));
  }

  void operator()(const KernelCall& call) const {
    const ops::Window& w = desc_.pool.window;
    const int64_t bands = CeilDiv(w.height.out, band_);
    const auto run = [&](int64_t begin, int64_t end, std::byte* scratch) {
      auto* const offsets = reinterpret_cast<int64_t*>(scratch);
      auto* const lines = reinterpret_cast<T*>(offsets + most_rows_);
      std::fill_n(lines, band_ * line_, is_max() ? std::numeric_limits<T>::lowest() : 0);
      for (int64_t i = begin; i < end; ++i) {
        const int64_t z = i / bands % w.depth.out;
        const int64_t first = i % bands * band_;
        const int64_t rows = std::min(band_, w.height.out - first);
        const T* plane = call.in<T>(0) + i / bands / w.depth.out * w.in_pixels() * depth_;
        for (int64_t row = 0; row < rows; ++row) {
          FoldRows(plane, z, first + row, offsets, lines + row * line_ + w.width.pad * depth_);
        }
        T* y = call.out<T>() + (i / bands * w.height.out + first) * w.width.out * depth_;
        SlideAlong(lines, rows, y);
        Finish(z, first, rows, y);
      }
    };
    call.ParallelFor(planes_ * w.depth.out * bands, band_ * line_ * (1 + most_rows_ / 4), run);
  }

 private:
  using Params = ops::PoolingParams;

  bool is_max() const { return desc_.type == Params::kMax; }
  auto fold() const { return is_max() ? simd_->largest : simd_->sum; }
  T Divisor(const ops::Slide& slide, int64_t at) const {
    return static_cast<T>(std::max<int64_t>(desc_.pool.Divisor(slide, at), 1));
  }

  void FoldRows(const T* plane, int64_t z, int64_t y, int64_t* offsets, T* line) const {
    const ops::Window& w = desc_.pool.window;
    const auto inside = [](const ops::Slide& s, int64_t at) {
      return ops::Span{std::max<int64_t>(s.Start(at), 0), std::min(s.Start(at) + s.kernel, s.in)};
    };
    const ops::Span deep = inside(w.depth, z);
    const ops::Span down = inside(w.height, y);
    const int64_t length = w.width.in * depth_;
    int64_t count = 0;
    for (int64_t i = deep.begin; i < deep.end; ++i) {
      for (int64_t j = down.begin; j < down.end; ++j)
        offsets[count++] = (i * w.height.in + j) * length;
    }
    if (desc_.type != Params::kLp || desc_.power == 1)
      return fold()({plane, offsets, count}, line, length);
    std::fill_n(line, length, T{0});
    for (int64_t row = 0; row < count; ++row) {
      const T* x = plane + offsets[row];
      if (desc_.power == 2) {
        SetEach(line, length, [=](int64_t i) { return line[i] + x[i] * x[i]; });
      } else {
        SetEach(line, length, [=](int64_t i) { return line[i] + x[i] * x[i] * x[i]; });
      }
    }
  }

  void SlideAlong(T* lines, int64_t rows, T* y) const {
    const ops::Slide along = desc_.pool.window.width;
    const int64_t depth = depth_;
    const int64_t step = along.stride * depth;
    T* const windows = lines + band_ * line_;
    if (slides_by_one_) {
      fold()({lines, taps_.data(), along.kernel}, windows, rows * line_ - taps_.back());
    }
    for (int64_t row = 0; row < rows; ++row, y += along.out * depth) {
      const T* from = (slides_by_one_ ? windows : lines) + row * line_;
      if (!slides_by_one_) {
        for (int64_t x = 0; x < along.out; ++x) FoldWindow(from + x * step, y + x * depth);
      } else if (along.stride == 1) {
        std::copy_n(from, along.out * depth, y);
      } else {
        for (int64_t c = 0; c < depth; ++c) {
#pragma GCC unroll 4
          for (int64_t x = 0; x < along.out; ++x) y[x * depth + c] = from[x * step + c];
        }
      }
    }
  }

  void FoldWindow(const T* x, T* y) const {
    const int64_t kernel = desc_.pool.window.width.kernel;
    if (depth_ > 1) return fold()({x, taps_.data(), kernel}, y, depth_);
    if (!is_max()) {
      *y = static_cast<T>(ops::SumOf<double>(kernel, [=](int64_t k) { return x[k]; }));
      return;
    }
    T largest[2] = {x[0], x[kernel - 1]};  // The lines have no NaN.
    for (int64_t k = 0; k + 2 <= kernel; k += 2) {
      for (int i = 0; i < 2; ++i) largest[i] = std::max(largest[i], x[k + i]);
    }
    *y = std::max(largest[0], largest[1]);
  }

  // From sums to means or roots.
  void Finish(int64_t z, int64_t first, int64_t rows, T* y) const {
    const ops::Window& w = desc_.pool.window;
    const int64_t length = w.width.out * depth_;
    if (desc_.type == Params::kLp && desc_.power > 1) {
      std::transform(y, y + rows * length, y,
                     [this](T sum) { return desc_.power == 2 ? std::sqrt(sum) : std::cbrt(sum); });
    }
    for (int64_t row = 0; row < rows && desc_.type == Params::kAvg; ++row, y += length) {
      const T across = Divisor(w.depth, z) * Divisor(w.height, first + row);
      const T* along = divisors_.data();
      if (depth_ == 1) SetEach(y, length, [=](int64_t x) { return y[x] / (across * along[x]); });
      for (int64_t x = 0; x < w.width.out && depth_ > 1; ++x) {
        T* pixel = y + x * depth_;
        SetEach(pixel, depth_,
                [pixel, divisor = across * along[x]](int64_t c) { return pixel[c] / divisor; });
      }
    }
  }

  ops::PoolDesc desc_;
  const LineRoutines<T>* simd_ = &ChooseLineRoutines<T>();
  int64_t depth_;
  int64_t planes_;
  int64_t line_;  // Its elements, with the padding.
  // Vectors then run along the line, and most of their windows may be dropped.
  bool slides_by_one_;
  int64_t band_;       // Rows of the output that are made together.
  int64_t most_rows_;  // Of the input, in one window.
  std::vector<int64_t> taps_;
  std::vector<T> divisors_;
};

}  // namespace

void AddLinePoolingKernels(Transaction& tx) {
  AddPrimitiveKernel<ops::PoolDesc>(tx, {.name = "simd lines",
                                         .types = kAllReals,
                                         .build = ByRealType<LinePooling, ops::PoolDesc>,
                                         .accepts = SuitsLinePooling,
                                         .level = kTunedKernelLevel - 1});
}

}  // namespace opreg::cpu
