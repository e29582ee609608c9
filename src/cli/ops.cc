#include "cli/ops.h"

#include <algorithm>
#include <cctype>
#include <map>
#include <set>

#include "base/text.h"
#include "cli/display.h"
#include "opreg/builtins.h"
#include "opreg/kernel.h"
#include "opreg/op_traits.h"

namespace opreg::cli {
namespace {

constexpr std::pair<DeviceType, const char*> kDevices[] = {{DeviceType::kCpu, "cpu"},
                                                           {DeviceType::kGpu, "gpu"}};

// The operators that `op` may be lowered to, directly or not, and then `op` itself.
std::vector<const Op*> LoweringsOf(const Snapshot& registry, const Op* op) {
  std::vector<const Op*> ops = {op};
  for (size_t i = 0; i < ops.size(); ++i) {
    const Names* targets = registry.Find(ops[i], kLoweredTo);
    for (const std::string& name : targets != nullptr ? *targets : Names()) {
      const Op* target = registry.GetOp(name);
      if (std::ranges::count(ops, target) == 0) ops.push_back(target);
    }
  }
  std::ranges::reverse(ops);
  return ops;
}

OpReference LookUp(const Snapshot& registry, const Op* op, const Names& aliases) {
  OpReference reference;
  reference.name = op->name;
  reference.aliases = aliases;
  reference.description = registry.Description(op);
  for (const Argument& argument : registry.Arguments(op)) {
    if (argument.type.starts_with("NDArray")) {
      reference.inputs.push_back(argument.name + (argument.type.ends_with("[]") ? "..." : ""));
    } else {
      reference.parameters.push_back(argument);
    }
  }
  std::vector<std::string_view> keys = registry.ListKeys(op);
  for (const auto& [device, name] : kDevices) {
    std::set<const KernelDef*> listed;  // Operators with one descriptor share kernels.
    for (const Op* owner : LoweringsOf(registry, op)) {
      for (const auto& [kernel, provenance] : registry.Candidates(owner, KernelKey(device))) {
        if (!listed.insert(kernel).second) continue;
        reference.kernels.push_back(
            {name, kernel->name, *provenance, owner == op ? "" : owner->name});
      }
    }
    std::erase(keys, KernelKey(device).name);
  }
  for (const std::string_view key : keys) {
    reference.attributes.push_back({std::string(key), registry.Explain(op, key)});
  }
  return reference;
}

// Ignores case and leading underscores, as a reader does.
std::pair<std::string, std::string> SortKey(const std::string& name) {
  std::string key = name.substr(std::min(name.find_first_not_of('_'), name.size()));
  for (char& c : key) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  return {key, name};
}

bool IsIgnored(const Argument& parameter) { return parameter.type == "any, optional"; }

Names IgnoredNames(const OpReference& op) {
  Names names;
  for (const Argument& parameter : op.parameters) {
    if (IsIgnored(parameter)) names.push_back(parameter.name);
  }
  return names;
}

std::string Section(const char* title, const std::string& body) {
  return body.empty() ? "" : Str("\n", title, "\n", body);
}

std::string Code(const Names& names) { return "`" + Join(names, "`, `") + "`"; }

// Text that Markdown shows as it is, also in a table.
std::string Prose(std::string_view text) {
  std::string escaped;
  bool is_code = false;
  for (const char c : text) {
    if (c == '`') is_code = !is_code;
    if (c == '|' || (!is_code && (c == '*' || c == '<'))) escaped += '\\';
    escaped += c == '\n' ? ' ' : c;
  }
  return escaped;
}

// Operators with the same signature are a family, and share an entry.
std::string SignatureMarkdown(const OpReference& op) {
  Names facts = {op.inputs.empty() ? "No inputs." : Str("Inputs: ", Code(op.inputs), ".")};
  if (const Names ignored = IgnoredNames(op); !ignored.empty()) {
    facts.push_back(Str("Accepted and ignored: ", Code(ignored), "."));
  }
  std::string list;
  for (const Argument& parameter : op.parameters) {
    if (IsIgnored(parameter)) continue;
    std::string type = parameter.type;
    constexpr std::string_view kImplied = " optional,";  // By the default that follows.
    if (const size_t at = type.find(kImplied); at != std::string::npos) {
      type.erase(at, kImplied.size());
    }
    list +=
        Str("- `", parameter.name, "` (", Prose(type), "): ", Prose(parameter.description), "\n");
  }
  return Str(Join(facts, " "), "\n", list.empty() ? "" : "\n", list);
}

std::string PurposeMarkdown(const OpReference& op) {
  std::string text = Prose(op.description);
  if (!op.aliases.empty()) text += Str(" Also ", Code(op.aliases), ".");
  Names kernels;
  for (const OpReference::Implementation& kernel : op.kernels) {
    if (std::ranges::count(kernels, kernel.name) == 0) kernels.push_back(kernel.name);
  }
  if (kernels.size() > 1) text += Str(" Kernels: ", Prose(Join(kernels)), ".");
  return text;
}

std::string FamilyMarkdown(const std::vector<const OpReference*>& family) {
  const OpReference& first = *family[0];
  if (family.size() == 1) {
    return Str("\n## `", first.name, "`\n\n", PurposeMarkdown(first), "\n",
               SignatureMarkdown(first));
  }
  std::string text = Str("\n## `", first.name, "` and ", family.size() - 1,
                         " more\n\n| Operator | Purpose |\n|---|---|\n");
  for (const OpReference* op : family)
    text += Str("| `", op->name, "` | ", PurposeMarkdown(*op), " |\n");
  return Str(text, "\n", SignatureMarkdown(first));
}

}  // namespace

std::vector<OpReference> ListOperators(const std::string& name) {
  const Snapshot registry = RegisterBuiltins().snapshot();
  std::map<const Op*, Names> aliases;
  for (const std::string_view other : registry.ListNames()) {
    const Op* op = registry.GetOp(other);
    if (op->name != other) aliases[op].emplace_back(other);
  }
  std::vector<const Op*> ops =
      name.empty() ? registry.ListOps() : std::vector{registry.GetOp(name)};
  std::sort(ops.begin(), ops.end(),
            [](const Op* a, const Op* b) { return SortKey(a->name) < SortKey(b->name); });
  std::vector<OpReference> references;
  references.reserve(ops.size());
  for (const Op* op : ops) references.push_back(LookUp(registry, op, aliases[op]));
  return references;
}

std::string ToText(const OpReference& op) {
  std::string parameters;
  for (const Argument& parameter : op.parameters) {
    if (IsIgnored(parameter)) continue;
    parameters += Wrapped(Str(parameter.name, ": ", parameter.type), "  ") +
                  Wrapped(parameter.description, "      ");
  }
  Rows kernels;
  for (const auto& [device, name, provenance, lowered_to] : op.kernels) {
    kernels.push_back({device, lowered_to.empty() ? name : Str(name, " (as ", lowered_to, ")"),
                       Str("level ", provenance.level), Str(provenance)});
  }
  Rows attributes;
  for (const auto& [key, settings] : op.attributes) {
    for (const Provenance& setting : settings) {
      const bool wins = &setting == settings.data();
      attributes.push_back({wins ? key : "  shadows", Str("level ", setting.level), Str(setting)});
    }
  }
  return Str(Printable(op.name), "\n", Wrapped(op.description, "  "),
             Section("Aliases", Wrapped(Join(op.aliases), "  ")),
             Section("Inputs", Wrapped(Join(op.inputs), "  ")), Section("Parameters", parameters),
             Section("Accepted and ignored", Wrapped(Join(IgnoredNames(op)), "  ")),
             Section("Kernels", Table(kernels, "  ")),
             Section("Attributes", Table(attributes, "  ")));
}

std::string ToText(const std::vector<OpReference>& ops) {
  Rows rows;
  for (const OpReference& op : ops) {
    const size_t stop = op.description.find(". ");
    rows.push_back(
        {op.name, op.description.substr(0, stop == std::string::npos ? stop : stop + 1)});
  }
  return Table(rows);
}

std::string ToMarkdown(const std::vector<OpReference>& ops) {
  std::vector<std::vector<const OpReference*>> families;
  std::map<std::string, size_t> indices;
  size_t aliases = 0;
  for (const OpReference& op : ops) {
    const auto [entry, is_new] = indices.emplace(SignatureMarkdown(op), families.size());
    if (is_new) families.emplace_back();
    families[entry->second].push_back(&op);
    aliases += op.aliases.size();
  }
  std::string text =
      Str("# Operators\n\n"
          "<!-- Generated from the registry by `./dev docs`. Change the operator, not this file. "
          "-->\n\n"
          "There are ",
          ops.size(), " operators and ", aliases,
          " aliases. Those with the same inputs and parameters share an entry.\n"
          "Kernels are listed, in the order in which they are tried, where there is more than the "
          "portable one.\nThey include those of the operators that a node is lowered to.\n"
          "`opreg ops NAME` also shows where in the source each part of an operator is defined.\n");
  for (const auto& family : families) text += FamilyMarkdown(family);
  return text;
}

}  // namespace opreg::cli
