// Kernels whose output element depends on the input elements at the same place.
#include "backends/cuda/elementwise.h"
#include "backends/cuda/kernels.h"
#include "backends/cuda/launch.cuh"
#include "ops/common/descriptors.h"
#include "ops/elementwise/activation.h"
#include "ops/elementwise/formulas.h"
#include "ops/elementwise/functions.h"
#include "ops/nn/batch_norm.h"

namespace opreg::cuda {
namespace {

template <typename Function>
Kernel BuildMap(KernelSetup& setup, const Function& function) {
  return ForEachElement(setup, [function] OPREG_DEVICE(uint32_t i, const Operands& t) {
    t.out[0].Set(i, function(t.in[0][i]));
  });
}

// A whole table is one kernel, in which the compiler makes a jump of the search for the row.
Kernel BuildUnary(KernelSetup& setup, const ops::UnaryDesc& desc) {
  return ForEachElement(setup, [desc] OPREG_DEVICE(uint32_t i, const Operands& t) {
    const float x = t.in[0][i];
    float y = 0;
    int row = 0;
    ops::VisitUnaryFunctions([&](const char*, const char*, unsigned, auto function) {
      if (row++ == desc.function) y = static_cast<float>(function(x));
    });
    t.out[0].Set(i, y);
  });
}

Kernel BuildBinary(KernelSetup& setup, const ops::BinaryDesc& desc) {
  const Shape& second = setup.in(setup.num_inputs() - 1).shape;
  const OffsetCalculator offsets(
      OffsetCalculator::Broadcasting(setup.out().shape, {setup.in(0).shape, second}));
  // As in MXNet, the scalar is first converted to the dtype of the tensor.
  auto scalar = static_cast<float>(desc.scalar.value_or(0));
  if (setup.out().dtype == DType::kFloat16) scalar = static_cast<float>(Half(scalar));
  const int chosen = desc.function;
  const bool is_swapped = desc.scalar_is_left;
  return ForEachElement(setup, [=] OPREG_DEVICE(uint32_t i, const Operands& t) {
    const OffsetCalculator::Offsets at = offsets(i);
    const float tensor = t.in[0][at.of[0]];
    const float other = t.in[1] ? t.in[1][at.of[1]] : scalar;
    const float a = is_swapped ? other : tensor;
    const float b = is_swapped ? tensor : other;
    float y = 0;
    int row = 0;
    ops::VisitBinaryFunctions([&](const char*, auto function) {
      if (row++ == chosen) y = static_cast<float>(function(a, b));
    });
    t.out[0].Set(i, y);
  });
}

// Each launch adds as many inputs as it can hold to the sum so far.
Kernel BuildAddAll(KernelSetup& setup, const AddAllDesc& /*desc*/) {
  const auto add = [] OPREG_DEVICE(uint32_t i, const Operands& t) {
    float sum = t.in[0][i];
    for (int k = 1; k < Operands::kInputs && t.in[k]; ++k) sum += t.in[k][i];
    t.out[0].Set(i, sum);
  };
  return
      [add, count = setup.out().shape.size(), dtype = setup.out().dtype](const KernelCall& call) {
        Operands t;
        t.in[0] = Operand::Of(call.in(0), dtype);
        t.out[0] = {call.out(), dtype};
        size_t next = 1;
        do {
          for (int k = 1; k < Operands::kInputs; ++k) t.in[k] = Operand::Of(call.in(next++), dtype);
          QueueElements(call, count, t, add);
          t.in[0] = t.out[0];
        } while (next < call.inputs.size());
      };
}

struct Convert {
  OPREG_DEVICE void operator()(uint32_t i, const Operands& t) const {
    VisitDType(t.in[0].dtype, [&](auto from) {
      StoreElement(t.out[0].data, t.out[0].dtype, i, static_cast<decltype(from)*>(t.in[0].data)[i]);
    });
  }
};

struct RoundToBfloat16 {
  OPREG_DEVICE void operator()(uint32_t i, const Operands& t) const {
    static_cast<Bfloat16*>(t.out[0].data)[i] =
        Bfloat16::Nearest(LoadElement<float>(t.in[0].data, t.in[0].dtype, i));
  }
};

Kernel BuildCast(KernelSetup& setup, const CastDesc& desc) {
  struct Conversion {
    DType from;
    DType to;
    int64_t count;
  };
  std::vector<Conversion> conversions(setup.num_inputs());
  for (int i = 0; i < setup.num_inputs(); ++i) {
    conversions[i] = {setup.in(i).dtype, setup.out(i).dtype, setup.in(i).shape.size()};
  }
  return [conversions, desc](const KernelCall& call) {
    for (size_t i = 0; i < conversions.size(); ++i) {
      Operands t;
      t.in[0] = Operand::Of(call.in(i), conversions[i].from);
      t.out[0] = {call.out(i), conversions[i].to};
      if (desc.rounds_to_bfloat16 && conversions[i].to == DType::kBfloat16) {
        QueueElements(call, conversions[i].count, t, RoundToBfloat16());
      } else {
        QueueElements(call, conversions[i].count, t, Convert());
      }
    }
  };
}

struct ApplyAffine {
  OPREG_DEVICE void operator()(uint32_t i, const Operands& t) const {
    const uint32_t channel = channels.Remainder(inner.Quotient(i));
    float y = t.in[0][i];
    if (t.in[1]) y *= t.in[1][channel];
    if (t.in[2]) y += t.in[2][channel];
    if (t.in[3]) y += t.in[3][i];
    t.out[0].Set(i, activation(y));
  }
  Divisor channels;
  Divisor inner;
  FusedActivation activation;
};

Kernel BuildScaleShift(KernelSetup& setup, const ScaleShiftDesc& desc) {
  return [affine = Affine(desc.channels, desc.activation),
          all = Operands(setup)](const KernelCall& call) {
    const Operands t = all.At(call);
    affine.Queue(call, t.in[0], {t.in[1], t.in[2]}, t.out[0]);
  };
}

// Takes the inputs of a batch norm, with the whole scale in the place of gamma.
struct Normalize {
  OPREG_DEVICE void operator()(uint32_t i, const Operands& t) const {
    const uint32_t c = channels.Remainder(inner.Quotient(i));
    t.out[0].Set(i, activation((t.in[0][i] - t.in[3][c]) * t.in[1][c] + t.in[2][c]));
  }
  Divisor channels;
  Divisor inner;
  FusedActivation activation;
};

// For the batch norms that were not lowered. The statistics are float32.
Kernel BuildBatchNorm(KernelSetup& setup, const ops::BatchNormDesc& desc) {
  const ops::BatchNormParams params = desc.params;
  const AroundAxis around(setup.in(0).shape, params.axis);
  const auto find_terms = [params] OPREG_DEVICE(uint32_t c, const Operands& t) {
    const auto floats = [&](int input) { return static_cast<const float*>(t.in[input].data); };
    const ops::BatchNormTerms<float> terms(params, c, floats(1), floats(2), floats(3), floats(4));
    t.out[0].Set(c, terms.scale);
    t.out[1].Set(c, t.in[3][c]);
    t.out[2].Set(c, terms.inverse_deviation);
  };
  const Normalize normalize{Divisor(around.extent), Divisor(around.inner), desc.activation};
  const Scratch scales = setup.ReserveScratch(around.extent * int64_t{sizeof(float)});
  return [=, all = Operands(setup)](const KernelCall& call) {
    Operands t = all.At(call);
    const Operand y = std::exchange(t.out[0], {call.get<float>(scales)});
    QueueElements(call, around.extent, t, find_terms);
    t.in[1] = std::exchange(t.out[0], y);
    QueueElements(call, around.rows() * around.extent, t, normalize);
  };
}

struct PrepareElement {
  OPREG_HD void operator()(uint32_t i, const Operands& t) const {
    const OffsetCalculator::Offsets at = offsets(i);
    t.out[0].Set(i, t.in[0][at.of[0]] * (t.in[1] ? t.in[1][at.of[1]] : 1));
  }
  OffsetCalculator offsets;
};

}  // namespace

void Affine::Queue(const KernelCall& call, Operand x, const Terms& terms, Operand y) const {
  Operands t;
  t.in[0] = x;
  t.in[1] = terms.scale;
  t.in[2] = terms.shift;
  t.in[3] = terms.residual;
  t.out[0] = y;
  QueueElements(call, count_, t, ApplyAffine{channels_, inner_, activation_});
}

PreparedInput::PreparedInput(KernelSetup& setup, int input, const Changes& changes)
    : input_(input), dtype_(changes.dtype) {
  const Value& value = setup.in(input);
  if (value.dtype == dtype_ && !changes.scale && !changes.moves_channels_last) return;
  const Shape& shape = value.shape;
  OffsetCalculator::Axes axes = OffsetCalculator::Broadcasting(
      shape, {shape, Shape::OfRank(shape.rank(), 1).With(0, shape[0])});
  if (changes.moves_channels_last) std::rotate(axes.begin() + 1, axes.begin() + 2, axes.end());
  const PrepareElement prepare{OffsetCalculator(axes)};
  const int64_t count = shape.size();

  std::vector<int> inputs = {input};
  if (changes.scale) inputs.push_back(*changes.scale);
  Operands all;
  all.out[0].dtype = dtype_;
  bool is_constant = true;
  for (size_t i = 0; i < inputs.size(); ++i) {
    all.in[i].dtype = setup.in(inputs[i]).dtype;
    is_constant = is_constant && setup.in(inputs[i]).constant;
  }
  if (is_constant) {
    const auto derive = [=](std::span<const void* const> sources, void* target) {
      const Operands t = all.At({sources, {&target, 1}, nullptr, {}});
      for (int64_t i = 0; i < count; ++i) prepare(i, t);
    };
    derived_ = setup.Derive(Str("prepared as ", dtype_, changes.moves_channels_last), inputs,
                            count * WidthOf(dtype_), derive);
    return;
  }
  derived_.fresh = setup.ReserveScratch(count * WidthOf(dtype_));
  make_ = [=, target = derived_.fresh](const KernelCall& call) {
    Operands t = all;
    for (size_t i = 0; i < inputs.size(); ++i)
      t.in[i] = Operand::Of(call.in(inputs[i]), t.in[i].dtype);
    t.out[0].data = call.get<void>(target);
    QueueElements(call, count, t, prepare);
  };
}

Operand PreparedInput::Get(const KernelCall& call) const {
  if (make_) make_(call);
  const bool is_changed = make_ || derived_.ready != nullptr;
  return Operand::Of(is_changed ? call.get<void>(derived_) : call.in(input_), dtype_);
}

void AddElementwiseKernels(Transaction& tx) {
  AddKernel(tx, BuildUnary, kAllReals);
  AddKernel(tx, BuildBinary, kAllReals);
  AddKernel(tx, BuildMap<ops::ActivationParams>, kAllReals);
  AddKernel(tx, BuildMap<ops::LeakyReluParams>, kAllReals);
  AddKernel(tx, BuildMap<ops::ClipParams>, kAllReals);
  AddKernel(tx, BuildMap<ops::HardSigmoid>, kAllReals);
  AddKernel(tx, BuildMap<ops::SmoothL1>, kAllReals);
  AddKernel(tx, BuildMap<ops::Quadratic>, kAllReals);
  AddKernel(tx, BuildAddAll, kAllReals);
  AddKernel(tx, BuildCast, kAnyDTypes);
  AddKernel(tx, BuildScaleShift, kRealData);
  AddKernel(tx, BuildBatchNorm, kRealData);
}

}  // namespace opreg::cuda
