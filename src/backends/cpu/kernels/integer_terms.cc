#include "backends/cpu/kernels/integer_terms.h"

#include <algorithm>
#include <bit>
#include <cstring>

namespace opreg::cpu {

IntegerTerms::IntegerTerms(DType data, int64_t channels, int64_t columns)
    : dtype_(data), simd_(&ChooseIntegerGemmRoutines(data, channels < 32 || columns < 32)) {}

std::string IntegerTerms::packing() const {
  return Str(per_word(), " terms from ", int{simd_->data_zero}, " and ", int{simd_->weight_zero});
}

void IntegerTerms::WriteData(const uint8_t* bytes, int64_t count, void* terms) const {
  if (is_data_as_stored()) {
    std::memcpy(terms, bytes, count);
  } else {
    const auto write = per_word() == 2 ? bytes_->widen : bytes_->flip_sign;
    write(bytes, dtype_, static_cast<uint8_t*>(terms), count);
  }
}

void IntegerTerms::WriteZeros(int64_t words, void* terms) const {
  std::memset(terms, simd_->data_zero, words * sizeof(float));
}

void IntegerTerms::ClearWeights(const Gemm& gemm, float* packed) const {
  std::memset(packed, simd_->weight_zero, gemm.packed_size() * sizeof(float));
  std::fill_n(packed + gemm.packed_size(), gemm.columns(), 0);
}

void IntegerTerms::SetWeights(const Gemm& gemm, Run run, int64_t column, int64_t first_term,
                              float* packed) const {
  const Gemm::Column to = gemm.ColumnOf(column);
  int32_t sum = 0;
  const auto set = [&]<typename Term>(Term zero) {
    for (int64_t i = 0; i < run.count; ++i) {
      sum += run.first[i * run.stride];
      to.Set(packed, first_term + i, static_cast<Term>(run.first[i * run.stride] + zero));
    }
  };
  per_word() == 2 ? set(int16_t{0}) : set(simd_->weight_zero);
  float& bias = packed[gemm.packed_size() + column];
  bias = std::bit_cast<float>(std::bit_cast<int32_t>(bias) - simd_->data_zero * sum);
}

int8_t IntegerTerms::GetWeight(Gemm::Column column, int64_t term, const float* packed) const {
  return static_cast<int8_t>(per_word() == 2
                                 ? column.Get<int16_t>(packed, term)
                                 : column.Get<uint8_t>(packed, term) - simd_->weight_zero);
}

}  // namespace opreg::cpu
