#ifndef OPREG_TESTS_REGISTRY_SUPPORT_H_
#define OPREG_TESTS_REGISTRY_SUPPORT_H_

#include <gmock/gmock.h>

#include <string>

#include "opreg/registry.h"

namespace opreg::test {

inline constexpr AttrKey<int> kCost{"cost"};
inline constexpr AttrKey<std::string> kLabel{"label"};
inline constexpr TableKey<int> kRates{"rate"};

inline void Commit(Registry& registry, FunctionRef<void(Transaction&)> fill) {
  Transaction tx;
  fill(tx);
  registry.Commit(std::move(tx));
}

// The message of the Error that `body` throws, or "no error".
inline std::string FailureOf(FunctionRef<void()> body) {
  try {
    body();
  } catch (const Error& error) {
    return error.what();
  }
  return "no error";
}

// Of a plug-in that the tests' CMakeLists.txt builds.
inline std::string PluginPath(std::string_view name) {
  return Str(OPREG_TEST_PLUGINS, "/", name, ".so");
}

}  // namespace opreg::test

#endif  // OPREG_TESTS_REGISTRY_SUPPORT_H_
