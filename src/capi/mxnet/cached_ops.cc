// MX*CachedOp*.
#include "base/text.h"
#include "capi/mxnet/monitor.h"
#include "capi/mxnet/symbols.h"
#include "frontend/imperative.h"
#include "graph/attr_text.h"

namespace opreg::capi {
namespace {

struct MonitoredOp {
  std::shared_ptr<const frontend::CachedOp> op;
  std::shared_ptr<const frontend::Monitor> monitor = nullptr;
};

struct CachedOpObject final : Shared<MonitoredOp> {
  static constexpr const char* kNoun = "a cached operator";
  using Shared::Shared;
};

std::vector<bool> ReadWeights(const Graph& graph, const AttrDict& flags) {
  const auto flag = flags.find("param_indices");
  if (flag == flags.end()) return frontend::GuessWeights(graph);
  const auto indices = ParseIntegers(flag->second);
  Require(indices.has_value(), "param_indices is ", Quoted(flag->second),
          ", which is no list of integers");
  std::vector<bool> is_weight(graph.variables.size());
  for (const int64_t index : *indices) {
    Require(index >= 0 && index < std::ssize(is_weight), "param_indices has ", index,
            ", but the symbol has ", is_weight.size(), " inputs");
    is_weight[index] = true;
  }
  return is_weight;
}

}  // namespace
}  // namespace opreg::capi

using namespace opreg;
using namespace opreg::capi;

int MXCreateCachedOp(SymbolHandle symbol, CachedOpHandle* out) {
  return MXCreateCachedOpEx(symbol, 0, nullptr, nullptr, out);
}

int MXCreateCachedOpEx(SymbolHandle symbol, int num_flags, const char** keys, const char** vals,
                       CachedOpHandle* out) {
  return CallFromMxnet([&] {
    NotNull(out, "out");
    const Graph graph = ReadSymbolGraph(symbol).graph;
    *out = NewHandle<CachedOpObject>({std::make_shared<frontend::CachedOp>(
        graph, ReadWeights(graph, ReadDict(keys, vals, num_flags)))});
  });
}

int MXCreateCachedOpEX(SymbolHandle symbol, int num_flags, const char** keys, const char** vals,
                       CachedOpHandle* out, bool /*thread_safe*/) {
  return MXCreateCachedOpEx(symbol, num_flags, keys, vals, out);
}

int MXFreeCachedOp(CachedOpHandle handle) {
  return CallFromMxnet([&] { FreeHandle<CachedOpObject>(handle); });
}

int MXInvokeCachedOp(CachedOpHandle handle, int num_inputs, NDArrayHandle* inputs, int* num_outputs,
                     NDArrayHandle** outputs) {
  return MXInvokeCachedOpEx(handle, num_inputs, inputs, num_outputs, outputs, nullptr);
}

int MXInvokeCachedOpEx(CachedOpHandle handle, int num_inputs, NDArrayHandle* inputs,
                       int* num_outputs, NDArrayHandle** outputs, const int** out_stypes) {
  return CallFromMxnet([&] {
    const auto [op, monitor] = Read<CachedOpObject>(handle);
    const std::vector<NDArray> arrays = ReadArrays(inputs, num_inputs, "inputs");
    const OutputArguments outs = {num_outputs, outputs, out_stypes};
    const std::vector<NDArray> given = outs.Read();
    std::vector<NDArray> results =
        op->Run(arrays, frontend::ContextOf(arrays), CurrentMode(), monitor.get());
    Deliver(results, given);
    outs.Write(results);
  });
}

int MXCachedOpRegisterOpHook(CachedOpHandle handle, CachedOpMonitorCallback callback,
                             bool monitor_all) {
  using frontend::Observation;
  const auto notify = [callback](const Observation& seen, void* array) {
    callback(seen.name.c_str(), seen.op.c_str(), array);
  };
  return CallFromMxnet([&] {
    const Observation::Kind first = monitor_all ? Observation::kInput : Observation::kOutput;
    Replace<CachedOpObject>(handle, {Read<CachedOpObject>(handle).op,
                                     callback != nullptr ? MakeMonitor(first, notify) : nullptr});
  });
}
