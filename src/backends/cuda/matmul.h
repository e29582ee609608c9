#ifndef OPREG_BACKENDS_CUDA_MATMUL_H_
#define OPREG_BACKENDS_CUDA_MATMUL_H_

#include <optional>

#include "backends/cuda/calls.h"
#include "backends/cuda/operands.h"
#include "ops/common/matmul.h"

namespace opreg::cuda {

// A batch of matrix products as one call of cuBLAS. Immutable and thread-safe.
class Gemm {
 public:
  // Nothing if cuBLAS cannot read the matrices as they lie.
  static std::optional<Gemm> Of(const NodeView& node, const MatrixProduct& product);

  // `a` and `b` have one dtype, and `c` has that or float32.
  void Queue(const KernelCall& call, Operand a, Operand b, Operand c) const;

 private:
  struct Matrices {
    cublasOperation_t operation;
    int leading;
    int64_t first;
    int64_t batch_stride;
  };
  static std::optional<Matrices> Describe(const MatrixLayout& layout, int64_t rows, int64_t columns,
                                          const Shape& batch);

  int rows_;
  int depth_;
  int columns_;
  int count_;
  float alpha_;
  cublasComputeType_t compute_;  // For operands in float32.
  Matrices a_;
  Matrices b_;
  Matrices c_;
};

}  // namespace opreg::cuda

#endif  // OPREG_BACKENDS_CUDA_MATMUL_H_
