#ifndef OPREG_OPS_SEQUENCE_RNN_H_
#define OPREG_OPS_SEQUENCE_RNN_H_

#include "opreg/inference.h"
#include "ops/common/elementwise.h"
#include "ops/common/matmul.h"
#include "ops/sequence/rnn_params.h"

namespace opreg::ops {

// The shape rule of RNN. Without sequence lengths, it leaves alone the inputs after the states.
void InferRnn(ShapeInference& shapes, const RnnParams& p);

// Some weights in an RNN's input 1, stored from `first` on as (columns, depth), and how many rows
// are multiplied by them.
struct RnnWeights {
  int64_t rows;
  int64_t depth;
  int64_t columns;
  int64_t first;
};

// The routines in which a recurrent network spends its time.
template <typename T>
struct RnnRoutines {
  // c = a * weights + bias, which may be null. It uses no thread's scratch. Calls that follow each
  // other have consecutive turns, so that it can begin with the weights that are still in the
  // cache.
  using Product =
      std::function<void(const KernelCall&, const T* a, const T* bias, T* c, int64_t turn)>;

  std::function<Product(KernelSetup&, const RnnWeights&)> build_product;
  UnaryRow<T> sigmoid;
  UnaryRow<T> tanh;
  BinaryRow<T> add;
  BinaryRow<T> multiply;
};

// Other files can use it with T of float. The lengths of the sequences may have any dtype.
template <typename T>
Kernel BuildRnn(KernelSetup& setup, const RnnRoutines<T>& routines);

// The portable routines around another multiplier. Other files can use it with T of double.
template <typename T>
Kernel BuildRnn(KernelSetup& setup, const Multiplier<T>& multiplier);

}  // namespace opreg::ops

#endif  // OPREG_OPS_SEQUENCE_RNN_H_
