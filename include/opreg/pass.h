// A pass transforms or annotates a graph. Passes live in the registry under names of their own:
//
//   tx.define(kPasses, "CountNodes", {.description = "...", .body = CountNodes,
//                                     .provides = {"node_count"}});
//   ApplyPasses(graph, {"CountNodes"}, context);
//
// The runtime compiles a plan by running every pass that has a plan_order, lowest first.
#ifndef OPREG_PASS_H_
#define OPREG_PASS_H_

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "opreg/graph.h"
#include "opreg/kernel.h"
#include "opreg/registry.h"

namespace opreg {

struct CompileCache;

// What a plan is being compiled for. Thread-compatible.
struct PassContext {
  Snapshot registry;
  DeviceType device = DeviceType::kCpu;
  // If false, only the passes that a plan cannot do without run, and only portable kernels.
  bool optimize = true;
  CompileCache* constants = nullptr;  // Where computed constants are shared, if anywhere.
  Device* gpu = nullptr;              // Which one, if `device` is a GPU.
};

// Places in the compilation of a plan where a pass of your own fits.
inline constexpr int kOrderAsLoaded = 50;    // Before shapes and dtypes are inferred.
inline constexpr int kOrderInferred = 250;   // After that, and before any node is replaced.
inline constexpr int kOrderOptimized = 950;  // After fusion and layout.

// Any number of threads may run `body` at once, each on a graph of its own.
struct Pass {
  std::string description;
  std::function<void(Graph&, const PassContext&)> body;
  bool changes_graph = false;
  std::vector<std::string> needs = {};           // Keys of Graph::attrs that must be there before,
  std::vector<std::string> provides = {};        // and those that the body leaves.
  std::vector<std::string> needs_op_attrs = {};  // For documentation; never checked.
  int plan_order = 0;                            // 0: runs only when it is named.
  bool is_optimization = false;
  // Its result is right for inputs of other extents too, so a plan for those may reuse it.
  bool fits_any_size = false;
};

inline constexpr TableKey<Pass> kPasses{"Pass"};

// Resolves all names, then runs the passes in the given order. Nothing is scheduled for you: a
// missing graph attribute throws Error, naming a pass that provides it.
OPREG_API void ApplyPasses(Graph& graph, const std::vector<std::string_view>& names,
                           const PassContext& context);

}  // namespace opreg

#endif  // OPREG_PASS_H_
