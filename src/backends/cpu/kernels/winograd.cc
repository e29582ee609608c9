// Convolution with a filter of r by r by Winograd's method. The output is cut into tiles of m by m
// pixels. Transformed, a tile is (m + r - 1)^2 "positions" that do not interact, so the convolution
// becomes that many matrix products whose rows are tiles. For r = 3 those are 2.25 (m = 2) or 4
// (m = 4) times fewer multiplications. The positions mix all pixels of a tile, so one with an
// outlier is computed again, directly.
#include <algorithm>
#include <array>

#include "backends/cpu/kernels/direct_tile.h"
#include "backends/cpu/kernels/fused_conv.h"
#include "backends/cpu/kernels/gemm.h"
#include "backends/cpu/kernels/kernels.h"
#include "backends/cpu/kernels/precision.h"
#include "base/integers.h"

namespace opreg::cpu {
namespace {

constexpr int kLargestSpan = 6;  // m + r - 1.
constexpr int kDirect = 1;
constexpr int64_t kBandFilters = WinogradRoutines::kMostChannels;

constexpr int64_t kMostInOneBlock = 64;  // Tiles.

int64_t CountTiles(const FusedConv& conv, int m) {
  return conv.batch * CeilDiv(conv.window.height.out, m) * CeilDiv(conv.window.width.out, m);
}

// Transformed filters are several times as large. Those of the largest layers are not kept if a
// call goes through them only once: each band is transformed just before it is used. The fewer the
// tiles, the more that would cost, and so the more is kept.
bool KeepsTransforms(const FusedConv& conv, int m) {
  constexpr int64_t kFewTiles = 32;
  const int64_t tiles = CountTiles(conv, m);
  const int64_t span = m + conv.window.width.kernel - 1;
  const int64_t most = tiles <= kFewTiles ? 16 * 512 * 512 : 36 * 256 * 256;
  return tiles > kMostInOneBlock ||
         span * span * conv.channels_per_group() * conv.output.channels <= most;
}

struct Method {
  int m = kDirect;
  bool is_bfloat16 = false;
};

// In multiply-adds. It knows nothing of the machine, since the choice changes the rounding.
double EstimateCost(const FusedConv& conv, Method method) {
  const int m = method.m;
  // Fetching a weight from memory takes as long as using it on this many rows.
  constexpr double kRowsPerFetch = 10;
  constexpr double kRowsPerTransform = 7;  // The same for making a position of a filter.
  constexpr double kTransformCost = 24;    // Per position and channel, in and out alike.
  constexpr double kNotZero = 0.6;         // The direct method skips the zeros that a relu leaves.
  constexpr double kFewestSparse = 64;
  const double channels = conv.channels_per_group();
  const double filters = conv.filters_per_group();
  const double tiles = CountTiles(conv, m);
  const double span = m + conv.window.width.kernel - 1;
  const double positions = span * span;
  const double transforms = m == kDirect ? 0 : tiles * (channels + filters) * kTransformCost;
  if (method.is_bfloat16) {
    return positions * (channels * filters * std::max(tiles, kRowsPerFetch) / 2 + transforms);
  }
  if (m != kDirect && !KeepsTransforms(conv, m)) {
    return positions * (channels * filters * (tiles + kRowsPerTransform) + transforms);
  }
  const double share =
      m == kDirect && conv.is_rectified && channels >= kFewestSparse && filters >= kBandFilters
          ? kNotZero
          : 1;
  return positions * (channels * filters * std::max(tiles * share, kRowsPerFetch) + transforms);
}

Method ChooseMethod(const NodeView& node, const FusedConv& conv) {
  const int64_t r = conv.window.width.kernel;
  const auto is_plain = [&](const ops::Slide& slide) {
    return slide.kernel == r && slide.stride == 1 && slide.dilate == 1;
  };
  const int64_t filters = conv.filters_per_group();
  const bool fits_bands = conv.groups == 1 || filters % kBandFilters == 0 ||
                          (filters < kBandFilters && filters >= kBandFilters / 2);
  if (!fits_bands || !conv.is_channels_last() || !conv.is_flat() || !is_plain(conv.window.height) ||
      !is_plain(conv.window.width)) {
    return {};
  }
  constexpr int kLargestRoundedSpan = 4;  // Larger transforms magnify the rounding too much.
  const bool may_round = MultipliesBfloat16(node, FusedConv::Params::kWeight) &&
                         node.in(FusedConv::Params::kScale).constant;
  Method best = {kDirect, may_round};
  for (const WinogradSize& size : kWinogradSizes) {
    const Method method = {size.m, may_round && size.m + r - 1 <= kLargestRoundedSpan};
    if (size.r == r && EstimateCost(conv, method) < EstimateCost(conv, best)) best = method;
  }
  return best;
}

// `total` things in groups of `size`, of which the last may be smaller.
struct Groups {
  int64_t count() const { return CeilDiv(total, size); }
  int64_t SizeOf(int64_t group) const { return std::min(size, total - group * size); }
  bool IsLast(int64_t group) const { return group == count() - 1; }

