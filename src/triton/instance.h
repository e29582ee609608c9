#ifndef OPREG_TRITON_INSTANCE_H_
#define OPREG_TRITON_INSTANCE_H_

#include <span>
#include <vector>

#include "opreg/model.h"
#include "triton/request.h"
#include "triton/served_model.h"
#include "triton/watchdog.h"

namespace opreg::triton {

// One of the places in which Triton runs a model, each on a thread of its own. Thread-compatible.
class Instance {
 public:
  // `served` must outlive it. Throws Error.
  Instance(api::Instance* handle, ServedModel& served);

  // Answers every request. Those that can be joined run as one, and one that is bad fails alone.
  void Execute(std::span<Request> requests);

 private:
  using Batch = std::span<Request* const>;

  void Serve(Batch batch);
  std::vector<Tensor> Compute(Batch batch, Times& times);
  void Answer(Batch batch, std::span<const Tensor> outputs, const Times& times);

  api::Instance* const handle_;
  const ServedModel& served_;
  const Model model_;
  Watchdog watchdog_;
};

}  // namespace opreg::triton

#endif  // OPREG_TRITON_INSTANCE_H_
