// The products of multi-head attention, on projections that are interleaved as
// (steps, batch, heads, parts, width). The parts are q, k and v for self-attention, else k and v.
#include <cmath>

#include "opreg/primitive.h"
#include "ops/common/matmul.h"
#include "ops/common/rules.h"

namespace opreg::ops {
namespace {

enum class Attention { kSelf, kEncoderDecoder };

struct AttentionParams {
  void Declare(Fields& fields) {
    fields.Required("heads", heads, "The number of heads.").AtLeast(1);
  }
  int64_t heads = 1;
};

// An input of shape (steps, batch, heads * parts * width).
struct Projections {
  Projections(const NodeView& node, int input, int64_t part_count) : parts(part_count) {
    const Shape& shape = node.in(input).shape;
    const int64_t heads = node.params<AttentionParams>().heads;
    Require(shape.rank() == 3 && shape[2] > 0 && shape[2] % (heads * parts) == 0, "input ", input,
            " has shape ", shape, ", but must be (steps, batch, a multiple of ", heads * parts,
            ")");
    steps = shape[0];
    matrices = shape[1] * heads;
    width = shape[2] / (heads * parts);
  }

  // A (steps, width) matrix for each head of each sample.
  MatrixLayout Part(int64_t part) const {
    return {matrices * parts * width, 1, {parts * width}, steps > 0 ? part * width : 0};
  }

  int64_t parts;
  int64_t steps;
  int64_t matrices;
  int64_t width;
};

int64_t PartsOf(Attention kind) { return kind == Attention::kSelf ? 3 : 2; }

MatrixProduct ScoresProduct(const NodeView& node, Attention kind) {
  const Projections queries(node, 0, kind == Attention::kSelf ? 3 : 1);
  const Projections keys(node, node.num_inputs() - 1, PartsOf(kind));
  Require(queries.matrices == keys.matrices && queries.width == keys.width, "the queries ",
          node.in(0).shape, " do not fit the keys and values ",
          node.in(node.num_inputs() - 1).shape);
  MatrixLayout transposed = keys.Part(keys.parts - 2);
  std::swap(transposed.row_stride, transposed.column_stride);
  return {.rows = queries.steps,
          .depth = keys.width,
          .columns = keys.steps,
          .a = queries.Part(0),
          .b = transposed,
          .c = {keys.steps, 1, {queries.steps * keys.steps}},
          .batch = {keys.matrices},
          .alpha = 1 / std::sqrt(static_cast<double>(keys.width))};
}

MatrixProduct ValuesProduct(const NodeView& node, Attention kind) {
  const Projections values(node, 0, PartsOf(kind));
  const Shape& weights = node.in(1).shape;
  Require(weights.rank() == 3 && weights[0] == values.matrices && weights[2] == values.steps &&
              (kind != Attention::kSelf || weights[1] == values.steps),
          "the attention has shape ", weights, ", but must be ",
          Shape{values.matrices, kind == Attention::kSelf ? values.steps : kUnknownExtent,
                values.steps});
  return {.rows = weights[1],
          .depth = values.steps,
          .columns = values.width,
          .a = {values.steps, 1, {weights[1] * values.steps}},
          .b = values.Part(values.parts - 1),
          .c = {values.matrices * values.width, 1, {values.width}},
          .batch = {values.matrices}};
}

template <typename Describe>
OpDef DefineAttentionProduct(Transaction& tx, std::string_view name, std::string description,
                             const Names& inputs, Describe describe) {
  const auto builder = [=](const auto& multiplier) {
    return [=](KernelSetup& setup) { return BuildMatmul(setup, describe(setup), multiplier); };
  };
  const auto flops = [=](const NodeView& node) {
    return 2 * static_cast<double>(node.out().shape.size()) *
           static_cast<double>(describe(node).product.depth);
  };
  return OpDef(tx, name, std::move(description))
      .inputs(inputs)
      .params<AttentionParams>()
      .set(kFlops, flops)
      .primitive(describe)
      .real_kernel(builder(PortableMultiplier<float>()), builder(PortableMultiplier<double>()));
}

OpDef DefineScores(Transaction& tx, std::string_view name, Attention kind, const Names& inputs) {
  const auto describe = [=](const NodeView& node) {
    return MatmulDesc{ScoresProduct(node, kind), 0, node.num_inputs() - 1};
  };
  return DefineAttentionProduct(
             tx, name,
             "Each head's queries times its keys, over the root of their width, as (batch * heads, "
             "queries, keys).",
             inputs, describe)
      .output_shape([=](const ShapeInference& shapes) -> Shape {
        const MatrixProduct product = ScoresProduct(shapes.node(), kind);
        return {product.batch[0], product.rows, product.columns};
      });
}

OpDef DefineValues(Transaction& tx, std::string_view name, Attention kind, const Names& inputs) {
  const auto describe = [=](const NodeView& node) {
    return MatmulDesc{ValuesProduct(node, kind), 1, 0};
  };
  return DefineAttentionProduct(
             tx, name,
             "Each head's values, weighted by the attention, as (queries, batch, heads * width).",
             inputs, describe)
      .output_shape([=](const ShapeInference& shapes) -> Shape {
        return {ValuesProduct(shapes.node(), kind).rows, shapes.in(0)[1],
                shapes.in(0)[2] / PartsOf(kind)};
      });
}

}  // namespace

void RegisterAttention(Transaction& tx) {
  DefineScores(tx, "_contrib_interleaved_matmul_selfatt_qk", Attention::kSelf,
               {"queries_keys_values"})
      .aliases({"_npx_interleaved_matmul_selfatt_qk"});
  DefineScores(tx, "_contrib_interleaved_matmul_encdec_qk", Attention::kEncoderDecoder,
               {"queries", "keys_values"})
      .aliases({"_npx_interleaved_matmul_encdec_qk"});
  DefineValues(tx, "_contrib_interleaved_matmul_selfatt_valatt", Attention::kSelf,
               {"queries_keys_values", "attention"})
      .aliases({"_npx_interleaved_matmul_selfatt_valatt"});
  DefineValues(tx, "_contrib_interleaved_matmul_encdec_valatt", Attention::kEncoderDecoder,
               {"keys_values", "attention"})
      .aliases({"_npx_interleaved_matmul_encdec_valatt"});
}

}  // namespace opreg::ops
