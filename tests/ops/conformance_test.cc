// Every case in data/ops, through the optimised plan and through the portable kernels alone.
#include <gtest/gtest.h>

#include <algorithm>

#include "support/net.h"
#include "support/operator_case.h"

namespace opreg::test {
namespace {

class Conformance : public testing::TestWithParam<std::string> {};

void Check(const OperatorCase& c, Mode mode) {
  SCOPED_TRACE(c.name + (mode == Mode::kPortable ? ", portable" : ", optimised"));
  std::vector<Tensor> outputs;
  ASSERT_EQ(ErrorOf([&] { outputs = RunModel(c.json, c.params, c.inputs, mode); }), "no error");
  ASSERT_EQ(outputs.size(), c.outputs.size());
  for (size_t i = 0; i < outputs.size(); ++i) {
    EXPECT_TRUE(IsClose(outputs[i], c.outputs[i], c.rtol, c.atol)) << "output " << i;
  }
}

TEST_P(Conformance, MatchesMxnet) {
  const std::vector<OperatorCase> cases = ReadOperatorCases(GetParam());
  ASSERT_FALSE(cases.empty());
  for (const OperatorCase& c : cases) {
    Check(c, Mode::kOptimized);
    Check(c, Mode::kPortable);
  }
}

// "data/ops/core/Pad.jsonl" gives "core_Pad".
std::string NameOf(const testing::TestParamInfo<std::string>& info) {
  std::string name = info.param.substr(0, info.param.rfind('.')).substr(sizeof "data/ops");
  std::replace(name.begin(), name.end(), '/', '_');
  return name;
}

INSTANTIATE_TEST_SUITE_P(Operators, Conformance, testing::ValuesIn(ListOperatorCaseFiles()),
                         NameOf);

}  // namespace
}  // namespace opreg::test
