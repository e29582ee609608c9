#include "runtime/subgraph.h"

#include "compiler/passes.h"
#include "runtime/run_observer.h"
#include "runtime/segment.h"

namespace opreg {
namespace {

class NestedSegment final : public CompiledSubgraph {
 public:
  NestedSegment(Segment segment, KernelSetup& setup)
      : segment_(std::move(segment)), arena_(setup.ReserveScratch(segment_.arena_bytes())) {
    setup.ReserveLaneScratch(segment_.thread_scratch_bytes());
  }

  const Segment& segment() const { return segment_; }
  const std::vector<Value>& outputs() const override { return segment_.outputs(); }

  void Run(const KernelCall& call, std::span<const void* const> inputs) const override {
    call.observer->Check();
    const Segment::Frame frame = {inputs, call.get<std::byte>(arena_), call.lanes, call.random,
                                  call.observer};
    for (const Segment::Step& step : segment_.steps()) segment_.Run(step, frame);
  }

  const void* Output(const KernelCall& call, size_t index) const override {
    return segment_.Output(index, {{}, call.get<std::byte>(arena_)});  // It is never an input.
  }

 private:
  const Segment segment_;
  const Scratch arena_;
};

}  // namespace

std::shared_ptr<const CompiledSubgraph> CompileSubgraph(const Subgraph& subgraph,
                                                        const PassContext& context,
                                                        KernelSetup& setup,
                                                        std::vector<ConstantPtr>& constants) {
  Graph graph = subgraph.graph;
  Ints source_of(graph.values.size());
  for (size_t i = 0; i < subgraph.sources.size(); ++i) {
    const ValueId id = graph.variables.at(i);
    const Value& input = subgraph.inputs.at(source_of[id] = subgraph.sources[i]);
    graph.values[id] = {input.shape, input.dtype, input.constant, graph.values[id].name};
  }
  for (size_t i = 0; i < subgraph.output_shapes.size(); ++i) {
    Shape& shape = graph.values[graph.outputs.at(i)].shape;
    Require(shape.Merge(subgraph.output_shapes[i]),
            "one value of its subgraph is needed with shape ", shape, " and with ",
            subgraph.output_shapes[i]);
  }
  Optimize(graph, context);
  DetachOutputs(graph, context);  // Whatever a plug-in has done to that pass.
  const auto nested = std::make_shared<NestedSegment>(
      Segment(graph, context, [&](ValueId id) { return source_of[id]; }), setup);
  for (const Constant* constant : nested->segment().ListConstants()) {
    constants.emplace_back(nested, constant);
  }
  return nested;
}

}  // namespace opreg
