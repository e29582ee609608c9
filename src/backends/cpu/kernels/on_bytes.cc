#include "backends/cpu/kernels/on_bytes.h"

#include <algorithm>
#include <cmath>

#include "backends/cpu/kernels/integer_terms.h"
#include "base/integers.h"
#include "ops/quantized/arithmetic.h"

namespace opreg::cpu {
namespace {

constexpr int kInputsPerTensor = 3;

// The n-th quantised tensor of a node.
struct QuantizedInput {
  QuantizedInput(const NodeView& node, int n)
      : input(kInputsPerTensor * n),
        dtype(node.in(input).dtype),
        channels(node.in(input).shape.back()) {}

  const uint8_t* bytes(const KernelCall& call) const { return call.in<uint8_t>(input); }
  float unit(const KernelCall& call) const {
    return ops::BoundOf(call, input + 1) / static_cast<float>(ops::LevelsOf(dtype));
  }

  int input;
  DType dtype;
  int64_t channels;
};

int64_t OffsetOfMatrix(const Shape& batch, const MatrixLayout& layout, int64_t index) {
  int64_t offset = layout.first;
  for (int axis = batch.rank() - 1; axis >= 0; index /= batch[axis--]) {
    offset += index % batch[axis] * layout.batch_strides[axis];
  }
  return offset;
}

class IntegerMatmul {
 public:
  IntegerMatmul(KernelSetup& setup, const MatrixProduct& product)
      : p_(product),
        a_(setup, 0),
        b_(setup, 1),
        terms_(a_.dtype, p_.depth, p_.columns),
        words_(CeilDiv(p_.depth, terms_.per_word())),
        gemm_(p_.rows, RoundUp(p_.columns, terms_.simd().lanes), words_, true, terms_.simd()),
        zeros_(p_.columns) {
    const int64_t words = IntegerTerms::PackedSize(gemm_) + CheckedProduct({p_.rows + 1, words_}) +
                          p_.columns + gemm_.most_region_size();
    setup.ReserveLaneScratch(CheckedProduct({words, sizeof(float)}));
  }

  void operator()(const KernelCall& call) const {
    call.ParallelFor(p_.batch.size(), gemm_.pieces() * gemm_.piece_cost(),
                     [&](int64_t begin, int64_t end, std::byte* scratch) {
                       for (int64_t i = begin; i < end; ++i) {
                         Multiply(call, i, reinterpret_cast<float*>(scratch));
                       }
                     });
  }

 private:
  void Multiply(const KernelCall& call, int64_t index, float* packed) const {
    float* const rows = packed + IntegerTerms::PackedSize(gemm_);
    float* const scale = rows + (p_.rows + 1) * words_;
    float* const sums = scale + p_.columns;
    const auto* b = call.in<int8_t>(b_.input) + OffsetOfMatrix(p_.batch, p_.b, index);
    terms_.ClearWeights(gemm_, packed);
    for (int64_t column = 0; column < p_.columns; ++column) {
      terms_.SetWeights(gemm_, {b + column * p_.b.column_stride, p_.b.row_stride, p_.depth}, column,
                        0, packed);
    }
    WriteRows(a_.bytes(call) + OffsetOfMatrix(p_.batch, p_.a, index), rows);
    std::fill_n(scale, p_.columns, a_.unit(call) * b_.unit(call) * static_cast<float>(p_.alpha));
    float* const c = call.out<float>() + OffsetOfMatrix(p_.batch, p_.c, index);
    const auto write = [&](const Gemm::Region& done) {
      requantize_({.rows = done.rows,
                   .columns = std::min(done.columns, p_.columns - done.first_column),
                   .sums = {sums, done.columns},
                   .scale = scale,
                   .shift = zeros_.data(),
                   .output = c + done.first_row * p_.c.row_stride + done.first_column,
                   .pitch = p_.c.row_stride});
    };
    gemm_.StreamPieces({.a = rows,
                        .a_stride = words_,
                        .packed = packed,
                        .bias = IntegerTerms::BiasOf(gemm_, packed),
                        .c = sums},
                       0, gemm_.pieces(), write);
  }

