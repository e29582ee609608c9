// Elementwise steps of the kernels that are made of calls to cuDNN and cuBLAS.
#ifndef OPREG_BACKENDS_CUDA_ELEMENTWISE_H_
#define OPREG_BACKENDS_CUDA_ELEMENTWISE_H_

#include <optional>

#include "backends/cuda/offset_calculator.h"
#include "backends/cuda/operands.h"
#include "opreg/op_traits.h"
#include "ops/common/for_each.h"

namespace opreg::cuda {

// y = activation(x * scale + shift + residual), with a scale and a shift for each channel. Those
// three may be null. Immutable and thread-safe.
class Affine {
 public:
  struct Terms {
    Operand scale = {};
    Operand shift = {};
    Operand residual = {};
  };

  explicit Affine(const AroundAxis& channels, FusedActivation activation = {})
      : count_(channels.rows() * channels.extent),
        channels_(channels.extent),
        inner_(channels.inner),
        activation_(activation) {}

  void Queue(const KernelCall& call, Operand x, const Terms& terms, Operand y) const;

 private:
  int64_t count_;
  Divisor channels_;
  Divisor inner_;
  FusedActivation activation_;
};

// An input as a library wants it. That is made once for all plans if the inputs are constant, and
// else by each call. Immutable and thread-safe.
class PreparedInput {
 public:
  struct Changes {
    DType dtype;
    std::optional<int> scale = std::nullopt;  // An input with a factor for each index of axis 0.
    bool moves_channels_last = false;         // Axis 1.
  };

  PreparedInput(KernelSetup& setup, int input, const Changes& changes);

  Operand Get(const KernelCall& call) const;

 private:
  int input_;
  DType dtype_;
  Derived derived_;
  Kernel make_;  // Into derived_.fresh. With neither, the input is used as it is.
};

}  // namespace opreg::cuda

#endif  // OPREG_BACKENDS_CUDA_ELEMENTWISE_H_
