// Calls of single operators. Each is a Program of one node, which is kept for the next such call.
// Everything here is thread-safe.
#ifndef OPREG_FRONTEND_IMPERATIVE_H_
#define OPREG_FRONTEND_IMPERATIVE_H_

#include <span>
#include <vector>

#include "frontend/mode.h"
#include "frontend/ndarray.h"

namespace opreg::frontend {

// Returns the visible outputs. If there are `outs`, it writes to those that are not none, and
// returns them in their places. They may overlap the inputs. If it throws Error, they are
// unchanged.
std::vector<NDArray> Invoke(const Op* op, const AttrDict& dict, std::span<const NDArray> inputs,
                            std::span<const NDArray> outs, Mode mode);

// Assigns each result to its array in `outs` unless that is none, and puts that in its place.
void Deliver(std::vector<NDArray>& results, std::span<const NDArray> outs);

// Where an operator with these inputs puts its outputs. Throws Error if they are on several
// devices.
Context ContextOf(std::span<const NDArray> inputs);

// The shape that MXNet's codes, such as -1 and 0, make of `shape`. Throws Error.
Shape DecodeReshape(const Shape& shape, const std::vector<int64_t>& codes, bool reverse);

// Frees the plans and blocks that calls have left for later ones, and their arenas on this device.
void ReleaseImperativeMemory(Context context);

}  // namespace opreg::frontend

#endif  // OPREG_FRONTEND_IMPERATIVE_H_
