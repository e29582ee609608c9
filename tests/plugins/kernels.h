// Kernels that show by their output which of them ran.
#ifndef OPREG_TESTS_PLUGINS_KERNELS_H_
#define OPREG_TESTS_PLUGINS_KERNELS_H_

#include <algorithm>

#include "capi/predictor.h"
#include "opreg/builtins.h"
#include "opreg/kernel.h"
#include "registry/support.h"
#include "support/net.h"

namespace opreg::test {

// Gives a built-in operator a kernel that fills its float32 output with `level`.
inline void AddKernel(std::string_view op, int level, const FNodeTest& accepts,
                      bool may_be_rewritten = false) {
  const auto build = [level](KernelSetup& setup) -> Kernel {
    return [level, count = setup.out().shape.size()](const KernelCall& call) {
      std::fill_n(call.out<float>(), count, level);
    };
  };
  Commit(RegisterBuiltins(), [&](Transaction& tx) {
    tx.op(op).set_attr(KernelKey(DeviceType::kCpu), {"fill", build, accepts, may_be_rewritten},
                       level);
  });
}

// One node, whose input is `count` times -1.
inline Net OneNode(const std::string& op, const std::string& name = "node", int count = 1,
                   const AttrDict& attrs = {}) {
  Net net;
  const auto x = net.Input("data", Tensor::Of({count}, std::vector<double>(count, -1)));
  return net.Output(net.Op(op, {x}, attrs, name));
}

inline double FirstOf(const std::vector<Tensor>& outputs) { return outputs.at(0).elements().at(0); }

}  // namespace opreg::test

#endif  // OPREG_TESTS_PLUGINS_KERNELS_H_
