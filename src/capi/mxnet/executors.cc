// MXExecutor*.
#include <map>

#include "capi/mxnet/monitor.h"
#include "capi/mxnet/symbols.h"
#include "frontend/executor.h"

namespace opreg::capi {
namespace {

using frontend::Executor;

struct ExecutorObject final : Shared<std::shared_ptr<Executor>> {
  static constexpr const char* kNoun = "an executor";
  using Shared::Shared;
};

// Where a function that makes arrays returns them, and their executor.
struct BoundArguments {
  void Write(std::shared_ptr<Executor> executor, Reply& reply) const {
    const Executor::Arrays arguments = executor->inputs(SymbolGraph::kArguments);
    const Executor::Arrays states = executor->inputs(SymbolGraph::kAuxiliaryStates);
    *NotNull(num_args, "num_args") = arguments.size();
    *NotNull(num_aux, "num_aux") = states.size();
    *NotNull(arg_grads, "arg_grads") = reply.List(std::vector<void*>(arguments.size()));
    Require(args != nullptr && aux != nullptr && out != nullptr, "'args', 'aux' or 'out' is NULL");
    *args = reply.Arrays(arguments);
    *aux = reply.Arrays(states);
    *out = NewHandle<ExecutorObject>(std::move(executor));
  }

  uint32_t* num_args;
  NDArrayHandle** args;
  NDArrayHandle** arg_grads;
  uint32_t* num_aux;
  NDArrayHandle** aux;
  ExecutorHandle* out;
};

// Arrays that executors reuse, by name. A negative count means that there is no such pool.
struct BufferArguments {
  using Buffers = std::map<std::string, NDArray>;

  std::optional<Buffers> Read() const {
    if (*NotNull(count, "num_buffers") < 0) return std::nullopt;
    const std::vector<NDArray> arrays = ReadArrays(handles, *count, "buffers");
    const Names keys = ReadNames(names, *count, "buffer_names");
    Buffers buffers;
    for (size_t i = 0; i < keys.size(); ++i) buffers[keys[i]] = arrays[i];
    return buffers;
  }

  void Write(const Buffers& buffers, Reply& reply) const {
    Names keys;
    std::vector<NDArray> arrays;
    for (const auto& [key, array] : buffers) {
      keys.push_back(key);
      arrays.push_back(array);
    }
    *count = static_cast<int>(keys.size());
    *NotNull(new_names, "new_buffer_names") = reply.Texts(std::move(keys));
    NotNull(new_handles, "new_buffers");
    *new_handles = reply.Arrays(arrays);
  }

  int* count;
  const char** names;
  NDArrayHandle* handles;
  const char*** new_names;
  NDArrayHandle** new_handles;
};

std::map<std::string, Context> ReadGroups(uint32_t count, const char** keys, const int* dev_types,
                                          const int* dev_ids) {
  const Names names = ReadNames(keys, count, "map_keys");
  std::map<std::string, Context> groups;
  for (size_t i = 0; i < names.size(); ++i) {
    groups[names[i]] = Context::FromCodes(NotNull(dev_types, "map_dev_types")[i],
                                          NotNull(dev_ids, "map_dev_ids")[i]);
  }
  return groups;
}

void AppendDTypes(std::vector<Value>& known, uint32_t count, const char** keys, const int* codes) {
  const Names names = ReadNames(keys, count, "dtype_names");
  for (size_t i = 0; i < names.size(); ++i) {
    known.push_back({.dtype = ReadDType(NotNull(codes, "dtypes")[i]), .name = names[i]});
  }
}

void SimpleBind(SymbolHandle symbol, Context context, Executor::Request request,
                ExecutorHandle shared_exec, const BufferArguments& pool,
                const BoundArguments& bound) {
  const auto donor = shared_exec != nullptr ? Read<ExecutorObject>(shared_exec) : nullptr;
  std::optional<BufferArguments::Buffers> buffers = pool.Read();
  request.donor = donor.get();
  request.buffers = buffers ? &*buffers : nullptr;
  std::shared_ptr<Executor> executor =
      Executor::SimpleBind(ReadSymbolHandle(symbol), context, CurrentMode().numpy_shapes, request);
  Reply reply;
  if (buffers) pool.Write(*buffers, reply);
  bound.Write(std::move(executor), reply);
}

}  // namespace
}  // namespace opreg::capi

