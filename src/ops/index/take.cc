// Operators that look elements up along one axis: take, Embedding, pick and batch_take.
#include "ops/index/take.h"

#include <algorithm>
#include <cstring>

#include "base/elements.h"
#include "opreg/primitive.h"
#include "ops/common/for_each.h"
#include "ops/common/rules.h"

namespace opreg::ops {
namespace {

using Mode = Positions::Mode;

void RequireSomethingToTake(const Shape& data, int axis, const Shape& output) {
  Require(data[axis] > 0 || output.size() == 0, "axis ", axis, " of shape ", data,
          " is empty, so nothing can be taken from it");
}

LookupDesc DescribeLookup(const NodeView& node, int table, int64_t axis, Mode mode) {
  const AroundAxis around(node.in(table).shape, axis);
  return {table, around, {node.in(1 - table).dtype, around.extent, mode}};
}

// Rows of kBytes to twice as many go as two moves that may overlap. With 0 they have any size.
template <int64_t kBytes>
void CopyListedRows(const std::byte* table, const int64_t* rows, int64_t count, int64_t bytes,
                    std::byte* to) {
  for (int64_t i = 0; i < count; ++i, to += bytes) {
    const std::byte* from = table + rows[i] * bytes;
    std::memcpy(to, from, kBytes > 0 ? kBytes : bytes);
    if (kBytes > 0) std::memcpy(to + bytes - kBytes, from + bytes - kBytes, kBytes);
  }
}

// The indices are read in batches, so that many loads from a large table are under way at once.
Kernel BuildLookup(const KernelSetup& setup, const LookupDesc& desc) {
  constexpr int64_t kBatch = 256;
  const int64_t count = setup.in(1 - desc.table).shape.size();
  const int64_t bytes = desc.around.inner * WidthOf(setup.out().dtype);
  const auto copy = bytes > 64    ? CopyListedRows<0>
                    : bytes > 32  ? CopyListedRows<32>
                    : bytes >= 16 ? CopyListedRows<16>
                    : bytes >= 8  ? CopyListedRows<8>
                    : bytes >= 4  ? CopyListedRows<4>
                    : bytes >= 2  ? CopyListedRows<2>
                                  : CopyListedRows<1>;
  return [=](const KernelCall& call) {
    const auto look_up = [&](int64_t begin, int64_t end) {
      int64_t rows[kBatch];
      while (begin < end) {
        const int64_t first = begin % count;
        const int64_t size = std::min({kBatch, end - begin, count - first});
        const Positions position = desc.positions;
        VisitDType(position.dtype, [&]<typename T>(T) {
          const T* indices = call.in<T>(1 - desc.table) + first;
          for (int64_t i = 0; i < size; ++i)
            rows[i] = position.Of(ConvertElement<int64_t>(indices[i]));
        });
        copy(call.in<std::byte>(desc.table) + begin / count * desc.around.extent * bytes, rows,
             size, bytes, call.out<std::byte>() + begin * bytes);
        begin += size;
      }
    };
    call.ParallelFor(desc.around.outer * count, desc.around.inner + 4, look_up);
  };
}

struct TakeParams {
  void Declare(Fields& fields) {
    fields.Optional("axis", axis, "The axis that the indices refer to.");
    fields.Optional("mode", mode, {"clip", "wrap", "raise"},
                    "What to do with an index outside it.");
  }
  int64_t axis = 0;
  Mode mode = Positions::kClip;
};

Shape Taken(const ShapeInference& shapes) {
  const Shape data = shapes.in(0);
  const int axis = data.Axis(shapes.params<TakeParams>().axis);
  const Shape output =
      data.Slice(0, axis).Append(shapes.in(1)).Append(data.Slice(axis + 1, data.rank()));
  RequireSomethingToTake(data, axis, output);
  return output;
}

// Only the host can raise an error.
std::optional<LookupDesc> DescribeTake(const NodeView& node) {
  const auto& p = node.params<TakeParams>();
  if (p.mode == Positions::kRaise) return std::nullopt;
  return DescribeLookup(node, 0, p.axis, p.mode);
}

Kernel BuildTake(KernelSetup& setup) {
  const auto& p = setup.params<TakeParams>();
  Kernel lookup = BuildLookup(setup, DescribeLookup(setup, 0, p.axis, p.mode));
  if (p.mode != Positions::kRaise) return lookup;
  return [lookup, extent = AroundAxis(setup.in(0).shape, p.axis).extent, dtype = setup.in(1).dtype,
          count = setup.in(1).shape.size()](const KernelCall& call) {
    for (int64_t i = 0; i < count; ++i) {
      const auto index = LoadElement<int64_t>(call.in(1), dtype, i);
      Require(index >= 0 && index < extent, "index ", index, " is outside an axis of extent ",
              extent);
    }
    lookup(call);
  };
}

struct EmbeddingParams {
  void Declare(Fields& fields) {
    fields.Required("input_dim", rows, "The size of the vocabulary.").AtLeast(1);
    fields.Required("output_dim", columns, "The length of each vector.").AtLeast(1);
    fields.Optional("dtype", dtype, "The dtype of the weight, unless it has one already.");
    fields.Ignored({"sparse_grad", "deterministic"});
  }
  int64_t rows = 0;
  int64_t columns = 0;
  DType dtype = DType::kFloat32;
};

void InferEmbedding(ShapeInference& shapes) {
  const auto& p = shapes.params<EmbeddingParams>();
  shapes.set_in(1, {p.rows, p.columns});
  if (shapes.in(0).has_rank()) shapes.set_out(0, shapes.in(0).Append(p.columns));
}

void InferEmbeddingType(TypeInference& types) {
  types.Unify(1, 0);
  if (types.out() != DType::kUnknown) return;
  types.set_out(0, types.params<EmbeddingParams>().dtype);
  types.Unify(1, 0);
}

LookupDesc DescribeEmbedding(const NodeView& node) {
  return DescribeLookup(node, 1, 0, Positions::kClip);
}

OpDef DefineEmbedding(Transaction& tx, std::string_view name) {
  return OpDef(tx, name, "Replaces each index with that row of the weight. Indices are clipped.")
      .inputs({"data", "weight"})
      .params<EmbeddingParams>()
      .shapes(InferEmbedding)
      .types(InferEmbeddingType)
      .primitive(DescribeEmbedding)
      .kernel([](KernelSetup& setup) { return BuildLookup(setup, DescribeEmbedding(setup)); });
}

struct PickParams {
  void Declare(Fields& fields) {
    fields.Optional("axis", axis, "The axis that the indices refer to.");
    fields.Optional("keepdims", keepdims, "Leave that axis in place, with extent 1.");
    fields.Optional("mode", mode, {"clip", "wrap"}, "What to do with an index outside it.");
  }
  int64_t axis = -1;
  bool keepdims = false;
  Mode mode = Positions::kClip;
};

// The indices may have the picked axis, with extent 1, or not.
void InferPicked(ShapeInference& shapes, const PickParams& p) {
  const Shape data = shapes.in(0);
  if (!data.has_rank()) return;
  const int axis = data.Axis(p.axis);
  const Shape kept = data.With(axis, 1);
  const Shape dropped = OrOneElement(shapes, data.Without(axis));
  if (data.is_known()) RequireSomethingToTake(data, axis, kept);
  shapes.set_out(0, p.keepdims ? kept : dropped);
  const bool is_variable = !shapes.node().in(1).name.empty();
  if (shapes.in(1).has_rank() || (is_variable && data.is_known())) {
    shapes.set_in(1, shapes.in(1).rank() == kept.rank() ? kept : dropped);
  }
}

PickDesc DescribePick(const NodeView& node, const PickParams& p) {
  const AroundAxis around(node.in(0).shape, p.axis);
  return {around, {node.in(1).dtype, around.extent, p.mode}};
}

Kernel BuildPicked(const KernelSetup& setup, const PickParams& p) {
  constexpr int64_t kCost = 8;
  const PickDesc desc = DescribePick(setup, p);
  return ByWidth(setup.out().dtype, [&]<typename Word>(Word) {
    return ForEach(desc.around.rows(), kCost,
                   [=] OPREG_HD(int64_t row, const Word* x, const void* indices, Word* y) {
                     y[row] = x[desc.Source(indices, row)];
                   });
  });
}

}  // namespace

void RegisterTake(Transaction& tx) {
  OpDef(tx, "take", "Replaces an axis with the axes of a tensor of indices into it.")
      .aliases({"_npi_take"})
      .inputs({"a", "indices"})
      .params<TakeParams>()
      .output_shape(Taken)
      .types(OutputTypeOfFirstInput)
      .primitive(DescribeTake)
      .kernel(BuildTake);

  DefineEmbedding(tx, "Embedding").aliases({"_npx_embedding", "_sparse_Embedding"});
  DefineEmbedding(tx, "_contrib_SparseEmbedding");

  OpDef(tx, "pick", "Takes one element from each line along an axis.")
      .aliases({"_npx_pick", "choose_element_0index"})
      .inputs({"data", "index"})
      .params<PickParams>()
      .shapes([](ShapeInference& shapes) { InferPicked(shapes, shapes.params<PickParams>()); })
      .types(OutputTypeOfFirstInput)
      .primitive([](const NodeView& node) { return DescribePick(node, node.params<PickParams>()); })
      .kernel([](KernelSetup& setup) { return BuildPicked(setup, setup.params<PickParams>()); });

  OpDef(tx, "batch_take", "Takes one element from each row. Indices are clipped.")
      .inputs({"a", "indices"})
      .shapes([](ShapeInference& shapes) { InferPicked(shapes, {}); })
      .types(OutputTypeOfFirstInput)
      .primitive([](const NodeView& node) { return DescribePick(node, {}); })
      .kernel([](KernelSetup& setup) { return BuildPicked(setup, {}); });
}

}  // namespace opreg::ops
