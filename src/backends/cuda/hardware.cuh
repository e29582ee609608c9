// All that only a GPU can run, but for two conversions in operands.h. The tests compile the kernels
// for the host against tests/cuda/emulated_hardware.h instead.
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

// Whether the thread of this lane takes part in its team. An emulation lets one stand for all.
__device__ inline bool RunsLane(uint32_t /*lane*/) { return true; }

// Each lane of a team calls step(its number), and then the whole block meets.
template <typename Step>
__device__ void InStep(uint32_t lane, uint32_t /*lanes*/, const Step& step) {
  step(lane);
  __syncthreads();
}

}  // namespace opreg::cuda::hardware

#endif  // OPREG_BACKENDS_CUDA_HARDWARE_CUH_
