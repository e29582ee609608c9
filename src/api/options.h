// Checks of the options of opreg/model.h and opreg/c_api.h. All throw Error.
#ifndef OPREG_API_OPTIONS_H_
#define OPREG_API_OPTIONS_H_

#include "opreg/model.h"

namespace opreg {

// When a field is added, the earlier sizes become valid too, and the new field takes its default.
template <typename Options>
void CheckStructSize(const Options& options) {
  Require(options.struct_size == sizeof options, "the options have a struct_size of ",
          options.struct_size, ", but this version of opreg knows only ", sizeof options);
}

template <typename Options>
void CheckOptions(const Options& options) {
  CheckStructSize(options);
  Require(options.threads >= 0, "the number of threads is negative: ", options.threads);
  if constexpr (requires { options.memory_limit; }) {
    Require(options.memory_limit >= 0, "the memory limit is negative: ", options.memory_limit);
  }
}

}  // namespace opreg

#endif  // OPREG_API_OPTIONS_H_
