#include "support/operator_case.h"

#include <algorithm>
#include <filesystem>
#include <sstream>

#include "format/json.h"
#include "graph/attr_text.h"

namespace opreg::test {
namespace {

std::string DecodeBase64(std::string_view text) {
  constexpr std::string_view kDigits =
      "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
  std::string bytes;
  uint32_t bits = 0;
  int count = 0;
  for (const char digit : text.substr(0, text.find('='))) {
    bits = bits << 6 | kDigits.find(digit);
    count += 6;
    if (count < 8) continue;
    count -= 8;
    bytes += static_cast<char>(bits >> count);
  }
  return bytes;
}

Tensor ToTensor(const Json& json) {
  Tensor tensor{
      {}, DTypeFromName(json.Get("dtype").text).value(), DecodeBase64(json.Get("data").text)};
  for (const Json& extent : json.Get("shape").items) tensor.shape.Append(extent.integer);
  return tensor;
}

OperatorCase ToCase(const std::string& line) {
  constexpr std::string_view kSymbolKey = R"("symbol":)";
  const Json json = ParseJson(line);
  OperatorCase result;
  result.name = json.Get("name").text;
  result.json = DelimitJsonObject(line.c_str() + line.find(kSymbolKey) + kSymbolKey.size());
  result.params = DecodeBase64(json.Get("params").text);
  for (const Json& input : json.Get("inputs").items) result.inputs[input.key] = ToTensor(input);
  for (const Json& output : json.Get("outputs").items) result.outputs.push_back(ToTensor(output));
  result.rtol = ParseReal(json.Get("rtol").text).value();
  result.atol = ParseReal(json.Get("atol").text).value();
  return result;
}

}  // namespace

std::vector<std::string> ListOperatorCaseFiles() {
  std::vector<std::string> paths;
  for (const auto& entry : std::filesystem::recursive_directory_iterator("data/ops")) {
    if (entry.path().extension() == ".jsonl") paths.push_back(entry.path());
  }
  std::sort(paths.begin(), paths.end());
  return paths;
}

std::vector<OperatorCase> ReadOperatorCases(const std::string& path) {
  std::vector<OperatorCase> cases;
  std::istringstream lines(ReadFile(path));
  for (std::string line; std::getline(lines, line);) cases.push_back(ToCase(line));
  return cases;
}

}  // namespace opreg::test
