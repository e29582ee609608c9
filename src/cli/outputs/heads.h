// What the outputs of a model mean. Its files do not say, so this goes by the last layers.
#ifndef OPREG_CLI_OUTPUTS_HEADS_H_
#define OPREG_CLI_OUTPUTS_HEADS_H_

#include <cstdint>
#include <optional>
#include <vector>

#include "opreg/graph.h"

namespace opreg::cli {

// The rows that a non-maximum suppression writes.
struct DetectionColumns {
  int64_t count = 6;
  int64_t id = 0;  // Negative if there are no classes.
  int64_t score = 1;
  int64_t box = 2;           // The first of four.
  bool is_centered = false;  // The box is (x, y, width, height), and not two corners.
};

struct Head {
  enum Kind {
    kUnknown,  // Features, as far as the graph shows.
    kLogits,
    kSoftmax,
    kSigmoid,
    kRegression,  // Or an embedding.
  };

  Kind kind = kUnknown;
  std::optional<int64_t> width = {};             // Of the linear layer that gives the logits.
  std::optional<DetectionColumns> columns = {};  // Of the suppression that it descends from.
};

// One for each output of `graph`, which is `model` with shapes, and perhaps cut off at inner
// values.
std::vector<Head> FindHeads(const Graph& graph, const Graph& model);

}  // namespace opreg::cli

#endif  // OPREG_CLI_OUTPUTS_HEADS_H_
