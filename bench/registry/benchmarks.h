#ifndef OPREG_BENCH_REGISTRY_BENCHMARKS_H_
#define OPREG_BENCH_REGISTRY_BENCHMARKS_H_

#include <string>
#include <vector>

#include "opreg/registry.h"

namespace opreg::bench {

inline constexpr AttrKey<int> kCost{"cost"};

// Distinct names in the style of MXNet's, and about as long.
std::string OpName(int index);

// These add benchmarks. The second compares NNGetOpHandle with that of the given libmxnet.so.
void AddReads();
void AddCLookups(const std::string& libmxnet);
void AddWrites();

}  // namespace opreg::bench

#endif  // OPREG_BENCH_REGISTRY_BENCHMARKS_H_
