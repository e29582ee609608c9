// The usual ways to name a model are tested through the command line, in tests/cli.
#include "format/model_files.h"

#include <gtest/gtest.h>

#include <cstdlib>
#include <filesystem>

namespace opreg::test {
namespace {

TEST(FindModel, PassesOverTheAttributeFilesOfMacOs) {
  std::string folder = testing::TempDir() + "opreg-XXXXXX";
  ASSERT_NE(mkdtemp(folder.data()), nullptr);
  for (const char* name :
       {"/net-symbol.json", "/net-0001.params", "/._net-symbol.json", "/._net-0001.params"}) {
    WriteFile(folder + name, "");
  }
  ModelFiles files;
  EXPECT_NO_THROW(files = FindModel({folder, std::nullopt, ""}));
  EXPECT_EQ(files.symbol, folder + "/net-symbol.json");
  EXPECT_EQ(files.params, folder + "/net-0001.params");
  std::filesystem::remove_all(folder);
}

}  // namespace
}  // namespace opreg::test
