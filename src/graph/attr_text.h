// Reads the text of an attribute, in every spelling that a version of MXNet or Python wrote.
// Blanks may surround any token. The locale plays no part. Bad text gives nullopt.
#ifndef OPREG_GRAPH_ATTR_TEXT_H_
#define OPREG_GRAPH_ATTR_TEXT_H_

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

namespace opreg {

std::string_view Trim(std::string_view text);

// Whether a key is spelt like "__shape__". Such an attribute is no parameter of the operator.
bool IsHiddenKey(std::string_view key);

bool IsNone(std::string_view text);                          // In any case.
std::optional<bool> ParseBool(std::string_view text);        // true, False, 1, 0
std::optional<int64_t> ParseInteger(std::string_view text);  // -3, +3, 03, 3L, 3.0
std::optional<double> ParseReal(std::string_view text);      // 2, .5, 1e-05, .5f, nan, -inf

// The items of "(a, b)", "[a, b,]" or a bare "a". They are not parsed.
std::optional<std::vector<std::string_view>> SplitTuple(std::string_view text);
std::optional<std::vector<int64_t>> ParseIntegers(std::string_view text);

}  // namespace opreg

#endif  // OPREG_GRAPH_ATTR_TEXT_H_
