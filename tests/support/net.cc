#include "support/net.h"

#include "base/text.h"
#include "capi/predictor.h"

namespace opreg::test {
namespace {

std::string ToJson(const std::vector<Net::Entry>& entries) {
  std::vector<std::string> items;
  items.reserve(entries.size());
  for (const Net::Entry& entry : entries)
    items.push_back(Str("[", entry.node, ",", entry.output, ",0]"));
  return "[" + Join(items) + "]";
}

}  // namespace

Net::Entry Net::Input(const std::string& name, Tensor value) {
  inputs_[name] = std::move(value);
  return Variable(name);
}

Net::Entry Net::Weight(Tensor value, const std::string& name) {
  const std::string chosen = name.empty() ? Str("weight", nodes_.size()) : name;
  weights_["arg:" + chosen] = std::move(value);
  return Variable(chosen);
}

Net::Entry Net::Variable(const std::string& name, const AttrDict& attrs) {
  return Op("null", {}, attrs, name);
}

Net::Entry Net::Op(const std::string& op, const std::vector<Entry>& inputs, const AttrDict& attrs,
                   const std::string& name) {
  std::vector<std::string> pairs;
  for (const auto& [key, text] : attrs) pairs.push_back(Str('"' + key, R"(": ")", text + '"'));
  nodes_.push_back(Str(R"({"op": ")", op, R"(", "name": ")",
                       name.empty() ? Str("node", nodes_.size()) : name, R"(", "attrs": {)",
                       Join(pairs), R"(}, "inputs": )", ToJson(inputs), "}"));
  return {static_cast<int>(nodes_.size()) - 1};
}

Net& Net::Output(Entry entry) {
  heads_.push_back(entry);
  return *this;
}

std::string Net::json() const {
  return Str("{\"nodes\": [\n", Join(nodes_, ",\n"),
             "],\n\"arg_nodes\": [], \"heads\": ", ToJson(heads_),
             R"(, "attrs": {"mxnet_version": ["int", )", version, R"(], "is_np_shape": ["int", )",
             numpy_shapes ? 1 : 0, "]}}");
}

Predictor Net::MakePredictor(Mode mode) const {
  return test::MakePredictor(json(), params(), inputs_, mode);
}

std::vector<Tensor> Net::Run(Mode mode) const { return RunModel(json(), params(), inputs_, mode); }

Predictor MakePredictor(const std::string& json, const std::string& params, const Tensors& inputs,
                        Mode mode) {
  return MakePredictor(json, params, inputs, PlanRequest{.optimize = mode == Mode::kOptimized});
}

Predictor MakePredictor(const std::string& json, const std::string& params, const Tensors& inputs,
                        PlanRequest request) {
  for (const auto& [name, tensor] : inputs) {
    request.shapes[name] = tensor.shape;
    request.dtypes[name] = tensor.dtype;
  }
  Predictor predictor(LoadedModel::Load(json, params), request);
  for (const auto& [name, tensor] : inputs) {
    if (predictor.plan().variables().contains(name)) {
      predictor.SetInput(name, tensor.bytes.data(), tensor.shape.size());
    }
  }
  return predictor;
}

std::vector<Tensor> Forward(Predictor& predictor) {
  predictor.Forward();
  std::vector<Tensor> outputs;
  for (size_t i = 0; i < predictor.plan().outputs().size(); ++i) {
    const TensorView output = predictor.Read(i);
    const auto* bytes = static_cast<const char*>(output.data());
    outputs.push_back({output.shape(), output.dtype(), {bytes, bytes + output.bytes()}});
  }
  return outputs;
}

std::vector<Tensor> RunModel(const std::string& json, const std::string& params,
                             const Tensors& inputs, Mode mode) {
  Predictor predictor = MakePredictor(json, params, inputs, mode);
  return Forward(predictor);
}

Tensor RunOp(const std::string& op, const std::vector<Tensor>& inputs, const AttrDict& attrs,
             Mode mode) {
  Net net;
  std::vector<Net::Entry> entries;
  entries.reserve(inputs.size());
  for (const Tensor& input : inputs)
    entries.push_back(net.Input(Str("data", entries.size()), input));
  return net.Output(net.Op(op, entries, attrs)).Run(mode).at(0);
}

std::string ErrorOf(FunctionRef<void()> body) {
  try {
    body();
  } catch (const Error& error) {
    return error.what();
  }
  return "no error";
}

}  // namespace opreg::test
