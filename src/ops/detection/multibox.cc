// MultiBoxPrior and MultiBoxDetection: the anchors and the final step of an SSD detector.
#include "ops/detection/multibox.h"

#include <algorithm>
#include <cmath>
#include <vector>

#include "base/integers.h"
#include "opreg/primitive.h"
#include "ops/common/rules.h"

namespace opreg::ops {
namespace {

struct PriorParams {
  void Declare(Fields& fields) {
    fields.Optional("sizes", sizes, "The anchors' heights at ratio 1, as shares of the image's.");
    fields.Optional("ratios", ratios, "Their widths over their heights.");
    fields.Optional("clip", clip, "Whether to cut anchors off at the image's edges.");
    fields.Optional("steps", steps, "The distance between cells, (y, x). -1 spreads them evenly.");
    fields.Optional("offsets", offsets, "Where in its cell an anchor's centre is, (y, x).")
        .AtLeast(0)
        .AtMost(1);
  }
  void Check() const {
    Require(!sizes.empty() && !ratios.empty(), "sizes and ratios must not be empty");
    Require(steps.size() == 2 && offsets.size() == 2, "steps and offsets must have 2 numbers each");
  }
  int64_t anchors_per_cell() const { return std::ssize(sizes) + std::ssize(ratios) - 1; }

  Reals sizes = {1};
  Reals ratios = {1};
  bool clip = false;
  Reals steps = {-1, -1};
  Reals offsets = {0.5, 0.5};
};

Shape PriorShape(const ShapeInference& shapes) {
  RequireRank(shapes, 0, 4);
  const Shape data = shapes.in(0);
  return {1, CheckedProduct({data[2], data[3], shapes.params<PriorParams>().anchors_per_cell()}),
          4};
}

template <typename T>
void WritePriors(const PriorParams& p, int64_t rows, int64_t columns, T* y) {
  const bool has_steps = p.steps[0] > 0 && p.steps[1] > 0;
  const T step_y = has_steps ? p.steps[0] : 1.0 / rows;
  const T step_x = has_steps ? p.steps[1] : 1.0 / columns;
  for (int64_t cell = 0; cell < rows * columns; ++cell) {
    const int64_t row = cell / columns;
    const T center_y = (row + static_cast<T>(p.offsets[0])) * step_y;
    const T center_x = (cell % columns + static_cast<T>(p.offsets[1])) * step_x;
    const auto add = [&](T size, T ratio) {
      const T stretch = std::sqrt(ratio);
      const auto box =
          Box<T>::Around(center_x, center_y, size * rows / columns * stretch, size / stretch);
      (p.clip ? box.Clipped(1, 1) : box).Store(y);
      y += 4;
    };
    for (const double size : p.sizes) add(size, p.ratios[0]);
    for (size_t i = 1; i < p.ratios.size(); ++i) add(p.sizes[0], p.ratios[i]);
  }
}

// Only the shape of the input matters, so the node is folded: it runs once per plan.
template <typename T>
Kernel BuildPrior(KernelSetup& setup) {
  return [p = setup.params<PriorParams>(), data = setup.in(0).shape](const KernelCall& call) {
    WritePriors(p, data[2], data[3], call.out<T>());
  };
}

struct DetectionParams {
  void Declare(Fields& fields) {
    fields.Optional("clip", clip, "Whether to cut boxes off at the image's edges.");
    fields.Optional("threshold", least_score, "The lowest score that counts.");
    fields.Optional("nms_threshold", too_much_overlap,
                    "The overlap from which a box is suppressed. Outside (0, 1] none is, and the "
                    "rows are not sorted.");
    fields.Optional("force_suppress", across_classes, "Let any class suppress any other.");
    variances.Declare(fields);
    fields.Optional("nms_topk", topk, "If positive, how many of the best boxes can survive.");
    fields.Ignored({"background_id"});
  }
  void Check() const { variances.Check(); }

