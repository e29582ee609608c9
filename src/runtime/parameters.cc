#include "runtime/parameters.h"

#include <algorithm>

#include "base/text.h"
#include "format/array_file.h"

namespace opreg {

bool IsNamedLikeWeight(std::string_view name) {
  // How MXNet and Gluon end the names of weights.
  static constexpr std::string_view kWeightSuffixes[] = {
      "weight", "bias", "gamma", "beta", "alpha", "_mean", "_var", "_const", "parameters"};
  return std::any_of(std::begin(kWeightSuffixes), std::end(kWeightSuffixes),
                     [&](std::string_view suffix) { return name.ends_with(suffix); });
}

Parameters::Parameters(std::string_view file) {
  WithContext([] { return "parameter file"; },
              [&] {
                for (const Value& array : ReadArrayFile(file)) {
                  Require(!array.name.empty(),
                          "its arrays have no names, so they cannot fill any variable");
                  arrays_[array.name] = array;  // The last duplicate wins.
                }
              });
  for (const auto& [name, array] : arrays_) {
    if (!array.constant) continue;
    constants_.insert(array.constant.get());
    bytes_ += array.bytes();
  }
}

const Value* Parameters::Find(std::string_view variable, bool is_auxiliary) const {
  const auto named = [&](std::string_view prefix) -> const Value* {
    const auto found = arrays_.find(Str(prefix, variable));
    return found == arrays_.end() ? nullptr : &found->second;
  };
  if (const Value* exact = named(is_auxiliary ? "aux:" : "arg:")) return exact;
  const Value* other = named(is_auxiliary ? "arg:" : "aux:");
  const Value* bare = named("");
  if (other != nullptr && bare != nullptr) return nullptr;
  return other != nullptr ? other : bare;
}

}  // namespace opreg