  // The row after the last is where the bytes are gathered.
  void WriteRows(const uint8_t* a, float* rows) const {
    auto* const bytes = reinterpret_cast<uint8_t*>(rows + p_.rows * words_);
    const int64_t count = words_ * terms_.per_word();
    const bool is_ragged = count != p_.depth || p_.a.column_stride != 1;
    std::fill_n(bytes, count, 0);
    for (int64_t row = 0; row < p_.rows; ++row) {
      const uint8_t* const from = a + row * p_.a.row_stride;
      for (int64_t k = 0; is_ragged && k < p_.depth; ++k) bytes[k] = from[k * p_.a.column_stride];
      terms_.WriteData(is_ragged ? bytes : from, count, rows + row * words_);
    }
  }

  MatrixProduct p_;
  QuantizedInput a_;
  QuantizedInput b_;
  IntegerTerms terms_;
  int64_t words_;  // Of a row.
  Gemm gemm_;
  std::vector<float> zeros_;
  void (*requantize_)(const Requantization&) = ChooseByteRoutines().requantize;
};

}  // namespace

Kernel BuildRequantize(KernelSetup& setup) {
  const auto p = setup.params<RequantizeParams>();
  const int range = setup.num_inputs() - 2;
  const int64_t channels = setup.out().shape.back();
  std::vector<QuantizedInput> parts = {{setup, 0}};
  for (int n = 1; p.work == RequantizeParams::kConcat && n < range / kInputsPerTensor; ++n) {
    parts.emplace_back(setup, n);
  }
  std::optional<QuantizedInput> addend;
  if (p.work == RequantizeParams::kAdd) addend.emplace(setup, 1);
  const bool is_scaled = p.work == RequantizeParams::kScaleShift;
  const bool only_moves = p.work == RequantizeParams::kConcat && p.activation == FusedActivation();
  return [=, dtype = setup.out().dtype, rows = setup.out().shape.size() / channels,
          ones = std::vector<float>(channels, 1), zeros = std::vector<float>(channels),
          requantize = ChooseByteRoutines().requantize](const KernelCall& call) {
    const float factor = ops::FactorOf(p.levels, ops::BoundOf(call, range));
    call.ParallelFor(rows, channels / 2 + 1, [&](int64_t begin, int64_t end) {
      uint8_t* output = call.out<uint8_t>() + begin * channels;
      for (const QuantizedInput& part : parts) {
        const uint8_t* const bytes = part.bytes(call) + begin * part.channels;
        // Then no byte moves by half a unit.
        if (only_moves && part.dtype == dtype && std::abs(part.unit(call) * factor - 1) < 1e-3F) {
          for (int64_t row = 0; row < end - begin; ++row) {
            std::copy_n(bytes + row * part.channels, part.channels, output + row * channels);
          }
        } else {
          requantize({.rows = end - begin,
                      .columns = part.channels,
                      .sums = {bytes, part.channels, part.dtype, part.unit(call)},
                      .scale = is_scaled ? call.in<float>(range - 2) : ones.data(),
                      .shift = is_scaled ? call.in<float>(range - 1) : zeros.data(),
                      .residual = addend ? addend->bytes(call) + begin * channels : nullptr,
                      .residual_dtype = addend ? addend->dtype : DType::kUnknown,
                      .residual_unit = addend ? addend->unit(call) : 0,
                      .activation = p.activation,
                      .factor = factor,
                      .output = output,
                      .dtype = dtype,
                      .pitch = channels});
        }
        output += part.channels;
      }
    });
  };
}

Kernel BuildIntegerMatmul(KernelSetup& setup) {
  return IntegerMatmul(setup, setup.params<IntegerMatmulParams>().product);
}

}  // namespace opreg::cpu
