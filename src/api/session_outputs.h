#ifndef OPREG_API_SESSION_OUTPUTS_H_
#define OPREG_API_SESSION_OUTPUTS_H_

#include <span>
#include <vector>

#include "opreg/graph.h"
#include "opreg/tensor.h"

namespace opreg {

// The outputs of a session, double-buffered. A run writes one half while it may read the other, so
// the last good outputs can be its inputs, and outlive it if it fails. Thread-compatible.
class SessionOutputs {
 public:
  explicit SessionOutputs(std::span<const TensorInfo> names);  // Which must outlive it.

  // Memory for the next outputs. The present ones stay as they are.
  std::span<const MutableTensorView> Prepare(std::span<const Value> results);
  // Makes those the present ones.
  std::span<const TensorView> Commit() noexcept;
  // Frees what Prepare has taken for a run that failed.
  void Abandon() noexcept { larger_ = {}; }

 private:
  std::span<const TensorInfo> names_;
  Buffer memory_;
  Buffer larger_;             // Takes its place at Commit, unless it is empty.
  int64_t spare_offset_ = 0;  // Of the half that the present outputs are not in.
  std::vector<MutableTensorView> next_;
  std::vector<TensorView> present_;
};

}  // namespace opreg

#endif  // OPREG_API_SESSION_OUTPUTS_H_
