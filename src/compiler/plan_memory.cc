#include "compiler/plan_memory.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <set>

#include "base/text.h"

namespace opreg {
namespace {

// A best-fit allocator of offsets, which grows at its end.
class Arena {
 public:
  int64_t size() const { return size_; }

  int64_t Allocate(int64_t bytes) {
    if (bytes == 0) return 0;
    bytes = Aligned(bytes);
    if (const auto fit = by_size_.lower_bound({bytes, 0}); fit != by_size_.end()) {
      const int64_t offset = fit->second;
      const int64_t spare = Take(offset) - bytes;
      if (spare > 0) Put(offset + bytes, spare);
      return offset;
    }
    const int64_t offset = TakeGapEndingAt(size_);
    size_ = offset + bytes;
    Require(size_ <= kMaxPlanBytes, "the plan needs at least ", size_,
            " bytes of memory; the limit is ", kMaxPlanBytes);
    return offset;
  }

  void Free(int64_t offset, int64_t bytes) {
    if (bytes == 0) return;
    int64_t end = offset + Aligned(bytes);
    if (by_offset_.contains(end)) end += Take(end);
    offset = TakeGapEndingAt(offset);
    Put(offset, end - offset);
  }

 private:
  void Put(int64_t offset, int64_t bytes) {
    by_offset_.emplace(offset, bytes);
    by_size_.emplace(bytes, offset);
  }
  int64_t Take(int64_t offset) {
    const int64_t bytes = by_offset_.extract(offset).mapped();
    by_size_.erase({bytes, offset});
    return bytes;
  }
  // Returns the start of the gap, or `end` if there is none.
  int64_t TakeGapEndingAt(int64_t end) {
    auto gap = by_offset_.lower_bound(end);
    if (gap == by_offset_.begin()) return end;
    --gap;
    return gap->first + gap->second == end ? end - Take(gap->first) : end;
  }

  int64_t size_ = 0;
  std::map<int64_t, int64_t> by_offset_;  // The gaps, twice.
  std::set<std::pair<int64_t, int64_t>> by_size_;
};

class Planner {
 public:
  Planner(const Graph& graph, const std::vector<NodeMemory>& needs)
      : graph_(graph), needs_(needs), reads_left_(graph.values.size()) {
    plan_.owners.resize(graph.values.size());
    std::iota(plan_.owners.begin(), plan_.owners.end(), 0);
    plan_.offsets.assign(graph.values.size(), -1);
    plan_.scratch_offsets.resize(graph.nodes.size());
  }

  MemoryPlan Plan() && {
    for (size_t i = 0; i < graph_.nodes.size(); ++i) {
      const Node& node = graph_.nodes[i];
      if (needs_[i].is_view) {
        plan_.owners[node.outputs[0]] = plan_.owners[node.inputs[0]];
      } else {
        for (const ValueId id : node.inputs) ++reads_left_[plan_.owners[id]];
      }
    }
    for (const ValueId id : graph_.outputs) ++reads_left_[plan_.owners[id]];  // For ever.
    for (size_t i = 0; i < graph_.nodes.size(); ++i) {
      if (needs_[i].is_view) continue;
      WithContext([&] { return Describe(*graph_.nodes[i].attrs); }, [&] { Place(i); });
    }
    plan_.bytes = arena_.size();
    return std::move(plan_);
  }

 private:
  // The owner of an input that dies at this node and that output 0 may overwrite, or -1.
  ValueId FindDonor(const Node& node, const NodeMemory& needs) const {
    const Value& output = graph_.values[node.outputs[0]];
    for (const int index : needs.inplace_inputs) {
      const Value& input = graph_.values[node.inputs[index]];
      const ValueId owner = plan_.owners[node.inputs[index]];
      if (plan_.offsets[owner] >= 0 && reads_left_[owner] == 1 && input.shape == output.shape &&
          input.dtype == output.dtype) {
        return owner;
      }
    }
    return -1;
  }

  void Place(size_t index) {
    const Node& node = graph_.nodes[index];
    const ValueId donor = FindDonor(node, needs_[index]);
    for (const ValueId id : node.outputs) {
      plan_.offsets[id] = donor >= 0 && id == node.outputs[0]
                              ? plan_.offsets[donor]
                              : arena_.Allocate(graph_.values[id].bytes());
    }
    plan_.scratch_offsets[index] = arena_.Allocate(needs_[index].scratch_bytes);
    arena_.Free(plan_.scratch_offsets[index], needs_[index].scratch_bytes);
    for (const ValueId id : node.inputs) {
      const ValueId owner = plan_.owners[id];
      if (--reads_left_[owner] == 0 && owner != donor) Release(owner);
    }
    for (const ValueId id : node.outputs) {
      if (reads_left_[id] == 0) Release(id);
    }
  }

  void Release(ValueId owner) {
    if (plan_.offsets[owner] >= 0) arena_.Free(plan_.offsets[owner], graph_.values[owner].bytes());
  }

  const Graph& graph_;
  const std::vector<NodeMemory>& needs_;
  std::vector<int> reads_left_;  // By owner.
  Arena arena_;
  MemoryPlan plan_;
};

}  // namespace

MemoryPlan PlanMemory(const Graph& graph, const std::vector<NodeMemory>& nodes) {
  return Planner(graph, nodes).Plan();
}

}  // namespace opreg
