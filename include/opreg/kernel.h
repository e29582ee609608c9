// A kernel computes one node. It is built once per plan, when all shapes are known, and then run
// by any number of threads at once, so it keeps no state and allocates nothing.
//
//   Kernel BuildTwice(KernelSetup& setup) {
//     return [count = setup.out().shape.size()](const KernelCall& call) {
//       for (int64_t i = 0; i < count; ++i) call.out<float>()[i] = 2 * call.in<float>(0)[i];
//     };
//   }
//
// Kernels are attributes of an operator, one key per device. A node gets the kernel of the highest
// level that accepts it. If none does, its tensors are converted to one dtype and back: to int64 if
// none is a float and a kernel accepts that, or else to the narrowest float that holds them.
#ifndef OPREG_KERNEL_H_
#define OPREG_KERNEL_H_

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "opreg/function_ref.h"
#include "opreg/graph.h"
#include "opreg/op_attrs.h"

namespace opreg {

// As in MXNet's C API.
enum class DeviceType { kCpu = 1, kGpu = 2 };

// An accelerator, and a queue of work on it.
class Device;
class Stream;

class RandomSequence;
class RunObserver;

// See opreg/subgraph.h.
class CompiledSubgraph;
struct Subgraph;

// Memory that is a kernel's own during one call.
struct Scratch {
  int64_t offset = 0;
};

// Bytes that a kernel made from some of its inputs, such as weights in a packed order.
struct Derived {
  const void* ready = nullptr;  // If the inputs are constant.
  Scratch fresh;                // Otherwise they are made again before each call.
};

// The threads that one call may use, and a scratch area for each.
struct Lanes {
  int count = 1;
  std::byte* scratch = nullptr;
  int64_t scratch_bytes = 0;  // Per lane.
};

// The memory of one call. It belongs to the calling thread and the loops that it starts.
struct OPREG_API KernelCall {
  // Null for an optional input that the node does not have.
  template <typename T = void>
  const T* in(size_t index) const {
    return index < inputs.size() ? static_cast<const T*>(inputs[index]) : nullptr;
  }
  template <typename T = void>
  T* out(size_t index = 0) const {
    return index < outputs.size() ? static_cast<T*>(outputs[index]) : nullptr;
  }
  template <typename T>
  T* get(Scratch area) const {
    return reinterpret_cast<T*>(scratch + area.offset);
  }
  template <typename T>
  const T* get(const Derived& derived) const {
    return derived.ready != nullptr ? static_cast<const T*>(derived.ready) : get<T>(derived.fresh);
  }

  // Calls body(begin, end) for ranges that cover [0, count), on several threads if that pays.
  // `cost` is roughly the number of scalar operations per item. The result must not depend on how
  // the range is cut. An exception from `body` is thrown again here. Loops do not nest.
  void ParallelFor(int64_t count, int64_t cost, FunctionRef<void(int64_t, int64_t)> body) const;
  // The same, with the area from KernelSetup::ReserveLaneScratch as the third argument.
  void ParallelFor(int64_t count, int64_t cost,
                   FunctionRef<void(int64_t, int64_t, std::byte*)> body) const;

  std::span<const void* const> inputs;
  std::span<void* const> outputs;
  std::byte* scratch = nullptr;
  Lanes lanes;
  // Null on the CPU. Otherwise the tensors and the scratch memory are the device's, and the kernel
  // only queues its work here.
  Stream* stream = nullptr;
  RandomSequence* random = nullptr;       // Of the run, for the built-in random operators.
  const RunObserver* observer = nullptr;  // Of the run, for subgraphs.
};

// Throws Error if the elements of an input are invalid. Not called when all outputs are empty.
using Kernel = std::function<void(const KernelCall&)>;

// What a kernel is built from. It is gone afterwards, as is the graph: capture by value.
// Thread-compatible.
class OPREG_API KernelSetup : public NodeView {
 public:
  // Gets the inputs that were asked for, in that order, and the bytes to fill.
  using Deriver = std::function<void(std::span<const void* const>, void*)>;

  virtual Device* device() const = 0;  // On which the kernel will run. Null for the CPU.

  virtual Scratch ReserveScratch(int64_t bytes) = 0;
  virtual void ReserveLaneScratch(int64_t bytes) = 0;

  // Derived constants are shared by all plans of a model. They are told apart by their inputs and
  // by `recipe`, which must spell out everything else that `derive` depends on.
  virtual Derived Derive(std::string_view recipe, const std::vector<int>& inputs, int64_t bytes,
                         Deriver derive) = 0;

  // For a kernel on the CPU whose node has subgraphs. Throws Error.
  virtual std::shared_ptr<const CompiledSubgraph> Compile(const Subgraph& /*subgraph*/) {
    Fail("this kernel cannot have subgraphs");
  }

  // Derives all of one input in another order, for a kernel that reads only that: `call.in(input)`
  // may be null. The model then need not keep both. `unpack` must give back every bit. Kernels
  // that name the same `recipe` share the result.
  using Converter = std::function<void(const void* from, void* to)>;
  virtual Derived Repack(std::string_view recipe, int input, int64_t bytes, Converter pack,
                         Converter unpack) = 0;

  // Promises that the kernel reads only what it has derived from this input: `call.in(input)` may
  // be null. The plan then holds no copy that was converted or unpacked for it.
  virtual void LeaveUnread(int input) = 0;

 protected:
  using NodeView::NodeView;
  ~KernelSetup() = default;
};

using KernelBuilder = std::function<Kernel(KernelSetup&)>;

// A kernel as the registry holds it. Any number of threads may call `accepts` and `build` at once.
struct KernelDef {
  std::string name;
  KernelBuilder build;
  FNodeTest accepts = nullptr;  // By dtype, shape, instruction set... Null accepts every node.
  // Lets passes fuse the node or replace it with equivalents, after which this kernel never runs.
  bool may_be_rewritten = false;
  // Lets the node run on NHWC tensors, if its operator needs no other attributes for that, as an
  // elementwise one does not. `accepts` is asked again with those shapes.
  bool any_layout = false;
};

constexpr AttrKey<KernelDef> KernelKey(DeviceType device) {
  return {device == DeviceType::kGpu ? "FCompute<gpu>" : "FCompute<cpu>"};
}

// Levels of kernels. The built-in ones stay below kCustomKernelLevel.
inline constexpr int kPortableKernelLevel = 10;
inline constexpr int kTunedKernelLevel = 20;
inline constexpr int kCustomKernelLevel = 100;

}  // namespace opreg

#endif  // OPREG_KERNEL_H_
