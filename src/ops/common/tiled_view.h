// The way around rows that are too short to pay for finding their start, let alone for a vector.
#ifndef OPREG_OPS_COMMON_TILED_VIEW_H_
#define OPREG_OPS_COMMON_TILED_VIEW_H_

#include <algorithm>
#include <cstdint>
#include <vector>

#include "ops/common/strided.h"

namespace opreg::ops {

// Rows with fewer elements are gathered faster than they are copied.
inline constexpr int64_t kShortestCopiedRow = 12;

// A strided tensor, read in tiles of consecutive elements of its shape. The elements of every tile
// lie alike, so one table finds them all. Views of one shape have the same tiles. Immutable and
// thread-safe.
class TiledView {
 public:
  static constexpr int64_t kMostElements = 1024;  // Of a tile.

  struct Tile {
    int64_t first;  // In a dense tensor.
    int64_t size;
    int64_t start;  // In the strided one.
  };

  // `shape` is not empty.
  TiledView(const Shape& shape, const Strides& strides);

  int64_t tiles() const { return outer_.rows() * outer_.row_length() * cuts_; }
  int64_t tile_size() const { return std::ssize(offsets_); }  // Of all but the last along an axis.

  Tile At(int64_t index) const {
    const int64_t cut = index % cuts_;
    return {index / cuts_ * span_ + cut * tile_size(),
            std::min(tile_size(), span_ - cut * tile_size()),
            outer_.Offset(index / cuts_) + cut * cut_stride_};
  }

  template <typename T>
  void Gather(const T* x, const Tile& tile, T* to) const {
    x += tile.start;
    const int64_t* offsets = offsets_.data();
#pragma GCC unroll 4
    for (int64_t i = 0, size = tile.size; i < size; ++i) to[i] = x[offsets[i]];
  }

  // Gives each tile as consecutive elements, and copies only those that are not so already and
  // differ from the one before. Thread-compatible.
  template <typename T>
  class Reader {
   public:
    Reader(const TiledView& view, const T* x) : view_(view), x_(x) {}

    const T* Read(int64_t index) {
      const Tile tile = view_.At(index);
      if (view_.is_dense_) return x_ + tile.start;
      if (tile.start != copied_.start || tile.size > copied_.size) {
        view_.Gather(x_, tile, copy_);
        copied_ = tile;
      }
      return copy_;
    }

   private:
    const TiledView& view_;
    const T* x_;
    Tile copied_ = {};
    T copy_[kMostElements];
  };

 private:
  TiledView(const Shape& shape, const Strides& strides, int axis);

  // Tiles hold whole inner axes, and are cut from the axis before those.
  RowOffsets outer_;  // Over the axes before that one.
  int64_t span_;      // The elements of the cut axis and the inner ones.
  int64_t cuts_ = 1;
  int64_t cut_stride_ = 0;
  std::vector<int64_t> offsets_;
  bool is_dense_ = true;  // Within a tile.
};

}  // namespace opreg::ops

#endif  // OPREG_OPS_COMMON_TILED_VIEW_H_
