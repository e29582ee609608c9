// Graves and others, "Connectionist temporal classification", 2006.
#include <algorithm>
#include <cmath>
#include <limits>

#include "base/elements.h"
#include "base/integers.h"
#include "opreg/op_traits.h"
#include "opreg/rewriter.h"
#include "ops/common/reals.h"
#include "ops/common/rules.h"

namespace opreg::ops {
namespace {

constexpr double kImpossible = -std::numeric_limits<double>::infinity();

struct CtcParams {
  enum Blank { kFirst, kLast };
  void Declare(Fields& fields) {
    fields.Optional("use_data_lengths", use_data_lengths, "Take the step counts from an input.");
    fields.Optional("use_label_lengths", use_label_lengths,
                    "Take the label counts from an input, and not from where the padding starts.");
    fields.Optional("blank_label", blank, {"first", "last"},
                    "Which class is the blank. Labels are padded with 0 if it is the first, and "
                    "with -1 if it is the last.");
  }
  bool use_data_lengths = false;
  bool use_label_lengths = false;
  Blank blank = kFirst;
  bool skips_gradient = false;  // Lowering sets it if nobody reads that.
};

Names CtcInputs(const NodeAttrs& attrs) {
  Names names = {"data", "label"};
  if (attrs.params<CtcParams>().use_data_lengths) names.emplace_back("data_lengths");
  if (attrs.params<CtcParams>().use_label_lengths) names.emplace_back("label_lengths");
  return names;
}

void InferCtc(ShapeInference& shapes) {
  RequireRank(shapes, 0, 3, 3);
  const Shape data = shapes.in(0);
  if (!data.has_rank()) return;
  Require(data[2] != 0, "the data has shape ", data, ", and so no class for the blank");
  shapes.set_in(1, {data[1], kUnknownExtent});
  for (int i = 2; i < shapes.num_inputs(); ++i) shapes.set_in(i, {data[1]});
  shapes.set_out(0, {data[1]});
  shapes.set_out(1, data);
}

// log(exp(a) + exp(b))
double LogAdd(double a, double b) {
  if (a < b) std::swap(a, b);
  return b == kImpossible ? a : a + std::log1p(std::exp(b - a));
}

// A path runs through states that are the labels with a blank around each. It may stay in a state,
// go on to the next, or skip a blank between two different labels.
template <typename T>
class CtcKernel {
 public:
  explicit CtcKernel(KernelSetup& setup)
      : p_(setup.params<CtcParams>()),
        steps_(setup.in(0).shape[0]),
        batch_(setup.in(0).shape[1]),
        classes_(setup.in(0).shape[2]),
        most_labels_(setup.in(1).shape[1]) {
    for (int i = 0; i < setup.num_inputs(); ++i) dtypes_.push_back(setup.in(i).dtype);
    setup.ReserveLaneScratch(CheckedProduct({steps_ + 2, 2 * most_labels_ + 1, sizeof(double)}));
  }

  void operator()(const KernelCall& call) const {
    constexpr int64_t kStateCost = 100;
    call.ParallelFor(batch_, kStateCost * steps_ * (classes_ + most_labels_),
                     [&](int64_t begin, int64_t end, std::byte* scratch) {
                       for (int64_t n = begin; n < end; ++n) RunSample(call, n, scratch);
                     });
  }

 private:
  int64_t Load(const KernelCall& call, size_t input, int64_t index, int64_t highest,
               const char* what) const {
    const auto value = LoadElement<int64_t>(call.in(input), dtypes_[input], index);
    Require(value >= 0 && value <= highest, what, " is ", value, ", but must be from 0 to ",
            highest);
    return value;
  }

  int64_t CountLabels(const KernelCall& call, int64_t sample) const {
    if (p_.use_label_lengths) {
      return Load(call, dtypes_.size() - 1, sample, most_labels_, "a label length");
    }
    const int64_t padding = p_.blank == CtcParams::kFirst ? 0 : -1;
    for (int64_t i = 0; i < most_labels_; ++i) {
      if (LoadElement<int64_t>(call.in(1), dtypes_[1], sample * most_labels_ + i) == padding) {
        return i;
      }
    }
    return most_labels_;
  }

  // The class of each state.
  std::span<const int64_t> ListStates(const KernelCall& call, int64_t sample,
                                      int64_t* states) const {
    const int64_t labels = CountLabels(call, sample);
    std::fill_n(states, 2 * labels + 1, p_.blank == CtcParams::kFirst ? 0 : classes_ - 1);
    for (int64_t i = 0; i < labels; ++i) {
      states[2 * i + 1] = Load(call, 1, sample * most_labels_ + i, classes_ - 1, "a label");
    }
    return {states, states + 2 * labels + 1};
  }

