// where, and its twins in NumPy mode.
#include <algorithm>

#include "opreg/op_traits.h"
#include "ops/common/descriptors.h"
#include "ops/common/expanding.h"
#include "ops/common/for_each.h"
#include "ops/common/rules.h"
#include "ops/common/strided.h"
#include "ops/common/words.h"

namespace opreg::ops {
namespace {

Kernel BuildSelect(const KernelSetup& setup, const SelectDesc& desc) {
  const Value& output = setup.out();
  const DType condition_dtype = setup.in(0).dtype;
  const auto broadcast = [&](const Shape& shape) {
    return RowOffsets(output.shape, BroadcastStrides(shape, output.shape));
  };
  const RowOffsets test = broadcast(desc.condition);
  const RowOffsets first = broadcast(setup.in(1).shape);
  const RowOffsets second = broadcast(setup.in(setup.num_inputs() - 1).shape);
  // The shortest row divides the others.
  const int64_t run =
      std::max<int64_t>(std::min({test.row_length(), first.row_length(), second.row_length()}), 1);
  const bool scalar_is_first = desc.scalar_is_first;
  return ByWidth(output.dtype, [&]<typename Word>(Word) {
    const Word word = WordOf<Word>(desc.scalar.value_or(0), output.dtype);
    return ForEach(
        output.shape.size() / run, 2 * run,
        [=] OPREG_HD(int64_t index, const void* condition, const Word* a, const Word* b, Word* y) {
          const int64_t start = index * run;
          const int64_t at = test.Offset(start);
          const int64_t b_step = b != nullptr ? second.step(0) : 0;
          a += first.Offset(start);
          b = b != nullptr ? b + second.Offset(start) : &word;
          for (int64_t i = 0; i < run; ++i) {
            const bool holds =
                LoadElement<Bool>(condition, condition_dtype, at + i * test.step(0)).byte != 0;
            y[start + i] = holds != scalar_is_first ? a[i * first.step(0)] : b[i * b_step];
          }
        });
  });
}

// Makes the choices and the output alike. Input 1 comes again, to learn what the other one told.
template <typename T>
void UnifyChoices(Inference<T>& node) {
  for (const int input : {1, node.num_inputs() - 1, 1}) node.Unify(input, 0);
}

void InferWhere(ShapeInference& shapes) {
  UnifyChoices(shapes);
  const Shape condition = shapes.in(0);
  if (condition.rank() == 1 && shapes.out().rank() > 1) {
    shapes.set_in(0, {shapes.out()[0]});
  } else if (condition.rank() > 1 || (condition.has_rank() && shapes.out().has_rank())) {
    for (const int input : {0, 1, 2}) shapes.Unify(input, 0);
  }
}

SelectDesc DescribeWhere(const NodeView& node) {
  Shape condition = node.in(0).shape;
  return {condition.Append(Shape::OfRank(node.out().shape.rank() - condition.rank(), 1))};
}

std::optional<ChannelsLast> UnlessSelectingRows(const NodeView& node) {
  return node.in(0).shape.rank() == 4 ? AnyLayout(node) : std::nullopt;
}

Shape BroadcastOfInputs(const ShapeInference& shapes) {
  Shape shape;
  for (int i = 0; i < shapes.num_inputs(); ++i) shape = BroadcastShape(shape, shapes.in(i));
  return shape;
}

struct WhereScalarParams {
  void Declare(Fields& fields) { fields.Optional("scalar", scalar, "The other choice."); }
  double scalar = 0;
};

OpDef DefineNumpyWhere(Transaction& tx, std::string_view name, const char* choices,
                       const Names& inputs, SelectDesc (*desc)(const NodeView&)) {
  return OpDef(tx, name, Str(choices, ", with broadcasting."))
      .inputs(inputs)
      .output_shape(BroadcastOfInputs)
      .types(UnifyChoices<DType>)
      .set(kChannelsLast, AnyLayout)
      .primitive(desc)
      .kernel([desc](KernelSetup& setup) { return BuildSelect(setup, desc(setup)); });
}

SelectDesc WithTensors(const NodeView& node) { return {node.in(0).shape}; }

template <bool kScalarIsFirst>
SelectDesc WithScalar(const NodeView& node) {
  return {node.in(0).shape, node.params<WhereScalarParams>().scalar, kScalarIsFirst};
}

struct WhereScalarsParams {
  void Declare(Fields& fields) {
    fields.Optional("x", first, "The first choice.");
    fields.Optional("y", second, "The second choice.");
  }
  double first = 0;
  double second = 0;
};

ValueId SelectScalars(Rewriter& rewriter, const Node& node) {
  const auto& p = node.attrs->params<WhereScalarsParams>();
  return rewriter.Emit("_npi_where_rscalar", {{"scalar", Str(p.second)}},
                       {node.inputs[0], EmitFull(rewriter, {}, p.first, DType::kFloat32)});
}

}  // namespace

void RegisterWhere(Transaction& tx) {
  OpDef(tx, "where", "x where the condition is not 0, else y. A vector of conditions selects rows.")
      .aliases({"_sparse_where"})
      .inputs({"condition", "x", "y"})
      .shapes(InferWhere)
      .types(UnifyChoices<DType>)
      .set(kChannelsLast, UnlessSelectingRows)
      .primitive(DescribeWhere)
      .kernel([](KernelSetup& setup) { return BuildSelect(setup, DescribeWhere(setup)); });

  DefineNumpyWhere(tx, "_npi_where", "x where the condition is not 0, else y",
                   {"condition", "x", "y"}, WithTensors);
  DefineNumpyWhere(tx, "_npi_where_lscalar", "A scalar where the condition is not 0, else x",
                   {"condition", "x"}, WithScalar<true>)
      .params<WhereScalarParams>();
  DefineNumpyWhere(tx, "_npi_where_rscalar", "y where the condition is not 0, else a scalar",
                   {"condition", "y"}, WithScalar<false>)
      .params<WhereScalarParams>();

  OpDef(tx, "_npi_where_scalar2", "The scalar x where the condition is not 0, else the scalar y.")
      .inputs({"condition"})
      .params<WhereScalarsParams>()
      .same_shape()
      .types(OutputIs<DType::kFloat32>)
      .set(kExpand, Expanding(SelectScalars));
}

}  // namespace opreg::ops
