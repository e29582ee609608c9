// Reads NumPy's archives of arrays (.npz), in which MXNet 2.0 saves parameters.
#ifndef OPREG_FORMAT_NPZ_H_
#define OPREG_FORMAT_NPZ_H_

#include <string_view>
#include <vector>

#include "opreg/graph.h"

namespace opreg {

inline constexpr std::string_view kZipMagic = "PK";

// The arrays in file order, as constants. Sparse ones are made dense. If they are called arr_0,
// arr_1 and so on, they were saved as a list, and get no names. Throws Error.
std::vector<Value> ReadNpz(std::string_view bytes);

}  // namespace opreg

#endif  // OPREG_FORMAT_NPZ_H_
