#ifndef OPREG_TRITON_SERVED_MODEL_H_
#define OPREG_TRITON_SERVED_MODEL_H_

#include <filesystem>
#include <mutex>
#include <span>
#include <vector>

#include "opreg/model.h"
#include "triton/batching.h"
#include "triton/triton_api.h"

namespace opreg::triton {

// One version of a model, which all its instances share. Thread-safe.
class ServedModel {
 public:
  // Loads it, and completes its config. Throws Error, naming what the config must add.
  explicit ServedModel(api::Model* handle);

  // The model on these devices, warmed up. All share the weights on the host. Throws Error.
  Model On(const std::vector<DeviceId>& devices);

  // In the order of the model's, under the names that clients know.
  std::span<const TensorInfo> outputs() const { return outputs_; }
  bool has_batch_axis() const { return has_batch_axis_; }  // As Triton counts requests.
  // A run on `device` takes further requests while it has fewer bytes of input than this.
  int64_t bytes_to_join(DeviceId device) const {
    return !joins_requests_ ? 0 : device.is_gpu() ? INT64_MAX : bytes_on_cpu_;
  }

 private:
  std::filesystem::path path_;
  LoadOptions options_;
  Example example_;
  std::vector<TensorInfo> outputs_;
  bool has_batch_axis_ = false;
  bool joins_requests_ = false;
  int64_t bytes_on_cpu_ = INT64_MAX;

  std::mutex mutex_;
  std::vector<Model> models_;  // One for each list of devices. Guarded by `mutex_`.
};

}  // namespace opreg::triton

#endif  // OPREG_TRITON_SERVED_MODEL_H_
