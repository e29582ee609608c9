// Boils an output down to what a person can read.
#ifndef OPREG_CLI_SUMMARY_H_
#define OPREG_CLI_SUMMARY_H_

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "opreg/op_attrs.h"

namespace opreg::cli {

struct Prediction {
  int64_t index;
  double score;
  double probability;  // The softmax of the scores, unless they are probabilities already.
  std::optional<std::string> label;
};

struct OutputSummary {
  int64_t classes = 0;  // Or 0, unless it has the shape of scores: (N,C), (C) or (N,C,1,1).
  Value value;          // Without elements.
  double min = 0;       // These are NaN if an element is, or if there is none.
  double mean = 0;
  double max = 0;
  std::vector<double> first = {};                 // Elements.
  std::vector<std::vector<Prediction>> top = {};  // For each item of the batch, the best first.
};

// Uses the labels only if there is one for each class.
OutputSummary Summarize(const Value& value, const void* elements, int64_t top, const Names& labels);

std::string ToText(const OutputSummary& output);

}  // namespace opreg::cli

#endif  // OPREG_CLI_SUMMARY_H_
