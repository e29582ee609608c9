// MXSymbolInferShape* and MXSymbolInferType*.
#include <algorithm>
#include <array>
#include <type_traits>

#include "capi/mxnet/symbols.h"
#include "frontend/operators.h"
#include "graph/inference_traits.h"
#include "graph/propagate.h"

namespace opreg::capi {
namespace {

// Of the arguments, the outputs and the auxiliary states.
template <typename T>
using Inferred = std::array<std::vector<T>, 3>;

// A label is never read, so its node accepts any dtype. MXNet gives it that of the data.
void InferLabelTypes(Graph& graph, const Snapshot& registry) {
  for (const Node& node : graph.nodes) {
    for (const int index : Indices(registry, kIgnoreInputs, *node.attrs)) {
      DType& dtype = graph.values[node.inputs[index]].dtype;
      if (dtype != DType::kUnknown || InputName(registry, *node.attrs, index) != "label") continue;
      dtype = graph.values[node.inputs[0]].dtype;
    }
  }
}

template <typename T>
Inferred<T> InferFrom(SymbolHandle symbol, const std::vector<Value>& known, bool is_partial,
                      int* complete) {
  using Traits = InferenceTraits<T>;
  const Snapshot registry = frontend::RegisterFrontEnd();
  SymbolGraph flat = ReadSymbolGraph(symbol);
  if (!is_partial) RequireSupported(flat.graph, registry);
  flat.Declare(known);
  Propagate<T>(flat.graph, registry);
  if (std::is_same_v<T, DType>) InferLabelTypes(flat.graph, registry);
  Inferred<T> inferred;
  for (const size_t i : flat.List(SymbolGraph::kAll)) {
    inferred[flat.is_auxiliary[i] ? 2 : 0].push_back(flat.variable(i).*Traits::kMember);
  }
  for (const ValueId id : flat.graph.outputs) {
    inferred[1].push_back(flat.graph.values[id].*Traits::kMember);
  }
  const auto is_complete = [](const auto& list) {
    return std::ranges::all_of(list, Traits::IsComplete);
  };
  *NotNull(complete, "complete") = is_partial || std::ranges::all_of(inferred, is_complete);
  return inferred;
}

template <typename Size, typename Rank, typename Extent>
struct ShapeList {
  void Write(const std::vector<Shape>& shapes, Reply& reply) const {
    const int64_t unknown = CurrentMode().numpy_shapes ? -1 : 0;
    std::vector<Rank> all_ranks;
    std::vector<const Extent*> all_extents;
    for (const Shape& shape : shapes) {
      std::vector<Extent> own(shape.begin(), shape.end());
      std::ranges::replace(own, static_cast<Extent>(kUnknownExtent), static_cast<Extent>(unknown));
      all_ranks.push_back(shape.has_rank() ? shape.rank() : unknown);
      all_extents.push_back(reply.List(std::move(own)));
    }
    *NotNull(size, "the size of a list") = shapes.size();
    *NotNull(ranks, "a list of ranks") = reply.List(std::move(all_ranks));
    *NotNull(extents, "a list of shapes") = reply.List(std::move(all_extents));
  }

  Size* size;
  const Rank** ranks;
  const Extent*** extents;
};

struct TypeList {
  uint32_t* size;
  const int** codes;
};

int InferTypesFrom(SymbolHandle symbol, uint32_t count, const char** keys, const int* codes,
                   const std::array<TypeList, 3>& lists, bool is_partial, int* complete) {
  return CallFromMxnet([&] {
    std::vector<Value> known;
    for (const int code : ListAt(codes, count, "data")) {
      known.push_back({.dtype = ReadDType(code),
                       .name = keys != nullptr ? NotNull(keys[known.size()], "keys[i]") : ""});
    }
    const Inferred<DType> inferred = InferFrom<DType>(symbol, known, is_partial, complete);
    Reply reply;
    for (size_t i = 0; i < lists.size(); ++i) {
      std::vector<int> found;
      for (const DType dtype : inferred[i]) found.push_back(static_cast<int>(dtype));
      *NotNull(lists[i].size, "the size of a list") = found.size();
      *NotNull(lists[i].codes, "a list of dtypes") = reply.List(std::move(found));
    }
  });
}

}  // namespace
}  // namespace opreg::capi

using namespace opreg;
using namespace opreg::capi;

// The six differ only in their integers.
// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are types.
#define OPREG_DEFINE_INFER_SHAPE(function, is_partial, Bound, Size, Rank, Extent)                \
  int function(SymbolHandle symbol, uint32_t num_args, const char** keys, const Bound* indptr,   \
               const Extent* data, Size* in_size, const Rank** in_ndim, const Extent*** in_data, \
               Size* out_size, const Rank** out_ndim, const Extent*** out_data, Size* aux_size,  \
               const Rank** aux_ndim, const Extent*** aux_data, int* complete) {                 \
    return CallFromMxnet([&] {                                                                   \
      const Inferred<Shape> inferred = InferFrom<Shape>(                                         \
          symbol, ReadPartialShapes(num_args, keys, indptr, data), is_partial, complete);        \
      using List = ShapeList<Size, Rank, Extent>;                                                \
      Reply reply;                                                                               \
      List{in_size, in_ndim, in_data}.Write(inferred[0], reply);                                 \
      List{out_size, out_ndim, out_data}.Write(inferred[1], reply);                              \
      List{aux_size, aux_ndim, aux_data}.Write(inferred[2], reply);                              \
    });                                                                                          \
  }
// NOLINTEND(bugprone-macro-parentheses)
OPREG_DEFINE_INFER_SHAPE(MXSymbolInferShape, false, uint32_t, uint32_t, uint32_t, uint32_t)
OPREG_DEFINE_INFER_SHAPE(MXSymbolInferShapePartial, true, uint32_t, uint32_t, uint32_t, uint32_t)
OPREG_DEFINE_INFER_SHAPE(MXSymbolInferShapeEx, false, uint32_t, uint32_t, int, int)
OPREG_DEFINE_INFER_SHAPE(MXSymbolInferShapePartialEx, true, uint32_t, uint32_t, int, int)
OPREG_DEFINE_INFER_SHAPE(MXSymbolInferShapeEx64, false, int64_t, size_t, int, int64_t)
OPREG_DEFINE_INFER_SHAPE(MXSymbolInferShapePartialEx64, true, int64_t, size_t, int, int64_t)

int MXSymbolInferType(SymbolHandle symbol, uint32_t num_args, const char** keys, const int* data,
                      uint32_t* in_size, const int** in_data, uint32_t* out_size,
                      const int** out_data, uint32_t* aux_size, const int** aux_data,
                      int* complete) {
  return InferTypesFrom(symbol, num_args, keys, data,
                        {{{in_size, in_data}, {out_size, out_data}, {aux_size, aux_data}}}, false,
                        complete);
}

int MXSymbolInferTypePartial(SymbolHandle symbol, uint32_t num_args, const char** keys,
                             const int* data, uint32_t* in_size, const int** in_data,
                             uint32_t* out_size, const int** out_data, uint32_t* aux_size,
                             const int** aux_data, int* complete) {
  return InferTypesFrom(symbol, num_args, keys, data,
                        {{{in_size, in_data}, {out_size, out_data}, {aux_size, aux_data}}}, true,
                        complete);
}
