#ifndef OPREG_BACKENDS_CPU_KERNELS_H_
#define OPREG_BACKENDS_CPU_KERNELS_H_

#include <string>
#include <string_view>

#include "opreg/kernel.h"
#include "opreg/transaction.h"

namespace opreg::cpu {

// The tuned float32 kernels, which outrank the portable ones.
void RegisterKernels(Transaction& tx);

// The files of this folder.
void RegisterConvolution(Transaction& tx);
void RegisterDepthwise(Transaction& tx);
void RegisterElementwise(Transaction& tx);
void RegisterFullyConnected(Transaction& tx);
void RegisterPooling(Transaction& tx);
void RegisterProducts(Transaction& tx);
void RegisterWinograd(Transaction& tx);

struct Tuned {
  std::string name;
  KernelBuilder build;
  FNodeTest accepts = nullptr;  // Asked only about nodes whose tensors are all float32.
  int rank = 0;                 // Among the tuned kernels of one operator; the highest goes first.
};
void AddKernel(Transaction& tx, std::string_view op, Tuned kernel,
               SourceLocation where = SourceLocation::Here());

}  // namespace opreg::cpu

#endif  // OPREG_BACKENDS_CPU_KERNELS_H_
