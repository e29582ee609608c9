// MXNet 2.0's operators for the intgemm library. A real x becomes the integer nearest to
// 127 * x / maxabs, and a weight is kept in a prepared order that depends on the processor.
#include "ops/common/expanding.h"
#include "ops/common/rules.h"
#include "ops/quantized/encoding.h"

namespace opreg::ops {
namespace {

constexpr int64_t kTileRows = 8;
constexpr int64_t kWidestTile = 64;

// A prepared weight is a row of tiles for each kTileRows rows. A tile is as wide as the processor's
// vectors, so a weight that was saved in that order means here what it means to MXNet here.
int64_t TileWidth() {
#ifdef __x86_64__
  __builtin_cpu_init();
  if (__builtin_cpu_supports("avx512bw")) return kWidestTile;
  if (__builtin_cpu_supports("avx2")) return kWidestTile / 2;
#endif
  return kWidestTile / 4;
}

void RequireTiles(const Shape& weight) {
  if (!weight.is_known()) return;
  Require(weight.rank() >= 2 && weight.size(0, weight.rank() - 1) % kTileRows == 0 &&
              weight.back() % kWidestTile == 0,
          "a weight has shape ", weight, ", but needs a multiple of ", kTileRows, " rows and of ",
          kWidestTile, " columns");
}

enum class TileOrder { kPlain, kPrepared };

ValueId Reorder(Rewriter& rewriter, ValueId weight, TileOrder to) {
  const Shape shape = rewriter.shape(weight);
  const int64_t bands = shape.size(0, shape.rank() - 1) / kTileRows;
  const int64_t tiles = shape.back() / TileWidth();
  const Shape view = to == TileOrder::kPrepared ? Shape{bands, kTileRows, tiles, TileWidth()}
                                                : Shape{bands, tiles, kTileRows, TileWidth()};
  return rewriter.Reshape(rewriter.MoveAxis(rewriter.Reshape(weight, view), 1, 2), shape);
}

ValueId MaxAbsolute(Rewriter& rewriter, ValueId reals) {
  return rewriter.Reshape(rewriter.Emit("max", {}, {rewriter.Emit("abs", {}, {reals})}), {1});
}

ValueId ToBytes(Rewriter& rewriter, ValueId reals, ValueId bound) {
  const Encoding encoding{DType::kInt8, WholeLevelsOf(DType::kInt8)};
  const ValueId bytes = Quantize(rewriter, reals, {bound, bound}, encoding);
  return rewriter.Emit("_maximum_scalar", {{"scalar", Str(-encoding.levels)}}, {bytes});
}

struct PrepareWeightParams {
  void Declare(Fields& fields) {
    fields.Optional("already_quantized", is_quantized, "The weight is int8, and has no maxabs.");
  }
  int64_t num_inputs() const { return is_quantized ? 1 : 2; }

  bool is_quantized = false;
};

void InferPreparedType(TypeInference& types) {
  types.set_in(0, types.num_inputs() == 1 ? DType::kInt8 : DType::kFloat32);
  InferBounds(types, 1);
  types.set_out(0, DType::kInt8);
}

ValueId PrepareData(Rewriter& rewriter, const Node& node) {
  if (node.inputs.size() == 1) return node.inputs[0];
  return ToBytes(rewriter, node.inputs[0], node.inputs[1]);
}

ValueId PrepareWeight(Rewriter& rewriter, const Node& node) {
  return Reorder(rewriter, PrepareData(rewriter, node), TileOrder::kPrepared);
}

Shape TakenWeightShape(const ShapeInference& shapes) {
  RequireRank(shapes, 0, 2, 2);
  RequireRank(shapes, 1, 1, 1);
  const Shape taken = shapes.in(0).With(0, shapes.in(1)[0]);
  RequireTiles(shapes.in(0));
  RequireTiles(taken);
  return taken;
}

ValueId TakeWeight(Rewriter& rewriter, const Node& node) {
  const ValueId rows = Reorder(rewriter, node.inputs[0], TileOrder::kPlain);
  return Reorder(rewriter, rewriter.Emit("take", {{"mode", "raise"}}, {rows, node.inputs[1]}),
                 TileOrder::kPrepared);
}

struct IntgemmParams {
  enum OutType { kFloat32, kInt32 };
  void Declare(Fields& fields) {
    fields.Required("num_hidden", width, "The number of outputs.").AtLeast(1);
    fields.Optional("no_bias", no_bias, "There is no bias.");
    fields.Optional("flatten", flatten, "Merge all axes of the data but the first.");
    fields.Optional("out_type", out_type, {"float32", "int32"}, "int32 has no scaling.");
  }
  bool has_scaling() const { return out_type == kFloat32; }
  DType dtype() const { return has_scaling() ? DType::kFloat32 : DType::kInt32; }

