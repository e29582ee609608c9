#include "format/mxnet2_spellings.h"

#include <algorithm>
#include <string_view>
#include <tuple>
#include <utility>

#include "base/hash_map.h"
#include "format/upgrade.h"
#include "graph/attr_text.h"
#include "graph/mxnet2.h"
#include "opreg/graph.h"
#include "opreg/params.h"

namespace opreg {
namespace {

constexpr const char* kAdaptivePooling = "_contrib_AdaptiveAvgPooling2D";

// Returns the name of the operator to use instead, or nothing.
using Translation = std::string (*)(NodeAttrs&);

template <typename T>
T ValueOf(const AttrDict& dict, std::string_view key, T value) {
  Fields(dict).Optional(key, value, "");
  return value;
}

bool IsNoneIn(const AttrDict& dict, std::string_view key) {
  const auto found = dict.find(key);
  return found != dict.end() && IsNone(found->second);
}

bool TakesNoneForDefaultType(std::string_view op) {
  constexpr std::string_view kCreations[] = {"_arange",   "_eye",  "_full",
                                             "_linspace", "_ones", "_zeros"};
  return op.starts_with("_npi_") ||
         std::count(std::begin(kCreations), std::end(kCreations), op) > 0;
}

// A number has a key for each of three types, and value_type says which counts.
void MergeTypedKeys(AttrDict& dict, const std::string& key, std::string_view prefix,
                    std::string_view suffix) {
  constexpr std::string_view kTypes[] = {"int", "uint", "double"};
  const std::string_view chosen =
      kTypes[std::clamp<int64_t>(ValueOf(dict, "value_type", int64_t{0}), 0, 2)];
  for (const std::string_view type : kTypes) {
    const auto item = dict.extract(Str(prefix, type, suffix));
    if (item && type == chosen) dict[key] = item.mapped();
  }
}

std::string Full(NodeAttrs& attrs) {
  MergeTypedKeys(attrs.dict, "value", "", "_value");
  attrs.dict.erase("value_type");
  return {};
}

std::string Linspace(NodeAttrs& attrs) {
  for (const std::string key : {"start", "stop"}) MergeTypedKeys(attrs.dict, key, key + "_", "");
  attrs.dict.erase("value_type");
  return {};
}

std::string Activation(NodeAttrs& attrs) {
  const auto type = ValueOf<std::string>(attrs.dict, "act_type", "");
  return type == "mish" || type == "log_sigmoid" ? type : "";
}

// It has all the attributes of Pooling, and uses one.
std::string AdaptivePooling(NodeAttrs& attrs) {
  std::erase_if(attrs.dict, [](const auto& item) { return item.first != "output_size"; });
  return kAdaptivePooling;
}

std::string Pooling(NodeAttrs& attrs) {
  const bool is_adaptive = ValueOf(attrs.dict, "output_size", std::optional<Ints>()) &&
                           !ValueOf(attrs.dict, "global_pool", false);
  if (is_adaptive && attrs.op->name == "Pooling") return AdaptivePooling(attrs);
  if (!is_adaptive) attrs.dict.erase("output_size");
  return {};
}

// It now also serves NumPy's concatenate, which flattens if it has no axis.
std::string Concat(NodeAttrs& attrs) {
  if (!IsNoneIn(attrs.dict, "dim")) return {};
  attrs.dict.erase("dim");
  attrs.dict["axis"] = "None";
  return "_npi_concatenate";
}

// When oneDNN's pass makes this node, the attributes stay with the batch norm in its subgraph.
std::string BatchNormWithRelu(NodeAttrs& attrs) {
  for (const auto& subgraph : std::exchange(attrs.subgraphs, {})) {
    for (const Node& node : subgraph->nodes) {
      if (node.attrs->op->name == "BatchNorm") attrs.dict = node.attrs->dict;
    }
  }
  return {};
}

// 2.0.0b1 exports its control flow without any attributes. The names of the variables in the
// subgraphs still tell most of them.

// The number at the end of a name such as "state_subgraph1", if the rest is `stem`.
std::optional<int64_t> NumberAfter(std::string_view stem, std::string_view name) {
  return name.starts_with(stem) ? ParseInteger(name.substr(stem.size())) : std::nullopt;
}

// Its inputs are those of the body: first the rows, then the states, and then the others.
std::string Foreach(NodeAttrs& attrs) {
  if (attrs.dict.contains("num_args") || attrs.subgraphs.size() != 1) return {};
  const Graph& body = *attrs.subgraphs[0];
  Ints rows;
  Ints states;
  Ints others;
  Ints order;
  HashSet<int64_t> distinct;
  for (int64_t i = 0; i < std::ssize(body.variables); ++i) {
    const std::string& name = body.values[body.variables[i]].name;
    const std::optional<int64_t> state = NumberAfter("state_subgraph", name);
    (state ? states : NumberAfter("data_subgraph", name) ? rows : others).push_back(i);
    if (!state) continue;
    order.push_back(*state);
    distinct.insert(*state);
  }
  const int64_t stacked = std::ssize(body.outputs) - std::ssize(distinct);
  attrs.dict.insert({{"num_args", Str(body.variables.size())},
                     {"num_outputs", Str(body.outputs.size())},
                     {"num_out_data", Str(stacked)},
                     {"in_data_locs", Str(rows)},
                     {"in_state_locs", Str(states)},
                     {"remain_locs", Str(others)},
                     {"in_state_index", Str(order)}});
  return {};
}

// Its inputs are in the order in which the subgraphs first name them.
std::string Cond(NodeAttrs& attrs) {
  if (attrs.dict.contains("num_args") || attrs.subgraphs.size() != 3) return {};
  HashMap<std::string_view, int64_t> inputs;
  for (size_t i = 0; const char* key : {"cond_input_locs", "then_input_locs", "else_input_locs"}) {
    const Graph& subgraph = *attrs.subgraphs[i++];
    Ints sources;
    for (const ValueId id : subgraph.variables) {
      sources.push_back(inputs.emplace(subgraph.values[id].name, inputs.size()).first->second);
    }
    attrs.dict[key] = Str(sources);
  }
  attrs.dict["num_args"] = Str(inputs.size());
  attrs.dict["num_outputs"] = Str(attrs.subgraphs[1]->outputs.size());
  return {};
}

// The same befalls these, and nothing else tells what was lost.
std::string RequireAttributes(NodeAttrs& attrs) {
  Require(attrs.dict.contains("max_iterations") || attrs.dict.contains("a"),
          "MXNet 2.0.0b1 exported it without its attributes, which cannot be recovered");
  return {};
}

struct Respelling {
  std::string_view op;
  Translation translate;
};

constexpr Respelling kSpellings[] = {
    {"Activation", Activation},
    {"Concat", Concat},
    {"Pooling", Pooling},
    {"_contrib_quantized_pooling", Pooling},
    {kAdaptivePooling, AdaptivePooling},
    {"_contrib_BatchNormWithReLU", BatchNormWithRelu},
    {"_full", Full},
    {"_linspace", Linspace},
    {"_npx_foreach", Foreach},
    {"_npx_cond", Cond},
    {"_npx_while_loop", RequireAttributes},
    {"_npi_choice", RequireAttributes},
};

// Slips of its Python interface, which MXNet itself cannot read back.
constexpr std::tuple<std::string_view, const char*, const char*> kMisspeltKeys[] = {
    {"sort", "is_ascend_s", "is_ascend"},
    {"argsort", "is_ascend_s", "is_ascend"},
    {"_npi_around", "decimal", "decimals"},
};

// In 1.x, these names meant other operators.
constexpr std::pair<std::string_view, std::string_view> kNewMeanings[] = {
    {"_sample_multinomial", "_npx__random_multinomial"},
    {"_sg_mkldnn_selfatt_qk", "_sg_onednn_selfatt_qk"},
    {"_sg_mkldnn_selfatt_valatt", "_sg_onednn_selfatt_valatt"},
};

}  // namespace

void TranslateMxnet2(NodeAttrs& attrs, const Snapshot& registry) {
  if (TakesNoneForDefaultType(attrs.op->name) && IsNoneIn(attrs.dict, "dtype"))
    attrs.dict.erase("dtype");
  if (attrs.op->name.starts_with("_npi_")) attrs.dict[kFromMxnet2] = "1";
  for (const auto& [op, written, meant] : kMisspeltKeys) {
    if (op == attrs.op->name) RenameKey(attrs.dict, written, meant);
  }
  std::string replacement;
  for (const auto& [op, translate] : kSpellings) {
    if (op == attrs.op->name) replacement = translate(attrs);
  }
  for (const auto& [op, meaning] : kNewMeanings) {
    if (op == attrs.op->name) replacement = meaning;
  }
  if (!replacement.empty()) attrs.op = registry.GetOp(replacement);
}

}  // namespace opreg
