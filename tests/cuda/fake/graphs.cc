// The runtime's functions for stream capture and graphs. Call::Enqueue does the capturing.
#include <cuda_runtime_api.h>

#include <utility>

#include "machine.h"

namespace fake_cuda {
namespace {

void* NewGraph(Call& call, Graph contents) {
  const auto graph = std::make_shared<Graph>(std::move(contents));
  ++call->devices[graph->device].usage.graphs;
  call->graphs[graph.get()] = graph;
  return graph.get();
}

std::shared_ptr<const Graph> LiveGraph(Call& call, const void* handle, bool executable) {
  call.device();
  const auto found = call->graphs.find(handle);
  call.Require(found != call->graphs.end() && found->second->executable == executable,
               "the graph was destroyed, or never made");
  return found->second;
}

// A launch that is under way keeps its work.
void DeleteGraph(Call& call, const void* handle, bool executable) {
  --call->devices[LiveGraph(call, handle, executable)->device].usage.graphs;
  call->graphs.erase(handle);
}

}  // namespace
}  // namespace fake_cuda

using fake_cuda::Call;
using fake_cuda::LiveGraph;
using fake_cuda::Role;
using fake_cuda::Runtime;

cudaError_t cudaThreadExchangeStreamCaptureMode(cudaStreamCaptureMode* mode) {
  return Runtime(__func__, Role::kSelects, [&](Call& call) {
    call.device();  // Nothing promises that this works without a context.
    std::swap(*mode, fake_cuda::ThreadCaptureMode());
  });
}

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, cudaStreamCaptureMode mode) {
  return Runtime(__func__, Role::kWorks, [&](Call& call) {
    const fake_cuda::Stream* queue = call.OwnStream(stream);
    call.Require(queue != nullptr, "this is a default stream", cudaErrorStreamCaptureUnsupported);
    call.Require(!queue->blocking, "the fake captures only non-blocking streams");
    call.Require(!call->captures.contains(queue), "the stream is capturing already",
                 cudaErrorIllegalState);
    call->captures[queue] = {
        mode, std::this_thread::get_id(), false, {queue->device, false, {}, {}}};
  });
}

cudaError_t cudaStreamIsCapturing(cudaStream_t stream, cudaStreamCaptureStatus* pCaptureStatus) {
  return Runtime(__func__, Role::kWorks, [&](Call& call) {
    const auto found = call->captures.find(call.AnyStream(stream));
    *pCaptureStatus = found == call->captures.end() ? cudaStreamCaptureStatusNone
                      : found->second.invalidated   ? cudaStreamCaptureStatusInvalidated
                                                    : cudaStreamCaptureStatusActive;
  });
}

cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t* pGraph) {
  return Runtime(__func__, Role::kFinishes, [&](Call& call) {
    const auto found = call->captures.find(call.AnyStream(stream));
    call.Require(found != call->captures.end(), "the stream is not capturing",
                 cudaErrorIllegalState);
    call.Require(found->second.mode == cudaStreamCaptureModeRelaxed ||
                     found->second.thread == std::this_thread::get_id(),
                 "another thread began the capture", cudaErrorStreamCaptureWrongThread);
    fake_cuda::Capture capture = std::move(call->captures.extract(found).mapped());
    *pGraph = nullptr;
    if (capture.invalidated) Call::Fail(cudaErrorStreamCaptureInvalidated);
    if (call.fails_on_request()) return;
    *pGraph = static_cast<cudaGraph_t>(fake_cuda::NewGraph(call, std::move(capture.graph)));
  });
}

cudaError_t cudaGraphGetNodes(cudaGraph_t graph, cudaGraphNode_t* nodes, size_t* numNodes) {
  return Runtime(__func__, Role::kWorks, [&](Call& call) {
    call.Require(nodes == nullptr, "the fake only counts nodes");
    *numNodes = LiveGraph(call, graph, /*executable=*/false)->work.size();
  });
}

cudaError_t cudaGraphInstantiateWithFlags(cudaGraphExec_t* pGraphExec, cudaGraph_t graph,
                                          unsigned long long flags) {
  return Runtime(__func__, Role::kAllocates, [&](Call& call) {
    call.Require(flags == 0, "the fake lacks these flags");
    fake_cuda::Graph copy = *LiveGraph(call, graph, /*executable=*/false);
    copy.executable = true;
    *pGraphExec = static_cast<cudaGraphExec_t>(fake_cuda::NewGraph(call, std::move(copy)));
  });
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t graphExec, cudaStream_t stream) {
  return Runtime(__func__, Role::kWorks, [&](Call& call) {
    fake_cuda::Stream* queue = call.OwnStream(stream);
    const auto graph = LiveGraph(call, graphExec, /*executable=*/true);
    call.Require(graph->device == call.device(), "the graph belongs to another device");
    call.ForbidInCaptureOf(queue);
    for (const uintptr_t address : graph->allocations) {
      const auto found = call->allocations.find(address);
      call.Require(found != call->allocations.end() && found->second.freed.stream == nullptr,
                   "the graph uses memory that has been freed");
      call.Use(queue, found->second);
    }
    ++call.usage().graph_launches;
    call.Enqueue(queue, [graph] {
      for (const std::function<void()>& work : graph->work) work();
    });
  });
}

cudaError_t cudaGraphDestroy(cudaGraph_t graph) {
  return Runtime(__func__, Role::kFinishes,
                 [&](Call& call) { fake_cuda::DeleteGraph(call, graph, /*executable=*/false); });
}

cudaError_t cudaGraphExecDestroy(cudaGraphExec_t graphExec) {
  return Runtime(__func__, Role::kFinishes,
                 [&](Call& call) { fake_cuda::DeleteGraph(call, graphExec, /*executable=*/true); });
}
