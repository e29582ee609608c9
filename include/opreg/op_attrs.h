// The attributes that describe an operator to the runtime, besides its rules (opreg/inference.h)
// and its kernels (opreg/kernel.h). All are optional. OpDef sets them most conveniently.
#ifndef OPREG_OP_ATTRS_H_
#define OPREG_OP_ATTRS_H_

#include <functional>
#include <string>
#include <vector>

#include "opreg/graph.h"
#include "opreg/registry.h"

namespace opreg {

using Names = std::vector<std::string>;
using FNames = std::function<Names(const NodeAttrs&)>;
using FIndices = std::function<std::vector<int>(const NodeAttrs&)>;
using FNodeTest = std::function<bool(const NodeView&)>;

// Where a list is missing or short, inputs are "data" or "argN", and outputs "output" or "outputN".
inline constexpr AttrKey<FNames> kListInputNames{"FListInputNames"};
inline constexpr AttrKey<FNames> kListOutputNames{"FListOutputNames"};
// How many leading outputs can be asked for by name. By default all.
inline constexpr AttrKey<FCount> kNumVisibleOutputs{"FNumVisibleOutputs"};
// Inputs that training updates. The variables that feed them are auxiliary states.
inline constexpr AttrKey<FIndices> kMutateInputs{"FMutateInputs"};
// Inputs whose elements are never read, such as labels. Kernels get null for them.
inline constexpr AttrKey<FIndices> kIgnoreInputs{"FIgnoreInputs"};
// Inputs whose memory output 0 may reuse, given that they have its shape and dtype.
inline constexpr AttrKey<FIndices> kInplaceInputs{"FInplaceInputs"};
// Whether output 0 has the very bytes of input 0, so that nothing needs to run.
inline constexpr AttrKey<FNodeTest> kIsView{"FIsView"};
// Whether equal inputs may give different outputs. Such a node is never computed ahead of time.
inline constexpr AttrKey<FNodeTest> kIsRandom{"FIsRandom"};

// These apply the defaults.
OPREG_API std::string InputName(const Snapshot& registry, const NodeAttrs& attrs, int index);
OPREG_API Names OutputNames(const Snapshot& registry, const Node& node);
OPREG_API std::vector<int> Indices(const Snapshot& registry, AttrKey<FIndices> key,
                                   const NodeAttrs& attrs);
OPREG_API bool Holds(const Snapshot& registry, AttrKey<FNodeTest> key, const NodeView& node);

}  // namespace opreg

#endif  // OPREG_OP_ATTRS_H_
