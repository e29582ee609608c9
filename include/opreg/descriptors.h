// The built-in primitive descriptors that a plug-in's operator can declare (see opreg/primitive.h).
// Shapes and dtypes that a descriptor does not mention are its node's. The data is input 0 and the
// result output 0, unless it says otherwise. Kernels trust that a descriptor fits those tensors.
#ifndef OPREG_DESCRIPTORS_H_
#define OPREG_DESCRIPTORS_H_

#include <cstdint>
#include <optional>
#include <vector>

#include "opreg/op_traits.h"
#include "opreg/primitive.h"
#include "opreg/shape.h"

namespace opreg {

// Strides, in elements, are kept in a Shape of the same rank. They may be zero or negative.
using Strides = Shape;

// A tensor seen as (outer, extent, inner) around one axis: element (o, k, i) is at
// (o * extent + k) * inner + i. A row is all k for one (o, i).
struct AroundAxis {
  AroundAxis(const Shape& shape, int64_t axis)
      : outer(shape.size(0, shape.Axis(axis))),
        extent(shape[shape.Axis(axis)]),
        inner(shape.size(shape.Axis(axis) + 1, shape.rank())) {}

  OPREG_HD int64_t rows() const { return outer * inner; }
  OPREG_HD int64_t RowStart(int64_t row) const {
    return row / inner * extent * inner + row % inner;
  }

  int64_t outer;
  int64_t extent;
  int64_t inner;
};

// Elementwise.

// The sum of all inputs, which have one shape.
struct AddAllDesc {
  static constexpr const char* kKind = "add all";
};
// Of each input to the output of the same number.
struct CastDesc {
  static constexpr const char* kKind = "cast";
  bool rounds_to_bfloat16 = false;  // Otherwise it truncates.
};
// activation(x * scale + shift), where inputs 1 and 2 have a scale and a shift for each channel.
struct ScaleShiftDesc {
  static constexpr const char* kKind = "scale shift";
  AroundAxis channels;
  FusedActivation activation;
};

// Moving elements of any dtype.

struct FillDesc {
  static constexpr const char* kKind = "fill";
  double value;
};
// The output is seen as `shape`. Its element (i, j, ...) is the input's element
// first + i * strides[0] + j * strides[1] + ...
struct StridedCopyDesc {
  static constexpr const char* kKind = "strided copy";
  Shape shape;
  Strides strides;
  int64_t first = 0;
};
// The output and each input are seen as `rows` rows. Each row of the output is the same row of all
// inputs, one after the other.
struct ConcatDesc {
  static constexpr const char* kKind = "concat";
  int64_t rows;
};
// Each of the input's rows is `skipped` bytes, and then one row of each output.
struct SplitDesc {
  static constexpr const char* kKind = "split";
  int64_t rows;
  int64_t skipped;
};
// Input 1 where the condition holds, else input 2. All three broadcast.
struct SelectDesc {
  static constexpr const char* kKind = "select";
  Shape condition;
  std::optional<double> scalar = std::nullopt;  // Is the second choice, in place of input 2,
  bool scalar_is_first = false;                 // or the first, and input 1 then the second.
};

// Along the rows of a tensor.

// Normalises exp(x * factor).
struct SoftmaxDesc {
  static constexpr const char* kKind = "softmax";
  AroundAxis around;
  double factor = 1;
  bool logarithm = false;
  DType length_dtype = DType::kUnknown;  // Of input 1, if that is a length for each row.
};
// Gives each row mean 0 and variance 1, and then applies gamma and beta, which are inputs 1 and 2.
// Position k of a row has the coefficients at row % period * row_step + k / run_length.
struct StandardizeDesc {
  static constexpr const char* kKind = "standardize";
  AroundAxis around;
  float eps;
  int64_t period;
  int64_t row_step;
  int64_t run_length;
  bool gives_variance = false;  // Output 1, if any, is the mean, and 2 this or the deviation.
};
// Divides by sqrt(sum(x * x) + eps), which is output 1, if there is one.
struct UnitLengthDesc {
  static constexpr const char* kKind = "unit length";
  AroundAxis around;
  float eps;
};
// The position of the first largest element of each row.
struct ArgmaxDesc {
  static constexpr const char* kKind = "argmax";
  AroundAxis around;
  float sign;  // -1 finds the smallest.
};
struct ReduceDesc {
  static constexpr const char* kKind = "reduce";
  enum Fold { kSum, kProduct, kLargest, kSmallest };
  std::vector<bool> reduced;  // For each axis of the input.
  Fold fold;
  bool is_mean = false;
  bool skips_nan = false;
};

// Matrix products.

// Where the elements of a batch of matrices lie in a tensor.
struct MatrixLayout {
  int64_t row_stride;
  int64_t column_stride = 1;
  Strides batch_strides = {};
  int64_t first = 0;
};

// c = alpha * a * b, for each index of `batch`. The column stride of c is 1.
struct MatrixProduct {
  int64_t rows;
  int64_t depth;
  int64_t columns;
  MatrixLayout a;
  MatrixLayout b;
  MatrixLayout c;
  Shape batch = {};
  double alpha = 1;
  // If given: the node's input that b is part of, to be packed ahead of all runs. That is once per
  // model if it is constant, and else once per call.
  std::optional<int> packed_input = std::nullopt;
};

// Output 0 is one product of the inputs numbered `a` and `b`.
struct MatmulDesc {
  static constexpr const char* kKind = "matmul";
  MatrixProduct product;
  int a = 0;
  int b = 1;
  std::optional<int> bias = std::nullopt;  // An input that is added to each row of a dense c.
};

}  // namespace opreg

#endif  // OPREG_DESCRIPTORS_H_
