#include "graph/subgraph.h"

#include "compiler/bind_kernel.h"
#include "compiler/passes.h"
#include "graph/inference_traits.h"
#include "graph/propagate.h"
#include "runtime/program.h"

namespace opreg {
namespace {

template <typename T>
void Learn(T& known, const T& more) {
  Require(InferenceTraits<T>::Merge(known, more), "one value of its subgraph is needed with ",
          InferenceTraits<T>::kNoun, " ", known, " and with ", more);
}

}  // namespace

template <typename T>
void InferSubgraph(const Snapshot& registry, const Graph& subgraph, const Ints& sources,
                   std::vector<T>& inputs, std::vector<T>& outputs) {
  Graph graph = subgraph;
  const auto inner = [&](ValueId id) -> T& {
    return graph.values[id].*InferenceTraits<T>::kMember;
  };
  for (size_t i = 0; i < sources.size(); ++i) inner(graph.variables[i]) = inputs[sources[i]];
  for (size_t i = 0; i < outputs.size(); ++i) Learn(inner(graph.outputs[i]), outputs[i]);
  Propagate<T>(graph, registry);
  for (size_t i = 0; i < sources.size(); ++i) Learn(inputs[sources[i]], inner(graph.variables[i]));
  for (size_t i = 0; i < outputs.size(); ++i) outputs[i] = inner(graph.outputs[i]);
}

template void InferSubgraph(const Snapshot&, const Graph&, const Ints&, std::vector<Shape>&,
                            std::vector<Shape>&);
template void InferSubgraph(const Snapshot&, const Graph&, const Ints&, std::vector<DType>&,
                            std::vector<DType>&);

Subprogram::Subprogram(KernelSetup& setup, const Graph& subgraph, const Ints& sources,
                       const std::vector<Value>& inputs, const std::vector<Shape>& output_shapes) {
  Graph graph = subgraph;
  Ints source_of(graph.values.size());
  for (size_t i = 0; i < sources.size(); ++i) {
    Value& variable = graph.values[graph.variables[i]];
    const Value& input = inputs[sources[i]];
    variable = {input.shape, input.dtype, input.constant, variable.name};
    source_of[graph.variables[i]] = sources[i];
  }
  for (size_t i = 0; i < output_shapes.size(); ++i) {
    Learn(graph.values[graph.outputs[i]].shape, output_shapes[i]);
  }
  ApplyPlanPasses(graph, ContextOf(setup));
  program_ = std::make_shared<Program>(graph, ContextOf(setup));

  for (const ValueId id : program_->inputs()) sources_.push_back(source_of[id]);
  for (const ValueId id : graph.outputs) {
    outputs_.push_back({graph.values[id].shape, graph.values[id].dtype});
  }
  pointers_ = setup.ReserveScratch(std::ssize(sources_) * int64_t{sizeof(void*)});
  arena_ = setup.ReserveScratch(program_->arena_bytes());
  setup.ReserveLaneScratch(program_->lane_scratch_bytes());
  for (const Constant* constant : program_->ListConstants()) {
    ChargeTo(setup, ConstantPtr(program_, constant));
  }
}

void Subprogram::Run(const KernelCall& call, std::span<const void* const> inputs) const {
  if (Supervisor* supervisor = Supervisor::Current()) supervisor->BeforeSubgraph();
  const std::span pointers(call.get<const void*>(pointers_), sources_.size());
  for (size_t i = 0; i < pointers.size(); ++i) pointers[i] = inputs[sources_[i]];
  program_->Run({.inputs = pointers,
                 .arena = call.get<std::byte>(arena_),
                 .lanes = call.lanes,
                 .random = call.random});
}

const void* Subprogram::Output(const KernelCall& call, size_t index) const {
  const std::span pointers(call.get<const void*>(pointers_), sources_.size());
  return program_->Output(index, {pointers, call.get<std::byte>(arena_), call.lanes});
}

}  // namespace opreg
