// Lists, describes and calls operators.
#include "frontend/operators.h"

#include "base/per_thread.h"
#include "capi/mxnet/boundary.h"
#include "frontend/imperative.h"
#include "frontend/prototype.h"

namespace opreg::capi {
namespace {

// It is no Reply, since front ends go through it while they ask about each operator.
constinit PerThread<std::vector<void*>> listed_creators;

}  // namespace
}  // namespace opreg::capi

using namespace opreg;
using namespace opreg::capi;

int MXSymbolListAtomicSymbolCreators(uint32_t* out_size, AtomicSymbolCreator** out_array) {
  return CallFromMxnet([&] {
    std::vector<void*>& creators = *listed_creators;
    creators.clear();
    for (const Op* op : frontend::RegisterFrontEnd().ListOps())
      creators.push_back(const_cast<Op*>(op));
    *NotNull(out_size, "out_size") = creators.size();
    *NotNull(out_array, "out_array") = creators.data();
  });
}

int MXSymbolGetAtomicSymbolName(AtomicSymbolCreator creator, const char** name) {
  return CallFromMxnet([&] { *NotNull(name, "name") = ReadOp(creator)->name.c_str(); });
}

int MXSymbolGetAtomicSymbolInfo(AtomicSymbolCreator creator, const char** name,
                                const char** description, uint32_t* num_args,
                                const char*** arg_names, const char*** arg_type_infos,
                                const char*** arg_descriptions, const char** key_var_num_args,
                                const char** return_type) {
  return CallFromMxnet([&] {
    const Op* op = ReadOp(creator);
    const Snapshot registry = frontend::RegisterFrontEnd();
    const frontend::Prototype prototype = frontend::PrototypeOf(op, registry);
    Reply reply;
    const auto list = [&](std::string Argument::*member) {
      Names texts;
      for (const Argument& argument : prototype.arguments) texts.push_back(argument.*member);
      return reply.Texts(std::move(texts));
    };
    *NotNull(name, "name") = op->name.c_str();
    *NotNull(description, "description") = reply.Text(std::string(registry.Description(op)));
    *NotNull(num_args, "num_args") = prototype.arguments.size();
    *NotNull(arg_names, "arg_names") = list(&Argument::name);
    *NotNull(arg_type_infos, "arg_type_infos") = list(&Argument::type);
    *NotNull(arg_descriptions, "arg_descriptions") = list(&Argument::description);
    *NotNull(key_var_num_args, "key_var_num_args") =
        prototype.has_count_key ? frontend::kCountKey : "";
    if (return_type != nullptr) *return_type = nullptr;
  });
}

int MXImperativeInvoke(AtomicSymbolCreator creator, int num_inputs, NDArrayHandle* inputs,
                       int* num_outputs, NDArrayHandle** outputs, int num_params,
                       const char** param_keys, const char** param_vals) {
  return MXImperativeInvokeEx(creator, num_inputs, inputs, num_outputs, outputs, num_params,
                              param_keys, param_vals, nullptr);
}

int MXImperativeInvokeEx(AtomicSymbolCreator creator, int num_inputs, NDArrayHandle* inputs,
                         int* num_outputs, NDArrayHandle** outputs, int num_params,
                         const char** param_keys, const char** param_vals, const int** out_stypes) {
  return CallFromMxnet([&] {
    const OutputArguments outs = {num_outputs, outputs, out_stypes};
    outs.Write(Invoke(ReadOp(creator), ReadDict(param_keys, param_vals, num_params),
                      ReadArrays(inputs, num_inputs, "inputs"), outs.Read(), CurrentMode()));
  });
}
