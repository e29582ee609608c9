// Boils outputs down to what a person can read.
#ifndef OPREG_CLI_OUTPUTS_SUMMARY_H_
#define OPREG_CLI_OUTPUTS_SUMMARY_H_

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "cli/outputs/detections.h"
#include "opreg/op_attrs.h"

namespace opreg::cli {

struct Prediction {
  int64_t index;
  double score;
  std::optional<double> probability;  // The softmax of a logit, or the score if that is one.
  std::optional<std::string> label;
};

struct OutputSummary {
  Value value;     // Without elements.
  double min = 0;  // These are NaN if an element is, or if there is none.
  double mean = 0;
  double max = 0;
  std::vector<double> first = {};                 // Elements.
  std::vector<std::vector<Prediction>> top = {};  // For each item of the batch, the best first.
  std::optional<Detections> detections = {};      // All of them.
  bool uses_labels = false;
};

// `top` is how many classes to keep, or how many detections to print. The labels are used where
// each class has one.
std::vector<OutputSummary> Summarize(std::span<const Output> outputs, std::optional<int64_t> top,
                                     const Names& labels);
std::string ToText(const OutputSummary& output, std::optional<int64_t> top);

}  // namespace opreg::cli

#endif  // OPREG_CLI_OUTPUTS_SUMMARY_H_
