#include "opreg/op_def.h"
#include "ops/common/strided.h"

namespace opreg::ops {

void RegisterCopy(Transaction& tx) {
  OpDef(tx, "_opreg_copy", "A copy that, unlike the identities, always gets memory of its own.")
      .inputs({"data"})
      .same_shape()
      .kernel([](KernelSetup& setup) {
        const Value& data = setup.in(0);
        return StridedCopy(data.dtype, data.shape, DenseStrides(data.shape));
      });
}

}  // namespace opreg::ops
