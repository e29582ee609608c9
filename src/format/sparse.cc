#include "format/sparse.h"

#include <algorithm>
#include <cstring>

#include "base/elements.h"
#include "base/integers.h"
#include "base/pages.h"

namespace opreg {
namespace {

void RequireIndices(const std::vector<int64_t>& indices, int64_t extent, std::string_view noun) {
  for (const int64_t index : indices) {
    Require(index >= 0 && index < extent, "sparse ", noun, " ", index, " is outside [0, ", extent,
            ")");
  }
}

void RequireStored(std::string_view stored, int64_t count, int64_t bytes_each) {
  Require(std::ssize(stored) == CheckedProduct({count, bytes_each}), "a sparse array has ", count,
          " indices, but ", stored.size(), " bytes of values");
}

}  // namespace

std::vector<int64_t> ToIndices(const Value& array) {
  std::vector<int64_t> indices(array.shape.size());
  ConvertElements(array.constant->bytes.data(), array.dtype, indices.data(), DType::kInt64,
                  array.shape.size());
  return indices;
}

std::shared_ptr<Constant> Densifier::Zeros(const Value& dense) {
  bytes_ += dense.bytes();
  Require(bytes_ <= kMaxPlanBytes, "made dense, the sparse arrays take at least ", bytes_,
          " bytes; the limit is ", kMaxPlanBytes);
  return std::make_shared<Constant>(Constant{ZeroedBuffer(dense.bytes()), Digest::Unique()});
}

ConstantPtr Densifier::Rows(const Value& dense, std::string_view stored,
                            const std::vector<int64_t>& rows) {
  Require(dense.shape.rank() >= 1, "a row-sparse array cannot be a scalar");
  const int64_t row_bytes = dense.shape.size(1, dense.shape.rank()) * WidthOf(dense.dtype);
  RequireIndices(rows, dense.shape[0], "row");
  RequireStored(stored, std::ssize(rows), row_bytes);
  const auto result = Zeros(dense);
  std::byte* const elements = result->bytes.data();
  for (size_t i = 0; row_bytes > 0 && i < rows.size(); ++i) {
    std::memcpy(elements + rows[i] * row_bytes, stored.data() + i * row_bytes, row_bytes);
  }
  return result;
}

ConstantPtr Densifier::Csr(const Value& dense, std::string_view stored,
                           const std::vector<int64_t>& row_starts,
                           const std::vector<int64_t>& columns) {
  Require(dense.shape.rank() == 2, "a CSR array must be a matrix, but has shape ", dense.shape);
  const int64_t width = WidthOf(dense.dtype);
  RequireIndices(columns, dense.shape[1], "column");
  RequireStored(stored, std::ssize(columns), width);
  if (columns.empty()) return Zeros(dense);  // Its row pointers may then be missing.
  Require(std::ssize(row_starts) == dense.shape[0] + 1 && row_starts.front() == 0 &&
              row_starts.back() == std::ssize(columns) &&
              std::is_sorted(row_starts.begin(), row_starts.end()),
          "the row pointers of a CSR array must rise from 0 to ", columns.size(), " in ",
          dense.shape[0], " steps");
  const auto result = Zeros(dense);
  std::byte* const elements = result->bytes.data();
  for (int64_t row = 0; row < dense.shape[0]; ++row) {
    for (int64_t i = row_starts[row]; i < row_starts[row + 1]; ++i) {
      std::memcpy(elements + (row * dense.shape[1] + columns[i]) * width, stored.data() + i * width,
                  width);
    }
  }
  return result;
}

}  // namespace opreg
