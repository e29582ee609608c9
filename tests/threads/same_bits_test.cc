// Work that is split eight ways among real workers, however few cores the machine has.
#include <gtest/gtest.h>

#include <chrono>
#include <condition_variable>
#include <cstdlib>
#include <mutex>
#include <set>
#include <thread>

#include "base/threads.h"
#include "support/net.h"

namespace opreg::test {
namespace {

// Before the library reads it.
[[maybe_unused]] const int kForced = setenv("OPREG_NUM_CPUS", "8", 1);

// Each range waits for the others, so they cannot take turns on fewer threads.
TEST(ForcedCpus, EachLaneGetsAThreadOfItsOwn) {
  for (const int threads : {3, 8}) {
    SetThreadLimit(threads);
    ASSERT_EQ(ThreadLimit(), threads);
    std::mutex mutex;
    std::condition_variable arrived;
    std::set<std::thread::id> present;
    const auto patience = std::chrono::system_clock::now() + std::chrono::minutes(1);
    ParallelFor(threads, /*cost=*/1'000'000, threads, [&](int64_t, int64_t, int) {
      std::unique_lock lock(mutex);
      present.insert(std::this_thread::get_id());
      arrived.notify_all();
      arrived.wait_until(lock, patience, [&] { return std::ssize(present) == threads; });
    });
    EXPECT_EQ(present.size(), threads);
  }
}

// One node, large enough for eight lanes, with extents that neither 3 nor 8 divides.
struct Case {
  std::string name;
  std::string op;
  std::vector<Shape> inputs;
  std::vector<Shape> weights = {};
  AttrDict attrs = {};
};

void PrintTo(const Case& c, std::ostream* out) { *out << c.name; }

Case Convolution(const std::string& name, const Shape& data, const Shape& weight,
                 const char* stride = "(1,1)") {
  return {name,
          "Convolution",
          {data},
          {weight, {weight[0]}},
          {{"kernel", Str("(", weight[2], ",", weight[3], ")")},
           {"pad", "(1,1)"},
           {"stride", stride},
           {"num_filter", Str(weight[0])},
           {"num_group", Str(data[1] / weight[1])}}};
}

std::vector<Case> Cases() {
  const Shape image = {1, 37, 101, 103};
  const Shape matrix = {701, 523};
  return {
      Convolution("Winograd", {1, 64, 29, 31}, {70, 64, 3, 3}),
      Convolution("Strided", {2, 19, 47, 43}, {37, 19, 3, 3}, "(2,2)"),
      Convolution("Pointwise", {1, 67, 41, 43}, {53, 67, 1, 1}),
      Convolution("Depthwise", image, {37, 1, 5, 5}),
      {"Deconvolution",
       "Deconvolution",
       {{1, 19, 37, 41}},
       {{19, 17, 4, 4}},
       {{"kernel", "(4,4)"}, {"stride", "(2,2)"}, {"num_filter", "17"}}},
      {"OneRow", "FullyConnected", {{1, 2003}}, {{1001, 2003}, {1001}}, {{"num_hidden", "1001"}}},
      {"ManyRows", "FullyConnected", {{101, 307}}, {{211, 307}, {211}}, {{"num_hidden", "211"}}},
      {"BatchDot", "batch_dot", {{5, 101, 97}, {5, 97, 103}}},
      {"Pooling", "Pooling", {image}, {}, {{"kernel", "(3,3)"}, {"pool_type", "avg"}}},
      {"GlobalPooling", "Pooling", {image}, {}, {{"global_pool", "1"}, {"pool_type", "avg"}}},
      {"Softmax", "softmax", {matrix}},
      {"LayerNorm", "LayerNorm", {matrix}, {{523}, {523}}},
      {"SumOfAll", "sum", {matrix}},
      {"MeanOfColumns", "mean", {matrix}, {}, {{"axis", "0"}}},
      {"Tanh", "tanh", {matrix}},
      {"Broadcast", "broadcast_mul", {matrix, {701, 1}}},
      {"Transpose", "transpose", {matrix}},
      {"TopK", "topk", {matrix}, {}, {{"k", "5"}}},
  };
}

class SameBits : public testing::TestWithParam<Case> {};

TEST_P(SameBits, WithOneThreeAndEightThreads) {
  const Case& c = GetParam();
  Net net;
  std::vector<Net::Entry> operands;
  for (const Shape& shape : c.inputs) {
    const size_t index = operands.size();
    operands.push_back(net.Input(Str("data", index), Tensor::Random(shape, index)));
  }
  for (const Shape& shape : c.weights) {
    operands.push_back(net.Weight(Tensor::Random(shape, operands.size())));
  }
  net.Output(net.Op(c.op, operands, c.attrs));

  for (const Mode mode : {Mode::kOptimized, Mode::kPortable}) {
    SetThreadLimit(1);
    const std::vector<Tensor> alone = net.Run(mode);
    for (const int threads : {3, 8}) {
      SetThreadLimit(threads);
      EXPECT_TRUE(net.Run(mode) == alone) << threads << " threads";
    }
  }
}

INSTANTIATE_TEST_SUITE_P(Kernels, SameBits, testing::ValuesIn(Cases()),
                         testing::PrintToStringParamName());

}  // namespace
}  // namespace opreg::test
