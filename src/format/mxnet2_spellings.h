// MXNet 2.0 spells some attributes in its own way, and gives some names another meaning. Its mere
// synonyms are aliases (ops/names/mxnet2.cc).
#ifndef OPREG_FORMAT_MXNET2_SPELLINGS_H_
#define OPREG_FORMAT_MXNET2_SPELLINGS_H_

#include "opreg/registry.h"

namespace opreg {

// Gives a node of such a file the operator and the attributes that mean the same here. It must have
// an operator, and not be parsed yet. Throws Error.
void TranslateMxnet2(NodeAttrs& attrs, const Snapshot& registry);

}  // namespace opreg

#endif  // OPREG_FORMAT_MXNET2_SPELLINGS_H_
