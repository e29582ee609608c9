#include "ops/common/matmul.h"

#include <algorithm>

#include "base/integers.h"
#include "opreg/params.h"
#include "ops/common/wrapping_int.h"

namespace opreg::ops {
namespace {

constexpr int64_t kPortablePanelWidth = 32;
// With fewer columns than this, a vectorised multiplier would work mostly on padding.
constexpr int64_t kFewestWideColumns = 3;

template <typename T>
void MultiplyPortably(const PanelProduct<T>& p) {
  for (int64_t row = 0; row < p.rows; ++row) {
    T sums[kPortablePanelWidth] = {};
    for (int64_t k = 0; k < p.depth; ++k) {
      const T factor = p.a[row * p.a_stride + k];
      for (int64_t j = 0; j < p.columns; ++j) sums[j] += factor * p.panel[k * p.columns + j];
    }
    std::copy_n(sums, p.columns, p.c + row * p.c_stride);
  }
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

// The batch without the axes along which an operand repeats.
Shape DistinctPart(Shape batch, const MatrixLayout& layout) {
  for (int axis = 0; axis < batch.rank(); ++axis) {
    if (layout.batch_strides[axis] == 0) batch[axis] = 1;
  }
  return batch;
}

// Copies `columns` columns, of which the first starts at `b`.
template <typename T>
void PackPanel(const MatrixProduct& product, int64_t granule, const T* b, int64_t columns,
               T* panel) {
  const int64_t row_stride = product.b.row_stride;
  const int64_t column_stride = product.b.column_stride;
  const int64_t width = RoundUp(columns, granule);
  if (width > columns) std::fill_n(panel, product.depth * width, 0);
  if (column_stride == 1) {
    for (int64_t k = 0; k < product.depth; ++k) {
      std::copy_n(b + k * row_stride, columns, panel + k * width);
    }
    return;
  }
  constexpr int64_t kBand = 16;  // Rows at a time, so that a transposed b is read by cache lines.
  for (int64_t band = 0; band < product.depth; band += kBand) {
    const int64_t end = std::min(band + kBand, product.depth);
    for (int64_t j = 0; j < columns; ++j) {
      for (int64_t k = band; k < end; ++k) {
        panel[k * width + j] = b[k * row_stride + j * column_stride];
      }
    }
  }
}

}  // namespace

template <typename T>
Multiplier<T> PortableMultiplier() {
  return {kPortablePanelWidth, 1, MultiplyPortably<T>};
}

template <typename T>
ProductStep<T>::ProductStep(KernelSetup& setup, const MatrixProduct& product,
                            const Multiplier<T>& multiplier)
    : product_(product),
      multiplier_(product.columns < kFewestWideColumns ? PortableMultiplier<T>() : multiplier) {
  if (product.rows == 0 || product.depth == 0 || product.columns == 0) return;
  const int64_t width =
      RoundUp(std::min(product.columns, multiplier_.panel_width), multiplier_.granule);
  panel_size_ = RoundUp(product.depth * width, kAlignment / sizeof(T));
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
  const auto pack = [=, size = panel_size_](std::span<const void* const> inputs, void* packed) {
    for (int64_t i = 0; i < distinct.size() * panels; ++i) {
      const int64_t column = i % panels * width;
      const T* matrix = static_cast<const T*>(inputs[0]) + MatrixStart(distinct, p.b, i / panels);
      PackPanel(p, granule, matrix + column * p.b.column_stride,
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
  copy_a_ = StridedCopy(sizeof(T) == 4 ? DType::kInt32 : DType::kInt64, dense, strides, a.first);
  a_copy_ = setup.ReserveScratch(dense.size() * sizeof(T));
  const Strides copied = BroadcastStrides(dense, Shape(product_.batch).Append(matrix));
  a = {product_.depth, 1, copied.Slice(0, product_.batch.rank())};
}

template <typename T>
void ProductStep<T>::RunTile(PanelProduct<T> tile) const {
  if (tile.depth > 0) multiplier_.multiply(tile);
  if (tile.depth > 0 && product_.alpha == 1) return;
  const auto alpha = static_cast<T>(product_.alpha);
  for (int64_t row = 0; row < tile.rows; ++row) {
    T* c = tile.c + row * tile.c_stride;
    for (int64_t j = 0; j < tile.columns; ++j) c[j] = tile.depth > 0 ? alpha * c[j] : 0;
  }
}

template <typename T>
void ProductStep<T>::Run(const KernelCall& call, const T* a, const T* b, T* c) const {
  const MatrixProduct& p = product_;
  if (copy_a_) {
    RunOn(copy_a_, call, a, call.get<T>(a_copy_));
    a = call.get<T>(a_copy_);
  }
  const int64_t width = multiplier_.panel_width;
  const int64_t panels = CeilDiv(p.columns, width);
  const int64_t tiles = CeilDiv(p.rows, kMostPanelRows);
  const auto run = [&](int64_t begin, int64_t end, std::byte* scratch) {
    const T* in_scratch = nullptr;  // The start of the columns that were packed last.
    for (int64_t i = begin; i < end; ++i) {
      const int64_t matrix = i / tiles / panels;
      const int64_t panel = i / tiles % panels;
      const int64_t row = i % tiles * kMostPanelRows;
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
      } else if (p.depth > 0) {
        const T* source = b + MatrixStart(p.batch, p.b, matrix) + panel * width * p.b.column_stride;
        if (source != in_scratch) {
          PackPanel(p, multiplier_.granule, source, tile.columns, reinterpret_cast<T*>(scratch));
        }
        in_scratch = source;
      }
      RunTile(tile);
    }
  };
  constexpr int64_t kProductsPerOperation = 4;  // The loops are vectorised.
  call.ParallelFor(p.batch.size() * panels * tiles,
                   1 + std::min(p.rows, kMostPanelRows) * panel_size_ / kProductsPerOperation, run);
}

void RunOn(const Kernel& kernel, KernelCall call, const void* input, void* output) {
  call.inputs = {&input, 1};
  call.outputs = {&output, 1};
  kernel(call);
}

template Multiplier<float> PortableMultiplier();
template Multiplier<double> PortableMultiplier();
template Multiplier<WrappingInt> PortableMultiplier();
template class ProductStep<float>;
template class ProductStep<double>;
template class ProductStep<WrappingInt>;

}  // namespace opreg::ops
