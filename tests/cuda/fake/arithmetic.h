// The sums behind cuDNN and cuBLAS, written plainly. They accumulate in float.
#ifndef OPREG_TESTS_CUDA_FAKE_ARITHMETIC_H_
#define OPREG_TESTS_CUDA_FAKE_ARITHMETIC_H_

#include <array>
#include <cstddef>
#include <cstdint>
#include <vector>

namespace fake_cuda {

using Sizes = std::vector<int64_t>;
using Floats = std::vector<float>;

// How a tensor of floats or halves lies in memory. Strides count elements.
struct Layout {
  size_t width() const { return half ? 2 : 4; }
  int64_t count() const;
  size_t bytes() const;  // From the first element to the end of the last.
  // Whether no two indices share an element. Says no to some exotic layouts in which none do.
  bool IsDisjoint() const;
  bool operator==(const Layout&) const = default;

  bool half = false;
  Sizes dims;
  Sizes strides;
};

// These convert from and to dense row-major floats.
Floats Load(const Layout& layout, const std::byte* bytes);
void Store(const Floats& values, const Layout& layout, std::byte* bytes);

// What tensor cores read of a float.
enum class Rounding { kNone, kTf32, kHalf, kBfloat16 };
void Round(Floats& values, Rounding rounding);

// values = alpha * values + beta * the tensor, which may be null.
void Blend(Floats& values, float alpha, float beta, const Layout& layout, const std::byte* bytes);

// From (batch, rows, depth) and (batch, columns, depth) to (batch, rows, columns).
Floats Multiply(const Floats& a, const Floats& b, int64_t batch, int64_t rows, int64_t columns,
                int64_t depth);

// x is (batch, channels, input...), w is (filters, channels / groups, kernel...), and y is
// (batch, filters, output...).
struct Geometry {
  using Axes = std::array<int64_t, 3>;

  int64_t batch = 0;
  int64_t channels = 0;
  int64_t filters = 0;
  int64_t groups = 1;
  bool flips = false;  // A true convolution, and not a cross-correlation.
  Axes input = {1, 1, 1};
  Axes kernel = {1, 1, 1};
  Axes output = {1, 1, 1};
  Axes pad = {0, 0, 0};
  Axes stride = {1, 1, 1};
  Axes dilation = {1, 1, 1};
};

Floats Convolve(const Geometry& geometry, const Floats& x, const Floats& w);
Floats ConvolveBackward(const Geometry& geometry, const Floats& y, const Floats& w);

}  // namespace fake_cuda

#endif  // OPREG_TESTS_CUDA_FAKE_ARITHMETIC_H_
