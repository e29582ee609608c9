// A forward pass in MXNet's training mode is the same as any other, but for a few operators.
#ifndef OPREG_GRAPH_TRAINING_H_
#define OPREG_GRAPH_TRAINING_H_

#include <functional>

#include "opreg/op.h"

namespace opreg {

// The changes to a node's attributes that make it compute as in training. Throws Error if no
// change does.
using FInTraining = std::function<AttrDict(const NodeAttrs&)>;
inline constexpr AttrKey<FInTraining> kInTraining{"FInTraining"};

}  // namespace opreg

#endif  // OPREG_GRAPH_TRAINING_H_
