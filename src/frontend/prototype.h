#ifndef OPREG_FRONTEND_PROTOTYPE_H_
#define OPREG_FRONTEND_PROTOTYPE_H_

#include <vector>

#include "opreg/registry.h"

namespace opreg::frontend {

// The attribute that front ends set to the number of a variadic operator's inputs.
inline constexpr const char* kCountKey = "num_args";

// What a front end generates an operator's function from. Thread-compatible.
struct Prototype {
  std::vector<Argument> arguments;  // In MXNet's order, since programs pass them by position.
  bool has_count_key = false;
};

Prototype PrototypeOf(const Op* op, const Snapshot& registry);

}  // namespace opreg::frontend

#endif  // OPREG_FRONTEND_PROTOTYPE_H_
