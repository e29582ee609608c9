// The types of nnvm's usual attributes, as far as they need no graph, shape or layout of nnvm's.
#ifndef OPREG_COMPAT_NNVM_OP_ATTR_TYPES_H_
#define OPREG_COMPAT_NNVM_OP_ATTR_TYPES_H_

#include <cstdint>
#include <functional>
#include <string>
#include <unordered_map>
#include <utility>
#include <vector>

#include "nnvm/op.h"

namespace nnvm {
inline namespace on_opreg {

template <typename Result>
using FOfNode = std::function<Result(const NodeAttrs&)>;

// opreg's runtime follows these five. See opreg/op_attrs.h.
using FListInputNames = FOfNode<std::vector<std::string>>;
using FListOutputNames = FOfNode<std::vector<std::string>>;
using FNumVisibleOutputs = FOfNode<uint32_t>;
using FMutateInputs = FOfNode<std::vector<uint32_t>>;
using FIgnoreInputs = FOfNode<std::vector<uint32_t>>;

// It stores the rest for your own code to read.
using FInputGraph = FOfNode<std::vector<uint32_t>>;
using FInplaceOption = FOfNode<std::vector<std::pair<int, int>>>;
using FInplaceIdentity = FOfNode<std::vector<bool>>;
using FGetAttrDict = FOfNode<std::unordered_map<std::string, std::string>>;
template <typename T>
using FInferNodeEntryAttr = std::function<bool(const NodeAttrs&, std::vector<T>*, std::vector<T>*)>;
using FInferType = FInferNodeEntryAttr<int>;
using TIsBackward = bool;
using TIsGhost = bool;

}  // namespace on_opreg
}  // namespace nnvm

#endif  // OPREG_COMPAT_NNVM_OP_ATTR_TYPES_H_
