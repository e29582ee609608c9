// Vectorised rows for the elementwise operators that networks spend time in, softmax and layer
// norm.
#include "ops/common/elementwise.h"

#include "backends/cpu/kernels.h"
#include "backends/cpu/simd/routines.h"
#include "ops/common/for_each.h"
#include "ops/elementwise/activation.h"
#include "ops/nn/scale_shift.h"
#include "ops/nn/softmax.h"
#include "ops/nn/standardize.h"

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

// For the nodes of `op` that amount to a Clamp.
void AddClamp(Transaction& tx, const char* op, std::optional<Clamp> (*clamp_of)(const NodeView&)) {
  const auto build = [=](KernelSetup& setup) -> Kernel {
    return [row = ChooseRowRoutines().clamp, clamp = clamp_of(setup).value(),
            size = setup.out().shape.size()](const KernelCall& call) {
      call.ParallelFor(size, 1, [&](int64_t begin, int64_t end) {
        row(call.in<float>(0) + begin, clamp, call.out<float>() + begin, end - begin);
      });
    };
  };
  AddKernel(
      tx, op,
      {"simd clamp", build, [=](const NodeView& node) { return clamp_of(node).has_value(); }, 1});
}

Kernel BuildActivation(KernelSetup& setup) {
  switch (setup.params<ops::ActivationParams>().type) {
    case ops::ActivationParams::kSigmoid:
      return BuildUnary(setup, &RowRoutines::sigmoid);
    case ops::ActivationParams::kTanh:
      return BuildUnary(setup, &RowRoutines::tanh);
    case ops::ActivationParams::kSoftrelu:
      return BuildUnary(setup, &RowRoutines::softrelu);
    default:  // Not relu, which is a clamp.
      return BuildUnary(setup, &RowRoutines::softsign);
  }
}

Kernel BuildScaleShift(KernelSetup& setup) {
  const auto& p = setup.params<ops::ScaleShiftParams>();
  const ops::AroundAxis around(setup.in(0).shape, p.axis);
  if (around.inner == 1) {
    return [=, run = ChooseMoveRoutines().scale_shift, clamp = p.clamp](const KernelCall& call) {
      const int64_t size = around.extent;
      call.ParallelFor(around.outer, size / 2 + 1, [&](int64_t begin, int64_t end) {
        run({end - begin, size, call.in<float>(0) + begin * size, size,
             call.out<float>() + begin * size, size},
            call.in<float>(1), call.in<float>(2), clamp);
      });
    };
  }
  return [=, run = ChooseRowRoutines().scale_shift, clamp = p.clamp](const KernelCall& call) {
    const int64_t size = around.inner;
    call.ParallelFor(around.outer * around.extent, size / 2, [&](int64_t begin, int64_t end) {
      for (int64_t row = begin; row < end; ++row) {
        run(call.in<float>(0) + row * size, call.in<float>(1)[row % around.extent],
            call.in<float>(2)[row % around.extent], clamp, call.out<float>() + row * size, size);
      }
    });
  };
}

bool IsSoftmaxOfRows(const NodeView& node) {
  const auto& p = node.params<ops::SoftmaxParams>();
  return node.num_inputs() == 1 && p.temperature.value_or(1) == 1 &&
         ops::AroundAxis(node.in(0).shape, p.axis).inner == 1;
}

Kernel BuildSoftmax(KernelSetup& setup) {
  const ops::AroundAxis rows(setup.in(0).shape, setup.params<ops::SoftmaxParams>().axis);
  return [rows, softmax = ChooseRowRoutines().softmax](const KernelCall& call) {
    call.ParallelFor(rows.outer, 3 * rows.extent, [&](int64_t begin, int64_t end) {
      for (int64_t at = begin * rows.extent; at < end * rows.extent; at += rows.extent) {
        softmax(call.in<float>(0) + at, call.out<float>() + at, rows.extent);
      }
    });
  };
}

bool IsNormOfRows(const NodeView& node) {
  const ops::AroundAxis rows = ops::JobOfLayerNorm(node).around;
  return rows.inner == 1 && rows.extent > 0;
}

Kernel BuildLayerNorm(KernelSetup& setup) {
  const ops::StandardizeJob job = ops::JobOfLayerNorm(setup);
  return [rows = job.around, eps = job.eps,
          norm = ChooseRowRoutines().layer_norm](const KernelCall& call) {
    call.ParallelFor(rows.outer, rows.extent, [&](int64_t begin, int64_t end) {
      for (int64_t row = begin; row < end; ++row) {
        norm(call.in<float>(0) + row * rows.extent, call.in<float>(1), call.in<float>(2), eps,
             call.out<float>() + row * rows.extent, call.out<float>(1) + row,
             call.out<float>(2) + row, rows.extent);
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
  AddClamp(tx, "relu", [](const NodeView&) { return std::optional(Clamp{.low = 0}); });
  AddClamp(tx, "clip", ops::ClampOfClip);
  AddClamp(tx, "Activation", ops::ClampOfActivation);
  AddClamp(tx, "LeakyReLU", ops::ClampOfLeakyRelu);
  AddKernel(tx, "Activation", {kName, BuildActivation});
  AddKernel(tx, "LeakyReLU",
            {"simd gelu", [](KernelSetup& setup) { return BuildUnary(setup, &RowRoutines::gelu); },
             [](const NodeView& node) {
               return node.params<ops::LeakyReluParams>().type == ops::LeakyReluParams::kGelu;
             }});
  AddKernel(tx, "_opreg_scale_shift", {kName, BuildScaleShift});
  AddKernel(tx, "softmax", {kName, BuildSoftmax, IsSoftmaxOfRows});
  AddKernel(tx, "LayerNorm", {kName, BuildLayerNorm, IsNormOfRows});
}

}  // namespace opreg::cpu
