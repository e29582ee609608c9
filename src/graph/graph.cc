#include "opreg/graph.h"

#include <algorithm>

#include "base/text.h"
#include "graph/origin.h"

namespace opreg {

const Value& NodeView::in(int index) const {
  Require(index >= 0 && index < num_inputs(), "there is no input ", index);
  return graph_->values[node_->inputs[index]];
}

const Value& NodeView::out(int index) const {
  Require(index >= 0 && index < num_outputs(), "there is no output ", index);
  return graph_->values[node_->outputs[index]];
}

bool NodeView::is_all(DType dtype) const {
  const auto matches = [&](ValueId id) { return graph_->values[id].dtype == dtype; };
  return std::all_of(node_->inputs.begin(), node_->inputs.end(), matches) &&
         std::all_of(node_->outputs.begin(), node_->outputs.end(), matches);
}

std::string Describe(const NodeAttrs& attrs) {
  return Str("node ", Quoted(attrs.name), " (", OriginOf(attrs), ")");
}

}  // namespace opreg