  // The chance of entering a state, from those of being in each state a step before, all as
  // logarithms. Paths run backwards if `direction` is -1.
  static double Entering(std::span<const int64_t> states, const double* from, int64_t state,
                         int64_t direction) {
    const auto exists = [&](int64_t s) { return s >= 0 && s < std::ssize(states); };
    double sum = from[state];
    if (exists(state - direction)) sum = LogAdd(sum, from[state - direction]);
    const int64_t skipper = state - 2 * direction;
    if (exists(skipper) && states[skipper] != states[state]) sum = LogAdd(sum, from[skipper]);
    return sum;
  }

  void RunSample(const KernelCall& call, int64_t sample, std::byte* scratch) const {
    const int64_t steps =
        p_.use_data_lengths ? Load(call, 2, sample, steps_, "a data length") : steps_;
    const auto states = ListStates(call, sample, reinterpret_cast<int64_t*>(scratch));
    const int64_t count = std::ssize(states);
    const auto row = [&](auto* tensor, int64_t t) {
      return tensor + (t * batch_ + sample) * classes_;
    };
    const T* data = call.in<T>(0);
    T* gradient = call.out<T>(1);

    // Row t has the logarithms of the chances of being in each state after t steps.
    double* forward = reinterpret_cast<double*>(scratch) + count;
    std::fill_n(forward, count, kImpossible);
    forward[0] = 0;
    for (int64_t t = 0; t < steps; ++t) {
      const double total = LogTotal(row(data, t));
      for (int64_t s = 0; s < count; ++s) {
        forward[(t + 1) * count + s] =
            Entering(states, forward + t * count, s, 1) + row(data, t)[states[s]] - total;
      }
    }
    const double likelihood = Entering(states, forward + steps * count, count - 1, 1);
    const bool fits = likelihood != kImpossible;
    call.out<T>()[sample] = static_cast<T>(fits ? -likelihood : 0);
    if (p_.skips_gradient) return;
    for (int64_t t = fits ? steps : 0; t < steps_; ++t) std::fill_n(row(gradient, t), classes_, 0);
    if (!fits) return;

    // Row 0 now serves the same recurrence from the end.
    double* backward = forward;
    std::fill_n(backward, count, kImpossible);
    backward[count - 1] = 0;
    for (int64_t t = steps - 1; t >= 0; --t) {
      const T* x = row(data, t);
      T* slopes = row(gradient, t);
      const double total = LogTotal(x);
      for (int64_t c = 0; c < classes_; ++c) slopes[c] = static_cast<T>(std::exp(x[c] - total));
      for (int64_t s = 0; s < count; ++s) {
        const double rest = Entering(states, backward, s, -1);
        slopes[states[s]] -=
            static_cast<T>(std::exp(forward[(t + 1) * count + s] + rest - likelihood));
        backward[s] = rest + x[states[s]] - total;
      }
    }
  }

  // The logarithm of softmax's divisor.
  double LogTotal(const T* x) const {
    const double top = *std::max_element(x, x + classes_);
    double sum = 0;
    for (int64_t c = 0; c < classes_; ++c) sum += std::exp(x[c] - top);
    return top + std::log(sum);
  }

  CtcParams p_;
  int64_t steps_;
  int64_t batch_;
  int64_t classes_;
  int64_t most_labels_;
  std::vector<DType> dtypes_;  // Of the inputs.
};

template <typename T>
Kernel BuildCtc(KernelSetup& setup) {
  return CtcKernel<T>(setup);
}

std::optional<ValueId> SkipGradient(Rewriter& rewriter, const Node& node) {
  CtcParams p = node.attrs->params<CtcParams>();
  p.skips_gradient = true;
  return rewriter.Emit(WithParams(*node.attrs, p), node.inputs).at(0);
}

}  // namespace

void RegisterCtcLoss(Transaction& tx) {
  OpDef(tx, "CTCLoss",
        "Minus the logarithm of the chance of each sample's labels, given scores of shape (steps, "
        "batch, classes) before a softmax. It is 0 if they do not fit into the steps. A hidden "
        "output has the gradient.")
      .aliases({"ctc_loss", "_contrib_CTCLoss", "_contrib_ctc_loss", "_npx_ctc_loss"})
      .inputs({"data", "label", "data_lengths", "label_lengths"}, FNames(CtcInputs))
      .params<CtcParams>()
      .outputs({"output0", "output1"})
      .visible_outputs(1)
      .shapes(InferCtc)
      .types(FloatData)
      .set(kLower, SkipGradient)
      .kernel(ByRealType(BuildCtc<float>, BuildCtc<double>), HasRealData);
}

}  // namespace opreg::ops
