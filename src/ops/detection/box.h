// Boxes, and the two steps that every detector ends with: ranking and suppression.
#ifndef OPREG_OPS_DETECTION_BOX_H_
#define OPREG_OPS_DETECTION_BOX_H_

#include <algorithm>
#include <array>
#include <cmath>
#include <span>

#include "opreg/kernel.h"
#include "opreg/params.h"

namespace opreg::ops {

// Four numbers are (left, top, right, bottom), or (x, y, width, height) with the centre first.
enum class BoxFormat { kCorner, kCenter };

inline void DeclareFormat(Fields& fields, std::string_view key, BoxFormat& format,
                          std::string_view description) {
  fields.Optional(key, format, {"corner", "center"}, description);
}

// The factors by which the offsets (x, y, width, height) from an anchor are scaled.
struct Variances {
  void Declare(Fields& fields) {
    fields.Optional("variances", values, "The units of the offsets in x, y, width and height.");
  }
  void Check() const { Require(values.size() == 4, "variances must have 4 numbers"); }

  Reals values = {0.1, 0.1, 0.2, 0.2};
};

template <typename T>
struct Box {
  OPREG_HD static Box Around(T x, T y, T width, T height) {
    return {x - width / 2, y - height / 2, x + width / 2, y + height / 2};
  }
  OPREG_HD static Box Load(const T* from, BoxFormat format = BoxFormat::kCorner) {
    if (format == BoxFormat::kCenter) return Around(from[0], from[1], from[2], from[3]);
    return {from[0], from[1], from[2], from[3]};
  }
  OPREG_HD void Store(T* to, BoxFormat format = BoxFormat::kCorner) const {
    const bool is_corner = format == BoxFormat::kCorner;
    to[0] = is_corner ? left : x();
    to[1] = is_corner ? top : y();
    to[2] = is_corner ? right : width();
    to[3] = is_corner ? bottom : height();
  }

  OPREG_HD T x() const { return (left + right) / 2; }
  OPREG_HD T y() const { return (top + bottom) / 2; }
  OPREG_HD T width() const { return right - left; }
  OPREG_HD T height() const { return bottom - top; }

  // The box that a network means by these offsets from an anchor.
  OPREG_HD Box Moved(T dx, T dy, T log_width, T log_height) const {
    return Around(dx * width() + x(), dy * height() + y(), std::exp(log_width) * width(),
                  std::exp(log_height) * height());
  }
  // The reverse: the offsets from this anchor that stand for `to`.
  std::array<T, 4> OffsetsTo(const Box& to) const {
    return {(to.x() - x()) / width(), (to.y() - y()) / height(), std::log(to.width() / width()),
            std::log(to.height() / height())};
  }
  OPREG_HD Box Clipped(T max_x, T max_y) const {
    const auto clip = [](T value, T most) { return std::max<T>(std::min(value, most), 0); };
    return {clip(left, max_x), clip(top, max_y), clip(right, max_x), clip(bottom, max_y)};
  }

  T left;
  T top;
  T right;
  T bottom;
};

// Intersection over union. With `extra` = 1 the coordinates are pixels, both ends included.
template <typename T>
OPREG_HD T Overlap(const Box<T>& a, const Box<T>& b, T extra = 0) {
  const T width = std::min(a.right, b.right) - std::max(a.left, b.left) + extra;
  const T height = std::min(a.bottom, b.bottom) - std::max(a.top, b.top) + extra;
  const T shared = std::max<T>(width, 0) * std::max<T>(height, 0);
  if (!(shared > 0)) return 0;
  return shared / ((a.width() + extra) * (a.height() + extra) +
                   (b.width() + extra) * (b.height() + extra) - shared);
}

template <typename T>
struct Scored {
  T score;
  int64_t index;
};

template <typename T>
bool Outranks(const Scored<T>& a, const Scored<T>& b) {
  return a.score > b.score || (a.score == b.score && a.index < b.index);
}

// Sorts the best `limit` items, or all if it is not positive, to the front and returns them. The
// others cost linear time. Equal scores keep the order of their indices, and NaN becomes the
// lowest. Allocates nothing.
template <typename T>
std::span<Scored<T>> Rank(Scored<T>* items, int64_t count, int64_t limit) {
  for (int64_t i = 0; i < count; ++i) {
    if (std::isnan(items[i].score)) items[i].score = -INFINITY;
  }
  const auto is_better = [](const Scored<T>& a, const Scored<T>& b) { return Outranks(a, b); };
  Scored<T>* end = items + (limit > 0 ? std::min(limit, count) : count);
  std::nth_element(items, end, items + count, is_better);
  std::sort(items, end, is_better);
  return {items, end};
}

// Greedy non-maximum suppression, in memory that the caller owns. Thread-compatible.
template <typename T>
class Suppressor {
 public:
  struct Kept {
    Box<T> box;
    int64_t kind;
  };

  // `storage` must have room for every box that is kept. `extra` is as for Overlap.
  Suppressor(Kept* storage, T most_overlap, T extra = 0)
      : kept_(storage), most_overlap_(most_overlap), extra_(extra) {}

  // Keeps the box unless it overlaps too much with one of its kind that was kept before.
  bool Admit(const Box<T>& box, int64_t kind = 0) {
    for (int64_t i = 0; i < count_; ++i) {
      if (kept_[i].kind == kind && Overlap(kept_[i].box, box, extra_) > most_overlap_) return false;
    }
    kept_[count_++] = {box, kind};
    return true;
  }
  int64_t count() const { return count_; }

 private:
  Kept* kept_;
  int64_t count_ = 0;
  T most_overlap_;
  T extra_;
};

// A thread's scratch memory for ranking and suppressing `count` boxes.
template <typename T>
struct Shortlist {
  using Kept = typename Suppressor<T>::Kept;
  static int64_t Bytes(int64_t count) { return count * (sizeof(Scored<T>) + sizeof(Kept)); }

  Shortlist(std::byte* scratch, int64_t count)
      : scored(reinterpret_cast<Scored<T>*>(scratch)),
        kept(reinterpret_cast<Kept*>(scored + count)) {}

  Scored<T>* scored;
  Kept* kept;
};

// Calls run(call, image, scratch) for each image, on several threads if that pays. `cost` is
// roughly the number of scalar operations for one image.
template <typename Run>
Kernel ForEachImage(KernelSetup& setup, int64_t images, int64_t cost, int64_t scratch_bytes,
                    const Run& run) {
  setup.ReserveLaneScratch(scratch_bytes);
  return [=](const KernelCall& call) {
    call.ParallelFor(images, cost, [&](int64_t begin, int64_t end, std::byte* scratch) {
      for (int64_t image = begin; image < end; ++image) run(call, image, scratch);
    });
  };
}

}  // namespace opreg::ops

#endif  // OPREG_OPS_DETECTION_BOX_H_
