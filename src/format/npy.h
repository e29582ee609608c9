// Reads NumPy's file of one array (.npy), versions 1 to 3.
#ifndef OPREG_FORMAT_NPY_H_
#define OPREG_FORMAT_NPY_H_

#include <string_view>

#include "opreg/graph.h"

namespace opreg {

inline constexpr std::string_view kNpyMagic = "\x93NUMPY";

// The array as a nameless constant: row-major and little-endian, however it was stored. Throws
// Error.
Value ReadNpy(std::string_view bytes);

// What follows the header, which is not parsed.
std::string_view NpyPayload(std::string_view bytes);

}  // namespace opreg

#endif  // OPREG_FORMAT_NPY_H_
