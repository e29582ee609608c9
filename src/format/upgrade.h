// Makes the nodes of any version's files mean here what they meant when they were saved.
#ifndef OPREG_FORMAT_UPGRADE_H_
#define OPREG_FORMAT_UPGRADE_H_

#include <cstdint>

#include "opreg/registry.h"

namespace opreg {

// Versions are major * 10000 + minor * 100 + patch.
inline constexpr int64_t kMxnetVersion = 10901;  // The one that opreg writes, and stands in for.
inline constexpr int64_t kVersionOfUnmarkedFiles = 800;
// Before it, files leave out trailing inputs, such as the statistics of a batch norm.
inline constexpr int64_t kFirstVersionWithAllInputs = 900;

// Whether it is a hint such as lr_mult, which files now spell as __lr_mult__.
bool IsTrainingHintName(std::string_view key);

// Does nothing if there is no such key.
void RenameKey(AttrDict& dict, const std::string& from, const std::string& to);

// `attrs` must have its operator, and not be parsed yet. It may get another. Throws Error.
void UpgradeAttrs(NodeAttrs& attrs, const Snapshot& registry, int64_t version);

// Turns the attributes of the Python operator "proposal", from MXNet's Faster R-CNN example and its
// forks, into those of _contrib_Proposal. Throws Error.
void UpgradePythonProposal(AttrDict& dict, int64_t version);

}  // namespace opreg

#endif  // OPREG_FORMAT_UPGRADE_H_
