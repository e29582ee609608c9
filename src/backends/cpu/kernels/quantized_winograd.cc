// Winograd's F(2x2, 3x3) and F(4x4, 3x3) on 8-bit tensors. With the filter transform scaled up,
// every step is in integers, so the sums are exact. The transformed values need 16 bits, so it pays
// only on a processor that multiplies those nearly as fast as bytes.
#include <algorithm>
#include <array>
#include <numeric>

#include "backends/cpu/kernels/gemm.h"
#include "backends/cpu/kernels/requantizer.h"
#include "base/integers.h"

namespace opreg::cpu {
namespace {

// In multiply-adds of int16. An m of 1 is the direct method.
double EstimateCostInShorts(const FusedConv& conv, int m) {
  constexpr double kRowsPerFetch = 12;  // Fetching a weight takes as long as using it so often.
  constexpr double kTransformCost = 8;
  constexpr double kCostOfBytes = 0.8;
  const double channels = conv.input.channels;
  const double filters = conv.output.channels;
  const double tiles =
      conv.batch * CeilDiv(conv.window.height.out, m) * CeilDiv(conv.window.width.out, m);
  if (m == 1) return 9 * channels * filters * tiles * kCostOfBytes;
  return (m + 2) * (m + 2) *
         (channels * filters * std::max(tiles, kRowsPerFetch) +
          tiles * (channels + filters) * kTransformCost);
}

// F(4, 3) spends six bits of an int32 on its scale, so the sums must fit the rest for any data.
constexpr int64_t kMostTotal = ((1 << 25) - 1) / 255;  // Of the magnitudes in a filter.

bool AlwaysFitsLargeTiles(const FusedConv& conv) {
  return 9 * conv.input.channels * 128 <= kMostTotal;
}

bool FitsLargeTiles(KernelSetup& setup, const FusedConv& conv) {
  if (AlwaysFitsLargeTiles(conv)) return true;
  if (!setup.in(FusedConv::Params::kWeight).constant) return false;
  const auto check = [&](std::span<const void* const> weight, void* fits) {
    const auto* filter = static_cast<const int8_t*>(weight[0]);
    const int64_t terms = 9 * conv.input.channels;
    const auto add = [](int total, int8_t w) { return total + std::abs(w); };
    int most = 0;
    for (int64_t f = 0; f < conv.output.channels; ++f, filter += terms) {
      most = std::max(most, std::accumulate(filter, filter + terms, 0, add));
    }
    *static_cast<bool*>(fits) = most <= kMostTotal;
  };
  return *static_cast<const bool*>(
      setup.Derive("fits large tiles", {FusedConv::Params::kWeight}, sizeof(bool), check).ready);
}

int ChooseExactTile(KernelSetup& setup, const FusedConv& conv) {
  const bool is_faster = EstimateCostInShorts(conv, 4) < EstimateCostInShorts(conv, 2);
  return is_faster && FitsLargeTiles(setup, conv) ? 4 : 2;
}

class QuantizedWinograd {
 public:
  QuantizedWinograd(KernelSetup& setup, const ops::ConvolutionDesc& desc)
      : conv_(setup, desc),
        dtype_(setup.in(0).dtype),
        m_(ChooseExactTile(setup, conv_)),
        span_(m_ + 2),
        positions_(span_ * span_),
        simd_(ChooseShortWinogradRoutines(m_)),
        down_(CeilDiv(conv_.window.height.out, m_)),
        along_(CeilDiv(conv_.window.width.out, m_)),
        tiles_(conv_.batch * down_ * along_),
        block_(CeilDiv(tiles_, CeilDiv(tiles_, kMostPositions / positions_))),
        bands_(CeilDiv(conv_.output.channels, kMostFilters)),
        band_(RoundUp(CeilDiv(conv_.output.channels, bands_), ShortWinogradRoutines::kMultiple)),
        words_(conv_.input.channels / 2),
        gemm_(block_, band_, words_, true, ChooseIntegerGemmRoutines(dtype_, true)),
        inputs_stride_(block_ * words_ + kStagger),
        products_stride_(block_ * band_ + kStagger),
        zeros_(conv_.input.channels),
        requantizer_(setup, desc) {
    setup.ReserveLaneScratch(
        (positions_ * (inputs_stride_ + products_stride_) + m_ * m_ * block_ * band_) *
        sizeof(float));
    weights_ = setup.Repack(
        Str(gemm_.packing(), " at ", positions_, " positions"), FusedConv::Params::kWeight,
        CheckedProduct({bands_, positions_, gemm_.packed_size(), sizeof(float)}),
        std::bind_front(&QuantizedWinograd::Pack, *this),
        std::bind_front(&QuantizedWinograd::Unpack, *this));
  }

