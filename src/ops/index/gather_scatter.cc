// Operators that read or write the cells that a list of coordinates names.
#include <algorithm>
#include <cstring>

#include "base/elements.h"
#include "ops/common/axes.h"
#include "ops/common/expanding.h"
#include "ops/common/rules.h"
#include "ops/common/strided.h"
#include "ops/common/wrapping_int.h"

namespace opreg::ops {
namespace {

// Indices of shape (depth, ...) give positions on the first `depth` axes of a tensor. Each names a
// cell, which spans the other axes.
class Cells {
 public:
  Cells(const Value& tensor, const Shape& indices, DType index_dtype)
      : extents_(tensor.shape.Slice(0, indices[0])),
        index_dtype_(index_dtype),
        count_(indices.size(1, indices.rank())),
        bytes_(tensor.shape.size(indices[0], tensor.shape.rank()) * WidthOf(tensor.dtype)) {}

  // The shape of all the cells that are named.
  static Shape Gathered(const Shape& tensor, const Shape& indices) {
    Require(indices.rank() >= 2 && indices[0] <= tensor.rank(), "indices of shape ", indices,
            " must have two or more axes, and at most ", tensor.rank(),
            " positions along the first");
    return indices.Without(0).Append(tensor.Slice(indices[0], tensor.rank()));
  }

  int64_t count() const { return count_; }
  int64_t bytes() const { return bytes_; }  // Of one cell.

  // Calls visit(cell, its place in `tensor`) for some cells, in order. Places are found and fetched
  // a block at a time, so that their cache misses overlap. Throws Error if one is not in the
  // tensor.
  template <typename Byte, typename Visitor>
  void ForEach(Byte* tensor, const void* indices, int64_t begin, int64_t end,
               const Visitor& visit) const {
    constexpr int64_t kBlock = 64;
    Byte* places[kBlock];
    for (int64_t first = begin; first < end; first += kBlock) {
      const int64_t count = std::min(kBlock, end - first);
      for (int64_t i = 0; i < count; ++i) {
        places[i] = tensor + Offset(indices, first + i);
        __builtin_prefetch(places[i]);
      }
      for (int64_t i = 0; i < count; ++i) visit(first + i, places[i]);
    }
  }

 private:
  int64_t Offset(const void* indices, int64_t cell) const {
    int64_t offset = 0;
    for (int axis = 0; axis < extents_.rank(); ++axis) {
      const auto index = LoadElement<int64_t>(indices, index_dtype_, axis * count_ + cell);
      const int64_t extent = extents_[axis];
      Require(index >= -extent && index < extent, "index ", index, " is outside axis ", axis,
              ", which has extent ", extent);
      offset = offset * extent + (index < 0 ? index + extent : index);
    }
    return offset * bytes_;
  }

