#include "frontend/executor.h"

#include <algorithm>

#include "base/text.h"
#include "frontend/operators.h"
#include "graph/outputs.h"
#include "graph/propagate.h"
#include "runtime/signature.h"

namespace opreg::frontend {
namespace {

NDArray BorrowFromDonor(const NDArray& lent, const Value& variable) {
  Require(lent.shape() == variable.shape && lent.dtype() == variable.dtype, Quoted(variable.name),
          " is ", variable.dtype, variable.shape, ", but the shared executor has it as ",
          lent.dtype(), lent.shape());
  return lent;
}

NDArray TakeFromBuffer(NDArray& buffer, const Value& variable, Context context) {
  if (buffer.dtype() != variable.dtype || buffer.bytes() < variable.bytes()) {
    buffer = NDArray::Zeros(variable.shape, variable.dtype, context);
  }
  return buffer.Reshaped(variable.shape);
}

}  // namespace

Executor::Executor(std::shared_ptr<const Shared> shared, Arrays inputs)
    : shared_(std::move(shared)), inputs_(std::move(inputs)) {
  const Snapshot registry = RegisterFrontEnd();
  Graph graph = shared_->flat.graph;
  for (size_t i = 0; i < inputs_.size(); ++i) {
    Value& variable = graph.values[graph.variables[i]];
    Require(!inputs_[i].is_none(), "the array for ", Quoted(variable.name), " is empty");
    variable.shape = inputs_[i].shape();
    variable.dtype = inputs_[i].dtype();
  }
  Propagate<Shape>(graph, registry);
  Propagate<DType>(graph, registry, OnConflict::kSkipNode);  // A plan may convert weights.
  Arrays outputs;
  for (const Value& output : OutputsOf(graph)) {
    const bool is_known = output.shape.is_known() && output.dtype != DType::kUnknown;
    outputs.push_back(is_known ? NDArray::Zeros(output.shape, output.dtype, shared_->context)
                               : NDArray());
  }
  outputs_.Store(std::make_shared<Arrays>(std::move(outputs)));
}

std::shared_ptr<Executor> Executor::Make(std::shared_ptr<const Shared> shared, Arrays inputs) {
  return std::shared_ptr<Executor>(new Executor(std::move(shared), std::move(inputs)));
}

std::shared_ptr<Executor> Executor::Bind(const Symbol& symbol, Context context, bool numpy_shapes,
                                         const Arrays& arguments, const Arrays& auxiliary_states) {
  const SymbolGraph flat(symbol, numpy_shapes);
  Arrays inputs(flat.is_auxiliary.size());
  const auto place = [&](SymbolGraph::Kind kind, const Arrays& arrays, const char* noun) {
    const std::vector<size_t> indices = flat.List(kind);
    Require(indices.size() == arrays.size(), "the symbol has ", indices.size(), " ", noun,
            ", but is given ", arrays.size());
    for (size_t i = 0; i < indices.size(); ++i) inputs[indices[i]] = arrays[i];
  };
  place(SymbolGraph::kArguments, arguments, "arguments");
  place(SymbolGraph::kAuxiliaryStates, auxiliary_states, "auxiliary states");
  return Make(std::make_shared<Shared>(symbol, flat, context, GuessWeights(flat.graph)),
              std::move(inputs));
}

std::shared_ptr<Executor> Executor::SimpleBind(const Symbol& symbol, Context context,
                                               bool numpy_shapes, const Request& request) {
  const Snapshot registry = RegisterFrontEnd();
  const SymbolGraph flat(symbol, numpy_shapes);
  RequireSupported(flat.graph, registry);
  SymbolGraph inferred = flat;
  // A module names its labels even if its symbol has none.
  std::vector<Value> known = request.known;
  NameSet names;
  for (const ValueId id : flat.graph.variables) names.insert(flat.graph.values[id].name);
  std::erase_if(known, [&](const Value& value) { return !names.contains(value.name); });
  inferred.Declare(known);
  CompleteVariableShapes(inferred.graph, registry);
  CompleteVariableTypes(inferred.graph, registry);

  NameSet data;
  for (const Value& value : known) {
    if (value.shape.has_rank()) data.insert(value.name);
  }
  const NameSet shared(request.shared_arguments.begin(), request.shared_arguments.end());
  ByName<NDArray> lent;
  for (size_t i = 0; request.donor != nullptr && i < request.donor->inputs_.size(); ++i) {
    lent[request.donor->shared_->flat.variable(i).name] = request.donor->inputs_[i];
  }
  std::vector<bool> is_weight = GuessWeights(flat.graph);
  Arrays inputs;
  for (const size_t i : flat.List(SymbolGraph::kAll)) {
    const Value& variable = inferred.variable(i);
    if (!data.empty()) is_weight[i] = !data.contains(variable.name);
    const AttrDict& dict = flat.spellings.at(flat.graph.variables[i]).dict;
    const auto group = dict.find("__ctx_group__");
    const auto placed =
        group != dict.end() ? request.groups.find(group->second) : request.groups.end();
    const Context where = placed != request.groups.end() ? placed->second : context;
    const bool is_shared = flat.is_auxiliary[i] || shared.contains(variable.name);
    if (is_shared && lent.contains(variable.name)) {
      inputs.push_back(BorrowFromDonor(lent[variable.name], variable));
    } else if (!is_shared && request.buffers != nullptr) {
      inputs.push_back(TakeFromBuffer((*request.buffers)[variable.name], variable, where));
    } else {
      inputs.push_back(NDArray::Zeros(variable.shape, variable.dtype, where));
    }
  }
  return Make(std::make_shared<Shared>(symbol, flat, context, std::move(is_weight)),
              std::move(inputs));
}

std::shared_ptr<Executor> Executor::Reshape(const std::vector<Value>& shapes,
                                            bool may_change_others, bool may_grow) const {
  SymbolGraph inferred = shared_->flat;
  const auto given = [&](size_t i) {
    return std::ranges::find(shapes, inferred.variable(i).name, &Value::name);
  };
  for (size_t i = 0; i < inputs_.size(); ++i) {
    if (given(i) != shapes.end()) inferred.variable(i).shape = given(i)->shape;
  }
  Propagate<Shape>(inferred.graph, RegisterFrontEnd());
  Arrays inputs = inputs_;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const Value& variable = inferred.variable(i);
    NDArray& array = inputs[i];
    if (Shape(variable.shape).Merge(array.shape())) continue;
    Require(may_change_others || given(i) != shapes.end(), "the shape of ", Quoted(variable.name),
            " would change from ", array.shape(), " to ", variable.shape,
            "; name it, or set partial_shaping");
    const bool grows = variable.shape.size() > array.shape().size();
    Require(may_grow || !grows, Quoted(variable.name), " would grow from ", array.shape(), " to ",
            variable.shape, "; set allow_up_sizing");
    array = grows ? NDArray::Zeros(variable.shape, array.dtype(), array.context())
                  : array.Reshaped(variable.shape);
  }
  return Make(shared_, std::move(inputs));
}

Executor::Arrays Executor::inputs(SymbolGraph::Kind kind) const {
  Arrays arrays;
  for (const size_t index : shared_->flat.List(kind)) arrays.push_back(inputs_[index]);
  return arrays;
}

void Executor::Forward(bool is_training) {
  const Mode mode = {shared_->flat.graph.numpy_shapes, is_training};
  Arrays results = shared_->op.Run(inputs_, shared_->context, mode, monitor_.Load().get());
  const std::shared_ptr<const Arrays> outputs = outputs_.Load();
  for (size_t i = 0; i < results.size(); ++i) {
    const NDArray& output = (*outputs)[i];
    if (output.shape() != results[i].shape() || output.dtype() != results[i].dtype()) continue;
    output.Assign(results[i]);
    results[i] = output;
  }
  outputs_.Store(std::make_shared<Arrays>(std::move(results)));
}

}  // namespace opreg::frontend
