// Readers against writers, on random schedules. Each test checks what must hold at any instant.
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>

#include "base/process_lock.h"
#include "opreg/plugin.h"
#include "registry/commit.h"
#include "registry/schedule.h"
#include "registry/support.h"

namespace opreg::test {
namespace {

constexpr double kShare = 1.0 / 7;

TEST(Stress, EachOfTenThousandOperatorsIsAbsentOrComplete) {
  static constexpr int kOps = 10000;
  Repeat(kShare, [](int round) {
    Registry registry;
    std::atomic<int> frontier = 0;  // Where the writer is.
    const auto write = [&](int, Schedule& schedule) {
      for (int i = 0; i < kOps; schedule.Dawdle()) {
        frontier.store(i, std::memory_order_relaxed);
        Commit(registry, [&](Transaction& tx) {
          for (const int end = std::min(i + 1 + schedule.Below(4), kOps); i < end; ++i) {
            tx.op(Str("op", i)).add_alias(Str("alias", i)).set_num_inputs(i);
            tx.op(Str("op", i)).set_attr(kCost, i).set_attr(kLabel, Str("label", i));
          }
        });
      }
    };
    Race(round, 1, write, [&](Schedule& schedule) {
      const int near = frontier.load(std::memory_order_relaxed) + schedule.Below(4);
      const int i = schedule.Below(4) == 0 ? schedule.Below(kOps) : near;
      const Op* op = registry.FindOp(Str(schedule.Below(2) == 0 ? "op" : "alias", i));
      if (op == nullptr) return;
      ASSERT_EQ(registry.GetAttr(kCost).get(op, -1), i);
      ASSERT_EQ(registry.GetAttr(kLabel)[op], Str("label", i));
      ASSERT_EQ(op->num_inputs(), i);
      ASSERT_EQ(registry.snapshot().FindOp(Str("alias", i)), op);
      ASSERT_EQ(registry.FindOp(Str("op", i)), op);
    });
    EXPECT_EQ(registry.snapshot().ListOps().size(), kOps);
  });
}

TEST(Stress, OverridesOfManyOperatorsAppearAtOneInstant) {
  static constexpr int kOps = 16;
  Repeat(kShare, [](int round) {
    Registry registry;
    const auto set_all = [&](int level) {
      Commit(registry, [&](Transaction& tx) {
        for (int i = 0; i < kOps; ++i) {
          tx.op(Str(i)).set_attr(kCost, level, level).set_attr(kLabel, Str(level), level);
        }
      });
    };
    set_all(1);
    const std::vector<const Op*> ops = registry.snapshot().ListOps();
    const OpMap<int>& costs = registry.GetAttr(kCost);
    const auto write = [&](int writer, Schedule& schedule) {
      for (int level = 2 + writer; level < 100; level += 2, schedule.Dawdle()) {
        set_all(level);
        // This would be the highest level, if the commit did not fail.
        Transaction doomed;
        doomed.op("0").set_attr(kCost, -1, 1000).set_attr(kCost, -1, 1000);
        EXPECT_THROW(registry.Commit(std::move(doomed)), Error);
      }
    };
    Race(round, 2, write, [&](Schedule& schedule) {
      const Snapshot snapshot = registry.snapshot();
      const int& first = snapshot.Get(ops[0], kCost);
      int latest = first;
      for (int i = 0; i < 4 * kOps; ++i) {
        const int cost = costs[ops[schedule.Below(kOps)]];
        ASSERT_GE(cost, latest) << "a live read went back in time";
        latest = cost;
      }
      ASSERT_GT(first, 0);
      ASSERT_EQ(snapshot.Get(ops[schedule.Below(kOps)], kLabel), Str(first));
    });
    EXPECT_EQ(costs[ops[0]], 99);
  });
}

TEST(Stress, ColumnsGrowUnderTheirReaders) {
  static constexpr int kKeys = 50;
  Repeat(kShare, [](int round) {
    Registry registry;
    std::vector<const OpMap<int>*> maps;
    Commit(registry, [](Transaction& tx) {
      for (int i = 0; i <= 256; ++i) tx.op(Str(i));
      for (int key = 0; key < kKeys; ++key) tx.op("0").set_attr(Str(key), key);
    });
    maps.reserve(kKeys);
    for (int key = 0; key < kKeys; ++key) maps.push_back(&registry.GetAttr<int>(Str(key)));
    const Op* op = registry.GetOp("0");
    std::atomic<int> growing = 0;
    const auto write = [&](int, Schedule&) {
      for (int key = 0; key < kKeys; ++key) {
        growing.store(key, std::memory_order_relaxed);
        for (const char* name : {"64", "128", "256"}) {
          Commit(registry, [&](Transaction& tx) { tx.op(name).set_attr(Str(key), 0); });
        }
      }
    };
    Race(round, 1, write, [&](Schedule&) {
      const int key = growing.load(std::memory_order_relaxed);
      for (int i = 0; i < 16; ++i) ASSERT_TRUE((*maps[key])[op] == key);
    });
  });
}

TEST(Stress, AllMembersOfAGroupAgree) {
  Repeat(kShare, [](int round) {
    Registry registry;
    const auto write = [&](int writer, Schedule& schedule) {
      for (int i = 1; i <= 40; ++i, schedule.Dawdle()) {
        Commit(registry, [&](Transaction& tx) {
          if (writer == 0) {
            tx.group("g").set_attr(kCost, i, i);
          } else {
            tx.op(Str(writer, "_", i)).include("g");
          }
        });
      }
    };
    Race(round, 3, write, [&](Schedule&) {
      const Snapshot snapshot = registry.snapshot();
      const std::vector<const Op*> ops = snapshot.ListOps();
      for (const Op* op : ops) ASSERT_EQ(snapshot.Find(op, kCost), snapshot.Find(ops[0], kCost));
    });
    EXPECT_EQ(registry.GetAttr(kCost)[registry.GetOp("2_40")], 40);
  });
}

TEST(Stress, RacingBlocksThatNestAndFailCommitOnce) {
  static constexpr int kBlocks = 12;
  Repeat(kShare, [](int round) {
    Registry registry;
    int successes[kBlocks] = {};  // Not atomic: one thread is inside a block at a time.
    const std::function<void(int, Schedule&)> run = [&](int block, Schedule& schedule) {
      registry.Once(Str(block), [&](Transaction& tx) {
        tx.op(Str(block)).set_attr(kCost, block);
        std::this_thread::yield();
        if (schedule.Below(2) == 0) run(schedule.Below(kBlocks), schedule);  // Perhaps a cycle.
        Require(schedule.Below(3) != 0, "bad luck");
        ++successes[block];
      });
      EXPECT_EQ(registry.GetAttr(kCost)[registry.GetOp(Str(block))], block);
      EXPECT_EQ(successes[block], 1);
    };
    const auto write = [&](int, Schedule& schedule) {
      for (int i = 0, first = schedule.Below(kBlocks); i < kBlocks;) {
        const std::string error = FailureOf([&] { run((first + i) % kBlocks, schedule); });
        i += error == "no error";
        EXPECT_TRUE(error == "no error" || error == "bad luck" || error.starts_with("once-only"));
      }
    };
    Race(round, 6, write, [&](Schedule& schedule) {
      const Op* op = registry.FindOp(Str(schedule.Below(kBlocks)));
      ASSERT_EQ(registry.GetAttr(kCost).contains(op), op != nullptr);
      std::this_thread::yield();
    });
    EXPECT_THAT(successes, testing::Each(1));
  });
}

TEST(Stress, APluginArrivesWholeWhicheverThreadOpensIt) {
  const TempFolder folder;
  Repeat(kShare, [&](int round) {
    // Each copy runs its initialisers anew, but is never unloaded, so there are only so many.
    const std::string path = folder.Copy(PluginPath("good"), Str(round % 50, ".so"));
    Registry registry;
    const auto write = [&](int, Schedule& schedule) {
      schedule.Dawdle();
      LoadPlugin(path, registry);
      EXPECT_NE(registry.FindOp("from_static"), nullptr);
    };
    Race(round, 4, write, [&](Schedule&) {
      const Op* op = registry.FindOp("from_entry");
      if (op == nullptr) return std::this_thread::yield();
      ASSERT_EQ(registry.GetAttr(kCost)[op], 3);
      ASSERT_EQ(registry.GetAttr(kLabel)[registry.GetOp("from_static")], "static");
    });
    EXPECT_EQ(registry.snapshot().version(), 1);
  });
}

// The sanitizers' allocators do not survive a fork, so the other threads allocate only while they
// hold the lock, and the writer takes the steps of a commit itself.
TEST(Stress, AChildForkedDuringAWriteCanReadAndWrite) {
  Registry registry;
  const auto add_pair = [](Transaction& tx, int number) {
    tx.op(Str("left", number)).set_attr(kCost, number);
    tx.op(Str("right", number)).set_attr(kCost, number);
  };
  std::atomic<bool> is_writing = false;
  const std::jthread writer([&](const std::stop_token& token) {
    Schedule schedule(0);
    for (int number = 0; !token.stop_requested(); ++number, usleep(100)) {
      const ProcessLock lock(LockId::kRegistryWriter);
      Transaction tx;
      add_pair(tx, number);
      internal::Commit commit(registry);
      commit.Stage(tx, std::nullopt);
      commit.LinkIn();
      is_writing = true;
      usleep(schedule.Below(1000));
      is_writing = false;
      commit.Reveal();
      commit.Settle();
    }
  });
  Repeat(kShare, [&](int) {
    while (!is_writing) std::this_thread::yield();
    const pid_t child = fork();
    if (child == 0) {
      alarm(60);
      const uint64_t version = registry.snapshot().version();
      registry.Once("child", [&](Transaction& tx) { add_pair(tx, -1); });
      _exit(registry.snapshot().ListOps().size() == 2 * (version + 1) ? 0 : 1);
    }
    int status = -1;
    ASSERT_EQ(waitpid(child, &status, 0), child);
    ASSERT_EQ(status, 0);
  });
}

}  // namespace
}  // namespace opreg::test