using namespace opreg;
using namespace opreg::capi;

int MXExecutorBind(SymbolHandle symbol, int dev_type, int dev_id, uint32_t num_args,
                   NDArrayHandle* args, NDArrayHandle* /*arg_grads*/, uint32_t* /*grad_reqs*/,
                   uint32_t num_aux, NDArrayHandle* aux, ExecutorHandle* out) {
  return CallFromMxnet([&] {
    NotNull(out, "out");
    *out = NewHandle<ExecutorObject>(Executor::Bind(
        ReadSymbolHandle(symbol), Context::FromCodes(dev_type, dev_id), CurrentMode().numpy_shapes,
        ReadArrays(args, num_args, "args"), ReadArrays(aux, num_aux, "aux")));
  });
}

int MXExecutorBindX(SymbolHandle symbol, int dev_type, int dev_id, uint32_t /*num_map_keys*/,
                    const char** /*map_keys*/, const int* /*map_dev_types*/,
                    const int* /*map_dev_ids*/, uint32_t num_args, NDArrayHandle* args,
                    NDArrayHandle* arg_grads, uint32_t* grad_reqs, uint32_t num_aux,
                    NDArrayHandle* aux, ExecutorHandle* out) {
  return MXExecutorBind(symbol, dev_type, dev_id, num_args, args, arg_grads, grad_reqs, num_aux,
                        aux, out);
}

int MXExecutorBindEX(SymbolHandle symbol, int dev_type, int dev_id, uint32_t /*num_map_keys*/,
                     const char** /*map_keys*/, const int* /*map_dev_types*/,
                     const int* /*map_dev_ids*/, uint32_t num_args, NDArrayHandle* args,
                     NDArrayHandle* arg_grads, uint32_t* grad_reqs, uint32_t num_aux,
                     NDArrayHandle* aux, ExecutorHandle /*shared_exec*/, ExecutorHandle* out) {
  return MXExecutorBind(symbol, dev_type, dev_id, num_args, args, arg_grads, grad_reqs, num_aux,
                        aux, out);
}

// NOLINTBEGIN(bugprone-macro-parentheses): the argument is a type.
#define OPREG_DEFINE_SIMPLE_BIND(function, Extent)                                                 \
  int function(                                                                                    \
      SymbolHandle symbol, int dev_type, int dev_id, uint32_t num_map_keys, const char** map_keys, \
      const int* map_dev_types, const int* map_dev_ids, uint32_t /*num_grad_reqs*/,                \
      const char** /*grad_req_names*/, const char** /*grad_reqs*/, uint32_t num_shapes,            \
      const char** shape_names, const Extent* shape_data, const uint32_t* shape_idx,               \
      uint32_t num_dtypes, const char** dtype_names, const int* dtypes, uint32_t /*num_stypes*/,   \
      const char** /*stype_names*/, const int* /*stypes*/, uint32_t num_shared_args,               \
      const char** shared_arg_names, int* num_buffers, const char** buffer_names,                  \
      NDArrayHandle* buffers, const char*** new_buffer_names, NDArrayHandle** new_buffers,         \
      uint32_t* num_args, NDArrayHandle** args, NDArrayHandle** arg_grads, uint32_t* num_aux,      \
      NDArrayHandle** aux, ExecutorHandle shared_exec, ExecutorHandle* out) {                      \
    return CallFromMxnet([&] {                                                                     \
      Executor::Request request = {                                                                \
          ReadPartialShapes(num_shapes, shape_names, shape_idx, shape_data),                       \
          ReadGroups(num_map_keys, map_keys, map_dev_types, map_dev_ids),                          \
          ReadNames(shared_arg_names, num_shared_args, "shared_arg_names")};                       \
      AppendDTypes(request.known, num_dtypes, dtype_names, dtypes);                                \
      SimpleBind(symbol, Context::FromCodes(dev_type, dev_id), std::move(request), shared_exec,    \
                 {num_buffers, buffer_names, buffers, new_buffer_names, new_buffers},              \
                 {num_args, args, arg_grads, num_aux, aux, out});                                  \
    });                                                                                            \
  }
