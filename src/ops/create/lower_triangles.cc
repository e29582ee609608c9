// The places on and below a diagonal of a matrix: as a mask, or as a list.
#include <algorithm>

#include "ops/create/create.h"

namespace opreg::ops {
namespace {

struct LowerTriangle {
  void DeclareSides(Fields& fields, std::string_view rows_key, std::string_view columns_key) {
    fields.Required(rows_key, rows, "The number of rows.").AtLeast(0);
    fields.Optional(columns_key, given_columns, "The number of columns. By default the same.")
        .AtLeast(0);
    fields.Optional("k", diagonal, "The last diagonal. Positive ones are above the main one.");
  }
  int64_t columns() const { return given_columns.value_or(rows); }
  int64_t LengthOf(int64_t row) const {
    return std::clamp<int64_t>(row + diagonal + 1, 0, columns());
  }

  // Each row has one place more than that above it, until they are full.
  int64_t size() const {
    const int64_t empty = std::clamp<int64_t>(-diagonal, 0, rows);
    const int64_t partial = std::clamp(columns() - diagonal, empty, rows) - empty;
    const int64_t growing = partial * (LengthOf(empty) + LengthOf(empty + partial - 1)) / 2;
    return growing + (rows - empty - partial) * columns();
  }

  int64_t rows = 0;
  std::optional<int64_t> given_columns;
  int64_t diagonal = 0;
};

struct TriParams : LowerTriangle, Created {
  void Declare(Fields& fields) {
    DeclareSides(fields, "N", "M");
    DeclareType(fields);
  }
};

struct TrilIndicesParams : LowerTriangle {
  void Declare(Fields& fields) { DeclareSides(fields, "n", "m"); }
};

Kernel BuildTri(KernelSetup& setup) {
  const auto& p = setup.params<TriParams>();
  return Generate(setup, [columns = p.columns(), diagonal = p.diagonal] OPREG_HD(int64_t i) {
    return i % columns - i / columns <= diagonal ? 1 : 0;
  });
}

Kernel BuildTrilIndices(KernelSetup& setup) {
  return [p = setup.params<TrilIndicesParams>()](const KernelCall& call) {
    for (int64_t i = 0, row = std::max<int64_t>(-p.diagonal, 0); row < p.rows; ++row) {
      for (int64_t column = 0; column < p.LengthOf(row); ++column, ++i) {
        call.out<int64_t>(0)[i] = row;
        call.out<int64_t>(1)[i] = column;
      }
    }
  };
}

}  // namespace

void RegisterLowerTriangles(Transaction& tx) {
  DefineCreation<TriParams>(tx, "_npi_tri", "A matrix with ones up to a diagonal and zeros above.")
      .output_shape([](const ShapeInference& shapes) {
        const auto& p = shapes.params<TriParams>();
        return Shape{p.rows, p.columns()};
      })
      .kernel(BuildTri);

  OpDef(tx, "_npi_tril_indices", "The rows and the columns of a matrix's places up to a diagonal.")
      .inputs({})
      .params<TrilIndicesParams>()
      .outputs({"output0", "output1"})
      .shapes([](ShapeInference& shapes) {
        for (const int i : {0, 1}) shapes.set_out(i, {shapes.params<TrilIndicesParams>().size()});
      })
      .types([](TypeInference& types) {
        for (const int i : {0, 1}) types.set_out(i, DType::kInt64);
      })
      .kernel(BuildTrilIndices);
}

}  // namespace opreg::ops
