#include "opreg/op_def.h"

#include <cstring>

#include "opreg/op_traits.h"
#include "opreg/primitive.h"

namespace opreg {
namespace {

constexpr const char* kTensor = "NDArray-or-Symbol";  // As MXNet's bindings expect it.

// Out of the way of a plug-in's fallback, which is just below the portable kernel or at 1.
constexpr int kIntegerKernelLevel = 2;

template <typename T>
auto Always(T value) {
  return [value = std::move(value)](const auto& /*node*/) { return value; };
}

FNames Leading(Names names, FCount count) {
  return [names = std::move(names), count = std::move(count)](const NodeAttrs& attrs) {
    return Names(names.begin(), names.begin() + std::min<int64_t>(count(attrs), std::ssize(names)));
  };
}

Kernel BuildCopy(KernelSetup& setup) {
  return [bytes = setup.out().bytes()](const KernelCall& call) {
    std::memcpy(call.out(), call.in(0), bytes);
  };
}

}  // namespace

OpDef::OpDef(Transaction& transaction, std::string_view name, std::string description,
             SourceLocation where)
    : builder_(transaction.op(name, where)), where_(where) {
  builder_.describe(std::move(description), where);
}

OpDef& OpDef::aliases(const Names& names) {
  for (const std::string& name : names) builder_.add_alias(name, where_);
  return *this;
}

void OpDef::DocumentInputs(const Names& names) {
  std::vector<Argument> arguments;
  for (const std::string& name : names) arguments.push_back({name, kTensor, ""});
  builder_.add_arguments(std::move(arguments), where_).set_num_inputs(names.size(), where_);
}

OpDef& OpDef::inputs(const Names& names) {
  DocumentInputs(names);
  return set(kListInputNames, Always(names));
}

OpDef& OpDef::inputs(const Names& names, FCount count) {
  return inputs(names, Leading(names, std::move(count)));
}

OpDef& OpDef::inputs(const Names& names, FNames present) {
  DocumentInputs(names);
  builder_.set_num_inputs([present](const NodeAttrs& attrs) { return present(attrs).size(); },
                          where_);
  return set(kListInputNames, std::move(present));
}

OpDef& OpDef::variadic_inputs(FCount count) {
  builder_.add_argument("data", Str(kTensor, "[]"), "", where_)
      .set_num_inputs(kVarg, where_)
      .set_num_inputs(std::move(count), where_);
  return *this;
}

OpDef& OpDef::parser(FAttrParser parse, std::vector<Argument> documentation) {
  builder_.set_attr_parser(std::move(parse), where_)
      .add_arguments(std::move(documentation), where_);
  return *this;
}

OpDef& OpDef::outputs(const Names& names) {
  builder_.set_num_outputs(names.size(), where_);
  return set(kListOutputNames, Always(names));
}

OpDef& OpDef::outputs(const Names& names, FCount count) {
  builder_.set_num_outputs(names.size(), where_).set_num_outputs(count, where_);
  return set(kListOutputNames, Leading(names, std::move(count)));
}

OpDef& OpDef::numbered_outputs(FCount count) {
  builder_.set_num_outputs(kVarg, where_).set_num_outputs(std::move(count), where_);
  return set(kListOutputNames, Always(Names{"output0"}));  // OutputNames goes on from there.
}

OpDef& OpDef::visible_outputs(FCount count) { return set(kNumVisibleOutputs, std::move(count)); }

OpDef& OpDef::visible_outputs(uint32_t count) { return visible_outputs(FCount(Always(count))); }

OpDef& OpDef::shapes(FInferShape rule) { return set(kInferShape, std::move(rule)); }

OpDef& OpDef::same_shape() { return shapes(&ShapeInference::UnifyAll); }

OpDef& OpDef::forward_shapes(FInferShape rule) {
  return shapes([rule = std::move(rule)](ShapeInference& shapes) {
    if (shapes.inputs_known()) rule(shapes);
  });
}

OpDef& OpDef::output_shape(std::function<Shape(const ShapeInference&)> rule) {
  return forward_shapes(
      [rule = std::move(rule)](ShapeInference& shapes) { shapes.set_out(0, rule(shapes)); });
}

OpDef& OpDef::types(FInferType rule) { return set(kInferType, std::move(rule)); }

// At a low level, so that the operator can say otherwise.
OpDef& OpDef::elementwise() {
  return set(kInferShape, &ShapeInference::UnifyAll, kDefaultGroupLevel)
      .set(kChannelsLast, OfAnyRank(AnyLayout), kDefaultGroupLevel)
      .set(kFitsAnySize, true, kDefaultGroupLevel);
}

OpDef& OpDef::primitive(const PrimitiveRule& rule) {
  builder_.include(internal::PrimitiveGroup(rule.kind(), {}), where_);
  if (!rule.algorithm().empty()) {
    builder_.include(internal::PrimitiveGroup(rule.kind(), rule.algorithm()), where_);
  }
  return set(internal::kPrimitive, rule);
}

OpDef& OpDef::ignored_inputs(std::vector<int> indices) {
  return set(kIgnoreInputs, Always(std::move(indices)));
}

OpDef& OpDef::auxiliary_inputs(std::vector<int> indices) {
  return set(kMutateInputs, Always(std::move(indices)));
}

OpDef& OpDef::inplace_inputs(std::vector<int> indices) {
  return set(kInplaceInputs, Always(std::move(indices)));
}

OpDef& OpDef::kernel(KernelBuilder build, FNodeTest accepts) {
  return set(KernelKey(DeviceType::kCpu), {"portable", std::move(build), std::move(accepts), true},
             kPortableKernelLevel);
}

OpDef& OpDef::real_kernel(KernelBuilder for_float, KernelBuilder for_double) {
  return kernel(
      [narrow = std::move(for_float), wide = std::move(for_double)](KernelSetup& setup) {
        return setup.is_all(DType::kFloat32) ? narrow(setup) : wide(setup);
      },
      [](const NodeView& node) {
        return node.is_all(DType::kFloat32) || node.is_all(DType::kFloat64);
      });
}

OpDef& OpDef::integer_kernel(KernelBuilder for_int64, FNodeTest accepts) {
  auto test = [accepts = std::move(accepts)](const NodeView& node) {
    return node.is_all(DType::kInt64) && (!accepts || accepts(node));
  };
  return set(KernelKey(DeviceType::kCpu), {"int64", std::move(for_int64), std::move(test), true},
             kIntegerKernelLevel);
}

OpDef& OpDef::view() { return set(kIsView, Always(true)).kernel(BuildCopy); }

}  // namespace opreg
