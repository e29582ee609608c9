#include "backends/cuda/capture.h"

#include <cstdlib>
#include <mutex>
#include <string_view>

namespace opreg::cuda {
namespace {

struct DestroyGraph {
  void operator()(cudaGraph_t graph) const { Succeeded(cudaGraphDestroy(graph)); }
};
using GraphPtr = std::unique_ptr<std::remove_pointer_t<cudaGraph_t>, DestroyGraph>;

class ExecutableGraph final : public Recording {
 public:
  ExecutableGraph(const Context& context, cudaStream_t stream, cudaGraph_t graph)
      : context_(context), stream_(stream) {
    OPREG_CUDA_CALL(cudaGraphGetNodes, graph, nullptr, &nodes_);
    OPREG_CUDA_CALL(cudaGraphInstantiateWithFlags, &graph_, graph, 0);
  }
  ExecutableGraph(const ExecutableGraph&) = delete;
  ExecutableGraph& operator=(const ExecutableGraph&) = delete;
  ~ExecutableGraph() override {
    context_.UseIfPossible([&] { Succeeded(cudaGraphExecDestroy(graph_)); });
  }

  bool Replay() override { return Succeeded(cudaGraphLaunch(graph_, stream_)); }
  int64_t bytes() const override { return kBytesPerNode * static_cast<int64_t>(nodes_); }

 private:
  static constexpr int64_t kBytesPerNode = 8192;  // A guess, since CUDA does not tell.

  const Context& context_;
  cudaStream_t stream_;
  cudaGraphExec_t graph_ = nullptr;
  size_t nodes_ = 0;
};

// Only this takes a stream out of capture, even if that has been spoilt. Null if it has.
GraphPtr EndCapture(cudaStream_t stream) noexcept {
  cudaGraph_t graph = nullptr;
  return GraphPtr(Succeeded(cudaStreamEndCapture(stream, &graph)) ? graph : nullptr);
}

GraphPtr CaptureGraph(const Context& context, cudaStream_t stream, FunctionRef<void()> queue) {
  const std::shared_lock lock(context.captures(), std::try_to_lock);
  if (!lock) return nullptr;
  // A call that a graph would miss, such as an allocation, is to fail. But only on this thread.
  const ScopedCaptureMode mode(cudaStreamCaptureModeThreadLocal);
  OPREG_CUDA_CALL(cudaStreamBeginCapture, stream, cudaStreamCaptureModeThreadLocal);
  try {
    queue();
  } catch (...) {
    EndCapture(stream);
    throw;
  }
  return EndCapture(stream);
}

}  // namespace

std::unique_ptr<Recording> Capture(const Context& context, cudaStream_t stream,
                                   FunctionRef<void()> queue) {
  const char* setting = std::getenv("OPREG_CUDA_GRAPHS");
  if (setting != nullptr && std::string_view(setting) == "0") return nullptr;
  try {
    const GraphPtr graph = CaptureGraph(context, stream, queue);
    return graph ? std::make_unique<ExecutableGraph>(context, stream, graph.get()) : nullptr;
  } catch (const Error&) {  // If the work itself is at fault, queueing it will say so.
    return nullptr;
  }
}

}  // namespace opreg::cuda
