// A plug-in is opened first, and only then registered in a once-only block. Opening it inside the
// block would deadlock with a thread that waits for the block from a static initialiser.
#include "opreg/plugin.h"

#include <cxxabi.h>
#include <dlfcn.h>

#include <atomic>
#include <cstdlib>
#include <utility>
#include <vector>

#include "base/immortal.h"
#include "base/text.h"
#include "opreg/builtins.h"
#include "opreg/register.h"
#include "registry/deferred_statics.h"
#include "registry/shared_object.h"
#include "registry/startup.h"

namespace opreg {
namespace {

using internal::PluginEntry;

// Says which plug-in this thread is loading, for as long as it lives. Loads may nest.
class Load {
 public:
  explicit Load(std::string_view path) : path_(path), outer_(std::exchange(current_, this)) {}
  Load(const Load&) = delete;
  Load& operator=(const Load&) = delete;
  ~Load() { current_ = outer_; }

  static const Load* current() { return current_; }

  void Into(Registry& registry) {
    void* handle = internal::OpenSharedObject(path_);
    is_open_ = true;
    const PluginEntry& entry = FindEntry(handle);
    registry.Once("opreg.plugin " + internal::IdentifySharedObject(&entry), [&](Transaction& tx) {
      tx = Transaction(path_);
      internal::DeferredStatics::Replay(handle, tx);
      Fill(entry, tx);
    });
  }

  // The plug-in's handle while its initialisers, and those of its dependencies, run. Else null.
  void* initialising() const { return is_open_ ? nullptr : internal::FindSharedObject(path_); }

 private:
  static const PluginEntry& FindEntry(void* handle) {
    const auto* entry = static_cast<const PluginEntry*>(dlsym(handle, "OpregPlugin"));
    Require(entry != nullptr, "it is not an opreg plug-in: it has no OPREG_PLUGIN entry point");
    Require(entry->interface_version == kPluginInterfaceVersion, "it was built for version ",
            entry->interface_version, " of the plug-in interface, but this is version ",
            kPluginInterfaceVersion);
    Require(entry->standard_library == PluginEntry().standard_library,
            "it was built with another C++ standard library than opreg, or another mode of it");
    Require(&entry->global_registry() == &Registry::Global(),
            "it uses another copy of opreg than its host. Link both to the same shared library, "
            "or export the host's symbols (-rdynamic)");
    return *entry;
  }

  static void Fill(const PluginEntry& entry, Transaction& tx) {
    try {
      entry.fill(tx);
    } catch (const std::bad_alloc&) {
      throw;
    } catch (const std::exception& error) {
      Fail("its entry point threw: ", error.what());
    } catch (abi::__forced_unwind&) {
      throw;
    } catch (...) {
      Fail("its entry point threw something that is not a std::exception");
    }
  }

  static inline constinit thread_local const Load* current_ = nullptr;

  const std::string path_;
  const Load* const outer_;
  bool is_open_ = false;
};

struct Environment {
  Environment() {
    const char* value = secure_getenv("OPREG_PLUGINS");  // Null in a set-user-ID program.
    for (std::string_view rest = value == nullptr ? "" : value; !rest.empty();) {
      const std::string_view path = rest.substr(0, rest.find(':'));
      if (!path.empty()) plugins.emplace_back(path);
      rest.remove_prefix(std::min(path.size() + 1, rest.size()));
    }
  }

  std::vector<std::string> plugins;
};

constinit Immortal<Environment> environment;
constinit std::atomic<bool> has_started = false;

}  // namespace

void LoadPlugin(std::string_view path) { LoadPlugin(path, RegisterBuiltins()); }

void LoadPlugin(std::string_view path, Registry& registry) {
  WithContext([&] { return Str("plug-in ", Quoted(path)); }, [&] { Load(path).Into(registry); });
}

// This is here, and not in a file of its own, so that a static host that can load plug-ins has it.
void internal::CommitStatic(Transaction transaction) {
  const void* plugin = Load::current() == nullptr ? nullptr : Load::current()->initialising();
  if (plugin == nullptr) return Registry::Global().Commit(std::move(transaction));
  DeferredStatics::Keep(plugin, std::move(transaction));
}

void internal::FinishStartup(Registry& registry) {
  // A plug-in that calls the library while it is being loaded must not wait for itself.
  if (HasStarted() || &registry != &Registry::Global() || Load::current() != nullptr) return;
  for (const std::string& path : environment->plugins) {
    WithContext([] { return "OPREG_PLUGINS"; }, [&] { LoadPlugin(path, registry); });
  }
  has_started.store(true, std::memory_order_release);
}

bool internal::HasStarted() {
  return has_started.load(std::memory_order_acquire);  // Pairs with FinishStartup.
}

}  // namespace opreg
