// A job is what a node computes, as plain data: a strided copy, a softmax along an axis, a function
// object. A back end that implements one kind of job serves every operator that has it, without
// knowing their names or their parameters. See ops/common/jobs.h.
//
//   OpDef(tx, "zeros_like", ...).set(kJob, [](const NodeView&) { return FillJob{0}; });
#ifndef OPREG_GRAPH_JOB_H_
#define OPREG_GRAPH_JOB_H_

#include <any>
#include <functional>
#include <optional>
#include <type_traits>
#include <typeinfo>

#include "opreg/graph.h"
#include "opreg/op.h"

namespace opreg {

// Jobs are private, so a back end checks this. Raise it when a released job changes.
inline constexpr int kJobsVersion = 2;

// Immutable and thread-safe.
class JobRule {
 public:
  // `describe` gives a job, or a std::optional of one if some nodes are none. It is asked only
  // about nodes whose shapes are known and whose first output is not empty.
  template <typename Describe, typename Result = std::invoke_result_t<Describe, const NodeView&>>
  JobRule(Describe describe)
      : kind_(&typeid(typename decltype(std::optional(std::declval<Result>()))::value_type)),
        describe_([describe](const NodeView& node) {
          const auto job = std::optional(describe(node));
          return job ? std::any(*job) : std::any();
        }) {}

  int version() const { return version_; }
  const std::type_info& kind() const { return *kind_; }
  std::any Describe(const NodeView& node) const { return describe_(node); }  // Empty if none.

 private:
  int version_ = kJobsVersion;  // Stays first.
  const std::type_info* kind_;
  std::function<std::any(const NodeView&)> describe_;
};

inline constexpr AttrKey<JobRule> kJob{"FJob"};

// The rule of an operator whose nodes all have the same job.
template <typename Job>
JobRule FixedJob(Job job) {
  return [job](const NodeView& /*node*/) { return job; };
}

// The rule of an operator whose parameters are its job.
template <typename Params>
Params ParamsOf(const NodeView& node) {
  return node.params<Params>();
}

}  // namespace opreg

#endif  // OPREG_GRAPH_JOB_H_
