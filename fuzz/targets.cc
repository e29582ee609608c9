#include "targets.h"

#include <filesystem>
#include <new>
#include <set>

#include "format/array_file.h"
#include "format/npy.h"
#include "format/symbol.h"
#include "graph/attr_text.h"
#include "opreg/builtins.h"
#include "opreg/op_attrs.h"
#include "small_memory.h"

namespace opreg::fuzz {
namespace {

// The files under data/formats that have this extension, and a sample of the cases' own.
Seeds SampleFiles(std::string_view extension, std::string test::OperatorCase::*file) {
  std::set<std::string> seeds;
  for (const auto& entry : std::filesystem::recursive_directory_iterator("data/formats")) {
    if (entry.path().extension() == extension) seeds.insert(test::ReadFile(entry.path()));
  }
  for (const auto& [name, c] : Cases()) {
    if (name.ends_with("/00")) seeds.insert(c.*file);
  }
  return {seeds.begin(), seeds.end()};
}

void ReadSymbolFile(std::string_view input) {
  const Snapshot registry = RegisterBuiltins().snapshot();
  ReadSymbolLeniently(input, registry);
  ReadSymbol(input, registry);
}

Seeds ListSymbolFiles() { return SampleFiles(".json", &test::OperatorCase::json); }

void ReadParameterFile(std::string_view input) { ReadArrayFile(input); }

Seeds ListParameterFiles() {
  Seeds seeds = SampleFiles(".params", &test::OperatorCase::params);
  const std::string header = "{'descr': '>i4', 'fortran_order': True, 'shape': (2, 3), }\n";
  const std::string version_and_size = {1, 0, static_cast<char>(header.size()), 0};
  seeds.push_back(Str(kNpyMagic, version_and_size, header, std::string(24, 1)));
  return seeds;
}

std::string_view TakeUntil(std::string_view& text, char separator) {
  const std::string_view taken = text.substr(0, text.find(separator));
  text.remove_prefix(std::min(taken.size() + 1, text.size()));
  return taken;
}

// The input is the name of an operator, and then a line KEY=TEXT for each attribute.
void ParseAttributes(std::string_view input) {
  const Snapshot registry = RegisterBuiltins().snapshot();
  NodeAttrs attrs;
  attrs.op = registry.FindOp(TakeUntil(input, '\n'));
  while (!input.empty()) {
    const std::string key(TakeUntil(input, '='));
    const std::string_view text = attrs.dict[key] = TakeUntil(input, '\n');
    ParseBool(text);
    ParseReal(text);
    ParseIntegers(text);
  }
  Require(attrs.op != nullptr, "no such operator");
  registry.ParseAttrs(attrs);
  if (registry.NumInputs(attrs) > 0) InputName(registry, attrs, 0);
  registry.NumOutputs(attrs);
}

Seeds ListAttributes() {
  std::set<std::string> seeds;
  for (const auto& [name, c] : Cases()) {
    Json symbol = ParseJson(c.json);
    for (const Json* node : ListOperatorNodes(symbol)) {
      std::string seed = node->Get("op").text + "\n";
      if (const Json* attrs = node->Find("attrs")) {
        for (const Json& attr : attrs->items) seed += Str(attr.key, "=", attr.text, "\n");
      }
      seeds.insert(seed);
    }
  }
  return {seeds.begin(), seeds.end()};
}

Seeds ListCaseNames() {
  Seeds seeds;
  for (const auto& [name, c] : Cases()) seeds.push_back(name + "\n");
  return seeds;
}

}  // namespace

bool Target::Try(std::string_view input) const {
  const SmallMemory small_memory;
  try {
    run(input);
    return true;
  } catch (const Error&) {
    return false;
  } catch (const std::bad_alloc&) {
    return false;
  }
}

const std::vector<Target>& Targets() {
  static const std::vector<Target> targets = {{"symbol", ReadSymbolFile, ListSymbolFiles},
                                              {"parameters", ReadParameterFile, ListParameterFiles},
                                              {"attributes", ParseAttributes, ListAttributes},
                                              {"operators", RunChangedCase, ListCaseNames}};
  return targets;
}

const std::map<std::string, test::OperatorCase, std::less<>>& Cases() {
  static const auto cases = [] {
    std::map<std::string, test::OperatorCase, std::less<>> all;
    for (const std::string& path : test::ListOperatorCaseFiles()) {
      for (const test::OperatorCase& c : test::ReadOperatorCases(path)) all[c.name] = c;
    }
    return all;
  }();
  return cases;
}

std::vector<Json*> ListOperatorNodes(Json& symbol) {
  std::vector<Json*> nodes;
  for (std::vector<Json*> pending = {&symbol}; !pending.empty();) {
    Json* value = pending.back();
    pending.pop_back();
    const Json* op = value->kind == Json::kObject ? value->Find("op") : nullptr;
    if (op != nullptr && op->text != "null") nodes.push_back(value);
    for (Json& item : value->items) pending.push_back(&item);
  }
  return nodes;
}

}  // namespace opreg::fuzz
