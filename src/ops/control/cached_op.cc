// _CachedOp, which MXNet's partitioners leave around a part of a graph. It has neither rules nor a
// kernel, since reading a file puts the part in its place (format/inlining.h).
#include "opreg/op_def.h"
#include "ops/control/subgraphs.h"

namespace opreg::ops {

void RegisterCachedOp(Transaction& tx) {
  OpDef(tx, "_CachedOp", "Stands for its subgraph, whose nodes replace it when a model is read.")
      .aliases({"_CachedOpThreadSafe"})
      .variadic_inputs([](const NodeAttrs& attrs) { return attrs.subgraphs[0]->variables.size(); })
      .parser(
          [](NodeAttrs* attrs) { RequireSubgraphs(*attrs, 1); },
          {{"subgraph", "string, optional", "Its JSON, unless the node holds it as a subgraph."}})
      .numbered_outputs([](const NodeAttrs& attrs) { return attrs.subgraphs[0]->outputs.size(); });
}

}  // namespace opreg::ops
