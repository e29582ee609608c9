// The machinery of operators that reduce some axes of a tensor:
//
//   const Reduction reduction = ReductionOf<MyParams>(setup);
//   return ForEach(reduction.tiles(), reduction.cost(), [=](int64_t i, const T* x, T* y) {
//     const Reduction::Tile tile = reduction.TileAt(i);
//     double totals[Reduction::kTileWidth];
//     reduction.Accumulate<Sum>(x, tile, totals, [](double element, int) { return element; });
//     ...
//
// Totals of floats are kept in float64, and each is added up in an order that the shape alone
// decides.
#ifndef OPREG_OPS_COMMON_REDUCTION_H_
#define OPREG_OPS_COMMON_REDUCTION_H_

#include <limits>
#include <optional>
#include <string_view>
#include <vector>

#include "opreg/op_def.h"
#include "ops/common/elementwise.h"
#include "ops/common/for_each.h"
#include "ops/common/strided.h"

namespace opreg::ops {

// The ways to fold numbers into one.
struct Sum {
  static constexpr double kIdentity = 0;
  template <typename T>
  OPREG_HD static T Of(T a, T b) {
    return a + b;
  }
};
struct Product {
  static constexpr double kIdentity = 1;
  template <typename T>
  OPREG_HD static T Of(T a, T b) {
    return a * b;
  }
};
struct Largest {
  static constexpr double kIdentity = -std::numeric_limits<double>::infinity();
  template <typename T>
  OPREG_HD static T Of(T a, T b) {
    return Maximum(a, b);
  }
};
struct Smallest {
  static constexpr double kIdentity = std::numeric_limits<double>::infinity();
  template <typename T>
  OPREG_HD static T Of(T a, T b) {
    return Minimum(a, b);
  }
};

// Reads a tensor in the order of its memory, whichever axes are reduced. The outputs are made in
// tiles: runs of neighbours if the last axis is kept, else one at a time. Trivially copyable.
class Reduction {
 public:
  static constexpr int kTileWidth = 128;
  struct Tile {
    int64_t input;   // Where its first element is.
    int64_t output;  // Where its first result goes.
    int width;
  };

  Reduction(const Shape& input, const std::vector<bool>& reduced);

  OPREG_HD int64_t count() const { return reduced_.rows() * reduced_.row_length(); }  // Per output.
  int64_t tiles() const { return kept_.rows() * tiles_per_row_; }
  int64_t cost() const { return (count() + 1) * width_; }

  OPREG_HD Tile TileAt(int64_t index) const {
    const int64_t row = index / tiles_per_row_;
    const int64_t first = index % tiles_per_row_ * width_;
    const int64_t left = kept_.row_length() - first;
    return {kept_.RowStart(0, row) + first * kept_.step(0), row * kept_.row_length() + first,
            left < width_ ? static_cast<int>(left) : width_};
  }

  // Where element k of those for one output is.
  int64_t Offset(int64_t output, int64_t k) const {
    return kept_.Offset(output) + reduced_.Offset(k);
  }

  // Sets totals[i] to the fold of term(element, i) over the elements of the tile's output i.
  template <typename Fold, typename T, typename Total, typename Term>
  OPREG_HD void Accumulate(const T* x, const Tile& tile, Total* totals, const Term& term) const {
    for (int i = 0; i < tile.width; ++i) totals[i] = static_cast<Total>(Fold::kIdentity);
    if (count() == 0) return;
    for (int64_t row = 0; row < reduced_.rows(); ++row) {
      const T* from = x + tile.input + reduced_.RowStart(0, row);
      if (reduced_.step(0) == 1 && tile.width == 1) {
        totals[0] = Fold::Of(totals[0], FoldRun<Fold, Total>(from, reduced_.row_length(), term));
        continue;
      }
      for (int64_t k = 0; k < reduced_.row_length(); ++k) {
        const T* run = from + k * reduced_.step(0);
        for (int i = 0; i < tile.width; ++i) totals[i] = Fold::Of(totals[i], term(run[i], i));
      }
    }
  }

 private:
  // Independent chains let the compiler use vectors without reordering anything.
  template <typename Fold, typename Total, typename T, typename Term>
  OPREG_HD static Total FoldRun(const T* x, int64_t length, const Term& term) {
    constexpr int kChains = 8;
    auto total = static_cast<Total>(Fold::kIdentity);
    int64_t k = 0;
    if (length >= kChains) {
      Total chains[kChains];
      for (Total& chain : chains) chain = total;
      for (; k + kChains <= length; k += kChains) {
        for (int i = 0; i < kChains; ++i) chains[i] = Fold::Of(chains[i], term(x[k + i], 0));
      }
      for (const Total chain : chains) total = Fold::Of(total, chain);
    }
    for (; k < length; ++k) total = Fold::Of(total, term(x[k], 0));
    return total;
  }

  RowOffsets kept_;
  RowOffsets reduced_;
  int width_;
  int64_t tiles_per_row_;
};

// A kernel whose output 0 is finish(fold of term(element)).
template <typename T, typename Fold, typename Term, typename Finish>
Kernel Reduce(const Reduction& reduction, const Term& term, const Finish& finish) {
  return ForEach(reduction.tiles(), reduction.cost(),
                 [=] OPREG_HD(int64_t index, const T* x, T* y) {
                   const Reduction::Tile tile = reduction.TileAt(index);
                   Accumulator<T> totals[Reduction::kTileWidth];
                   reduction.Accumulate<Fold>(
                       x, tile, totals, [&](Accumulator<T> value, int) { return term(value); });
                   for (int i = 0; i < tile.width; ++i)
                     y[tile.output + i] = static_cast<T>(finish(totals[i]));
                 });
}

// The base of a reduction's parameters.
struct ReducedAxes {
  void DeclareAxes(Fields& fields, std::string_view key = "axis");
  // Outside NumPy mode an empty list means all axes, even with `exclude`.
  void TakeEmptyAsAll() {
    if (axes && axes->empty()) axes.reset();
  }
  std::vector<bool> Mark(const Shape& input) const;
  Shape Reduce(const Shape& input) const;

  std::optional<Ints> axes;  // All if there is no list.
  bool keepdims = false;
  bool exclude = false;
};

template <typename Params>
Reduction ReductionOf(const NodeView& node) {
  return {node.in(0).shape, node.params<Params>().Mark(node.in(0).shape)};
}

// Gives an operator the shape and layout rules of a reduction, for all of its outputs. `key` is the
// parameter that lists the axes.
OpDef& AsReduction(OpDef& op, const ReducedAxes& (*axes_of)(const NodeAttrs&), const char* key);

template <typename Params>
OpDef DefineReduction(Transaction& tx, std::string_view name, std::string description,
                      const char* input = "data", const char* key = "axis",
                      SourceLocation where = SourceLocation::Here()) {
  OpDef op(tx, name, std::move(description), where);
  op.inputs({input}).params<Params>();
  return AsReduction(
      op, [](const NodeAttrs& attrs) -> const ReducedAxes& { return attrs.params<Params>(); }, key);
}

}  // namespace opreg::ops

#endif  // OPREG_OPS_COMMON_REDUCTION_H_
