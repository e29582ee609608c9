// The kernel of all dense factorisations. Like LAPACK, it computes in the dtype of the matrices.
#include "ops/linalg/factorizations.h"

#include <cmath>
#include <numeric>

#include "backends/cpu/algebra/eigensystem.h"
#include "backends/cpu/algebra/reflectors.h"
#include "backends/cpu/algebra/triangular.h"
#include "backends/cpu/kernels/kernels.h"
#include "backends/cpu/kernels/multiplier.h"
#include "backends/cpu/kernels/reals.h"
#include "base/integers.h"
#include "ops/common/dense_algebra.h"

namespace opreg::cpu {
namespace {

using ops::FactorizationDesc;

// Smaller matrices gain nothing from blocks, and keep the digits of the portable kernel's float64.
bool IsWorthBlocks(const NodeView& node, const FactorizationDesc& /*desc*/) {
  constexpr int64_t kMostTinyElements = 64;
  const int batch_rank = node.in(0).shape.rank() - 2;
  const Shape& last = node.in(node.num_inputs() - 1).shape;
  return std::max(node.in(0).shape.size(batch_rank, batch_rank + 2),
                  last.size(batch_rank, last.rank())) > kMostTinyElements;
}

template <typename T>
class Factorization {
 public:
  Factorization(KernelSetup& setup, const FactorizationDesc& desc) : desc_(desc) {
    const Shape& a = setup.in(0).shape;
    batch_ = a.size(0, a.rank() - 2);
    order_ = a[a.rank() - 2];
    width_ = a.back();
    other_ = setup.num_inputs() > 1 ? setup.in(1).shape.size() / batch_ / order_ : 0;
    // Threads share out the matrices, or else the products of the only one.
    if (batch_ > 1) {
      setup.ReserveLaneScratch(WorkspaceBytes());
    } else {
      memory_ = setup.ReserveScratch(WorkspaceBytes());
    }
  }

  void operator()(const KernelCall& call) const {
    if (batch_ == 1)
      return Compute({call, multiplier_, *simd_, call.get<std::byte>(memory_)}, call, 0);
    KernelCall alone = call;
    alone.lanes.count = 1;
    const double cost = 1.0 * order_ * order_ * (width_ + other_) / 4;
    call.ParallelFor(batch_, static_cast<int64_t>(std::min(cost, 1e9)),
                     [&](int64_t begin, int64_t end, std::byte* scratch) {
                       for (int64_t i = begin; i < end; ++i)
                         Compute({alone, multiplier_, *simd_, scratch}, call, i);
                     });
  }

 private:
  using Work = Workspace<T>;
  using View = MatrixView<T>;
  using ConstView = MatrixView<const T>;

  bool is_eigen() const {
    return desc_.routine == FactorizationDesc::kSyevd || desc_.routine == FactorizationDesc::kEigh;
  }

  int64_t WorkspaceBytes() const {
    constexpr int64_t kMostVectors = 16;
    constexpr int64_t kMostNarrowMatrices = 6;
    const int64_t narrow = std::max(Work::BytesOfMatrix(kReflectorBlock, width_),
                                    Work::BytesOfMatrix(width_, kReflectorBlock));
    const bool inverts =
        desc_.routine == FactorizationDesc::kInverse || desc_.routine == FactorizationDesc::kPotri;
    return CheckedProduct({is_eigen() ? 4
                           : inverts  ? 2
                                      : 1,
                           Work::BytesOfMatrix(order_, width_)}) +
           Work::BytesOfMatrix(order_, std::min(other_, kStripColumns)) +
           kMostNarrowMatrices * narrow +
           kMostVectors * RoundUp(width_ * int64_t{sizeof(double)}, kAlignment) +
           Work::BytesOfProduct(std::max(width_, other_));
  }

  // Matrix `index` of a batch.
  template <typename Element>
  static MatrixView<Element> Of(Element* batch, int64_t index, int64_t rows, int64_t columns) {
    return {batch + index * rows * columns, rows, columns, columns};
  }

