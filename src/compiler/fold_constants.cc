#include <algorithm>
#include <numeric>
#include <optional>

#include "base/text.h"
#include "compiler/bind_kernel.h"
#include "compiler/passes.h"
#include "graph/compile_cache.h"
#include "opreg/descriptors.h"
#include "opreg/primitive.h"
#include "opreg/rewriter.h"

namespace opreg {
namespace {

using Outputs = std::vector<Constant>;

void RunAlone(const BoundKernel& kernel, std::span<const void* const> inputs,
              std::span<void* const> outputs) {
  Buffer scratch(kernel.scratch_bytes);
  Buffer thread_scratch(kernel.thread_scratch_bytes);
  kernel.run({inputs, outputs, scratch.data(), {1, thread_scratch.data(), thread_scratch.size()}});
}

std::shared_ptr<const Outputs> Evaluate(const PassContext& context, const NodeView& node,
                                        const Digest& id) {
  std::vector<int> all(node.num_inputs());
  std::iota(all.begin(), all.end(), 0);
  const BorrowedInputs inputs(node, all);
  const BoundKernel kernel = BindKernel(context, node, nullptr);
  auto results = std::make_shared<Outputs>();
  std::vector<void*> outputs;
  for (int i = 0; i < node.num_outputs(); ++i) {
    Buffer bytes(node.out(i).bytes());
    outputs.push_back(bytes.data());
    results->push_back({std::move(bytes), id.Then(Str(i))});
  }
  WithContext([&] { return Describe(node.attrs()); },
              [&] { RunAlone(kernel, inputs.data, outputs); });
  return results;
}

// The result of a cast, which holds only its source and converts that for whoever asks.
std::shared_ptr<const Outputs> Defer(const PassContext& context, const NodeView& cast,
                                     const Digest& id) {
  const ConstantPtr source = cast.in(0).constant;
  const auto convert = [source, kernel = BindKernel(context, cast, nullptr)](void* to) {
    const std::shared_ptr<const std::byte> bytes = source->bytes.Borrow();
    const void* const from = bytes.get();
    RunAlone(kernel, {&from, 1}, {&to, 1});
  };
  auto results = std::make_shared<Outputs>();
  results->push_back({{cast.out().bytes(), {source, convert}}, id.Then(Str(0))});
  return results;
}

// A weight may be folded in several steps, each of which gives a tensor as large as itself. So only
// what no other plan has is computed, and each step's result goes as soon as it has been read.
class ConstantFolder {
 public:
  ConstantFolder(Graph& graph, const PassContext& context)
      : graph_(graph),
        context_(context),
        ids_(graph.values.size()),
        casts_(ids_.size(), kManyCasts),
        is_folded_further_(ids_.size()),
        uses_(CountUses(graph)) {
    for (size_t id = 0; id < ids_.size(); ++id) {
      if (!graph.values[id].constant) continue;
      ids_[id] = graph.values[id].constant->id;
      casts_[id] = 0;
    }
  }

  void Run() {
    std::vector<Node> remaining;
    for (Node& node : graph_.nodes) {
      if (!Schedule(node)) remaining.push_back(std::move(node));
    }
    graph_.nodes = std::move(remaining);
    uses_ = CountUses(graph_);
    for (auto fold = folds_.rbegin(); fold != folds_.rend(); ++fold) Demand(*fold);
    for (const Fold& fold : folds_) {
      if (fold.is_due) Compute(fold);
    }
    RemoveUnused(graph_);
  }

 private:
  struct Fold {
    Node node;
    std::optional<Digest> id;  // All that its outputs depend on. A view has none.
    bool is_due = false;
    bool is_deferred = false;
  };

  // Mixed precision puts two after a weight. Converting for a deferred one recurses through them.
  static constexpr int kManyCasts = 3;

