// How kernels see their tensors. A dtype is a value here and not a template parameter: kernels wait
// for memory, so a branch that all threads take alike costs nothing, and each is compiled once.
#ifndef OPREG_BACKENDS_CUDA_OPERANDS_H_
#define OPREG_BACKENDS_CUDA_OPERANDS_H_

#include <cstdint>

#include "base/elements.h"
#include "opreg/kernel.h"

namespace opreg::cuda {

// A tensor, or null. Trivially copyable.
struct Operand {
  OPREG_HD explicit operator bool() const { return data != nullptr; }
  OPREG_HD Operand operator+(int64_t elements) const {
    return {static_cast<char*>(data) + elements * WidthOf(dtype), dtype};
  }

  OPREG_HD float* floats() const { return static_cast<float*>(data); }  // For float32 alone.

  // For float32 and float16. On a GPU the conversions are one instruction each.
  OPREG_HD float operator[](int64_t i) const {
    if (dtype == DType::kFloat32) return static_cast<const float*>(data)[i];
    const Half half = static_cast<const Half*>(data)[i];
#ifdef __CUDA_ARCH__
    float value;
    asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(half.bits));
    return value;
#else
    return static_cast<float>(half);
#endif
  }
  OPREG_HD void Set(int64_t i, float value) const {
    if (dtype == DType::kFloat32) {
      static_cast<float*>(data)[i] = value;
      return;
    }
#ifdef __CUDA_ARCH__
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(static_cast<Half*>(data)[i].bits) : "f"(value));
#else
    static_cast<Half*>(data)[i] = Half(value);
#endif
  }

  // The operand of a kernel that only reads it.
  static Operand Of(const void* data, DType dtype) { return {const_cast<void*>(data), dtype}; }

  void* data = nullptr;
  DType dtype = DType::kFloat32;
};

// The first inputs and outputs of a node, with null for those that it lacks.
struct Operands {
  static constexpr int kInputs = 5;
  static constexpr int kOutputs = 3;

  Operands() = default;
  // Their dtypes, to which At adds the addresses.
  explicit Operands(const NodeView& node) {
    for (int i = 0; i < kInputs && i < node.num_inputs(); ++i) in[i].dtype = node.in(i).dtype;
    for (int i = 0; i < kOutputs && i < node.num_outputs(); ++i) out[i].dtype = node.out(i).dtype;
  }
  Operands At(const KernelCall& call) const {
    Operands all = *this;
    for (int i = 0; i < kInputs; ++i) all.in[i] = Operand::Of(call.in(i), in[i].dtype);
    for (int i = 0; i < kOutputs; ++i) all.out[i].data = call.out(i);
    return all;
  }

  Operand in[kInputs];
  Operand out[kOutputs];
};

}  // namespace opreg::cuda

#endif  // OPREG_BACKENDS_CUDA_OPERANDS_H_
