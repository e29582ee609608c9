// All that only a GPU can run, but for two conversions in operands.h. The tests compile the kernels
// for the host, with an emulation ahead of this file on the include path.
#ifndef OPREG_BACKENDS_CUDA_HARDWARE_CUH_
#define OPREG_BACKENDS_CUDA_HARDWARE_CUH_

#include <cstdint>

#define OPREG_DEVICE __device__

namespace opreg::cuda::hardware {

template <int kThreads, typename Body>
__global__ void __launch_bounds__(kThreads) Entry(const __grid_constant__ Body body) {
  body(blockIdx.x, threadIdx.x);
}

// Queues body(block, thread) for each thread of each block. Unlike <<<>>>, it tells its own status.
template <int kThreads, typename Body>
cudaError_t Launch(cudaStream_t stream, uint32_t blocks, Body body) {
  void* arguments[] = {&body};
  return cudaLaunchKernel(Entry<kThreads, Body>, dim3(blocks), dim3(kThreads), arguments, 0,
                          stream);
}

// Memory that the threads of a block share.
template <typename T, int kCount>
__device__ T* Shared() {
  __shared__ T slots[kCount];
  return slots;
}

// Whether the thread of this rank takes part in its group. An emulation lets one stand for all.
__device__ inline bool RunsThread(uint32_t /*rank*/) { return true; }

// Each thread of a group calls step(its rank), and then the whole block meets.
template <typename Step>
__device__ void InStep(uint32_t rank, uint32_t /*group_size*/, const Step& step) {
  step(rank);
  __syncthreads();
}

}  // namespace opreg::cuda::hardware

#endif  // OPREG_BACKENDS_CUDA_HARDWARE_CUH_