  int64_t width = 1;
  bool no_bias = false;
  bool flatten = true;
  OutType out_type = kFloat32;
};

Names IntgemmInputs(const NodeAttrs& attrs) {
  const auto& p = attrs.params<IntgemmParams>();
  Names names = {"data", "weight"};
  if (p.has_scaling()) names.emplace_back("scaling");
  if (!p.no_bias) names.emplace_back("bias");
  return names;
}

void InferIntgemmShapes(ShapeInference& shapes) {
  const auto& p = shapes.params<IntgemmParams>();
  RequireRank(shapes, 0, 1);
  const Shape data = shapes.in(0);
  if (!data.has_rank()) return;
  const int kept = p.flatten ? 1 : data.rank() - 1;
  shapes.set_in(1, {p.width, data.size(kept, data.rank())});
  RequireTiles(shapes.in(1));
  if (p.has_scaling()) shapes.set_in(2, {1});
  const int bias = shapes.num_inputs() - 1;
  if (!p.no_bias && shapes.in(bias) != Shape{p.width, 1}) shapes.set_in(bias, {p.width});
  shapes.set_out(0, data.Slice(0, kept).Append(p.width));
}

void InferIntgemmTypes(TypeInference& types) {
  const DType dtype = types.params<IntgemmParams>().dtype();
  types.set_in(1, DType::kInt8);
  for (int i = 2; i < types.num_inputs(); ++i) types.set_in(i, dtype);
  types.set_out(0, dtype);
}

ValueId ExpandIntgemm(Rewriter& rewriter, const Node& node) {
  const auto& p = node.attrs->params<IntgemmParams>();
  const DType real = p.has_scaling() ? DType::kFloat32 : DType::kFloat64;  // Which holds any int32.
  ValueId data = node.inputs[0];
  ValueId unit = rewriter.Filled(1, 1);
  if (IsFloat(rewriter.dtype(data))) {
    data = rewriter.Cast(data, DType::kFloat32);
    const ValueId bound = MaxAbsolute(rewriter, data);
    data = ToBytes(rewriter, data, bound);
    unit = rewriter.Emit("_div_scalar", {{"scalar", Str(WholeLevelsOf(DType::kInt8))}}, {bound});
  }
  const ValueId weight = Reorder(rewriter, node.inputs[1], TileOrder::kPlain);
  ValueId sums =
      rewriter.Emit("FullyConnected",
                    {{"num_hidden", Str(p.width)}, {"flatten", Str(p.flatten)}, {"no_bias", "1"}},
                    {rewriter.Cast(data, real), rewriter.Cast(weight, real)});
  if (p.has_scaling()) {
    const ValueId scaling = rewriter.Emit("elemwise_mul", {}, {unit, node.inputs[2]});
    sums = rewriter.Emit("broadcast_mul", {}, {sums, scaling});
  }
  if (p.no_bias) return sums;
  const ValueId bias = rewriter.Reshape(rewriter.Cast(node.inputs.back(), real), {p.width});
  return rewriter.Emit("broadcast_add", {}, {sums, bias});
}

OpDef DefineIntgemm(Transaction& tx, const char* stem, const char* description,
                    ValueId (*emit)(Rewriter&, const Node&)) {
  return OpDef(tx, Str("_contrib_intgemm_", stem), description)
      .aliases({Str("_npx_intgemm_", stem)})
      .set(kExpand, Expanding(emit));
}

}  // namespace

void RegisterIntgemm(Transaction& tx) {
  DefineIntgemm(
      tx, "maxabsolute", "The greatest magnitude of any element.",
      [](Rewriter& rewriter, const Node& node) { return MaxAbsolute(rewriter, node.inputs[0]); })
      .inputs({"data"})
      .output_shape([](const ShapeInference& /*shapes*/) { return Shape{1}; });

  DefineIntgemm(tx, "prepare_data", "Quantises to int8, so that maxabs becomes 127.", PrepareData)
      .inputs({"data", "maxabs"})
      .shapes(InferDataAndBounds)
      .types(InferPreparedType);

  DefineIntgemm(tx, "prepare_weight",
                "Quantises a weight, and puts it in the order that MXNet uses on this processor.",
                PrepareWeight)
      .inputs({"weight", "maxabs"}, CountOf(&PrepareWeightParams::num_inputs))
      .params<PrepareWeightParams>()
      .shapes([](ShapeInference& shapes) {
        InferDataAndBounds(shapes);
        RequireTiles(shapes.in(0));
      })
      .types(InferPreparedType);

  DefineIntgemm(tx, "take_weight", "Takes some rows of a prepared weight.", TakeWeight)
      .inputs({"weight", "indices"})
      .output_shape(TakenWeightShape)
      .types(OutputTypeOfFirstInput);

  DefineIntgemm(tx, "fully_connected",
                "scaling * (data times a prepared weight) + bias. Float data is quantised first.",
                ExpandIntgemm)
      .inputs({"data", "weight", "scaling", "bias"}, FNames(IntgemmInputs))
      .params<IntgemmParams>()
      .shapes(InferIntgemmShapes)
      .types(InferIntgemmTypes);
}

}  // namespace opreg::ops
