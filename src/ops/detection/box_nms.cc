#include "ops/detection/box_nms.h"

#include <algorithm>
#include <numeric>

#include "opreg/primitive.h"
#include "ops/common/rules.h"

namespace opreg::ops {
namespace {

void InferNms(ShapeInference& shapes) {
  shapes.Unify(0, 0);
  RequireRank(shapes, 0, 2);
  if (!shapes.inputs_known()) return;
  const auto& p = shapes.params<NmsParams>();
  const Shape data = shapes.in(0);
  const int64_t columns = std::max({p.box_column + 3, p.score_column, p.id_column}) + 1;
  Require(data.back() >= columns, "rows need ", columns, " columns, but the shape is ", data);
  shapes.set_out(1, data.With(data.rank() - 1, 1));
}

template <typename T>
struct Nms {
  void operator()(const KernelCall& call, int64_t image, std::byte* scratch) const {
    const Shortlist<T> list(scratch, rows);
    const T* data = call.in<T>(0);
    T* output = call.out<T>(0);
    T* sources = call.out<T>(1);  // The row of the input that each row came from.
    const int64_t first = image * rows;
    std::fill_n(output + first * columns, rows * columns, T{-1});
    std::fill_n(sources + first, rows, T{-1});
    int64_t count = 0;
    for (int64_t i = first; i < first + rows; ++i) {
      const T* row = data + i * columns;
      if (p.Counts(row)) list.scored[count++] = {row[p.score_column], i};
    }
    Suppressor<T> suppressor(list.kept, p.most_overlap);
    for (const Scored<T>& candidate : Rank(list.scored, count, p.topk)) {
      const T* row = data + candidate.index * columns;
      const auto box = Box<T>::Load(row + p.box_column, p.in_format);
      const int64_t place = first + suppressor.count();
      if (!suppressor.Admit(box, p.KindOf(row))) continue;
      std::copy_n(row, columns, output + place * columns);
      sources[place] = candidate.index;
      if (p.in_format != p.out_format) {
        box.Store(output + place * columns + p.box_column, p.out_format);
      }
    }
  }

  NmsParams p;
  int64_t rows;
  int64_t columns;
};

template <typename T>
Kernel BuildNms(KernelSetup& setup) {
  const Shape& shape = setup.in(0).shape;
  const Nms<T> nms{setup.params<NmsParams>(), shape[shape.rank() - 2], shape.back()};
  const int64_t images = shape.size(0, shape.rank() - 2);
  if (nms.p.topk == 0) {
    return [=](const KernelCall& call) {
      std::copy_n(call.in<T>(0), shape.size(), call.out<T>(0));
      std::iota(call.out<T>(1), call.out<T>(1) + images * nms.rows, int64_t{0});
    };
  }
  return ForEachImage(setup, images, 100 * nms.rows, Shortlist<T>::Bytes(nms.rows), nms);
}

}  // namespace

void RegisterBoxNms(Transaction& tx) {
  OpDef(tx, "_contrib_box_nms",
        "Non-maximum suppression. The rows that survive come first, best first, and the others "
        "are all -1. With topk = 0 the input is copied.")
      .aliases({"_contrib_box_non_maximum_suppression", "_npx_box_nms"})
      .inputs({"data"})
      .params<NmsParams>()
      .outputs({"output0", "output1"})
      .visible_outputs(1)
      .shapes(InferNms)
      .primitive(ParamsOf<NmsParams>)
      .real_kernel(BuildNms<float>, BuildNms<double>);
}

}  // namespace opreg::ops
