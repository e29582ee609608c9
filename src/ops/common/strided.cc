#include "ops/common/strided.h"

#include <algorithm>
#include <cstring>

#include "base/integers.h"
#include "ops/common/for_each.h"
#include "ops/common/tiled_view.h"

namespace opreg::ops {
namespace {

// Counted from the end, with 1 before the first axis.
int64_t ExtentFromEnd(const Shape& shape, int back) {
  return back <= shape.rank() ? shape[shape.rank() - back] : 1;
}

// Fills rows [begin, end) of the dense matrix `y`.
template <typename Word>
OPREG_HD void CopyRows(const Word* x, int64_t row_step, int64_t step, Word* y, int64_t length,
                       int64_t begin, int64_t end) {
  for (int64_t row = begin; row < end; ++row) {
    const Word* from = x + row * row_step;
    Word* to = y + row * length;
    if (step == 1) {
      std::memcpy(to, from, length * sizeof(Word));
    } else {
      for (int64_t i = 0; i < length; ++i) to[i] = from[i * step];
    }
  }
}

template <typename Word>
Kernel CopyTiles(const TiledView& view, int64_t first) {
  return [=](const KernelCall& call) {
    call.ParallelFor(view.tiles(), view.tile_size(), [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) {
        const TiledView::Tile tile = view.At(i);
        view.Gather(call.in<Word>(0) + first, tile, call.out<Word>() + tile.first);
      }
    });
  };
}

}  // namespace

Strides DenseStrides(const Shape& shape) {
  Strides strides = Shape::OfRank(shape.rank(), 1);
  for (int axis = shape.rank() - 2; axis >= 0; --axis) {
    strides[axis] = strides[axis + 1] * shape[axis + 1];
  }
  return strides;
}

Shape BroadcastShape(const Shape& a, const Shape& b) {
  Shape result = Shape::OfRank(std::max(a.rank(), b.rank()));
  for (int back = 1; back <= result.rank(); ++back) {
    const int64_t first = ExtentFromEnd(a, back);
    const int64_t second = ExtentFromEnd(b, back);
    Require(first == second || first == 1 || second == 1, "shapes ", a, " and ", b,
            " cannot be broadcast together");
    result[result.rank() - back] = first == 1 ? second : first;
  }
  return result;
}

Strides BroadcastStrides(const Shape& from, const Shape& to) {
  Strides strides = Shape::OfRank(to.rank(), 0);
  int64_t stride = 1;
  for (int back = 1; back <= to.rank(); ++back) {
    const int64_t extent = ExtentFromEnd(from, back);
    if (extent != 1) strides[to.rank() - back] = stride;
    stride *= extent;
  }
  return strides;
}

RowOffsets::RowOffsets(const Shape& shape, const Strides& first, const Strides& second) {
  for (int axis = shape.rank() - 1; axis >= 0; --axis) {
    if (shape[axis] == 1) continue;
    Axis* inner = rank_ > 0 ? &axes_[rank_ - 1] : nullptr;
    if (inner != nullptr && first[axis] == inner->strides[0] * inner->extent &&
        second[axis] == inner->strides[1] * inner->extent) {
      inner->extent *= shape[axis];
    } else {
      axes_[rank_++] = {shape[axis], {first[axis], second[axis]}};
    }
  }
  if (rank_ == 0) axes_[rank_++] = {1, {1, 1}};
  for (int axis = 1; axis < rank_; ++axis) rows_ *= axes_[axis].extent;
}

// The work is cut into runs of evenly spaced rows, so that rows do not each pay for finding their
// start.
Kernel StridedCopy(DType dtype, const Shape& shape, const Strides& strides, int64_t first) {
  constexpr int64_t kElementsPerRun = 2048;
  const RowOffsets offsets(shape, strides);
  const int64_t length = offsets.row_length();
  const int64_t step = offsets.step(0);
  if (shape.size() > 0 && offsets.rows() > 1 && length < kShortestCopiedRow) {
    return ByWidth(dtype, [&]<typename Word>(Word) {
      return CopyTiles<Word>({shape, strides}, first);
    });
  }
  int leading = shape.rank();
  while (shape.size(leading, shape.rank()) < length) --leading;
  const RowOffsets starts(shape.Slice(0, leading), strides.Slice(0, leading));
  const int64_t run = CeilDiv(kElementsPerRun, std::max<int64_t>(length, 1));
  const int64_t runs = CeilDiv(starts.row_length(), run);
  const int64_t cost = std::min(run, starts.row_length()) * length;
  return ByWidth(dtype, [&]<typename Word>(Word) {
    return ForEach(starts.rows() * runs, cost, [=] OPREG_HD(int64_t index, const Word* x, Word* y) {
      const int64_t begin = index % runs * run;
      const int64_t end = begin + run < starts.row_length() ? begin + run : starts.row_length();
      x += first + starts.RowStart(0, index / runs);
      y += index / runs * starts.row_length() * length;
      CopyRows(x, starts.step(0), step, y, length, begin, end);
    });
  });
}

}  // namespace opreg::ops
