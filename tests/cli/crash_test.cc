#include <gmock/gmock.h>

#include <csignal>
#include <string>

#include "cli/shell.h"

namespace opreg::test {
namespace {

// Opening the pipe returns when the program has opened it too, to read a model.
Shell::Result SignalWhileLoading(const std::string& signal) {
  const Shell shell;
  shell.Write("script",
              "ulimit -c 0; mkfifo model.json; opreg inspect model.json & "
              "exec 3>model.json; kill -" +
                  signal + " $!; wait $!");
  return shell.Execute("sh script");
}

TEST(Crash, PrintsAStackTraceWithNames) {
  const Shell::Result result = SignalWhileLoading("ABRT");
  EXPECT_EQ(result.status, 128 + SIGABRT);
  EXPECT_THAT(result.err, testing::HasSubstr("SIGABRT received"));
  EXPECT_THAT(result.err, testing::HasSubstr("opreg::ReadFile"));
}

TEST(Crash, ATerminationIsNone) {
  const Shell::Result result = SignalWhileLoading("TERM");
  EXPECT_EQ(result.status, 128 + SIGTERM);
  EXPECT_THAT(result.err, testing::Not(testing::HasSubstr("received")));
}

}  // namespace
}  // namespace opreg::test
