#ifndef OPREG_FORMAT_SYMBOL_SCHEMA_H_
#define OPREG_FORMAT_SYMBOL_SCHEMA_H_

#include "format/json.h"

namespace opreg {

// The parts of a symbol file that mean something at inference, and how many of each there may be. A
// tree takes up to fifty times the size of its text, so a graph leaves its nodes empty, and they
// are read one at a time.
extern const JsonSchema kGraphSchema;
extern const JsonSchema kNodeLinksSchema;  // Its operator and inputs.
extern const JsonSchema kNodeSchema;       // All but its inputs. Subgraphs stay empty.

}  // namespace opreg

#endif  // OPREG_FORMAT_SYMBOL_SCHEMA_H_
