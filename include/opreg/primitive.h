// A descriptor is what a node computes, as plain data: a strided copy, a softmax along an axis, a
// function object. A back end that implements one kind of descriptor serves every operator that has
// it, without knowing their names or their parameters. See ops/common/descriptors.h.
//
//   OpDef(tx, "zeros_like", ...).set(kPrimitive, [](const NodeView&) { return FillDesc{0}; });
#ifndef OPREG_PRIMITIVE_H_
#define OPREG_PRIMITIVE_H_

#include <any>
#include <functional>
#include <optional>
#include <type_traits>
#include <typeinfo>

#include "opreg/graph.h"
#include "opreg/op.h"

namespace opreg {

// Descriptors are private, so a back end checks this. Raise it when a released descriptor changes.
inline constexpr int kDescriptorsVersion = 2;

// Immutable and thread-safe.
class PrimitiveRule {
 public:
  // `describe` gives a descriptor, or a std::optional of one if some nodes are none. It is asked
  // only about nodes whose shapes are known and whose first output is not empty.
  template <typename Describe, typename Result = std::invoke_result_t<Describe, const NodeView&>>
  PrimitiveRule(Describe describe)
      : kind_(&typeid(typename decltype(std::optional(std::declval<Result>()))::value_type)),
        describe_([describe](const NodeView& node) {
          const auto desc = std::optional(describe(node));
          return desc ? std::any(*desc) : std::any();
        }) {}

  int version() const { return version_; }
  const std::type_info& kind() const { return *kind_; }
  std::any Describe(const NodeView& node) const { return describe_(node); }  // Empty if none.

 private:
  int version_ = kDescriptorsVersion;  // Stays first.
  const std::type_info* kind_;
  std::function<std::any(const NodeView&)> describe_;
};

inline constexpr AttrKey<PrimitiveRule> kPrimitive{"FPrimitive"};

// The rule of an operator whose nodes all have the same descriptor.
template <typename Desc>
PrimitiveRule FixedDesc(Desc desc) {
  return [desc](const NodeView& /*node*/) { return desc; };
}

// The rule of an operator whose parameters are its descriptor.
template <typename Params>
Params ParamsOf(const NodeView& node) {
  return node.params<Params>();
}

}  // namespace opreg

#endif  // OPREG_PRIMITIVE_H_
