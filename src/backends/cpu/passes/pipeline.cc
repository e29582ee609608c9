// A chain of layers whose images are too large for the cache, such as expand, depthwise and
// project, as one step. A row of the output pulls the rows that it needs through the stages, and
// between two stages there is only a ring of as many rows as a window is high.
#include <algorithm>
#include <array>

#include "backends/cpu/kernels/fused_conv.h"
#include "backends/cpu/kernels/row_kernel.h"
#include "backends/cpu/passes/passes.h"
#include "backends/cpu/passes/stages.h"
#include "base/cpu_count.h"
#include "opreg/rewriter.h"
#include "ops/nn/pooling.h"

namespace opreg::cpu {
namespace {

constexpr const char* kPipelineOp = "_opreg_pipeline";
constexpr size_t kMostStages = 8;

using RowBuilder = RowKernel (*)(KernelSetup&);

// The first input of the node stands in for the images between the stages.
struct PipelineParams {
  Stages stages;
  std::vector<RowBuilder> builders;
};

int64_t RingRows(const ops::Slide& down) { return std::min(down.reach(), down.in); }

class Pipeline {
 public:
  explicit Pipeline(KernelSetup& setup) : batch_(setup.out().shape[0]) {
    const auto& p = setup.params<PipelineParams>();
    int64_t ring_bytes = 0;
    for (size_t i = 0; i < p.builders.size(); ++i) {
      StageSetup part(setup, p.stages, i);
      const RowKernel kernel = p.builders[i](part);
      stages_.push_back(
          {kernel, part.first_input(), part.num_inputs(), ring_bytes, part.out().shape.size(2, 4)});
      if (i > 0)
        ring_bytes += Aligned(RingRows(kernel.down) * stages_[i - 1].row_size * sizeof(float));
      cost_ += batch_ * kernel.down.out * kernel.cost;
    }
    setup.ReserveLaneScratch(ring_bytes);
  }

  void operator()(const KernelCall& call) const {
    if (const Kernel& prepare = stages_[0].kernel.prepare) prepare(call);
    // Each part computes the rows above it that its windows reach again, so parts are few.
    constexpr int64_t kRowsPerPart = 14;
    const Stage& last = stages_.back();
    const int64_t rows = batch_ * last.kernel.down.out;
    const int64_t parts =
        call.lanes.count * std::max<int64_t>(rows / kRowsPerPart / call.lanes.count, 1);
    call.ParallelFor(parts, cost_ / parts, [&](int64_t begin, int64_t end, std::byte* rings) {
      Progress progress{};
      for (int64_t row = rows * begin / parts; row < rows * end / parts; ++row) {
        Compute(call, rings, progress, stages_.size() - 1, row,
                call.out<float>() + row * last.row_size);
      }
    });
  }

 private:
  struct Stage {
    RowKernel kernel;
    int first_input;
    int num_inputs;
    int64_t ring_offset;  // Of the ring that it reads.
    int64_t row_size;     // Of its output.
  };
  using Progress = std::array<int64_t, kMostStages>;  // The end of the rows in each stage's ring.

  // NOLINTNEXTLINE(misc-no-recursion): at most kMostStages deep.
  void Compute(const KernelCall& call, std::byte* rings, Progress& progress, size_t index,
               int64_t row, float* output) const {
    const Stage& stage = stages_[index];
    const ops::Slide& down = stage.kernel.down;
    ImageRows input = {call.in<float>(0), batch_ * down.in};
    if (index > 0) {
      auto* ring = reinterpret_cast<float*>(rings + stage.ring_offset);
      input = {ring, RingRows(down)};
      const int64_t top = row / down.out * down.in;
      const int64_t start = down.Start(row % down.out);
      int64_t& next = progress[index];
      for (next = std::max(next, top + std::clamp<int64_t>(start, 0, down.in));
           next < top + std::min(start + down.reach(), down.in); ++next) {
        Compute(call, rings, progress, index - 1, next,
                ring + next % input.count * stages_[index - 1].row_size);
      }
    }
    KernelCall part = call;
    part.inputs = call.inputs.subspan(stage.first_input, stage.num_inputs);
    stage.kernel.compute(part, input, row, output);
  }

