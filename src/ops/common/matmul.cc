#include "ops/common/matmul.h"

#include <algorithm>

#include "base/integers.h"
#include "opreg/params.h"
#include "ops/common/sum_of.h"
#include "ops/common/wrapping_int.h"

namespace opreg::ops {
namespace {

constexpr int64_t kPortablePanelWidth = 32;

template <typename T>
void MultiplyPortably(const PanelProduct<T>& p) {
  for (int64_t row = 0; row < p.rows; ++row) {
    T sums[kPortablePanelWidth] = {};
    if (p.adds) std::copy_n(p.c + row * p.c_stride, p.columns, sums);
    for (int64_t k = 0; k < p.depth; ++k) {
      const T factor = p.a[row * p.a_stride + k];
      for (int64_t j = 0; j < p.columns; ++j) sums[j] += factor * p.panel[k * p.columns + j];
    }
    std::copy_n(sums, p.columns, p.c + row * p.c_stride);
  }
}

template <typename T>
T DotPortably(const T* a, const T* b, int64_t count) {
  return static_cast<T>(SumOf<Accumulator<T>>(count, [=](int64_t k) { return a[k] * b[k]; }));
}

template <typename T>
void TransposePortably(const MatrixBlock<T>& m) {
  constexpr int64_t kBand = 16;  // Columns at a time, so that whole cache lines are read.
  for (int64_t band = 0; band < m.columns; band += kBand) {
    const int64_t end = std::min(band + kBand, m.columns);
    for (int64_t row = 0; row < m.rows; ++row) {
      for (int64_t j = band; j < end; ++j)
        m.to[j * m.to_stride + row] = m.from[row * m.from_stride + j];
    }
  }
}

// A side of a product that is no longer is a few vectors, not a matrix.
constexpr int64_t kMostVectors = 2;
// With fewer terms, a call for each sum costs more than its vectors save.
constexpr int64_t kFewestDotTerms = 16;

bool HasLongContiguousTerms(const MatrixProduct& p) {
  return p.depth >= kFewestDotTerms && p.a.column_stride == 1 && p.b.row_stride == 1;
}

// Whether too little is done with each element of b to pay for packing it.
bool SuitsDots(const MatrixProduct& p) {
  constexpr int64_t kMostTinyProducts = 64;
  if (1.0 * p.rows * p.depth * p.columns <= kMostTinyProducts) return true;
  return HasLongContiguousTerms(p) &&
         (p.columns <= kMostVectors || (p.rows <= kMostVectors && !p.packed_input));
}

int64_t OffsetOf(const Shape& shape, const Strides& strides, int64_t index) {
  int64_t offset = 0;
  for (int axis = shape.rank() - 1; axis >= 0; --axis) {
    offset += index % shape[axis] * strides[axis];
    index /= shape[axis];
  }
  return offset;
}

int64_t MatrixStart(const Shape& batch, const MatrixLayout& layout, int64_t index) {
  return layout.first + OffsetOf(batch, layout.batch_strides, index);
}

// A vector times a matrix that is stored by rows reads it once, so it reads it where it is.
bool SuitsRowSums(const MatrixProduct& p) {
  constexpr int64_t kFewestColumns = 64;
  return p.rows == 1 && p.depth > 0 && p.columns >= kFewestColumns && p.b.column_stride == 1 &&
         !p.packed_input;
}

template <typename T>
void SumWeightedRows(const KernelCall& call, const MatrixProduct& p, const T* a, const T* b, T* c) {
  constexpr int64_t kWidth = 1024;
  const int64_t strips = CeilDiv(p.columns, kWidth);
  const auto run = [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      const int64_t first = i % strips * kWidth;
      const int64_t count = std::min(kWidth, p.columns - first);
      const int64_t stride = p.b.row_stride;
      const T* weights = a + MatrixStart(p.batch, p.a, i / strips);
      const T* rows = b + MatrixStart(p.batch, p.b, i / strips) + first;
      T* y = c + MatrixStart(p.batch, p.c, i / strips) + first;
      const auto weight = [&](int64_t k) { return weights[k * p.a.column_stride]; };
      std::fill_n(y, count, 0);
      int64_t k = 0;
      for (; k + 2 <= p.depth; k += 2) {
        SetEach(y, count, [=, x = rows + k * stride, u = weight(k), v = weight(k + 1)](int64_t j) {
          return y[j] + u * x[j] + v * x[stride + j];
        });
      }
      if (k < p.depth) {
        SetEach(y, count,
                [=, x = rows + k * stride, u = weight(k)](int64_t j) { return y[j] + u * x[j]; });
      }
      SetEach(y, count, [y, alpha = static_cast<T>(p.alpha)](int64_t j) { return alpha * y[j]; });
    }
  };
  call.ParallelFor(p.batch.size() * strips, p.depth * std::min(kWidth, p.columns) / 4, run);
}

// The batch without the axes along which an operand repeats.
Shape DistinctPart(Shape batch, const MatrixLayout& layout) {
  for (int axis = 0; axis < batch.rank(); ++axis) {
    if (layout.batch_strides[axis] == 0) batch[axis] = 1;
  }
  return batch;
}

// A kernel that makes dense matrices of those of `a`, which are stored by columns.
template <typename T>
Kernel TransposeLeftOperand(const MatrixProduct& p, const Multiplier<T>& multiplier) {
  constexpr int64_t kBand = 128;
  const int64_t bands = CeilDiv(p.depth, kBand);
  return [=, distinct = DistinctPart(p.batch, p.a),
          transpose = multiplier.transpose](const KernelCall& call) {
    call.ParallelFor(distinct.size() * bands, kBand * p.rows, [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) {
        const int64_t k = i % bands * kBand;
        transpose({std::min(kBand, p.depth - k), p.rows,
                   call.in<T>(0) + MatrixStart(distinct, p.a, i / bands) + k * p.a.column_stride,
                   p.a.column_stride, call.out<T>() + i / bands * p.rows * p.depth + k, p.depth});
      }
    });
  };
}

}  // namespace

