// The innermost loops of the tuned kernels. Each is written once, in Highway, and compiled for
// every instruction set; everything around them is plain C++. A kernel takes its routines when it
// is built, and keeps them, because how its weights are packed depends on the width of a vector.
//
// Images are channels-last, so a vector always holds neighbouring channels of one pixel.
// No routine needs aligned memory, or touches any beyond what it is given.
#ifndef OPREG_BACKENDS_CPU_SIMD_ROUTINES_H_
#define OPREG_BACKENDS_CPU_SIMD_ROUTINES_H_

#include <cstdint>

#include "opreg/op_traits.h"
#include "ops/nn/window.h"

namespace opreg::cpu {

// Rows of the block of a product that the registers hold.
inline constexpr int64_t kTileRows = 6;
inline constexpr int64_t kMostProductRows = 50 * kTileRows;

// c = activation(bias + addend + a * b + late_bias), for some panels of b. Row r of `a` starts at a
// + row_offsets[r], and is the concatenation of runs, run i at run_offsets[i] from there. That lets
// a convolution read its windows where they are.
struct PanelProduct {
  int64_t rows;
  int64_t columns;  // Those of whole panels, or fewer than one has.
  const float* a;
  const int64_t* row_offsets;
  const int64_t* run_offsets;
  int64_t runs;
  int64_t run_length;
  const float* b;          // One row for each element of a row of `a`, padded to whole vectors.
  int64_t panel_stride;    // From `b`, or from `next_b`, to the same place in the next panel.
  const float* bias;       // One for each column, or null.
  const float* addend;     // Laid out like `c`, which it may be; or null.
  const float* late_bias;  // Like `bias`, which is then null.
  FusedActivation activation;
  float* c;
  int64_t c_stride;
  const float* next_b;  // What follows the last panel, or null if nothing is to be fetched ahead.
  // If given, a mask for each row. Where bit first_run + i is clear, run i is zeros, and a product
  // of floats may skip it.
  const uint64_t* live_runs = nullptr;
  int64_t first_run = 0;
};

// One output row of a convolution whose groups have one vector of filters each. The window is
// three pixels wide and moves by one, and the padding is part of the input.
struct NarrowRow {
  static constexpr int64_t kKernel = 3;
  static constexpr int64_t kFewestPixels = 7;

  int64_t pixels;
  int64_t rows;  // Of the window.
  int64_t groups;
  int64_t channels;  // Of one group, in words.
  const float* input;
  int64_t row_stride;
  const float* weights = nullptr;  // For each group: (rows, kKernel, channels, lanes).
  int64_t group_stride = 0;
  const float* bias = nullptr;
  int64_t bias_stride = 0;  // From one group to the next.
  FusedActivation activation = {};
  float* output = nullptr;
  int64_t pitch = 0;
};

struct GemmRoutines {
  int64_t lanes;
  int64_t panel_width;
  void (*multiply)(const PanelProduct&);
  void (*narrow)(const NarrowRow&) = nullptr;

  // For products of at least so many whole panels, there is a kernel that skips the zeros in `a`.
  int64_t fewest_sparse_panels = INT64_MAX;
  // Whether the rows of `a`, judged by a few of them, have enough zeros for that to be faster.
  bool (*is_sparse)(const PanelProduct&) = nullptr;
  void (*multiply_sparse)(const PanelProduct&) = nullptr;

  // If there is one, a word of `a` or `b` holds two bfloat16, and this makes such words. It fills
  // the last with 0.
  void (*round)(const float* x, int64_t count, float* words) = nullptr;
};
const GemmRoutines& ChooseGemmRoutines();
const GemmRoutines* ChooseBfloat16GemmRoutines();  // Null without the instructions.
// Each double counts as two words, in columns and in runs. There is no late bias and no activation.
// Null if a vector is too small for one.
const GemmRoutines* ChooseDoubleGemmRoutines();

// A word of `a` or `b` holds four bytes or two int16. The sums are int32, and exact. The columns
// must be whole vectors, and there is no late bias and no activation.
struct IntegerGemmRoutines : GemmRoutines {
  int terms_per_word;
  // A dot product of bytes says which side is signed, so int8 may have to be held plus 128, or
  // uint8 minus 128. The product makes up for that of the weights. That of the data is left for the
  // bias.
  int16_t data_zero = 0;
  uint8_t weight_zero = 0;
};
// The weights are int8. A product `is_small` if it has short runs or few columns.
const IntegerGemmRoutines& ChooseIntegerGemmRoutines(DType data, bool is_small);

// A block of exact sums: int32, float32, or bytes, of which 1 stands for `unit`.
struct Sums {
  const void* data;
  int64_t stride;
  DType dtype = DType::kInt32;
  float unit = 1;
};

// output = activation(sums * scale + shift + residual * residual_unit), with a scale and a shift
// for each column. Each term and bound is multiplied by `factor` first. An 8-bit output is rounded
// and saturated.
struct Requantization {
  static bool IsPlain(DType dtype, const FusedActivation& activation) {
    return dtype != DType::kFloat32 && activation.slope == 1 && activation.low <= activation.high;
  }