  void operator()(const KernelCall& call) const {
    const auto run = [&](int64_t begin, int64_t end, std::byte* scratch) {
      auto* const inputs = reinterpret_cast<float*>(scratch);
      float* const products = inputs + positions_ * inputs_stride_;
      for (int64_t i = begin; i < end; ++i) {
        const int64_t first = i / bands_ * block_;
        const int64_t last = std::min(first + block_, tiles_);
        const int64_t band = i % bands_;
        if (i == begin || band == 0) TransformInputs(call.in<uint8_t>(0), first, last, inputs);
        const float* packed = call.get<float>(weights_) + band * positions_ * gemm_.packed_size();
        for (int64_t p = 0; p < positions_; ++p, packed += gemm_.packed_size()) {
          gemm_.Run({.a = inputs + p * inputs_stride_,
                     .a_stride = words_,
                     .packed = packed,
                     .c = products + p * products_stride_,
                     .c_stride = band_,
                     .next_packed = packed + gemm_.packed_size()});
        }
        WriteOutputs(call, first, last, band * band_, products);
      }
    };
    call.ParallelFor(CeilDiv(tiles_, block_) * bands_,
                     3 * positions_ * gemm_.pieces() * gemm_.piece_cost(), run);
  }

 private:
  // The products of a block of tiles with a band of filters stay in the second-level cache.
  static constexpr int64_t kMostPositions = 900;  // Of all its tiles.
  static constexpr int64_t kMostFilters = 64;
  static constexpr int64_t kStagger = 16;  // Keeps the positions out of each other's cache sets.

  static constexpr int kWidestSpan = 6;
  static constexpr int64_t kPackedAtOnce = 8;  // Filters, which share a panel.

  // Twice the usual transform for F(2, 3). For F(4, 3) it is 24 times that, but 6 times at the end.
  std::array<int, kWidestSpan> TransformTaps(int a, int b, int c) const {
    if (m_ == 2) return {2 * a, a + b + c, a - b + c, 2 * c};
    return {6 * a, -4 * (a + b + c), -4 * (a - b + c), a + 2 * b + 4 * c, a - 2 * b + 4 * c, 6 * c};
  }

  // For each band and position, a matrix. Filters beyond the last are zeros.
  void Pack(const void* bytes, void* words) const {
    const auto* const weight = static_cast<const int8_t*>(bytes);
    auto* const packed = static_cast<float*>(words);
    const int64_t size = gemm_.packed_size();
    std::fill_n(packed, bands_ * positions_ * size, 0);
    for (int64_t first = 0; first < conv_.output.channels; first += kPackedAtOnce) {
      const int64_t filters = std::min(kPackedAtOnce, conv_.output.channels - first);
      float* const band = packed + first / band_ * positions_ * size;
      const Gemm::Column corner = gemm_.ColumnOf(first % band_);
      for (int64_t c = 0; c < conv_.input.channels; ++c) {
        int16_t terms[kWidestSpan * kWidestSpan][kPackedAtOnce];
        for (int64_t f = 0; f < filters; ++f) {
          const int8_t* w = weight + ((first + f) * conv_.input.channels + c) * 9;
          const std::array rows = {TransformTaps(w[0], w[1], w[2]), TransformTaps(w[3], w[4], w[5]),
                                   TransformTaps(w[6], w[7], w[8])};
          for (int x = 0; x < span_; ++x) {
            const std::array column = TransformTaps(rows[0][x], rows[1][x], rows[2][x]);
            for (int y = 0; y < span_; ++y)
              terms[y * span_ + x][f] = static_cast<int16_t>(column[y]);
          }
        }
        for (int64_t p = 0; p < positions_; ++p) {
          for (int64_t f = 0; f < filters; ++f) {
            Gemm::Column{corner.first + p * size + f, corner.stride}.Set(band, c, terms[p][f]);
          }
        }
      }
    }
  }

  // The taps of a line, from position(i).
  template <typename Position>
  std::array<int, 3> RestoreTaps(const Position& position) const {
    const int ends = m_ == 2 ? 2 : 6;
    return {position(0) / ends, (position(1) - position(2)) / (m_ == 2 ? 2 : -8),
            position(span_ - 1) / ends};
  }

  void Unpack(const void* packed, void* bytes) const {
    auto* weight = static_cast<int8_t*>(bytes);
    for (int64_t f = 0; f < conv_.output.channels; ++f) {
      const Gemm::Column column = gemm_.ColumnOf(f % band_);
      for (int64_t c = 0; c < conv_.input.channels; ++c) {
        std::array<int, 3> columns[kWidestSpan];
        for (int x = 0; x < span_; ++x) {
          columns[x] = RestoreTaps([&](int64_t y) {
            const int64_t matrix = f / band_ * positions_ + y * span_ + x;
            return column.Get<int16_t>(
                static_cast<const float*>(packed) + matrix * gemm_.packed_size(), c);
          });
        }
        for (int y = 0; y < 3; ++y) {
          for (const int tap : RestoreTaps([&](int64_t x) { return columns[x][y]; })) {
            *weight++ = static_cast<int8_t>(tap);
          }
        }
      }
    }
  }

