// The fuzz targets. Each takes any bytes, and must either accept them or throw Error or
// std::bad_alloc. They find their seeds in data/, so they run in the folder tests/.
#ifndef OPREG_FUZZ_TARGETS_H_
#define OPREG_FUZZ_TARGETS_H_

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "format/json.h"
#include "support/operator_case.h"

namespace opreg::fuzz {

using Seeds = std::vector<std::string>;

struct Target {
  // Whether the input was accepted. Exceptions of any other type than the two above escape.
  bool Try(std::string_view input) const;

  std::string_view name;
  void (*run)(std::string_view input);
  Seeds (*list_seeds)();
};

const std::vector<Target>& Targets();

// Every operator case, by name.
const std::map<std::string, test::OperatorCase, std::less<>>& Cases();

// The nodes of a symbol that are not variables, those of its subgraphs included.
std::vector<Json*> ListOperatorNodes(Json& symbol);

// Creates and runs a changed operator case. `input` is the case's name, a newline, and bytes that
// choose the changes. With OPREG_FUZZ_VERBOSE set, it prints the model.
void RunChangedCase(std::string_view input);

}  // namespace opreg::fuzz

#endif  // OPREG_FUZZ_TARGETS_H_
