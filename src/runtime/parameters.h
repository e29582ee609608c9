#ifndef OPREG_RUNTIME_PARAMETERS_H_
#define OPREG_RUNTIME_PARAMETERS_H_

#include <map>
#include <set>
#include <string>
#include <string_view>

#include "opreg/graph.h"

namespace opreg {

// Tells a weight that the parameter file lacks from an input, as far as anything can.
bool IsNamedLikeWeight(std::string_view name);

// The arrays of a parameter file, by the variables that they fill. Immutable and thread-safe.
class Parameters {
 public:
  explicit Parameters(std::string_view file);  // Copies what it needs. Throws Error.

  // The array named "arg:NAME" (for an auxiliary state, "aux:NAME"). Failing that, the one with the
  // other prefix or with none, unless there are both. Null if there is no such array.
  const Value* Find(std::string_view variable, bool is_auxiliary) const;

  const std::map<std::string, Value, std::less<>>& arrays() const { return arrays_; }
  bool empty() const { return arrays_.empty(); }
  int64_t bytes() const { return bytes_; }
  bool Owns(const Constant* constant) const { return constants_.contains(constant); }

 private:
  std::map<std::string, Value, std::less<>> arrays_;
  std::set<const Constant*> constants_;
  int64_t bytes_ = 0;
};

}  // namespace opreg

#endif  // OPREG_RUNTIME_PARAMETERS_H_
