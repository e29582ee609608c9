// Many threads on the same handles, for ThreadSanitizer.
#include <gmock/gmock.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <cstdlib>
#include <functional>
#include <latch>
#include <thread>

#include "mxnet/client.h"

namespace opreg::test::mx {
namespace {

using testing::Each;
using testing::ElementsAre;

constexpr int kThreads = 8;
constexpr int kRounds = 200;

void RepeatTogether(const std::function<void(int thread, int round)>& body) {
  std::latch start(kThreads);
  std::vector<std::jthread> threads;
  threads.reserve(kThreads);
  for (int thread = 0; thread < kThreads; ++thread) {
    threads.emplace_back([&, thread] {
      start.arrive_and_wait();
      for (int round = 0; round < kRounds; ++round) body(thread, round);
    });
  }
}

TEST(MxnetStress, TheFirstCallsComeAtOnce) {
  RepeatTogether([](int thread, int round) {
    const auto x = static_cast<float>(thread);
    const Owned sum = Invoke("_plus_scalar", {Array({1}, {x})}, {{"scalar", Str(round)}});
    EXPECT_THAT(Read(sum), ElementsAre(x + round));
  });
}

TEST(MxnetStress, NoUpdateOfOneArrayIsLost) {
  const Owned table = Array({kThreads, kRounds, 3}, Floats(kThreads * kRounds * 3, 0));
  const Owned count = Array({1}, {0});
  RepeatTogether([&](int thread, int round) {
    const auto assign = [&](int step) {
      Invoke("_slice_assign_scalar", {table},
             {{"begin", Str("(", thread, ",", round, ",", 2 - step, ")")},
              {"end", Str("(", thread + 1, ",", round + 1, ",3)")},
              {"step", Str("(1,1,", step, ")")},
              {"scalar", "1"}},
             table);
    };
    if (thread == 0 && round == 0) Write(Row(table, 0), Floats(kRounds * 3, 1));
    if (thread > 0) assign(1);
    if (thread > 0) assign(2);
    Invoke("_plus_scalar", {count}, {{"scalar", "1"}}, count);
  });
  EXPECT_THAT(Read(table), Each(1));
  EXPECT_THAT(Read(count), ElementsAre(kThreads * kRounds));
}

TEST(MxnetStress, EightThreadsShareACachedOperator) {
  const Owned op = CachedOp(DenseLayer());
  const Owned weight = Array({2, 2}, {1, 1, 1, 1});
  RepeatTogether([&](int thread, int round) {
    const int64_t rows = 1 + (thread + round) % 5;
    const Owned data = Array({rows, 2}, Floats(2 * rows, static_cast<float>(thread)));
    EXPECT_THAT(Read(Call(op, {data, weight})), Each(2 * thread));
  });
}

// Each pass sees a whole weight, and none that is older than the last that was seen to be written.
TEST(MxnetStress, AWeightIsWrittenWhileOthersRun) {
  const Owned weights = Array({2, 2, 2}, Floats(8, 0));
  const Owned weight = Row(weights, 1);
  const Owned data = Array({1, 2}, {1, 0});
  const Owned op = CachedOp(DenseLayer());
  const Owned executor = Bind(DenseLayer(), {data, weight});
  std::atomic<int> written = 0;
  RepeatTogether([&](int thread, int round) {
    if (thread == 0) {
      Invoke("_plus_scalar", {weights}, {{"scalar", "1"}}, weights);
      written = round + 1;
    } else if (thread == 1) {
      Write(Row(weights, 0), Floats(4, -1));
    } else if (thread == 2) {
      const Floats output = Read(Forward(executor));
      EXPECT_EQ(output[0], output[1]);
    } else {
      const int oldest = written;
      const Dict dense = {{"num_hidden", "2"}, {"no_bias", "1"}};
      const Floats output = Read(thread % 2 == 0 ? Call(op, {data, weight})
                                                 : Invoke("FullyConnected", {data, weight}, dense));
      EXPECT_EQ(output[0], output[1]);
      EXPECT_GE(output[0], oldest);
    }
  });
  EXPECT_THAT(Read(Forward(executor)), Each(kRounds));
}

TEST(MxnetStress, ASymbolIsReadChangedAndExtendedAtOnce) {
  const Owned layer = DenseLayer();
  RepeatTogether([&](int thread, int round) {
    const std::string key = Str("__", thread, "__");
    Ok(MXSymbolSetAttr(layer.get(), key.c_str(), Str(round).c_str()));
    const char* text = nullptr;
    Ok(MXSymbolSaveToJSON(Compose("negative", "n", {layer}).get(), &text));
    EXPECT_THAT(text, testing::HasSubstr(Str(key, "\": \"", round, "\"")));
  });
}

// An operator of the host that negates its input, through calls of its own.
struct Negate {
  static int Delete(void* /*state*/) { return 1; }
  static int List(char*** names, void* state) {
    *names = static_cast<char**>(state);
    return 1;
  }
  static int InferShape(int /*count*/, int* ranks, int** shapes, void* /*state*/) {
    ranks[1] = ranks[0];
    shapes[1] = shapes[0];
    return 1;
  }
  static int Run(int /*count*/, void** arrays, int* /*tags*/, const int* /*reqs*/, int /*is_train*/,
                 void* /*state*/) {
    Invoke("negative", {Owned(arrays[0], MXNDArrayFree)}, {}, Owned(arrays[1], MXNDArrayFree));
    return 1;
  }
  template <typename Function>
  static MXGenericCallback Erased(Function* function) {
    return reinterpret_cast<MXGenericCallback>(reinterpret_cast<void (*)()>(function));
  }
  static int CreateOperator(const char* /*context*/, int /*count*/, unsigned** /*shapes*/,
                            const int* /*ranks*/, const int* /*dtypes*/, MXCallbackList* op,
                            void* /*state*/) {
    static MXGenericCallback callbacks[] = {Erased(Delete), Erased(Run)};
    static void* states[2] = {};
    *op = {2, callbacks, states};
    return 1;
  }
  static int Create(const char* /*op_type*/, int /*count*/, const char** /*keys*/,
                    const char** /*values*/, MXCallbackList* prop) {
    static const char* names[] = {"x", nullptr};
    static MXGenericCallback callbacks[] = {Erased(Delete),        Erased(List),       Erased(List),
                                            Erased(List),          Erased(InferShape), nullptr,
                                            Erased(CreateOperator)};
    static void* states[7] = {nullptr, names, names, names + 1};
    *prop = {7, callbacks, states};
    return 1;
  }
};

TEST(MxnetStress, OperatorsOfTheHostAreRegisteredAndCalledAtOnce) {
  const Dict custom = {{"op_type", "negate"}};
  Ok(MXCustomOpRegister("negate", Negate::Create));
  const Owned op = CachedOp(Compose("Custom", "c", {Variable("data")}, custom));
  RepeatTogether([&](int thread, int round) {
    if (round % 100 == 0) Ok(MXCustomOpRegister("negate", Negate::Create));
    const Owned data = Array({1 + thread}, Floats(1 + thread, static_cast<float>(round)));
    EXPECT_THAT(Read(round % 4 == 0 ? Invoke("Custom", {data}, custom) : Call(op, {data})),
                Each(-round));
  });
}

TEST(MxnetStress, AChildUsesTheHandlesOfItsParentsThreads) {
  const Owned op = CachedOp(DenseLayer());
  const std::vector<Owned> inputs = {Array({1, 2}, {1, 2}), Array({2, 2}, {1, 0, 0, 1})};
  RepeatTogether([&](int /*thread*/, int /*round*/) { Call(op, inputs); });
  const pid_t child = fork();
  if (child == 0) {
    Write(inputs[1], {2, 0, 0, 2});
    _exit(Read(Call(op, inputs)) == Floats{2, 4} ? 0 : 1);
  }
  int status = -1;
  ASSERT_EQ(waitpid(child, &status, 0), child);
  EXPECT_EQ(status, 0);
  EXPECT_THAT(Read(Call(op, inputs)), ElementsAre(1, 2));
}

[[noreturn]] void ExitWhileThreadsRun() {
  static const auto& op = *new Owned(CachedOp(DenseLayer()));
  static const auto& weight = *new Owned(Array({2, 2}, {1, 0, 0, 1}));
  static constexpr auto kServe = [] {
    if (Read(Call(op, {Invoke("negative", {Array({1, 2}, {-1, -2})}), weight})) != Floats{1, 2})
      _exit(1);
  };
  std::atexit(kServe);
  static std::atomic<int> served = 0;
  for (int i = 0; i < 3; ++i) {
    std::thread([] {
      for (;; ++served) kServe();
    }).detach();
  }
  while (served < kRounds) std::this_thread::yield();
  std::exit(0);
}

TEST(MxnetStress, TheProcessExitsWhileThreadsRun) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  EXPECT_EXIT(ExitWhileThreadsRun(), testing::ExitedWithCode(0), "");
}

}  // namespace
}  // namespace opreg::test::mx
