// Matrix products. The right operand is copied into panels of a few columns, which stay in the
// cache while rows of the left one pass by. Only the innermost routine, a Multiplier, differs
// between the portable kernels and the tuned ones.
#ifndef OPREG_OPS_COMMON_MATMUL_H_
#define OPREG_OPS_COMMON_MATMUL_H_

#include <cstdint>
#include <functional>
#include <optional>

#include "base/vector_loop.h"
#include "opreg/descriptors.h"
#include "opreg/kernel.h"
#include "ops/common/strided.h"

namespace opreg::ops {

// The most rows that are multiplied at once. It is a multiple of all usual register blocks.
inline constexpr int64_t kMostPanelRows = 96;
// So many rows of a panel stay in the cache.
inline constexpr int64_t kSlabDepth = 512;

// c = a * panel, or c += a * panel. No extent is 0.
template <typename T>
struct PanelProduct {
  int64_t rows;
  int64_t depth;
  int64_t columns;  // At most Multiplier::panel_width.
  const T* a;
  int64_t a_stride;  // Between rows.
  const T* panel;    // Aligned. Its rows are filled up with zeros to a multiple of the granule.
  T* c;
  int64_t c_stride;
  bool adds = false;
};

// A block of a matrix, and where it goes. The two do not overlap.
template <typename T>
struct MatrixBlock {
  int64_t rows;
  int64_t columns;
  const T* from;
  int64_t from_stride;
  T* to;
  int64_t to_stride;
};

template <typename T>
struct Multiplier {
  int64_t panel_width;
  int64_t granule;  // A divisor of panel_width.
  std::function<void(const PanelProduct<T>&)> multiply;
  T (*dot)(const T* a, const T* b, int64_t count);
  void (*transpose)(const MatrixBlock<T>&);  // Row r becomes column r.
};

// Copies some columns of a right operand, of which the first starts at `b`, into a panel.
template <typename T>
void PackPanel(const Multiplier<T>& multiplier, const T* b, const MatrixLayout& layout,
               int64_t depth, int64_t columns, T* panel);

template <typename T>
Multiplier<T> PortableMultiplier();

// A part of a kernel that computes one MatrixProduct, for T of float, double or WrappingInt.
// Immutable and thread-safe. It uses the threads' scratch.
template <typename T>
class ProductStep {
 public:
  ProductStep(KernelSetup& setup, const MatrixProduct& product, const Multiplier<T>& multiplier);

  void Run(const KernelCall& call, const T* a, const T* b, T* c) const;

 private:
  void PackAhead(KernelSetup& setup, int input);
  void CopyLeftOperandFirst(KernelSetup& setup);
  void PackAndMultiply(PanelProduct<T> tile, const T* b, T* slab) const;
  void Scale(const PanelProduct<T>& tile) const;
  void RunDots(const KernelCall& call, const T* a, const T* b, T* c) const;

  MatrixProduct product_;
  Multiplier<T> multiplier_;
  bool is_by_dots_ = false;  // Nothing is packed.
  int64_t slab_depth_ = 0;   // So many rows of a panel are packed at once.
  int64_t panel_size_ = 0;   // Of those, in elements.
  int64_t band_tiles_ = 1;   // Whose rows stay in the cache while all panels pass by.
  std::optional<Derived> packed_;
  Strides packed_strides_;  // Over the batch, in matrices.
  Kernel copy_a_;           // Makes the rows of a contiguous, if they are not.
  Scratch a_copy_;
};

// Adds `bias` to each row of the dense matrix `c`.
template <typename T>
void AddToRows(const T* bias, int64_t rows, int64_t columns, T* c) {
  for (int64_t row = 0; row < rows; ++row, c += columns) {
    SetEach(c, columns, [=](int64_t j) { return c[j] + bias[j]; });
  }
}

template <typename T>
Kernel BuildMatmul(KernelSetup& setup, MatmulDesc desc, const Multiplier<T>& multiplier) {
  if (setup.in(desc.b).constant) desc.product.packed_input = desc.b;
  return [desc, rows = desc.product.batch.size() * desc.product.rows,
          step = ProductStep<T>(setup, desc.product, multiplier)](const KernelCall& call) {
    step.Run(call, call.in<T>(desc.a), call.in<T>(desc.b), call.out<T>());
    if (desc.bias) AddToRows(call.in<T>(*desc.bias), rows, desc.product.columns, call.out<T>());
  };
}

// Runs a kernel of one input and one output as a part of another.
void RunOn(const Kernel& kernel, KernelCall call, const void* input, void* output);

}  // namespace opreg::ops

#endif  // OPREG_OPS_COMMON_MATMUL_H_
