// _contrib_hawkesll. Events of several marks, each of which raises the rate of its own mark by an
// amount that decays exponentially.
#include <algorithm>
#include <cmath>
#include <utility>

#include "base/elements.h"
#include "ops/common/reals.h"
#include "ops/common/rules.h"

namespace opreg::ops {
namespace {

enum HawkesInput { kBaseRates, kJumps, kDecays, kMemory, kLags, kMarks, kEventCounts, kEndTimes };

void InferHawkesShapes(ShapeInference& shapes) {
  RequireRank(shapes, kBaseRates, 2, 2);
  RequireRank(shapes, kLags, 2, 2);
  const Shape rates = shapes.in(kBaseRates);
  if (!rates.has_rank() || !shapes.in(kLags).has_rank()) return;
  for (const int input : {kJumps, kDecays}) shapes.set_in(input, {rates[1]});
  for (const int input : {kLags, kMarks}) shapes.set_in(input, {rates[0], shapes.in(kLags)[1]});
  for (const int input : {kEventCounts, kEndTimes}) shapes.set_in(input, {rates[0]});
  shapes.set_in(kMemory, rates);
  shapes.set_out(0, {rates[0]});
  shapes.set_out(1, rates);
}

void InferHawkesTypes(TypeInference& types) {
  LeadingFloats(types, kMarks);
  for (const int input : {kEventCounts, kEndTimes}) types.set_in(input, types.out());
}

template <typename T>
struct HawkesProcess {
  // `latest` has room for a time for each mark.
  void Score(const KernelCall& call, int64_t row, double* latest) const {
    const T* base_rates = call.in<T>(kBaseRates) + row * marks;
    const T* jumps = call.in<T>(kJumps);
    const T* decays = call.in<T>(kDecays);
    T* memory = call.out<T>(1) + row * marks;
    std::copy_n(call.in<T>(kMemory) + row * marks, marks, memory);
    std::fill_n(latest, marks, 0);

    double likelihood = 0;
    // Accounts for the time in which a mark did not occur.
    const auto advance = [&](int64_t mark, double time) {
      const double quiet = time - std::exchange(latest[mark], time);
      const double left = memory[mark] * std::exp(-decays[mark] * quiet);
      likelihood -= base_rates[mark] * quiet + jumps[mark] * (memory[mark] - left);
      memory[mark] = left;
    };
    const T events = call.in<T>(kEventCounts)[row];
    Require(events <= steps, "valid_length is ", events, ", but there are ", steps, " steps");
    double time = 0;
    for (int64_t step = 0; step < events; ++step) {
      const auto mark = LoadElement<int64_t>(call.in(kMarks), mark_type, row * steps + step);
      Require(mark >= 0 && mark < marks, "a mark is ", mark, ", but there are ", marks);
      time += call.in<T>(kLags)[row * steps + step];
      advance(mark, time);
      likelihood += std::log(base_rates[mark] + jumps[mark] * decays[mark] * memory[mark]);
      memory[mark] += 1;
    }
    for (int64_t mark = 0; mark < marks; ++mark) advance(mark, call.in<T>(kEndTimes)[row]);
    call.out<T>()[row] = likelihood;
  }

  int64_t marks;
  int64_t steps;
  DType mark_type;
};

template <typename T>
Kernel BuildHawkes(KernelSetup& setup) {
  const HawkesProcess<T> process{setup.out(1).shape[1], setup.in(kLags).shape[1],
                                 setup.in(kMarks).dtype};
  setup.ReserveLaneScratch(process.marks * sizeof(double));
  return [process, rows = setup.out().shape[0]](const KernelCall& call) {
    const auto score = [&](int64_t begin, int64_t end, std::byte* scratch) {
      for (; begin < end; ++begin) process.Score(call, begin, reinterpret_cast<double*>(scratch));
    };
    call.ParallelFor(rows, 60 * (process.steps + process.marks), score);
  };
}

}  // namespace

void RegisterHawkes(Transaction& tx) {
  OpDef(tx, "_contrib_hawkesll",
        "The log-likelihood of sequences of marked events under a Hawkes process, and the state of "
        "each mark at max_time.")
      .inputs({"lda", "alpha", "beta", "state", "lags", "marks", "valid_length", "max_time"})
      .outputs({"output", "out_state"})
      .shapes(InferHawkesShapes)
      .types(InferHawkesTypes)
      .kernel(ByRealType(BuildHawkes<float>, BuildHawkes<double>), HasRealData);
}

}  // namespace opreg::ops
