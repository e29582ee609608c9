// Operators that write indices in another form: one_hot, ravel and unravel.
#include <algorithm>

#include "base/integers.h"
#include "base/vector_loop.h"
#include "ops/common/expanding.h"
#include "ops/common/for_each.h"
#include "ops/common/rules.h"
#include "ops/common/words.h"

namespace opreg::ops {
namespace {

struct OneHotParams {
  void Declare(Fields& fields) {
    fields.Required("depth", depth, "The extent of the new last axis.").AtLeast(0);
    fields.Optional("on_value", on, "The element at the index.");
    fields.Optional("off_value", off, "The other elements.");
    fields.Optional("dtype", dtype, "The dtype of the output.");
  }
  int64_t depth = 0;
  double on = 1;
  double off = 0;
  DType dtype = DType::kFloat32;
};

Kernel BuildOneHot(KernelSetup& setup) {
  const auto& p = setup.params<OneHotParams>();
  const DType index_dtype = setup.in(0).dtype;
  const int64_t depth = p.depth;
  const int64_t rows = setup.in(0).shape.size();
  constexpr int64_t kBandElements = 2048;
  const int64_t band = CeilDiv(kBandElements, depth + 1);
  return ByWidth(p.dtype, [&]<typename Word>(Word) {
    const Word on = WordOf<Word>(p.on, p.dtype);
    const Word off = WordOf<Word>(p.off, p.dtype);
    return ForEach(CeilDiv(rows, band), band * depth, [=](int64_t i, const void* indices, Word* y) {
      const int64_t end = std::min((i + 1) * band, rows);
      SetEach(y + i * band * depth, (end - i * band) * depth,
              [off](int64_t /*at*/) { return off; });
      VisitDType(index_dtype, [=]<typename T>(T) {
        for (int64_t row = i * band; row < end; ++row) {
          const auto index = ConvertElement<int64_t>(static_cast<const T*>(indices)[row]);
          if (index >= 0 && index < depth) y[row * depth + index] = on;
        }
      });
    });
  });
}

void InferOneHotLike(ShapeInference& shapes) {
  shapes.set_in(1, Shape::OfRank(2));
  shapes.Unify(1, 0);
  shapes.set_in(0, {shapes.out()[0]});
}

ValueId OneHotLike(Rewriter& rewriter, const Node& node) {
  const int64_t depth = rewriter.shape(node.outputs[0])[1];
  return rewriter.Emit("one_hot", {{"depth", Str(depth)}}, {node.inputs[0]});
}

struct RavelParams {
  void Declare(Fields& fields) {
    fields.Required("shape", shape, "The shape that is indexed. Its first extent may be -1.")
        .AtLeast(-1);
  }
  void Check() const {
    Require(!shape.empty() &&
                std::all_of(shape.begin() + 1, shape.end(), [](int64_t n) { return n > 0; }),
            "shape ", shape, " must have a first extent, and only positive ones after it");
  }
  Ints shape;
};

constexpr int64_t kCostPerAxis = 8;

Shape Raveled(const ShapeInference& shapes) {
  RequireRank(shapes, 0, 2);
  const Ints& shape = shapes.params<RavelParams>().shape;
  Require(shapes.in(0)[0] == std::ssize(shape), "coordinates of shape ", shapes.in(0),
          " need one row for each axis of shape ", shape);
  return shapes.in(0).Without(0);
}

// Coordinates are not checked, as in MXNet. Unsigned arithmetic keeps even absurd ones defined.
Kernel BuildRavel(KernelSetup& setup) {
  const Shape shape(setup.params<RavelParams>().shape);
  const DType dtype = setup.out().dtype;
  const int64_t count = setup.out().shape.size();
  return ForEach(count, shape.rank() * kCostPerAxis,
                 [=] OPREG_HD(int64_t i, const void* x, void* y) {
                   uint64_t flat = 0;
                   for (int axis = 0; axis < shape.rank(); ++axis) {
                     flat = flat * shape[axis] + LoadElement<int64_t>(x, dtype, axis * count + i);
                   }
                   StoreElement(y, dtype, i, static_cast<int64_t>(flat));
                 });
}

Shape Unraveled(const ShapeInference& shapes) {
  return shapes.in(0).Inserting(0, std::ssize(shapes.params<RavelParams>().shape));
}

Kernel BuildUnravel(KernelSetup& setup) {
  const Shape shape(setup.params<RavelParams>().shape);
  const DType dtype = setup.out().dtype;
  const int64_t count = setup.in(0).shape.size();
  return ForEach(count, shape.rank() * kCostPerAxis,
                 [=] OPREG_HD(int64_t i, const void* x, void* y) {
                   auto rest = LoadElement<int64_t>(x, dtype, i);
                   for (int axis = shape.rank() - 1; axis > 0; --axis) {
                     StoreElement(y, dtype, axis * count + i, rest % shape[axis]);
                     rest /= shape[axis];
                   }
                   StoreElement(y, dtype, i, rest);
                 });
}

}  // namespace

void RegisterEncode(Transaction& tx) {
  OpDef(tx, "one_hot", "Turns each index into a row that is on only there, if anywhere.")
      .aliases({"_npx_one_hot"})
      .inputs({"indices"})
      .params<OneHotParams>()
      .output_shape([](const ShapeInference& shapes) {
        return shapes.in(0).Append(shapes.params<OneHotParams>().depth);
      })
      .types([](TypeInference& types) { types.set_out(0, types.params<OneHotParams>().dtype); })
      .kernel(BuildOneHot);

  OpDef(tx, "_onehot_encode", "The older form of one_hot. The output is like rhs.")
      .inputs({"lhs", "rhs"})
      .ignored_inputs({1})
      .shapes(InferOneHotLike)
      .types([](TypeInference& types) { types.Unify(1, 0); })
      .set(kExpand, Expanding(OneHotLike));

  OpDef(tx, "_ravel_multi_index", "Turns coordinates, along the first axis, into flat indices.")
      .aliases({"ravel_multi_index"})
      .inputs({"data"})
      .params<RavelParams>()
      .output_shape(Raveled)
      .kernel(BuildRavel);

  OpDef(tx, "_unravel_index", "Turns flat indices into coordinates, along a new first axis.")
      .aliases({"unravel_index", "_npi_unravel_index"})
      .inputs({"data"})
      .params<RavelParams>()
      .output_shape(Unraveled)
      .kernel(BuildUnravel);
}

}  // namespace opreg::ops
