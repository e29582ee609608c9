#include "base/cpu_count.h"

#include <absl/cleanup/cleanup.h>
#include <absl/strings/match.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>
#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <utility>

#include "base/integers.h"

namespace opreg {
namespace {

std::string ReadSmallFile(const std::string& path) {
  std::FILE* file = std::fopen(path.c_str(), "re");
  if (file == nullptr) return {};
  const absl::Cleanup close = [file] { std::fclose(file); };
  std::string text(8192, '\0');
  text.resize(std::fread(text.data(), 1, text.size(), file));
  return text;
}

// 0 unless `text` is a number, as "max" is not.
int64_t NumberIn(absl::string_view text) {
  int64_t number = 0;
  return absl::SimpleAtoi(text, &number) ? number : 0;
}

std::optional<int> QuotaIn(const std::string& folder) {
  std::string text = ReadSmallFile(folder + "/cpu.max");
  if (text.empty()) {
    text = absl::StrCat(ReadSmallFile(folder + "/cpu.cfs_quota_us"), " ",
                        ReadSmallFile(folder + "/cpu.cfs_period_us"));
  }
  const std::pair<absl::string_view, absl::string_view> fields = absl::StrSplit(text, ' ');
  const int64_t quota = NumberIn(fields.first);
  const int64_t period = NumberIn(fields.second);
  if (quota <= 0 || period <= 0) return std::nullopt;
  return static_cast<int>(std::min<int64_t>(CeilDiv(quota, period), INT32_MAX));
}

}  // namespace

std::optional<int> CgroupCpuQuota(const std::string& root) {
  std::optional<int> tightest;
  const std::string memberships = ReadSmallFile(root + "/proc/self/cgroup");
  for (const absl::string_view line : absl::StrSplit(memberships, '\n')) {
    // ID:CONTROLLERS:PATH
    const std::vector<absl::string_view> fields = absl::StrSplit(line, absl::MaxSplits(':', 2));
    if (fields.size() < 3) continue;
    const bool is_unified = fields[1].empty();
    if (!is_unified && !absl::StrContains(absl::StrCat(",", fields[1], ","), ",cpu,")) continue;
    // In a container the path may not exist, and the mount's root is then the group itself.
    // Version 1 always has "cpu", if only as a link to "cpu,cpuacct" or "cpuacct,cpu".
    const std::string mount = absl::StrCat(root, "/sys/fs/cgroup", is_unified ? "" : "/cpu");
    for (absl::string_view path = fields[2];; path = path.substr(0, path.rfind('/'))) {
      const std::optional<int> quota = QuotaIn(absl::StrCat(mount, path));
      if (quota && (!tightest || *quota < *tightest)) tightest = quota;
      if (!absl::StrContains(path, '/')) break;
    }
  }
  return tightest;
}

std::optional<int> ForcedCpus() {
  static constinit std::atomic<int> known = -1;  // It orders nothing.
  if (known.load(std::memory_order_relaxed) < 0) {
    known.store(ParseThreadCount(std::getenv("OPREG_NUM_CPUS")).value_or(0),
                std::memory_order_relaxed);
  }
  const int cpus = known.load(std::memory_order_relaxed);
  return cpus > 0 ? std::optional(cpus) : std::nullopt;
}

int UsableCpus() {
  if (const std::optional<int> forced = ForcedCpus()) return *forced;
  // The main thread's mask stands for the process: the first caller may be pinned to one CPU.
  cpu_set_t mask[8];
  const int cpus = sched_getaffinity(getpid(), sizeof mask, mask) == 0
                       ? CPU_COUNT_S(sizeof mask, mask)
                       : static_cast<int>(sysconf(_SC_NPROCESSORS_ONLN));
  return std::max(1, std::min(cpus, CgroupCpuQuota().value_or(cpus)));
}

int64_t SecondLevelCacheBytes() {
  // Remembered, because asking runs CPUID, which a virtual machine makes very slow.
  static constinit std::atomic<int64_t> known = 0;  // It orders nothing.
  if (known.load(std::memory_order_relaxed) == 0) {
    const int64_t reported = sysconf(_SC_LEVEL2_CACHE_SIZE);
    known.store(reported > 0 ? std::clamp<int64_t>(reported, 256 << 10, 2 << 20) : 512 << 10,
                std::memory_order_relaxed);
  }
  return known.load(std::memory_order_relaxed);
}

std::optional<int> ParseThreadCount(const char* text) {
  if (text == nullptr) return std::nullopt;
  text += std::strspn(text, " \t+");
  const int64_t count = NumberIn({text, std::strspn(text, "0123456789")});
  if (count <= 0) return std::nullopt;
  return static_cast<int>(std::min<int64_t>(count, INT32_MAX));
}

}  // namespace opreg
