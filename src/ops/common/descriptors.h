// The descriptors that are only data (see opreg/primitive.h). Those that are function objects stand
// in the headers of their operators. Shapes and dtypes that a descriptor does not mention are its
// node's.
#ifndef OPREG_OPS_COMMON_DESCRIPTORS_H_
#define OPREG_OPS_COMMON_DESCRIPTORS_H_

#include <optional>

#include "opreg/op_traits.h"
#include "opreg/primitive.h"
#include "ops/common/for_each.h"
#include "ops/common/strided.h"

namespace opreg::ops {

// Elementwise. A function is a position in a table of ops/elementwise/functions.h.

struct UnaryDesc {
  int function;
};
struct BinaryDesc {
  int function;
  std::optional<double> scalar = std::nullopt;  // Without one, inputs 0 and 1 broadcast.
  bool scalar_is_left = false;
};
struct AddAllDesc {};
// Of each input to the output of the same number.
struct CastDesc {
  bool rounds_to_bfloat16 = false;  // Otherwise it truncates.
};
struct ScaleShiftDesc {
  AroundAxis channels;
  FusedActivation activation;
};

// Moving elements of any dtype.

struct FillDesc {
  double value;
};
// See StridedCopy.
struct StridedCopyDesc {
  Shape shape;
  Strides strides;
  int64_t first = 0;
};
// See ConcatRows.
struct ConcatDesc {
  int64_t rows;
};
// Each of the input's rows is `skipped` bytes, and then one row of each output.
struct SplitDesc {
  int64_t rows;
  int64_t skipped;
};
// Input 1 where the condition holds, else input 2. All three broadcast.
struct SelectDesc {
  Shape condition;
  std::optional<double> scalar = std::nullopt;  // Is the second choice, in place of input 2,
  bool scalar_is_first = false;                 // or the first, and input 1 then the second.
};

// Along the rows of a tensor.

// Normalises exp(x * factor).
struct SoftmaxDesc {
  AroundAxis around;
  double factor = 1;
  bool logarithm = false;
  DType length_dtype = DType::kUnknown;  // Of input 1, if that is a length for each row.
};
// Gives each row mean 0 and variance 1, and then applies gamma and beta, which are inputs 1 and 2.
// Position k of a row has the coefficients at row % period * row_step + k / run_length.
struct StandardizeDesc {
  AroundAxis around;
  float eps;
  int64_t period;
  int64_t row_step;
  int64_t run_length;
  bool gives_variance = false;  // Output 1, if any, is the mean, and 2 this or the deviation.
};
// Divides by sqrt(sum(x * x) + eps), which is output 1, if there is one.
struct UnitLengthDesc {
  AroundAxis around;
  float eps;
};
struct ArgmaxDesc {
  AroundAxis around;
  float sign;  // -1 finds the smallest.
};
struct ReduceDesc {
  enum Fold { kSum, kProduct, kLargest, kSmallest };
  std::vector<bool> reduced;  // For each axis of the input.
  Fold fold;
  bool is_mean = false;
  bool skips_nan = false;
};

// The portable kernel of an operator whose descriptor is a StridedCopyDesc.
template <typename Describe>
KernelBuilder CopyingAs(Describe describe) {
  return [describe](KernelSetup& setup) {
    const StridedCopyDesc desc = describe(setup);
    return StridedCopy(setup.out().dtype, desc.shape, desc.strides, desc.first);
  };
}

}  // namespace opreg::ops

#endif  // OPREG_OPS_COMMON_DESCRIPTORS_H_