template <typename T>
Multiplier<T> PortableMultiplier() {
  return {kPortablePanelWidth, 1, MultiplyPortably<T>, DotPortably<T>, TransposePortably<T>};
}

template <typename T>
void PackPanel(const Multiplier<T>& multiplier, const T* b, const MatrixLayout& layout,
               int64_t depth, int64_t columns, T* panel) {
  const int64_t width = RoundUp(columns, multiplier.granule);
  const int64_t step = layout.column_stride;
  if (width > columns) std::fill_n(panel, depth * width, 0);
  if (step != 1 && layout.row_stride == 1) {
    return multiplier.transpose({columns, depth, b, step, panel, width});
  }
  for (int64_t k = 0; k < depth; ++k, panel += width) {
    const T* row = b + k * layout.row_stride;
    if (step == 1) {
      SetEach(panel, columns, [=](int64_t j) { return row[j]; });
    } else {
      for (int64_t j = 0; j < columns; ++j) panel[j] = row[j * step];
    }
  }
}

template <typename T>
ProductStep<T>::ProductStep(KernelSetup& setup, const MatrixProduct& product,
                            const Multiplier<T>& multiplier)
    : product_(product), multiplier_(multiplier) {
  if (product.rows == 0 || product.depth == 0 || product.columns == 0) return;
  is_by_dots_ = SuitsDots(product);
  if (is_by_dots_ || SuitsRowSums(product)) return;
  // Unless b is packed ahead, each band packs it again.
  constexpr int64_t kBandBytes = 2 << 20;
  constexpr int64_t kFewestPackingTiles = 4;
  band_tiles_ = product.packed_input
                    ? 1
                    : std::max(kFewestPackingTiles,
                               kBandBytes / int64_t{sizeof(T)} / kMostPanelRows / product.depth);
  const int64_t width =
      RoundUp(std::min(product.columns, multiplier_.panel_width), multiplier_.granule);
  // A panel that only one tile reads need not be whole, and then it stays in the cache.
  const bool is_read_once = !product.packed_input && product.rows <= kMostPanelRows &&
                            DistinctPart(product.batch, product.b) == product.batch;
  slab_depth_ = is_read_once ? std::min(product.depth, kSlabDepth) : product.depth;
  panel_size_ = RoundUp(slab_depth_ * width, kAlignment / sizeof(T));
  if (product.packed_input) {
    PackAhead(setup, *product.packed_input);
  } else {
    setup.ReserveLaneScratch(panel_size_ * sizeof(T));
  }
  if (product.a.column_stride != 1 && product.depth > 1) CopyLeftOperandFirst(setup);
}

