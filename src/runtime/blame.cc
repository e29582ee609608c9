#include "runtime/blame.h"

#include "base/text.h"
#include "graph/propagate.h"

namespace opreg {
namespace {

constexpr size_t kMostBlamed = 8;

bool IsConsistent(Graph graph, const Snapshot& registry) {
  try {
    Propagate<Shape>(graph, registry);
    return true;
  } catch (const Error&) {
    return false;
  }
}

// Empty unless the model takes the input with its channels at the other end, and needs just so
// many.
std::string SuggestLayout(Graph graph, ValueId input, const Snapshot& registry) {
  const Shape given = graph.values[input].shape;
  if (given.rank() != 4 && given.rank() != 5) return {};
  const char* first = given.rank() == 4 ? "channels-first (NCHW)" : "channels-first (NCDHW)";
  const char* last = given.rank() == 4 ? "channels-last (NHWC)" : "channels-last (NDHWC)";
  const auto takes = [&](const Shape& shape) {
    graph.values[input].shape = shape;
    return IsConsistent(graph, registry);
  };
  for (const bool is_last : {true, false}) {
    const Shape moved = is_last ? given.Without(given.rank() - 1).Inserting(1, given.back())
                                : given.Without(1).Append(given[1]);
    const int axis = is_last ? 1 : given.rank() - 1;
    if (!takes(moved) || takes(moved.With(axis, 2 * moved[axis]))) continue;
    return Str("input ", Quoted(graph.values[input].name), " has shape ", given, ", which looks ",
               is_last ? last : first, ", but the model takes it ", is_last ? first : last,
               ": transpose it to ", moved);
  }
  return {};
}

}  // namespace

std::string BlameInputs(Graph graph, const std::vector<ValueId>& inputs, const Snapshot& registry,
                        const std::string& conflict) {
  for (const Node& node : graph.nodes) {
    for (const ValueId id : node.outputs) graph.values[id].shape = Shape::Unknown();
  }
  if (inputs.empty() || inputs.size() > kMostBlamed || IsConsistent(graph, registry))
    return conflict;
  for (const ValueId id : inputs) {
    if (std::string advice = SuggestLayout(graph, id, registry); !advice.empty()) return advice;
  }
  std::vector<std::string> named;
  for (const ValueId id : inputs) {
    Value& input = graph.values[id];
    named.push_back(
        Str(Quoted(input.name), " of shape ", std::exchange(input.shape, Shape::Unknown())));
  }
  if (!IsConsistent(graph, registry)) return conflict;
  return Str("the model does not fit the input", named.size() > 1 ? "s " : " ", Join(named), ": ",
             conflict);
}

}  // namespace opreg
