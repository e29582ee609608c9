// Writes symbol JSON as MXNet 1.9.1 reads it.
#ifndef OPREG_FORMAT_SYMBOL_WRITER_H_
#define OPREG_FORMAT_SYMBOL_WRITER_H_

#include <string>

#include "format/symbol.h"

namespace opreg {

// Each node needs its attributes as text, and each constant must be a variable. What has a
// spelling is written that way. Throws Error if a name or an attribute is not UTF-8.
std::string WriteSymbol(const Graph& graph, const Spellings& spellings = {});

}  // namespace opreg

#endif  // OPREG_FORMAT_SYMBOL_WRITER_H_
