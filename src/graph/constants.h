// What is computed from weights is named by a digest of where it came from, so that all plans of a
// model share it.
#ifndef OPREG_GRAPH_CONSTANTS_H_
#define OPREG_GRAPH_CONSTANTS_H_

#include <memory>

#include "opreg/pass.h"

namespace opreg {

using GpuConstantPtr = std::shared_ptr<const std::byte>;

// The constant of this id: the one in the context's cache, or a new one that `fill` writes.
ConstantPtr ComputeConstant(const PassContext& context, Digest id, int64_t bytes,
                            FunctionRef<void(std::byte*)> fill);

// The same on the context's GPU. `elements` gives them on the host, if they are needed.
GpuConstantPtr UploadConstant(const PassContext& context, Digest id,
                              FunctionRef<ConstantPtr()> elements);

// The elements of some constant inputs of a node, for as long as this lives. Thread-compatible.
struct BorrowedInputs {
  BorrowedInputs(const NodeView& node, const std::vector<int>& inputs);

  std::vector<std::shared_ptr<const std::byte>> owners;
  std::vector<const void*> data;
};

// The constant in whose memory the elements are: this one, or what has replaced it.
const Constant* HolderOf(const Constant& constant);

// Identifies a kernel by its address, which is its own for as long as its registry lives.
Digest DigestOf(const KernelDef& kernel);

// Adds a value's shape and dtype to a digest, and its contents if it is constant.
Digest WithValue(const Digest& digest, const Value& value);

}  // namespace opreg

#endif  // OPREG_GRAPH_CONSTANTS_H_
