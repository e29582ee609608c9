// The training head of SSD, which many deployed graphs still contain.
#include <algorithm>
#include <cmath>

#include "base/elements.h"
#include "ops/common/rules.h"
#include "ops/detection/box.h"

namespace opreg::ops {
namespace {

struct TargetParams {
  void Declare(Fields& fields) {
    fields.Optional("overlap_threshold", positive_overlap,
                    "If positive, an anchor that overlaps an object by more is matched to it.");
    fields.Optional("ignore_label", ignore_label, "The class of anchors that do not count.");
    fields.Optional("negative_mining_ratio", negatives_per_match,
                    "If positive, how many anchors per match count as background. Those that look "
                    "least like it are chosen.");
    fields.Optional("negative_mining_thresh", negative_overlap,
                    "Only anchors that overlap by less can be chosen.");
    variances.Declare(fields);
    fields.Ignored({"minimum_negative_samples"});  // As on MXNet's CPU.
  }
  void Check() const { variances.Check(); }

  float positive_overlap = 0.5F;
  float ignore_label = -1;
  float negatives_per_match = -1;
  float negative_overlap = 0.5F;
  Variances variances;
};

enum Input { kAnchor, kLabel, kPrediction };

// Nobody supplies the label at inference, where the targets only go to loss heads that ignore them.
// Nothing else tells its shape, so a variable without one gets the smallest.
void InferTarget(ShapeInference& shapes) {
  for (int i = 0; i < shapes.num_inputs(); ++i) RequireRank(shapes, i, 3, 3);
  const Shape predictions = shapes.in(kPrediction);
  if (!predictions.is_known()) return;
  const int64_t images = predictions[0];
  const int64_t anchors = predictions[2];
  shapes.set_in(kAnchor, {1, anchors, 4});
  const bool is_variable = !shapes.node().in(kLabel).name.empty();
  if (is_variable && !shapes.in(kLabel).has_rank()) shapes.set_in(kLabel, {images, 1, 5});
  shapes.set_in(kLabel, {images, kUnknownExtent, kUnknownExtent});
  const Shape label = shapes.in(kLabel);
  Require(!label.is_known() || label[2] >= 5,
          "a label has a class and a box, 5 numbers, but the shape is ", label);
  shapes.set_out(0, {images, 4 * anchors});
  shapes.set_out(1, {images, 4 * anchors});
  shapes.set_out(2, {images, anchors});
}

// Assigns the anchors of one image. Thread-compatible.
template <typename T>
class Assignment {
 public:
  struct Sizes {
    int64_t ScratchBytes() const { return (anchors + labels) * sizeof(Scored<T>); }
    int64_t classes;
    int64_t anchors;
    int64_t labels;
    int64_t label_width;
  };

  Assignment(const TargetParams& p, const Sizes& sizes, const KernelCall& call, int64_t image,
             std::byte* scratch)
      : p_(p),
        sizes_(sizes),
        anchors_(call.in<T>(kAnchor)),
        labels_(call.in<T>(kLabel) + image * sizes.labels * sizes.label_width),
        predictions_(call.in<T>(kPrediction) + image * sizes.classes * sizes.anchors),
        offsets_(call.out<T>(0) + image * sizes.anchors * 4),
        mask_(call.out<T>(1) + image * sizes.anchors * 4),
        classes_(call.out<T>(2) + image * sizes.anchors),
        negatives_(reinterpret_cast<Scored<T>*>(scratch)),
        favourites_(negatives_ + sizes.anchors) {
    while (objects_ < sizes.labels && Label(objects_)[0] != -1) ++objects_;
  }

  void Run() {
    std::fill_n(offsets_, 4 * sizes_.anchors, T{0});
    std::fill_n(mask_, 4 * sizes_.anchors, T{0});
    const bool mines = p_.negatives_per_match > 0;
    std::fill_n(classes_, sizes_.anchors, objects_ == 0 || mines ? p_.ignore_label : 0);
    if (objects_ == 0) return;
    GiveEachObjectAnAnchor();
    int64_t candidates = 0;
    for (int64_t anchor = 0; anchor < sizes_.anchors; ++anchor) {
      if (IsMatched(anchor)) continue;
      const Scored<T> nearest = NearestObject(anchor);
      if (p_.positive_overlap > 0 && nearest.score > p_.positive_overlap) {
        Match(anchor, nearest.index);
      } else if (mines && nearest.score < p_.negative_overlap) {
        negatives_[candidates++] = {-BackgroundProbability(anchor), anchor};
      }
    }
    const auto wanted = ConvertElement<int64_t>(matches_ * p_.negatives_per_match);
    if (wanted <= 0) return;
    for (const Scored<T>& hard : Rank(negatives_, candidates, wanted)) classes_[hard.index] = 0;
  }

