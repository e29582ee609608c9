// Registers operators with an alias, a description and an attribute. Figures are per operator.
#include <benchmark/benchmark.h>
#include <malloc.h>

#include <climits>
#include <optional>

#include "registry/benchmarks.h"

namespace opreg::bench {
namespace {

double HeapBytes() {
  const struct mallinfo2 heap = mallinfo2();
  return static_cast<double>(heap.uordblks + heap.hblkhd);
}

void TimeWrites(benchmark::State& state, int count, int per_commit) {
  while (state.KeepRunningBatch(count)) {
    state.PauseTiming();
    malloc_trim(0);  // Every size then pays for fresh pages, as a new process does.
    std::optional<Registry> registry(std::in_place);
    const double before = HeapBytes();
    state.ResumeTiming();
    for (int first = 0; first < count; first += per_commit) {
      Transaction tx;
      for (int i = first; i < first + per_commit; ++i) {
        tx.op(OpName(i)).add_alias(Str("alias", i)).describe("Computes.").set_attr(kCost, i);
      }
      registry->Commit(std::move(tx));
    }
    state.PauseTiming();
    state.counters["bytes"] = (HeapBytes() - before) / count;
    registry.reset();
    state.ResumeTiming();
  }
}

}  // namespace

void AddWrites() {
  for (const int count : {1000, 10000, 100000}) {
    for (const int per_commit : {1, count}) {
      const std::string name = Str("register/", per_commit == 1 ? "singly/" : "at_once/", count);
      benchmark::RegisterBenchmark(name.c_str(), TimeWrites, count, per_commit)->Repetitions(5);
    }
  }
}

}  // namespace opreg::bench
