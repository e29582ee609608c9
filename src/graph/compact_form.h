#ifndef OPREG_GRAPH_COMPACT_FORM_H_
#define OPREG_GRAPH_COMPACT_FORM_H_

#include "opreg/op_attrs.h"

namespace opreg {

// Some operators read only a smaller form of a float32 weight, as a quantised layer reads the
// rounded one. For them the weight and decode(encode(weight)) are the same, to the bit.
struct CompactForm {
  FIndices inputs;
  const char* encode;  // Operators without attributes. This one's outputs are the other's inputs.
  const char* decode;
};
inline constexpr AttrKey<CompactForm> kCompactForm{"TCompactForm"};

}  // namespace opreg

#endif  // OPREG_GRAPH_COMPACT_FORM_H_
