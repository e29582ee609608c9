// Threads in a fixed order. They take turns through relaxed atomics, which order nothing for
// ThreadSanitizer, so it sees only the ordering that the registry itself provides.
#include <pthread.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <thread>

#include "base/immortal.h"
#include "base/process_lock.h"
#include "opreg/builtins.h"
#include "registry/commit.h"
#include "registry/startup.h"
#include "registry/support.h"

namespace opreg::test {
namespace {

using testing::HasSubstr;

class Turns {
 public:
  void Give(int turn) { turn_.store(turn, std::memory_order_relaxed); }
  void Await(int turn) const {
    while (turn_.load(std::memory_order_relaxed) < turn) usleep(100);
  }

 private:
  std::atomic<int> turn_ = 0;
};

// Long enough for another thread to begin waiting. The tests are right either way.
void Linger() { usleep(20'000); }

class Ordering : public testing::Test {
 protected:
  Ordering() {
    Commit(registry_, [](Transaction& tx) {
      tx.op("old").set_attr(kLabel, "first");
      for (int i = 0; i < 4; ++i) tx.op(Str("op", i));  // Leaves room for one more name.
    });
    old_ = registry_.GetOp("old");
  }

  // Runs `write` on another thread, and returns afterwards without having synchronised with it.
  void Elsewhere(const std::function<void()>& write) {
    writer_ = std::jthread([this, write] {
      write();
      turns_.Give(1);
    });
    turns_.Await(1);
  }
  void CommitElsewhere(void (*fill)(Transaction&)) {
    Elsewhere([this, fill] {
      message_ = 1;
      Commit(registry_, fill);
    });
  }

  static void Override(Transaction& tx) { tx.op("old").set_attr(kLabel, "second", 11); }
  static void AddOne(Transaction& tx) { tx.op("new"); }
  static void AddMany(Transaction& tx) {
    for (int i = 0; i < 100; ++i) tx.op(Str("new", i)).set_attr(kLabel, "new");
  }

  Registry registry_;
  const OpMap<std::string>& labels_ = registry_.GetAttr(kLabel);
  const Op* old_;
  alignas(8) int message_ = 0;
  alignas(8) Turns turns_;
  std::jthread writer_;
};

TEST_F(Ordering, AValueIsCompleteWhenItIsSeen) {
  CommitElsewhere(Override);
  EXPECT_EQ(labels_[old_], "second");
}

TEST_F(Ordering, AVersionBringsAllThatPrecededItsCommit) {
  CommitElsewhere(Override);
  EXPECT_EQ(registry_.snapshot().version(), 2);
  EXPECT_EQ(message_, 1);
}

TEST_F(Ordering, AnOldSnapshotCanSkipANewLink) {
  const Snapshot before = registry_.snapshot();
  CommitElsewhere(Override);
  EXPECT_EQ(before.Get(old_, kLabel), "first");
}

TEST_F(Ordering, AnOldSnapshotCanSkipANewName) {
  const Snapshot before = registry_.snapshot();
  CommitElsewhere(AddOne);
  EXPECT_EQ(before.FindOp("new"), nullptr);
}

TEST_F(Ordering, AGrownNameTableIsCompleteWhenItIsSeen) {
  CommitElsewhere(AddMany);
  EXPECT_EQ(registry_.FindOp("old"), old_);
}

// This edge keeps a reader from using the new size with the old cells.
TEST_F(Ordering, TheSizeOfAColumnBringsAllThatPrecededItsGrowth) {
  CommitElsewhere(AddMany);
  EXPECT_FALSE(labels_.contains(nullptr));
  EXPECT_EQ(message_, 1);
}

// This edge keeps a reader from finding a name and then taking a snapshot that lacks it.
TEST_F(Ordering, ASettledNameBringsItsVersion) {
  Elsewhere([this] {
    Transaction tx;
    AddOne(tx);
    const ProcessLock lock(LockId::kRegistryWriter);
    internal::Commit commit(registry_);
    commit.Stage(tx, std::nullopt);
    commit.LinkIn();
    message_ = 1;
    commit.Reveal();
    commit.Settle();
  });
  EXPECT_NE(registry_.FindOp("new"), nullptr);
  EXPECT_EQ(message_, 1);
}

TEST_F(Ordering, StartupBringsAllThatPrecededIt) {
  const bool is_first = !internal::HasStarted();  // It happens once, however often tests repeat.
  Elsewhere([&] {
    if (is_first) message_ = 1;
    RegisterBuiltins();
  });
  EXPECT_TRUE(internal::HasStarted());
  EXPECT_EQ(message_, is_first);
}

TEST_F(Ordering, AGlobalIsCompleteWhenItIsSeen) {
  static constinit Immortal<std::string> global;
  Elsewhere([] { *global; });
  EXPECT_EQ(*global, "");
}

TEST_F(Ordering, AGlobalIsCompleteForTheLoserOfARace) {
  static thread_local std::function<void()> meanwhile;
  struct Slow {
    Slow() {
      if (meanwhile) meanwhile();
    }
    int value = 7;
  };
  static constinit Immortal<Slow> global;
  meanwhile = [this] { Elsewhere([] { *global; }); };
  EXPECT_EQ(global->value, 7);
}

TEST_F(Ordering, ReadersFinishWhileAWriterIsHeldAtEachStep) {
  registry_.Once("done", [](Transaction&) {});
  const OpMap<int>& costs = registry_.GetAttr(kCost);
  writer_ = std::jthread([this] {
    Transaction tx;
    Override(tx);
    AddMany(tx);
    tx.op("old").add_alias("alias").set_attr(kCost, 1);
    const ProcessLock lock(LockId::kRegistryWriter);
    const auto hold = [&](int step) {
      turns_.Give(2 * step - 1);
      turns_.Await(2 * step);
    };
    internal::Commit commit(registry_);
    commit.Stage(tx, std::nullopt);
    hold(1);
    commit.LinkIn();
    hold(2);
    commit.Reveal();
    hold(3);
    commit.Settle();
    hold(4);
  });
  for (int step = 1; step <= 4; turns_.Give(2 * step++)) {
    turns_.Await(2 * step - 1);
    SCOPED_TRACE(step);
    const bool revealed = step >= 3;
    EXPECT_EQ(registry_.GetAttr(kLabel)[old_], revealed ? "second" : "first");
    EXPECT_EQ(costs.contains(old_), revealed);
    EXPECT_EQ(registry_.FindOp("alias"), revealed ? old_ : nullptr);
    EXPECT_EQ(labels_.contains(registry_.FindOp("new99")), revealed);
    EXPECT_EQ(registry_.snapshot().ListOps().size(), revealed ? 105 : 5);
    EXPECT_EQ(registry_.snapshot().Explain(old_, "label").size(), revealed ? 2 : 1);
    registry_.Once("done", [](Transaction&) { ADD_FAILURE(); });
  }
}

class Once : public testing::Test {
 protected:
  // A block that adds an operator of its own name.
  void Run(
      const std::string& name, const std::function<void()>& meanwhile = [] {}) {
    registry_.Once(name, [&](Transaction& tx) {
      tx.op(name);
      meanwhile();
    });
  }
  bool Has(std::string_view name) const { return registry_.FindOp(name) != nullptr; }

  // Until turn 2, another thread is in block "a".
  std::jthread Occupy(const std::function<void()>& finally = [] {}) {
    std::jthread thread([this, finally] {
      FailureOf([&] {
        Run("a", [&] {
          turns_.Give(1);
          turns_.Await(2);
          finally();
        });
      });
    });
    turns_.Await(1);
    return thread;
  }

  Registry registry_;
  Turns turns_;
};

TEST_F(Once, AWaiterReturnsAfterTheCommitAndOtherBlocksDoNotWait) {
  const std::jthread first = Occupy(Linger);
  Run("b");
  EXPECT_FALSE(Has("a"));
  turns_.Give(2);
  Run("a", [] { ADD_FAILURE() << "it ran twice"; });
  EXPECT_TRUE(Has("a"));
}

TEST_F(Once, AWaiterTakesOverAfterAFailure) {
  const std::jthread first = Occupy([] {
    Linger();
    Fail("not this time");
  });
  turns_.Give(2);
  bool ran = false;
  Run("a", [&] { ran = !Has("a"); });
  EXPECT_TRUE(ran && Has("a"));
}

TEST_F(Once, AFailedCommitCanBeRetried) {
  EXPECT_THROW(registry_.Once("a", [](Transaction& tx) { tx.op(""); }), Error);
  Run("a");
  EXPECT_TRUE(Has("a"));
}

TEST_F(Once, BlocksNestButDoNotReenter) {
  EXPECT_EQ(FailureOf([&] { Run("a", [&] { Run("b", [&] { Run("a"); }); }); }),
            "once-only block 'a' is entered from itself");
  EXPECT_FALSE(Has("a") || Has("b"));
  Registry other;
  Run("a", [&] { Run("b", [&] { other.Once("a", [](Transaction&) {}); }); });
  EXPECT_TRUE(Has("a") && Has("b"));
}

TEST_F(Once, ACycleOfThreadsIsAnErrorForOneOfThem) {
  const std::string names[] = {"a", "b", "c"};
  std::string errors[3];
  std::atomic<int> inside = 0;
  {
    std::jthread threads[3];
    for (int i = 0; i < 3; ++i) {
      threads[i] = std::jthread([&, i] {
        errors[i] = FailureOf([&] {
          Run(names[i], [&] {
            for (++inside; inside < 3;) usleep(100);
            Run(names[(i + 1) % 3]);
          });
        });
      });
    }
  }
  EXPECT_THAT(errors, testing::UnorderedElementsAre("no error", "no error",
                                                    HasSubstr("wait for each other")));
  EXPECT_TRUE(Has("a") && Has("b") && Has("c"));
}

TEST_F(Once, AForkedChildRunsTheBlockOfALostThreadAndFinishesItsOwn) {
  const std::jthread lost = Occupy();
  pid_t child = -1;
  Run("b", [&] {
    child = fork();
    if (child != 0) return;
    alarm(60);
    Run("a");
    if (FailureOf([&] { Run("b"); }) == "no error") _exit(2);
  });
  if (child == 0) _exit(Has("a") && Has("b") ? 0 : 1);
  int status = -1;
  EXPECT_EQ(waitpid(child, &status, 0), child);
  EXPECT_EQ(status, 0);
  turns_.Give(2);
}

// The sanitizers' own bookkeeping does not survive a cancellation.
#ifndef OPREG_SANITIZED
TEST_F(Once, ACancelledWaiterIsForgotten) {
  std::string error;
  std::jthread first = Occupy([&] { error = FailureOf([&] { Run("b"); }); });
  std::thread cancelled([&] { Run("a"); });
  pthread_cancel(cancelled.native_handle());
  cancelled.join();
  // This thread gets the same id, and would seem to be waiting for "a".
  std::thread([&] {
    Run("b", [&] {
      turns_.Give(2);
      Linger();
    });
  }).join();
  first.join();
  EXPECT_EQ(error, "no error");
}
#endif

}  // namespace
}  // namespace opreg::test
