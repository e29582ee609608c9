// Every benchmark reads the same 1,000 operators in the same shuffled order.
#include <absl/container/flat_hash_map.h>
#include <benchmark/benchmark.h>
#include <dlfcn.h>
#include <tbb/concurrent_unordered_map.h>

#include <algorithm>
#include <atomic>
#include <ctime>
#include <numeric>
#include <random>
#include <shared_mutex>
#include <thread>

#include "opreg/c_registry_api.h"
#include "opreg/kernel.h"
#include "registry/benchmarks.h"
#include "registry/nnvm_like.h"

namespace opreg::bench {
namespace {

constexpr int kOps = 1000;
constexpr AttrKey<KernelDef> kKernel = KernelKey(DeviceType::kCpu);

// What a second thread does meanwhile. kUnrelated reads a registry of its own, which shows what
// the machine alone makes of a second busy core.
enum Company { kAlone, kUnrelated, kReader, kAdder, kOverrider };

template <typename Make>
auto Shuffled(const Make& make) {
  std::vector<int> order(kOps);
  std::iota(order.begin(), order.end(), 0);
  std::shuffle(order.begin(), order.end(), std::mt19937(1));
  std::vector<decltype(make(0))> items;
  items.reserve(kOps);
  for (const int index : order) items.push_back(make(index));
  return items;
}

// Each result must arrive in a register. benchmark::DoNotOptimize would settle for its address,
// and leave out the last load.
template <typename Item, typename Read>
[[gnu::noinline]] void ReadAll(const std::vector<Item>& items, Read read) {
  for (const Item& item : items) asm volatile("" : : "r"(read(item)) : "memory");
}

double Seconds(clockid_t clock) {
  timespec now{};
  clock_gettime(clock, &now);
  return static_cast<double>(now.tv_sec) + 1e-9 * static_cast<double>(now.tv_nsec);
}

// Times `pass`, which reads every operator, while another thread repeats `company`. The counter
// "overlap" is the least share of the time for which the two can have run together.
void Time(benchmark::State& state, FunctionRef<void()> pass,
          const std::function<void()>& company = nullptr) {
  const double start = Seconds(CLOCK_MONOTONIC);
  const double cpu_start = Seconds(CLOCK_PROCESS_CPUTIME_ID);
  std::jthread other;
  if (company) {
    other = std::jthread([&](const std::stop_token& token) {
      while (!token.stop_requested()) company();
    });
  }
  while (state.KeepRunningBatch(kOps)) pass();
  if (!company) return;
  other = {};
  state.counters["overlap"] =
      (Seconds(CLOCK_PROCESS_CPUTIME_ID) - cpu_start) / (Seconds(CLOCK_MONOTONIC) - start) - 1;
}

struct Ours {
  Ours() {
    Transaction tx;
    for (int i = 0; i < kOps; ++i) Define(tx, i, kDefaultLevel);
    registry.Commit(std::move(tx));
    ops = Shuffled([&](int i) { return registry.GetOp(OpName(i)); });
  }

  static void Define(Transaction& tx, int index, int level) {
    tx.op(OpName(index)).set_attr(kCost, index, level).set_attr(kKernel, {}, level);
  }

  void ReadNames() const {
    ReadAll(names, [&](const std::string& name) { return registry.GetOp(name); });
  }
  void ReadAttributes() const {
    ReadAll(ops, [&map = costs](const Op* op) { return map[op]; });
  }
  void ReadKernels() const {
    ReadAll(ops, [&map = kernels](const Op* op) { return map[op].may_be_rewritten; });
  }

