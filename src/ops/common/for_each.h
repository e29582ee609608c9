// The usual form of a portable kernel: a function of one index and of raw pointers.
//
//   return ForEach(rows, cost, [=] OPREG_HD(int64_t row, const T* x, const T* bias, T* y) {...});
//
// The const pointers are the node's inputs in order, null for absent optional ones; the others are
// its outputs. Calls run in parallel and in any order, so each writes only its own part. The
// function captures plain values and does not throw, which lets a GPU run it too. Kernels that are
// sequential, need scratch memory or can fail are written as a Kernel instead.
#ifndef OPREG_OPS_COMMON_FOR_EACH_H_
#define OPREG_OPS_COMMON_FOR_EACH_H_

#include <type_traits>
#include <utility>

#include "opreg/descriptors.h"
#include "opreg/kernel.h"

namespace opreg::ops {
namespace internal {

template <typename Pointee>
Pointee* Argument(const KernelCall& call, size_t position, size_t num_inputs) {
  if constexpr (std::is_const_v<Pointee>) {
    return call.in<Pointee>(position);
  } else {
    return call.out<Pointee>(position - num_inputs);
  }
}

template <typename F, typename... Pointees>
void RunRange(const F& function, int64_t begin, int64_t end, Pointees*... pointers) {
  for (int64_t index = begin; index < end; ++index) function(index, pointers...);
}

template <typename F, typename... Pointees>
Kernel ForEach(int64_t count, int64_t cost, const F& function,
               void (F::* /*signature*/)(int64_t, Pointees*...) const) {
  return [=](const KernelCall& call) {
    call.ParallelFor(count, cost, [&](int64_t begin, int64_t end) {
      constexpr size_t kNumInputs = (size_t{std::is_const_v<Pointees>} + ...);
      [&]<size_t... kPositions>(std::index_sequence<kPositions...>) {
        RunRange(function, begin, end, Argument<Pointees>(call, kPositions, kNumInputs)...);
      }
      (std::index_sequence_for<Pointees...>());
    });
  };
}

}  // namespace internal

// `cost` is roughly the number of scalar operations in one call.
template <typename F>
Kernel ForEach(int64_t count, int64_t cost, const F& function) {
  static_assert(std::is_trivially_copy_constructible_v<F>, "capture plain values only");
  return internal::ForEach(count, cost, function, &F::operator());
}

// For kernels that only move elements, and so serve every dtype. Calls build(Word{}) with the
// unsigned integer that is as wide as `dtype`.
template <typename Build>
Kernel ByWidth(DType dtype, const Build& build) {
  switch (WidthOf(dtype)) {
    case 1:
      return build(uint8_t{});
    case 2:
      return build(uint16_t{});
    case 4:
      return build(uint32_t{});
    default:
      return build(uint64_t{});
  }
}

}  // namespace opreg::ops

#endif  // OPREG_OPS_COMMON_FOR_EACH_H_
