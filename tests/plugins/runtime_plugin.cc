// Adds an operator for Custom nodes, a kernel for a built-in operator, and a pass.
#include <algorithm>

#include "opreg/op_def.h"
#include "opreg/plugin.h"
#include "opreg/register_pass.h"

namespace opreg {
namespace {

Kernel BuildSevens(KernelSetup& setup) {
  return [count = setup.out().shape.size()](const KernelCall& call) {
    std::fill_n(call.out<float>(), count, 7);
  };
}

bool IsMarked(const NodeView& node) { return node.attrs().name == "marked"; }

OPREG_REGISTER_PASS(ForbidNode)
    .describe("Refuses a node called 'forbidden'.")
    .set_plan_order(kOrderInferred)
    .depend_graph_attr("shape")
    .set_body([](Graph& graph, const PassContext&) {
      for (const Node& node : graph.nodes) Require(node.attrs->name != "forbidden", "not allowed");
    });

struct NoParams {
  void Declare(Fields&) {}
};

}  // namespace

}  // namespace opreg

OPREG_PLUGIN(tx) {
  using namespace opreg;
  OpDef(tx, "sevens", "Is 7 everywhere.").params<NoParams>().same_shape().kernel(BuildSevens);
  tx.define(kCustomOpTypes, "lucky", "sevens");
  tx.define(kCustomOpTypes, "proposal", "sevens");
  tx.define(kCustomOpTypes, "dangling", "eights");
  tx.op("abs").set_attr(KernelKey(DeviceType::kCpu), {"sevens", BuildSevens, IsMarked},
                        kCustomKernelLevel);
}
