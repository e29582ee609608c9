#include "runtime/segment.h"

#include <algorithm>
#include <utility>

#include "base/text.h"
#include "compiler/plan_memory.h"
#include "graph/outputs.h"
#include "opreg/op_traits.h"
#include "opreg/rewriter.h"
#include "runtime/subgraph.h"

namespace opreg {
namespace {

Segment::Step MakeStep(const PassContext& context, const NodeView& node) {
  Segment::Step step{node.node().attrs, BindKernel(context, node, CompileSubgraph),
                     CountFlops(context.registry, node)};
  step.input_shapes.reserve(node.num_inputs());
  for (int i = 0; i < node.num_inputs(); ++i) step.input_shapes.push_back(node.in(i).shape);
  for (int i = 0; i < node.num_outputs(); ++i) step.output_shapes.push_back(node.out(i).shape);
  return step;
}

// Plans the arena of one side of a plan for a GPU, as if what the other side computes were empty.
// `placements` is for each node.
MemoryPlan PlanArena(Graph graph, std::vector<NodeMemory> needs,
                     const std::vector<Placement>& placements, bool is_gpu) {
  for (size_t i = 0; i < graph.nodes.size(); ++i) {
    if (needs[i].is_view || WritesGpu(placements[i]) == is_gpu) continue;
    needs[i] = {};
    for (const ValueId id : graph.nodes[i].outputs) graph.values[id].shape = {0};
  }
  return PlanMemory(graph, needs);
}

}  // namespace

Segment::Segment(const Graph& graph, const PassContext& context,
                 FunctionRef<int64_t(ValueId)> input_index, std::optional<DeferredGraph> rest)
    : outputs_(OutputsOf(graph)), rest_(std::move(rest)) {
  const std::vector<int> uses = CountUses(graph);
  std::vector<NodeMemory> needs(graph.nodes.size());
  for (size_t i = 0; i < graph.nodes.size(); ++i) {
    const NodeView node(graph, graph.nodes[i]);
    needs[i].is_view = IsView(context, node, uses);
    if (MayRewrite(context, node)) {
      needs[i].inplace_inputs = Indices(context.registry, kInplaceInputs, node.attrs());
    }
  }
  PlanMemory(graph, needs);  // Refuses what is too large before any kernel allocates for it.

  std::vector<Placement> placements(graph.nodes.size(), Placement::kHost);
  for (size_t i = 0; i < graph.nodes.size(); ++i) {
    if (needs[i].is_view) continue;
    const BoundKernel& kernel =
        steps_.emplace_back(MakeStep(context, {graph, graph.nodes[i]})).kernel;
    placements[i] = kernel.placement;
    needs[i].scratch_bytes = kernel.scratch_bytes;
    thread_scratch_bytes_ = std::max(thread_scratch_bytes_, kernel.thread_scratch_bytes);
  }
  const bool has_gpu = context.device == DeviceType::kGpu;
  const MemoryPlan memory =
      has_gpu ? PlanArena(graph, needs, placements, false) : PlanMemory(graph, needs);
  const MemoryPlan gpu_memory = has_gpu ? PlanArena(graph, needs, placements, true) : MemoryPlan();

  std::vector<Operand> operands(graph.values.size());
  for (size_t id = 0; id < operands.size(); ++id) {
    operands[id] = {Operand::kArena, memory.offsets[id]};
    if (!graph.values[id].constant) continue;
    operands[id] = {Operand::kConstant, std::ssize(constants_)};
    constants_.push_back(graph.values[id].constant);
  }
  elements_.resize(constants_.size());
  for (const ValueId id : graph.variables) {
    if (!graph.values[id].constant) operands[id] = {Operand::kInput, input_index(id)};
  }
  for (int i = 0; i < std::ssize(graph.outputs); ++i) {
    Operand& operand = operands[memory.owners[graph.outputs[i]]];
    if (operand.output < 0) operand.output = i;
  }

  size_t most_operands = 0;
  auto step = steps_.begin();
  for (size_t i = 0; i < graph.nodes.size(); ++i) {
    if (needs[i].is_view) continue;
    const Node& node = graph.nodes[i];
    for (const ValueId id : node.inputs) step->inputs.push_back(operands[memory.owners[id]]);
    for (const ValueId id : node.outputs) {
      if (WritesGpu(placements[i])) operands[id] = {Operand::kGpuArena, gpu_memory.offsets[id]};
      step->outputs.push_back(operands[id]);
    }
    if (ReadsGpu(placements[i]) && context.gpu != nullptr) UploadConstants(context, *step);
    BorrowConstants(*step);
    if (has_gpu && placements[i] == Placement::kHost) NoteHostUses(*step);
    (step++)->scratch_offset = (WritesGpu(placements[i]) ? gpu_memory : memory).scratch_offsets[i];
    most_operands = std::max(most_operands, node.inputs.size() + node.outputs.size());
  }
  for (const ValueId id : graph.outputs) output_operands_.push_back(operands[memory.owners[id]]);
  for (const Operand& operand : output_operands_) Borrow(operand);
  table_offset_ = memory.bytes;
  arena_bytes_ = table_offset_ + Aligned(static_cast<int64_t>(most_operands * sizeof(void*)));
  gpu_arena_bytes_ = gpu_memory.bytes;
}

void Segment::BorrowConstants(const Step& step) {
  for (int i = 0; i < std::ssize(step.inputs); ++i) {
    if (step.kernel.Reads(i)) Borrow(step.inputs[i]);
  }
}

void Segment::Borrow(const Operand& operand) {
  if (operand.space != Operand::kConstant) return;
  elements_[operand.at] = constants_[operand.at]->bytes.Borrow();
}

void Segment::UploadConstants(const PassContext& context, Step& step) {
  for (int i = 0; i < std::ssize(step.inputs); ++i) {
    if (step.inputs[i].space != Operand::kConstant) continue;
    const ConstantPtr& constant = constants_[step.inputs[i].at];
    const bool is_needed = constant->bytes.size() > 0 && step.kernel.Reads(i);
    step.inputs[i] = {Operand::kGpuConstant, std::ssize(gpu_constants_)};
    gpu_constants_.push_back(
        is_needed ? UploadConstant(context, constant->id, [&] { return constant; }) : nullptr);
  }
}

void Segment::NoteHostUses(const Step& step) {
  for (const std::vector<Operand>* operands : {&step.inputs, &step.outputs}) {
    for (const Operand& operand : *operands) {
      if (operand.space == Operand::kInput) host_inputs_.insert(operand.at);
      if (operand.output >= 0) host_outputs_.insert(operand.output);
    }
  }
}

HashSet<const Constant*> Segment::ListConstants() const {
  HashSet<const Constant*> all;
  for (size_t i = 0; i < constants_.size(); ++i) {
    all.insert(elements_[i] ? constants_[i].get() : HolderOf(*constants_[i]));
  }
  for (const Step& step : steps_) {
    for (const ConstantPtr& constant : step.kernel.derived) all.insert(constant.get());
  }
  return all;
}

void* Segment::ResolveComputed(const Operand& operand, const Frame& frame) {
  if (operand.space == Operand::kGpuArena) return frame.gpu_arena + operand.at;
  const bool may_be_placed = operand.output >= 0 && operand.output < std::ssize(frame.outputs);
  void* placed = may_be_placed ? frame.outputs[operand.output] : nullptr;
  return placed != nullptr ? placed : frame.arena + operand.at;
}

const void* Segment::Resolve(const Operand& operand, const Frame& frame) const {
  if (operand.space == Operand::kInput) return frame.inputs[operand.at];
  if (operand.space == Operand::kConstant) return elements_[operand.at].get();
  if (operand.space == Operand::kGpuConstant) return gpu_constants_[operand.at].get();
  return ResolveComputed(operand, frame);
}

void Segment::Run(const Step& step, const Frame& frame) const {
  const std::span inputs(reinterpret_cast<const void**>(frame.arena + table_offset_),
                         step.inputs.size());
  const std::span outputs(reinterpret_cast<void**>(frame.arena + table_offset_) + inputs.size(),
                          step.outputs.size());
  for (size_t i = 0; i < inputs.size(); ++i) inputs[i] = Resolve(step.inputs[i], frame);
  for (size_t i = 0; i < outputs.size(); ++i) outputs[i] = ResolveComputed(step.outputs[i], frame);
  std::byte* arena = WritesGpu(step.kernel.placement) ? frame.gpu_arena : frame.arena;
  Stream* stream = step.kernel.placement == Placement::kHost ? nullptr : frame.stream;
  WithContext([&] { return Describe(*step.attrs); },
              [&] {
                step.kernel.run({inputs, outputs, arena + step.scratch_offset, frame.threads,
                                 stream, frame.random, frame.observer});
              });
}

}  // namespace opreg
