// The last steps of detectors: decoding boxes, and choosing among them.
#include <cstring>
#include <optional>

#include "backends/cuda/kernels.h"
#include "backends/cuda/suppression.cuh"
#include "ops/detection/box_nms.h"
#include "ops/detection/boxes.h"
#include "ops/detection/multibox.h"
#include "ops/detection/proposal.h"

namespace opreg::cuda {
namespace {

using Box = ops::Box<float>;

Kernel BuildBoxDecode(KernelSetup& setup, const ops::DecodeParams& p) {
  const Divisor anchors(setup.in(0).shape[1]);
  const auto decode = [=] OPREG_DEVICE(uint32_t i, const Operands& t) {
    p.Decode<float>(t.in[1].floats() + 4 * anchors.Remainder(i), t.in[0].floats() + 4 * i)
        .Store(t.out[0].floats() + 4 * i);
  };
  return [=, count = setup.out().shape.size() / 4, all = Operands(setup)](const KernelCall& call) {
    QueueElements(call, count, all.At(call), decode);
  };
}

struct NmsRows {
  OPREG_DEVICE const float* Row(uint32_t image, uint32_t position, const Operands& t) const {
    return t.in[0].floats() + (image * rows.value() + position) * columns;
  }
  OPREG_DEVICE uint32_t operator()(uint32_t image, uint32_t position, const Operands& t) const {
    const float* row = Row(image, position, t);
    return p.Counts(row) ? ScoreKey(row[p.score_column]) : kAbsentKey;
  }
  OPREG_DEVICE Candidate At(uint32_t image, uint32_t position, const Operands& t) const {
    const float* row = Row(image, position, t);
    return {Box::Load(row + p.box_column, p.in_format), p.KindOf(row)};
  }
  ops::NmsParams p;
  Divisor rows;
  int64_t columns;
};

struct WriteNms {
  OPREG_DEVICE void operator()(uint32_t i, const Operands& t) const {
    const uint32_t image = in.rows.Quotient(i);
    const uint32_t rank = in.rows.Remainder(i);
    float* y = t.out[0].floats() + i * in.columns;
    if (rank >= lists.counts[image].survivors) {
      for (int64_t k = 0; k < in.columns; ++k) y[k] = -1;
      return t.out[1].Set(i, -1);
    }
    const uint32_t position = lists.SurvivorOf(image, rank);
    const float* row = in.Row(image, position, t);
    for (int64_t k = 0; k < in.columns; ++k) y[k] = row[k];
    if (in.p.in_format != in.p.out_format) {
      in.At(image, position, t).box.Store(y + in.p.box_column, in.p.out_format);
    }
    t.out[1].Set(i, static_cast<float>(i - rank + position));
  }
  NmsRows in;
  Shortlists lists;
};

// One block compares all candidates of an image. More could outlast a driver's watchdog, whose
// error is sticky.
bool AreFew(int64_t limit, int64_t boxes) {
  constexpr int64_t kMostCandidates = 1 << 15;
  return boxes <= kMostCandidates || (limit > 0 && limit <= kMostCandidates);
}

bool SuitsNms(const NodeView& node, const ops::NmsParams& p) {
  const Shape& shape = node.in(0).shape;
  return p.topk != 0 && AreFew(p.topk, shape[shape.rank() - 2]);
}

Kernel BuildNms(KernelSetup& setup, const ops::NmsParams& p) {
  const Shape& shape = setup.in(0).shape;
  const int64_t images = shape.size(0, shape.rank() - 2);
  const int64_t rows = shape[shape.rank() - 2];
  const NmsRows in{p, Divisor(rows), shape.back()};
  const Suppression suppression(setup, images, rows, {p.topk, rows, p.most_overlap});
  return [=, all = Operands(setup)](const KernelCall& call) {
    const Operands t = all.At(call);
    QueueElements(call, images * rows, t, WriteNms{in, suppression.Queue(call, t, in)});
  };
}

using MultiboxDesc = ops::MultiboxDesc<float>;

// A row for each anchor, with the class -1 if it does not count.
struct AnchorRows {
  OPREG_DEVICE float* Row(uint32_t image, uint32_t anchor) const {
    return rows + (image * desc.anchors + anchor) * MultiboxDesc::kColumns;
  }
  OPREG_DEVICE uint32_t operator()(uint32_t image, uint32_t anchor, const Operands& /*t*/) const {
    const float* row = Row(image, anchor);
    return row[0] < 0 ? kAbsentKey : is_ranked ? ScoreKey(row[1]) : 0;
  }
  OPREG_DEVICE Candidate At(uint32_t image, uint32_t anchor, const Operands& /*t*/) const {
    return {Box::Load(Row(image, anchor) + 2), desc.KindOf(Row(image, anchor))};
  }
  MultiboxDesc desc;
  Divisor anchors;
  float* rows;
  bool is_ranked;  // Otherwise sorting only closes the gaps.
};

struct DecodeAnchors {
  OPREG_DEVICE void operator()(uint32_t i, const Operands& t) const {
    const MultiboxDesc& desc = out.desc;
    const uint32_t image = out.anchors.Quotient(i);
    const uint32_t anchor = out.anchors.Remainder(i);
    ops::Scored<float> best = {-1, 0};
    for (int64_t id = 1; id < desc.classes; ++id) {
      const float score = t.in[0][(image * desc.classes + id) * desc.anchors + anchor];
      if (score > best.score) best = {score, id};
    }
    float* row = out.Row(image, anchor);
    if (desc.Decode(best, t.in[1].floats() + 4 * i, t.in[2].floats() + 4 * anchor, row)) return;
    for (int k = 0; k < MultiboxDesc::kColumns; ++k) row[k] = -1;
  }
  AnchorRows out;
};

// Rows beyond the candidates lose their class but stay as they were before ranking, as in MXNet.
struct WriteDetections {
  OPREG_DEVICE void operator()(uint32_t i, const Operands& t) const {
    const uint32_t image = in.anchors.Quotient(i);
    const uint32_t rank = in.anchors.Remainder(i);
    uint32_t anchor = unranked[i].position();
    bool has_class = !in.desc.suppresses;
    if (in.desc.suppresses && rank < lists.counts[image].candidates) {
      anchor = lists.CandidateOf(image, rank).position;
      has_class = !lists.CandidateOf(image, rank).is_suppressed;
    }
    float* y = t.out[0].floats() + i * MultiboxDesc::kColumns;
    for (int k = 0; k < MultiboxDesc::kColumns; ++k) y[k] = in.Row(image, anchor)[k];
    if (!has_class) y[0] = -1;
  }
  AnchorRows in;
  const SortEntry* unranked;
  Shortlists lists;
};

bool SuitsMultibox(const NodeView& /*node*/, const MultiboxDesc& desc) {
  return !desc.suppresses || AreFew(desc.topk, desc.anchors);
}

Kernel BuildMultibox(KernelSetup& setup, const MultiboxDesc& desc) {
  const Scratch decoded = setup.ReserveScratch(setup.out().bytes());
  const RowSort close_gaps(setup, desc.images, desc.anchors, desc.anchors);
  std::optional<Suppression> suppression;
  if (desc.suppresses) {
    suppression.emplace(setup, desc.images, desc.anchors,
                        SuppressionLimits{desc.topk, desc.anchors, desc.most_overlap});
  }
  return [=, all = Operands(setup)](const KernelCall& call) {
    const Operands t = all.At(call);
    const int64_t count = desc.images * desc.anchors;
    AnchorRows rows{desc, Divisor(desc.anchors), call.get<float>(decoded), false};
    QueueElements(call, count, t, DecodeAnchors{rows});
    const SortEntry* unranked = close_gaps.Queue(call, t, rows);
    rows.is_ranked = true;
    const Shortlists lists = suppression ? suppression->Queue(call, t, rows) : Shortlists();
    QueueElements(call, count, t, WriteDetections{rows, unranked, lists});
  };
}

// In the order (row, column, anchor). Decoding a box again is cheaper than storing all of them.
struct ProposedBoxes {
  OPREG_DEVICE ops::ProposalGrid::Proposal<float> Decode(uint32_t image, uint32_t position,
                                                         const Operands& t) const {
    const int64_t anchor = anchors.Remainder(position);
    return grid.At<float>(first_anchors[anchor], anchors.Quotient(position),
                          t.in[2].floats() + 3 * image,
                          t.in[0].floats() + (2 * image + 1) * grid.count() + anchor * grid.cells(),
                          t.in[1].floats() + 4 * (image * grid.count() + anchor * grid.cells()));
  }
  OPREG_DEVICE uint32_t operator()(uint32_t image, uint32_t position, const Operands& t) const {
    return ScoreKey(Decode(image, position, t).score);
  }
  OPREG_DEVICE Candidate At(uint32_t image, uint32_t position, const Operands& t) const {
    return {Decode(image, position, t).box};
  }
  ops::ProposalGrid grid;
  Divisor anchors;
  const Box* first_anchors;
};

// The best box always survives. If too few do, they are repeated.
struct WriteProposals {
  OPREG_DEVICE void operator()(uint32_t i, const Operands& t) const {
    const uint32_t image = proposals.Quotient(i);
    const uint32_t rank = proposals.Remainder(i) % lists.counts[image].survivors;
    const auto proposal = in.Decode(image, lists.SurvivorOf(image, rank), t);
    t.out[0].Set(5 * i, static_cast<float>(image));
    proposal.box.Store(t.out[0].floats() + 5 * i + 1);
    t.out[1].Set(i, std::isnan(proposal.score) ? -INFINITY : proposal.score);
  }
  ProposedBoxes in;
  Divisor proposals;
  Shortlists lists;
};

bool SuitsProposal(const NodeView& /*node*/, const ops::ProposalDesc<float>& desc) {
  return AreFew(desc.candidates, desc.grid.count());
}

Kernel BuildProposal(KernelSetup& setup, const ops::ProposalDesc<float>& desc) {
  const std::string bytes(reinterpret_cast<const char*>(desc.anchors.data()),
                          desc.anchors.size() * sizeof(Box));
  const Derived anchors = setup.Derive("anchors " + bytes, {}, std::ssize(bytes),
                                       [bytes](std::span<const void* const>, void* to) {
                                         std::memcpy(to, bytes.data(), bytes.size());
                                       });
  const ProposedBoxes in{desc.grid, Divisor(desc.grid.anchors),
                         static_cast<const Box*>(anchors.ready)};
  const int64_t images = setup.in(0).shape[0];
  const int64_t proposals = desc.proposals;
  const Suppression suppression(setup, images, desc.grid.count(),
                                {desc.candidates, proposals, desc.most_overlap, 1});
  return [=, all = Operands(setup)](const KernelCall& call) {
    const Operands t = all.At(call);
    QueueElements(call, images * proposals, t,
                  WriteProposals{in, Divisor(proposals), suppression.Queue(call, t, in)});
  };
}

}  // namespace

void AddDetectionKernels(Transaction& tx) {
  AddKernel(tx, BuildBoxDecode, kAllFloat32);
  AddKernel(tx, BuildNms, kAllFloat32, SuitsNms);
  AddKernel(tx, BuildMultibox, kAllFloat32, SuitsMultibox);
  AddKernel(tx, BuildProposal, kAllFloat32, SuitsProposal);
}

}  // namespace opreg::cuda
