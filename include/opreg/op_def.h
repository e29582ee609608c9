// Everything that the runtime needs to know about an operator, in one expression:
//
//   OpDef(tx, "twice", "Doubles each element.")
//       .inputs({"data"})
//       .elementwise()
//       .kernel(BuildTwice, [](const NodeView& node) { return node.is_all(DType::kFloat32); });
//
// Unless told otherwise an operator has one input and one output, all of one dtype.
#ifndef OPREG_OP_DEF_H_
#define OPREG_OP_DEF_H_

#include <functional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "opreg/inference.h"
#include "opreg/kernel.h"
#include "opreg/op_attrs.h"
#include "opreg/params.h"
#include "opreg/transaction.h"

namespace opreg {

class PrimitiveRule;  // See opreg/primitive.h.

// A layer over OpBuilder. It must not outlive its transaction. Thread-compatible.
class OPREG_API OpDef {
 public:
  OpDef(Transaction& transaction, std::string_view name, std::string description,
        SourceLocation where = SourceLocation::Here());

  OpDef& aliases(const Names& names);

  // Inputs are documented in the order of these calls, so call params() after them.
  OpDef& inputs(const Names& names);
  OpDef& inputs(const Names& names, FCount count);    // Only the first `count` are present.
  OpDef& inputs(const Names& names, FNames present);  // Only those in `present` are.
  OpDef& variadic_inputs(FCount count);

  // See opreg/params.h. Without it, a node's attributes are ignored.
  template <typename Params>
  OpDef& params() {
    return parser([](NodeAttrs* attrs) { attrs->parsed = ParseParams<Params>(attrs->dict); },
                  DocumentParams<Params>());
  }
  OpDef& parser(FAttrParser parse, std::vector<Argument> documentation);

  OpDef& outputs(const Names& names);
  OpDef& outputs(const Names& names, FCount count);  // Only the first `count` are present.
  OpDef& numbered_outputs(FCount count);             // "output0", "output1", ...
  OpDef& visible_outputs(FCount count);
  OpDef& visible_outputs(uint32_t count);

  // One of these four. The last two are run only when all input shapes are known.
  OpDef& shapes(FInferShape rule);
  OpDef& same_shape();
  OpDef& forward_shapes(FInferShape rule);
  OpDef& output_shape(std::function<Shape(const ShapeInference&)> rule);

  OpDef& types(FInferType rule);

  // Each element of the outputs depends only on the inputs' elements at the same place, and not on
  // where that is. The operator then works in any layout, and a plan's optimisations hold at any
  // size (see opreg/op_traits.h). Unless it is given another shape rule, it has same_shape().
  OpDef& elementwise();

  // Says what a node computes. The operator then gets every kernel that a back end has bound to
  // that kind of descriptor, or binds later. It needs a portable kernel for the nodes that those
  // decline.
  OpDef& primitive(const PrimitiveRule& rule);

  // See opreg/op_attrs.h.
  OpDef& ignored_inputs(std::vector<int> indices);
  OpDef& auxiliary_inputs(std::vector<int> indices);
  OpDef& inplace_inputs(std::vector<int> indices);

  // The portable kernel, for the CPU: one of these three.
  OpDef& kernel(KernelBuilder build, FNodeTest accepts = nullptr);
  // For nodes whose tensors are all float32, or all float64. Others are converted.
  OpDef& real_kernel(KernelBuilder for_float, KernelBuilder for_double);
  // Output 0 is input 0 under another shape, which takes neither time nor memory.
  OpDef& view();

  // Beside real_kernel, for nodes whose tensors are all int64 and that `accepts`, if it is given.
  // Narrower integers are converted, and wrap on the way back.
  OpDef& integer_kernel(KernelBuilder for_int64, FNodeTest accepts = nullptr);

  template <typename T>
  OpDef& set(AttrKey<T> key, std::type_identity_t<T> value, int level = kDefaultLevel) {
    builder_.set_attr(key, std::move(value), level, where_);
    return *this;
  }

 private:
  void DocumentInputs(const Names& names);

  OpBuilder builder_;
  SourceLocation where_;
};

}  // namespace opreg

#endif  // OPREG_OP_DEF_H_
