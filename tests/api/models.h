// Small models, and an operator through which a test sees a run from inside.
#ifndef OPREG_TESTS_API_MODELS_H_
#define OPREG_TESTS_API_MODELS_H_

#include <gmock/gmock.h>

#include <algorithm>
#include <functional>

#include "opreg/builtins.h"
#include "opreg/model.h"
#include "opreg/op_def.h"
#include "support/net.h"

namespace opreg::test {

using Floats = std::vector<float>;

inline Model Load(const Net& net, const LoadOptions& options = {}) {
  return Model::FromMemory(net.json(), net.params(), options);
}

inline Floats FloatsOf(const TensorView& view) {
  return {view.elements<float>().begin(), view.elements<float>().end()};
}

// From "a" and "b" of any one shape: "sum_output" and "difference_output".
inline Net SumAndDifference() {
  Net net;
  const auto b = net.Variable("b");
  const auto a = net.Variable("a");
  return net.Output(net.Op("elemwise_add", {b, a}, {}, "sum"))
      .Output(net.Op("elemwise_sub", {a, b}, {}, "difference"));
}

// Registers an operator that copies its input and then calls `hook`. Each name is used once.
inline std::string AddHook(const std::string& op, const Kernel& hook) {
  RegisterBuiltins().Once(op, [&](Transaction& tx) {
    OpDef(tx, op, "").inputs({"data"}).same_shape().kernel([hook](KernelSetup& setup) -> Kernel {
      return [hook, count = setup.out().shape.size()](const KernelCall& call) {
        std::copy_n(call.in<float>(0), count, call.out<float>());
        hook(call);
      };
    });
  });
  return op;
}

// "data" goes through so many such nodes, named "step0", "step1" and so on.
inline Net Hooked(const Kernel& hook, int steps = 1) {
  static int serial = 0;
  const std::string op = AddHook(Str("hook", ++serial), hook);
  Net net;
  auto x = net.Variable("data");
  for (int i = 0; i < steps; ++i) x = net.Op(op, {x}, {}, Str("step", i));
  return net.Output(x);
}

}  // namespace opreg::test

#define EXPECT_ERROR(statement, text) \
  EXPECT_THAT(::opreg::test::ErrorOf([&] { statement; }), ::testing::HasSubstr(text))

#endif  // OPREG_TESTS_API_MODELS_H_
