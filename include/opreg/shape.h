// The extents of a dense, row-major tensor. During inference a shape may be partly known: its rank,
// or any of its extents, may be missing. Rank 0 is a scalar and an extent of 0 is an empty axis.
#ifndef OPREG_SHAPE_H_
#define OPREG_SHAPE_H_

#include <cstdint>
#include <initializer_list>
#include <span>
#include <string>

#include "opreg/export.h"
#include "opreg/limits.h"

namespace opreg {

inline constexpr int64_t kUnknownExtent = -1;

// A trivially copyable value. Every access is checked and throws Error. Thread-compatible.
class OPREG_API Shape {
 public:
  Shape() = default;  // A scalar, to which axes can be appended.
  Shape(std::initializer_list<int64_t> extents);
  explicit Shape(std::span<const int64_t> extents);

  static Shape Unknown();  // Not even the rank is known.
  static Shape OfRank(int64_t rank, int64_t extent = kUnknownExtent);

  OPREG_HD int rank() const { return rank_; }  // -1 if unknown.
  bool has_rank() const { return rank_ >= 0; }
  bool is_known() const;

  OPREG_HD int64_t operator[](int64_t axis) const { return extents_[Checked(axis)]; }
  OPREG_HD int64_t& operator[](int64_t axis) { return extents_[Checked(axis)]; }
  int64_t back() const { return (*this)[rank_ - 1]; }
  const int64_t* begin() const { return extents_; }
  const int64_t* end() const { return extents_ + (rank_ < 0 ? 0 : rank_); }

  // The number of elements, in all axes or in [first, last). kUnknownExtent if one is unknown.
  int64_t size() const { return has_rank() ? size(0, rank_) : kUnknownExtent; }
  int64_t size(int64_t first, int64_t last) const;

  // Resolves an axis that may count from the end, as -1 does.
  int Axis(int64_t axis) const;

  Shape Slice(int64_t first, int64_t last) const;
  Shape With(int64_t axis, int64_t extent) const;
  Shape Inserting(int64_t axis, int64_t extent) const;
  Shape Without(int64_t axis) const;
  Shape& Append(int64_t extent);
  Shape& Append(const Shape& more);

  // Adds what `other` knows. Returns false, and changes nothing, if the two disagree.
  [[nodiscard]] bool Merge(const Shape& other);

  // Throws if an extent is negative (other than unknown) or the shape is beyond opreg/limits.h.
  void CheckLimits() const;

  bool operator==(const Shape& other) const;

 private:
  OPREG_HD int64_t Checked(int64_t axis) const {
#ifndef __CUDA_ARCH__
    if (axis < 0 || axis >= rank_) FailAxis(axis);
#endif
    return axis;
  }
  [[noreturn]] void FailAxis(int64_t axis) const;

  int rank_ = 0;
  int64_t extents_[kMaxRank] = {};
};

OPREG_API void AppendTo(std::string& out, const Shape& shape);  // As "(1,?,224)".

}  // namespace opreg

#endif  // OPREG_SHAPE_H_