  Shape extents_;
  DType index_dtype_;
  int64_t count_;
  int64_t bytes_;
};

Kernel BuildGather(KernelSetup& setup) {
  const Cells cells(setup.in(0), setup.in(1).shape, setup.in(1).dtype);
  return [cells](const KernelCall& call) {
    constexpr int64_t kCostOfOffset = 16;
    const auto take = [&](int64_t cell, const std::byte* place) {
      std::memcpy(call.out<std::byte>() + cell * cells.bytes(), place, cells.bytes());
    };
    call.ParallelFor(cells.count(), kCostOfOffset + cells.bytes() / 4,
                     [&](int64_t begin, int64_t end) {
                       cells.ForEach(call.in<std::byte>(0), call.in(1), begin, end, take);
                     });
  };
}

// Which input is what.
struct ScatterInputs {
  std::optional<int> background;  // Zeros if there is none.
  int values;
  int indices;
};

// Cells are written in order, so the last of several values for one cell stays.
Kernel BuildScatter(const KernelSetup& setup, ScatterInputs which, const Shape& indices) {
  const Cells cells(setup.out(), indices, setup.in(which.indices).dtype);
  return [=, bytes = setup.out().bytes()](const KernelCall& call) {
    auto* y = call.out<std::byte>();
    if (which.background) {
      std::memcpy(y, call.in(*which.background), bytes);
    } else {
      std::memset(y, 0, bytes);
    }
    const auto put = [&](int64_t cell, std::byte* place) {
      std::memcpy(place, call.in<std::byte>(which.values) + cell * cells.bytes(), cells.bytes());
    };
    cells.ForEach(y, call.in(which.indices), 0, cells.count(), put);
  };
}

struct ScatterParams {
  void Declare(Fields& fields) {
    fields.Required("shape", shape, "The shape of the output.").AtLeast(0);
  }
  Ints shape;
};

OpDef DefineScatter(Transaction& tx, std::string_view name, std::string description,
                    const Names& inputs, ScatterInputs which) {
  const auto infer = [=](ShapeInference& shapes) {
    shapes.set_out(0, Shape(shapes.params<ScatterParams>().shape));
    if (which.background) shapes.Unify(*which.background, 0);
    if (const Shape indices = shapes.in(which.indices); indices.is_known()) {
      shapes.set_in(which.values, Cells::Gathered(shapes.out(), indices));
    }
  };
  return OpDef(tx, name, std::move(description))
      .inputs(inputs)
      .params<ScatterParams>()
      .shapes(infer)
      .types([=](TypeInference& types) {
        types.Unify(0, 0);
        types.Unify(which.values, 0);
      })
      .kernel([=](KernelSetup& setup) {
        return BuildScatter(setup, which, setup.in(which.indices).shape);
      });
}

void InferIndexCopy(ShapeInference& shapes) {
  shapes.Unify(0, 0);
  RequireRank(shapes, 0, 1);
  shapes.set_in(1, Shape::OfRank(1));
  if (shapes.in(0).has_rank()) shapes.set_in(2, shapes.in(0).With(0, shapes.in(1)[0]));
}

// NumPy mode's indices may leave out their first axis, or both.
Shape AsCoordinates(const Shape& indices) { return WithRank(indices, 2); }

void InferIndexChange(ShapeInference& shapes) {
  shapes.Unify(0, 0);
  if (!shapes.inputs_known()) return;
  const Shape cells = Cells::Gathered(shapes.in(0), AsCoordinates(shapes.in(1)));
  Require(BroadcastShape(shapes.in(2), cells) == cells, "val has shape ", shapes.in(2),
          ", which does not broadcast to ", cells);
}

// The tensor, the values for all the cells, and their coordinates.
std::vector<ValueId> OperandsOfChange(Rewriter& rewriter, const Node& node) {
  const ValueId tensor = node.inputs[0];
  const Shape indices = AsCoordinates(rewriter.shape(node.inputs[1]));
  const ValueId values = rewriter.Cast(node.inputs[2], rewriter.dtype(tensor));
  return {tensor, EmitBroadcast(rewriter, values, Cells::Gathered(rewriter.shape(tensor), indices)),
          rewriter.Reshape(node.inputs[1], indices)};
}

ValueId ExpandIndexUpdate(Rewriter& rewriter, const Node& node) {
  return rewriter.Emit("_scatter_set_nd", {{"shape", Str(rewriter.shape(node.inputs[0]))}},
                       OperandsOfChange(rewriter, node));
}

ValueId ExpandIndexAdd(Rewriter& rewriter, const Node& node) {
  return rewriter.Emit("_opreg_scatter_add", {}, OperandsOfChange(rewriter, node));
}

template <typename T>
Kernel BuildScatterAdd(KernelSetup& setup) {
  const Cells cells(setup.out(), setup.in(2).shape, setup.in(2).dtype);
  return [=, count = setup.out().shape.size()](const KernelCall& call) {
    std::copy_n(call.in<T>(0), count, call.out<T>());
    const T* term = call.in<T>(1);
    const auto add = [&](int64_t /*cell*/, std::byte* place) {
      for (T& sum : std::span(reinterpret_cast<T*>(place), cells.bytes() / sizeof(T))) {
        sum += *term++;
      }
    };
    cells.ForEach(call.out<std::byte>(), call.in(2), 0, cells.count(), add);
  };
}

}  // namespace

void RegisterGatherScatter(Transaction& tx) {
  OpDef(tx, "gather_nd",
        "Takes the cells whose coordinates lie along the first axis of the indices.")
      .aliases({"_npi_gather_nd", "_npx_gather_nd", "_npi_advanced_indexing_multiple"})
      .inputs({"data", "indices"})
      .output_shape(
          [](const ShapeInference& shapes) { return Cells::Gathered(shapes.in(0), shapes.in(1)); })
      .types(OutputTypeOfFirstInput)
      .kernel(BuildGather);

  DefineScatter(tx, "scatter_nd", "The reverse of gather_nd: puts cells into a tensor of zeros.",
                {"data", "indices"}, {std::nullopt, 0, 1});
  DefineScatter(tx, "_scatter_set_nd",
                "Puts the cells of rhs into a copy of lhs, as scatter_nd does.",
                {"lhs", "rhs", "indices"}, {0, 1, 2})
      .aliases({"_npi_scatter_set_nd"});

  const auto define_change = [&](const char* name, const char* description, FExpand expand) {
    OpDef(tx, name, description)
        .inputs({"a", "ind", "val"})
        .shapes(InferIndexChange)
        .types(OutputTypeOfFirstInput)
        .set(kExpand, std::move(expand));
  };
  define_change("_npx_index_update", "Puts val into the cells of a copy of a that ind names.",
                Expanding(ExpandIndexUpdate));
  define_change("_npx_index_add",
                "Adds val to the cells of a copy of a, as often as ind names them.",
                Expanding(ExpandIndexAdd));

  OpDef(tx, "_opreg_scatter_add", "Adds the cells of rhs to those of a copy of lhs.")
      .inputs({"lhs", "rhs", "indices"})
      .forward_shapes([](ShapeInference& shapes) {
        shapes.Unify(0, 0);
        shapes.set_in(1, Cells::Gathered(shapes.in(0), shapes.in(2)));
      })
      .types(OutputTypeOfFirstInput)
      .real_kernel(BuildScatterAdd<float>, BuildScatterAdd<double>)
      .integer_kernel(BuildScatterAdd<WrappingInt>);

  OpDef(tx, "_contrib_index_copy", "Replaces some rows of a tensor.")
      .inputs({"old_tensor", "index_vector", "new_tensor"})
      .shapes(InferIndexCopy)
      .types([](TypeInference& types) {
        types.Unify(0, 0);
        types.Unify(2, 0);
      })
      .kernel([](KernelSetup& setup) {
        return BuildScatter(setup, {0, 2, 1}, {1, setup.in(1).shape[0]});
      });
}

}  // namespace opreg::ops
