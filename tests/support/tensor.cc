#include "support/tensor.h"

#include <cmath>
#include <fstream>
#include <sstream>

#include "base/elements.h"
#include "format/array_file.h"

namespace opreg::test {
namespace {

template <typename T>
void Put(std::string& file, T value) {
  file.append(reinterpret_cast<const char*>(&value), sizeof value);
}

}  // namespace

Tensor Tensor::Of(const Shape& shape, const std::vector<double>& elements, DType dtype) {
  Require(std::ssize(elements) == shape.size(), elements.size(), " elements do not fill ", shape);
  Tensor tensor{shape, dtype, std::string(shape.size() * WidthOf(dtype), '\0')};
  ConvertElements(elements.data(), DType::kFloat64, tensor.bytes.data(), dtype, shape.size());
  return tensor;
}

Tensor Tensor::Random(const Shape& shape, uint32_t seed, float low, float high) {
  Tensor tensor{shape, DType::kFloat32, std::string(shape.size() * sizeof(float), '\0')};
  auto* elements = reinterpret_cast<float*>(tensor.bytes.data());
  uint64_t state = (seed + uint64_t{1}) * 0x9e3779b97f4a7c15;
  for (int64_t i = 0, size = shape.size(); i < size; ++i) {
    state = state * 6364136223846793005 + 1442695040888963407;  // Knuth's MMIX generator.
    elements[i] = low + (high - low) * static_cast<float>(state >> 40) * 0x1p-24F;
  }
  return tensor;
}

std::vector<double> Tensor::elements() const {
  std::vector<double> all(shape.size());
  ConvertElements(bytes.data(), dtype, all.data(), DType::kFloat64, shape.size());
  return all;
}

void PrintTo(const Tensor& tensor, std::ostream* out) {
  *out << Str(tensor.dtype, tensor.shape);
  if (tensor.dtype == DType::kInt64) {  // A double does not hold it.
    const auto* integers = reinterpret_cast<const int64_t*>(tensor.bytes.data());
    *out << testing::PrintToString(std::vector(integers, integers + tensor.shape.size()));
  } else {
    *out << testing::PrintToString(tensor.elements());
  }
}

testing::AssertionResult IsClose(const Tensor& actual, const Tensor& expected, double rtol,
                                 double atol) {
  if (actual.shape != expected.shape || actual.dtype != expected.dtype) {
    return testing::AssertionFailure() << Str("got ", actual.dtype, actual.shape, ", expected ",
                                              expected.dtype, expected.shape);
  }
  if (actual.dtype == DType::kInt64 && rtol == 0 && atol == 0 && actual != expected) {
    return testing::AssertionFailure() << "got " << testing::PrintToString(actual) << ", expected "
                                       << testing::PrintToString(expected);
  }
  const std::vector<double> got = actual.elements();
  const std::vector<double> want = expected.elements();
  for (size_t i = 0; i < got.size(); ++i) {
    if (got[i] == want[i] || (std::isnan(got[i]) && std::isnan(want[i]))) continue;
    if (std::isfinite(want[i]) && std::abs(got[i] - want[i]) <= atol + rtol * std::abs(want[i])) {
      continue;
    }
    return testing::AssertionFailure()
           << Str("element ", i, " of ", actual.shape, " is ", got[i], ", expected ", want[i]);
  }
  return testing::AssertionSuccess();
}

testing::AssertionResult IsCloseToScale(const Tensor& actual, const Tensor& expected,
                                        double share) {
  double largest = 0;
  for (const double element : expected.elements()) {
    if (std::isfinite(element)) largest = std::max(largest, std::abs(element));
  }
  return IsClose(actual, expected, 0, share * largest);
}

std::string WriteArrays(const Tensors& arrays) {
  std::string file;
  for (const uint64_t word : {uint64_t{0x112}, uint64_t{0}, arrays.size()}) Put(file, word);
  for (const auto& [name, tensor] : arrays) {
    Put<uint32_t>(file, tensor.shape.rank() == 0 ? 0xF993FACA : 0xF993FAC9);
    Put<int32_t>(file, 0);  // Dense.
    Put<int32_t>(file, tensor.shape.rank());
    for (const int64_t extent : tensor.shape) Put(file, extent);
    for (const int32_t word : {1, 0, static_cast<int32_t>(tensor.dtype)}) Put(file, word);
    file += tensor.bytes;
  }
  Put<uint64_t>(file, arrays.size());
  for (const auto& [name, tensor] : arrays) {
    Put<uint64_t>(file, name.size());
    file += name;
  }
  return file;
}

std::vector<std::pair<std::string, Tensor>> ReadArrays(const std::string& file) {
  std::vector<std::pair<std::string, Tensor>> arrays;
  for (const Value& array : ReadArrayFile(file)) {
    const auto* bytes = reinterpret_cast<const char*>(array.constant->bytes.data());
    arrays.emplace_back(array.name,
                        Tensor{array.shape, array.dtype, {bytes, bytes + array.bytes()}});
  }
  return arrays;
}

std::string ReadFile(const std::string& path) {
  const std::ifstream file(path, std::ios::binary);
  Require(file.good(), "cannot read ", path);
  std::ostringstream bytes;
  bytes << file.rdbuf();
  return bytes.str();
}

}  // namespace opreg::test
