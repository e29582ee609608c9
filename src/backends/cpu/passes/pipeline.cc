// Makes one step of a chain of layers whose images are too large for the cache, such as expand,
// depthwise and project.
#include "backends/cpu/kernels/pipeline.h"

#include <algorithm>

#include "backends/cpu/kernels/fused_conv.h"
#include "backends/cpu/passes/passes.h"
#include "backends/cpu/passes/stages.h"
#include "base/cpu_count.h"
#include "opreg/rewriter.h"
#include "ops/nn/pooling.h"
#include "ops/quantized/arithmetic.h"

namespace opreg::cpu {
namespace {

constexpr const char* kPipelineOp = "_opreg_pipeline";

using RowBuilder = RowKernel (*)(KernelSetup&);

// The first input of the node stands in for the images between the stages.
struct PipelineParams {
  Stages stages;
  std::vector<RowBuilder> builders;
};

Kernel BuildPipeline(KernelSetup& setup) {
  const auto& p = setup.params<PipelineParams>();
  Pipeline pipeline(setup);
  for (size_t i = 0; i < p.builders.size(); ++i) {
    StageSetup stage(setup, p.stages, i);
    pipeline.Append(stage, p.builders[i](stage), stage.first_input());
  }
  return pipeline;
}

// How a node would do as a stage.
struct Candidate {
  bool is_stage = false;
  RowBuilder build = nullptr;  // Null for a cast of bytes, which a pipeline does by itself.
  bool must_lead = false;
  bool overlaps = false;    // Its windows, down the image.
  int64_t cache_bytes = 0;  // Of its weights and of the rows that it reads.
};

Candidate WithWindow(const NodeView& node, const ops::Slide& down, RowBuilder build) {
  const Shape& in = node.in(0).shape;
  return {.is_stage = build != nullptr,
          .build = build,
          .overlaps = down.reach() > down.stride,
          .cache_bytes = in.size(2, 4) * WidthOf(node.in(0).dtype) * Pipeline::RingRows(down)};
}

Candidate AssessConvolution(const NodeView& node, std::string_view kernel) {
  const FusedConv conv(node);
  const bool is_quantized = kernel.starts_with("int8");
  const bool is_product = kernel.ends_with("gemm");
  RowBuilder build = nullptr;
  if (is_product) build = is_quantized ? BuildQuantizedConvolutionRows : BuildConvolutionRows;
  if (kernel.ends_with("depthwise")) {
    build = is_quantized ? BuildQuantizedDepthwiseRows : BuildDepthwiseRows;
  }
  Candidate candidate = WithWindow(node, conv.window.height, build);
  candidate.must_lead = is_product && !conv.is_pointwise();
  candidate.cache_bytes += node.in(FusedConv::Params::kWeight).bytes();
  return candidate;
}

Candidate Assess(const PassContext& context, const NodeView& node) {
  // Narrower rows would be too few rows for a product.
  constexpr int64_t kNarrowest = 24;
  const Shape& out = node.out().shape;
  if (out.rank() != 4 || out.size() == 0 || node.num_inputs() == 0 ||
      node.in(0).shape.size() == 0) {
    return {};
  }
  const auto kernel = [&]() -> std::string_view {
    const KernelDef* selected = SelectKernel(context, node);
    return selected != nullptr ? std::string_view(selected->name) : "";
  };
  if (MatchFusedConv(context, node, {}) != nullptr) {
    return out[2] < kNarrowest ? Candidate() : AssessConvolution(node, kernel());
  }
  if (const auto desc = Match<ops::PoolDesc>(context, node, {}); desc && desc->is_channels_last) {
    return WithWindow(node, desc->pool.window.height,
                      kernel() == "simd"       ? BuildPoolingRows
                      : kernel() == "int8 max" ? BuildByteMaxRows
                                               : nullptr);
  }
  if (Match<ops::QuantizeDesc>(context, node, {}) && kernel() == "simd") {
    return WithWindow(node, {}, BuildQuantizeRows);
  }
  return {.is_stage = node.num_inputs() == 1 &&
                      Match<CastDesc>(context, node, {kFromBytes.input, {DType::kFloat32}})};
}

class ChainFinder {
 public:
  ChainFinder(const Graph& graph, const PassContext& context)
      : graph_(graph), uses_(CountUses(graph)), readers_(graph.values.size(), kNone) {
    for (size_t i = 0; i < graph.nodes.size(); ++i) {
      candidates_.push_back(Assess(context, {graph, graph.nodes[i]}));
      if (candidates_[i].is_stage) readers_[graph.nodes[i].inputs[0]] = i;
    }
  }