  int64_t batch_;
  int64_t cost_ = 0;
  std::vector<Stage> stages_;
};

// How a node would do as a stage.
struct Candidate {
  RowBuilder build = nullptr;  // Null if it cannot be one.
  bool must_lead = false;
  bool overlaps = false;    // Its windows, down the image.
  int64_t cache_bytes = 0;  // Of its weights and of the rows that it reads.
};

Candidate Assess(const PassContext& context, const NodeView& node) {
  // Narrower rows would be too few rows for a product.
  constexpr int64_t kNarrowest = 24;
  const bool is_conv = MatchFusedConv(context, node) != nullptr;
  const std::optional<ops::PoolDesc> pooling = Match<ops::PoolDesc>(context, node);
  if (!is_conv && !pooling) return {};
  const Shape& in = node.in(0).shape;
  const Shape& out = node.out().shape;
  if (out.rank() != 4 || out[2] < kNarrowest || in.size() == 0 || out.size() == 0) return {};
  const std::string& kernel = SelectKernel(context, node)->name;
  const ops::Slide down = (is_conv ? FusedConv(node).window : pooling->pool.window).height;
  return {.build = kernel == "gemm"        ? BuildConvolutionRows
                   : kernel == "depthwise" ? BuildDepthwiseRows
                   : kernel == "simd"      ? BuildPoolingRows
                                           : nullptr,
          .must_lead = kernel == "gemm" && !FusedConv(node).is_pointwise(),
          .overlaps = down.reach() > down.stride,
          .cache_bytes = node.in(0).bytes() / (in[0] * down.in) * RingRows(down) +
                         (is_conv ? node.in(FusedConv::Params::kWeight).bytes() : 0)};
}

class ChainFinder {
 public:
  ChainFinder(const Graph& graph, const PassContext& context)
      : graph_(graph), uses_(CountUses(graph)), readers_(graph.values.size(), kNone) {
    for (size_t i = 0; i < graph.nodes.size(); ++i) {
      candidates_.push_back(Assess(context, {graph, graph.nodes[i]}));
      if (candidates_[i].build != nullptr) readers_[graph.nodes[i].inputs[0]] = i;
    }
  }

  const Candidate& candidate(size_t node) const { return candidates_[node]; }

  // The nodes of the chain that starts at `first`, which may be just that one.
  std::vector<size_t> From(size_t first) const {
    // ImageRows that are computed twice for the sake of threads add up with each window.
    constexpr int kMostOverlaps = 2;
    const int64_t cache = SecondLevelCacheBytes();
    std::vector<size_t> chain = {first};
    int64_t bytes = candidates_[first].cache_bytes;
    for (int overlaps = 0; candidates_[first].build != nullptr;) {
      const ValueId image = graph_.nodes[chain.back()].outputs[0];
      const size_t next = readers_[image];
      if (next == kNone || uses_[image] > 1 || candidates_[next].must_lead ||
          BytesFrom(chain.back()) < cache / 2) {
        break;
      }
      bytes += candidates_[next].cache_bytes;
      overlaps += candidates_[next].overlaps ? 1 : 0;
      if (bytes > cache * 3 / 4 || overlaps > kMostOverlaps || chain.size() == kMostStages) {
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
    inputs.push_back(graph.nodes[chain[0]].inputs[0]);
    inputs.insert(inputs.end(), stage.inputs.begin() + 1, stage.inputs.end());
    p.stages.Append(context.registry, {graph, stage});
    p.builders.push_back(finder.candidate(index).build);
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
    const std::vector<size_t> chain = finder.From(first);
    if (chain.size() == 1) continue;
    for (const size_t index : chain) is_taken[index] = true;
    graph.nodes[chain.back()] = MakePipeline(graph, context, finder, chain);
  }
  RemoveUnused(graph);
}

}  // namespace

void AddPipelinesPass(Transaction& tx) {
  const auto build = [](KernelSetup& setup) { return Pipeline(setup); };
  DefineFusedOp(tx, kPipelineOp,
                "Convolutions and pooling, run together one row of pixels at a time.")
      .set(kFlops, [](const NodeView& node) { return node.params<PipelineParams>().stages.flops; })
      .set(KernelKey(DeviceType::kCpu), {"rows", build, nullptr, true}, kTunedKernelLevel);
  AddPass(tx, 930, "BuildPipelines", "Joins layers whose images would not stay in the cache.",
          BuildPipelines);
}

}  // namespace opreg::cpu
