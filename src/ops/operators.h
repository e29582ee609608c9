#ifndef OPREG_OPS_OPERATORS_H_
#define OPREG_OPS_OPERATORS_H_

#include "opreg/transaction.h"

namespace opreg {

// Every built-in operator, with its portable kernel. Each file in the folders beside this one,
// common/ excepted, has a function that defines its operators, and this calls them all. Being
// called, they survive a static link.
void RegisterOperators(Transaction& tx);

}  // namespace opreg

#endif  // OPREG_OPS_OPERATORS_H_
