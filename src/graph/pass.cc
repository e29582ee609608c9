#include "opreg/pass.h"

#include <algorithm>

#include "base/text.h"

namespace opreg {
namespace {

std::string ProviderOf(const std::string& attribute, const Snapshot& registry) {
  for (const std::string_view name : registry.ListNames(kPasses)) {
    const std::vector<std::string>& provided = registry.Get(kPasses, name).provides;
    if (std::find(provided.begin(), provided.end(), attribute) != provided.end()) {
      return Str("which pass ", Quoted(name), " provides");
    }
  }
  return "which no pass provides";
}

}  // namespace

void ApplyPasses(Graph& graph, const std::vector<std::string_view>& names,
                 const PassContext& context) {
  std::vector<const Pass*> passes;
  passes.reserve(names.size());
  for (const std::string_view name : names) {
    passes.push_back(&context.registry.Get(kPasses, name));
    Require(passes.back()->body != nullptr, "pass ", Quoted(name), " has no body");
  }
  for (size_t i = 0; i < passes.size(); ++i) {
    for (const std::string& needed : passes[i]->needs) {
      if (graph.attrs.contains(needed)) continue;
      Fail("pass ", Quoted(names[i]), " needs the graph attribute ", Quoted(needed), ", ",
           ProviderOf(needed, context.registry));
    }
    passes[i]->body(graph, context);
  }
}

}  // namespace opreg
