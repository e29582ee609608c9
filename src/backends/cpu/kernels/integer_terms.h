#ifndef OPREG_BACKENDS_CPU_KERNELS_INTEGER_TERMS_H_
#define OPREG_BACKENDS_CPU_KERNELS_INTEGER_TERMS_H_

#include "backends/cpu/kernels/gemm.h"

namespace opreg::cpu {

// Turns bytes into the terms that this processor's dot product takes, on both sides of a Gemm whose
// columns are whole vectors. Immutable and thread-safe.
class IntegerTerms {
 public:
  // `channels` is how many terms of a row follow each other in memory, at the least.
  IntegerTerms(DType data, int64_t channels, int64_t columns);

  const IntegerGemmRoutines& simd() const { return *simd_; }
  int64_t per_word() const { return simd_->terms_per_word; }
  std::string packing() const;

  bool is_data_as_stored() const { return per_word() == 4 && simd_->data_zero == 0; }
  void WriteData(const uint8_t* bytes, int64_t count, void* terms) const;
  void WriteZeros(int64_t words, void* terms) const;

  // The weights are the Gemm's panels, and then its bias. They are cleared, and then set in runs.
  static int64_t PackedSize(const Gemm& gemm) { return gemm.packed_size() + gemm.columns(); }
  static const float* BiasOf(const Gemm& gemm, const float* packed) {
    return packed + gemm.packed_size();
  }
  void ClearWeights(const Gemm& gemm, float* packed) const;
  struct Run {
    const int8_t* first;
    int64_t stride;
    int64_t count;
  };
  void SetWeights(const Gemm& gemm, Run run, int64_t column, int64_t first_term,
                  float* packed) const;
  int8_t GetWeight(Gemm::Column column, int64_t term, const float* packed) const;

 private:
  DType dtype_;
  const IntegerGemmRoutines* simd_;
  const ByteRoutines* bytes_ = &ChooseByteRoutines();
};

}  // namespace opreg::cpu

#endif  // OPREG_BACKENDS_CPU_KERNELS_INTEGER_TERMS_H_
