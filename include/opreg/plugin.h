// A plug-in is a shared object that adds operators, kernels or passes, in one transaction, while
// the program runs. It links to the same opreg library as its host, and has one entry point:
//
//   OPREG_PLUGIN(tx) {
//     opreg::OpDef(tx, "twice", "Doubles each element.").same_shape().kernel(BuildTwice);
//     tx.define(opreg::kCustomOpTypes, "my_twice", "twice");
//   }
//
// The host calls LoadPlugin or OpregLoadPlugin, or lists it in the environment variable
// OPREG_PLUGINS. A plug-in is code that runs with the host's rights, and it is never unloaded.
#ifndef OPREG_PLUGIN_H_
#define OPREG_PLUGIN_H_

#include <cstdint>
#include <string>
#include <string_view>

#include "opreg/registry.h"

namespace opreg {

// Loads a plug-in into the global registry, after the built-in operators. `path` is as for dlopen.
// Loading it again, under any path, does nothing. If it is missing, is no plug-in, was built for
// another version, throws or conflicts, this throws Error and the registry is unchanged.
// Thread-safe.
OPREG_API void LoadPlugin(std::string_view path);
// The same for any registry, as it stands.
OPREG_API void LoadPlugin(std::string_view path, Registry& registry);

// From the op_type of a model's `Custom` nodes to the name of the operator that stands in for
// them. That operator gets the node's inputs, and its attributes other than op_type.
inline constexpr TableKey<std::string> kCustomOpTypes{"op_type"};

// Changes whenever a plug-in that was built before would no longer work.
inline constexpr uint32_t kPluginInterfaceVersion = 2;

namespace internal {

// What a plug-in exports. Every version begins with `interface_version`.
struct PluginEntry {
  uint32_t interface_version = kPluginInterfaceVersion;
  // Tells standard libraries, and their modes, apart.
  uint32_t standard_library = sizeof(std::string) << 16 | sizeof(AttrDict);
  Registry& (*global_registry)() = &Registry::Global;  // As the plug-in's linker resolved it.
  void (*fill)(Transaction&) = nullptr;
};

}  // namespace internal
}  // namespace opreg

// Begins the definition of the entry point, at global scope. `tx` names its Transaction. The body
// runs once for each registry, and again after a failure.
// NOLINTBEGIN(bugprone-macro-parentheses): the argument is a name to declare.
#define OPREG_PLUGIN(tx)                                                              \
  static void OpregFillPlugin(::opreg::Transaction&);                                 \
  extern "C" OPREG_API constinit const ::opreg::internal::PluginEntry OpregPlugin = { \
      .fill = OpregFillPlugin};                                                       \
  static void OpregFillPlugin([[maybe_unused]] ::opreg::Transaction& tx)
// NOLINTEND(bugprone-macro-parentheses)

#endif  // OPREG_PLUGIN_H_
