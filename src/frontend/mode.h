#ifndef OPREG_FRONTEND_MODE_H_
#define OPREG_FRONTEND_MODE_H_

namespace opreg::frontend {

// The switches of MXNet that change what a graph means. Thread-compatible.
struct Mode {
  bool numpy_shapes = false;  // See Graph::numpy_shapes.
  bool is_training = false;   // See graph/training.h.
};

}  // namespace opreg::frontend

#endif  // OPREG_FRONTEND_MODE_H_