  bool clip = true;
  float least_score = 0.01F;
  float too_much_overlap = 0.5F;
  bool across_classes = false;
  Variances variances;
  int64_t topk = -1;
};

constexpr int64_t kColumns = MultiboxDesc<float>::kColumns;

void InferDetection(ShapeInference& shapes) {
  RequireRank(shapes, 0, 3, 3);
  const Shape scores = shapes.in(0);
  if (!scores.is_known()) return;
  shapes.set_in(1, {scores[0], 4 * scores[2]});
  shapes.set_in(2, {1, scores[2], 4});
  shapes.set_out(0, {scores[0], scores[2], kColumns});
}

template <typename T>
MultiboxDesc<T> DescribeDetection(const NodeView& node) {
  const auto& p = node.params<DetectionParams>();
  const Shape& scores = node.in(0).shape;
  const auto unit = [&](int k) { return static_cast<T>(p.variances.values[k]); };
  return {.images = scores[0],
          .classes = scores[1],
          .anchors = scores[2],
          .topk = p.topk,
          .units = {unit(0), unit(1), unit(2), unit(3)},
          .least_score = p.least_score,
          .most_overlap = std::nextafter(T{p.too_much_overlap}, T{0}),
          .suppresses = p.too_much_overlap > 0 && p.too_much_overlap <= 1,
          .across_classes = p.across_classes,
          .clip = p.clip};
}

template <typename T>
struct Detection {
  // Each anchor's best class but the background, which is class 0.
  void Classify(const T* scores, Scored<T>* best) const {
    std::fill_n(best, p.anchors, Scored<T>{-1, 0});
    for (int64_t id = 1; id < p.classes; ++id) {
      for (int64_t i = 0; i < p.anchors; ++i) {
        if (scores[id * p.anchors + i] > best[i].score) best[i] = {scores[id * p.anchors + i], id};
      }
    }
  }

  // Writes a row for each anchor that scores well enough, and returns their number.
  int64_t Decode(const Scored<T>* best, const T* offsets, const T* priors, T* rows) const {
    int64_t count = 0;
    for (int64_t i = 0; i < p.anchors; ++i) {
      count += p.Decode(best[i], offsets + 4 * i, priors + 4 * i, rows + kColumns * count);
    }
    return count;
  }

  // Rows beyond nms_topk lose their class but stay as they were before sorting, as in MXNet.
  void Suppress(const T* unsorted, int64_t count, const Shortlist<T>& list, T* rows) const {
    for (int64_t i = 0; i < count; ++i) {
      list.scored[i] = {unsorted[i * kColumns + 1], i};
      rows[i * kColumns] = -1;
    }
    Suppressor<T> suppressor(list.kept, p.most_overlap);
    for (const Scored<T>& candidate : Rank(list.scored, count, p.topk)) {
      std::copy_n(unsorted + candidate.index * kColumns, kColumns, rows);
      if (!suppressor.Admit(Box<T>::Load(rows + 2), p.KindOf(rows))) rows[0] = -1;
      rows += kColumns;
    }
  }

  int64_t ScratchBytes() const {
    return Shortlist<T>::Bytes(p.anchors) + p.anchors * kColumns * sizeof(T);
  }

  void operator()(const KernelCall& call, int64_t image, std::byte* scratch) const {
    const Shortlist<T> list(scratch, p.anchors);
    T* rows = call.out<T>() + image * p.anchors * kColumns;
    std::fill_n(rows, p.anchors * kColumns, T{-1});
    Classify(call.in<T>(0) + image * p.classes * p.anchors, list.scored);
    const int64_t count =
        Decode(list.scored, call.in<T>(1) + image * p.anchors * 4, call.in<T>(2), rows);
    if (!p.suppresses) return;
    T* unsorted = reinterpret_cast<T*>(scratch + Shortlist<T>::Bytes(p.anchors));
    std::copy_n(rows, count * kColumns, unsorted);
    Suppress(unsorted, count, list, rows);
  }

  MultiboxDesc<T> p;
};

template <typename T>
Kernel BuildDetection(KernelSetup& setup) {
  const MultiboxDesc<T> desc = DescribeDetection<T>(setup);
  const Detection<T> detection{desc};
  return ForEachImage(setup, desc.images, 100 * desc.anchors, detection.ScratchBytes(), detection);
}

}  // namespace

void RegisterMultibox(Transaction& tx) {
  OpDef(tx, "_contrib_MultiBoxPrior",
        "Anchor boxes for each cell of a feature map: every size with the first ratio, then the "
        "first size with the other ratios.")
      .aliases({"MultiBoxPrior", "_npx_multibox_prior"})
      .inputs({"data"})
      .params<PriorParams>()
      .output_shape(PriorShape)
      .ignored_inputs({0})
      .real_kernel(BuildPrior<float>, BuildPrior<double>);

  OpDef(tx, "_contrib_MultiBoxDetection",
        "Turns class scores and offsets from anchors into rows (class, score, left, top, right, "
        "bottom), best first. The class is -1 in rows that were suppressed or are unused.")
      .aliases({"MultiBoxDetection", "_npx_multibox_detection"})
      .inputs({"cls_prob", "loc_pred", "anchor"})
      .params<DetectionParams>()
      .shapes(InferDetection)
      .primitive(DescribeDetection<float>)
      .real_kernel(BuildDetection<float>, BuildDetection<double>);
}

}  // namespace opreg::ops
