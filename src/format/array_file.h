// Reads MXNet's files of arrays (.params and .nd), of any version, NumPy's .npz and .npy included.
// Writes them as MXNet 1.9.1 does.
#ifndef OPREG_FORMAT_ARRAY_FILE_H_
#define OPREG_FORMAT_ARRAY_FILE_H_

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "opreg/graph.h"

namespace opreg {

// The arrays in file order, as constants with the file's names, prefixes included. In a file
// without names they are empty. Sparse arrays are made dense, and an array that was saved as "none"
// has no constant. Throws Error.
std::vector<Value> ReadArrayFile(std::string_view bytes);

// Whether `bytes` start as such a file does.
bool MayBeArrayFile(std::string_view bytes);

// `arrays` are constants, whose names have their prefixes. One without a constant is saved as
// "none". If none has a name, the file has no names.
std::string WriteArrayFile(std::span<const Value> arrays, bool numpy_shapes);

// The same two for one array on its own, as MXNet pickles it.
Value ReadBareArray(std::string_view bytes);
std::string WriteBareArray(const Value& array, bool numpy_shapes);

// A constant with a copy of `bytes`.
ConstantPtr CopyConstant(std::string_view bytes);

}  // namespace opreg

#endif  // OPREG_FORMAT_ARRAY_FILE_H_