template <typename T>
void ProductStep<T>::PackAhead(KernelSetup& setup, int input) {
  const MatrixProduct& p = product_;
  const Shape distinct = DistinctPart(p.batch, p.b);
  const int64_t width = multiplier_.panel_width;
  const int64_t granule = multiplier_.granule;
  const int64_t panels = CeilDiv(p.columns, width);
  const auto pack = [=, multiplier = multiplier_, size = panel_size_](
                        std::span<const void* const> inputs, void* packed) {
    for (int64_t i = 0; i < distinct.size() * panels; ++i) {
      const int64_t column = i % panels * width;
      const T* matrix = static_cast<const T*>(inputs[0]) + MatrixStart(distinct, p.b, i / panels);
      PackPanel(multiplier, matrix + column * p.b.column_stride, p.b, p.depth,
                std::min(width, p.columns - column), static_cast<T*>(packed) + i * size);
    }
  };
  const Ints numbers = {width,          granule,           p.depth,  p.columns,
                        p.b.row_stride, p.b.column_stride, p.b.first};
  const Ints strides(p.b.batch_strides.begin(), p.b.batch_strides.end());
  packed_ = setup.Derive(Str("panels ", numbers, distinct, strides), {input},
                         CheckedProduct({distinct.size(), panels, panel_size_, sizeof(T)}), pack);
  packed_strides_ = BroadcastStrides(distinct, p.batch);
}

template <typename T>
void ProductStep<T>::CopyLeftOperandFirst(KernelSetup& setup) {
  MatrixLayout& a = product_.a;
  const Shape matrix = {product_.rows, product_.depth};
  const Shape dense = DistinctPart(product_.batch, a).Append(matrix);
  const Strides strides = Strides(a.batch_strides).Append({a.row_stride, a.column_stride});
  copy_a_ = a.row_stride == 1 ? TransposeLeftOperand(product_, multiplier_)
                              : StridedCopy(sizeof(T) == 4 ? DType::kInt32 : DType::kInt64, dense,
                                            strides, a.first);
  a_copy_ = setup.ReserveScratch(dense.size() * sizeof(T));
  const Strides copied = BroadcastStrides(dense, Shape(product_.batch).Append(matrix));
  a = {product_.depth, 1, copied.Slice(0, product_.batch.rank())};
}

template <typename T>
void ProductStep<T>::PackAndMultiply(PanelProduct<T> tile, const T* b, T* slab) const {
  const T* const a = tile.a;
  for (int64_t k = 0; k < product_.depth; k += slab_depth_) {
    tile.a = a + k;
    tile.depth = std::min(slab_depth_, product_.depth - k);
    tile.adds = k > 0;
    PackPanel(multiplier_, b + k * product_.b.row_stride, product_.b, tile.depth, tile.columns,
              slab);
    multiplier_.multiply(tile);
  }
}

template <typename T>
void ProductStep<T>::Scale(const PanelProduct<T>& tile) const {
  if (tile.depth > 0 && product_.alpha == 1) return;
  const auto alpha = static_cast<T>(product_.alpha);
  for (int64_t row = 0; row < tile.rows; ++row) {
    T* c = tile.c + row * tile.c_stride;
    if (tile.depth == 0) std::fill_n(c, tile.columns, 0);
    if (tile.depth > 0) SetEach(c, tile.columns, [=](int64_t j) { return alpha * c[j]; });
  }
}

template <typename T>
void ProductStep<T>::RunDots(const KernelCall& call, const T* a, const T* b, T* c) const {
  const MatrixProduct& p = product_;
  const auto alpha = static_cast<T>(p.alpha);
  const auto sum = [&, is_long = HasLongContiguousTerms(p)](const T* row, const T* column) {
    if (is_long) return multiplier_.dot(row, column, p.depth);
    T total = 0;
    for (int64_t k = 0; k < p.depth; ++k)
      total += row[k * p.a.column_stride] * column[k * p.b.row_stride];
    return total;
  };
  // The threads share out the longer side.
  const bool is_tall = p.rows > p.columns;
  const int64_t longer = std::max(p.rows, p.columns);
  const int64_t shorter = std::min(p.rows, p.columns);
  const auto run = [&](int64_t begin, int64_t end) {
    for (int64_t matrix = begin / longer; matrix * longer < end; ++matrix) {
      const T* left = a + MatrixStart(p.batch, p.a, matrix);
      const T* right = b + MatrixStart(p.batch, p.b, matrix);
      T* result = c + MatrixStart(p.batch, p.c, matrix);
      const int64_t last = std::min(end - matrix * longer, longer);
      for (int64_t i = std::max<int64_t>(begin - matrix * longer, 0); i < last; ++i) {
        for (int64_t j = 0; j < shorter; ++j) {
          const int64_t row = is_tall ? i : j;
          const int64_t column = is_tall ? j : i;
          result[row * p.c.row_stride + column] =
              alpha * sum(left + row * p.a.row_stride, right + column * p.b.column_stride);
        }
      }
    }
  };
  call.ParallelFor(p.batch.size() * longer, shorter * (4 + p.depth / 4), run);
}

