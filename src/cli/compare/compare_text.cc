// The report of `opreg compare`, for people.
#include "base/text.h"
#include "cli/compare/compare.h"

namespace opreg::cli {
namespace {

std::string ErrorText(double error) { return std::isnan(error) ? "-" : Rounded(error); }

std::string DifferencesText(const Comparison& report) {
  Rows rows = {{"Output", "Shape", "Dtype", "Max error", "RMS error"}};
  for (size_t i = 0; i < report.outputs.size(); ++i) {
    const Difference& output = report.outputs[i];
    rows.push_back(
        {report.output_names[i], Str(output.ours.shape), Str(output.ours.dtype),
         ErrorText(output.max_error), ErrorText(output.rms_error),
         Str(WordFor(output.verdict), output.remark.empty() ? "" : ": ", output.remark)});
  }
  return Table(rows, "", "lllrr");
}

std::string CostsText(const Comparison& report) {
  const auto milliseconds = [](double seconds) { return Rounded(1000 * seconds) + " ms"; };
  const auto bytes = [](int64_t count) { return count > 0 ? Scaled(count, "B") : "-"; };
  Rows rows = {{"On " + Counted(report.threads, "thread"), "Start-up", "Latency", "p99", "Memory",
                "Peak memory"}};
  for (const Comparison::Costs& costs : report.costs) {
    rows.push_back({costs.name, milliseconds(costs.startup_seconds),
                    milliseconds(costs.timing.median_seconds),
                    milliseconds(costs.timing.p99_seconds), bytes(costs.memory.resident_bytes),
                    bytes(costs.memory.peak_bytes)});
  }
  return Table(rows, "", "lrrrrr");
}

std::string DivergenceText(const Divergence& found) {
  const Difference& difference = found.difference;
  std::string text =
      Str("The first layer that diverges is ", Quoted(found.node), " (", found.op, "): ",
          std::isnan(difference.error) ? difference.remark
                                       : Str("its error is ", Rounded(difference.error)),
          ", while its inputs are within ", Rounded(found.input_error), ".");
  if (!found.unchecked.empty()) {
    text += Str(" The cause may also be in ", FirstFew(found.unchecked),
                " before it, which cannot be compared alone.");
  }
  return text;
}

}  // namespace

const char* WordFor(Verdict verdict) {
  return verdict == Verdict::kAgree    ? "agree"
         : verdict == Verdict::kDiffer ? "differ"
                                       : "inconclusive";
}

std::string ToText(const Comparison& comparison) {
  const Tolerance& tolerance = comparison.tolerance;
  Rows head = DescribeWorkload(comparison.files, comparison.inputs);
  head.push_back({"Against", comparison.reference.name});
  head.push_back({"Requests", Grouped(comparison.requests)});
  head.push_back(
      {"Tolerance", Str(tolerance.limit, ", for the ",
                        tolerance.measure == Tolerance::kMax ? "max" : "RMS", " error")});
  Names paragraphs = {Table(head), DifferencesText(comparison), CostsText(comparison)};

  if (comparison.divergence) {
    paragraphs.push_back(Wrapped(DivergenceText(*comparison.divergence), ""));
  }
  for (const std::string& note : comparison.notes) paragraphs.push_back(Wrapped(note, ""));
  const std::string reasons = Join(comparison.reasons, "; ");
  const std::string worst =
      comparison.worst_sample.empty() ? "" : ", and most on " + comparison.worst_sample;
  paragraphs.push_back(Wrapped(comparison.verdict == Verdict::kAgree ? "The outputs agree."
                               : comparison.verdict == Verdict::kDiffer
                                   ? Str("The outputs differ: ", reasons, worst, ".")
                                   : Str("The comparison proves nothing: ", reasons, "."),
                               ""));
  return Join(paragraphs, "\n");
}

}  // namespace opreg::cli
