// Numbers and tensors that many tests need.
#ifndef OPREG_TESTS_SUPPORT_SAMPLES_H_
#define OPREG_TESTS_SUPPORT_SAMPLES_H_

#include <limits>
#include <numeric>
#include <vector>

#include "support/tensor.h"

namespace opreg::test {

inline constexpr double kNan = std::numeric_limits<double>::quiet_NaN();
inline constexpr double kInf = std::numeric_limits<double>::infinity();

// 0, 1, 2...
inline Tensor Counting(const Shape& shape, DType dtype = DType::kFloat32) {
  std::vector<double> elements(shape.size());
  std::iota(elements.begin(), elements.end(), 0);
  return Tensor::Of(shape, elements, dtype);
}

inline Tensor Filled(const Shape& shape, double value) {
  return Tensor::Of(shape, std::vector<double>(shape.size(), value));
}

}  // namespace opreg::test

#endif  // OPREG_TESTS_SUPPORT_SAMPLES_H_
