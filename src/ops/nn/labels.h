#ifndef OPREG_OPS_NN_LABELS_H_
#define OPREG_OPS_NN_LABELS_H_

#include <vector>

#include "base/text.h"
#include "opreg/inference.h"

namespace opreg::ops {

// Gives the label of a loss head, which is input 1, the first of the allowed shapes that agrees
// with what is known about it. Throws Error if none does.
inline void InferLabel(ShapeInference& shapes, const std::vector<Shape>& allowed) {
  for (const Shape& shape : allowed) {
    if (Shape label = shapes.in(1); label.Merge(shape)) return shapes.set_in(1, label);
  }
  Fail("the label has shape ", shapes.in(1), ", but data of shape ", shapes.in(0), " needs ",
       Join(allowed, " or "));
}

}  // namespace opreg::ops

#endif  // OPREG_OPS_NN_LABELS_H_
