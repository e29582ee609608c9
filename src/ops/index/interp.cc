// NumPy's interp.
#include <algorithm>
#include <cmath>
#include <span>

#include "ops/common/rules.h"

namespace opreg::ops {
namespace {

struct InterpParams {
  void Declare(Fields& fields) {
    fields.Optional("left", before, "The result before the first point. By default its value.");
    fields.Optional("right", after, "The result after the last point. By default its value.");
    fields.Optional("period", period,
                    "If given, x and the points repeat, and may be in any order.");
    fields.Optional("x_scalar", scalar, "x, if it is no input.");
    fields.Optional("x_is_scalar", is_scalar, "Whether it is none.");
  }
  void Check() const { Require(period != 0, "the period must not be 0"); }
  int64_t num_inputs() const { return is_scalar ? 2 : 3; }

  double Wrapped(double x) const {
    if (!period) return x;
    const double rest = std::fmod(x, *period);
    return rest < 0 ? rest + std::abs(*period) : rest;
  }

  std::optional<double> before;
  std::optional<double> after;
  std::optional<double> period;
  double scalar = 0;
  bool is_scalar = false;
};

Shape InterpShape(const ShapeInference& shapes) {
  RequireRank(shapes, 0, 1, 1);
  Require(shapes.in(0) == shapes.in(1) && shapes.in(0)[0] > 0,
          "xp and fp must have one shape, and some points, but have ", shapes.in(0), " and ",
          shapes.in(1));
  return shapes.num_inputs() > 2 ? shapes.in(2) : OrOneElement(shapes, {});
}

struct Knot {
  double x;
  double y;
};

double Interpolate(const InterpParams& p, std::span<const Knot> knots, double x) {
  if (std::isnan(x)) return x;
  if (x < knots.front().x) return p.before.value_or(knots.front().y);
  if (x > knots.back().x) return p.after.value_or(knots.back().y);
  const auto next = std::upper_bound(knots.begin() + 1, knots.end(), x,
                                     [](double at, const Knot& knot) { return at < knot.x; });
  const Knot& last = next[-1];
  if (next == knots.end() || x == last.x) return last.y;
  return std::lerp(last.y, next->y, (x - last.x) / (next->x - last.x));
}

// `storage` has room for two more than there are, which continue a periodic function at both ends.
std::span<const Knot> GatherKnots(const InterpParams& p, const KernelCall& call, int64_t count,
                                  Knot* storage) {
  const std::span knots(storage + 1, count);
  for (int64_t i = 0; i < count; ++i) {
    knots[i] = {p.Wrapped(call.in<double>(0)[i]), call.in<double>(1)[i]};
  }
  if (!p.period) return knots;
  for (const Knot& knot : knots) Require(!std::isnan(knot.x), "with a period, xp must be finite");
  std::sort(knots.begin(), knots.end(), [](const Knot& a, const Knot& b) { return a.x < b.x; });
  storage[0] = {knots.back().x - std::abs(*p.period), knots.back().y};
  storage[count + 1] = {knots.front().x + std::abs(*p.period), knots.front().y};
  return {storage, knots.size() + 2};
}

Kernel BuildInterp(KernelSetup& setup) {
  const int64_t points = setup.in(0).shape[0];
  return [=, p = setup.params<InterpParams>(), count = setup.out().shape.size(),
          area = setup.ReserveScratch((points + 2) * sizeof(Knot))](const KernelCall& call) {
    const std::span<const Knot> knots = GatherKnots(p, call, points, call.get<Knot>(area));
    const double* x = p.is_scalar ? &p.scalar : call.in<double>(2);
    call.ParallelFor(count, 30, [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) {
        call.out<double>()[i] = Interpolate(p, knots, p.Wrapped(x[i]));
      }
    });
  };
}

}  // namespace

void RegisterInterp(Transaction& tx) {
  OpDef(tx, "_npi_interp", "At each x, the line through the points (xp, fp), where xp ascends.")
      .inputs({"xp", "fp", "x"}, CountOf(&InterpParams::num_inputs))
      .params<InterpParams>()
      .output_shape(InterpShape)
      .types(OutputIs<DType::kFloat64>)
      .kernel(BuildInterp, [](const NodeView& node) { return node.is_all(DType::kFloat64); });
}

}  // namespace opreg::ops
