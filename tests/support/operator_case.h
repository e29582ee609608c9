#ifndef OPREG_TESTS_SUPPORT_OPERATOR_CASE_H_
#define OPREG_TESTS_SUPPORT_OPERATOR_CASE_H_

#include <string>
#include <vector>

#include "support/tensor.h"

namespace opreg::test {

// A small model with the outputs that MXNet 1.9.1 computed: one line of a file in data/ops.
struct OperatorCase {
  std::string name;
  std::string json;
  std::string params;
  Tensors inputs;
  std::vector<Tensor> outputs;
  double rtol = 0;
  double atol = 0;
};

std::vector<std::string> ListOperatorCaseFiles();
std::vector<OperatorCase> ReadOperatorCases(const std::string& path);

}  // namespace opreg::test

#endif  // OPREG_TESTS_SUPPORT_OPERATOR_CASE_H_
