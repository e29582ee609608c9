// The operators whose rules for rewriting have been checked against kFitsAnySize. Elementwise ones
// get it where they are defined.
#include "opreg/op_traits.h"
#include "opreg/transaction.h"

namespace opreg::ops {

void RegisterAnySize(Transaction& tx) {
  for (const char* name :
       {"BatchNorm", "Concat", "Convolution", "LRN", "LeakyReLU", "Pooling", "SoftmaxActivation",
        "SoftmaxOutput", "log_softmax", "softmax", "_opreg_conv", "_opreg_scale_shift"}) {
    tx.op(name).set_attr(kFitsAnySize, true);
  }
  tx.op("_opreg_view").set_attr(kFitsAnySize, false);  // It is made for one shape.
}

}  // namespace opreg::ops
