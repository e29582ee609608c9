// Two ratios that no test asserts, since they are times: how loading grows with the number of
// nodes, and what subnormal weights cost. Times are the CPU's, so other processes matter little.
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <ctime>
#include <string>
#include <vector>

#include "opreg/c_predict_api.h"
#include "opreg/error.h"

namespace {

using opreg::Str;

void Check(int status) {
  if (status == 0) return;
  std::fprintf(stderr, "%.300s\n", MXGetLastError());
  std::exit(1);
}

double Milliseconds() { return 1e3 * static_cast<double>(std::clock()) / CLOCKS_PER_SEC; }

// Node 0 is the input, "data". The last node is the output.
class Symbol {
 public:
  Symbol() { Add("null", {}); }

  int size() const { return size_; }
  int Add(const char* op, const std::vector<int>& inputs, const std::string& attrs = "") {
    nodes_ +=
        Str(size_ == 0 ? "" : ",", R"({"op":")", op, R"(","name":")",
            size_ == 0 ? "data" : Str("n", size_), R"(","attrs":{)", attrs, R"(},"inputs":[)");
    for (const int& input : inputs)
      nodes_ += Str(&input == inputs.data() ? "[" : ",[", input, ",0]");
    nodes_ += "]}";
    return size_++;
  }
  int Concat(const std::vector<int>& inputs) {
    return Add("Concat", inputs, Str(R"("num_args":")", inputs.size(), "\""));
  }

  void* Create(const std::vector<uint32_t>& shape) const {
    const std::string json = Str(R"({"nodes":[)", nodes_, R"(],"heads":[[)", size_ - 1, ",0]]}");
    const uint64_t no_parameters[] = {0x112, 0, 0, 0};
    const char* key = "data";
    const uint32_t bounds[] = {0, static_cast<uint32_t>(shape.size())};
    void* handle = nullptr;
    Check(MXPredCreate(json.c_str(), no_parameters, sizeof no_parameters, 1, 0, 1, &key, bounds,
                       shape.data(), &handle));
    return handle;
  }

 private:
  std::string nodes_;
  int size_ = 0;
};

void Chain(Symbol& symbol, int nodes) {
  while (symbol.size() < nodes) symbol.Add("sin", {symbol.size() - 1});
}

void Convolutions(Symbol& symbol, int nodes) {
  for (int x = 0; symbol.size() < nodes;) {
    const int y = symbol.Add("Convolution", {x, symbol.Add("null", {})},
                             R"-("kernel":"(1,1)","num_filter":"4","no_bias":"1")-");
    x = symbol.Add("relu", {symbol.Add("elemwise_add", {x, y})});
  }
}

void WideNode(Symbol& symbol, int nodes) {
  std::vector<int> branches;
  while (symbol.size() < nodes) branches.push_back(symbol.Add("sin", {0}));
  symbol.Concat(branches);
}

// Only the end of the chain says what its shape is, and one node reads every link.
void Backwards(Symbol& symbol, int nodes) {
  std::vector<int> chain = {symbol.Add("null", {})};
  while (symbol.size() < nodes) chain.push_back(symbol.Add("sin", {chain.back()}));
  chain.push_back(symbol.Add("elemwise_add", {chain.back(), 0}));
  symbol.Concat(chain);
}

struct Cost {
  double milliseconds;
  double peak_mib;
};

// Of a process that only loads the model.
Cost CostOfLoading(void (*build)(Symbol&, int), int nodes) {
  std::fflush(stdout);
  if (fork() == 0) {
    Symbol symbol;
    build(symbol, nodes);
    symbol.Create({1, 4, 2, 2});
    _exit(0);
  }
  int status = 0;
  rusage usage{};
  if (wait3(&status, 0, &usage) < 0 || status != 0) std::exit(1);
  const auto ms = [](timeval time) { return 1e3 * time.tv_sec + 1e-3 * time.tv_usec; };
  return {ms(usage.ru_utime) + ms(usage.ru_stime), static_cast<double>(usage.ru_maxrss) / 1024};
}

void ReportLoading(const char* name, void (*build)(Symbol&, int)) {
  const Cost empty = CostOfLoading(Chain, 2);
  const auto net_cost = [&](int nodes) {
    const Cost cost = CostOfLoading(build, nodes);
    return Cost{cost.milliseconds - empty.milliseconds, cost.peak_mib - empty.peak_mib};
  };
  const Cost small = net_cost(6'000);
  const Cost large = net_cost(60'000);
  std::printf("| %s | %.0f ms, %.0f MiB | %.0f ms, %.0f MiB | %.1f, %.1f |\n", name,
              small.milliseconds, small.peak_mib, large.milliseconds, large.peak_mib,
              large.milliseconds / small.milliseconds, large.peak_mib / small.peak_mib);
}

void ReportSubnormals() {
  Symbol symbol;
  symbol.Add("Convolution", {0, symbol.Add("null", {})},
             R"-("kernel":"(3,3)","num_filter":"64","no_bias":"1")-");
  const std::vector<float> image(64 * 56 * 56, 0.5F);
  const auto create = [&](float weight) {
    void* handle = symbol.Create({1, 64, 56, 56});
    const std::vector<float> weights(64 * 64 * 9, weight);
    Check(MXPredSetInput(handle, "n1", weights.data(), weights.size()));
    Check(MXPredSetInput(handle, "data", image.data(), image.size()));
    return handle;
  };
  void* const handles[] = {create(0.01F), create(1e-40F)};
  double best[] = {1e9, 1e9};
  for (int round = 0; round < 400; ++round) {
    const double start = Milliseconds();
    Check(MXPredForward(handles[round % 2]));
    best[round % 2] = std::min(best[round % 2], Milliseconds() - start);
  }
  std::printf("\nA convolution takes %.3f ms, and %.3f ms with weights of 1e-40: %.2f times.\n",
              best[0], best[1], best[1] / best[0]);
}

}  // namespace

int main() {
  Check(MXSetNumOMPThreads(1));
  std::puts("| Graph | 6,000 nodes | 60,000 nodes | Ratios |\n|---|---|---|---|");
  ReportLoading("A chain", Chain);
  ReportLoading("Residual convolutions", Convolutions);
  ReportLoading("One node that reads all others", WideNode);
  ReportLoading("The same, with shapes flowing backwards", Backwards);
  ReportSubnormals();
}
