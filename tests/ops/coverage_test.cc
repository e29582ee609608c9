// Our operators against all of MXNet's, and the manual against both.
#include <fnmatch.h>
#include <gmock/gmock.h>

#include <map>
#include <span>
#include <sstream>

#include "format/operator_lookup.h"
#include "format/upgrade.h"
#include "opreg/registry.h"
#include "support/net.h"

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

std::vector<std::string> SplitAt(char separator, const std::string& text) {
  std::vector<std::string> parts;
  std::istringstream stream(text);
  for (std::string part; std::getline(stream, part, separator);) parts.push_back(part);
  return parts;
}

// By name and then by key: some values that the attribute can have.
using Choices = std::map<std::string, std::vector<std::string>>;
std::map<std::string, Choices> ReadMxnet2Operators() {
  std::map<std::string, Choices> operators;
  for (const std::string& line : SplitAt('\n', ReadFile("data/mxnet2_operators.tsv"))) {
    const std::vector<std::string> cells = SplitAt('\t', line);
    Choices& choices = operators[cells[0]];
    for (const std::string& cell : std::span(cells).subspan(1)) {
      const size_t equals = cell.find('=');
      choices[cell.substr(0, equals)] = SplitAt('|', cell.substr(equals + 1));
    }
  }
  return operators;
}

TEST(Coverage, EveryOperatorOfMxnet2IsHereOrInTheManual) {
  const Snapshot registry = Registry::Global().snapshot();
  const auto patterns = ReadPatternsOfTheManual();
  const auto operators = ReadMxnet2Operators();
  ASSERT_GT(operators.size(), 1000);
  for (const auto& [name, choices] : operators) {
    bool is_left_out = false;
    for (const auto& [pattern, kind] : patterns)
      is_left_out |= fnmatch(pattern.c_str(), name.c_str(), 0) == 0;
    EXPECT_TRUE(registry.FindOp(name) != nullptr || IsCustomNode(name) || is_left_out) << name;
  }
}

// The values need not fit together, so only what is said against one by itself counts.
TEST(Coverage, EveryAttributeOfMxnet2IsUnderstood) {
  const Snapshot registry = Registry::Global().snapshot();
  const auto objection = [&](const Op* op, const AttrDict& dict) {
    NodeAttrs attrs;
    attrs.op = op;
    attrs.dict = dict;
    return ErrorOf([&] {
      UpgradeAttrs(attrs, registry, 20000);
      registry.ParseAttrs(attrs);
    });
  };
  for (const auto& [name, choices] : ReadMxnet2Operators()) {
    const Op* op = registry.FindOp(name);
    if (op == nullptr) continue;
    AttrDict firsts;
    for (const auto& [key, values] : choices) firsts[key] = values.at(0);
    for (const auto& [key, values] : choices) {
      for (const std::string& value : values) {
        AttrDict dict = firsts;
        dict[key] = value;
        EXPECT_THAT(objection(op, dict),
                    testing::Not(testing::ContainsRegex(
                        "unknown attribute|not a valid|must be one of|is missing")))
            << name;
      }
    }
  }
}

}  // namespace
}  // namespace opreg::test