  int64_t total;
  int64_t size;
};

class Winograd {
 public:
  Winograd(KernelSetup& setup, int64_t pitch, Method method)
      : conv_(setup),
        pitch_(pitch),
        m_(method.m),
        is_bfloat16_(method.is_bfloat16),
        span_(m_ + conv_.window.width.kernel - 1),
        positions_(span_ * span_),
        simd_(&ChooseWinogradRoutines({m_, static_cast<int>(conv_.window.width.kernel)})),
        blocks_(GroupTiles(CountTiles(conv_, m_))),
        bands_{conv_.output.channels, std::min(kBandFilters, conv_.filters_per_group())},
        input_stride_(Staggered(blocks_.size * conv_.input.channels)),
        product_stride_(Staggered(blocks_.size * bands_.size)),
        zeros_(conv_.input.channels),
        direct_(setup, conv_, m_) {
    for (const int64_t block : {int64_t{0}, blocks_.count() - 1}) {
      for (const int64_t band : {int64_t{0}, bands_.count() - 1}) {
        gemms_.emplace_back(blocks_.SizeOf(block), bands_.SizeOf(band), conv_.channels_per_group(),
                            false, ChooseGemmRoutines(is_bfloat16_));
      }
    }
    const int64_t input_bytes = positions_ * input_stride_ * sizeof(float);
    const int64_t product_bytes = positions_ * product_stride_ * sizeof(float);
    direct_offset_ = (product_bytes + (blocks_.count() == 1 ? 0 : input_bytes)) / sizeof(float);
    if (blocks_.count() == 1) shared_input_ = setup.ReserveScratch(input_bytes);
    int64_t bytes = direct_.scratch_size() * sizeof(float);  // The products use it too.
    for (const Gemm& gemm : gemms_) bytes = std::max(bytes, gemm.scratch_bytes());
    filters_offset_ = direct_offset_ + Aligned(bytes) / sizeof(float);
    if (direct_.filters().ready != nullptr && setup.in(FusedConv::Params::kScale).constant &&
        (is_bfloat16_ || KeepsTransforms(conv_, m_))) {
      stored_ = StoreTransforms(setup);
    }
    setup.ReserveLaneScratch((filters_offset_ + (stored_ != nullptr ? 0 : BandStart(1))) *
                             sizeof(float));
  }

  void operator()(const KernelCall& call) const {
    const int64_t band_cost = positions_ * GemmOf(0, 0).pieces() * GemmOf(0, 0).piece_cost();
    if (blocks_.count() > 1) {
      call.ParallelFor(blocks_.count(), bands_.count() * band_cost,
                       [&](int64_t begin, int64_t end, std::byte* scratch) {
                         auto* products = reinterpret_cast<float*>(scratch);
                         float* inputs = products + positions_ * product_stride_;
                         for (int64_t block = begin; block < end; ++block) {
                           TransformTiles(call, block, 0, blocks_.SizeOf(block), inputs);
                           ComputeBands(call, block, 0, bands_.count(), inputs, products);
                         }
                       });
      return;
    }
    // Few tiles: the threads share the transformed input, and divide the filters.
    float* inputs = call.get<float>(shared_input_);
    call.ParallelFor(
        blocks_.total, positions_ * conv_.input.channels / 2,
        [&](int64_t begin, int64_t end) { TransformTiles(call, 0, begin, end, inputs); });
    call.ParallelFor(bands_.count(), band_cost,
                     [&](int64_t begin, int64_t end, std::byte* scratch) {
                       ComputeBands(call, 0, begin, end, inputs, reinterpret_cast<float*>(scratch));
                     });
  }

 private:
  // Tiles go in blocks whose transforms stay in the cache, yet which are enough rows to pay for a
  // pass over the weights. Filters go in bands, so that the products stay there too.
  static Groups GroupTiles(int64_t tiles) {
    constexpr int64_t kUsual = 5 * kTileRows;
    if (tiles <= kMostInOneBlock) return {tiles, tiles};
    return {tiles, RoundUp(CeilDiv(tiles, CeilDiv(tiles, kUsual)), kTileRows)};
  }

  // An odd number of cache lines, so that the positions of a tile fall into different sets.
  static int64_t Staggered(int64_t floats) {
    constexpr int64_t kLine = kAlignment / sizeof(float);
    return (CeilDiv(floats, kLine) | 1) * kLine;
  }

