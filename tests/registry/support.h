#ifndef OPREG_TESTS_REGISTRY_SUPPORT_H_
#define OPREG_TESTS_REGISTRY_SUPPORT_H_

#include <gmock/gmock.h>

#include <cstdlib>
#include <filesystem>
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

// A new folder that goes away with its contents.
class TempFolder {
 public:
  TempFolder() { Require(mkdtemp(path_.data()) != nullptr, "cannot create ", path_); }
  TempFolder(const TempFolder&) = delete;
  TempFolder& operator=(const TempFolder&) = delete;
  ~TempFolder() { std::filesystem::remove_all(path_); }

  std::string Path(std::string_view name) const { return Str(path_, "/", name); }
  // Leaves an earlier copy as it is, since it may be loaded.
  std::string Copy(const std::string& source, std::string_view name) const {
    std::filesystem::copy_file(source, Path(name), std::filesystem::copy_options::skip_existing);
    return Path(name);
  }

 private:
  std::string path_ = Str(OPREG_TEST_PLUGINS, "/temp.XXXXXX");  // Here, files may be executed.
};

}  // namespace opreg::test

#endif  // OPREG_TESTS_REGISTRY_SUPPORT_H_
