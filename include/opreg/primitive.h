// A primitive descriptor is what a node computes, as plain data: a strided copy, a softmax along an
// axis, a matrix product. An operator declares one, and a back end binds kernels to it, so neither
// needs to know the other. Either may be registered first. The built-in descriptors are in
// opreg/descriptors.h.
//
//   OpDef(tx, "sevens_like", "...").primitive(FixedDesc(FillDesc{7}));
//
//   AddPrimitiveKernel<FillDesc>(tx, {.name = "mine",
//                                     .types = TypeConstraint::All({DType::kInt8}),
//                                     .build = BuildFill,
//                                     .level = kCustomKernelLevel});
//
// A descriptor is a copyable struct with a member `static constexpr const char* kKind`, which no
// other descriptor has. The operators of one kind are a group in the registry, and the kernels are
// attributes of that group. So they are listed and chosen like an operator's own.
#ifndef OPREG_PRIMITIVE_H_
#define OPREG_PRIMITIVE_H_

#include <any>
#include <cstdint>
#include <functional>
#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>

#include "opreg/graph.h"
#include "opreg/kernel.h"
#include "opreg/transaction.h"

namespace opreg {

// Gives the descriptors of one operator's nodes. Immutable and thread-safe.
class PrimitiveRule {
 public:
  // `describe` gives a descriptor, or a std::optional of one if some nodes have none. It is asked
  // only about nodes whose shapes are known, and none of whose tensors is empty. An `algorithm`
  // names a part of the kind, such as one function, for kernels that serve only that part.
  template <typename Describe, typename Result = std::invoke_result_t<Describe, const NodeView&>>
  PrimitiveRule(Describe describe, std::string algorithm = {})
      : kind_(decltype(std::optional(std::declval<Result>()))::value_type::kKind),
        algorithm_(std::move(algorithm)),
        describe_([describe](const NodeView& node) {
          auto desc = std::optional(describe(node));
          return desc ? std::any(std::move(*desc)) : std::any();
        }) {}

  std::string_view kind() const { return kind_; }
  const std::string& algorithm() const { return algorithm_; }
  std::any operator()(const NodeView& node) const { return describe_(node); }  // Empty if none.

 private:
  std::string_view kind_;
  std::string algorithm_;
  std::function<std::any(const NodeView&)> describe_;
};

// The rule of an operator whose nodes all have the same descriptor.
template <typename Desc>
PrimitiveRule FixedDesc(Desc desc, std::string algorithm = {}) {
  return {[desc](const NodeView& /*node*/) { return desc; }, std::move(algorithm)};
}

// The rule of an operator whose parameters are its descriptor.
template <typename Params>
Params ParamsOf(const NodeView& node) {
  return node.params<Params>();
}

// Some dtypes; by default all. Immutable and thread-safe.
class DTypeSet {
 public:
  constexpr DTypeSet() = default;
  constexpr DTypeSet(std::initializer_list<DType> dtypes) : bits_(0) {
    for (const DType dtype : dtypes) bits_ |= BitOf(dtype);
  }
  constexpr bool contains(DType dtype) const { return (bits_ & BitOf(dtype)) != 0; }

 private:
  static constexpr uint64_t BitOf(DType dtype) {
    return uint64_t{1} << (static_cast<int>(dtype) + 1);
  }

  uint64_t bits_ = ~uint64_t{0};
};

// The dtypes that a kernel takes; by default any.
struct TypeConstraint {
  static constexpr TypeConstraint All(DTypeSet dtypes) { return {dtypes, dtypes, true}; }

  bool Admits(const NodeView& node) const {
    return (node.num_inputs() == 0 || input.contains(node.in(0).dtype)) &&
           output.contains(node.out().dtype) && (!is_uniform || node.is_all(node.out().dtype));
  }

  DTypeSet input = {};      // Of input 0.
  DTypeSet output = {};     // Of output 0.
  bool is_uniform = false;  // All of the node's tensors must have one dtype.
};

// A kernel for every operator that declares a Desc. It knows the node only by that, so passes may
// fuse the node or change its layout first.
template <typename Desc>
struct PrimitiveKernel {
  std::string name;
  TypeConstraint types;
  std::function<Kernel(KernelSetup&, const Desc&)> build;
  std::function<bool(const NodeView&, const Desc&)> accepts = nullptr;  // Null accepts all.
  int level = kTunedKernelLevel;  // It must differ from those of the operators' other kernels.
  std::string algorithm = {};     // If given, it is only for operators whose rule names the same.
  DeviceType device = DeviceType::kCpu;
};

namespace internal {

// Only OpDef::primitive sets it, and always at one level. So it never changes once it is there, and
// every version of the registry that has an operator's primitive kernels agrees on it.
inline constexpr AttrKey<PrimitiveRule> kPrimitive{"FPrimitive"};

OPREG_API std::string PrimitiveGroup(std::string_view kind, std::string_view algorithm);
OPREG_API std::any DescriptorOf(const NodeView& node, std::string_view kind);

// The version of the descriptors that are not public, for the GPU back end to compare with its own.
OPREG_API int PrivateDescriptorsVersion();

}  // namespace internal

// Nothing if the node has none of this kind, or has an empty tensor.
template <typename Desc>
std::optional<Desc> DescriptorOf(const NodeView& node) {
  std::any any = internal::DescriptorOf(node, Desc::kKind);
  Desc* desc = std::any_cast<Desc>(&any);
  return desc == nullptr ? std::nullopt : std::optional(std::move(*desc));
}

template <typename Desc>
void AddPrimitiveKernel(Transaction& tx, PrimitiveKernel<Desc> kernel,
                        SourceLocation where = SourceLocation::Here()) {
  KernelDef definition{
      .name = std::move(kernel.name),
      .build = [build = std::move(kernel.build)](
                   KernelSetup& setup) { return build(setup, DescriptorOf<Desc>(setup).value()); },
      .accepts =
          [types = kernel.types, accepts = std::move(kernel.accepts)](const NodeView& node) {
            if (!types.Admits(node)) return false;
            const std::optional<Desc> desc = DescriptorOf<Desc>(node);
            return desc && (!accepts || accepts(node, *desc));
          },
      .may_be_rewritten = true};
  tx.group(internal::PrimitiveGroup(Desc::kKind, kernel.algorithm))
      .set_attr(KernelKey(kernel.device), std::move(definition), kernel.level, where);
}

}  // namespace opreg

#endif  // OPREG_PRIMITIVE_H_
