#ifndef OPREG_TRITON_CONFIG_H_
#define OPREG_TRITON_CONFIG_H_

#include <filesystem>
#include <nlohmann/json.hpp>
#include <span>
#include <string>
#include <vector>

#include "opreg/model.h"
#include "triton/triton_api.h"

namespace opreg::triton {

// A model's config.pbtxt, in opreg's terms. Shapes are whole, with the batch axis that Triton's
// `dims` leave out. Failures throw Error. Thread-compatible.
class Config {
 public:
  explicit Config(api::Model* model);

  std::string title() const;           // Names the model in the log.
  std::filesystem::path path() const;  // As Model::Load takes it.
  LoadOptions load_options() const;    // Without devices.
  std::vector<DeviceId> first_devices() const;

  // As far as the config describes them.
  std::vector<TensorInfo> inputs() const { return Read("input"); }
  std::vector<TensorInfo> outputs() const { return Read("output"); }

  // Above 0, the config says that the first axis of every tensor counts independent rows.
  int64_t max_batch_size() const { return json_.at("max_batch_size"); }

  // Triton's --disable-auto-complete-config makes this false.
  bool may_be_completed() const { return may_be_completed_; }
  // A max_batch_size of 0 means either "no batches" or nothing at all. Triton's convention is that
  // `dims` make it the former; asking for the dynamic batcher makes it the latter again.
  bool leaves_batching_open() const;

  // Gives Triton the whole config, with the dynamic batcher if `joins_requests`.
  void Complete(std::span<const TensorInfo> inputs, std::span<const TensorInfo> outputs,
                bool joins_requests);

 private:
  std::vector<TensorInfo> Read(const char* side) const;
  // Triton takes every tensor of a model with a batch axis to have one. Only if they really go
  // by rows may it reshape them on that account.
  void Write(const char* side, std::span<const TensorInfo> tensors, bool has_batch_axis,
             bool is_by_rows);
  int64_t default_max_batch_size() const;

  api::Model* model_;
  nlohmann::json json_;
  uint64_t version_ = 0;
  bool may_be_completed_ = false;
};

// Where an instance runs. Triton leaves the choice for KIND_MODEL to us: it gets every GPU.
std::vector<DeviceId> DevicesOf(api::Kind kind, int gpu);

}  // namespace opreg::triton

#endif  // OPREG_TRITON_CONFIG_H_