  int64_t rows;
  int64_t columns;
  Sums sums;
  const float* scale;
  const float* shift;
  const void* residual = nullptr;  // Laid out like `output`, which it may be.
  DType residual_dtype = DType::kUnknown;
  float residual_unit = 0;
  FusedActivation activation = {};  // No hard swish.
  float factor = 1;
  void* output;
  DType dtype = DType::kFloat32;
  int64_t pitch;
};

// F(m x m, 3x3) from bytes, through int16, to int32. The positions are `stride` words apart.
struct ShortWinogradRoutines {
  static constexpr int64_t kMultiple = 16;  // Of the channels, and of the filters.

  void (*transform_input)(const uint8_t* const* pixels, DType, int64_t channels, float* positions,
                          int64_t stride);
  // Each position is (tiles, filters), and the sums are (m, m * tiles, filters).
  void (*transform_output)(const float* positions, int64_t stride, int64_t tiles, int64_t filters,
                           float* sums);
};
// For an m of 2 or 4. Null without a dot product of int16.
const ShortWinogradRoutines* ChooseShortWinogradRoutines(int m);

// Winograd's F(m x m, r x r) turns a tile of m + r - 1 squared pixels into as many "positions".
struct WinogradSize {
  bool operator==(const WinogradSize&) const = default;
  int m;
  int r;
};
inline constexpr WinogradSize kWinogradSizes[] = {{2, 3}, {4, 3}, {3, 2}, {5, 2}, {2, 5}};

struct WinogradRoutines {
  static constexpr int64_t kMostChannels = 64;  // Of an Output.

  // The taps of a panel of filters, times their scale, to positions. Each is (depth, width).
  struct Filters {
    int64_t depth;
    int64_t width;  // Whole vectors.
    const float* taps;
    const float* scale;
    float* positions;
    int64_t stride;  // Of those.
  };
  void (*transform_filters)(const Filters&);
  // The pixels of a tile, row by row, to positions that are `stride` apart.
  void (*transform_input)(const float* const* pixels, int64_t channels, float* positions,
                          int64_t stride);
  // Positions to the first `height` by `width` pixels of a tile of the output.
  struct Output {
    const float* positions;
    int64_t stride;
    int64_t channels;
    const float* bias;
    const float* residual;  // Laid out like `pixels`, which it may be; or null.
    FusedActivation activation;
    float* pixels;
    int64_t pixel_stride;
    int64_t row_stride;
    int64_t height;
    int64_t width;
    float* saved_residual;  // Gets a copy of it: (m, m, kMostChannels).
  };
  // Returns whether the pixels are good. Each has the rounding error of the largest in its tile, so
  // they are not if one dwarfs another, or is not finite.
  bool (*transform_output)(const Output&);
};
const WinogradRoutines& ChooseWinogradRoutines(WinogradSize size);  // One of kWinogradSizes.

// One output row of an operator that treats each channel by itself. Only the rows of the window
// that fall on the input are given.
struct WindowRow {
  template <typename T = float>
  const T* Input(int64_t row) const {
    const int64_t at = first + row * row_stride;
    return static_cast<const T*>(input) + (at < wrap ? at : at - wrap);
  }

  ops::Slide along;
  int64_t channels;
  const void* input;  // A ring of `wrap` elements, in which the first of those rows is at `first`.
  int64_t wrap;
  int64_t first;
  int64_t rows;
  int64_t row_stride;
  float* output;
};

struct DepthwiseRow : WindowRow {
  static constexpr int64_t kGroup = 16;  // Channels: a cache line.

