#ifndef OPREG_TESTS_SUPPORT_TENSOR_H_
#define OPREG_TESTS_SUPPORT_TENSOR_H_

#include <gtest/gtest.h>

#include <map>
#include <string>
#include <vector>

#include "opreg/dtype.h"
#include "opreg/shape.h"

namespace opreg::test {

struct Tensor {
  static Tensor Of(const Shape& shape, const std::vector<double>& elements,
                   DType dtype = DType::kFloat32);
  // float32, uniform in [low, high). The same seed gives the same elements.
  static Tensor Random(const Shape& shape, uint32_t seed, float low = -1, float high = 1);

  std::vector<double> elements() const;
  bool operator==(const Tensor&) const = default;  // Bit for bit.

  Shape shape;
  DType dtype = DType::kFloat32;
  std::string bytes;
};
using Tensors = std::map<std::string, Tensor>;

void PrintTo(const Tensor& tensor, std::ostream* out);

// Equal shapes and dtypes, and |actual - expected| <= atol + rtol * |expected|. NaN equals NaN.
testing::AssertionResult IsClose(const Tensor& actual, const Tensor& expected, double rtol,
                                 double atol);
// The same, with atol as a share of the largest expected magnitude.
testing::AssertionResult IsCloseToScale(const Tensor& actual, const Tensor& expected, double share);

// The contents of a parameter file, as MXNet 1.x writes it, and the reverse.
std::string WriteArrays(const Tensors& arrays);
std::vector<std::pair<std::string, Tensor>> ReadArrays(const std::string& file);

std::string ReadFile(const std::string& path);

}  // namespace opreg::test

#endif  // OPREG_TESTS_SUPPORT_TENSOR_H_
