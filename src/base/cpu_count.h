#ifndef OPREG_BASE_CPU_COUNT_H_
#define OPREG_BASE_CPU_COUNT_H_

#include <cstdint>
#include <optional>
#include <string>

namespace opreg {

// What OPREG_NUM_CPUS says, which is read once. With it, tests split work as a larger machine does.
std::optional<int> ForcedCpus();

// The CPUs that this process may use: ForcedCpus, else its affinity mask, capped by its cgroup's
// quota.
int UsableCpus();

// Of one core; a common size if the system does not tell.
int64_t SecondLevelCacheBytes();

// The tightest CPU quota of this process's cgroup (version 1 or 2) and its ancestors, rounded up.
// `root` stands in for "/".
std::optional<int> CgroupCpuQuota(const std::string& root = "");

// A positive count at the start of `text`, which may be null. OMP_NUM_THREADS can be "4,2".
std::optional<int> ParseThreadCount(const char* text);

}  // namespace opreg

#endif  // OPREG_BASE_CPU_COUNT_H_
