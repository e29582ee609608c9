// MXSymbol*, other than the inference of shapes and dtypes.
#include "capi/mxnet/symbols.h"

#include "base/text.h"
#include "format/model_files.h"
#include "format/upgrade.h"
#include "frontend/operators.h"

namespace opreg::capi {
namespace {

using frontend::Entry;
using frontend::SymbolNode;

int MakeSymbol(SymbolHandle* out, FunctionRef<Symbol()> make) {
  return CallFromMxnet([&] {
    NotNull(out, "out");
    *out = NewHandle<SymbolObject>(make());
  });
}

std::vector<Symbol> ReadSymbols(void** handles, uint32_t count) {
  std::vector<Symbol> symbols;
  for (void* handle : ListAt(handles, count, "symbols"))
    symbols.push_back(ReadSymbolHandle(handle));
  return symbols;
}

void ReturnEntries(const std::vector<Entry>& entries, SymbolHandle** symbols, int* count) {
  *NotNull(count, "input_size") = static_cast<int>(entries.size());
  void** handles = *NotNull(symbols, "inputs") = Reply().List(std::vector<void*>(entries.size()));
  for (const Entry& entry : entries) *handles++ = NewHandle<SymbolObject>({{entry}});
}

// Each item is `stride` texts.
int ReturnTexts(uint32_t* size, const char*** out, FunctionRef<Names()> list, size_t stride = 1) {
  return CallFromMxnet([&] {
    Names texts = list();
    *NotNull(size, "out_size") = texts.size() / stride;
    *NotNull(out, "out") = Reply().Texts(std::move(texts));
  });
}

// Hints for training are stored with underscores, and found under both names.
std::string StoredKey(std::string_view key) {
  return IsTrainingHintName(key) ? Str("__", key, "__") : std::string(key);
}

void AppendAttrs(Names& pairs, std::string_view prefix, const SymbolNode& node) {
  const std::shared_ptr<const SymbolNode::Facts> facts = node.facts();
  for (const auto& [key, text] : facts->spelling.dict) {
    pairs.insert(pairs.end(), {Str(prefix, key), text});
    const std::string bare = key.size() > 4 ? key.substr(2, key.size() - 4) : key;
    if (bare != key && StoredKey(bare) == key) pairs.insert(pairs.end(), {Str(prefix, bare), text});
  }
}

std::optional<std::string> FindAttr(const Symbol& symbol, std::string_view key) {
  const SymbolNode* node = symbol.FindOnlyNode();
  if (node == nullptr) return std::nullopt;
  const std::shared_ptr<const SymbolNode::Facts> facts = node->facts();
  if (key == "name") return facts->name;
  if (key == "op_name") return facts->spelling.op;
  if (key == "_value_index") return Str(symbol.outputs[0].index);
  const auto found = facts->spelling.dict.find(StoredKey(key));
  return found != facts->spelling.dict.end() ? std::optional(found->second) : std::nullopt;
}

}  // namespace
}  // namespace opreg::capi

using namespace opreg;
using namespace opreg::capi;

int MXSymbolCreateVariable(const char* name, SymbolHandle* out) {
  return MakeSymbol(out, [&] { return Symbol::Variable(NotNull(name, "name")); });
}

int MXSymbolCreateGroup(uint32_t num_symbols, SymbolHandle* symbols, SymbolHandle* out) {
  return MakeSymbol(out, [&] {
    Symbol group;
    for (const Symbol& member : ReadSymbols(symbols, num_symbols)) {
      group.outputs.insert(group.outputs.end(), member.outputs.begin(), member.outputs.end());
    }
    return group;
  });
}

int MXSymbolCreateAtomicSymbol(AtomicSymbolCreator creator, uint32_t num_param, const char** keys,
                               const char** vals, SymbolHandle* out) {
  return MakeSymbol(out, [&] {
    AttrDict dict;
    for (const auto& [key, text] : ReadDict(keys, vals, num_param)) dict[StoredKey(key)] = text;
    return Symbol::Atomic(ReadOp(creator), std::move(dict));
  });
}

int MXGenAtomicSymbolFromSymbol(SymbolHandle symbol, SymbolHandle* out) {
  return MakeSymbol(out, [&] {
    const Spelling spelling = ReadSymbolHandle(symbol).GetOnlyNode().facts()->spelling;
    return Symbol::Atomic(frontend::RegisterFrontEnd().GetOp(spelling.op), spelling.dict);
  });
}

