#include "ops/common/rules.h"

#include "graph/origin.h"
#include "opreg/op_traits.h"

namespace opreg::ops {

void RequireRank(const ShapeInference& shapes, int input, int lowest, int highest) {
  const Shape shape = shapes.in(input);
  if (!shape.has_rank() || (shape.rank() >= lowest && shape.rank() <= highest)) return;
  const std::string wanted = lowest == highest     ? Str(lowest)
                             : highest == kMaxRank ? Str("at least ", lowest)
                                                   : Str(lowest, " to ", highest);
  Fail("input '", InputName(shapes.registry(), shapes.node().attrs(), input), "' has shape ", shape,
       ", but must have ", wanted, " axes");
}

Shape OrOneElement(const ShapeInference& shapes, const Shape& shape) {
  return shape.rank() == 0 && !shapes.numpy_shapes() ? Shape{1} : shape;
}

std::vector<bool> MarkAxes(const Shape& shape, const Ints& axes) {
  std::vector<bool> marked(shape.rank());
  for (const int64_t axis : axes) {
    Require(!marked[shape.Axis(axis)], "an axis is repeated in ", axes);
    marked[shape.Axis(axis)] = true;
  }
  return marked;
}

void OutputTypeOfFirstInput(TypeInference& types) {
  for (int i = 0; i < types.num_outputs(); ++i) types.Unify(0, i);
}

void AllFloats(TypeInference& types) {
  types.UnifyAll();
  const DType dtype = types.out();
  Require(dtype == DType::kUnknown || IsFloat(dtype), "it needs floats, but its inputs are ",
          dtype);
}

OpDef DefineProbe(Transaction& tx, std::string_view name, std::string description,
                  SourceLocation where) {
  return OpDef(tx, name, std::move(description), where)
      .shapes([](ShapeInference& shapes) {
        Require(shapes.num_inputs() > 0, "it needs an input");
        shapes.set_out(0, {1});
      })
      .types(OutputIs<DType::kInt64>);
}

DType UnconvertedType(const NodeView& node) {
  const auto found = node.attrs().dict.find(kConvertedFrom);
  if (found == node.attrs().dict.end()) return node.in(0).dtype;
  return DTypeFromName(found->second).value_or(node.in(0).dtype);
}

}  // namespace opreg::ops
