// Winograd's F(2x2, 3x3) on 8-bit tensors, which takes 16 products for 36. With its filter
// transform doubled, every step is in integers, so the sums are exact: four times the direct ones.
// The transformed values need 16 bits, so it pays only where the dot product takes int16 anyway.
#include <algorithm>
#include <array>
#include <cstring>

#include "backends/cpu/kernels/gemm.h"
#include "backends/cpu/kernels/requantizer.h"
#include "base/integers.h"

namespace opreg::cpu {
namespace {

class QuantizedWinograd {
 public:
  static constexpr int64_t kPositions = 16;

  QuantizedWinograd(KernelSetup& setup, const ops::ConvolutionDesc& desc)
      : conv_(setup, desc),
        dtype_(setup.in(0).dtype),
        down_(CeilDiv(conv_.window.height.out, 2)),
        along_(CeilDiv(conv_.window.width.out, 2)),
        tiles_(conv_.batch * down_ * along_),
        block_(CeilDiv(tiles_, CeilDiv(tiles_, kMostTiles))),
        bands_(CeilDiv(conv_.output.channels, kMostFilters)),
        band_(RoundUp(CeilDiv(conv_.output.channels, bands_), ShortWinogradRoutines::kMultiple)),
        words_(conv_.input.channels / 2),
        gemm_(block_, band_, {0}, words_, true, ChooseByteGemmRoutines()),
        inputs_stride_(block_ * words_ + kStagger),
        products_stride_(block_ * band_ + kStagger),
        zeros_(conv_.input.channels),
        requantizer_(setup, desc) {
    setup.ReserveLaneScratch(
        (kPositions * (inputs_stride_ + products_stride_) + 4 * block_ * band_) * sizeof(float));
    weights_ = setup.Derive(
        Str(gemm_.packing(), " at each position"), {FusedConv::Params::kWeight},
        CheckedProduct({bands_, kPositions, gemm_.packed_size(), sizeof(float)}),
        [self = *this](std::span<const void* const> inputs, void* packed) {
          self.Pack(static_cast<const int8_t*>(inputs[0]), static_cast<float*>(packed));
        });
  }

  void operator()(const KernelCall& call) const {
    const auto run = [&](int64_t begin, int64_t end, std::byte* scratch) {
      auto* const inputs = reinterpret_cast<float*>(scratch);
      float* const products = inputs + kPositions * inputs_stride_;
      for (int64_t i = begin; i < end; ++i) {
        const int64_t first = i / bands_ * block_;
        const int64_t last = std::min(first + block_, tiles_);
        const int64_t band = i % bands_;
        if (i == begin || band == 0) TransformInputs(call.in<uint8_t>(0), first, last, inputs);
        const float* packed = call.get<float>(weights_) + band * kPositions * gemm_.packed_size();
        for (int64_t p = 0; p < kPositions; ++p, packed += gemm_.packed_size()) {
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
                     kPositions * gemm_.pieces() * gemm_.piece_cost(), run);
  }

 private:
  // The products of a block of tiles with a band of filters stay in the second-level cache.
  static constexpr int64_t kMostTiles = 54;
  static constexpr int64_t kMostFilters = 64;
  static constexpr int64_t kStagger = 16;  // Keeps the positions out of each other's cache sets.

  // For each band and position, a matrix. Filters beyond the last are zeros.
  void Pack(const int8_t* weight, float* packed) const {
    const int64_t channels = conv_.input.channels;
    const auto transform = [](int a, int b, int c) {
      return std::array{2 * a, a + b + c, a - b + c, 2 * c};
    };
    std::vector<int16_t> positions(kPositions * band_ * channels);
    std::vector<float> matrix(band_ * words_);
    for (int64_t first = 0; first < bands_ * band_; first += band_) {
      std::ranges::fill(positions, 0);
      const int64_t filters = std::min(band_, conv_.output.channels - first);
      for (int64_t i = 0; i < filters * channels; ++i, weight += 9) {
        const std::array rows = {transform(weight[0], weight[1], weight[2]),
                                 transform(weight[3], weight[4], weight[5]),
                                 transform(weight[6], weight[7], weight[8])};
        for (int x = 0; x < 4; ++x) {
          const std::array column = transform(rows[0][x], rows[1][x], rows[2][x]);
          for (int y = 0; y < 4; ++y) {
            positions[(4 * y + x) * band_ * channels + i] = static_cast<int16_t>(column[y]);
          }
        }
      }
      for (int64_t p = 0; p < kPositions; ++p, packed += gemm_.packed_size()) {
        std::memcpy(matrix.data(), &positions[p * band_ * channels], matrix.size() * sizeof(float));
        gemm_.Pack({matrix.data()}, packed);
      }
    }
  }

  void TransformInputs(const uint8_t* data, int64_t first, int64_t last, float* inputs) const {
    const ops::Slide& down = conv_.window.height;
    const ops::Slide& along = conv_.window.width;
    for (int64_t tile = first; tile < last; ++tile, inputs += words_) {
      const int64_t item = tile / along_ / down_;
      const int64_t top = down.Start(tile / along_ % down_ * 2);
      const int64_t left = along.Start(tile % along_ * 2);
      const uint8_t* pixels[kPositions];
      for (int i = 0; i < kPositions; ++i) {
        const int64_t y = top + i / 4;
        const int64_t x = left + i % 4;
        const bool is_inside = y >= 0 && y < down.in && x >= 0 && x < along.in;
        pixels[i] = is_inside ? data + conv_.input(item, 0, y * along.in + x) : zeros_.data();
      }
      simd_->transform_input(pixels, dtype_, conv_.input.channels, inputs, inputs_stride_);
    }
  }

  // Tiles that are side by side give two runs of pixels, which follow the products in the scratch.
  void WriteOutputs(const KernelCall& call, int64_t first, int64_t last, int64_t filter,
                    float* products) const {
    const int64_t height = conv_.window.height.out;
    const int64_t width = conv_.window.width.out;
    const int64_t filters = std::min(band_, conv_.output.channels - filter);
    float* const sums = products + kPositions * products_stride_;
    for (int64_t tile = first, count = 0; tile < last; tile += count) {
      count = std::min(last - tile, along_ - tile % along_);
      simd_->transform_output(products + (tile - first) * band_, products_stride_, count, band_,
                              sums);
      const int64_t y = tile / along_ % down_ * 2;
      const int64_t x = tile % along_ * 2;
      for (int64_t row = 0; row < 2 && y + row < height; ++row) {
        requantizer_.Write(call, {sums + row * 2 * count * band_, band_, true},
                           (tile / along_ / down_ * height + y + row) * width + x,
                           std::min(2 * count, width - x), filter, filters);
      }
    }
  }

  const ShortWinogradRoutines* simd_ = ChooseShortWinogradRoutines();
  FusedConv conv_;
  DType dtype_;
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
  if (!FusedConv::Fits(desc) || !desc.levels || ChooseByteGemmRoutines().terms_per_word != 2) {
    return false;
  }
  const FusedConv conv(node, desc);
  const auto is_plain = [](const ops::Slide& slide) {
    return slide.kernel == 3 && slide.stride == 1 && slide.dilate == 1 && slide.out >= 4;
  };
  const int64_t channels = conv.input.channels;
  return conv.groups == 1 && conv.is_channels_last() && conv.is_flat() &&
         is_plain(conv.window.height) && is_plain(conv.window.width) &&
         channels % ShortWinogradRoutines::kMultiple == 0 && conv.output.channels >= 16 &&
         4 * 9 * channels <= FusedConv::Params::kMostQuantizedTerms;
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