  void Compute(Work work, const KernelCall& call, int64_t index) const {
    const ConstView a = Of(call.in<T>(0), index, order_, width_);
    const auto square = [&](size_t output) {
      return Of(call.out<T>(output), index, order_, order_);
    };
    switch (desc_.routine) {
      case FactorizationDesc::kPotrf:
        return Potrf(work, a, square(0));
      case FactorizationDesc::kPotri:
        return Potri(work, a, square(0));
      case FactorizationDesc::kTrmm:
      case FactorizationDesc::kTrsm: {
        const int64_t rows = desc_.rightside ? other_ : order_;
        const int64_t columns = desc_.rightside ? order_ : other_;
        return ApplyTriangle(work, a, Of(call.in<T>(1), index, rows, columns),
                             Of(call.out<T>(), index, rows, columns));
      }
      case FactorizationDesc::kInverse:
        return Invert(work, a, square(0));
      case FactorizationDesc::kSolve:
        return Solve(work, a, Of(call.in<T>(1), index, order_, other_),
                     Of(call.out<T>(), index, order_, other_));
      case FactorizationDesc::kDet:
        return Determinant(work, a, call.out<T>() + index, nullptr);
      case FactorizationDesc::kSlogdet:
        return Determinant(work, a, call.out<T>() + index, call.out<T>(1) + index);
      case FactorizationDesc::kGelqf: {
        const View copy = work.TakeCopy(a);
        return FactorLq(work, copy, Of(call.out<T>(), index, order_, width_), square(1));
      }
      case FactorizationDesc::kSyevd:
      case FactorizationDesc::kEigh: {
        const bool as_rows = desc_.routine == FactorizationDesc::kSyevd;
        const bool wants_vectors = call.outputs.size() > 1;
        const View copy = work.TakeCopy(a, desc_.lower);
        DecomposeSymmetric(work, copy, call.out<T>(as_rows ? 1 : 0) + index * order_,
                           wants_vectors);
        if (wants_vectors) work.Copy(copy, square(as_rows ? 0 : 1), !as_rows);
      }
    }
  }

  void Potrf(Work work, ConstView a, View y) const {
    const View both = work.TakeCopy(a, desc_.lower);
    FactorCholesky(work, both);
    for (int64_t i = 0; i < order_; ++i) {
      const int64_t first = desc_.lower ? 0 : i;
      std::fill_n(y[i], first, T{0});
      std::fill(std::copy_n(both[i] + first, desc_.lower ? i + 1 : order_ - i, y[i] + first),
                y[i] + order_, T{0});
    }
  }

  static void RequireRegular(ConstView triangle) {
    for (int64_t i = 0; i < triangle.rows; ++i) Require(triangle[i][i] != 0, ops::kSingular);
  }

  // Only the lower triangle of the result is solved for. The upper one is its mirror image.
  void Potri(Work work, ConstView a, View y) const {
    constexpr int64_t kWidth = 4 * kMostUnblocked;
    RequireRegular(a);
    const ConstView transposed = work.TakeCopy(a, true);
    const Triangle<T> upper = {desc_.lower ? transposed : a, false};
    const View inverse = work.TakeMatrix(order_, order_);
    InvertTriangle<T>(work, {desc_.lower ? a : transposed, true}, inverse);
    for (int64_t j = 0; j < order_; j += kWidth) {
      SolveTriangle(work, upper.Part(j, order_ - j),
                    inverse.From(j).Columns(0, std::min(kWidth, order_ - j)));
    }
    work.Copy(inverse, y, true);
    for (int64_t i = 0; i < order_; ++i) std::copy_n(inverse[i], i, y[i]);
  }

