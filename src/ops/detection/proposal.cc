// The region proposals of Faster R-CNN. Coordinates are pixels, and a box includes both its ends.
#include <algorithm>
#include <cmath>

#include "base/elements.h"
#include "ops/common/rules.h"
#include "ops/detection/box.h"

namespace opreg::ops {
namespace {

struct ProposalParams {
  void Declare(Fields& fields) {
    fields.Optional("rpn_pre_nms_top_n", candidates,
                    "If positive, how many of the best boxes go into suppression.");
    fields
        .Optional("rpn_post_nms_top_n", proposals,
                  "How many rows each image gets. If fewer boxes survive, they are repeated.")
        .AtLeast(1);
    fields.Optional("threshold", most_overlap, "A box that overlaps by more is suppressed.");
    fields.Optional("rpn_min_size", least_side, "Boxes with a shorter side get the score -1.");
    fields.Optional("scales", scales, "The anchors' sizes, in strides.");
    fields.Optional("ratios", ratios, "The anchors' heights over their widths.");
    fields.Optional("feature_stride", stride, "Pixels between neighbouring cells.").AtLeast(1);
    fields.Optional("output_score", output_score, "Also give the proposals' scores.");
    fields.Optional("iou_loss", moves_corners,
                    "Whether offsets are added to the corners as they are.");
  }
  int64_t num_visible() const { return output_score ? 2 : 1; }
  int64_t anchors() const { return std::ssize(scales) * std::ssize(ratios); }

  int64_t candidates = 6000;
  int64_t proposals = 300;
  float most_overlap = 0.7F;
  int64_t least_side = 16;
  Reals scales = {4, 8, 16, 32};
  Reals ratios = {0.5, 1, 2};
  int64_t stride = 16;
  bool output_score = false;
  bool moves_corners = false;
};

void InferProposal(ShapeInference& shapes) {
  const auto& p = shapes.params<ProposalParams>();
  RequireRank(shapes, 0, 4, 4);
  const Shape scores = shapes.in(0);
  if (!scores.is_known()) return;
  Require(scores[1] == 2 * p.anchors() && scores.size(1, 4) > 0,
          "cls_prob must have 2 channels for each of the ", p.anchors(),
          " anchors, and some cells, but has shape ", scores);
  shapes.set_in(1, scores.With(1, 4 * p.anchors()));
  shapes.set_in(2, {scores[0], 3});
  shapes.set_out(0, {scores[0] * p.proposals, 5});
  shapes.set_out(1, {scores[0] * p.proposals, 1});
}

template <typename T>
struct Proposer {
  struct Image {
    T height;
    T width;
    T zoom;
  };

  int64_t cells() const { return rows * columns; }
  int64_t count() const { return cells() * p.anchors(); }
  int64_t ScratchBytes() const { return Shortlist<T>::Bytes(count()) + count() * sizeof(Box<T>); }

  // The anchor of the first cell.
  Box<T> Anchor(int64_t index) const {
    const T ratio = p.ratios[index / p.scales.size()];
    const T scale = p.scales[index % p.scales.size()];
    const T side = p.stride;
    const T width = std::floor(std::sqrt(std::floor(side * side / ratio)) + T{0.5});
    const T height = std::floor(width * ratio + T{0.5});
    return Box<T>::Around((side - 1) / 2, (side - 1) / 2, width * scale - 1, height * scale - 1);
  }

  Box<T> Moved(const Box<T>& anchor, const T* offsets) const {
    const auto d = [&](int k) { return offsets[k * cells()]; };
    if (p.moves_corners) {
      return {anchor.left + d(0), anchor.top + d(1), anchor.right + d(2), anchor.bottom + d(3)};
    }
    const T width = anchor.width() + 1;
    const T height = anchor.height() + 1;
    return Box<T>::Around(d(0) * width + anchor.x(), d(1) * height + anchor.y(),
                          std::exp(d(2)) * width - 1, std::exp(d(3)) * height - 1);
  }

