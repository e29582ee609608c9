#include "opreg/shape.h"

#include <algorithm>

#include "opreg/error.h"

namespace opreg {
namespace {

void CheckRank(int64_t rank) {
  Require(rank >= 0 && rank <= kMaxRank, "a shape has ", rank, " axes; the limit is ", kMaxRank);
}

}  // namespace

Shape::Shape(std::initializer_list<int64_t> extents)
    : Shape(std::span(extents.begin(), extents.end())) {}

Shape::Shape(std::span<const int64_t> extents) {
  CheckRank(std::ssize(extents));
  rank_ = static_cast<int>(extents.size());
  std::copy(extents.begin(), extents.end(), extents_);
}

Shape Shape::Unknown() {
  Shape shape;
  shape.rank_ = -1;
  return shape;
}

Shape Shape::OfRank(int64_t rank, int64_t extent) {
  CheckRank(rank);
  Shape shape;
  shape.rank_ = static_cast<int>(rank);
  std::fill_n(shape.extents_, rank, extent);
  return shape;
}

bool Shape::is_known() const {
  return has_rank() && std::find(begin(), end(), kUnknownExtent) == end();
}

int64_t Shape::size(int64_t first, int64_t last) const {
  int64_t product = 1;
  for (int64_t axis = first; axis < last; ++axis) {
    if ((*this)[axis] == kUnknownExtent) return kUnknownExtent;
    Require(!__builtin_mul_overflow(product, extents_[axis], &product), "shape ", *this,
            " has more elements than the limit of ", kMaxElements);
  }
  return product;
}

int Shape::Axis(int64_t axis) const {
  if (axis < -rank_ || axis >= rank_) FailAxis(axis);
  return static_cast<int>(axis < 0 ? axis + rank_ : axis);
}

Shape Shape::Slice(int64_t first, int64_t last) const {
  Shape part;
  for (int64_t axis = first; axis < last; ++axis) part.Append((*this)[axis]);
  return part;
}

Shape Shape::With(int64_t axis, int64_t extent) const {
  Shape changed = *this;
  changed[axis] = extent;
  return changed;
}

Shape Shape::Inserting(int64_t axis, int64_t extent) const {
  if (axis < 0 || axis > rank_) FailAxis(axis);
  Shape longer = *this;
  longer.Append(extent);
  for (int64_t i = axis; i < rank_; ++i) longer.extents_[i + 1] = extents_[i];
  longer.extents_[axis] = extent;
  return longer;
}

Shape Shape::Without(int64_t axis) const {
  Shape shorter = *this;
  for (int64_t i = Checked(axis) + 1; i < rank_; ++i) shorter.extents_[i - 1] = extents_[i];
  shorter.extents_[--shorter.rank_] = 0;
  return shorter;
}

Shape& Shape::Append(int64_t extent) {
  if (!has_rank()) FailAxis(0);
  CheckRank(rank_ + 1);
  extents_[rank_++] = extent;
  return *this;
}

Shape& Shape::Append(const Shape& more) {
  for (const int64_t extent : more) Append(extent);
  return *this;
}

bool Shape::Merge(const Shape& other) {
  if (!other.has_rank()) return true;
  Shape merged = has_rank() ? *this : other;
  if (merged.rank_ != other.rank_) return false;
  for (int axis = 0; axis < merged.rank_; ++axis) {
    if (merged[axis] == kUnknownExtent) merged[axis] = other[axis];
    if (other[axis] != kUnknownExtent && other[axis] != merged[axis]) return false;
  }
  *this = merged;
  return true;
}

void Shape::CheckLimits() const {
  // Empty and unknown axes count as 1, so that no part of a valid shape overflows either.
  int64_t elements = 1;
  for (const int64_t extent : *this) {
    Require(extent >= kUnknownExtent, "shape ", *this, " has a negative extent");
    Require(extent <= kMaxExtent, "shape ", *this, " has an extent over the limit of ", kMaxExtent);
    Require(extent <= kMaxElements / elements, "shape ", *this,
            " has more elements than the limit of ", kMaxElements);
    elements *= std::max<int64_t>(extent, 1);
  }
}

bool Shape::operator==(const Shape& other) const {
  return rank_ == other.rank_ && std::equal(begin(), end(), other.begin());
}

void Shape::FailAxis(int64_t axis) const {
  Fail("axis ", axis, " is out of range for shape ", *this);
}

void AppendTo(std::string& out, const Shape& shape) {
  if (!shape.has_rank()) {
    out += "(...)";
    return;
  }
  out += '(';
  for (int axis = 0; axis < shape.rank(); ++axis) {
    if (axis > 0) out += ',';
    out += shape[axis] == kUnknownExtent ? "?" : std::to_string(shape[axis]);
  }
  out += ')';
}

}  // namespace opreg
