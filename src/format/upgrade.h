// Makes the nodes of older files mean today what they meant when they were saved.
#ifndef OPREG_FORMAT_UPGRADE_H_
#define OPREG_FORMAT_UPGRADE_H_

#include <cstdint>

#include "opreg/op.h"

namespace opreg {

// Versions are major * 10000 + minor * 100 + patch.
inline constexpr int64_t kVersionOfUnmarkedFiles = 800;
// Before it, files leave out trailing inputs, such as the statistics of a batch norm.
inline constexpr int64_t kFirstVersionWithAllInputs = 900;

// `attrs` must have its operator, and not be parsed yet.
void UpgradeAttrs(NodeAttrs& attrs, int64_t version);

// Turns the attributes of the Python operator "proposal", from MXNet's Faster R-CNN example and its
// forks, into those of _contrib_Proposal. Throws Error.
void UpgradePythonProposal(AttrDict& dict, int64_t version);

}  // namespace opreg

#endif  // OPREG_FORMAT_UPGRADE_H_
