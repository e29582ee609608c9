#include "ops/common/elementwise.h"

#include <algorithm>

#include "base/elements.h"
#include "base/integers.h"
#include "graph/origin.h"
#include "opreg/op_traits.h"
#include "ops/common/rounded_to.h"
#include "ops/common/rules.h"
#include "ops/common/strided.h"
#include "ops/common/tiled_view.h"

namespace opreg::ops {
namespace {

constexpr int64_t kCostPerElement = 1;
constexpr int kInt32KernelLevel = 3;  // Beside that of OpDef::integer_kernel.

// Where a range is cut decides which elements a vectorised row leaves to its scalar tail, so cuts
// fall only between blocks, wherever the threads divide the work.
constexpr int64_t kBlock = 1024;

// Calls body(row, first, count) for pieces that cover all rows.
template <typename Body>
void ForEachPiece(const KernelCall& call, int64_t rows, int64_t length, const Body& body) {
  const int64_t blocks = CeilDiv(length, kBlock);
  call.ParallelFor(rows * blocks, std::min(length, kBlock) * kCostPerElement,
                   [&](int64_t begin, int64_t end) {
                     for (int64_t row = begin / blocks; row * blocks < end; ++row) {
                       const int64_t first = std::max<int64_t>(begin - row * blocks, 0) * kBlock;
                       body(row, first, std::min((end - row * blocks) * kBlock, length) - first);
                     }
                   });
}

void InferBroadcast(ShapeInference& shapes) {
  const Shape a = shapes.in(0);
  const Shape b = shapes.in(1);
  if (shapes.inputs_known()) return shapes.set_out(0, BroadcastShape(a, b));
  if (!a.has_rank() || !b.has_rank()) return;
  // An unknown extent may be 1 or the other's, so it tells nothing unless the other is not 1.
  Shape out = Shape::OfRank(std::max(a.rank(), b.rank()));
  for (const Shape& input : {a, b}) {
    for (int axis = 0; axis < input.rank(); ++axis) {
      if (input[axis] > 1) out[axis + out.rank() - input.rank()] = input[axis];
    }
  }
  shapes.set_out(0, out);
}

void InferScalarType(TypeInference& types) {
  const DType input = types.in(0);
  if (input == DType::kUnknown) {
    if (IsFloat(types.out())) types.set_in(0, types.out());
  } else if (IsFloat(input)) {
    types.set_out(0, input);
  } else if (!types.params<ScalarParams>().is_int) {
    types.set_out(0, DType::kFloat64);
  } else {
    types.set_out(0, input == DType::kBool ? DType::kInt64 : input);
  }
}

// Gives the operator a kernel for each row that there is, from build(setup, row).
template <template <typename> typename Row, typename Build>
OpDef WithKernels(OpDef op, Rows<Row> rows, Build build,
                  const FNodeTest& accepts_integers = nullptr) {
  const auto of = [&](auto row) { return [=](KernelSetup& setup) { return build(setup, row); }; };
  if (rows.for_float != nullptr) op.real_kernel(of(rows.for_float), of(rows.for_double));
  if (rows.for_integer == nullptr) return op;
  const auto accepts_int32 = [=](const NodeView& node) {
    return node.is_all(DType::kInt32) && (!accepts_integers || accepts_integers(node));
  };
  return op.integer_kernel(of(rows.for_integer), accepts_integers)
      .set(KernelKey(DeviceType::kCpu), {"int32", of(rows.for_int32), accepts_int32, true},
           kInt32KernelLevel);
}

template <typename T>
Kernel ZipTiles(const TiledView& left, const TiledView& right, BinaryRow<T> row) {
  return [=](const KernelCall& call) {
    call.ParallelFor(left.tiles(), left.tile_size(), [&](int64_t begin, int64_t end) {
      TiledView::Reader<T> a(left, call.in<T>(0));
      TiledView::Reader<T> b(right, call.in<T>(1));
      for (int64_t i = begin; i < end; ++i) {
        const TiledView::Tile tile = left.At(i);
        row(a.Read(i), 1, b.Read(i), 1, call.out<T>() + tile.first, tile.size);
      }
    });
  };
}

OpDef DefineBinary(Transaction& tx, std::string_view name, std::string description,
                   Rows<BinaryRow> rows, SourceLocation where) {
  return WithKernels(DefineElementwise(tx, name, std::move(description), where), rows,
                     [](KernelSetup& setup, auto row) { return BuildBinary(setup, row); })
      .inputs({"lhs", "rhs"});
}

}  // namespace

template <typename T>
Kernel BuildUnary(KernelSetup& setup, UnaryRow<T> row) {
  return [row, size = setup.out().shape.size()](const KernelCall& call) {
    ForEachPiece(call, 1, size, [&](int64_t /*row*/, int64_t first, int64_t count) {
      row(call.in<T>(0) + first, call.out<T>() + first, count);
    });
  };
}

template <typename T>
Kernel BuildBinary(KernelSetup& setup, BinaryRow<T> row) {
  const Shape& shape = setup.out().shape;
  const Strides left = BroadcastStrides(setup.in(0).shape, shape);
  const Strides right = BroadcastStrides(setup.in(1).shape, shape);
  const RowOffsets offsets(shape, left, right);
  constexpr int64_t kShortestRow = 48;
  if (shape.size() > 0 && offsets.rows() > 1 && offsets.row_length() < kShortestRow) {
    return ZipTiles<T>({shape, left}, {shape, right}, row);
  }
  return [=](const KernelCall& call) {
    ForEachPiece(
        call, offsets.rows(), offsets.row_length(), [&](int64_t at, int64_t first, int64_t count) {
          row(call.in<T>(0) + offsets.RowStart(0, at) + first * offsets.step(0), offsets.step(0),
              call.in<T>(1) + offsets.RowStart(1, at) + first * offsets.step(1), offsets.step(1),
              call.out<T>() + at * offsets.row_length() + first, count);
        });
  };
}

template <typename T>
Kernel BuildWithScalar(KernelSetup& setup, BinaryRow<T> row, T scalar, ScalarSide side) {
  return [=, size = setup.out().shape.size()](const KernelCall& call) {
    ForEachPiece(call, 1, size, [&](int64_t /*row*/, int64_t first, int64_t count) {
      if (side == ScalarSide::kRight) {
        row(call.in<T>(0) + first, 1, &scalar, 0, call.out<T>() + first, count);
      } else {
        row(&scalar, 0, call.in<T>(0) + first, 1, call.out<T>() + first, count);
      }
    });
  };
}

template Kernel BuildUnary(KernelSetup&, UnaryRow<float>);
template Kernel BuildUnary(KernelSetup&, UnaryRow<double>);
template Kernel BuildBinary(KernelSetup&, BinaryRow<float>);
template Kernel BuildBinary(KernelSetup&, BinaryRow<double>);
template Kernel BuildWithScalar(KernelSetup&, BinaryRow<float>, float, ScalarSide);
template Kernel BuildWithScalar(KernelSetup&, BinaryRow<double>, double, ScalarSide);

double ScalarParams::ValueFor(const NodeView& node) {
  const auto& params = node.params<ScalarParams>();
  if (!node.attrs().dict.contains(kConvertedFrom)) return params.scalar;
  const DType dtype = UnconvertedType(node);
  if (!IsFloat(dtype) && !params.is_int) return params.scalar;
  return RoundedTo(dtype == DType::kBool ? DType::kInt64 : dtype, params.scalar);
}

OpDef DefineElementwise(Transaction& tx, std::string_view name, std::string description,
                        SourceLocation where) {
  return OpDef(tx, name, std::move(description), where).inplace_inputs({0, 1}).elementwise();
}

OpDef DefineUnary(Transaction& tx, std::string_view name, std::string description,
                  Rows<UnaryRow> rows, SourceLocation where) {
  return WithKernels(DefineElementwise(tx, name, std::move(description), where), rows,
                     [](KernelSetup& setup, auto row) { return BuildUnary(setup, row); })
      .inputs({"data"})
      .same_shape();
}

OpDef DefineSameShape(Transaction& tx, std::string_view name, std::string description,
                      Rows<BinaryRow> rows, SourceLocation where) {
  return DefineBinary(tx, name, std::move(description), rows, where).same_shape();
}

OpDef DefineBroadcast(Transaction& tx, std::string_view name, std::string description,
                      Rows<BinaryRow> rows, SourceLocation where) {
  return DefineBinary(tx, name, std::move(description), rows, where).shapes(InferBroadcast);
}

OpDef DefineWithScalar(Transaction& tx, std::string_view name, std::string description,
                       Rows<BinaryRow> rows, ScalarSide side, SourceLocation where) {
  const auto build = [side]<typename T>(KernelSetup& setup, BinaryRow<T> row) {
    const double scalar = ScalarParams::ValueFor(setup);
    if constexpr (std::is_same_v<T, int32_t>) {
      return BuildWithScalar(setup, row, ConvertElement<T>(scalar), side);
    } else {
      return BuildWithScalar(setup, row, static_cast<T>(scalar), side);
    }
  };
  // A comparison of integers with 2.5 has no float among its tensors.
  const auto has_integer_scalar = [rows](const NodeView& node) {
    return node.params<ScalarParams>().is_int || rows.for_double == nullptr;
  };
  return WithKernels(DefineElementwise(tx, name, std::move(description), where), rows, build,
                     has_integer_scalar)
      .inputs({"data"})
      .params<ScalarParams>()
      .same_shape()
      .set(kInferType, InferScalarType, kDefaultGroupLevel);
}

}  // namespace opreg::ops
