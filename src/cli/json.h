// The output of --json. It is valid whatever the names hold: bytes that are not UTF-8 become
// U+FFFD. What is unknown or not finite is null.
#ifndef OPREG_CLI_JSON_H_
#define OPREG_CLI_JSON_H_

#include <string>
#include <vector>

#include "cli/compare/compare.h"
#include "cli/inspect.h"
#include "cli/ops.h"
#include "cli/profile.h"
#include "cli/quantize.h"
#include "cli/run.h"

namespace opreg::cli {

std::string ToJson(const RunReport& report);
std::string ToJson(const Comparison& comparison);
std::string ToJson(const ProfileReport& report);
std::string ToJson(const Quantization& quantization);
std::string ToJson(const Inspection& inspection);
std::string ToJson(const OpReference& op);
std::string ToJson(const std::vector<OpReference>& ops);
std::string ErrorToJson(const std::string& message);

// For Chrome's trace viewer and Perfetto: the steps end to end, each as long as its median.
std::string ToTrace(const ProfileReport& report);

}  // namespace opreg::cli

#endif  // OPREG_CLI_JSON_H_
