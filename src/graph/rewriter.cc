#include "opreg/rewriter.h"

#include <algorithm>
#include <atomic>
#include <numeric>

#include "base/text.h"
#include "graph/attr_text.h"
#include "graph/constants.h"
#include "graph/inference_traits.h"
#include "graph/origin.h"

namespace opreg {
namespace {

// The hidden attribute of a typed node. Folded constants are told apart by their nodes' attributes
// as text, so it is a number that no other node has.
constexpr const char* kTypedNode = "__typed__";

template <typename T>
void InferOutputs(const Snapshot& registry, Graph& graph, const Node& node) {
  Inference<T> inference(registry, graph, node);
  InferenceTraits<T>::RunRule(inference);
  for (int i = 0; i < inference.num_outputs(); ++i) {
    Require(InferenceTraits<T>::IsComplete(inference.out(i)), "the ", InferenceTraits<T>::kNoun,
            " of output ", i, " of a new ", node.attrs->op->name, " node is unknown");
    graph.values[node.outputs[i]].*InferenceTraits<T>::kMember = inference.out(i);
  }
}

void Inherit(const NodeAttrs& origin, AttrDict& dict) {
  dict[kOrigin] = OriginOf(origin);
  if (origin.dict.contains(kAllowBfloat16)) dict[kAllowBfloat16];
}

}  // namespace

std::vector<int> CountUses(const Graph& graph) {
  std::vector<int> uses(graph.values.size());
  for (const Node& node : graph.nodes) {
    for (const ValueId id : node.inputs) ++uses[id];
  }
  for (const ValueId id : graph.outputs) ++uses[id];
  return uses;
}

void RemoveUnused(Graph& graph) {
  std::vector<bool> needed(graph.values.size());
  const auto is_needed = [&](ValueId id) { return needed[id]; };
  for (const ValueId id : graph.outputs) needed[id] = true;
  for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend(); ++node) {
    if (std::any_of(node->outputs.begin(), node->outputs.end(), is_needed)) {
      for (const ValueId id : node->inputs) needed[id] = true;
    } else {
      node->attrs = nullptr;
    }
  }
  std::erase_if(graph.nodes, [](const Node& node) { return node.attrs == nullptr; });
  std::erase_if(graph.variables, std::not_fn(is_needed));
  for (size_t id = 0; id < needed.size(); ++id) {
    if (!needed[id]) graph.values[id].constant = nullptr;
  }
}

std::shared_ptr<const NodeAttrs> MakeAttrs(const Snapshot& registry, std::string_view op,
                                           std::string name, AttrDict dict) {
  auto attrs = std::make_shared<NodeAttrs>();
  attrs->op = registry.GetOp(op);
  attrs->name = std::move(name);
  attrs->dict = std::move(dict);
  registry.ParseAttrs(*attrs);
  return attrs;
}

std::shared_ptr<const NodeAttrs> MakeAttrs(const Snapshot& registry, std::string_view op,
                                           const NodeAttrs& origin, AttrDict dict) {
  Inherit(origin, dict);
  return MakeAttrs(registry, op, origin.name, std::move(dict));
}

std::shared_ptr<const NodeAttrs> MakeTypedAttrs(const Op* op, const NodeAttrs& origin,
                                                std::any params) {
  static constinit std::atomic<int64_t> count = 0;
  AttrDict dict = {{kTypedNode, Str(count.fetch_add(1, std::memory_order_relaxed))}};
  Inherit(origin, dict);
  return std::make_shared<NodeAttrs>(
      NodeAttrs{op, origin.name, std::move(dict), std::move(params), {}});
}

std::shared_ptr<const NodeAttrs> ChangeAttrs(const Snapshot& registry, const NodeAttrs& attrs,
                                             const AttrDict& changes) {
  auto changed = std::make_shared<NodeAttrs>(attrs);
  const bool is_typed = attrs.dict.contains(kTypedNode);
  for (const auto& [key, text] : changes) {
    Require(!is_typed || IsHiddenKey(key), "the attribute '", key, "' of a typed ", attrs.op->name,
            " node cannot be changed as text");
    changed->dict[key] = text;
  }
  if (!is_typed) registry.ParseAttrs(*changed);
  return changed;
}

