#ifndef OPREG_FORMAT_SPARSE_H_
#define OPREG_FORMAT_SPARSE_H_

#include <cstdint>
#include <string_view>
#include <vector>

#include "opreg/graph.h"

namespace opreg {

// The elements of a constant of any dtype.
std::vector<int64_t> ToIndices(const Value& array);

// Makes the sparse arrays of one file dense, within kMaxPlanBytes for all. Thread-compatible.
class Densifier {
 public:
  // These give the elements of `dense`, whose shape and dtype are set, from those that were stored.
  // The rest are zero. They throw Error if an index or a count does not fit.
  ConstantPtr Rows(const Value& dense, std::string_view stored, const std::vector<int64_t>& rows);
  ConstantPtr Csr(const Value& dense, std::string_view stored,
                  const std::vector<int64_t>& row_starts, const std::vector<int64_t>& columns);

 private:
  std::shared_ptr<Constant> Zeros(const Value& dense);

  int64_t bytes_ = 0;
};

}  // namespace opreg

#endif  // OPREG_FORMAT_SPARSE_H_