 private:
  static constexpr int64_t kNone = -1;

  const T* Label(int64_t object) const { return labels_ + object * sizes_.label_width; }
  Box<T> Object(int64_t object) const { return Box<T>::Load(Label(object) + 1); }
  Box<T> Anchor(int64_t anchor) const { return Box<T>::Load(anchors_ + 4 * anchor); }
  bool IsMatched(int64_t anchor) const { return mask_[4 * anchor] != 0; }

  Scored<T> NearestObject(int64_t anchor) const {
    Scored<T> best{-1, kNone};
    for (int64_t object = 0; object < objects_; ++object) {
      const T overlap = Overlap(Anchor(anchor), Object(object));
      if (overlap > best.score) best = {overlap, object};
    }
    return best;
  }

  Scored<T> NearestFreeAnchor(int64_t object) const {
    Scored<T> best{1e-6F, kNone};
    for (int64_t anchor = 0; anchor < sizes_.anchors; ++anchor) {
      const T overlap = Overlap(Anchor(anchor), Object(object));
      if (overlap > best.score && !IsMatched(anchor)) best = {overlap, anchor};
    }
    return best;
  }

  // Greedily, the largest overlap first. An object looks again only if it loses its favourite.
  void GiveEachObjectAnAnchor() {
    for (int64_t i = 0; i < objects_; ++i) favourites_[i] = NearestFreeAnchor(i);
    for (;;) {
      const int64_t object =
          std::min_element(favourites_, favourites_ + objects_, Outranks<T>) - favourites_;
      const int64_t anchor = favourites_[object].index;
      if (anchor == kNone) return;
      Match(anchor, object);
      favourites_[object] = {0, kNone};
      for (int64_t i = 0; i < objects_; ++i) {
        if (favourites_[i].index == anchor) favourites_[i] = NearestFreeAnchor(i);
      }
    }
  }

  void Match(int64_t anchor, int64_t object) {
    const std::array<T, 4> offsets = Anchor(anchor).OffsetsTo(Object(object));
    for (int k = 0; k < 4; ++k) offsets_[4 * anchor + k] = offsets[k] / p_.variances.values[k];
    std::fill_n(mask_ + 4 * anchor, 4, T{1});
    classes_[anchor] = Label(object)[0] + 1;
    ++matches_;
  }

  T BackgroundProbability(int64_t anchor) const {
    const auto logit = [&](int64_t id) { return predictions_[id * sizes_.anchors + anchor]; };
    T sum = 0;
    for (int64_t id = 0; id < sizes_.classes; ++id) sum += std::exp(logit(id) - logit(0));
    return 1 / sum;
  }

  const TargetParams& p_;
  Sizes sizes_;
  const T* anchors_;
  const T* labels_;
  const T* predictions_;
  T* offsets_;
  T* mask_;
  T* classes_;
  Scored<T>* negatives_;
  Scored<T>* favourites_;
  int64_t objects_ = 0;
  int64_t matches_ = 0;
};

template <typename T>
Kernel BuildTarget(KernelSetup& setup) {
  const Shape& predictions = setup.in(kPrediction).shape;
  const Shape& label = setup.in(kLabel).shape;
  const typename Assignment<T>::Sizes sizes{predictions[1], predictions[2], label[1], label[2]};
  const auto assign = [sizes, p = setup.params<TargetParams>()](const KernelCall& call,
                                                                int64_t image, std::byte* scratch) {
    Assignment<T>(p, sizes, call, image, scratch).Run();
  };
  return ForEachImage(setup, label[0], 100 * sizes.anchors, sizes.ScratchBytes(), assign);
}

}  // namespace

void RegisterMultiboxTarget(Transaction& tx) {
  OpDef(tx, "_contrib_MultiBoxTarget",
        "Matches anchors to labelled objects, and gives the offsets and classes that a network "
        "should predict. A label is (class, left, top, right, bottom); class -1 ends the list.")
      .aliases({"MultiBoxTarget", "_npx_multibox_target"})
      .inputs({"anchor", "label", "cls_pred"})
      .params<TargetParams>()
      .outputs({"loc_target", "loc_mask", "cls_target"})
      .shapes(InferTarget)
      .real_kernel(BuildTarget<float>, BuildTarget<double>);
}

}  // namespace opreg::ops