  void TransformInputs(const uint8_t* data, int64_t first, int64_t last, float* inputs) const {
    const ops::Slide& down = conv_.window.height;
    const ops::Slide& along = conv_.window.width;
    for (int64_t tile = first; tile < last; ++tile, inputs += words_) {
      const int64_t item = tile / along_ / down_;
      const int64_t top = down.Start(tile / along_ % down_ * m_);
      const int64_t left = along.Start(tile % along_ * m_);
      const uint8_t* pixels[kWidestSpan * kWidestSpan];
      const uint8_t** pixel = pixels;
      for (int64_t y = top; y < top + span_; ++y) {
        int64_t at = conv_.input(item, 0, y * along.in + left);
        for (int64_t x = left; x < left + span_; ++x, at += conv_.input.channels) {
          const bool is_inside = y >= 0 && y < down.in && x >= 0 && x < along.in;
          *pixel++ = is_inside ? data + at : zeros_.data();
        }
      }
      simd_->transform_input(pixels, dtype_, conv_.input.channels, inputs, inputs_stride_);
    }
  }

  // Tiles that are side by side give m runs of pixels, which follow the products in the scratch.
  void WriteOutputs(const KernelCall& call, int64_t first, int64_t last, int64_t filter,
                    float* products) const {
    const int64_t height = conv_.window.height.out;
    const int64_t width = conv_.window.width.out;
    const int64_t filters = std::min(band_, conv_.output.channels - filter);
    float* const sums = products + positions_ * products_stride_;
    for (int64_t tile = first, count = 0; tile < last; tile += count) {
      count = std::min(last - tile, along_ - tile % along_);
      simd_->transform_output(products + (tile - first) * band_, products_stride_, count, band_,
                              sums);
      const int64_t y = tile / along_ % down_ * m_;
      const int64_t x = tile % along_ * m_;
      for (int64_t row = 0; row < m_ && y + row < height; ++row) {
        requantizer_.Write(call, {sums + row * m_ * count * band_, band_}, {0, call.out<void>()},
                           {(tile / along_ / down_ * height + y + row) * width + x,
                            std::min(m_ * count, width - x), filter, filters});
      }
    }
  }

  FusedConv conv_;
  DType dtype_;
  int m_;
  int64_t span_;
  int64_t positions_;
  const ShortWinogradRoutines* simd_;
  int64_t down_;  // Tiles, as are the next three.
  int64_t along_;
  int64_t tiles_;
  int64_t block_;
  int64_t bands_;
  int64_t band_;   // Filters.
  int64_t words_;  // Of a pixel, as int16.
  Gemm gemm_;
  int64_t inputs_stride_;  // From one position to the next.
  int64_t products_stride_;
  std::vector<uint8_t> zeros_;  // A pixel of padding.
  Requantizer requantizer_;
  Derived weights_;
};

bool SuitsQuantizedWinograd(const NodeView& node, const ops::ConvolutionDesc& desc) {
  if (!FusedConv::Fits(desc) || !desc.levels ||
      ChooseIntegerGemmRoutines(node.in(0).dtype, true).terms_per_word != 2) {
    return false;
  }
  const FusedConv conv(node, desc);
  const auto is_plain = [](const ops::Slide& slide) {
    return slide.kernel == 3 && slide.stride == 1 && slide.dilate == 1 && slide.out >= 4;
  };
  const auto is_faster = [&](int m) {
    return EstimateCostInShorts(conv, m) < EstimateCostInShorts(conv, 1);
  };
  const int64_t channels = conv.input.channels;
  return conv.groups == 1 && conv.is_channels_last() && conv.is_flat() &&
         is_plain(conv.window.height) && is_plain(conv.window.width) &&
         channels % ShortWinogradRoutines::kMultiple == 0 && conv.output.channels >= 16 &&
         4 * 9 * channels <= FusedConv::Params::kMostQuantizedTerms &&
         (is_faster(2) || (is_faster(4) && AlwaysFitsLargeTiles(conv)));
}

}  // namespace

void AddQuantizedWinogradKernels(Transaction& tx) {
  AddPrimitiveKernel<ops::ConvolutionDesc>(
      tx,
      {.name = "int8 winograd",
       .types = kFromBytes,
       .build = [](KernelSetup& setup, const auto& desc) { return QuantizedWinograd(setup, desc); },
       .accepts = SuitsQuantizedWinograd,
       .level = kTunedKernelLevel + 11});
}

}  // namespace opreg::cpu