  const Candidate& candidate(size_t node) const { return candidates_[node]; }

  // The nodes of the chain that starts at `first`, which may be just that one.
  std::vector<size_t> From(size_t first) const {
    // Rows that are computed twice for the sake of threads add up with each window.
    constexpr int kMostOverlaps = 2;
    const int64_t cache = SecondLevelCacheBytes();
    std::vector<size_t> chain = {first};
    int64_t bytes = candidates_[first].cache_bytes;
    for (int overlaps = 0; candidates_[first].is_stage;) {
      const ValueId image = graph_.nodes[chain.back()].outputs[0];
      const size_t next = readers_[image];
      if (next == kNone || uses_[image] > 1 || candidates_[next].must_lead ||
          BytesFrom(chain.back()) < cache / 2) {
        break;
      }
      bytes += candidates_[next].cache_bytes;
      overlaps += candidates_[next].overlaps ? 1 : 0;
      if (bytes > cache * 3 / 4 || overlaps > kMostOverlaps ||
          chain.size() == Pipeline::kMostNodes) {
        // It has to be cut somewhere, and the smallest image is the cheapest to write out.
        const auto is_smaller = [&](size_t a, size_t b) { return BytesFrom(a) < BytesFrom(b); };
        chain.erase(std::min_element(chain.rbegin(), chain.rend(), is_smaller).base(), chain.end());
        break;
      }
      chain.push_back(next);
    }
    return chain;
  }

 private:
  static constexpr size_t kNone = SIZE_MAX;

  int64_t BytesFrom(size_t node) const {
    return graph_.values[graph_.nodes[node].outputs[0]].bytes();
  }

  const Graph& graph_;
  std::vector<int> uses_;
  std::vector<size_t> readers_;  // For each value, a candidate whose image it is.
  std::vector<Candidate> candidates_;
};

Node MakePipeline(const Graph& graph, const PassContext& context, const ChainFinder& finder,
                  const std::vector<size_t>& chain) {
  PipelineParams p;
  std::vector<ValueId> inputs;
  for (const size_t index : chain) {
    const Node& stage = graph.nodes[index];
    const Candidate& candidate = finder.candidate(index);
    if (candidate.build == nullptr) continue;
    inputs.push_back(graph.nodes[chain[0]].inputs[0]);
    inputs.insert(inputs.end(), stage.inputs.begin() + 1, stage.inputs.end());
    p.stages.Append(context, {graph, stage});
    p.builders.push_back(candidate.build);
  }
  const Node& last = graph.nodes[chain.back()];
  return {MakeTypedAttrs(context.registry.GetOp(kPipelineOp), *last.attrs, std::move(p)), inputs,
          last.outputs};
}

// A pipeline takes the place of its last stage, by when all its inputs have been computed.
void BuildPipelines(Graph& graph, const PassContext& context) {
  const ChainFinder finder(graph, context);
  std::vector<bool> is_taken(graph.nodes.size());
  for (size_t first = 0; first < graph.nodes.size(); ++first) {
    if (is_taken[first]) continue;
    std::vector<size_t> chain = finder.From(first);
    if (chain.size() > 1 && finder.candidate(chain.back()).build == nullptr) chain.pop_back();
    if (chain.size() == 1) continue;
    for (const size_t index : chain) is_taken[index] = true;
    graph.nodes[chain.back()] = MakePipeline(graph, context, finder, chain);
  }
  RemoveUnused(graph);
}

}  // namespace

void AddPipelinesPass(Transaction& tx) {
  SetStagedKernel<PipelineParams>(
      DefineFusedOp(tx, kPipelineOp,
                    "Convolutions and pooling, run together one row of pixels at a time."),
      "rows", BuildPipeline);
  AddPass(tx, 930, "BuildPipelines", "Joins layers whose images would not stay in the cache.",
          BuildPipelines);
}

}  // namespace opreg::cpu