  Registry registry;
  const OpMap<int>& costs = registry.GetAttr(kCost);
  const OpMap<KernelDef>& kernels = registry.GetAttr(kKernel);
  const std::vector<std::string> names = Shuffled(OpName);
  std::vector<const Op*> ops;
};

void TimeOurs(benchmark::State& state, void (Ours::*read)() const, Company company) {
  Ours ours;
  const Ours unrelated;
  alignas(64) int commits = 0;
  const auto commit = [&](int index, int level) {
    Transaction tx;
    Ours::Define(tx, index, level);
    ours.registry.Commit(std::move(tx));
    ++commits;
  };
  const std::function<void()> companies[] = {
      nullptr,
      [&] { (unrelated.*read)(); },
      [&] { (ours.*read)(); },
      [&] { commit(kOps + commits, kDefaultLevel); },
      [&] { commit(commits % kOps, kDefaultLevel + 1 + commits); },
  };
  Time(
      state, [&] { (ours.*read)(); }, companies[company]);
  if (commits > 0) state.counters["commits"] = {1.0 * commits, benchmark::Counter::kIsRate};
}

template <typename Map>
Map MapOfNames() {
  Map map;
  for (int i = 0; i < kOps; ++i) map[OpName(i)] = {};
  return map;
}

template <typename Map>
void TimeNames(benchmark::State& state) {
  const auto map = MapOfNames<Map>();
  const std::vector<std::string> names = Shuffled(OpName);
  Time(state,
       [&] { ReadAll(names, [&](const std::string& name) { return &map.find(name)->second; }); });
}

using FlatMap = absl::flat_hash_map<std::string, const Op*>;

void TimeLockedNames(benchmark::State& state) {
  const auto map = MapOfNames<FlatMap>();
  const std::vector<std::string> names = Shuffled(OpName);
  std::shared_mutex mutex;
  const auto pass = [&] {
    ReadAll(names, [&](const std::string& name) {
      const std::shared_lock lock(mutex);
      return map.find(name)->second;
    });
  };
  Time(state, pass, pass);
}

template <typename T, typename Use>
void TimeNnvmMap(benchmark::State& state, const Use& use) {
  nnvm_like::Names names;
  for (int i = 0; i < kOps; ++i) (names[OpName(i)] = std::make_unique<nnvm_like::Op>())->index = i;
  const nnvm_like::OpMap<T> map{{kOps, {T{}, kDefaultLevel}}};
  const auto ops = Shuffled([&](int i) { return names[OpName(i)].get(); });
  Time(state, [&] { ReadAll(ops, [&](const nnvm_like::Op* op) { return use(map[op]); }); });
}

void TimeVector(benchmark::State& state) {
  const std::vector<int> values(kOps);
  const std::vector<int> indices = Shuffled([](int i) { return i; });
  Time(state, [&] { ReadAll(indices, [&](int index) { return values[index]; }); });
}

}  // namespace

std::string OpName(int index) {
  constexpr const char* kFamilies[] = {"", "_", "_npi_", "_contrib_", "_backward_", "broadcast_"};
  constexpr const char* kStems[] = {"add", "softmax", "Convolution", "box_nms", "maximum_scalar"};
  return Str(kFamilies[index % 6], kStems[index % 5], index / 30);
}

void AddReads() {
  using benchmark::RegisterBenchmark;
  const std::pair<const char*, void (Ours::*)() const> reads[] = {
      {"name", &Ours::ReadNames},
      {"attribute", &Ours::ReadAttributes},
      {"kernel", &Ours::ReadKernels}};
  constexpr const char* kCompanies[] = {"", "+unrelated", "+reader", "+adder", "+overrider"};
  for (const auto& [what, read] : reads) {
    for (const Company company : {kAlone, kUnrelated, kReader, kAdder, kOverrider}) {
      RegisterBenchmark(Str(what, "/opreg", kCompanies[company]).c_str(), TimeOurs, read, company);
    }
  }
  RegisterBenchmark("name/nnvm", TimeNames<nnvm_like::Names>);
  RegisterBenchmark("name/tbb", TimeNames<tbb::concurrent_unordered_map<std::string, const Op*>>);
  RegisterBenchmark("name/absl", TimeNames<FlatMap>);
  RegisterBenchmark("name/absl_locked+reader", TimeLockedNames);
  RegisterBenchmark("attribute/vector", TimeVector);
  RegisterBenchmark("attribute/nnvm", [](benchmark::State& state) {
    TimeNnvmMap<int>(state, [](int cost) { return cost; });
  });
  RegisterBenchmark("kernel/nnvm", [](benchmark::State& state) {
    TimeNnvmMap<KernelDef>(state, [](const KernelDef& kernel) { return kernel.may_be_rewritten; });
  });
}

// Both libraries get MXNet's names.
void AddCLookups(const std::string& libmxnet) {
  void* mxnet = dlopen(libmxnet.c_str(), RTLD_LAZY | RTLD_LOCAL | RTLD_DEEPBIND);
  if (mxnet == nullptr) Fail(dlerror());
  const auto list = reinterpret_cast<decltype(&NNListAllOpNames)>(dlsym(mxnet, "NNListAllOpNames"));
  const auto theirs = reinterpret_cast<decltype(&NNGetOpHandle)>(dlsym(mxnet, "NNGetOpHandle"));
  nn_uint count = 0;
  const char** known = nullptr;
  Require(list != nullptr && theirs != nullptr && list(&count, &known) == 0 && count > 0, libmxnet,
          " does not list its operators as MXNet does");
  Transaction tx;
  for (nn_uint i = 0; i < count; ++i) tx.op(known[i]);
  Registry::Global().Commit(std::move(tx));

  const auto names = Shuffled([&](int i) { return std::string(known[i * count / kOps]); });
  const auto time = [names](benchmark::State& state, decltype(&NNGetOpHandle) get) {
    Time(state, [&] {
      ReadAll(names, [&](const std::string& name) {
        OpHandle op = nullptr;
        Require(get(name.c_str(), &op) == 0, "NNGetOpHandle failed");
        return op;
      });
    });
  };
  benchmark::RegisterBenchmark("NNGetOpHandle/opreg", time, NNGetOpHandle);
  benchmark::RegisterBenchmark("NNGetOpHandle/mxnet", time, theirs);
}

}  // namespace opreg::bench
