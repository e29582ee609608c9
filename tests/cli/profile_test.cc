#include <algorithm>

#include "backends/cpu/simd/routines.h"
#include "cli/fixture.h"
#include "opreg/instruction_set.h"

namespace opreg::test {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;

std::vector<double> Numbers(const Json& array, std::string_view key) {
  std::vector<double> numbers;
  for (const std::string& text : Column(array, key)) numbers.push_back(std::stod(text));
  return numbers;
}

void ExpectClose(const Json& number, double expected) {
  EXPECT_NEAR(Number(number), expected, 1e-9 * expected);
}

class Profile : public Cli {
 protected:
  // Two products of 2 x 4 x 8 and 2 x 8 x 3 multiply-adds, and a step between them.
  Profile() {
    Net net;
    const auto dense = [&](Net::Entry x, int in, int out, const std::string& name) {
      return net.Op("FullyConnected", {x, net.Weight(Tensor::Random({out, in}, in))},
                    {{"num_hidden", Str(out)}, {"no_bias", "1"}}, name);
    };
    const Net::Entry hidden = dense(net.Variable("data"), 4, 8, "first");
    Save("mlp", net.Output(dense(net.Op("sin", {hidden}, {}, "middle"), 8, 3, "last")));
  }

  const std::string command_ = "profile mlp --shape 2,4 --threads 1 --repeat 5";
};

TEST_F(Profile, ListsTheStepsInOrderAndAddsThemUp) {
  const Json report = Report(command_);
  const Json& steps = report.Get("steps");
  EXPECT_EQ(report.Get("requests").integer, 5);
  EXPECT_EQ(report.Get("device").text, "cpu");
  EXPECT_EQ(report.Get("threads").integer, 1);
  ASSERT_THAT(Column(steps, "node"), ElementsAre("first", "middle", "last"));
  EXPECT_THAT(Numbers(steps, "flops"), ElementsAre(128, 16, 96));
  EXPECT_EQ(steps.items[1].Get("operator").text, "sin");
  EXPECT_EQ(steps.items[2].Get("inputs").items.at(0).items.at(1).integer, 8);
  EXPECT_EQ(steps.items[2].Get("outputs").items.at(0).items.at(1).integer, 3);

  const std::vector<double> ms = Numbers(steps, "ms");
  const Json& total = report.Get("total");
  const double speed = 240 / (ms[0] + ms[1] + ms[2]) / 1e6;
  ExpectClose(total.Get("ms"), ms[0] + ms[1] + ms[2]);
  ExpectClose(total.Get("gflops_per_second"), speed);
  ExpectClose(total.Get("share_of_peak"), speed / Number(report.Get("peak_gflops_per_second")));

  ASSERT_EQ(report.Get("kernels").items.size(), 2);
  for (const Json& kernel : report.Get("kernels").items) {
    const bool is_sine = kernel.Get("operator").text == "sin";
    EXPECT_EQ(kernel.Get("kernel").text, steps.items[is_sine ? 1 : 0].Get("kernel").text);
    EXPECT_EQ(kernel.Get("steps").integer, is_sine ? 1 : 2);
    ExpectClose(kernel.Get("flops"), is_sine ? 16 : 224);
    ExpectClose(kernel.Get("ms"), is_sine ? ms[1] : ms[0] + ms[2]);
  }
  EXPECT_THAT(Opreg(command_).out,
              AllOf(HasSubstr("(2,8) -> (2,8)"), HasSubstr("240 FLOP"), HasSubstr("exceed 100%")));
}

TEST_F(Profile, SaysWhetherBfloat16Ran) {
  const std::string command = command_ + " --precision bfloat16";
  const bool has_it = cpu::ChooseBfloat16GemmRoutines() != nullptr;
  EXPECT_EQ(Report(command).Get("bfloat16_steps").integer, has_it ? 2 : 0);
  EXPECT_THAT(Opreg(command).out,
              HasSubstr(has_it ? "bfloat16 in 2 steps" : "float32: bfloat16 needs"));
  EXPECT_THAT(Opreg(command_).out, Not(HasSubstr("bfloat16")));
}

TEST_F(Profile, SortsTheReportButNotTheTrace) {
  const Json report = Report(command_ + " --sort --trace trace.json");
  const std::vector<double> ms = Numbers(report.Get("steps"), "ms");
  EXPECT_TRUE(std::is_sorted(ms.rbegin(), ms.rend()));

  const Json trace = ParseJson(DelimitJsonObject(Read("trace.json").c_str()));
  const Json& events = trace.Get("traceEvents");
  ASSERT_THAT(Column(events, "name"), ElementsAre("first", "middle", "last"));
  double end = 0;
  for (const Json& event : events.items) {
    ExpectClose(event.Get("ts"), end);
    end += Number(event.Get("dur"));
  }
  ExpectClose(report.Get("total").Get("ms"), end / 1000);
  EXPECT_THAT(Failure(command_ + " --trace absent/trace.json"), HasSubstr("absent/trace.json"));
}

TEST_F(Profile, EscapesNames) {
  std::string json = Read("mlp-symbol.json");
  Write("mlp-symbol.json", json.replace(json.find("middle"), 6, "a\\\"\\\\\\u001b\xff"));
  EXPECT_THAT(Opreg(command_ + " --trace trace.json").out,
              AllOf(HasSubstr("\\x1b"), Not(HasSubstr("\x1b"))));
  const std::string trace = Read("trace.json");
  ASSERT_TRUE(IsStrictJson(trace)) << trace;
  EXPECT_EQ(Column(ParseJson(DelimitJsonObject(trace.c_str())).Get("traceEvents"), "name").at(1),
            "a\"\\\x1b\xef\xbf\xbd");
}

TEST_F(Profile, TakesInputsAsRunDoes) {
  const Json report = Report("profile m x.npy --repeat 1");
  EXPECT_THAT(Column(report.Get("inputs"), "file"), ElementsAre("x.npy"));
  EXPECT_THAT(Failure("profile echo"), HasSubstr("input 'data' has no value"));
}

TEST_F(Profile, TheEnvironmentCapsTheInstructionSet) {
  if (!Supports(InstructionSet::kAvx2)) GTEST_SKIP() << "this processor has no AVX2";
  const auto with = [&](const char* name) {
    return Execute(Str("env OPREG_MAX_ISA=", name, " opreg ", command_));
  };
  EXPECT_THAT(with("AVX2").out, HasSubstr("with AVX2 on"));
  EXPECT_THAT(with("sse4").out, HasSubstr("with SSE4 on"));
  const Result bad = with("avx");
  EXPECT_EQ(bad.status, 1);
  EXPECT_THAT(bad.err, HasSubstr("OPREG_MAX_ISA: expected sse4, avx2 or avx512, but found 'avx'"));
}

}  // namespace
}  // namespace opreg::test