// NOLINTEND(bugprone-macro-parentheses)
OPREG_DEFINE_SIMPLE_BIND(MXExecutorSimpleBindEx, int)
OPREG_DEFINE_SIMPLE_BIND(MXExecutorSimpleBindEx64, int64_t)

int MXExecutorReshapeEx(int partial_shaping, int allow_up_sizing, int /*dev_type*/, int /*dev_id*/,
                        uint32_t /*num_map_keys*/, const char** /*map_keys*/,
                        const int* /*map_dev_types*/, const int* /*map_dev_ids*/,
                        uint32_t num_shapes, const char** shape_names, const int* shape_data,
                        const uint32_t* shape_idx, uint32_t* num_args, NDArrayHandle** args,
                        NDArrayHandle** arg_grads, uint32_t* num_aux, NDArrayHandle** aux,
                        ExecutorHandle shared_exec, ExecutorHandle* out) {
  return CallFromMxnet([&] {
    std::shared_ptr<Executor> reshaped =
        Read<ExecutorObject>(shared_exec)
            ->Reshape(ReadPartialShapes(num_shapes, shape_names, shape_idx, shape_data),
                      partial_shaping != 0, allow_up_sizing != 0);
    Reply reply;
    BoundArguments{num_args, args, arg_grads, num_aux, aux, out}.Write(std::move(reshaped), reply);
  });
}

int MXExecutorFree(ExecutorHandle handle) {
  return CallFromMxnet([&] { FreeHandle<ExecutorObject>(handle); });
}

int MXExecutorForward(ExecutorHandle handle, int is_train) {
  return CallFromMxnet([&] { Read<ExecutorObject>(handle)->Forward(is_train != 0); });
}

int MXExecutorOutputs(ExecutorHandle handle, uint32_t* out_size, NDArrayHandle** out) {
  return CallFromMxnet([&] {
    const Executor::Arrays outputs = Read<ExecutorObject>(handle)->outputs();
    *NotNull(out_size, "out_size") = outputs.size();
    NotNull(out, "out");
    *out = Reply().Arrays(outputs);
  });
}

int MXExecutorPrint(ExecutorHandle handle, const char** out_str) {
  return CallFromMxnet([&] {
    // Module parses the last two lines. Working memory is taken only by a pass.
    *NotNull(out_str, "out_str") =
        Reply().Text(Print(Read<ExecutorObject>(handle)->symbol()) +
                     "Total 0 MB allocated\nTotal 0 TempSpace resource requested\n");
  });
}

int MXExecutorGetOptimizedSymbol(ExecutorHandle handle, SymbolHandle* out) {
  return CallFromMxnet([&] {
    NotNull(out, "out");
    *out = NewHandle<SymbolObject>(Read<ExecutorObject>(handle)->symbol());
  });
}

int MXExecutorSetMonitorCallback(ExecutorHandle handle, ExecutorMonitorCallback callback,
                                 void* state) {
  return MXExecutorSetMonitorCallbackEX(handle, callback, state, false);
}

int MXExecutorSetMonitorCallbackEX(ExecutorHandle handle, ExecutorMonitorCallback callback,
                                   void* state, bool monitor_all) {
  using frontend::Observation;
  const auto notify = [callback, state](const Observation& seen, void* array) {
    callback(seen.name.c_str(), array, state);
  };
  return CallFromMxnet([&] {
    const Observation::Kind first = monitor_all ? Observation::kVariable : Observation::kOutput;
    Read<ExecutorObject>(handle)->SetMonitor(callback != nullptr ? MakeMonitor(first, notify)
                                                                 : nullptr);
  });
}
