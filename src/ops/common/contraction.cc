#include "ops/common/contraction.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <map>
#include <numeric>

#include "base/integers.h"
#include "opreg/primitive.h"
#include "ops/common/for_each.h"
#include "ops/common/rules.h"
#include "ops/common/wrapping_int.h"

namespace opreg::ops {
namespace {

using Extents = std::map<int64_t, int64_t>;  // By label.

// What the inputs tell about the extent of each label. Throws Error if they disagree.
Extents ExtentsOf(const NodeView& node, const Contraction& contraction) {
  Extents extents;
  std::map<int64_t, std::pair<int, int>> origins;  // The input and axis that gave an extent.
  for (const auto& [input, labels] : contraction.operands) {
    const Shape& shape = node.in(input).shape;
    for (int axis = 0; axis < shape.rank(); ++axis) {
      const int64_t label = labels[axis];
      const int64_t open = label < 0 ? 1 : kUnknownExtent;
      int64_t& extent = extents.try_emplace(label, open).first->second;
      if (shape[axis] == open || shape[axis] == extent) continue;
      if (extent == open || extent == kUnknownExtent) {
        extent = shape[axis];
        origins[label] = {input, axis};
      } else if (shape[axis] != kUnknownExtent) {
        const auto [other, other_axis] = origins.at(label);
        Fail("axis ", other_axis, " of ", node.in(other).shape, " and axis ", axis, " of ", shape,
             " must have the same extent");
      }
    }
  }
  return extents;
}

Shape ShapeOf(const Labels& labels, const Extents& extents) {
  Shape shape;
  for (const int64_t label : labels) shape.Append(extents.at(label));
  return shape;
}

bool Contains(const Labels& labels, int64_t label) {
  return std::find(labels.begin(), labels.end(), label) != labels.end();
}

Labels Joined(Labels first, const Labels& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

// Those of `labels` that are in `others`, or with `inside` false those that are not.
Labels Filtered(Labels labels, const Labels& others, bool inside = true) {
  std::erase_if(labels, [&](int64_t label) { return Contains(others, label) != inside; });
  return labels;
}

// Where a tensor is during a call.
struct Place {
  template <typename T>
  const T* Read(const KernelCall& call) const {
    return input ? call.in<T>(*input) : Write<T>(call);
  }
  template <typename T>
  T* Write(const KernelCall& call) const {
    return scratch ? call.get<T>(*scratch) : call.out<T>();
  }

  // With neither, it is the output.
  std::optional<int> input = std::nullopt;
  std::optional<Scratch> scratch = std::nullopt;
};

// An operand or a partial result. Its labels are distinct, and axes of extent 1 are left out.
struct Term {
  // A label that repeats reads a diagonal.
  Term(const Place& where, const Labels& axes, const Shape& shape) : place(where) {
    const Strides dense = DenseStrides(shape);
    for (int axis = 0; axis < shape.rank(); ++axis) {
      if (shape[axis] == 1) continue;
      if (!Contains(labels, axes[axis])) labels.push_back(axes[axis]);
      strides[axes[axis]] += dense[axis];
    }
  }

  Strides StridesOf(const Labels& axes) const { return ShapeOf(axes, strides); }

  Place place;
  Labels labels;
  Extents strides;
};

// The stride of some axes taken as one, if they can be.
std::optional<int64_t> MergedStride(const Term& term, const Labels& labels,
                                    const Extents& extents) {
  const RowOffsets offsets(ShapeOf(labels, extents), term.StridesOf(labels));
  return offsets.rows() == 1 ? std::optional(offsets.step(0)) : std::nullopt;
}

// A contraction that is one product of its operands as they lie.
std::optional<MatmulDesc> AsOneProduct(const NodeView& node, const Contraction& contraction) {
  if (contraction.operands.size() != 2) return std::nullopt;
  const Extents extents = ExtentsOf(node, contraction);
  const Contraction::Operand& left = contraction.operands[0];
  const Contraction::Operand& right = contraction.operands[1];
  const Term a({}, left.labels, node.in(left.input).shape);
  const Term b({}, right.labels, node.in(right.input).shape);
  const Term c({}, contraction.output, ShapeOf(contraction.output, extents));
  const Labels shared = Filtered(a.labels, b.labels);
  const Labels batch = Filtered(shared, c.labels);
  const Labels depth = Filtered(shared, c.labels, false);
  const Labels rows = Filtered(a.labels, shared, false);
  const Labels columns = Filtered(b.labels, shared, false);
  if (Joined(Joined(batch, rows), columns) != c.labels) return std::nullopt;

  bool fits = true;
  const auto matrices = [&](const Term& term, const Labels& down, const Labels& along) {
    const std::optional<int64_t> row_stride = MergedStride(term, down, extents);
    const std::optional<int64_t> column_stride = MergedStride(term, along, extents);
    fits = fits && row_stride && column_stride;
    return MatrixLayout{row_stride.value_or(1), column_stride.value_or(1), term.StridesOf(batch)};
  };
  const auto size = [&](const Labels& labels) { return ShapeOf(labels, extents).size(); };
  const MatmulDesc desc{{size(rows), size(depth), size(columns), matrices(a, rows, depth),
                         matrices(b, depth, columns), matrices(c, rows, columns),
                         ShapeOf(batch, extents), contraction.alpha},
                        left.input,
                        right.input};
  return fits ? std::optional(desc) : std::nullopt;
}

template <typename T>
class Planner {
 public:
  Planner(KernelSetup& setup, const Contraction& contraction, const Multiplier<T>& multiplier)
      : setup_(setup), multiplier_(multiplier), extents_(ExtentsOf(setup, contraction)) {
    for (const auto& [input, labels] : contraction.operands) {
      terms_.emplace_back(Place{input}, labels, setup.in(input).shape);
    }
    output_ = Term({}, contraction.output, ShapeOf(contraction.output, extents_)).labels;
    while (terms_.size() > 1) ContractBestPair(terms_.size() == 2 ? contraction.alpha : 1);
    const Place& result = terms_[0].place;
    if (result.input || result.scratch) Arrange(terms_[0], output_, Place{});
  }

  Kernel Finish() && {
    return [steps = std::move(steps_)](const KernelCall& call) {
      for (const Kernel& step : steps) step(call);
    };
  }

 private:
  int64_t SizeOf(const Labels& labels) const {
    int64_t size = 1;
    for (const int64_t label : labels) size = CheckedProduct({size, extents_.at(label)});
    return size;
  }

  Place Reserve(const Labels& labels) {
    return {.scratch = setup_.ReserveScratch(CheckedProduct({SizeOf(labels), sizeof(T)}))};
  }

  // The labels that are still needed once two terms are contracted.
  Labels NeededAfter(size_t first, size_t second) const {
    Labels needed = output_;
    for (size_t i = 0; i < terms_.size(); ++i) {
      if (i != first && i != second) needed = Joined(std::move(needed), terms_[i].labels);
    }
    return needed;
  }

  // Lays a term out densely in the given order, and sums over its other labels.
  Term Arrange(const Term& term, const Labels& order, const Place& target) {
    const Shape shape = ShapeOf(order, extents_);
    const Labels summed = Filtered(term.labels, order, false);
    const RowOffsets offsets(shape, term.StridesOf(order));
    const RowOffsets sum(ShapeOf(summed, extents_), term.StridesOf(summed));
    const Kernel kernel =
        summed.empty()
            ? StridedCopy(setup_.out().dtype, shape, term.StridesOf(order))
            : ForEach(shape.size(), SizeOf(summed), [=] OPREG_HD(int64_t i, const T* x, T* y) {
                x += offsets.Offset(i);
                Accumulator<T> total = 0;
                for (int64_t row = 0; row < sum.rows(); ++row) {
                  const T* line = x + sum.RowStart(0, row);
                  for (int64_t k = 0; k < sum.row_length(); ++k) total += line[k * sum.step(0)];
                }
                y[i] = static_cast<T>(total);
              });
    steps_.emplace_back([=, source = term.place](const KernelCall& call) {
      RunOn(kernel, call, source.Read<T>(call), target.Write<T>(call));
    });
    return {target, order, shape};
  }

  // Sees a term as a batch of matrices. Replaces it with a copy if it is not one as it lies.
  MatrixLayout AsMatrices(Term& term, const Labels& batch, const Labels& rows,
                          const Labels& columns) {
    const Labels order = Joined(Joined(batch, rows), columns);
    if (order.size() < term.labels.size() || !MergedStride(term, rows, extents_) ||
        !MergedStride(term, columns, extents_)) {
      term = Arrange(term, order, Reserve(order));
    }
    return {MergedStride(term, rows, extents_).value_or(1),
            MergedStride(term, columns, extents_).value_or(1), term.StridesOf(batch)};
  }

  Term Contract(Term a, Term b, const Labels& needed, double alpha) {
    // A matrix times a vector is better done as a vector times a matrix, which fills the panels.
    if (Filtered(Filtered(b.labels, needed), a.labels, false).empty()) std::swap(a, b);
    const Labels shared = Filtered(a.labels, b.labels);
    const Labels batch = Filtered(shared, needed);
    const Labels depth = Filtered(shared, needed, false);
    const Labels rows = Filtered(Filtered(a.labels, needed), shared, false);
    const Labels columns = Filtered(Filtered(b.labels, needed), shared, false);
    const Labels order = Joined(Joined(batch, rows), columns);
    const bool is_output = terms_.empty() && order == output_;
    Term c(is_output ? Place{} : Reserve(order), order, ShapeOf(order, extents_));
    MatrixProduct product = {.rows = SizeOf(rows),
                             .depth = SizeOf(depth),
                             .columns = SizeOf(columns),
                             .a = AsMatrices(a, batch, rows, depth),
                             .b = AsMatrices(b, batch, depth, columns),
                             .c = AsMatrices(c, batch, rows, columns),
                             .batch = ShapeOf(batch, extents_),
                             .alpha = alpha};
    if (b.place.input && setup_.in(*b.place.input).constant) product.packed_input = b.place.input;
    steps_.emplace_back([step = ProductStep<T>(setup_, product, multiplier_), a = a.place,
                         b = b.place, c = c.place](const KernelCall& call) {
      step.Run(call, a.Read<T>(call), b.Read<T>(call), c.Write<T>(call));
    });
    return c;
  }

  void ContractBestPair(double alpha) {
    size_t first = 0;
    size_t second = 1;
    double smallest = std::numeric_limits<double>::infinity();
    for (size_t j = 1; j < terms_.size(); ++j) {
      for (size_t i = 0; i < j; ++i) {
        const Labels& left = terms_[i].labels;
        const Labels both = Joined(left, Filtered(terms_[j].labels, left, false));
        double size = 1;
        for (const int64_t label : Filtered(both, NeededAfter(i, j))) {
          size *= static_cast<double>(extents_.at(label));
        }
        if (size < smallest) std::tie(smallest, first, second) = std::tuple(size, i, j);
      }
    }
    const Labels needed = NeededAfter(first, second);
    Term a = std::move(terms_[first]);
    Term b = std::move(terms_[second]);
    terms_.erase(terms_.begin() + second);
    terms_.erase(terms_.begin() + first);
    terms_.push_back(Contract(std::move(a), std::move(b), needed, alpha));
  }

  KernelSetup& setup_;
  const Multiplier<T> multiplier_;
  const Extents extents_;
  Labels output_;
  std::vector<Term> terms_;  // What is left to contract.
  std::vector<Kernel> steps_;
};

}  // namespace

Labels LabelRange(int64_t first, int64_t count) {
  Labels labels(count);
  std::iota(labels.begin(), labels.end(), first);
  return labels;
}

void InferContraction(ShapeInference& shapes, FContraction describe) {
  for (int i = 0; i < shapes.num_inputs(); ++i) {
    if (!shapes.node().in(i).shape.has_rank()) return;
  }
  const Contraction contraction = describe(shapes.node());
  Extents extents = ExtentsOf(shapes.node(), contraction);
  shapes.set_out(0, OrOneElement(shapes, ShapeOf(contraction.output, extents)));
  for (size_t axis = 0; axis < contraction.output.size(); ++axis) {
    extents[contraction.output[axis]] = shapes.out()[axis];
  }
  for (auto& [label, extent] : extents) {
    if (label < 0) extent = kUnknownExtent;
  }
  for (const auto& [input, labels] : contraction.operands) {
    shapes.set_in(input, ShapeOf(labels, extents));
  }
}

template <typename T>
Kernel BuildContraction(KernelSetup& setup, const Contraction& contraction,
                        const Multiplier<T>& multiplier) {
  for (const Contraction::Operand& operand : contraction.operands) {
    if (setup.in(operand.input).shape.size() > 0) continue;
    return [bytes = setup.out().bytes()](const KernelCall& call) {
      std::memset(call.out(), 0, bytes);  // A sum of nothing.
    };
  }
  return Planner<T>(setup, contraction, multiplier).Finish();
}

template Kernel BuildContraction(KernelSetup&, const Contraction&, const Multiplier<float>&);
template Kernel BuildContraction(KernelSetup&, const Contraction&, const Multiplier<double>&);

double FlopsOfContraction(const NodeView& node, const Contraction& contraction) {
  auto flops = static_cast<double>(contraction.operands.size());
  for (const auto& [label, extent] : ExtentsOf(node, contraction))
    flops *= static_cast<double>(extent);
  return flops;
}

OpDef DefineContraction(Transaction& tx, std::string_view name, std::string description,
                        FContraction describe, SourceLocation where) {
  const auto builder = [=](const auto& multiplier) {
    return [=](KernelSetup& setup) { return BuildContraction(setup, describe(setup), multiplier); };
  };
  return OpDef(tx, name, std::move(description), where)
      .shapes([=](ShapeInference& shapes) { InferContraction(shapes, describe); })
      .set(kFlops, [=](const NodeView& node) { return FlopsOfContraction(node, describe(node)); })
      .primitive([=](const NodeView& node) {
        const Contraction contraction = describe(node);
        return ContractionDesc{contraction, AsOneProduct(node, contraction)};
      })
      .real_kernel(builder(PortableMultiplier<float>()), builder(PortableMultiplier<double>()))
      .integer_kernel(builder(PortableMultiplier<WrappingInt>()), [=](const NodeView& node) {
        const double alpha = describe(node).alpha;
        return alpha == std::trunc(alpha);
      });
}

}  // namespace opreg::ops
