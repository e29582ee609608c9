#ifndef OPREG_FORMAT_SYMBOL_SCHEMA_H_
#define OPREG_FORMAT_SYMBOL_SCHEMA_H_

#include "format/json.h"

namespace opreg {

// The parts of a symbol file that mean something at inference, and how many of each there may be.
extern const JsonSchema kSymbolSchema;

}  // namespace opreg

#endif  // OPREG_FORMAT_SYMBOL_SCHEMA_H_