int MXSymbolCompose(SymbolHandle symbol, const char* name, uint32_t num_args, const char** keys,
                    SymbolHandle* args) {
  return CallFromMxnet([&] {
    Replace<SymbolObject>(symbol, ReadSymbolHandle(symbol).Compose(
                                      name != nullptr ? name : "", ReadSymbols(args, num_args),
                                      ReadNames(keys, keys != nullptr ? num_args : 0, "keys"),
                                      CurrentMode().numpy_shapes));
  });
}

int NNSymbolCompose(SymbolHandle symbol, const char* name, uint32_t num_args, const char** keys,
                    SymbolHandle* args) {
  return MXSymbolCompose(symbol, name, num_args, keys, args);
}

int MXSymbolFree(SymbolHandle symbol) {
  return CallFromMxnet([&] { FreeHandle<SymbolObject>(symbol); });
}

int NNSymbolFree(SymbolHandle symbol) { return MXSymbolFree(symbol); }

int MXSymbolCreateFromFile(const char* fname, SymbolHandle* out) {
  return MakeSymbol(out, [&] {
    const std::string json = ReadFile(NotNull(fname, "fname"));
    return WithContext([&] { return Quoted(fname); },
                       [&] { return frontend::SymbolFromJson(json, CurrentMode().numpy_shapes); });
  });
}

int MXSymbolCreateFromJSON(const char* json, SymbolHandle* out) {
  return MakeSymbol(out, [&] {
    return frontend::SymbolFromJson(NotNull(json, "json"), CurrentMode().numpy_shapes);
  });
}

int MXSymbolSaveToFile(SymbolHandle symbol, const char* fname) {
  return CallFromMxnet([&] {
    WriteFile(NotNull(fname, "fname"),
              ToJson(ReadSymbolHandle(symbol), CurrentMode().numpy_shapes));
  });
}

int MXSymbolSaveToJSON(SymbolHandle symbol, const char** out_json) {
  return CallFromMxnet([&] {
    std::string json = ToJson(ReadSymbolHandle(symbol), CurrentMode().numpy_shapes);
    *NotNull(out_json, "out_json") = Reply().Text(std::move(json));
  });
}

int MXSymbolPrint(SymbolHandle symbol, const char** out_str) {
  return CallFromMxnet(
      [&] { *NotNull(out_str, "out_str") = Reply().Text(Print(ReadSymbolHandle(symbol))); });
}

int MXSymbolCopy(SymbolHandle symbol, SymbolHandle* out) {
  return MakeSymbol(out, [&] { return ReadSymbolHandle(symbol).DeepCopy(); });
}

int MXShallowCopySymbol(SymbolHandle symbol, SymbolHandle* out) {
  return MakeSymbol(out, [&] { return ReadSymbolHandle(symbol); });
}

int MXSymbolGetOutput(SymbolHandle symbol, uint32_t index, SymbolHandle* out) {
  return MakeSymbol(out, [&] {
    const std::shared_ptr<const Symbol> whole = Locked<SymbolObject>(symbol)->value.Load();
    Require(index < whole->outputs.size(), "output index ", index, " is out of range: there are ",
            whole->outputs.size(), " outputs");
    return Symbol{{whole->outputs[index]}};
  });
}

int MXSymbolGetInternals(SymbolHandle symbol, SymbolHandle* out) {
  return MakeSymbol(out, [&] { return ReadSymbolHandle(symbol).Internals(); });
}

int MXSymbolGetChildren(SymbolHandle symbol, SymbolHandle* out) {
  return MakeSymbol(out, [&] { return ReadSymbolHandle(symbol).Children(); });
}

int MXSymbolRemoveAmpCast(SymbolHandle symbol, SymbolHandle* out) {
  return MakeSymbol(out, [&] { return ReadSymbolHandle(symbol).WithoutAmpCasts(); });
}

int MXSymbolGetInputSymbols(SymbolHandle symbol, SymbolHandle** inputs, int* input_size) {
  return CallFromMxnet([&] {
    std::vector<Entry> variables;
    for (const auto& node : ReadSymbolHandle(symbol).ListNodes()) {
      for (const Entry& input : node->inputs()) {
        if (input.node->facts()->is_variable()) variables.push_back(input);
      }
    }
    ReturnEntries(variables, inputs, input_size);
  });
}

int MXSymbolCutSubgraph(SymbolHandle symbol, SymbolHandle** inputs, int* input_size) {
  return CallFromMxnet([&] {
    std::vector<Entry> cut;
    Symbol body = ReadSymbolHandle(symbol).CutSubgraph(cut);
    ReturnEntries(cut, inputs, input_size);
    Replace<SymbolObject>(symbol, std::move(body));
  });
}

