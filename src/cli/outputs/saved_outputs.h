// A model's outputs in files: those that `run --save` writes, and `compare --against` reads.
#ifndef OPREG_CLI_OUTPUTS_SAVED_OUTPUTS_H_
#define OPREG_CLI_OUTPUTS_SAVED_OUTPUTS_H_

#include <string>
#include <vector>

#include "cli/inputs/workload.h"

namespace opreg::cli {

// PREFIX0.npy, or for a sample of a series PREFIXstem_0.npy.
std::string NameSavedOutput(const std::string& prefix, const std::string& stem, size_t number);

void SaveOutput(const std::string& path, const TensorView& output);  // Throws Error.

// The files under a prefix that hold the outputs of one sample: PREFIXstem.npz, .nd or .npy, or
// else one for each output. Empty if there are none.
Names FindSavedOutputs(const std::string& prefix, const std::string& stem,
                       const Workload& workload);

// In the order of the workload's outputs: by name if the arrays have those names, and otherwise by
// position. Any further arrays follow. Throws Error if one is missing.
std::vector<Value> ReadSavedOutputs(const Names& files, const Workload& workload);

}  // namespace opreg::cli

#endif  // OPREG_CLI_OUTPUTS_SAVED_OUTPUTS_H_
