// Whether requests may run as one batch. A model's files do not say, and a wrong guess would put
// one client's data into another's answer. So the model is tried.
#ifndef OPREG_TRITON_BATCHING_H_
#define OPREG_TRITON_BATCHING_H_

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "opreg/model.h"

namespace opreg::triton {

// Whole shapes that a model accepts, or else why it refused the likeliest.
struct Example {
  std::optional<std::vector<TensorInfo>> inputs;
  std::string objection;
};

// Fills in the open extents of `inputs`: one row, and the usual sizes of pictures and sequences.
Example FindExample(const Model& model, std::span<const TensorInfo> inputs);

struct BatchTrial {
  enum Verdict { kIndependent, kInconclusive, kDependent };
  Verdict verdict;
  std::string reason;  // Why it is not the first.
};

// Finds out whether each row of the outputs depends only on the same row of the inputs.
BatchTrial TryBatching(const Model& model, std::span<const TensorInfo> example);

// How many bytes of input make a run so long that, on a CPU, more rows only crowd the caches and
// delay the answers.
int64_t EstimateFullRun(const Model& model, std::span<const TensorInfo> example);

// The part of a tensor from row `first` on.
TensorView Rows(const TensorView& tensor, int64_t first, int64_t count);

}  // namespace opreg::triton

#endif  // OPREG_TRITON_BATCHING_H_
