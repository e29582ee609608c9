// The operators as MXNet's front ends see them.
#ifndef OPREG_FRONTEND_OPERATORS_H_
#define OPREG_FRONTEND_OPERATORS_H_

#include <functional>
#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include "frontend/ndarray.h"
#include "opreg/registry.h"

namespace opreg::frontend {

// The global registry, to which the first call adds the operators that only front ends have. No
// model file can use those. Thread-safe.
Snapshot RegisterFrontEnd();

// Computes an imperative call in place of a plan. Some operators have nothing else.
// `out` is the array that the result will be assigned to, or none.
using FArrayFunction =
    std::function<NDArray(const NodeAttrs&, std::span<const NDArray> inputs, const NDArray& out)>;
inline constexpr AttrKey<FArrayFunction> kArrayFunction{"FNDArrayFunction"};

// Attributes that can run. "Custom" becomes the operator of its op_type. Throws Error.
std::shared_ptr<const NodeAttrs> ParseNode(NodeAttrs attrs, const Snapshot& registry);

uint32_t CountVisibleOutputs(const NodeAttrs& attrs, const Snapshot& registry);

// How many of a symbol's first arguments are subgraphs, and not inputs.
size_t CountSubgraphs(std::string_view op);

}  // namespace opreg::frontend

#endif  // OPREG_FRONTEND_OPERATORS_H_
