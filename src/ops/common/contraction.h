// Sums of products of tensors, in Einstein's notation: each axis has a label, axes of one label run
// together, and labels that the output lacks are summed over. With labels for ints, "ij,jk->ik" is
//
//   Contraction{{{0, {i, j}}, {1, {j, k}}}, {i, k}}
//
// That one description gives an operator its shape rule and its kernel.
#ifndef OPREG_OPS_COMMON_CONTRACTION_H_
#define OPREG_OPS_COMMON_CONTRACTION_H_

#include <optional>
#include <vector>

#include "opreg/op_def.h"
#include "ops/common/for_each.h"
#include "ops/common/matmul.h"

namespace opreg::ops {

// Axes with a negative label broadcast: in any operand their extent may be 1.
using Labels = Ints;

// first, first + 1, ...
Labels LabelRange(int64_t first, int64_t count);

struct Contraction {
  struct Operand {
    int input;
    Labels labels;
  };
  std::vector<Operand> operands;
  Labels output;  // Distinct, and each in some operand.
  double alpha = 1;
};

struct ContractionDesc {
  static constexpr const char* kKind = "contraction";
  Contraction contraction;
  std::optional<MatmulDesc> matmul;  // The same, if it is one product of matrices as they lie.
};

// The contraction, plus beta times input 2.
struct GemmDesc {
  static constexpr const char* kKind = "gemm";
  Contraction contraction;
  double beta;
};

// Asked once the ranks of all inputs are known. Throws Error if they do not fit.
using FContraction = Contraction (*)(const NodeView&);

void InferContraction(ShapeInference& shapes, FContraction describe);

// Contracts two operands at a time, always the pair with the smallest result. For T of float or
// double.
template <typename T>
Kernel BuildContraction(KernelSetup& setup, const Contraction& contraction,
                        const Multiplier<T>& multiplier);

template <typename T>
Kernel BuildGemm(KernelSetup& setup, const GemmDesc& desc, const Multiplier<T>& multiplier) {
  Kernel multiply = BuildContraction(setup, desc.contraction, multiplier);
  const auto beta = static_cast<T>(desc.beta);
  if (beta == 0) return multiply;  // As in BLAS, not even a NaN in C counts.
  return [=, size = setup.out().shape.size()](const KernelCall& call) {
    multiply(call);
    call.ParallelFor(size, 1, [&](int64_t begin, int64_t end) {
      const T* c = call.in<T>(2) + begin;
      T* y = call.out<T>() + begin;
      SetEach(y, end - begin, [=](int64_t i) { return y[i] + beta * c[i]; });
    });
  };
}

// As if all operands were multiplied at once. For two, that is what happens.
double FlopsOfContraction(const NodeView& node, const Contraction& contraction);

// Gives an operator the shape rule, descriptor, cost and portable kernel of a contraction.
OpDef DefineContraction(Transaction& tx, std::string_view name, std::string description,
                        FContraction describe, SourceLocation where = SourceLocation::Here());

}  // namespace opreg::ops

#endif  // OPREG_OPS_COMMON_CONTRACTION_H_
