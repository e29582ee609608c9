#include "ops/common/quantized_layer.h"

#include <algorithm>
#include <numeric>

#include "graph/compact_form.h"
#include "opreg/op_traits.h"
#include "opreg/subgraph.h"

namespace opreg::ops {
namespace {

// The float computation, as a graph whose variables are the tensors.
Graph FloatGraph(const Snapshot& registry, const NodeView& node) {
  const auto& layer = node.params<Layer>();
  if (layer.op.empty()) return *node.attrs().subgraphs[0];
  Graph graph;
  graph.numpy_shapes = node.graph().numpy_shapes;
  Node only{MakeAttrs(registry, layer.op, node.attrs(), layer.attrs), {}, {}};
  while (only.inputs.size() < layer.tensors.size()) only.inputs.push_back(graph.Add({}));
  only.outputs.resize(registry.NumOutputs(*only.attrs));
  for (ValueId& id : only.outputs) id = graph.Add({});
  graph.variables = only.inputs;
  graph.outputs = {only.outputs[0]};
  graph.nodes = {only};
  return graph;
}

// Runs the rules of the float computation on the tensors and output 0.
template <typename T>
void InferAsFloat(Inference<T>& node) {
  Ints tensors(node.template params<Layer>().tensors.size());
  std::iota(tensors.begin(), tensors.end(), 0);
  std::vector<T> inputs;
  inputs.reserve(tensors.size());
  for (const int64_t i : tensors) inputs.push_back(node.in(i));
  std::vector<T> output = {node.out()};
  InferSubgraph(node.registry(), FloatGraph(node.registry(), node.node()), tensors, inputs, output);
  for (const int64_t i : tensors) node.set_in(i, inputs[i]);
  node.set_out(0, output[0]);
}

void InferShapes(ShapeInference& shapes) {
  InferAsFloat(shapes);
  InferBounds(shapes, std::ssize(shapes.params<Layer>().tensors));
}

DType OutputType(const TypeInference& types) {
  const auto& layer = types.params<Layer>();
  if (layer.output == Layer::kReal) return DType::kFloat32;
  if (layer.output <= Layer::kSameRange) return types.in(layer.quantized[0]);
  if (layer.output >= Layer::kSum) return DType::kInt32;
  if (layer.dtype != DType::kUnknown) return layer.dtype;
  const auto count = [&](DType dtype) {
    return std::count_if(layer.quantized.begin(), layer.quantized.end(),
                         [&](int64_t i) { return types.in(i) == dtype; });
  };
  if (count(DType::kUnknown) > 0) return DType::kUnknown;
  return count(DType::kUint8) == std::ssize(layer.quantized) ? DType::kUint8 : DType::kInt8;
}

void InferTypes(TypeInference& types) {
  const auto& layer = types.params<Layer>();
  if (layer.quantized.empty()) return InferAsFloat(types);
  for (const int64_t i : layer.quantized) RequireQuantized(types, i);
  InferBounds(types, std::ssize(layer.tensors));
  types.set_out(0, OutputType(types));
}

std::vector<int> RoundedInputs(const NodeAttrs& attrs) {
  const Ints& rounded = attrs.params<Layer>().rounded;
  return {rounded.begin(), rounded.end()};
}

class Expander {
 public:
  Expander(Rewriter& rewriter, const Node& node)
      : rewriter_(rewriter), node_(node), layer_(node.attrs->params<Layer>()) {}

  std::vector<ValueId> Expand() const {
    const ValueId result = Compute(Operands());
    if (layer_.output == Layer::kReal) return {result};
    const DType dtype = rewriter_.dtype(node_.outputs[0]);
    if (layer_.output == Layer::kSameIntegers) return {result, RangeOf(0).low, RangeOf(0).high};
    if (layer_.output == Layer::kSameRange) {
      const ValueId one = rewriter_.Filled(1, 1);
      return {Quantize(rewriter_, result, {one, one}, {dtype, 1}), RangeOf(0).low, RangeOf(0).high};
    }
    Range range = OutputRange(result);
    const bool truncates = layer_.truncates && layer_.output == Layer::kCalibrated;
    const ValueId integers =
        Quantize(rewriter_, result, range, {dtype, LevelsOf(dtype), truncates});
    if (layer_.output == Layer::kProduct) range = ProductRange(WholeLevelsOf);  // As MXNet says.
    return {integers, range.low, range.high};
  }

 private:
  // Of the n-th quantised input.
  Range RangeOf(size_t n) const {
    const size_t at = layer_.tensors.size() + 2 * n;
    return {node_.inputs[at], node_.inputs[at + 1]};
  }

