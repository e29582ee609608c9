#include "format/upgrade.h"

#include <algorithm>
#include <string_view>

namespace opreg {
namespace {

// Hints for training. They were once written without underscores, and also as INPUT_lr_mult.
bool IsTrainingHint(std::string_view key) {
  constexpr std::string_view kHints[] = {"ctx_group",       "lr_mult",      "wd_mult",
                                         "force_mirroring", "mirror_stage", "profiler_scope"};
  return std::any_of(std::begin(kHints), std::end(kHints), [&](std::string_view hint) {
    return key == hint || (key.ends_with(hint) && key[key.size() - hint.size() - 1] == '_');
  });
}

}  // namespace

void UpgradeAttrs(NodeAttrs& attrs, int64_t version) {
  AttrDict& dict = attrs.dict;
  const std::string& op = attrs.op->name;
  std::erase_if(dict, [](const auto& item) { return IsTrainingHint(item.first); });

  // -1 meant the whole array, not the last axis.
  if (version < 905 && (op == "argmax" || op == "argmin")) {
    if (const auto axis = dict.find("axis"); axis != dict.end() && axis->second == "-1") {
      dict.erase(axis);
    }
  }
}

}  // namespace opreg
