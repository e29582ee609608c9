// The region proposals of Faster R-CNN.
#include "ops/detection/proposal.h"

#include <algorithm>
#include <cmath>

#include "opreg/primitive.h"
#include "ops/common/rules.h"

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

// The anchor of the first cell.
template <typename T>
Box<T> FirstAnchor(const ProposalParams& p, int64_t index) {
  const T ratio = p.ratios[index / p.scales.size()];
  const T scale = p.scales[index % p.scales.size()];
  const T side = p.stride;
  const T width = std::floor(std::sqrt(std::floor(side * side / ratio)) + T{0.5});
  const T height = std::floor(width * ratio + T{0.5});
  return Box<T>::Around((side - 1) / 2, (side - 1) / 2, width * scale - 1, height * scale - 1);
}

template <typename T>
ProposalDesc<T> DescribeProposal(const NodeView& node) {
  const auto& p = node.params<ProposalParams>();
  const Shape& scores = node.in(0).shape;
  std::vector<Box<T>> anchors(p.anchors());
  for (int64_t i = 0; i < p.anchors(); ++i) anchors[i] = FirstAnchor<T>(p, i);
  return {{scores[2], scores[3], p.anchors(), p.stride, p.least_side, p.moves_corners},
          std::move(anchors),
          p.candidates,
          p.proposals,
          p.most_overlap};
}

template <typename T>
struct Proposer {
  int64_t count() const { return p.grid.count(); }
  int64_t ScratchBytes() const { return Shortlist<T>::Bytes(count()) + count() * sizeof(Box<T>); }

  // Fills `boxes` and `scored` in the order (row, column, anchor).
  void Decode(const T* info, const T* scores, const T* offsets, Box<T>* boxes,
              Scored<T>* scored) const {
    const ProposalGrid grid = p.grid;
    // A copy, which the compiler need not read again after each store.
    const T image[] = {info[0], info[1], info[2]};
    for (int64_t a = 0; a < grid.anchors; ++a) {
      for (int64_t cell = 0; cell < grid.cells(); ++cell) {
        const auto [box, score] = grid.At(p.anchors[a], cell, image, scores + a * grid.cells(),
                                          offsets + 4 * a * grid.cells());
        const int64_t index = cell * grid.anchors + a;
        boxes[index] = box;
        scored[index] = {score, index};
      }
    }
  }

  void operator()(const KernelCall& call, int64_t image, std::byte* scratch) const {
    const Shortlist<T> list(scratch, count());
    auto* boxes = reinterpret_cast<Box<T>*>(scratch + Shortlist<T>::Bytes(count()));
    const T* info = call.in<T>(2) + 3 * image;
    const T* foreground = call.in<T>(0) + (2 * image + 1) * count();
    Decode(info, foreground, call.in<T>(1) + 4 * image * count(), boxes, list.scored);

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

  ProposalDesc<T> p;
};

template <typename T>
Kernel BuildProposal(KernelSetup& setup) {
  const Shape& scores = setup.in(0).shape;
  const Proposer<T> proposer{DescribeProposal<T>(setup)};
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
        .primitive(DescribeProposal<float>)
        .real_kernel(BuildProposal<float>, BuildProposal<double>);
  }
}

}  // namespace opreg::ops
