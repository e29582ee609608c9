// Finds the layer at which two sides of a comparison part.
#ifndef OPREG_CLI_COMPARE_DIVERGENCE_H_
#define OPREG_CLI_COMPARE_DIVERGENCE_H_

#include <optional>
#include <string>

#include "cli/compare/contender.h"
#include "cli/compare/difference.h"

namespace opreg::cli {

struct Divergence {
  std::string node;
  std::string op;
  Difference difference;
  double input_error = 0;  // The largest among the values that lead to it.
  // The layers between those values and it, which one side lacks or cannot compute by itself.
  Names unchecked = {};
};

// A layer on the way to `output` whose result differs while its inputs agree. Nothing if the output
// agrees when it is computed alone.
//
// It bisects, and cuts the model off after one layer at a time. To make all layers outputs at once
// would turn off fusion, and with it the faults of fusion.
std::optional<Divergence> FindDivergence(const Contender& ours, const Contender& theirs,
                                         size_t output, const Head& head,
                                         const std::vector<Input>& inputs, Tolerance tolerance,
                                         const Progress& progress);

}  // namespace opreg::cli

#endif  // OPREG_CLI_COMPARE_DIVERGENCE_H_
