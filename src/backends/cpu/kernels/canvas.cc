#include "backends/cpu/kernels/canvas.h"

#include <algorithm>

#include "base/integers.h"

namespace opreg::cpu {
namespace {

int64_t Padded(const ops::Slide& slide) { return slide.in + 2 * slide.pad; }

// A copy of the bits `inner` for each of the taps, `stride` bits apart.
uint64_t Spread(ops::Span taps, int64_t stride, uint64_t inner) {
  uint64_t mask = 0;
  for (int64_t tap = taps.begin; tap < taps.end; ++tap) mask |= inner << tap * stride;
  return mask;
}

}  // namespace

bool Canvas::IsModest(const FusedConv& conv) {
  const ops::Window& w = conv.window;
  const double pixels = 1.0 * Padded(w.depth) * Padded(w.height) * Padded(w.width);
  return pixels <= 16.0 * std::max(w.in_pixels(), w.out_pixels()) + 8192;
}

Canvas::Canvas(const FusedConv& convolution, int64_t word_terms)
    : conv(convolution),
      terms_per_word(word_terms),
      // Without groups or dilation, the taps of one row of the window follow each other.
      taps_per_run(conv.groups == 1 && conv.window.width.dilate == 1 ? conv.window.width.kernel
                                                                     : 1),
      terms(taps_per_run > 1 && conv.window.width.stride * conv.input.channels % terms_per_word == 0
                ? conv.input.channels
                : RoundUp(conv.channels_per_group(), terms_per_word)),
      run_length(CeilDiv(taps_per_run * terms, terms_per_word)),
      group(terms / terms_per_word),
      pixel(group * conv.groups),
      step(conv.window.width.stride * terms * conv.groups / terms_per_word),
      row(CeilDiv(terms * conv.groups * Padded(conv.window.width), terms_per_word)),
      plane(row * Padded(conv.window.height)),
      item(plane * Padded(conv.window.depth)) {}

bool Canvas::IsNarrow(const GemmRoutines& simd) const {
  const ops::Slide& along = conv.window.width;
  return simd.narrow != nullptr && conv.groups > 1 && conv.filters_per_group() == simd.lanes &&
         conv.is_flat() && along.kernel == NarrowRow::kKernel && along.stride == 1 &&
         along.dilate == 1 && along.out >= NarrowRow::kFewestPixels;
}

NarrowRow Canvas::LocateNarrowRow(const float* canvas, int64_t output_row) const {
  const ops::Window& w = conv.window;
  int64_t first = 0;
  LocateWindows(output_row * w.width.out, 1, &first);
  return {w.width.out, w.height.kernel, conv.groups, group, canvas + first, w.height.dilate * row};
}

Gemm Canvas::MakeGemm(const GemmRoutines& simd, int64_t columns, bool is_by_rows) const {
  const ops::Window& w = conv.window;
  std::vector<int64_t> runs;
  for (int64_t z = 0; z < w.depth.kernel; ++z) {
    for (int64_t y = 0; y < w.height.kernel; ++y) {
      for (int64_t x = 0; x < w.width.kernel; x += taps_per_run)
        runs.push_back(OffsetOfTap(z, y, x));
    }
  }
  return {is_by_rows ? w.width.out : conv.batch * conv.output.pixels, columns,
          Gemm::Runs{std::move(runs), run_length, terms_per_word > 1}, is_by_rows, simd};
}

std::optional<int64_t> Canvas::SourceOfRow(int64_t index) const {
  const ops::Window& w = conv.window;
  const int64_t y = index % Padded(w.height) - w.height.pad;
  const int64_t z = index / Padded(w.height) % Padded(w.depth) - w.depth.pad;
  if (y < 0 || y >= w.height.in || z < 0 || z >= w.depth.in) return std::nullopt;
  return conv.input(index / Padded(w.height) / Padded(w.depth), 0,
                    (z * w.height.in + y) * w.width.in);
}

bool Canvas::CanSkipPadding() const {
  // Each group would look for its runs again, and has little to gain.
  return is_padded() && conv.groups == 1 && conv.window.taps() / taps_per_run < 64;
}

void Canvas::LocateWindows(int64_t first, int64_t count, int64_t* offsets,
                           uint64_t* live_runs) const {
  const ops::Window& w = conv.window;
  const int64_t across = w.width.kernel / taps_per_run;
  for (int64_t line = first / w.width.out, begin = first % w.width.out; count > 0;
       ++line, begin = 0) {
    const int64_t end = std::min(w.width.out, begin + count);
    count -= end - begin;
    const int64_t y = line % w.height.out;
    const int64_t z = line / w.height.out % w.depth.out;
    const int64_t start = line / w.height.out / w.depth.out * item + z * w.depth.stride * plane +
                          y * w.height.stride * row;
    for (int64_t x = begin; x < end; ++x) *offsets++ = start + x * step;
    if (live_runs == nullptr) continue;
    const uint64_t rows =
        Spread(w.depth.Taps(z), w.height.kernel * across, Spread(w.height.Taps(y), across, 1));
    for (int64_t x = begin; x < end; ++x) {
      *live_runs++ = across == 1 ? rows : Spread(w.width.Taps(x), 1, rows);
    }
  }
}

Derived RepackFilters(KernelSetup& setup, const FusedConv& conv, const Gemm& gemm) {
  const int64_t groups = conv.groups;
  const int64_t taps = conv.window.taps();
  const int64_t size = conv.filters_per_group() * conv.channels_per_group() * taps;
  return setup.Repack(
      Str(groups, " ", gemm.packing()), FusedConv::Params::kWeight,
      CheckedProduct({groups, gemm.packed_size(), sizeof(float)}),
      [=](const void* filters, void* packed) {
        for (int64_t g = 0; g < groups; ++g) {
          gemm.Pack({static_cast<const float*>(filters) + g * size, nullptr, taps},
                    static_cast<float*>(packed) + g * gemm.packed_size());
        }
      },
      [=](const void* packed, void* filters) {
        for (int64_t g = 0; g < groups; ++g) {
          gemm.Unpack(static_cast<const float*>(packed) + g * gemm.packed_size(), taps,
                      static_cast<float*>(filters) + g * size);
        }
      });
}

FusedConv WithWiderGroups(FusedConv conv) {
  int64_t count = ChooseGemmRoutines().lanes / conv.filters_per_group();
  while (count > 1 && conv.groups % count != 0) --count;
  conv.groups /= std::max<int64_t>(count, 1);
  return conv;
}

}  // namespace opreg::cpu
