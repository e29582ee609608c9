#include <algorithm>
#include <numeric>

#include "base/elements.h"
#include "ops/common/rules.h"
#include "ops/detection/box.h"

namespace opreg::ops {
namespace {

struct NmsParams {
  void Declare(Fields& fields) {
    fields.Optional("overlap_thresh", most_overlap, "A box that overlaps by more is suppressed.");
    fields.Optional("valid_thresh", valid_score, "Only higher scores count.");
    fields.Optional("topk", topk, "How many of the best boxes take part; -1 for all.");
    fields.Optional("coord_start", box_column, "The first of the box's four columns.").AtLeast(0);
    fields.Optional("score_index", score_column, "The column of the score.").AtLeast(0);
    fields.Optional("id_index", id_column, "The column of the class; -1 if there is none.");
    fields.Optional("background_id", background, "A class to drop.");
    fields.Optional("force_suppress", across_classes, "Let any class suppress any other.");
    DeclareFormat(fields, "in_format", in_format, "How the input's boxes are written.");
    DeclareFormat(fields, "out_format", out_format, "How the output's boxes are written.");
  }
  void Check() const {
    const auto is_in_box = [&](int64_t at) { return at >= box_column && at < box_column + 4; };
    Require(!is_in_box(score_column) && !is_in_box(id_column) && id_column != score_column,
            "coord_start ", box_column, ", score_index ", score_column, " and id_index ", id_column,
            " must name different columns");
  }

  float most_overlap = 0.5F;
  float valid_score = 0;
  int64_t topk = -1;
  int64_t box_column = 2;
  int64_t score_column = 1;
  int64_t id_column = -1;
  int64_t background = -1;
  bool across_classes = false;
  BoxFormat in_format = BoxFormat::kCorner;
  BoxFormat out_format = BoxFormat::kCorner;
};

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
  int64_t IdOf(const T* row) const { return ConvertElement<int64_t>(row[p.id_column]); }

  bool IsValid(const T* row) const {
    return row[p.score_column] > p.valid_score && (p.id_column < 0 || IdOf(row) != p.background);
  }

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
      if (IsValid(row)) list.scored[count++] = {row[p.score_column], i};
    }
    Suppressor<T> suppressor(list.kept, p.most_overlap);
    const bool by_class = p.id_column >= 0 && !p.across_classes;
    for (const Scored<T>& candidate : Rank(list.scored, count, p.topk)) {
      const T* row = data + candidate.index * columns;
      const auto box = Box<T>::Load(row + p.box_column, p.in_format);
      const int64_t place = first + suppressor.count();
      if (!suppressor.Admit(box, by_class ? IdOf(row) : 0)) continue;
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
      .real_kernel(BuildNms<float>, BuildNms<double>);
}

}  // namespace opreg::ops
