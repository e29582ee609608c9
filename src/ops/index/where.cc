// where, and its twins in NumPy mode.
#include <algorithm>

#include "base/vector_loop.h"
#include "opreg/op_traits.h"
#include "ops/common/descriptors.h"
#include "ops/common/expanding.h"
#include "ops/common/for_each.h"
#include "ops/common/rules.h"
#include "ops/common/strided.h"
#include "ops/common/tiled_view.h"
#include "ops/common/words.h"

namespace opreg::ops {
namespace {

template <typename Word>
Kernel SelectTiles(const KernelSetup& setup, const SelectDesc& desc) {
  const Value& output = setup.out();
  const auto broadcast = [&](const Shape& shape) {
    return TiledView(output.shape, BroadcastStrides(shape, output.shape));
  };
  return [test = broadcast(desc.condition), first = broadcast(setup.in(1).shape),
          second = broadcast(desc.scalar ? Shape() : setup.in(2).shape),
          scalar = WordOf<Word>(desc.scalar.value_or(0), output.dtype), dtype = setup.in(0).dtype,
          swaps = desc.scalar_is_first](const KernelCall& call) {
    call.ParallelFor(test.tiles(), 2 * test.tile_size(), [&](int64_t begin, int64_t end) {
      TiledView::Reader<Word> firsts(first, call.in<Word>(1));
      TiledView::Reader<Word> seconds(second, call.inputs.size() > 2 ? call.in<Word>(2) : &scalar);
      VisitDType(dtype, [&]<typename Condition>(Condition) {
        TiledView::Reader<Condition> conditions(test, call.in<Condition>(0));
        for (int64_t index = begin; index < end; ++index) {
          const TiledView::Tile tile = test.At(index);
          const Condition* condition = conditions.Read(index);
          const Word* a = firsts.Read(index);
          const Word* b = seconds.Read(index);
          if (swaps) std::swap(a, b);
          // A mask, because no branch could be predicted.
          SetEach(call.out<Word>() + tile.first, tile.size, [=](int64_t i) {
            const auto mask =
                static_cast<Word>(-Word{ConvertElement<Bool>(condition[i]).byte != 0});
            return static_cast<Word>((a[i] & mask) | (b[i] & ~mask));
          });
        }
      });
    });
  };
}

Kernel BuildSelect(const KernelSetup& setup, const SelectDesc& desc) {
  if (setup.out().shape.size() == 0) return [](const KernelCall& /*call*/) {};
  return ByWidth(setup.out().dtype,
                 [&]<typename Word>(Word) { return SelectTiles<Word>(setup, desc); });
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
      .set(kChannelsLast, OfAnyRank(AnyLayout))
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
