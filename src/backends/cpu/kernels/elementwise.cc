// Vectorised rows for the elementwise functions that networks spend time in.
#include "ops/common/elementwise.h"

#include "backends/cpu/kernels/kernels.h"
#include "backends/cpu/kernels/reals.h"
#include "backends/cpu/simd/lines.h"
#include "backends/cpu/simd/routines.h"
#include "ops/common/descriptors.h"
#include "ops/elementwise/activation.h"
#include "ops/elementwise/formulas.h"

namespace opreg::cpu {
namespace {

using Unary = RowRoutines::Unary RowRoutines::*;
using Binary = RowRoutines::Binary RowRoutines::*;

// By algorithm: the functions as ops/elementwise/functions.h spells them.
constexpr std::pair<const char*, Unary> kUnaries[] = {
    {"abs", &RowRoutines::abs},       {"negative", &RowRoutines::negative},
    {"square", &RowRoutines::square}, {"sqrt", &RowRoutines::sqrt},
    {"rsqrt", &RowRoutines::rsqrt},   {"reciprocal", &RowRoutines::reciprocal},
    {"exp", &RowRoutines::exp},       {"sigmoid", &RowRoutines::sigmoid},
    {"tanh", &RowRoutines::tanh},     {"softsign", &RowRoutines::softsign},
    {"erf", &RowRoutines::erf},       {"log", &RowRoutines::log},
};
constexpr std::pair<const char*, Binary> kBinaries[] = {
    {"a + b", &RowRoutines::add},
    {"a - b", &RowRoutines::subtract},
    {"a * b", &RowRoutines::multiply},
    {"a / b", &RowRoutines::divide},
    {"max(a, b)", &RowRoutines::maximum},
    {"min(a, b)", &RowRoutines::minimum},
    {"a if it is positive, else a * b", &RowRoutines::prelu},
};

Kernel BuildUnary(KernelSetup& setup, Unary row) {
  return ops::BuildUnary<float>(setup, ChooseRowRoutines().*row);
}

Kernel BuildBinary(KernelSetup& setup, const ops::BinaryDesc& desc, Binary row) {
  if (!desc.scalar) return ops::BuildBinary<float>(setup, ChooseRowRoutines().*row);
  return ops::BuildWithScalar<float>(
      setup, ChooseRowRoutines().*row, static_cast<float>(*desc.scalar),
      desc.scalar_is_left ? ops::ScalarSide::kLeft : ops::ScalarSide::kRight);
}

// As in a layer norm, or the GELU by tanh, that is spelt out.
bool IsSquareOrCube(const NodeView& /*node*/, const ops::BinaryDesc& desc) {
  const double power = desc.scalar.value_or(0);
  return !desc.scalar_is_left && (power == 2 || power == 3);
}

Kernel BuildPower(KernelSetup& setup, const ops::BinaryDesc& desc) {
  return BuildUnary(setup, desc.scalar == 2 ? &RowRoutines::square : &RowRoutines::cube);
}

// A kernel that calls row(x, y, count) for parts of its input and output.
template <typename Row>
Kernel ByParts(const KernelSetup& setup, Row row) {
  return [row, size = setup.out().shape.size()](const KernelCall& call) {
    call.ParallelFor(size, 1, [&](int64_t begin, int64_t end) {
      row(call.in<float>(0) + begin, call.out<float>() + begin, end - begin);
    });
  };
}

Kernel BuildClamp(const KernelSetup& setup, FusedActivation activation) {
  if (setup.out().dtype == DType::kFloat64) {
    return [=, size = setup.out().shape.size(),
            row = ChooseLineRoutines<double>().activate](const KernelCall& call) {
      call.ParallelFor(size, 1, [&](int64_t begin, int64_t end) {
        row(call.in<double>(0) + begin, 1, -0.0, activation, call.out<double>() + begin,
            end - begin);
      });
    };
  }
  return ByParts(
      setup, [=, row = ChooseRowRoutines().activation](const float* x, float* y, int64_t count) {
        row(x, activation, y, count);
      });
}

Kernel BuildRelu(KernelSetup& setup, const ops::UnaryDesc& /*desc*/) {
  return BuildClamp(setup, {.low = 0});
}

// For the descriptors of this kind that amount to a FusedActivation.
template <typename Desc>
void AddClampKernel(Transaction& tx) {
  const auto build = [](KernelSetup& setup, const Desc& desc) {
    return BuildClamp(setup, ops::AsFusedActivation(desc).value());
  };
  const auto accepts = [](const NodeView& /*node*/, const Desc& desc) {
    return ops::AsFusedActivation(desc).has_value();
  };
  AddPrimitiveKernel<Desc>(tx, {.name = "simd clamp",
                                .types = kAllReals,
                                .build = build,
                                .accepts = accepts,
                                .level = kTunedKernelLevel + 1});
}

Kernel BuildHardSigmoid(KernelSetup& setup, const ops::HardSigmoid& desc) {
  return ByParts(setup, [desc, row = ChooseRowRoutines().scale_shift](const float* x, float* y,
                                                                      int64_t count) {
    row(x, desc.alpha, desc.beta, {.low = 0, .high = 1}, y, count);
  });
}

using Leaky = ops::LeakyReluParams;

bool IsCurved(const NodeView& /*node*/, const Leaky& p) {
  return p.type == Leaky::kGelu || p.type == Leaky::kElu || p.type == Leaky::kSelu;
}

Kernel BuildCurved(KernelSetup& setup, const Leaky& p) {
  if (p.type == Leaky::kGelu) return BuildUnary(setup, &RowRoutines::gelu);
  const float alpha = p.type == Leaky::kElu ? p.slope : static_cast<float>(Leaky::kSeluAlpha);
  const float scale = p.type == Leaky::kElu ? 1 : static_cast<float>(Leaky::kSeluScale);
  return ByParts(setup,
                 [=, elu = ChooseRowRoutines().elu](const float* x, float* y, int64_t count) {
                   elu(x, alpha, scale, y, count);
                 });
}

Kernel BuildActivation(KernelSetup& setup, const ops::ActivationParams& p) {
  switch (p.type) {
    case ops::ActivationParams::kSigmoid:
      return BuildUnary(setup, &RowRoutines::sigmoid);
    case ops::ActivationParams::kTanh:
      return BuildUnary(setup, &RowRoutines::tanh);
    case ops::ActivationParams::kSoftrelu:
      return BuildUnary(setup, &RowRoutines::softrelu);
    default:  // Not relu, whose kernel has a higher level.
      return BuildUnary(setup, &RowRoutines::softsign);
  }
}

// A row for each channel of each item.
template <typename T, typename Row>
Kernel ScaleShiftPlanes(const ScaleShiftDesc& desc, Row run) {
  return [run, around = desc.channels, activation = desc.activation](const KernelCall& call) {
    const int64_t size = around.inner;
    call.ParallelFor(around.outer * around.extent, size / 2 + 1, [&](int64_t begin, int64_t end) {
      for (int64_t row = begin; row < end; ++row) {
        run(call.in<T>(0) + row * size, call.in<T>(1)[row % around.extent],
            call.in<T>(2)[row % around.extent], activation, call.out<T>() + row * size, size);
      }
    });
  };
}

Kernel BuildScaleShift(KernelSetup& setup, const ScaleShiftDesc& desc) {
  if (setup.out().dtype == DType::kFloat64) {
    return ScaleShiftPlanes<double>(desc, ChooseLineRoutines<double>().activate);
  }
  const AroundAxis around = desc.channels;
  if (around.inner == 1) {
    return [=, run = ChooseBlockRoutines().scale_shift,
            activation = desc.activation](const KernelCall& call) {
      const int64_t size = around.extent;
      call.ParallelFor(around.outer, size / 2 + 1, [&](int64_t begin, int64_t end) {
        run({end - begin, size, call.in<float>(0) + begin * size, size,
             call.out<float>() + begin * size, size},
            call.in<float>(1), call.in<float>(2), nullptr, activation);
      });
    };
  }
  return ScaleShiftPlanes<float>(desc, ChooseRowRoutines().scale_shift);
}

}  // namespace

void AddElementwiseKernels(Transaction& tx) {
  for (const auto& [function, row] : kUnaries) {
    const auto build = [row = row](KernelSetup& setup, const ops::UnaryDesc& /*desc*/) {
      return BuildUnary(setup, row);
    };
    AddPrimitiveKernel<ops::UnaryDesc>(
        tx, {.name = "simd", .types = kAllFloat32, .build = build, .algorithm = function});
  }
  for (const auto& [function, row] : kBinaries) {
    const auto build = [row = row](KernelSetup& setup, const ops::BinaryDesc& desc) {
      return BuildBinary(setup, desc, row);
    };
    AddPrimitiveKernel<ops::BinaryDesc>(
        tx, {.name = "simd", .types = kAllFloat32, .build = build, .algorithm = function});
  }
  AddPrimitiveKernel<ops::BinaryDesc>(tx, {.name = "simd",
                                           .types = kAllFloat32,
                                           .build = BuildPower,
                                           .accepts = IsSquareOrCube,
                                           .algorithm = "a to the power of b"});
  AddPrimitiveKernel<ops::UnaryDesc>(tx, {.name = "simd clamp",
                                          .types = kAllReals,
                                          .build = BuildRelu,
                                          .level = kTunedKernelLevel + 1,
                                          .algorithm = "relu"});
  AddClampKernel<ops::ClipParams>(tx);
  AddClampKernel<ops::ActivationParams>(tx);
  AddClampKernel<Leaky>(tx);
  AddPrimitiveKernel<ops::ActivationParams>(
      tx, {.name = "simd", .types = kAllFloat32, .build = BuildActivation});
  AddPrimitiveKernel<Leaky>(
      tx, {.name = "simd", .types = kAllFloat32, .build = BuildCurved, .accepts = IsCurved});
  AddPrimitiveKernel<ops::HardSigmoid>(
      tx, {.name = "simd", .types = kAllFloat32, .build = BuildHardSigmoid});
  AddPrimitiveKernel<ScaleShiftDesc>(
      tx, {.name = "simd", .types = kAllReals, .build = BuildScaleShift});
}

}  // namespace opreg::cpu
