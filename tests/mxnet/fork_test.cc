#include <gmock/gmock.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <thread>

#include "mxnet/client.h"

namespace opreg::test::mx {
namespace {

// The threads that it loses may be compiling, writing the weight, or holding any of the handles.
TEST(MxnetFork, AChildUsesWhatOtherThreadsWereUsing) {
  const Owned layer = DenseLayer();
  const Owned op = CachedOp(layer);
  const std::vector<Owned> inputs = {Array({1, 2}, {1, 2}), Array({2, 2}, {1, 0, 0, 1})};
  const auto serve = [&] {
    Write(inputs[1], {1, 0, 0, 1});
    Ok(MXSymbolSetAttr(layer.get(), "__mood__", "busy"));
    return Read(Call(op, inputs)) == Floats{1, 2} &&
           Read(Forward(Bind(layer, inputs))) == Floats{1, 2} &&
           Read(Invoke("negative", {inputs[0]})) == Floats{-1, -2};
  };
  ASSERT_TRUE(serve());
  std::atomic<bool> is_done = false;
  const auto keep_serving = [&] {
    while (!is_done) EXPECT_TRUE(serve());
  };
  const std::jthread others[] = {std::jthread(keep_serving), std::jthread(keep_serving)};
  for (int round = 0; round < 200; ++round) {
    const pid_t child = fork();
    if (child == 0) {
      alarm(60);
      _exit(serve() ? 0 : 1);
    }
    int status = -1;
    EXPECT_EQ(waitpid(child, &status, 0), child);
    EXPECT_EQ(status, 0);
  }
  is_done = true;
}

}  // namespace
}  // namespace opreg::test::mx