  // Of a vector that starts at `channel`.
  const float* WeightsOf(int64_t channel, int64_t lanes) const {
    if (channel % kGroup + lanes <= kGroup) {
      return weights + channel / kGroup * group_stride + channel % kGroup;
    }
    return weights + (channels / kGroup + 1) * group_stride + channel - (channels - kGroup);
  }

  // For each group of channels: (rows, along.kernel, kGroup). If the last is not full, one more has
  // the last kGroup channels, for a vector that reaches back.
  const float* weights;
  int64_t group_stride;
  const float* bias;
  const float* residual;  // Laid out like `output`, which it may be; or null.
  FusedActivation activation;
};

struct WindowRoutines {
  void (*depthwise)(const DepthwiseRow&);
  void (*max)(const WindowRow&);
  // Each sum is multiplied by row_factor and by the factor of its column.
  void (*sum)(const WindowRow&, float row_factor, const float* column_factors);
};
const WindowRoutines& ChooseWindowRoutines();

// The bytes are int8 or uint8, as the dtype says.
struct ByteRoutines {
  using WriteTerms = void (*)(const uint8_t* x, DType, uint8_t* terms, int64_t count);

  void (*quantize)(const float* x, float factor, DType, uint8_t* y, int64_t count);
  void (*dequantize)(const uint8_t* x, DType, float unit, float* y, int64_t count);
  void (*relu)(const int8_t* x, int8_t* y, int64_t count);
  WriteTerms widen;      // To int16.
  WriteTerms flip_sign;  // Adds 128 to int8, and takes it from uint8.
  // Makes `count` pixels, each with one byte of the first three or four planes.
  void (*interleave)(const uint8_t* const (&planes)[4], int64_t size, uint8_t* pixels,
                     int64_t count);
  void (*requantize)(const Requantization&);
  // For a plain requantization without a residual, at least kGroup channels, and square windows of
  // 3 or 5 that move by 1 or 2.
  void (*depthwise)(const DepthwiseRow&, DType, const Requantization&);
  void (*max)(const WindowRow&, DType, uint8_t* output);  // For at least kGroup channels too.
};
const ByteRoutines& ChooseByteRoutines();

// See ops/common/elementwise.h for the meaning of the arguments.
struct RowRoutines {
  using Unary = void (*)(const float*, float*, int64_t);
  using Binary = void (*)(const float*, int64_t, const float*, int64_t, float*, int64_t);

  Unary abs, negative, square, cube, sqrt, rsqrt, reciprocal, exp, log, sigmoid, tanh, softrelu,
      softsign, erf, gelu;
  Binary add, subtract, multiply, divide, maximum, minimum, prelu;
  void (*activation)(const float* x, FusedActivation activation, float* y, int64_t count);
  // y = activation(x * scale + shift).
  void (*scale_shift)(const float* x, float scale, float shift, FusedActivation activation,
                      float* y, int64_t count);
  // y = scale * (x > 0 ? x : alpha * (exp(x) - 1)).
  void (*elu)(const float* x, float alpha, float scale, float* y, int64_t count);
  // The largest of sign * x, times sign; or a NaN, if there is one.
  float (*extreme)(const float* x, float sign, int64_t count);
  Unary softmax, log_softmax;
  // y = (x - mean) / deviation * gamma + beta. Writes the mean and the deviation too.
  void (*layer_norm)(const float* x, const float* gamma, const float* beta, float eps, float* y,
                     float* mean, float* deviation, int64_t count);
};
const RowRoutines& ChooseRowRoutines();

// A block of a matrix, and where it goes. The two do not overlap, except that scale_shift may work
// in place.
struct Block {
  int64_t rows;
  int64_t columns;
  const float* from;
  int64_t from_stride;
  float* to;
  int64_t to_stride;
};

struct BlockRoutines {
  void (*copy)(const Block&);
  // to = activation(from * scale + shift + addend), with a scale and a shift for each column. The
  // addend is laid out like `to`, which it may be; or null.
  void (*scale_shift)(const Block&, const float* scale, const float* shift, const float* addend,
                      FusedActivation activation);
  // Row r becomes column r, and is multiplied by scale[r] unless that is null.
  void (*transpose)(const Block&, const float* scale);
  bool (*is_finite)(const Block&);  // Whether all of `from` is. It writes nothing.
};
const BlockRoutines& ChooseBlockRoutines();

}  // namespace opreg::cpu

#endif  // OPREG_BACKENDS_CPU_SIMD_ROUTINES_H_
