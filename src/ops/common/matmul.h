// Matrix products. The right operand is copied into panels of a few columns, which stay in the
// cache while rows of the left one pass by. Only the innermost routine, a Multiplier, differs
// between the portable kernels and the tuned ones.
#ifndef OPREG_OPS_COMMON_MATMUL_H_
#define OPREG_OPS_COMMON_MATMUL_H_

#include <cstdint>
#include <functional>
#include <optional>

#include "opreg/descriptors.h"
#include "opreg/kernel.h"
#include "ops/common/strided.h"

namespace opreg::ops {

// The most rows that are multiplied at once. It is a multiple of all usual register blocks.
inline constexpr int64_t kMostPanelRows = 96;

// c = a * panel. No extent is 0.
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
};

template <typename T>
struct Multiplier {
  int64_t panel_width;
  int64_t granule;  // A divisor of panel_width.
  std::function<void(const PanelProduct<T>&)> multiply;
};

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
  void RunTile(PanelProduct<T> tile) const;

  MatrixProduct product_;
  Multiplier<T> multiplier_;
  int64_t panel_size_ = 0;  // In elements.
  std::optional<Derived> packed_;
  Strides packed_strides_;  // Over the batch, in matrices.
  Kernel copy_a_;           // Makes the rows of a contiguous, if they are not.
  Scratch a_copy_;
};

// The kernel of a descriptor without a bias.
template <typename T>
Kernel BuildMatmul(KernelSetup& setup, const MatmulDesc& desc, const Multiplier<T>& multiplier) {
  return [a = desc.a, b = desc.b,
          step = ProductStep<T>(setup, desc.product, multiplier)](const KernelCall& call) {
    step.Run(call, call.in<T>(a), call.in<T>(b), call.out<T>());
  };
}

// Runs a kernel of one input and one output as a part of another.
void RunOn(const Kernel& kernel, KernelCall call, const void* input, void* output);

}  // namespace opreg::ops

#endif  // OPREG_OPS_COMMON_MATMUL_H_
