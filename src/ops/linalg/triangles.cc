// Operators that move diagonals and triangles of matrices, in any dtype.
#include <algorithm>
#include <cmath>
#include <cstdlib>

#include "ops/common/for_each.h"
#include "ops/common/rules.h"
#include "ops/linalg/matrices.h"

namespace opreg::ops {
namespace {

// A diagonal of a square matrix, alone or with all that lies beyond it. A lower triangle is listed
// row by row, and an upper one column by column.
struct Part {
  enum Kind { kDiagonal, kLower, kUpper };

  OPREG_HD int64_t skipped() const { return offset < 0 ? -offset : offset; }
  // The number of elements, if the diagonal has `length`.
  OPREG_HD int64_t Size(int64_t length) const {
    return kind == kDiagonal ? length : length * (length + 1) / 2;
  }

  // Calls visit(index in the matrix, index in the list).
  template <typename F>
  OPREG_HD void Visit(int64_t order, const F& visit) const {
    const int64_t length = order - skipped();
    const int64_t corner = offset < 0 ? -offset * order : offset;
    for (int64_t line = 0, listed = 0; line < length; ++line) {
      for (int64_t i = kind == kDiagonal ? line : 0; i <= line; ++i) {
        visit(corner + (kind == kUpper ? i * order + line : line * order + i), listed++);
      }
    }
  }

  Kind kind;
  int64_t offset;
};

struct DiagonalParams {
  void Declare(Fields& fields) {
    fields.Optional("offset", offset,
                    "Which diagonal: 0 is the main one, and 1 the next above it.");
  }
  Part part() const { return {Part::kDiagonal, offset}; }

  int64_t offset = 0;
};

struct TriangleParams {
  void Declare(Fields& fields) {
    diagonal.Declare(fields);
    fields.Optional("lower", lower, "With an offset of 0: which side of the diagonal.");
  }
  Part part() const {
    const bool below = diagonal.offset == 0 ? lower : diagonal.offset < 0;
    return {below ? Part::kLower : Part::kUpper, diagonal.offset};
  }

  DiagonalParams diagonal;
  bool lower = true;
};

Shape ExtractedShape(const ShapeInference& shapes, Part part) {
  const int64_t order = OrderOfSquare(shapes, 0);
  Require(part.skipped() < order, "matrices of order ", order, " have no diagonal ", part.offset);
  return BatchOf(shapes.in(0)).Append(part.Size(order - part.skipped()));
}

Shape MadeShape(const ShapeInference& shapes, Part part) {
  RequireRank(shapes, 0, 1);
  const Shape list = shapes.in(0);
  const auto length =
      part.kind == Part::kDiagonal ? list.back() : static_cast<int64_t>(std::sqrt(2 * list.back()));
  Require(part.Size(length) == list.back(), list.back(), " elements do not make a triangle");
  return list.Without(list.rank() - 1).Append(Shape::OfRank(2, length + part.skipped()));
}

Kernel BuildExtract(const KernelSetup& setup, Part part) {
  const int64_t order = setup.in(0).shape.back();
  const int64_t size = setup.out().shape.back();
  return ByWidth(setup.out().dtype, [&]<typename Word>(Word) {
    return ForEach(BatchOf(setup.in(0).shape).size(), size,
                   [=] OPREG_HD(int64_t i, const Word* x, Word* y) {
                     part.Visit(order, [&](int64_t at, int64_t listed) {
                       y[i * size + listed] = x[i * order * order + at];
                     });
                   });
  });
}

Kernel BuildMake(const KernelSetup& setup, Part part) {
  const int64_t order = setup.out().shape.back();
  const int64_t size = setup.in(0).shape.back();
  return ByWidth(setup.out().dtype, [&]<typename Word>(Word) {
    return ForEach(BatchOf(setup.out().shape).size(), order * order,
                   [=] OPREG_HD(int64_t i, const Word* x, Word* y) {
                     y += i * order * order;
                     for (int64_t at = 0; at < order * order; ++at) y[at] = 0;
                     part.Visit(order,
                                [&](int64_t at, int64_t listed) { y[at] = x[i * size + listed]; });
                   });
  });
}

template <typename Params>
void DefineMove(Transaction& tx, const std::string& name, std::string description,
                Shape (*shape)(const ShapeInference&, Part),
                Kernel (*build)(const KernelSetup&, Part)) {
  DefineLinalg(tx, name, std::move(description))
      .inputs({"A"})
      .template params<Params>()
      .output_shape([=](const ShapeInference& shapes) {
        return shape(shapes, shapes.params<Params>().part());
      })
      .kernel([=](KernelSetup& setup) { return build(setup, setup.params<Params>().part()); });
}

struct TrilParams {
  void Declare(Fields& fields) {
    fields.Optional("k", offset, "The diagonal, which is kept. 0 is the main one.");
  }
  int64_t offset = 0;
};

Shape TrilShape(const ShapeInference& shapes) {
  RequireRank(shapes, 0, 1);
  const Shape input = shapes.in(0);
  return input.rank() == 1 ? Shape{input[0], input[0]} : input;
}

template <bool kKeepsLower>
Kernel BuildTril(KernelSetup& setup) {
  const Shape& shape = setup.out().shape;
  const int64_t offset = setup.params<TrilParams>().offset;
  const int64_t rows = shape[shape.rank() - 2];
  const int64_t columns = shape.back();
  const int64_t stride = setup.in(0).shape.rank() == 1 ? 0 : columns;
  return ByWidth(setup.out().dtype, [&]<typename Word>(Word) {
    return ForEach(shape.size() / columns, columns,
                   [=] OPREG_HD(int64_t row, const Word* x, Word* y) {
                     const int64_t diagonal = row % rows + offset;
                     for (int64_t j = 0; j < columns; ++j) {
                       const bool is_kept = kKeepsLower ? j <= diagonal : j >= diagonal;
                       y[row * columns + j] = is_kept ? x[row * stride + j] : 0;
                     }
                   });
  });
}

}  // namespace

void RegisterTriangles(Transaction& tx) {
  DefineMove<DiagonalParams>(tx, "extractdiag", "A diagonal of each square matrix.", ExtractedShape,
                             BuildExtract);
  DefineMove<DiagonalParams>(tx, "makediag", "Square matrices that are 0 but for one diagonal.",
                             MadeShape, BuildMake);
  DefineMove<TriangleParams>(
      tx, "extracttrian",
      "A triangle of each square matrix: a lower one by rows, an upper one by columns.",
      ExtractedShape, BuildExtract);
  DefineMove<TriangleParams>(
      tx, "maketrian", "Square matrices that are 0 but for a triangle, as extracttrian lists it.",
      MadeShape, BuildMake);

  OpDef(tx, "_npi_tril",
        "Sets all above a diagonal to 0. A vector is first repeated to make a square.")
      .inputs({"data"})
      .params<TrilParams>()
      .output_shape(TrilShape)
      .kernel(BuildTril<true>);

  OpDef(tx, "_npi_triu",
        "Sets all below a diagonal to 0. A vector is first repeated to make a square.")
      .inputs({"data"})
      .params<TrilParams>()
      .output_shape(TrilShape)
      .kernel(BuildTril<false>);
}

}  // namespace opreg::ops
