// A node that a pass makes stands for one of the model's, and errors are to name that one.
#ifndef OPREG_GRAPH_ORIGIN_H_
#define OPREG_GRAPH_ORIGIN_H_

#include <string>

#include "opreg/op.h"

namespace opreg {

// A hidden attribute of such a node: the operator that the model has in its place.
inline constexpr const char* kOrigin = "__origin__";

// A hidden attribute of a node whose tensors were converted for want of a kernel: the dtype that
// its first input had.
inline constexpr const char* kConvertedFrom = "__converted_from__";

// The float32 operands of products may be rounded to bfloat16. It is a key of Graph::attrs if the
// caller asks for that, and a hidden attribute of the nodes that the model has in bfloat16.
inline constexpr const char* kAllowBfloat16 = "__bfloat16__";

inline const std::string& OriginOf(const NodeAttrs& attrs) {
  const auto origin = attrs.dict.find(kOrigin);
  return origin != attrs.dict.end() ? origin->second : attrs.op->name;
}

}  // namespace opreg

#endif  // OPREG_GRAPH_ORIGIN_H_
