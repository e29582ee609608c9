#include "base/threads.h"

#include <gtest/gtest.h>

#include <atomic>
#include <filesystem>
#include <fstream>
#include <map>

#include "base/cpu_count.h"
#include "opreg/error.h"

namespace opreg {
namespace {

constexpr int64_t kCostly = 1'000'000;

// The quota that is read from a file system with only these files.
std::optional<int> QuotaOf(const std::map<std::string, std::string>& files) {
  std::string root = testing::TempDir() + "cgroupXXXXXX";
  EXPECT_NE(mkdtemp(root.data()), nullptr);
  for (const auto& [name, text] : files) {
    const std::filesystem::path top = root;
    const auto path = name == "self" ? top / "proc/self/cgroup" : top / "sys/fs/cgroup" / name;
    create_directories(path.parent_path());
    std::ofstream(path) << text;
  }
  const std::optional<int> quota = CgroupCpuQuota(root);
  std::filesystem::remove_all(root);
  return quota;
}

TEST(CgroupQuota, IsRoundedUpToWholeCpus) {
  EXPECT_EQ(QuotaOf({{"self", "0::/\n"}, {"cpu.max", "250000 100000\n"}}), 3);
  EXPECT_EQ(QuotaOf({{"self", "0::/\n"}, {"cpu.max", "1000 100000\n"}}), 1);
}

TEST(CgroupQuota, IsTheTightestOfAllAncestors) {
  EXPECT_EQ(QuotaOf({{"self", "0::/pod/a:b/app\n"},
                     {"pod/cpu.max", "400000 100000\n"},
                     {"pod/a:b/cpu.max", "100000 50000\n"},
                     {"pod/a:b/app/cpu.max", "max 100000\n"}}),
            2);
}

TEST(CgroupQuota, OfVersionOneIsFoundAtTheRootOfAContainersMount) {
  EXPECT_EQ(QuotaOf({{"self", "5:cpuset:/other\n4:cpuacct,cpu:/docker/1f2e\n0::/\n"},
                     {"cpu/other/cpu.cfs_quota_us", "100000\n"},
                     {"cpu/other/cpu.cfs_period_us", "100000\n"},
                     {"cpu/cpu.cfs_quota_us", "400000\n"},
                     {"cpu/cpu.cfs_period_us", "100000\n"}}),
            4);
}

TEST(CgroupQuota, IsAbsentIfUnlimitedOrUnreadable) {
  EXPECT_EQ(QuotaOf({}), std::nullopt);
  EXPECT_EQ(QuotaOf({{"self", "1:cpu:/\n"}, {"cpu/cpu.cfs_quota_us", "-1\n"}}), std::nullopt);
  EXPECT_EQ(QuotaOf({{"self", "nonsense\n0::/"}, {"cpu.max", "5 0"}}), std::nullopt);
}

TEST(ThreadCount, IsALeadingPositiveNumber) {
  EXPECT_EQ(ParseThreadCount(" 4,2"), 4);
  EXPECT_EQ(ParseThreadCount("99999999999"), INT32_MAX);
  for (const char* text : {"", "0", "-3", "many", static_cast<const char*>(nullptr)}) {
    EXPECT_EQ(ParseThreadCount(text), std::nullopt);
  }
}

TEST(ThreadLimit, NeverExceedsTheUsableCpus) {
  SetThreadLimit(INT32_MAX);
  EXPECT_LE(ThreadLimit(), UsableCpus());
  SetThreadLimit(1);
  EXPECT_EQ(ThreadLimit(), 1);
  SetThreadLimit(0);
}

TEST(ParallelFor, VisitsEachItemOnceAndNeverSharesALane) {
  constexpr int kLanes = 3;
  for (const int64_t count : {0, 1, 2, 7, 1000}) {
    std::vector<int> visits(count);
    std::atomic<bool> is_taken[kLanes] = {};
    ParallelFor(count, kCostly, kLanes, [&](int64_t begin, int64_t end, int lane) {
      ASSERT_LT(lane, kLanes);
      EXPECT_FALSE(is_taken[lane].exchange(true));
      for (int64_t i = begin; i < end; ++i) ++visits[i];
      is_taken[lane] = false;
    });
    EXPECT_EQ(visits, std::vector(count, 1));
  }
}

TEST(ParallelFor, PassesOnAnException) {
  const auto fail_last = [](int64_t, int64_t end, int) { Require(end < 100, "the last"); };
  EXPECT_THROW(ParallelFor(100, kCostly, 4, fail_last), Error);
}

TEST(ParallelFor, StaysOnItsThreadWhenCallersFillTheCores) {
  const std::vector<ScopedCaller> callers(ThreadLimit());
  int ranges = 0;
  ParallelFor(100, kCostly, 4, [&](int64_t, int64_t, int) { ++ranges; });
  EXPECT_EQ(ranges, 1);
}

}  // namespace
}  // namespace opreg
