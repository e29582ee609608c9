// Vectorised rows for the elementwise operators that networks spend time in.
#include "ops/common/elementwise.h"

#include "backends/cpu/backend.h"
#include "backends/cpu/simd/routines.h"
#include "ops/common/for_each.h"
#include "ops/elementwise/activation.h"
#include "ops/elementwise/formulas.h"
#include "ops/nn/scale_shift.h"

namespace opreg::cpu {
namespace {

using Unary = RowRoutines::Unary RowRoutines::*;
using Binary = RowRoutines::Binary RowRoutines::*;

constexpr const char* kName = "simd";

constexpr std::pair<const char*, Unary> kUnaries[] = {
    {"abs", &RowRoutines::abs},       {"negative", &RowRoutines::negative},
    {"square", &RowRoutines::square}, {"sqrt", &RowRoutines::sqrt},
    {"rsqrt", &RowRoutines::rsqrt},   {"reciprocal", &RowRoutines::reciprocal},
    {"exp", &RowRoutines::exp},       {"sigmoid", &RowRoutines::sigmoid},
    {"tanh", &RowRoutines::tanh},     {"softsign", &RowRoutines::softsign},
    {"erf", &RowRoutines::erf},       {"log", &RowRoutines::log},
};

// The forms of one function; null where there is none.
struct BinaryForms {
  Binary row;
  const char* same_shape;
  const char* broadcast;
  const char* right_scalar;
  const char* left_scalar;
};
constexpr BinaryForms kBinaries[] = {
    {&RowRoutines::add, "elemwise_add", "broadcast_add", "_plus_scalar", nullptr},
    {&RowRoutines::subtract, "elemwise_sub", "broadcast_sub", "_minus_scalar", "_rminus_scalar"},
    {&RowRoutines::multiply, "elemwise_mul", "broadcast_mul", "_mul_scalar", nullptr},
    {&RowRoutines::divide, "elemwise_div", "broadcast_div", "_div_scalar", "_rdiv_scalar"},
    {&RowRoutines::maximum, "_maximum", "broadcast_maximum", "_maximum_scalar", nullptr},
    {&RowRoutines::minimum, "_minimum", "broadcast_minimum", "_minimum_scalar", nullptr},
    {&RowRoutines::prelu, nullptr, "_opreg_prelu", nullptr, nullptr},
};

Kernel BuildUnary(KernelSetup& setup, Unary row) {
  return ops::BuildUnary<float>(setup, ChooseRowRoutines().*row);
}

void AddBinary(Transaction& tx, const BinaryForms& forms) {
  const Binary row = forms.row;
  const auto of_tensors = [=](KernelSetup& setup) {
    return ops::BuildBinary<float>(setup, ChooseRowRoutines().*row);
  };
  const auto with_scalar = [=](ops::ScalarSide side) {
    return [=](KernelSetup& setup) {
      return ops::BuildWithScalar<float>(setup, ChooseRowRoutines().*row,
                                         static_cast<float>(ops::ScalarParams::ValueFor(setup)),
                                         side);
    };
  };
  const auto add = [&](const char* op, KernelBuilder build) {
    if (op != nullptr) AddKernel(tx, op, {kName, std::move(build)});
  };
  add(forms.same_shape, of_tensors);
  add(forms.broadcast, of_tensors);
  add(forms.right_scalar, with_scalar(ops::ScalarSide::kRight));
  add(forms.left_scalar, with_scalar(ops::ScalarSide::kLeft));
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

// For the nodes of `op` that amount to a FusedActivation.
void AddActivation(Transaction& tx, const char* op,
                   std::optional<FusedActivation> (*activation_of)(const NodeView&)) {
  const auto build = [=](KernelSetup& setup) {
    return ByParts(
        setup, [row = ChooseRowRoutines().activation, activation = activation_of(setup).value()](
                   const float* x, float* y, int64_t count) { row(x, activation, y, count); });
  };
  AddKernel(tx, op,
            {"simd clamp", build,
             [=](const NodeView& node) { return activation_of(node).has_value(); }, 1});
}

Kernel BuildHardSigmoid(KernelSetup& setup) {
  return ByParts(setup,
                 [row = ChooseRowRoutines().scale_shift, p = setup.params<ops::HardSigmoid>()](
                     const float* x, float* y, int64_t count) {
                   row(x, p.alpha, p.beta, {.low = 0, .high = 1}, y, count);
                 });
}

using Leaky = ops::LeakyReluParams;

bool IsCurved(const NodeView& node) {
  const Leaky::Type type = node.params<Leaky>().type;
  return type == Leaky::kGelu || type == Leaky::kElu || type == Leaky::kSelu;
}

Kernel BuildCurved(KernelSetup& setup) {
  const auto& p = setup.params<Leaky>();
  if (p.type == Leaky::kGelu) return BuildUnary(setup, &RowRoutines::gelu);
  const float alpha = p.type == Leaky::kElu ? p.slope : static_cast<float>(Leaky::kSeluAlpha);
  const float scale = p.type == Leaky::kElu ? 1 : static_cast<float>(Leaky::kSeluScale);
  return ByParts(setup,
                 [=, elu = ChooseRowRoutines().elu](const float* x, float* y, int64_t count) {
                   elu(x, alpha, scale, y, count);
                 });
}

// As in a layer norm, or the GELU by tanh, that is spelt out.
bool IsSquareOrCube(const NodeView& node) {
  const double power = ops::ScalarParams::ValueFor(node);
  return power == 2 || power == 3;
}

Kernel BuildPower(KernelSetup& setup) {
  return BuildUnary(
      setup, ops::ScalarParams::ValueFor(setup) == 2 ? &RowRoutines::square : &RowRoutines::cube);
}

Kernel BuildActivation(KernelSetup& setup) {
  switch (setup.params<ops::ActivationParams>().type) {
    case ops::ActivationParams::kSigmoid:
      return BuildUnary(setup, &RowRoutines::sigmoid);
    case ops::ActivationParams::kTanh:
      return BuildUnary(setup, &RowRoutines::tanh);
    case ops::ActivationParams::kSoftrelu:
      return BuildUnary(setup, &RowRoutines::softrelu);
    default:  // Not relu, which is an activation.
      return BuildUnary(setup, &RowRoutines::softsign);
  }
}

Kernel BuildScaleShift(KernelSetup& setup) {
  const auto& p = setup.params<ops::ScaleShiftParams>();
  const ops::AroundAxis around(setup.in(0).shape, p.axis);
  if (around.inner == 1) {
    return [=, run = ChooseBlockRoutines().scale_shift,
            activation = p.activation](const KernelCall& call) {
      const int64_t size = around.extent;
      call.ParallelFor(around.outer, size / 2 + 1, [&](int64_t begin, int64_t end) {
        run({end - begin, size, call.in<float>(0) + begin * size, size,
             call.out<float>() + begin * size, size},
            call.in<float>(1), call.in<float>(2), activation);
      });
    };
  }
  return [=, run = ChooseRowRoutines().scale_shift,
          activation = p.activation](const KernelCall& call) {
    const int64_t size = around.inner;
    call.ParallelFor(around.outer * around.extent, size / 2, [&](int64_t begin, int64_t end) {
      for (int64_t row = begin; row < end; ++row) {
        run(call.in<float>(0) + row * size, call.in<float>(1)[row % around.extent],
            call.in<float>(2)[row % around.extent], activation, call.out<float>() + row * size,
            size);
      }
    });
  };
}

}  // namespace

void RegisterElementwise(Transaction& tx) {
  for (const auto& [op, row] : kUnaries) {
    AddKernel(tx, op, {kName, [row = row](KernelSetup& setup) { return BuildUnary(setup, row); }});
  }
  for (const BinaryForms& forms : kBinaries) AddBinary(tx, forms);
  AddActivation(tx, "relu",
                [](const NodeView&) { return std::optional(FusedActivation{.low = 0}); });
  AddActivation(tx, "clip", ops::ClipAsFusedActivation);
  AddActivation(tx, "Activation", ops::AsFusedActivation);
  AddActivation(tx, "LeakyReLU", ops::LeakyReluAsFusedActivation);
  AddKernel(tx, "Activation", {kName, BuildActivation});
  AddKernel(tx, "LeakyReLU", {kName, BuildCurved, IsCurved});
  AddKernel(tx, "hard_sigmoid", {kName, BuildHardSigmoid});
  AddKernel(tx, "_power_scalar", {kName, BuildPower, IsSquareOrCube});
  AddKernel(tx, "_opreg_scale_shift", {kName, BuildScaleShift});
}

}  // namespace opreg::cpu
