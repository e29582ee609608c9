// A stand-in for nnvm's registry, with its data structures and checks. Neither is safe to read
// during a write.
#ifndef OPREG_BENCH_REGISTRY_NNVM_LIKE_H_
#define OPREG_BENCH_REGISTRY_NNVM_LIKE_H_

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "opreg/transaction.h"

namespace opreg::bench::nnvm_like {

// All fields are members, which decides how far apart operators lie.
struct Op {
  std::string name;
  std::string description;
  std::vector<Argument> arguments;
  uint32_t num_inputs = 1;
  uint32_t num_outputs = 1;
  uint32_t support_level = 10;
  FCount get_num_outputs;
  FCount get_num_inputs;
  FAttrParser attr_parser;
  uint32_t index = 0;
};

using Names = std::map<std::string, std::unique_ptr<Op>>;

template <typename T>
struct OpMap {
  const T& operator[](const Op* op) const {
    Require(op != nullptr, "the operator is null");
    Require(op->index < values.size() && values[op->index].second != 0, "the attribute is not set");
    return values[op->index].first;
  }

  std::vector<std::pair<T, int>> values;  // With their levels.
};

}  // namespace opreg::bench::nnvm_like

#endif  // OPREG_BENCH_REGISTRY_NNVM_LIKE_H_
