// Measures the registry against its peers, and prints each ratio beside its target.
//
//   registry_bench [--benchmark_...] [PATH/TO/libmxnet.so]
#include <benchmark/benchmark.h>

#include <algorithm>
#include <cstdio>
#include <map>
#include <string>
#include <vector>

#include "registry/benchmarks.h"

namespace opreg::bench {
namespace {

// A repetition with less says nothing about contention, and is dropped.
constexpr double kLeastOverlap = 0.8;

class Report final : public benchmark::BenchmarkReporter {
 public:
  bool ReportContext(const Context& context) override {
    PrintBasicContext(&GetOutputStream(), context);
    return true;
  }

  void ReportRuns(const std::vector<Run>& runs) override {
    for (const Run& run : runs) {
      if (run.run_type != Run::RT_Iteration) continue;
      const auto overlap = run.counters.find("overlap");
      if (overlap != run.counters.end() && overlap->second < kLeastOverlap) continue;
      Result& result = results_[run.run_name.function_name];
      const double time = run.GetAdjustedCPUTime();
      result.times.insert(std::upper_bound(result.times.begin(), result.times.end(), time), time);
      result.counters = run.counters;
    }
  }

  void Finalize() override {
    GetOutputStream().flush();
    PrintTimes();
    std::printf("\n%-56s %7s %7s  target\n", "ratio of times", "median", "fastest");
    Compare("name/opreg", "name/absl", 1.1);
    Compare("NNGetOpHandle/opreg", "NNGetOpHandle/mxnet", 1.0 / 3);
    for (const std::string what : {"attribute", "kernel"}) {
      Compare(what + "/opreg", what + "/nnvm", 1);
      Compare(what + "/opreg", "attribute/vector", 3, "or ");
    }
    for (const std::string ours : {"name/opreg", "attribute/opreg", "kernel/opreg"}) {
      for (const char* company : {"+reader", "+adder", "+overrider"}) {
        Compare(ours + company, ours, 1.25);
      }
      Compare(ours + "+unrelated", ours, 0);
    }
    for (const std::string how : {"register/singly/", "register/at_once/"}) {
      for (const char* count : {"10000", "100000"}) Compare(how + count, how + "1000", 0);
    }
  }

 private:
  struct Result {
    double median() const { return times[times.size() / 2]; }

    std::vector<double> times;  // Sorted.
    benchmark::UserCounters counters;
  };

  void PrintTimes() const {
    std::printf("\n%-32s %8s %8s %8s %5s\n", "CPU ns per operator", "median", "fastest", "slowest",
                "runs");
    for (const auto& [name, result] : results_) {
      std::printf("%-32s %8.2f %8.2f %8.2f %5zu", name.c_str(), result.median(),
                  result.times.front(), result.times.back(), result.times.size());
      for (const auto& [key, counter] : result.counters) {
        if (key == "bytes") std::printf("  %.0f bytes", counter.value);
        if (key == "commits") std::printf("  %.0f commits/s", counter.value);
      }
      std::printf("\n");
    }
  }

  // A target of 0 means none.
  void Compare(const std::string& ours, const std::string& peer, double target,
               const char* prefix = "") const {
    std::printf("%-56s", Str(prefix, ours, " : ", peer).c_str());
    if (!results_.contains(ours) || !results_.contains(peer)) {
      std::printf(" not measured\n");
      return;
    }
    const Result& a = results_.at(ours);
    const Result& b = results_.at(peer);
    const double ratio = a.median() / b.median();
    std::printf(" %7.2f %7.2f", ratio, a.times.front() / b.times.front());
    if (target > 0) std::printf("  <= %.2f  %s", target, ratio <= target ? "met" : "MISSED");
    std::printf("\n");
  }

  std::map<std::string, Result> results_;
};

}  // namespace
}  // namespace opreg::bench

int main(int argc, char** argv) try {
  // Many short runs in random order spread the machine's moods over all peers. Later flags win.
  std::string defaults[] = {"--benchmark_repetitions=15", "--benchmark_min_time=0.02",
                            "--benchmark_enable_random_interleaving=true"};
  std::vector<char*> arguments = {argv[0]};
  for (std::string& flag : defaults) arguments.push_back(flag.data());
  arguments.insert(arguments.end(), argv + 1, argv + argc);
  int count = static_cast<int>(arguments.size());
  benchmark::Initialize(&count, arguments.data());
  opreg::Require(count <= 2, "usage: registry_bench [--benchmark_...] [PATH/TO/libmxnet.so]");

  opreg::bench::AddReads();
  opreg::bench::AddWrites();
  if (count == 2) opreg::bench::AddCLookups(arguments[1]);
  opreg::bench::Report report;
  benchmark::RunSpecifiedBenchmarks(&report);
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
