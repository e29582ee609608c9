#include "api/session_outputs.h"

#include <algorithm>
#include <utility>

namespace opreg {

SessionOutputs::SessionOutputs(std::span<const TensorInfo> names)
    : names_(names), present_(names.size()) {
  next_.reserve(names.size());
}

std::span<const MutableTensorView> SessionOutputs::Prepare(std::span<const Value> results) {
  int64_t bytes = 0;
  for (const Value& result : results) bytes += Aligned(result.bytes());
  const bool fits = 2 * bytes <= memory_.size();
  if (!fits) larger_ = Buffer(2 * bytes);
  std::byte* place = fits ? memory_.data() + spare_offset_ : larger_.data();
  next_.clear();
  for (const Value& result : results) {
    next_.emplace_back(names_[next_.size()].name, place, result.shape, result.dtype);
    place += Aligned(result.bytes());
  }
  return next_;
}

std::span<const TensorView> SessionOutputs::Commit() noexcept {
  if (larger_.size() > 0) {
    memory_ = std::exchange(larger_, {});
    spare_offset_ = 0;
  }
  spare_offset_ = memory_.size() / 2 - spare_offset_;
  std::copy(next_.begin(), next_.end(), present_.begin());
  return present_;
}

}  // namespace opreg
