#ifndef OPREG_FORMAT_SPARSE_H_
#define OPREG_FORMAT_SPARSE_H_

#include <cstdint>
#include <string_view>
#include <vector>

#include "opreg/graph.h"

namespace opreg {

// The elements of a constant of any dtype.
std::vector<int64_t> ToIndices(const Value& array);

// These give the elements of `dense`, whose shape and dtype are set, from those that were stored.
// The rest are zero. They throw Error if an index or a count does not fit.
ConstantPtr DensifyRows(const Value& dense, std::string_view stored,
                        const std::vector<int64_t>& rows);
ConstantPtr DensifyCsr(const Value& dense, std::string_view stored,
                       const std::vector<int64_t>& row_starts, const std::vector<int64_t>& columns);

}  // namespace opreg

#endif  // OPREG_FORMAT_SPARSE_H_
