// What a model does with its inputs, as far as that limits the numbers that make sense in them.
#ifndef OPREG_CLI_INPUTS_INPUT_USES_H_
#define OPREG_CLI_INPUTS_INPUT_USES_H_

#include <cstdint>

#include "runtime/signature.h"

namespace opreg::cli {

struct InputUse {
  enum Kind {
    kNumbers,
    kIds,      // Below `limit`.
    kLengths,  // Of sequences, up to `limit`.
    kMask,     // Over a sequence of ids.
  };

  Kind kind = kNumbers;
  int64_t limit = kUnknownExtent;
};

// For each variable that is no constant. The limits come from the shapes that `graph` has.
ByName<InputUse> FindInputUses(const Graph& graph);

}  // namespace opreg::cli

#endif  // OPREG_CLI_INPUTS_INPUT_USES_H_