  // Fills `boxes` and `scored` in the order (row, column, anchor).
  void Decode(const Image& image, const T* scores, const T* offsets, Box<T>* boxes,
              Scored<T>* scored) const {
    const auto used_rows = ConvertElement<int64_t>(image.height / p.stride);
    const auto used_columns = ConvertElement<int64_t>(image.width / p.stride);
    const T least = p.least_side * image.zoom;
    for (int64_t a = 0; a < p.anchors(); ++a) {
      const Box<T> first = Anchor(a);
      for (int64_t cell = 0; cell < cells(); ++cell) {
        const int64_t row = cell / columns;
        const int64_t column = cell % columns;
        const T x = column * p.stride;
        const T y = row * p.stride;
        Box<T> box = Moved({first.left + x, first.top + y, first.right + x, first.bottom + y},
                           offsets + 4 * a * cells() + cell)
                         .Clipped(image.width - 1, image.height - 1);
        const bool is_small = box.width() + 1 < least || box.height() + 1 < least;
        if (is_small) {
          const T margin = least / 2;
          box = {box.left - margin, box.top - margin, box.right + margin, box.bottom + margin};
        }
        const bool counts = !is_small && row < used_rows && column < used_columns;
        const int64_t index = cell * p.anchors() + a;
        boxes[index] = box;
        scored[index] = {counts ? scores[a * cells() + cell] : -1, index};
      }
    }
  }

  void operator()(const KernelCall& call, int64_t image, std::byte* scratch) const {
    const Shortlist<T> list(scratch, count());
    auto* boxes = reinterpret_cast<Box<T>*>(scratch + Shortlist<T>::Bytes(count()));
    const T* info = call.in<T>(2) + 3 * image;
    const T* foreground = call.in<T>(0) + (2 * image + 1) * count();
    Decode({info[0], info[1], info[2]}, foreground, call.in<T>(1) + 4 * image * count(), boxes,
           list.scored);

    // The survivors gather at the front of the list. The best box is always one of them.
    Suppressor<T> suppressor(list.kept, p.most_overlap, 1);
    for (const Scored<T>& candidate : Rank(list.scored, count(), p.candidates)) {
      if (suppressor.Admit(boxes[candidate.index])) list.scored[suppressor.count() - 1] = candidate;
      if (suppressor.count() == p.proposals) break;
    }
    for (int64_t i = 0; i < p.proposals; ++i) {
      const Scored<T>& survivor = list.scored[i % suppressor.count()];
      const int64_t row = image * p.proposals + i;
      call.out<T>(0)[5 * row] = image;
      boxes[survivor.index].Store(call.out<T>(0) + 5 * row + 1);
      call.out<T>(1)[row] = survivor.score;
    }
  }

  ProposalParams p;
  int64_t rows;
  int64_t columns;
};

template <typename T>
Kernel BuildProposal(KernelSetup& setup) {
  const Shape& scores = setup.in(0).shape;
  const Proposer<T> proposer{setup.params<ProposalParams>(), scores[2], scores[3]};
  return ForEachImage(setup, scores[0], 100 * proposer.count(), proposer.ScratchBytes(), proposer);
}

}  // namespace

void RegisterProposal(Transaction& tx) {
  for (const char* name : {"_contrib_Proposal", "_contrib_MultiProposal"}) {
    OpDef(tx, name,
          "Turns foreground scores and offsets from anchors into the best regions of each image, "
          "as rows (image, left, top, right, bottom). im_info is (height, width, zoom).")
        .inputs({"cls_prob", "bbox_pred", "im_info"})
        .params<ProposalParams>()
        .outputs({"output", "score"})
        .visible_outputs(CountOf(&ProposalParams::num_visible))
        .shapes(InferProposal)
        .real_kernel(BuildProposal<float>, BuildProposal<double>);
  }
}

}  // namespace opreg::ops
