// Sums of products of tensors, in Einstein's notation: each axis has a label, axes of one label run
// together, and labels that the output lacks are summed over. With labels for ints, "ij,jk->ik" is
//
//   Contraction{{{0, {i, j}}, {1, {j, k}}}, {i, k}}
//
// That one description gives an operator its shape rule and its kernel.
#ifndef OPREG_OPS_COMMON_CONTRACTION_H_
#define OPREG_OPS_COMMON_CONTRACTION_H_

#include <vector>

#include "opreg/op_def.h"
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

// Asked once the ranks of all inputs are known. Throws Error if they do not fit.
using FContraction = Contraction (*)(const NodeView&);

void InferContraction(ShapeInference& shapes, FContraction describe);

// Contracts two operands at a time, always the pair with the smallest result. For T of float or
// double.
template <typename T>
Kernel BuildContraction(KernelSetup& setup, const Contraction& contraction,
                        const Multiplier<T>& multiplier);

// Gives an operator the shape rule and the portable kernel of a contraction.
OpDef DefineContraction(Transaction& tx, std::string_view name, std::string description,
                        FContraction describe, SourceLocation where = SourceLocation::Here());

}  // namespace opreg::ops

#endif  // OPREG_OPS_COMMON_CONTRACTION_H_
