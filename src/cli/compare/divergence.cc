#include "cli/compare/divergence.h"

#include <algorithm>
#include <set>

namespace opreg::cli {
namespace {

// Quantising scales each channel up, and the layers that read it scale it back. So this scales the
// channels of `b` to fit `a`. With few elements in each, anything would fit.
void FitChannels(const Output& a, Output& b) {
  constexpr int64_t kFewestElements = 8;
  const Shape& shape = a.value.shape;
  if (shape != b.value.shape || shape.rank() < 2 || shape.size() == 0) return;
  const int axis = shape.rank() > 3 ? 1 : shape.rank() - 1;
  const int64_t channels = shape[axis];
  const int64_t stride = shape.size(axis + 1, shape.rank());
  if (shape.size() / channels < kFewestElements) return;
  std::vector<double> products(channels);
  std::vector<double> squares(channels);
  for (int64_t i = 0; i < shape.size(); ++i) {
    products[i / stride % channels] += a.numbers[i] * b.numbers[i];
    squares[i / stride % channels] += b.numbers[i] * b.numbers[i];
  }
  for (int64_t i = 0; i < shape.size(); ++i) {
    const double factor = products[i / stride % channels] / squares[i / stride % channels];
    if (std::isfinite(factor) && factor > 0) b.numbers[i] *= factor;
  }
}

class Bisection {
 public:
  using Entry = SymbolFile::Entry;

  Bisection(const Contender& ours, const Contender& theirs, const std::vector<Input>& inputs,
            Tolerance tolerance, const Progress& progress)
      : ours_(ours),
        theirs_(theirs),
        inputs_(inputs),
        tolerance_(tolerance),
        progress_(progress),
        symbol_(ours.symbol()),
        matches_(symbol_.MatchNodes(theirs.symbol())) {}

  std::optional<Divergence> Run(size_t output, const Head& head) {
    Entry bad = ours_.heads()[output];
    probes_[bad] = Compare(bad, theirs_.heads()[output], head);
    if (!Differs(bad)) return std::nullopt;
    while (true) {
      const std::vector<Entry> suspects = ListSuspects(bad);
      if (!suspects.empty()) {
        const Entry middle = suspects[suspects.size() / 2];
        if (Differs(middle)) bad = middle;
        continue;
      }
      // A value may agree although one before it does not, as a shape does. So make sure.
      const SymbolFile::Layer& layer = symbol_.nodes()[bad.node];
      Divergence found{layer.name, layer.op, probes_[bad].value_or(Difference())};
      const std::optional<Entry> earlier = CheckInputs(bad, found);
      if (!earlier) return found;
      bad = *earlier;
    }
  }

 private:
  // What leads to `bad`, but to nothing that agrees, and can still be tried.
  std::vector<Entry> ListSuspects(Entry bad) const {
    std::vector<Entry> good;
    for (const auto& [entry, probe] : probes_) {
      if (probe && probe->verdict != Verdict::kDiffer) good.push_back(entry);
    }
    const std::vector<bool> leads_to_bad = symbol_.MarkAncestors({bad});
    const std::vector<bool> leads_to_good = symbol_.MarkAncestors(good);
    std::set<Entry> suspects;
    for (size_t node = 0; node < leads_to_bad.size(); ++node) {
      if (!leads_to_bad[node]) continue;
      for (const Entry& input : symbol_.nodes()[node].inputs) {
        if (!leads_to_good[input.node] && !probes_.contains(input) && CanTry(input)) {
          suspects.insert(input);
        }
      }
    }
    return {suspects.begin(), suspects.end()};
  }

  // Returns one that differs. It looks through those that cannot be compared.
  std::optional<Entry> CheckInputs(Entry bad, Divergence& found) {
    std::set<int64_t> passed;
    for (std::vector<Entry> open = symbol_.nodes()[bad.node].inputs; !open.empty();) {
      const Entry input = open.back();
      open.pop_back();
      const SymbolFile::Layer& layer = symbol_.nodes()[input.node];
      if (layer.is_variable() || IsRange(input)) continue;
      if (Differs(input)) return input;
      if (const std::optional<Difference>& probe = probes_[input]) {
        found.input_error = std::max(found.input_error, probe->error);
      } else if (passed.insert(input.node).second) {
        found.unchecked.push_back(layer.name);
        open.insert(open.end(), layer.inputs.begin(), layer.inputs.end());
      }
    }
    return std::nullopt;
  }

  bool IsRange(Entry entry) const {
    return entry.output > 0 && symbol_.nodes()[entry.node].has_range;
  }
  bool CanTry(Entry entry) const {
    return matches_.contains(entry.node) && !IsRange(entry) && failures_ < kMostFailures;
  }

  bool Differs(Entry entry) {
    if (!probes_.contains(entry)) {
      probes_[entry] =
          CanTry(entry) ? Compare(entry, {matches_.at(entry.node), entry.output}) : std::nullopt;
    }
    const std::optional<Difference>& probe = probes_[entry];
    return probe && probe->verdict == Verdict::kDiffer;
  }

  std::optional<Difference> Compare(Entry our_entry, Entry their_entry, const Head& head = {}) {
    progress_.Show("Looking for the first layer that diverges: " +
                   Printable(symbol_.nodes()[our_entry.node].name));
    try {
      Output a = Compute(ours_, our_entry);
      Output b = Compute(theirs_, their_entry);
      const bool is_output = std::ranges::count(ours_.heads(), our_entry) > 0;
      if (!is_output && symbol_.is_quantized() != theirs_.symbol().is_quantized())
        FitChannels(a, b);
      a.head = b.head = head;
      DifferenceMeter meter(tolerance_);
      meter.Add({&a, 1}, {&b, 1});
      return meter.Judge()[0];
    } catch (const Error&) {  // The shapes before it may follow only from what comes after it.
      ++failures_;
      return std::nullopt;
    }
  }

  Output Compute(const Contender& side, Entry entry) const {
    if (entry.output > 0 || !side.symbol().nodes()[entry.node].has_range) {
      return ToOutputs(side.RunOnce({entry}, inputs_), {Head()})[0];
    }
    std::vector<Output> parts = ToOutputs(
        side.RunOnce({entry, {entry.node, 1}, {entry.node, 2}}, inputs_), std::vector<Head>(3));
    const DType dtype = std::exchange(parts[0].value.dtype, DType::kFloat32);
    const double levels = dtype == DType::kUint8 ? 255 : dtype == DType::kInt8 ? 127 : INT32_MAX;
    const double reach = std::max(-parts[1].numbers.at(0), parts[2].numbers.at(0));
    for (double& x : parts[0].numbers) x *= reach / levels;
    return parts[0];
  }

  static constexpr int kMostFailures = 8;  // Each may have been a wait for the timeout.

  const Contender& ours_;
  const Contender& theirs_;
  const std::vector<Input>& inputs_;
  const Tolerance tolerance_;
  const Progress& progress_;
  const SymbolFile& symbol_;
  const std::map<int64_t, int64_t> matches_;
  std::map<Entry, std::optional<Difference>> probes_;  // Nothing if it cannot be compared.
  int failures_ = 0;
};

}  // namespace

std::optional<Divergence> FindDivergence(const Contender& ours, const Contender& theirs,
                                         size_t output, const Head& head,
                                         const std::vector<Input>& inputs, Tolerance tolerance,
                                         const Progress& progress) {
  return Bisection(ours, theirs, inputs, tolerance, progress).Run(output, head);
}

}  // namespace opreg::cli
