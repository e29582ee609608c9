#include <vector>

#include "base/c_boundary.h"
#include "base/per_thread.h"
#include "opreg/builtins.h"
#include "opreg/c_registry_api.h"
#include "opreg/plugin.h"
#include "registry/startup.h"
#include "registry/state.h"

namespace opreg {
namespace {

// The arrays that this thread was given last.
struct Answers {
  std::vector<const char*> names;
  std::vector<OpHandle> ops;
  std::vector<const char*> arguments;  // Their names, then their types, then their descriptions.
};
constinit PerThread<Answers> answers;

OpHandle HandleOf(const Op* op) { return const_cast<Op*>(op); }

// These point into the registry, unlike the copies that Snapshot::Arguments returns.
std::vector<const char*> ArgumentTexts(const Snapshot& registry, const Op* op) {
  const auto batches = registry.Candidates(op, internal::kArguments);
  std::vector<const char*> texts;
  for (const auto member : {&Argument::name, &Argument::type, &Argument::description}) {
    for (auto batch = batches.rbegin(); batch != batches.rend(); ++batch) {
      for (const Argument& argument : *batch->value) texts.push_back((argument.*member).c_str());
    }
  }
  return texts;
}

}  // namespace
}  // namespace opreg

using namespace opreg;

const char* NNGetLastError() { return LastError(); }

int NNListAllOpNames(nn_uint* out_size, const char*** out_array) {
  return CallFromC([&] {
    const std::vector<std::string_view> known = RegisterBuiltins().snapshot().ListNames();
    std::vector<const char*>& names = answers->names;
    names.clear();
    for (const std::string_view name : known) names.push_back(name.data());
    *NotNull(out_size, "out_size") = names.size();
    *NotNull(out_array, "out_array") = names.data();
  });
}

int NNListUniqueOps(nn_uint* out_size, OpHandle** out_array) {
  return CallFromC([&] {
    const std::vector<const Op*> known = RegisterBuiltins().snapshot().ListOps();
    std::vector<OpHandle>& ops = answers->ops;
    ops.clear();
    for (const Op* op : known) ops.push_back(HandleOf(op));
    *NotNull(out_size, "out_size") = ops.size();
    *NotNull(out_array, "out_array") = ops.data();
  });
}

int NNGetOpHandle(const char* op_name, OpHandle* op_out) {
  // A hit cannot fail, and the boundary would cost as much as the search.
  if (op_name != nullptr && op_out != nullptr && internal::HasStarted()) {
    *op_out = HandleOf(Registry::Global().FindOp(op_name));
    if (*op_out != nullptr) return 0;
  }
  return CallFromC([&] {
    *NotNull(op_out, "op_out") = nullptr;
    *op_out = HandleOf(RegisterBuiltins().GetOp(NotNull(op_name, "op_name")));
  });
}

int NNGetOpInfo(OpHandle op, const char** real_name, const char** description,
                nn_uint* num_doc_args, const char*** arg_names, const char*** arg_type_infos,
                const char*** arg_descriptions, const char** return_type) {
  return CallFromC([&] {
    const auto* described = static_cast<const Op*>(NotNull(op, "op"));
    const Snapshot registry = described->registry().snapshot();
    std::vector<const char*>& texts = answers->arguments = ArgumentTexts(registry, described);
    const size_t count = texts.size() / 3;
    *NotNull(real_name, "real_name") = described->name.c_str();
    *NotNull(description, "description") = registry.Description(described).data();
    *NotNull(num_doc_args, "num_doc_args") = count;
    *NotNull(arg_names, "arg_names") = texts.data();
    *NotNull(arg_type_infos, "arg_type_infos") = texts.data() + count;
    *NotNull(arg_descriptions, "arg_descriptions") = texts.data() + 2 * count;
    if (return_type != nullptr) *return_type = nullptr;
  });
}

int OpregLoadPlugin(const char* path) {
  return CallFromC([&] { LoadPlugin(NotNull(path, "path")); });
}
