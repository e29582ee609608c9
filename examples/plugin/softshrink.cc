// A plug-in for models that were trained with a Python operator, as in
//
//   mx.sym.Custom(data, op_type="softshrink", threshold=0.5)
#include <opreg/op_def.h>
#include <opreg/plugin.h>

#include <algorithm>

namespace {

struct Params {
  void Declare(opreg::Fields& fields) {
    fields.Optional("threshold", threshold, "How far to move each element.").AtLeast(0);
  }
  float threshold = 1;
};

// This runs once for each plan. What it returns may run on many threads at once.
opreg::Kernel Build(opreg::KernelSetup& setup) {
  return [count = setup.out().shape.size(),
          threshold = setup.params<Params>().threshold](const opreg::KernelCall& call) {
    const auto* x = call.in<float>(0);
    auto* y = call.out<float>();
    call.ParallelFor(count, /*cost=*/2, [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) y[i] = x[i] - std::clamp(x[i], -threshold, threshold);
    });
  };
}

bool IsFloat32(const opreg::NodeView& node) { return node.is_all(opreg::DType::kFloat32); }

}  // namespace

OPREG_PLUGIN(tx) {
  opreg::OpDef(tx, "example_softshrink", "Moves each element towards zero.")
      .inputs({"data"})
      .params<Params>()
      .elementwise()
      .kernel(Build, IsFloat32);
  tx.define(opreg::kCustomOpTypes, "softshrink", "example_softshrink");
}