  const Gemm& GemmOf(int64_t block, int64_t band) const {
    return gemms_[(blocks_.IsLast(block) ? 2 : 0) + (bands_.IsLast(band) ? 1 : 0)];
  }

  // The packed weights are (band, position, panel...), in the order in which they are used.
  int64_t BandStart(int64_t band) const { return band * positions_ * GemmOf(0, 0).packed_size(); }

  // From the packed filters of all groups to a matrix of `gemm` for each position.
  void TransformFilters(const float* filters, const float* scale, int64_t band, const Gemm& gemm,
                        float* positions) const {
    const int64_t first = band * bands_.size;
    filters += first / conv_.filters_per_group() * direct_.gemm().packed_size();
    float padded_scale[kBandFilters] = {};
    std::copy_n(scale + first, gemm.columns(), padded_scale);
    for (int64_t p = 0; p < positions_; ++p) Gemm::ClearHeader(positions + p * gemm.packed_size());
    for (int64_t column = 0; column < gemm.columns(); column += gemm.ColumnOf(column).stride) {
      const Gemm::Column from = direct_.gemm().ColumnOf(first % conv_.filters_per_group() + column);
      simd_->transform_filters({conv_.channels_per_group(), from.stride, filters + from.first,
                                padded_scale + column, positions + gemm.ColumnOf(column).first,
                                gemm.packed_size()});
    }
  }

  void StoreBand(const float* scale, int64_t band, float* stored) const {
    const auto* filters = static_cast<const float*>(direct_.filters().ready);
    const Gemm& gemm = GemmOf(0, band);
    if (!is_bfloat16_) return TransformFilters(filters, scale, band, gemm, stored);
    const Gemm wide = gemm.InFloat32();
    std::vector<float> positions(positions_ * wide.packed_size());
    TransformFilters(filters, scale, band, wide, positions.data());
    for (int64_t p = 0; p < positions_; ++p) {
      gemm.PackRounded(&positions[p * wide.packed_size()], stored + p * gemm.packed_size());
    }
  }

  // They are made from the packed filters, so the recipe names the weight in place of an input.
  const float* StoreTransforms(KernelSetup& setup) const {
    const Digest weight = setup.in(FusedConv::Params::kWeight).constant->id;
    const int64_t last = bands_.count() - 1;
    const Derived stored =
        setup.Derive(Str(weight.low, " ", weight.high, " m=", m_, " of ", span_, " ", conv_.groups,
                         " ", GemmOf(0, 0).packing()),
                     {FusedConv::Params::kScale},
                     (BandStart(last) + positions_ * GemmOf(0, last).packed_size()) * sizeof(float),
                     [&](std::span<const void* const> scale, void* bands) {
                       for (int64_t band = 0; band <= last; ++band) {
                         StoreBand(static_cast<const float*>(scale[0]), band,
                                   static_cast<float*>(bands) + BandStart(band));
                       }
                     });
    return static_cast<const float*>(stored.ready);
  }

  TileCorner Locate(int64_t tile) const {
    const int64_t across = CeilDiv(conv_.window.width.out, m_);
    const int64_t down = CeilDiv(conv_.window.height.out, m_);
    return {tile / across / down, tile / across % down * m_, tile % across * m_};
  }

  // The tile after it, without the divisions.
  TileCorner Next(TileCorner corner) const {
    if (corner.x + m_ < conv_.window.width.out) return {corner.item, corner.y, corner.x + m_};
    if (corner.y + m_ < conv_.window.height.out) return {corner.item, corner.y + m_, 0};
    return {corner.item + 1, 0, 0};
  }

  void TransformTiles(const KernelCall& call, int64_t block, int64_t begin, int64_t end,
                      float* inputs) const {
    const ops::Window& w = conv_.window;
    const auto* data = call.in<float>(FusedConv::Params::kData);
    const int64_t channels = conv_.input.channels;
    std::array<const float*, kLargestSpan * kLargestSpan> pixels{};
    TileCorner corner = Locate(block * blocks_.size + begin);
    for (int64_t tile = begin; tile < end; ++tile, corner = Next(corner)) {
      const int64_t left = w.width.Start(corner.x);
      const int64_t first = std::clamp<int64_t>(-left, 0, span_);
      const int64_t last = std::clamp<int64_t>(w.width.in - left, first, span_);
      const int64_t top = w.height.Start(corner.y);
      if (last - first < span_ || top < 0 || top + span_ > w.height.in) pixels.fill(zeros_.data());
      for (int64_t y = std::max<int64_t>(top, 0); y < std::min(top + span_, w.height.in); ++y) {
        const float** row = &pixels[(y - top) * span_];
        int64_t at = conv_.input(corner.item, 0, y * w.width.in + left + first);
        for (int64_t j = first; j < last; ++j, at += channels) row[j] = data + at;
      }
      simd_->transform_input(pixels.data(), channels, inputs + tile * channels, input_stride_);
    }
  }

