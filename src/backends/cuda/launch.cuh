// The two forms of a kernel: a thread for each element, or a thread group for each reduction.
//
//   return ForEachElement(setup, [=] OPREG_DEVICE(uint32_t i, const Operands& t) {
//     t.out[0].Set(i, 2 * t.in[0][i]);
//   });
#ifndef OPREG_BACKENDS_CUDA_LAUNCH_CUH_
#define OPREG_BACKENDS_CUDA_LAUNCH_CUH_

#include <algorithm>
#include <bit>

#include "backends/cuda/calls.h"
#include "backends/cuda/hardware.cuh"
#include "backends/cuda/operands.h"
#include "base/integers.h"
#include "opreg/device.h"

namespace opreg::cuda {

inline constexpr uint32_t kBlockThreads = 256;

template <typename Body>
void QueueBlocks(const KernelCall& call, int64_t blocks, const Body& body) {
  auto* stream = static_cast<cudaStream_t>(call.stream->native_handle());
  Check(hardware::Launch<kBlockThreads>(stream, blocks, body), "cudaLaunchKernel");
}

template <typename F>
struct EachElement {
  OPREG_DEVICE void operator()(uint32_t block, uint32_t thread) const {
    const uint32_t index = block * kBlockThreads + thread;
    if (index < count) function(index, operands);
  }
  uint32_t count;
  F function;
  Operands operands;
};

// Queues function(i, operands) for each i below `count`, which is from 1 to INT32_MAX.
template <typename F>
void QueueElements(const KernelCall& call, int64_t count, const Operands& operands,
                   const F& function) {
  QueueBlocks(call, CeilDiv(count, kBlockThreads),
              EachElement<F>{static_cast<uint32_t>(count), function, operands});
}

// A kernel that does so for each element of output 0, with the operands of its node.
template <typename F>
Kernel ForEachElement(const NodeView& node, const F& function) {
  return [function, count = node.out().shape.size(), operands = Operands(node)](
             const KernelCall& call) { QueueElements(call, count, operands.At(call), function); };
}

// How the threads of a block form groups. Neighbouring threads should read neighbouring elements,
// so they share a group if the reduction axis is contiguous, and else belong to different ones.
struct ThreadLayout {
  static constexpr uint32_t kElementsPerThread = 4;

  // Such groups need not make the same calls, so their loops may depend on the data.
  static ThreadLayout OneBlockEach(int64_t rows) {
    return {rows, kElementsPerThread * kBlockThreads, true};
  }

  ThreadLayout(int64_t row_count, int64_t row_length, bool is_contiguous)
      : rows(row_count), length(row_length) {
    constexpr uint32_t kWarpThreads = 32;
    const uint32_t fewest_groups = is_contiguous ? 1 : std::min(std::bit_ceil(rows), kWarpThreads);
    group_size =
        std::min(std::bit_ceil(length / kElementsPerThread), kBlockThreads / fewest_groups);
    groups = kBlockThreads / group_size;
    thread_step = is_contiguous ? 1 : groups;
    group_step = is_contiguous ? group_size : 1;
  }

  int64_t blocks() const { return CeilDiv(rows, groups); }

  uint32_t rows;
  uint32_t length;
  uint32_t group_size;   // A power of two.
  uint32_t groups;       // Of a block.
  uint32_t thread_step;  // In threads.
  uint32_t group_step;
};

// The threads that work on one row, which runs along the reduction axis. Every call ends with a
// barrier of the whole block, so all groups must make the same calls. For that, a group beyond the
// last row goes through the motions.
class ThreadGroup {
 public:
  OPREG_DEVICE ThreadGroup(const ThreadLayout& layout, uint32_t block, uint32_t thread)
      : size_(layout.group_size),
        thread_step_(layout.thread_step),
        rank_(thread / thread_step_ % size_),
        first_slot_(thread - rank_ * thread_step_),
        row_(block * layout.groups + first_slot_ / layout.group_step),
        length_(row_ < layout.rows ? layout.length : 0) {
    if (length_ == 0) row_ = 0;
  }

  OPREG_DEVICE uint32_t row() const { return row_; }
  OPREG_DEVICE uint32_t rank() const { return rank_; }

  // Calls visit(k) for each position of the row.
  template <typename Visitor>
  OPREG_DEVICE void ForEach(const Visitor& visit) const {
    ForEach(0, length_, visit);
  }
  template <typename Visitor>
  OPREG_DEVICE void ForEach(uint32_t begin, uint32_t end, const Visitor& visit) const {
    InStep([&](uint32_t rank) {
      for (uint32_t k = begin + rank; k < end; k += size_) visit(k);
    });
  }

  template <typename Action>
  OPREG_DEVICE void Once(const Action& act) const {
    InStep([&](uint32_t rank) {
      if (rank == 0 && length_ > 0) act();
    });
  }

  // Combines term(k) over the row, in an order that the shape alone decides.
  template <typename T, typename Combine, typename Term>
  OPREG_DEVICE T Fold(T identity, const Combine& combine, const Term& term) const {
    T* slots = hardware::Shared<T, kBlockThreads>() + first_slot_;
    InStep([&](uint32_t rank) {
      T partial = identity;
      for (uint32_t k = rank; k < length_; k += size_) partial = combine(partial, term(k));
      slots[rank * thread_step_] = partial;
    });
    for (uint32_t half = size_ / 2; half > 0; half /= 2) {
      InStep([&](uint32_t rank) {
        if (rank >= half) return;
        T& own = slots[rank * thread_step_];
        own = combine(own, slots[(rank + half) * thread_step_]);
      });
    }
    T total = identity;
    InStep([&](uint32_t /*rank*/) { total = slots[0]; });
    return total;
  }

  template <typename Term>
  OPREG_DEVICE float Sum(const Term& term) const {
    return Fold(
        0.0F, [](float a, float b) { return a + b; }, term);
  }

 private:
  template <typename Step>
  OPREG_DEVICE void InStep(const Step& step) const {
    hardware::InStep(rank_, size_, step);
  }

  uint32_t size_;
  uint32_t thread_step_;
  uint32_t rank_;
  uint32_t first_slot_;
  uint32_t row_;
  uint32_t length_;
};

template <typename F>
struct EachRow {
  OPREG_DEVICE void operator()(uint32_t block, uint32_t thread) const {
    const ThreadGroup group(layout, block, thread);
    if (hardware::RunsThread(group.rank())) function(group, operands);
  }
  ThreadLayout layout;
  F function;
  Operands operands;
};

// Queues function(group, operands) for each row.
template <typename F>
void QueueRows(const KernelCall& call, const ThreadLayout& layout, const Operands& operands,
               const F& function) {
  QueueBlocks(call, layout.blocks(), EachRow<F>{layout, function, operands});
}

// A kernel that does so with the operands of its node.
template <typename F>
Kernel ForEachRow(const NodeView& node, const ThreadLayout& layout, const F& function) {
  return [layout, function, operands = Operands(node)](const KernelCall& call) {
    QueueRows(call, layout, operands.At(call), function);
  };
}

}  // namespace opreg::cuda

#endif  // OPREG_BACKENDS_CUDA_LAUNCH_CUH_
