#include "backends/cpu/backend.h"
#include "backends/cpu/kernels/gemm.h"

namespace opreg::cpu {
namespace {

Kernel BuildFullyConnected(KernelSetup& setup) {
  const int64_t hidden = setup.in(1).shape[0];
  const int64_t depth = setup.in(1).shape[1];
  const Gemm gemm(setup.out().shape.size() / hidden, hidden, depth);
  const Derived weights =
      setup.Derive(gemm.packing(), {1}, gemm.packed_size() * int64_t{sizeof(float)},
                   [=](std::span<const void* const> inputs, void* packed) {
                     gemm.Pack({static_cast<const float*>(inputs[0])}, static_cast<float*>(packed));
                   });
  return [=](const KernelCall& call) {
    gemm.Run(call, {.a = call.in<float>(0),
                    .a_stride = depth,
                    .packed = call.get<float>(weights),
                    .bias = call.in<float>(2),
                    .c = call.out<float>(),
                    .c_stride = hidden,
                    .adds_bias_last = true});
  };
}

}  // namespace

void RegisterFullyConnected(Transaction& tx) {
  AddKernel(tx, "FullyConnected", {"gemm", BuildFullyConnected});
}

}  // namespace opreg::cpu
