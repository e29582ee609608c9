// Our operators against all of MXNet's, and the manual against both.
#include <fnmatch.h>
#include <gtest/gtest.h>

#include <map>
#include <sstream>

#include "format/operator_lookup.h"
#include "opreg/registry.h"
#include "support/tensor.h"

namespace opreg::test {
namespace {

// By name: the kind as which it is left out, or nothing.
std::map<std::string, std::string> ReadMxnetOperators() {
  std::map<std::string, std::string> kinds;
  std::istringstream lines(ReadFile("data/mxnet_operators.tsv"));
  for (std::string line; std::getline(lines, line);) {
    const size_t tab = line.find('\t');
    kinds[line.substr(0, tab)] = tab == std::string::npos ? "" : line.substr(tab + 1);
  }
  return kinds;
}

// By pattern: its kind, from the rows "| Kind | `pattern`, `pattern` | Why |".
std::map<std::string, std::string> ReadPatternsOfTheManual() {
  const std::string manual = ReadFile("../docs/migrating.md");
  std::istringstream lines(manual.substr(manual.find("### Operators that are left out\n") + 1));
  std::map<std::string, std::string> kinds;
  for (std::string line; std::getline(lines, line) && !line.starts_with("###");) {
    std::istringstream cells(line);
    std::string kind;
    std::string patterns;
    std::getline(std::getline(cells.ignore(2), kind, '|'), patterns, '|');
    std::istringstream words(patterns);
    for (std::string gap, word; std::getline(std::getline(words, gap, '`'), word, '`');) {
      kinds[word] = kind.substr(0, kind.size() - 1);
    }
  }
  return kinds;
}

TEST(Coverage, EveryOperatorOfMxnetIsHereOrHasAReason) {
  const Snapshot registry = Registry::Global().snapshot();
  const auto operators = ReadMxnetOperators();
  ASSERT_EQ(operators.size(), 1167);
  for (const auto& [name, kind] : operators) {
    EXPECT_EQ(registry.FindOp(name) != nullptr || IsCustomNode(name), kind.empty()) << name;
  }
}

TEST(Coverage, TheManualNamesWhatIsLeftOutAndNothingElse) {
  const auto patterns = ReadPatternsOfTheManual();
  auto unused = patterns;
  for (const auto& [name, kind] : ReadMxnetOperators()) {
    std::string documented;
    for (const auto& [pattern, its_kind] : patterns) {
      if (fnmatch(pattern.c_str(), name.c_str(), 0) != 0) continue;
      documented = its_kind;
      unused.erase(pattern);
    }
    EXPECT_EQ(documented, kind) << name;
  }
  EXPECT_EQ(unused, decltype(unused)());
}

}  // namespace
}  // namespace opreg::test