  void ComputeBands(const KernelCall& call, int64_t block, int64_t begin, int64_t end,
                    const float* inputs, float* products) const {
    for (int64_t band = begin; band < end; ++band) {
      const Gemm& gemm = GemmOf(block, band);
      const float* weights =
          stored_ != nullptr ? stored_ + BandStart(band) : products + filters_offset_;
      if (stored_ == nullptr) {
        TransformFilters(call.get<float>(direct_.filters()),
                         call.in<float>(FusedConv::Params::kScale), band, gemm,
                         products + filters_offset_);
      }
      const float* group =
          inputs + band * bands_.size / conv_.filters_per_group() * conv_.channels_per_group();
      for (int64_t position = 0; position < positions_; ++position) {
        gemm.Run({.a = group + position * input_stride_,
                  .a_stride = conv_.input.channels,
                  .packed = weights + position * gemm.packed_size(),
                  .c = products + position * product_stride_,
                  .c_stride = bands_.size,
                  .next_packed = weights + (position + 1) * gemm.packed_size(),
                  .scratch = reinterpret_cast<std::byte*>(products + direct_offset_)});
      }
      TileCorner corner = Locate(block * blocks_.size);
      for (int64_t tile = 0; tile < blocks_.SizeOf(block); ++tile, corner = Next(corner)) {
        WriteTile(call, corner, band, products + tile * bands_.size, products + direct_offset_);
      }
    }
  }

  void WriteTile(const KernelCall& call, TileCorner corner, int64_t band, const float* products,
                 float* scratch) const {
    const ops::Window& w = conv_.window;
    const int64_t filter = band * bands_.size;
    const int64_t first =
        ((corner.item * w.height.out + corner.y) * w.width.out + corner.x) * pitch_ + filter;
    alignas(kAlignment) float saved_residual[kLargestSpan * kLargestSpan * kBandFilters];
    const WinogradRoutines::Output output = {
        .positions = products,
        .stride = product_stride_,
        .channels = bands_.SizeOf(band),
        .bias = call.in<float>(FusedConv::Params::kShift) + filter,
        .residual = FusedConv::Residual(call, first),
        .activation = conv_.activation,
        .pixels = call.out<float>() + first,
        .pixel_stride = pitch_,
        .row_stride = pitch_ * w.width.out,
        .height = w.height.out - corner.y,
        .width = w.width.out - corner.x,
        .saved_residual = saved_residual};
    if (simd_->transform_output(output)) return;
    direct_.Compute(call, corner, filter, output, scratch);
  }

  FusedConv conv_;
  int64_t pitch_;
  int m_;
  bool is_bfloat16_;
  int64_t span_;
  int64_t positions_;
  const WinogradRoutines* simd_;
  Groups blocks_;         // Of tiles.
  Groups bands_;          // Of filters.
  int64_t input_stride_;  // Between positions.
  int64_t product_stride_;
  std::vector<float> zeros_;  // A pixel of padding.
  DirectTile direct_;
  int64_t direct_offset_ = 0;  // Of its scratch in a thread's, in floats.
  int64_t filters_offset_ = 0;
  std::vector<Gemm> gemms_;
  Scratch shared_input_;
  const float* stored_ = nullptr;  // The transformed filters, if they are kept.
};

template <bool kIsBfloat16>
bool SuitsWinograd(const NodeView& node, const ops::ConvolutionDesc& desc) {
  const Method method = FusedConv::Fits(desc) ? ChooseMethod(node, {node, desc}) : Method();
  return method.m != kDirect && method.is_bfloat16 == kIsBfloat16;
}

}  // namespace

Kernel BuildWinograd(KernelSetup& setup, int64_t pitch) {
  return Winograd(setup, pitch, ChooseMethod(setup, FusedConv(setup)));
}

void AddWinogradKernels(Transaction& tx) {
  AddPrimitiveKernel<ops::ConvolutionDesc>(tx, {.name = "winograd",
                                                .types = kAllFloat32,
                                                .build = Densely<BuildWinograd>,
                                                .accepts = SuitsWinograd<false>,
                                                .level = kTunedKernelLevel + 2});
  AddPrimitiveKernel<ops::ConvolutionDesc>(tx, {.name = "bf16 winograd",
                                                .types = kAllFloat32,
                                                .build = Densely<BuildWinograd>,
                                                .accepts = SuitsWinograd<true>,
                                                .level = kTunedKernelLevel + 3});
}

}  // namespace opreg::cpu
