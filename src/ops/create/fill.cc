// Tensors whose elements are all the same.
#include "ops/common/descriptors.h"
#include "ops/common/words.h"
#include "ops/create/create.h"

namespace opreg::ops {
namespace {

struct FillParams : Created {
  void Declare(Fields& fields) {
    DeclareShape(fields);
    DeclareType(fields);
  }
  void DeclareShape(Fields& fields) {
    fields
        .Optional("shape", shape,
                  "The extents. What uses the output decides those that are -1, and outside NumPy "
                  "mode those that are 0.")
        .AtLeast(kUnknownExtent);
  }
  std::optional<Ints> shape;
};

struct FullParams : FillParams {
  void Declare(Fields& fields) {
    FillParams::Declare(fields);
    fields.Required("value", value, "Each element.");
  }
  double value = 0;
};

struct UntypedParams : FillParams {
  void Declare(Fields& fields) {
    DeclareShape(fields);
    fields.Optional("dtype", code, "The number of a dtype, or -1 to leave it to inference.");
    fields.Ignored({"ctx"});
  }
  void Check() {
    dtype = DTypeFromCode(code).value_or(DType::kUnknown);
    Require(code == -1 || dtype != DType::kUnknown, "no dtype has the number ", code);
  }
  int64_t code = -1;
};

struct FullLikeParams {
  void Declare(Fields& fields) {
    fields.Required("fill_value", value, "Each element.");
    fields.Optional("dtype", dtype, "The dtype of the output. By default the input's.");
    fields.Ignored({"ctx"});
  }
  double value = 0;
  std::optional<DType> dtype;
};

Kernel Fill(const KernelSetup& setup, double value) {
  return ByWidth(setup.out().dtype, [&]<typename Word>(Word) {
    const Word word = WordOf<Word>(value, setup.out().dtype);
    return ForEach(setup.out().shape.size(), 1, [=] OPREG_HD(int64_t i, Word * y) { y[i] = word; });
  });
}

template <int kValue>
FillDesc With(const NodeView& /*node*/) {
  return {kValue};
}

template <typename Params>
FillDesc WithValueOf(const NodeView& node) {
  return {node.params<Params>().value};
}

using FFill = FillDesc (*)(const NodeView&);

OpDef& AsFilling(OpDef&& op, FFill desc) {
  return op.primitive(desc).kernel(
      [desc](KernelSetup& setup) { return Fill(setup, desc(setup).value); });
}

template <typename Params>
OpDef DefineFilled(Transaction& tx, std::string_view name, std::string description, FFill desc) {
  return AsFilling(DefineCreation<Params>(tx, name, std::move(description)), desc)
      .shapes(
          [](ShapeInference& shapes) { InferGivenShape(shapes, shapes.params<Params>().shape); });
}

OpDef DefineLike(Transaction& tx, std::string_view name, const char* elements, FFill desc,
                 const char* input = "data") {
  return AsFilling(OpDef(tx, name, Str(elements, " in the shape of the input.")), desc)
      .inputs({input})
      .same_shape()
      .ignored_inputs({0});
}

}  // namespace

void RegisterFill(Transaction& tx) {
  for (const char* name : {"_zeros", "_npi_zeros"}) {
    DefineFilled<FillParams>(tx, name, "A tensor of zeros.", With<0>);
  }
  for (const char* name : {"_ones", "_npi_ones"}) {
    DefineFilled<FillParams>(tx, name, "A tensor of ones.", With<1>);
  }
  DefineFilled<UntypedParams>(tx, "_zeros_without_dtype", "A tensor of zeros of any dtype.",
                              With<0>);
  DefineFilled<FullParams>(tx, "_full", "A tensor of one value.", WithValueOf<FullParams>)
      .aliases({"_npi_full"});

  DefineLike(tx, "zeros_like", "Zeros", With<0>).aliases({"_sparse_zeros_like"});
  DefineLike(tx, "ones_like", "Ones", With<1>);
  DefineLike(tx, "_npi_full_like", "One value", WithValueOf<FullLikeParams>, "a")
      .params<FullLikeParams>()
      .types([](TypeInference& types) {
        types.set_out(0, types.params<FullLikeParams>().dtype.value_or(types.in(0)));
      });
}

}  // namespace opreg::ops
