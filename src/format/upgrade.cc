#include "format/upgrade.h"

#include <algorithm>
#include <string_view>

#include "format/mxnet2_spellings.h"
#include "opreg/params.h"

namespace opreg {
namespace {

constexpr std::string_view kHints[] = {"ctx_group",       "lr_mult",      "wd_mult",
                                       "force_mirroring", "mirror_stage", "profiler_scope"};

// They were once also written as INPUT_lr_mult.
bool IsTrainingHint(std::string_view key) {
  return std::any_of(std::begin(kHints), std::end(kHints), [&](std::string_view hint) {
    return key == hint || (key.ends_with(hint) && key[key.size() - hint.size() - 1] == '_');
  });
}

}  // namespace

bool IsTrainingHintName(std::string_view key) { return std::ranges::count(kHints, key) > 0; }

void RenameKey(AttrDict& dict, const std::string& from, const std::string& to) {
  if (const auto item = dict.extract(from)) dict[to] = item.mapped();
}

void UpgradeAttrs(NodeAttrs& attrs, const Snapshot& registry, int64_t version) {
  AttrDict& dict = attrs.dict;
  const std::string& op = attrs.op->name;
  std::erase_if(dict, [](const auto& item) { return IsTrainingHint(item.first); });

  // -1 meant the whole array, not the last axis.
  if (version < 905 && (op == "argmax" || op == "argmin")) {
    if (const auto axis = dict.find("axis"); axis != dict.end() && axis->second == "-1") {
      dict.erase(axis);
    }
  }
  if (version >= 20000) TranslateMxnet2(attrs, registry);
}

void UpgradePythonProposal(AttrDict& dict, int64_t version) {
  RenameKey(dict, "feat_stride", "feature_stride");
  RenameKey(dict, "nms_threshold", "threshold");
  dict.emplace("scales", "(8, 16, 32)");

  // At first the example's configuration had the limits, one set for training and one for testing.
  // The latter are the defaults of _contrib_Proposal.
  bool is_train = false;
  Fields(dict).Optional("is_train", is_train, "");
  const bool is_configured = dict.erase("is_train") > 0 || version < 900;
  if (!is_configured) dict.emplace("threshold", "0.3");
  if (is_train) dict.insert({{"rpn_pre_nms_top_n", "12000"}, {"rpn_post_nms_top_n", "6000"}});
}

}  // namespace opreg
