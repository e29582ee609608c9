// NodeAttrs, under the name of the header that has it in nnvm. Graphs and nodes are opreg's own.
#ifndef OPREG_COMPAT_NNVM_NODE_H_
#define OPREG_COMPAT_NNVM_NODE_H_

#include "nnvm/op.h"

#endif  // OPREG_COMPAT_NNVM_NODE_H_
