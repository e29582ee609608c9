#include "base/cpu_count.h"

#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <charconv>
#include <cstdio>
#include <memory>
#include <string_view>

#include "base/integers.h"

namespace opreg {
namespace {

std::string ReadSmallFile(const std::string& path) {
  const std::unique_ptr<FILE, int (*)(FILE*)> file(std::fopen(path.c_str(), "re"), std::fclose);
  if (!file) return {};
  std::string text(8192, '\0');
  text.resize(std::fread(text.data(), 1, text.size(), file.get()));
  return text;
}

// 0 unless `text` starts with a number, as "max" does not.
int64_t LeadingNumber(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(" \t+"), text.size()));
  int64_t number = 0;
  std::from_chars(text.data(), text.data() + text.size(), number);
  return number;
}

std::optional<int> QuotaIn(const std::string& folder) {
  const std::string both = ReadSmallFile(folder + "/cpu.max");
  const bool unified = both.find(' ') != std::string::npos;
  const int64_t quota = LeadingNumber(unified ? both : ReadSmallFile(folder + "/cpu.cfs_quota_us"));
  if (quota <= 0) return std::nullopt;
  const int64_t period = LeadingNumber(unified ? both.substr(both.find(' '))
                                               : ReadSmallFile(folder + "/cpu.cfs_period_us"));
  if (period <= 0) return std::nullopt;
  return static_cast<int>(std::min<int64_t>(CeilDiv(quota, period), INT32_MAX));
}

}  // namespace

std::optional<int> CgroupCpuQuota(const std::string& root) {
  std::optional<int> tightest;
  const std::string memberships = ReadSmallFile(root + "/proc/self/cgroup");
  for (std::string_view rest = memberships; !rest.empty();) {
    const std::string_view line = rest.substr(0, rest.find('\n'));  // ID:CONTROLLERS:PATH
    rest.remove_prefix(std::min(line.size() + 1, rest.size()));
    const size_t first = line.find(':');
    const size_t second = line.find(':', first + 1);
    if (second == std::string_view::npos) continue;
    const std::string_view controllers = line.substr(first + 1, second - first - 1);
    if (!controllers.empty() && Str(",", controllers, ",").find(",cpu,") == std::string::npos) {
      continue;
    }
    // In a container the path may not exist, and the mount's root is then the group itself.
    // Version 1 always has "cpu", if only as a link to "cpu,cpuacct" or "cpuacct,cpu".
    const std::string mount = Str(root, "/sys/fs/cgroup", controllers.empty() ? "" : "/cpu");
    for (std::string_view path = line.substr(second + 1);; path = path.substr(0, path.rfind('/'))) {
      const std::optional<int> quota = QuotaIn(Str(mount, path));
      if (quota && (!tightest || *quota < *tightest)) tightest = quota;
      if (path.find('/') == std::string_view::npos) break;
    }
  }
  return tightest;
}

int UsableCpus() {
  // The main thread's mask stands for the process: the first caller may be pinned to one CPU.
  cpu_set_t mask[8];
  const int cpus = sched_getaffinity(getpid(), sizeof mask, mask) == 0
                       ? CPU_COUNT_S(sizeof mask, mask)
                       : static_cast<int>(sysconf(_SC_NPROCESSORS_ONLN));
  return std::max(1, std::min(cpus, CgroupCpuQuota().value_or(cpus)));
}

int64_t SecondLevelCacheBytes() {
  // Remembered, because asking runs CPUID, which a virtual machine makes very slow.
  static constinit std::atomic<int64_t> known = 0;
  if (known.load(std::memory_order_relaxed) == 0) {
    const int64_t reported = sysconf(_SC_LEVEL2_CACHE_SIZE);
    known.store(reported > 0 ? std::clamp<int64_t>(reported, 256 << 10, 2 << 20) : 512 << 10,
                std::memory_order_relaxed);
  }
  return known.load(std::memory_order_relaxed);
}

std::optional<int> ParseThreadCount(const char* text) {
  const int64_t count = text == nullptr ? 0 : LeadingNumber(text);
  if (count <= 0) return std::nullopt;
  return static_cast<int>(std::min<int64_t>(count, INT32_MAX));
}

}  // namespace opreg