Rewriter::Rewriter(Graph& graph, const PassContext& context)
    : graph_(graph), context_(context), uses_(CountUses(graph)), replacements_(uses_.size()) {
  std::iota(replacements_.begin(), replacements_.end(), 0);
}

void Rewriter::Run(Graph& graph, const PassContext& context,
                   FunctionRef<void(Rewriter&, const Node&)> visit) {
  Rewriter rewriter(graph, context);
  for (Node& node : std::exchange(graph.nodes, {})) {
    for (ValueId& id : node.inputs) id = rewriter.replacements_[id];
    rewriter.visited_ = node.attrs;
    WithContext([&] { return Describe(*node.attrs); }, [&] { visit(rewriter, node); });
  }
  for (ValueId& id : graph.outputs) id = rewriter.replacements_[id];
  RemoveUnused(graph);
}

ValueId Rewriter::Add(Value value) {
  uses_.push_back(0);
  return replacements_.emplace_back(graph_.Add(std::move(value)));
}

std::vector<ValueId> Rewriter::Emit(std::shared_ptr<const NodeAttrs> attrs,
                                    std::vector<ValueId> inputs) {
  Node node{std::move(attrs), std::move(inputs), {}};
  node.outputs.resize(context_.registry.NumOutputs(*node.attrs));
  for (ValueId& id : node.outputs) id = Add({});
  InferOutputs<Shape>(context_.registry, graph_, node);
  InferOutputs<DType>(context_.registry, graph_, node);
  Keep(node);
  return node.outputs;
}

ValueId Rewriter::Emit(std::string_view op, AttrDict dict, std::vector<ValueId> inputs) {
  return Emit(MakeAttrs(context_.registry, op, *visited_, std::move(dict)), std::move(inputs))
      .at(0);
}

ValueId Rewriter::EmitTyped(std::string_view op, std::any params, std::vector<ValueId> inputs) {
  return Emit(MakeTypedAttrs(context_.registry.GetOp(op), *visited_, std::move(params)),
              std::move(inputs))
      .at(0);
}

ValueId Rewriter::Reshape(ValueId id, const Shape& shape) {
  if (this->shape(id) == shape) return id;
  return Emit("_opreg_view", {{"shape", Str(shape)}}, {id});
}

ValueId Rewriter::Cast(ValueId id, DType dtype) {
  const DType from = this->dtype(id);
  if (from == dtype) return id;
  // Results are rounded to bfloat16, where Cast would truncate them.
  const bool rounds = from == DType::kFloat32 && dtype == DType::kBfloat16;
  return Emit(rounds ? "amp_cast" : "Cast", {{"dtype", Str(dtype)}}, {id});
}

ValueId Rewriter::MoveAxis(ValueId id, int from, int to) {
  const Shape before = shape(id);
  Shape axes;
  for (int axis = 0; axis < before.rank(); ++axis) axes.Append(axis);
  const Shape moved = axes.Without(before.Axis(from)).Inserting(before.Axis(to), before.Axis(from));
  return moved == axes ? id : Emit("transpose", {{"axes", Str(moved)}}, {id});
}

ValueId Rewriter::Filled(int64_t count, float element) {
  Value value{{count}, DType::kFloat32};
  value.constant = ComputeConstant(
      context_, Digest::Of(Str("filled ", count, " ", element)), value.bytes(),
      [&](std::byte* bytes) { std::fill_n(reinterpret_cast<float*>(bytes), count, element); });
  return Add(std::move(value));
}

void Rewriter::Replace(ValueId original, ValueId replacement) {
  replacements_[original] = replacement;
  uses_[replacement] += uses_[original];
}

}  // namespace opreg
