#include "opreg/op_def.h"
#include "ops/common/jobs.h"
#include "ops/common/strided.h"

namespace opreg::ops {

void RegisterCopy(Transaction& tx) {
  const auto job = [](const NodeView& node) {
    return StridedJob{node.in(0).shape, DenseStrides(node.in(0).shape)};
  };
  OpDef(tx, "_opreg_copy", "A copy that, unlike the identities, always gets memory of its own.")
      .inputs({"data"})
      .same_shape()
      .set(kJob, job)
      .kernel(CopyingAs(job));
}

}  // namespace opreg::ops
