#include <absl/strings/ascii.h>
#include <absl/strings/str_split.h>

#include <algorithm>
#include <map>
#include <string_view>

#include "base/text.h"
#include "ops/common/contraction.h"
#include "ops/common/rules.h"

namespace opreg::ops {
namespace {

constexpr std::string_view kEllipsis = "...";

// The letters for one tensor, and where among them its "..." is.
struct Subscripts {
  explicit Subscripts(std::string_view text) : letters(text) {
    if (const size_t at = letters.find(kEllipsis); at != std::string::npos) {
      ellipsis = at;
      letters.erase(at, kEllipsis.size());
    }
    for (const char c : letters) {
      Require(absl::ascii_isalpha(c), "the subscripts ", Quoted(text),
              " may hold only letters and one '...'");
    }
  }

  // All labels broadcast. The axes under the ellipsis count back from -1, and letters lie below.
  Labels ToLabels(int64_t ellipsis_rank) const {
    Labels labels;
    for (const char c : letters) labels.push_back(-c);
    const Labels unnamed = LabelRange(-ellipsis_rank, ellipsis_rank);
    labels.insert(labels.begin() + ellipsis.value_or(0), unnamed.begin(), unnamed.end());
    return labels;
  }

  std::string letters;
  std::optional<int64_t> ellipsis;
};

struct EinsumParams {
  static constexpr int kMostOperands = 32;  // As in NumPy.

  void Declare(Fields& fields) {
    fields.Required("num_args", count, "The number of operands.").AtLeast(1).AtMost(kMostOperands);
    fields.Optional("subscripts", text, "A letter for each axis, as in 'ij,jk->ik'.");
    fields.Ignored({"optimize"});
  }

  void Check() {
    std::erase(text, ' ');
    const size_t arrow = text.find("->");
    const std::vector<std::string> parts = absl::StrSplit(text.substr(0, arrow), ',');
    Require(std::ssize(parts) == count, "the subscripts ", Quoted(text), " are not for ", count,
            " operands");
    std::map<char, int> uses;
    for (const std::string& part : parts) {
      for (const char c : operands.emplace_back(part).letters) ++uses[c];
    }
    if (arrow == std::string::npos) {
      for (const auto& [letter, times] : uses) {
        if (times == 1) output.letters += letter;
      }
      return;
    }
    output = Subscripts(text.substr(arrow + 2));
    for (const char c : output.letters) {
      Require(uses.erase(c) == 1, "in the subscripts ", Quoted(text), ", the output's '",
              std::string(1, c), "' is repeated or in no operand");
    }
  }

  int64_t count = 0;
  std::string text;
  std::vector<Subscripts> operands;
  Subscripts output{kEllipsis};
};

Contraction ContractionOfEinsum(const NodeView& node) {
  const auto& p = node.params<EinsumParams>();
  Contraction contraction;
  int64_t most_unnamed = 0;
  for (int i = 0; i < node.num_inputs(); ++i) {
    const Subscripts& operand = p.operands[i];
    const Shape& shape = node.in(i).shape;
    const int64_t unnamed = shape.rank() - std::ssize(operand.letters);
    Require(operand.ellipsis ? unnamed >= 0 : unnamed == 0, "the subscripts ",
            Quoted(operand.letters), " do not fit shape ", shape);
    most_unnamed = std::max(most_unnamed, unnamed);
    contraction.operands.push_back({i, operand.ToLabels(unnamed)});
  }
  Require(most_unnamed == 0 || p.output.ellipsis, "the output of ", Quoted(p.text),
          " needs a '...' for the axes that have no letter");
  contraction.output = p.output.ToLabels(most_unnamed);
  return contraction;
}

}  // namespace

void RegisterEinsum(Transaction& tx) {
  DefineContraction(tx, "_npi_einsum", "A sum of products in Einstein's notation.",
                    ContractionOfEinsum)
      .variadic_inputs(CountOf(&EinsumParams::count))
      .params<EinsumParams>();
}

}  // namespace opreg::ops