  // What is on the right of b is, transposed, on the left of b's transpose.
  void ApplyTriangle(Work work, ConstView a, ConstView b, View y) const {
    const bool transposes = desc_.transpose != desc_.rightside;
    const Triangle<T> t = {transposes ? ConstView(work.TakeCopy(a, true)) : a,
                           desc_.lower != transposes};
    const View room = work.TakeMatrix(order_, std::min(other_, kStripColumns));
    for (int64_t j = 0; j < other_; j += kStripColumns) {
      const View strip = room.Columns(0, std::min(kStripColumns, other_ - j));
      const auto part = [&](auto m) {
        return desc_.rightside ? m.Rows(j, strip.columns) : m.Columns(j, strip.columns);
      };
      work.Copy(part(b), strip, desc_.rightside);
      for (int64_t i = 0; i < order_ && desc_.alpha != 1; ++i) {
        simd_->activate(strip[i], static_cast<T>(desc_.alpha), 0, {}, strip[i], strip.columns);
      }
      desc_.routine == FactorizationDesc::kTrmm ? MultiplyTriangle(work, t, strip)
                                                : SolveTriangle(work, t, strip);
      work.Copy(strip, part(y), desc_.rightside);
    }
  }

  struct Lu {
    View factors;
    int64_t* pivots;
  };

  static Lu TakeLu(Work& work, ConstView a) {
    const Lu lu = {work.TakeCopy(a), work.template Take<int64_t>(a.rows)};
    FactorLu(work, lu.factors, lu.pivots);
    return lu;
  }

  // The inverse of U times that of L, with the exchanges undone among its columns.
  void Invert(Work work, ConstView a, View y) const {
    const Lu lu = TakeLu(work, a);
    RequireRegular(lu.factors);
    const View inverse = work.TakeMatrix(order_, order_);
    InvertTriangle<T>(work, {lu.factors, true, true}, inverse);
    SolveTriangle<T>(work, {lu.factors, false}, inverse);
    auto* const sources = work.template Take<int64_t>(order_);
    std::iota(sources, sources + order_, 0);
    for (int64_t j = order_ - 1; j >= 0; --j) std::swap(sources[j], sources[lu.pivots[j]]);
    for (int64_t i = 0; i < order_; ++i) {
      for (int64_t j = 0; j < order_; ++j) y[i][j] = inverse[i][sources[j]];
    }
  }

  void Solve(Work work, ConstView a, ConstView b, View x) const {
    const Lu lu = TakeLu(work, a);
    RequireRegular(lu.factors);
    work.Copy(b, x);
    for (int64_t i = 0; i < order_; ++i) {
      if (lu.pivots[i] != i) std::swap_ranges(x[i], x[i] + other_, x[lu.pivots[i]]);
    }
    SolveTriangle<T>(work, {lu.factors, true, true}, x);
    SolveTriangle<T>(work, {lu.factors, false}, x);
  }

  // With a logarithm, `result` gets only the sign.
  void Determinant(Work work, ConstView a, T* result, T* logarithm) const {
    const Lu lu = TakeLu(work, a);
    double product = 1;
    double sum = 0;
    for (int64_t i = 0; i < order_; ++i) {
      const double x = lu.pivots[i] == i ? lu.factors[i][i] : -lu.factors[i][i];
      product *= logarithm == nullptr ? x : x == 0 ? 0 : x < 0 ? -1 : 1;
      if (logarithm != nullptr) sum += std::log(std::abs(x));
    }
    *result = static_cast<T>(product);
    if (logarithm != nullptr) *logarithm = static_cast<T>(sum);
  }

  FactorizationDesc desc_;
  ops::Multiplier<T> multiplier_ = TunedMultiplier<T>();
  const LineRoutines<T>* simd_ = &ChooseLineRoutines<T>();
  int64_t batch_;
  int64_t order_;  // The rows of A,
  int64_t width_;  // and its columns.
  int64_t other_;  // The extent of B that A does not share.
  Scratch memory_;
};

}  // namespace

void AddFactorizationKernels(Transaction& tx) {
  AddPrimitiveKernel<FactorizationDesc>(tx, {.name = "blocked",
                                             .types = kAllReals,
                                             .build = ByRealType<Factorization, FactorizationDesc>,
                                             .accepts = IsWorthBlocks});
}

}  // namespace opreg::cpu
