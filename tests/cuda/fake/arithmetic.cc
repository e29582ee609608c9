#include "arithmetic.h"

#include <cuda_fp16.h>

#include <algorithm>
#include <bit>
#include <cmath>

// Sanitizers watch Load and Store, which touch the caller's memory. The inner loops touch only
// private copies, and would be many times slower.
#define FAKE_UNWATCHED __attribute__((no_sanitize("address", "thread", "undefined")))

namespace fake_cuda {
namespace {

// Calls visit(index, offset) for each element, in row-major order.
template <typename Visit>
void ForEachElement(const Layout& layout, const Visit& visit) {
  const int64_t count = layout.count();
  const int64_t length = layout.dims.back();
  const int64_t step = layout.strides.back();
  for (int64_t first = 0; first < count; first += length) {
    int64_t offset = 0;
    int64_t rest = first / length;
    for (size_t axis = layout.dims.size() - 1; axis-- > 0; rest /= layout.dims[axis]) {
      offset += rest % layout.dims[axis] * layout.strides[axis];
    }
    for (int64_t i = 0; i < length; ++i) visit(first + i, offset + i * step);
  }
}

FAKE_UNWATCHED float Dot(const float* a, const float* b, int64_t size) {
  constexpr int kLanes = 16;
  float lanes[kLanes] = {};
  int64_t i = 0;
  for (; i + kLanes <= size; i += kLanes) {
#pragma GCC unroll 16
    for (int lane = 0; lane < kLanes; ++lane) lanes[lane] += a[i + lane] * b[i + lane];
  }
  float sum = 0;
  if (i > 0) {
    for (const float lane : lanes) sum += lane;
  }
  for (; i < size; ++i) sum += a[i] * b[i];
  return sum;
}

FAKE_UNWATCHED void AddScaled(float factor, const float* from, float* to, int64_t size) {
  for (int64_t i = 0; i < size; ++i) to[i] += factor * from[i];
}

int64_t Volume(const Geometry::Axes& axes) { return axes[0] * axes[1] * axes[2]; }

// The part of one group's input that one output reads.
struct Window {
  explicit Window(const Geometry& g)
      : channels(g.channels / g.groups), plane(Volume(g.input)), taps(Volume(g.kernel)) {}

  int64_t size() const { return channels * taps; }

  FAKE_UNWATCHED void Gather(const float* image, float* patch) const {
    for (int64_t c = 0; c < channels; ++c, image += plane) {
      for (int64_t t = 0; t < taps; ++t) *patch++ = sources[t] < 0 ? 0 : image[sources[t]];
    }
  }

  FAKE_UNWATCHED void Scatter(const float* patch, float* image) const {
    for (int64_t c = 0; c < channels; ++c, image += plane, patch += taps) {
      for (int64_t t = 0; t < taps; ++t) {
        if (sources[t] >= 0) image[sources[t]] += patch[t];
      }
    }
  }

