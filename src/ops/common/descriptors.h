// What the built-in operators add to opreg/descriptors.h. The other private descriptors stand in
// the headers of their operators.
#ifndef OPREG_OPS_COMMON_DESCRIPTORS_H_
#define OPREG_OPS_COMMON_DESCRIPTORS_H_

#include <optional>

#include "opreg/descriptors.h"
#include "ops/common/for_each.h"
#include "ops/common/strided.h"

namespace opreg::ops {

// The GPU back end is a library of its own. Raise this when a released private descriptor changes.
inline constexpr int kPrivateDescriptorsVersion = 3;

// A function is a position in a table of ops/elementwise/functions.h. Its name or formula there is
// the algorithm of the operator's rule.
struct UnaryDesc {
  static constexpr const char* kKind = "unary";
  int function;
};
struct BinaryDesc {
  static constexpr const char* kKind = "binary";
  int function;
  std::optional<double> scalar = std::nullopt;  // Without one, inputs 0 and 1 broadcast.
  bool scalar_is_left = false;
};

// The portable kernel of an operator whose descriptor is a StridedCopyDesc.
template <typename Describe>
KernelBuilder CopyingAs(Describe describe) {
  return [describe](KernelSetup& setup) {
    const StridedCopyDesc desc = describe(setup);
    return StridedCopy(setup.out().dtype, desc.shape, desc.strides, desc.first);
  };
}

}  // namespace opreg::ops

#endif  // OPREG_OPS_COMMON_DESCRIPTORS_H_
