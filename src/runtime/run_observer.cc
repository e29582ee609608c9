#include "runtime/run_observer.h"

#include <cstddef>

#include "base/c_boundary.h"
#include "opreg/device.h"

namespace opreg {

StepInfo DescribeStep(const Segment::Step& step) {
  return {step.attrs->name,
          step.attrs->op->name,
          step.kernel.definition->name,
          step.input_shapes,
          step.output_shapes,
          step.flops,
          step.kernel.placement == Placement::kHost};
}

RunObserver::RunObserver(const RunOptions& options) : options_(options) {
  // The options of a program that was compiled earlier end before these two fields.
  if (options.struct_size != offsetof(RunOptions, step_infos)) {
    if (options.struct_size != offsetof(RunOptions, stream)) {
      CheckStructSize(options);
      callers_stream_ = options.stream;
    }
    infos_ = options.step_infos;
  }
  Require(options.threads >= 0, "the number of threads is negative: ", options.threads);
  if (options.steps != nullptr) options.steps->clear();
  if (infos_ != nullptr) infos_->clear();
  if (options.stop.stop_requested()) throw Cancelled("the run was cancelled before the first step");
  if (is_late()) throw DeadlineExceeded("the deadline passed before the first step");
}

void RunObserver::Check(const Segment::Step* step) const {
  const auto where = [&] { return step == nullptr ? "" : " at " + Describe(*step->attrs); };
  if (options_.stop.stop_requested()) throw Cancelled("the run was cancelled" + where());
  if (is_late()) throw DeadlineExceeded("the deadline passed" + where());
}

void RunObserver::BeforeStep(const Segment::Step& step) {
  Check(&step);
  if (options_.steps != nullptr) start_ = Clock::now();
}

void RunObserver::AfterStep(const Segment::Step& step, Stream* stream) {
  if (options_.steps != nullptr) {
    if (stream != nullptr) stream->Wait();
    const Clock::duration time = Clock::now() - start_;
    options_.steps->push_back(
        {step.attrs->name, step.attrs->op->name, step.kernel.definition->name, step.flops, time});
  }
  if (infos_ != nullptr) infos_->push_back(DescribeStep(step));
}

}  // namespace opreg