  int64_t channels;
  int64_t plane;
  int64_t taps;
  const int64_t* sources = nullptr;  // For each tap, its place in a plane, or -1 in the padding.
};

// Where a tap of the kernel falls in a plane of the input, or -1.
int64_t SourceOf(const Geometry& g, int64_t position, int64_t tap) {
  int64_t source = 0;
  int64_t scale = 1;
  for (int axis = 2; axis >= 0; --axis) {
    const int64_t at = position % g.output[axis] * g.stride[axis] - g.pad[axis] +
                       tap % g.kernel[axis] * g.dilation[axis];
    if (at < 0 || at >= g.input[axis]) return -1;
    source += at * scale;
    scale *= g.input[axis];
    position /= g.output[axis];
    tap /= g.kernel[axis];
  }
  return source;
}

// Calls visit(window, x_offset, w_offset, y_offset) for each image, group and output position.
template <typename Visit>
void ForEachWindow(const Geometry& g, const Visit& visit) {
  Window window(g);
  const int64_t positions = Volume(g.output);
  const int64_t filters = g.filters / g.groups;
  Sizes sources(positions * window.taps);
  for (int64_t i = 0; i < std::ssize(sources); ++i) {
    const int64_t tap = i % window.taps;
    sources[i] = SourceOf(g, i / window.taps, g.flips ? window.taps - 1 - tap : tap);
  }
  for (int64_t part = 0; part < g.batch * g.groups; ++part) {
    for (int64_t position = 0; position < positions; ++position) {
      window.sources = &sources[position * window.taps];
      visit(window, part * window.channels * window.plane,
            part % g.groups * filters * window.size(), part * filters * positions + position);
    }
  }
}

}  // namespace

int64_t Layout::count() const {
  int64_t product = 1;
  for (const int64_t dim : dims) product *= dim;
  return product;
}

size_t Layout::bytes() const {
  if (count() == 0) return 0;
  size_t last = 0;
  for (size_t axis = 0; axis < dims.size(); ++axis) last += (dims[axis] - 1) * strides[axis];
  return (last + 1) * width();
}

bool Layout::IsDisjoint() const {
  std::vector<std::pair<int64_t, int64_t>> axes;
  for (size_t axis = 0; axis < dims.size(); ++axis) {
    if (dims[axis] > 1) axes.emplace_back(strides[axis], dims[axis]);
  }
  std::sort(axes.begin(), axes.end());
  int64_t last = 0;
  for (const auto& [stride, dim] : axes) {
    if (stride <= last) return false;
    last += stride * (dim - 1);
  }
  return true;
}

Floats Load(const Layout& layout, const std::byte* bytes) {
  Floats values(layout.count());
  float* to = values.data();
  ForEachElement(layout, [=, half = layout.half](int64_t index, int64_t offset) {
    to[index] = half ? __half2float(reinterpret_cast<const __half*>(bytes)[offset])
                     : reinterpret_cast<const float*>(bytes)[offset];
  });
  return values;
}

void Store(const Floats& values, const Layout& layout, std::byte* bytes) {
  const float* from = values.data();
  ForEachElement(layout, [=, half = layout.half](int64_t index, int64_t offset) {
    if (half) {
      reinterpret_cast<__half*>(bytes)[offset] = __float2half(from[index]);
    } else {
      reinterpret_cast<float*>(bytes)[offset] = from[index];
    }
  });
}

void Round(Floats& values, Rounding rounding) {
  if (rounding == Rounding::kNone) return;
  if (rounding == Rounding::kHalf) {
    const Layout halves = {true, {1, 1, std::ssize(values)}, {1, 1, 1}};
    std::vector<std::byte> bytes(halves.bytes());
    Store(values, halves, bytes.data());
    values = Load(halves, bytes.data());
    return;
  }
  const uint32_t unit = rounding == Rounding::kTf32 ? 1U << 13 : 1U << 16;
  for (float& value : values) {
    if (!std::isfinite(value)) continue;
    value = std::bit_cast<float>((std::bit_cast<uint32_t>(value) + unit / 2) & ~(unit - 1));
  }
}

void Blend(Floats& values, float alpha, float beta, const Layout& layout, const std::byte* bytes) {
  if (alpha != 1) {
    for (float& value : values) value *= alpha;
  }
  if (bytes != nullptr)
    AddScaled(beta, Load(layout, bytes).data(), values.data(), std::ssize(values));
}

Floats Multiply(const Floats& a, const Floats& b, int64_t batch, int64_t rows, int64_t columns,
                int64_t depth) {
  Floats c(batch * rows * columns);
  for (int64_t row = 0; row < batch * rows; ++row) {
    const float* left = a.data() + row * depth;
    const float* right = b.data() + row / rows * columns * depth;
    for (int64_t column = 0; column < columns; ++column) {
      c[row * columns + column] = Dot(left, right + column * depth, depth);
    }
  }
  return c;
}

Floats Convolve(const Geometry& geometry, const Floats& x, const Floats& w) {
  const int64_t positions = Volume(geometry.output);
  const int64_t filters = geometry.filters / geometry.groups;
  const int64_t size = Window(geometry).size();
  Floats y(geometry.batch * geometry.filters * positions);
  Floats patch(size);
  ForEachWindow(geometry, [&](const Window& window, int64_t at_x, int64_t at_w, int64_t at_y) {
    window.Gather(&x[at_x], patch.data());
    for (int64_t k = 0; k < filters; ++k) {
      y[at_y + k * positions] = Dot(&w[at_w + k * size], patch.data(), size);
    }
  });
  return y;
}

Floats ConvolveBackward(const Geometry& geometry, const Floats& y, const Floats& w) {
  const int64_t positions = Volume(geometry.output);
  const int64_t filters = geometry.filters / geometry.groups;
  const int64_t size = Window(geometry).size();
  Floats x(geometry.batch * geometry.channels * Volume(geometry.input));
  Floats patch;
  ForEachWindow(geometry, [&](const Window& window, int64_t at_x, int64_t at_w, int64_t at_y) {
    patch.assign(size, 0);
    for (int64_t k = 0; k < filters; ++k) {
      AddScaled(y[at_y + k * positions], &w[at_w + k * size], patch.data(), size);
    }
    window.Scatter(patch.data(), &x[at_x]);
  });
  return x;
}

}  // namespace fake_cuda