template <typename T>
void ProductStep<T>::Run(const KernelCall& call, const T* a, const T* b, T* c) const {
  if (is_by_dots_) return RunDots(call, a, b, c);
  const MatrixProduct& p = product_;
  if (SuitsRowSums(p)) return SumWeightedRows(call, p, a, b, c);
  if (copy_a_) {
    RunOn(copy_a_, call, a, call.get<T>(a_copy_));
    a = call.get<T>(a_copy_);
  }
  const int64_t width = multiplier_.panel_width;
  const int64_t panels = CeilDiv(p.columns, width);
  const int64_t tiles = CeilDiv(p.rows, kMostPanelRows);
  const auto run = [&](int64_t begin, int64_t end, std::byte* scratch) {
    const T* in_scratch = nullptr;  // The start of the columns whose whole panel is there.
    for (int64_t i = begin; i < end; ++i) {
      const int64_t matrix = i / tiles / panels;
      const int64_t within = i % (tiles * panels);
      const int64_t first_tile = within / (band_tiles_ * panels) * band_tiles_;
      const int64_t band = std::min(band_tiles_, tiles - first_tile);
      const int64_t panel = (within - first_tile * panels) / band;
      const int64_t row = (first_tile + (within - first_tile * panels) % band) * kMostPanelRows;
      PanelProduct<T> tile = {
          .rows = std::min(kMostPanelRows, p.rows - row),
          .depth = p.depth,
          .columns = std::min(width, p.columns - panel * width),
          .a = nullptr,
          .a_stride = p.a.row_stride,
          .panel = reinterpret_cast<T*>(scratch),
          .c = c + MatrixStart(p.batch, p.c, matrix) + row * p.c.row_stride + panel * width,
          .c_stride = p.c.row_stride};
      if (p.depth > 0) tile.a = a + MatrixStart(p.batch, p.a, matrix) + row * p.a.row_stride;
      if (packed_) {
        tile.panel = call.get<T>(*packed_) +
                     (OffsetOf(p.batch, packed_strides_, matrix) * panels + panel) * panel_size_;
        multiplier_.multiply(tile);
      } else if (p.depth > 0) {
        const T* source = b + MatrixStart(p.batch, p.b, matrix) + panel * width * p.b.column_stride;
        if (source == in_scratch) {
          multiplier_.multiply(tile);
        } else {
          PackAndMultiply(tile, source, reinterpret_cast<T*>(scratch));
        }
        if (slab_depth_ == p.depth) in_scratch = source;
      }
      Scale(tile);
    }
  };
  constexpr int64_t kProductsPerOperation = 4;  // The loops are vectorised.
  const int64_t tile_size =
      std::min(p.rows, kMostPanelRows) * RoundUp(std::min(p.columns, width), multiplier_.granule);
  call.ParallelFor(p.batch.size() * panels * tiles, 1 + tile_size * p.depth / kProductsPerOperation,
                   run);
}

void RunOn(const Kernel& kernel, KernelCall call, const void* input, void* output) {
  call.inputs = {&input, 1};
  call.outputs = {&output, 1};
  kernel(call);
}

template Multiplier<float> PortableMultiplier();
template Multiplier<double> PortableMultiplier();
template Multiplier<WrappingInt> PortableMultiplier();
template void PackPanel(const Multiplier<float>&, const float*, const MatrixLayout&, int64_t,
                        int64_t, float*);
template void PackPanel(const Multiplier<double>&, const double*, const MatrixLayout&, int64_t,
                        int64_t, double*);
template class ProductStep<float>;
template class ProductStep<double>;
template class ProductStep<WrappingInt>;

}  // namespace opreg::ops