  std::vector<ValueId> Operands() const {
    std::vector<ValueId> operands = node_.inputs;
    operands.resize(layer_.tensors.size());
    if (layer_.quantized.empty() || layer_.output == Layer::kSameIntegers) return operands;
    for (size_t n = 0; layer_.output != Layer::kSameRange && n < layer_.quantized.size(); ++n) {
      ValueId& id = operands[layer_.quantized[n]];
      id = Dequantize(rewriter_, id, RangeOf(n));
    }
    for (ValueId& id : operands) id = rewriter_.Cast(id, DType::kFloat32);
    for (const int64_t i : layer_.rounded) {
      operands[i] = RoundRows(rewriter_, operands[i]);
    }
    return operands;
  }

  ValueId Compute(const std::vector<ValueId>& operands) const {
    const Graph graph = FloatGraph(rewriter_.context().registry, rewriter_.View(node_));
    std::vector<ValueId> outer(graph.values.size());
    for (size_t i = 0; i < operands.size(); ++i) outer[graph.variables[i]] = operands[i];
    for (const Node& inner : graph.nodes) {
      std::vector<ValueId> inputs = inner.inputs;
      for (ValueId& id : inputs) id = outer[id];
      const std::vector<ValueId> outputs = rewriter_.Emit(inner.attrs, std::move(inputs));
      for (size_t i = 0; i < outputs.size(); ++i) outer[inner.outputs[i]] = outputs[i];
    }
    return outer[graph.outputs[0]];
  }

  Range OutputRange(ValueId result) const {
    switch (layer_.output) {
      case Layer::kCalibrated:
        return CalibratedRange(rewriter_, layer_.calibration);
      case Layer::kUnion:
        return UnionRange();
      case Layer::kSum:
        return AroundZero(rewriter_, CombineMagnitudes("elemwise_add"));
      case Layer::kProduct:
        return ProductRange(LevelsOf);
      default:
        return AroundZero(rewriter_, Magnitude(rewriter_, MeasuredRange(rewriter_, result)));
    }
  }

  Range UnionRange() const {
    const ValueId zero = rewriter_.Filled(1, 0);
    Range all{zero, zero};
    for (size_t n = 0; n < layer_.quantized.size(); ++n) {
      all = {rewriter_.Emit("_minimum", {}, {all.low, RangeOf(n).low}),
             rewriter_.Emit("_maximum", {}, {all.high, RangeOf(n).high})};
    }
    return all;
  }

  ValueId CombineMagnitudes(std::string_view op) const {
    return rewriter_.Emit(op, {},
                          {Magnitude(rewriter_, RangeOf(0)), Magnitude(rewriter_, RangeOf(1))});
  }

  Range ProductRange(double (*levels)(DType)) const {
    const auto of = [&](int n) {
      return levels(rewriter_.dtype(node_.inputs[layer_.quantized[n]]));
    };
    const AttrDict factor = {{"scalar", Str(levels(DType::kInt32) / of(0) / of(1))}};
    return AroundZero(rewriter_,
                      rewriter_.Emit("_mul_scalar", factor, {CombineMagnitudes("elemwise_mul")}));
  }

  Rewriter& rewriter_;
  const Node& node_;
  const Layer& layer_;
};

}  // namespace

Names InputNamesOf(const Layer& layer) {
  Names names = layer.tensors;
  for (const int64_t i : layer.quantized) {
    names.push_back("min_" + layer.tensors[i]);
    names.push_back("max_" + layer.tensors[i]);
  }
  return names;
}

OpDef DefineLayer(Transaction& tx, std::string_view name, std::string description,
                  const Names& inputs, std::vector<Argument> parameters,
                  std::function<Layer(const NodeAttrs&)> parse) {
  return OpDef(tx, name, std::move(description))
      .inputs(inputs, FNames([](const NodeAttrs& a) { return InputNamesOf(a.params<Layer>()); }))
      .parser([parse = std::move(parse)](NodeAttrs* attrs) { attrs->parsed = parse(*attrs); },
              std::move(parameters))
      .outputs({"output", "min_output", "max_output"},
               [](const NodeAttrs& a) { return a.params<Layer>().output == Layer::kReal ? 1 : 3; })
      .shapes(InferShapes)
      .types(InferTypes)
      .set(kCompactForm, {RoundedInputs, kQuantizeRowsOp, kDequantizeRowsOp})
      .set(kExpand,
           [](Rewriter& rewriter, const Node& node) { return Expander(rewriter, node).Expand(); });
}

}  // namespace opreg::ops