int MXGenBackendSubgraph(SymbolHandle symbol, const char* /*backend*/, SymbolHandle* out) {
  return MXSymbolCopy(symbol, out);
}

int MXOptimizeForBackend(SymbolHandle symbol, const char* /*backend*/, int /*dev_type*/,
                         SymbolHandle* out, uint32_t /*args_len*/, NDArrayHandle* /*args*/,
                         uint32_t /*aux_len*/, NDArrayHandle* /*aux*/, uint32_t /*num_options*/,
                         const char** /*keys*/, const char** /*vals*/, uint32_t /*num_shapes*/,
                         const char** /*shape_names*/, const int64_t* /*shape_data*/,
                         const uint32_t* /*shape_idx*/, uint32_t /*num_dtypes*/,
                         const char** /*dtype_names*/, const int* /*dtypes*/,
                         uint32_t /*num_stypes*/, const char** /*stype_names*/,
                         const int* /*stypes*/, bool /*skip_infer*/, int* num_new_args,
                         NDArrayHandle** /*new_args*/, char*** /*new_arg_names*/, int* num_new_aux,
                         NDArrayHandle** /*new_aux*/, char*** /*new_aux_names*/) {
  for (int* count : {num_new_args, num_new_aux}) {
    if (count != nullptr) *count = 0;
  }
  return MXSymbolCopy(symbol, out);
}

int MXSymbolGetName(SymbolHandle symbol, const char** out, int* success) {
  return MXSymbolGetAttr(symbol, "name", out, success);
}

int MXSymbolGetAttr(SymbolHandle symbol, const char* key, const char** out, int* success) {
  return CallFromMxnet([&] {
    const std::optional<std::string> text = FindAttr(ReadSymbolHandle(symbol), NotNull(key, "key"));
    *NotNull(success, "success") = static_cast<int>(text.has_value());
    *NotNull(out, "out") = text ? Reply().Text(*text) : nullptr;
  });
}

int MXSymbolSetAttr(SymbolHandle symbol, const char* key, const char* value) {
  return CallFromMxnet([&] {
    ReadSymbolHandle(symbol).GetOnlyNode().SetAttr(StoredKey(NotNull(key, "key")),
                                                   NotNull(value, "value"));
  });
}

int MXSymbolListAttr(SymbolHandle symbol, uint32_t* out_size, const char*** out) {
  const auto list = [&] {
    Names pairs;
    for (const auto& node : ReadSymbolHandle(symbol).ListNodes()) {
      AppendAttrs(pairs, node->facts()->name + "$", *node);
    }
    return pairs;
  };
  return ReturnTexts(out_size, out, list, 2);
}

int MXSymbolListAttrShallow(SymbolHandle symbol, uint32_t* out_size, const char*** out) {
  const auto list = [&] {
    Names pairs;
    const Symbol listed = ReadSymbolHandle(symbol);
    if (!listed.outputs.empty()) AppendAttrs(pairs, "", *listed.outputs[0].node);
    return pairs;
  };
  return ReturnTexts(out_size, out, list, 2);
}

int MXSymbolGetNumOutputs(SymbolHandle symbol, uint32_t* output_count) {
  return CallFromMxnet([&] {
    *NotNull(output_count, "output_count") =
        Locked<SymbolObject>(symbol)->value.Load()->outputs.size();
  });
}

int MXSymbolListOutputs(SymbolHandle symbol, uint32_t* out_size, const char*** out) {
  return ReturnTexts(out_size, out, [&] { return ReadSymbolHandle(symbol).ListOutputs(); });
}

int MXSymbolListArguments(SymbolHandle symbol, uint32_t* out_size, const char*** out) {
  return NNSymbolListInputNames(symbol, SymbolGraph::kArguments, out_size, out);
}

int MXSymbolListAuxiliaryStates(SymbolHandle symbol, uint32_t* out_size, const char*** out) {
  return NNSymbolListInputNames(symbol, SymbolGraph::kAuxiliaryStates, out_size, out);
}

int NNSymbolListInputNames(SymbolHandle symbol, int option, uint32_t* out_size, const char*** out) {
  return ReturnTexts(out_size, out, [&] {
    Require(option >= SymbolGraph::kAll && option <= SymbolGraph::kAuxiliaryStates, "option is ",
            option, ", but must be 0, 1 or 2");
    const SymbolGraph flat = ReadSymbolGraph(symbol);
    Names names;
    for (const size_t i : flat.List(static_cast<SymbolGraph::Kind>(option))) {
      names.push_back(flat.variable(i).name);
    }
    return names;
  });
}
