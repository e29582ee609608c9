#include "frontend/operators.h"

#include <absl/strings/str_split.h>

#include "base/string_views.h"
#include "format/operator_lookup.h"
#include "format/upgrade.h"
#include "frontend/image.h"
#include "frontend/imperative.h"
#include "opreg/builtins.h"
#include "opreg/op_def.h"

namespace opreg::frontend {
namespace {

// MXNet's package has a function for each of these in any case. Unless the library lists the name,
// that function does nothing, and says nothing.
struct Refusal {
  const char* reason;
  const char* names;
};
constexpr Refusal kRefusals[] = {
    {"it is part of an optimiser, and opreg does not train",
     "_adamw_update _contrib_group_adagrad_update _mp_adamw_update _multi_adamw_update "
     "_multi_lamb_update _multi_mp_adamw_update _multi_mp_lamb_update _sparse_adagrad_update "
     "_sparse_adam_update _sparse_ftrl_update _sparse_sgd_mom_update _sparse_sgd_update "
     "adam_update ftml_update ftrl_update lamb_update_phase1 lamb_update_phase2 "
     "mp_lamb_update_phase1 mp_lamb_update_phase2 mp_nag_mom_update mp_sgd_mom_update "
     "mp_sgd_update multi_lars multi_mp_sgd_mom_update multi_mp_sgd_update multi_sgd_mom_update "
     "multi_sgd_update nag_mom_update preloaded_multi_mp_sgd_mom_update "
     "preloaded_multi_mp_sgd_update preloaded_multi_sgd_mom_update preloaded_multi_sgd_update "
     "reset_arrays rmsprop_update rmspropalex_update sgd_mom_update sgd_update signsgd_update "
     "signum_update"},
    {"it augments training data, and opreg does not train",
     "_image_random_brightness _image_random_color_jitter _image_random_contrast "
     "_image_random_flip_left_right _image_random_flip_top_bottom _image_random_hue "
     "_image_random_lighting _image_random_saturation _npx__image_random_brightness "
     "_npx__image_random_color_jitter _npx__image_random_contrast "
     "_npx__image_random_flip_left_right _npx__image_random_flip_top_bottom "
     "_npx__image_random_hue _npx__image_random_lighting _npx__image_random_saturation"},
    {"it needs sparse arrays, which opreg lacks",
     "_contrib_dgl_adjacency _contrib_dgl_csr_neighbor_non_uniform_sample "
     "_contrib_dgl_csr_neighbor_uniform_sample _contrib_dgl_graph_compact _contrib_dgl_subgraph "
     "_contrib_edge_id"},
    {"opreg lacks it; use mx.operator.CustomOp", "_NDArray _Native"},
    {"opreg lacks it; use mx.image.imdecode", "_imdecode"},
};

void RegisterRefusals(Transaction& tx, const Snapshot& registry) {
  for (const Refusal& refusal : kRefusals) {
    for (const absl::string_view name : absl::StrSplit(refusal.names, ' ')) {
      if (registry.FindOp(FromAbsl(name)) != nullptr) continue;  // A plug-in has it.
      const auto refuse = [&refusal](NodeAttrs* /*attrs*/) { Fail(refusal.reason); };
      OpDef(tx, FromAbsl(name), Str("Refused: ", refusal.reason, "."))
          .variadic_inputs([](const NodeAttrs& /*attrs*/) { return kVarg; })
          .parser(refuse, {});
    }
  }
}

struct SetValueParams {
  void Declare(Fields& fields) { fields.Required("src", value, "Each element."); }
  std::string value;
};

NDArray SetValue(const NodeAttrs& attrs, std::span<const NDArray> /*inputs*/, const NDArray& out) {
  Require(!out.is_none(), "it needs an array to write to");
  const AttrDict dict = {{"value", attrs.params<SetValueParams>().value},
                         {"dtype", Str(out.dtype())}};
  return Invoke(Op::Get("_full"), dict, {}, {&out, 1}, {})[0];
}

// Unlike the operator in a graph, it converts, and crosses from one device to another.
NDArray CopyInto(const NodeAttrs& /*attrs*/, std::span<const NDArray> inputs, const NDArray& out) {
  if (out.is_none()) return inputs[0].CopyTo(inputs[0].context());
  if (out.dtype() == inputs[0].dtype()) return inputs[0];
  return Invoke(Op::Get("Cast"), {{"dtype", Str(out.dtype())}}, inputs, {}, {})[0];
}

// Unlike the values of a graph, arrays may be views of each other.
NDArray WhetherOverlapping(const NodeAttrs& /*attrs*/, std::span<const NDArray> inputs,
                           const NDArray& /*out*/) {
  const bool overlaps = inputs[0].Overlaps(inputs[1]);
  return NDArray::CopyOf({"", &overlaps, {}, DType::kBool}, inputs[0].context());
}

}  // namespace

Snapshot RegisterFrontEnd() {
  Registry& registry = RegisterBuiltins();
  registry.Once("opreg.frontend", [&](Transaction& tx) {
    OpDef(tx, "Custom", "The operator that the host or a plug-in has registered as op_type.")
        .aliases({"_npi_Custom"})
        .variadic_inputs([](const NodeAttrs& /*attrs*/) { return kVarg; })
        .parser([](NodeAttrs* /*attrs*/) {}, {{"op_type", "string", "Which operator."}});
    OpDef(tx, "_set_value", "Fills the output.")
        .inputs({})
        .params<SetValueParams>()
        .set(kArrayFunction, SetValue);
    tx.op("_copyto").set_attr(kArrayFunction, CopyInto);
    tx.op("_npi_share_memory").set_attr(kArrayFunction, WhetherOverlapping);
    RegisterImageFunctions(tx);
    RegisterRefusals(tx, registry.snapshot());
  });
  return registry.snapshot();
}

std::shared_ptr<const NodeAttrs> ParseNode(NodeAttrs attrs, const Snapshot& registry) {
  if (IsCustomNode(attrs.op->name)) ResolveCustomNode(attrs, registry, kMxnetVersion);
  registry.ParseAttrs(attrs);
  return std::make_shared<NodeAttrs>(std::move(attrs));
}

uint32_t CountVisibleOutputs(const NodeAttrs& attrs, const Snapshot& registry) {
  const FCount* visible = registry.Find(attrs.op, kNumVisibleOutputs);
  return std::min(registry.NumOutputs(attrs), visible != nullptr ? (*visible)(attrs) : kVarg);
}

size_t CountSubgraphs(std::string_view op) {
  return op == "_foreach" ? 1 : op == "_while_loop" ? 2 : op == "_cond" ? 3 : 0;
}

}  // namespace opreg::frontend
