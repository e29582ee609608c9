// The built-in operators are whole, and all of their files are registered.
#include <gmock/gmock.h>

#include <filesystem>
#include <sstream>

#include "opreg/builtins.h"
#include "opreg/inference.h"
#include "opreg/kernel.h"
#include "opreg/op_traits.h"
#include "support/net.h"

namespace opreg::test {
namespace {

bool IsMadeOnlyByPasses(const Snapshot& registry, const Op* op) {
  NodeAttrs attrs;
  attrs.op = op;
  return ErrorOf([&] { registry.ParseAttrs(attrs); }).starts_with("it is made by a pass");
}

// Reopening an operator under a misspelt name would make one that has none of these.
TEST(Definitions, EveryOperatorHasADescriptionAShapeRuleAndAWayToRun) {
  Registry fresh;
  const Snapshot registry = RegisterBuiltins(fresh).snapshot();
  ASSERT_GT(registry.ListOps().size(), 500);
  for (const Op* op : registry.ListOps()) {
    SCOPED_TRACE(op->name);
    if (op->name == "_CachedOp") continue;  // Its subgraph takes its place when a model is read.
    const auto has = [&](auto key) { return registry.Find(op, key) != nullptr; };
    EXPECT_NE(registry.Description(op), "");
    EXPECT_TRUE(has(kInferShape) || IsMadeOnlyByPasses(registry, op));
    EXPECT_TRUE(has(KernelKey(DeviceType::kCpu)) || has(KernelKey(DeviceType::kGpu)) ||
                has(kExpand));
    if (!has(kLoweredTo)) continue;
    EXPECT_TRUE(has(kLower) || has(kExpand));
    for (const std::string& name : registry.Get(op, kLoweredTo)) {
      EXPECT_NE(registry.FindOp(name), nullptr) << name;
    }
  }
}

TEST(Definitions, TheListHasEveryOperatorFile) {
  const std::string list = ReadFile("../src/ops/operators.cc");
  int listed = 0;
  for (const auto& folder : std::filesystem::directory_iterator("../src/ops")) {
    if (!folder.is_directory()) continue;
    for (const auto& file : std::filesystem::directory_iterator(folder)) {
      std::istringstream lines(ReadFile(file.path()));
      for (std::string line; std::getline(lines, line);) {
        if (!line.starts_with("void Register")) continue;
        const size_t start = line.find(' ') + 1;
        const std::string entry = "X(" + line.substr(start, line.find('(') - start) + ")";
        EXPECT_NE(list.find(entry), std::string::npos) << file.path() << " needs " << entry;
        ++listed;
      }
    }
  }
  EXPECT_GT(listed, 100);
}

}  // namespace
}  // namespace opreg::test
