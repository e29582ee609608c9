// The arguments and options of the commands that load a model, with their help.
#ifndef OPREG_CLI_OPTIONS_H_
#define OPREG_CLI_OPTIONS_H_

#include <CLI/App.hpp>

#include "cli/compare/compare.h"
#include "cli/profile.h"
#include "cli/quantize.h"
#include "cli/run.h"
#include "cli/serve.h"

namespace opreg::cli {

// Unlike CLI::Range, it refuses NaN and adds nothing to the help.
CLI::Validator Within(double low, double high);

void AddModelOptions(CLI::App& command, ModelOptions& model);
void AddRunOptions(CLI::App& command, RunOptions& run);
void AddCompareOptions(CLI::App& command, CompareOptions& compare);
void AddProfileOptions(CLI::App& command, ProfileOptions& profile);
void AddQuantizeOptions(CLI::App& command, QuantizeCommand& quantize);
void AddServeOptions(CLI::App& command, ServeOptions& serve);

}  // namespace opreg::cli

#endif  // OPREG_CLI_OPTIONS_H_
