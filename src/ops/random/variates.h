// Draws from the standard distributions, of which the samplers make all others.
#ifndef OPREG_OPS_RANDOM_VARIATES_H_
#define OPREG_OPS_RANDOM_VARIATES_H_

#include <cmath>
#include <cstdint>

#include "base/random.h"

namespace opreg::ops {

// The draws for one element of an output. It may take any number of them without changing what the
// others get. No parameter makes a draw take long, and NaN gives NaN. Thread-compatible.
class Variates {
 public:
  Variates(const RandomStream& stream, int64_t element) : stream_(stream.Substream(element)) {}

  // In [0, count), for a count above 0.
  uint64_t Below(uint64_t count) {
    const uint64_t surplus = -count % count;  // These would favour the low numbers.
    for (;;) {
      if (const uint64_t bits = Bits(); bits >= surplus) return bits % count;
    }
  }

  // In (0, 1), so that it has a logarithm.
  double Uniform() { return (static_cast<double>(Bits() >> 12) + 0.5) * 0x1p-52; }

  double Exponential() { return -std::log(Uniform()); }

  // Marsaglia's polar method.
  double Normal() {
    for (;;) {
      const double x = 2 * Uniform() - 1;
      const double y = 2 * Uniform() - 1;
      const double square = x * x + y * y;
      if (square < 1) return x * std::sqrt(-2 * std::log(square) / square);
    }
  }

  // Marsaglia and Tsang, "A simple method for generating gamma variables" (2000).
  double Gamma(double shape) {
    if (!(shape >= 0)) return NAN;
    if (shape == 0) return 0;
    if (shape < 1) {
      const double share = std::pow(Uniform(), 1 / shape);
      return share * Gamma(shape + 1);
    }
    const double d = shape - 1.0 / 3;
    const double c = 1 / (3 * std::sqrt(d));
    for (;;) {
      const double x = Normal();
      const double root = 1 + c * x;
      if (root <= 0) continue;
      const double v = root * root * root;
      const double u = Uniform();
      if (u < 1 - 0.0331 * x * x * x * x || std::log(u) < x * x / 2 + d * (1 - v + std::log(v))) {
        return d * v;
      }
    }
  }

  // How many of `trials` uniform draws lie below `chance`. Drawing their median, which has a beta
  // distribution, settles half of them at once (Knuth, Seminumerical Algorithms, 3.4.1).
  double Binomial(double trials, double chance) {
    if (!std::isfinite(trials) || std::isnan(chance)) return trials * chance;
    double count = 0;
    trials = std::floor(trials);
    while (trials > kFewEvents) {
      const double rank = std::floor(trials / 2) + 1;
      const double below = Gamma(rank);
      const double median = 1 / (1 + Gamma(trials + 1 - rank) / below);
      if (median >= chance) {
        trials = rank - 1;
        chance /= median;
      } else {
        count += rank;
        trials -= rank;
        chance = (chance - median) / (1 - median);
      }
    }
    for (; trials > 0; --trials) count += Uniform() < chance ? 1 : 0;
    return count;
  }

  // How many events, which come at a rate of 1, fall into `time`. Drawing the time of a late one,
  // which has a gamma distribution, settles all before it (Knuth, as above).
  double Poisson(double time) {
    if (!std::isfinite(time)) return time < 0 ? 0 : time;
    double count = 0;
    while (time > kFewEvents) {
      const double events = std::floor(time * 0.875);
      const double taken = Gamma(events);
      if (taken >= time) return count + Binomial(events - 1, time / taken);
      count += events;
      time -= taken;
    }
    const double limit = std::exp(-time);
    double product = Uniform();
    for (; product > limit; ++count) product *= Uniform();
    return count;
  }

 private:
  static constexpr double kFewEvents = 32;  // Up to here, it is faster to draw each.

  uint64_t Bits() { return stream_.Bits(taken_++); }

  RandomStream stream_;
  int64_t taken_ = 0;
};

}  // namespace opreg::ops

#endif  // OPREG_OPS_RANDOM_VARIATES_H_