  // Adds the node to the folds, unless it must be left to the runs.
  bool Schedule(const Node& node) {
    const NodeView view(graph_, node);
    if (!view.attrs().subgraphs.empty() ||  // They may be random, or loop for long.
        !std::ranges::all_of(node.inputs, [&](ValueId id) { return ids_[id].has_value(); }) ||
        Holds(context_.registry, kIsRandom, view)) {
      return false;
    }
    const KernelDef* kernel = SelectKernel(context_, view);
    if (kernel == nullptr) return false;
    if (IsView(context_, view, uses_)) {
      ids_[node.outputs[0]] = ids_[node.inputs[0]];
      casts_[node.outputs[0]] = casts_[node.inputs[0]];
      folds_.push_back({node, std::nullopt});
      return true;
    }
    int64_t bytes = 0;
    for (int i = 0; i < view.num_outputs(); ++i) bytes += view.out(i).bytes();
    if (bytes > room_) return false;
    room_ -= bytes;

    Digest id = DigestOf(*kernel).Then(view.attrs().op->name);  // Operators may share a kernel.
    for (const auto& [key, text] : view.attrs().dict) id = id.Then(key).Then(text);
    for (const std::vector<ValueId>* values : {&node.inputs, &node.outputs}) {
      for (const ValueId value : *values) {
        const Value& described = graph_.values[value];
        id = WithValue(id.Then(ids_[value].value_or(Digest())), {described.shape, described.dtype});
      }
    }
    for (size_t i = 0; i < node.outputs.size(); ++i) ids_[node.outputs[i]] = id.Then(Str(i));
    if (node.inputs.size() == 1 && DescriptorOf<CastDesc>(view)) {
      casts_[node.outputs[0]] = casts_[node.inputs[0]] + 1;
    }
    folds_.push_back({node, id});
    return true;
  }

  // A fold that is read comes from the cache. Or else it is due, and reads its own inputs.
  void Demand(Fold& fold) {
    if (std::ranges::none_of(fold.node.outputs, [&](ValueId id) { return uses_[id] > 0; })) return;
    if (fold.id && context_.constants != nullptr) {
      if (const auto known = context_.constants->folded.Find(*fold.id)) return Store(fold, known);
    }
    fold.is_due = true;
    // The model keeps a weight anyway, so a cast of it can wait for the kernel that packs it.
    const ValueId output = fold.node.outputs[0];
    fold.is_deferred = casts_[output] < kManyCasts && !is_folded_further_[output];
    for (const ValueId id : fold.node.inputs) {
      ++uses_[id];
      if (!fold.is_deferred) is_folded_further_[id] = true;
    }
  }

  void Compute(const Fold& fold) {
    const Node& node = fold.node;
    const auto evaluate = [&] {
      return (fold.is_deferred ? Defer : Evaluate)(context_, {graph_, node}, *fold.id);
    };
    if (!fold.id) {
      graph_.values[node.outputs[0]].constant = graph_.values[node.inputs[0]].constant;
    } else if (context_.constants == nullptr) {
      Store(fold, evaluate());
    } else {
      Store(fold, context_.constants->folded.GetOrBuild(*fold.id, evaluate));
    }
    for (const ValueId id : node.inputs) {
      if (--uses_[id] == 0) graph_.values[id].constant = nullptr;
    }
  }

  void Store(const Fold& fold, const std::shared_ptr<const Outputs>& results) {
    for (size_t i = 0; i < results->size(); ++i) {
      graph_.values[fold.node.outputs[i]].constant = ConstantPtr(results, &(*results)[i]);
    }
  }

  Graph& graph_;
  const PassContext& context_;
  std::vector<std::optional<Digest>> ids_;  // Of the values that are or will be constant.
  std::vector<int> casts_;               // Since a weight, if nothing else but views lies between.
  std::vector<bool> is_folded_further_;  // By a fold that reads its elements now.
  std::vector<int> uses_;
  std::vector<Fold> folds_;
  int64_t room_ = kMostFoldedBytes;
};

}  // namespace

void FoldConstants(Graph& graph, const PassContext& context) {
  const PassContext on_host = OnHost(context);
  ConstantFolder(graph, on_host).Run();
}

}  // namespace opreg
