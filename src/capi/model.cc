// opreg/c_api.h: a thin layer over Model and Session.
#include "opreg/model.h"

#include <algorithm>
#include <memory_resource>

#include "base/c_boundary.h"
#include "capi/tensors.h"
#include "runtime/checkpoint.h"

using namespace opreg;
using namespace opreg::capi;

struct OpregModel {
  explicit OpregModel(const Model& loaded)
      : model(loaded), inputs(Describe(model.inputs())), outputs(Describe(model.outputs())) {
    for (const DeviceId device : model.devices()) devices.push_back(WriteDevice(device));
  }

  static std::vector<OpregTensor> Describe(std::span<const TensorInfo> infos) {
    std::vector<OpregTensor> tensors;
    for (const TensorInfo& info : infos) {
      tensors.push_back(WriteView(info.name.c_str(), {"", nullptr, info.shape, info.dtype}));
    }
    return tensors;
  }

  const Model model;
  const std::vector<OpregTensor> inputs;
  const std::vector<OpregTensor> outputs;
  std::vector<OpregDevice> devices;
};

struct OpregSession {
  const Model model;
  Session session;
};

struct OpregCancellation {
  std::stop_source source;
};

namespace {

std::vector<TensorInfo> ReadInfos(const OpregTensor* tensors, size_t count) {
  std::vector<TensorInfo> infos;
  for (const OpregTensor& tensor : ListAt(tensors, count, "inputs")) {
    infos.push_back(ReadInfo(tensor));
  }
  return infos;
}

LoadOptions ReadOptions(const OpregLoadOptions* given) {
  if (given == nullptr) return {};
  const bool has_precision = given->struct_size != offsetof(OpregLoadOptions, precision);
  if (has_precision) CheckStructSize(*given);
  LoadOptions options{.inputs = ReadInfos(given->inputs, given->num_inputs),
                      .threads = given->threads,
                      .allow_tf32 = given->allow_tf32 != 0,
                      .memory_limit = given->memory_limit};
  if (has_precision) options.precision = static_cast<DType>(given->precision);
  for (const OpregDevice& device : ListAt(given->devices, given->num_devices, "devices")) {
    options.devices.push_back(ReadDevice(device));
  }
  for (const char* name : ListAt(given->outputs, given->num_outputs, "outputs")) {
    options.outputs.emplace_back(NotNull(name, "outputs[i]"));
  }
  return options;
}

struct Profile : OpregProfile {
  std::vector<StepTime> times;
  std::vector<OpregStepTime> written;
};

// The arguments of one run. Up to 64 tensors and without a profile, it allocates nothing.
class Arguments {
 public:
  Arguments(const OpregTensor* given_inputs, size_t num_inputs, const OpregRunOptions* given) {
    if (given != nullptr) Read(*given);
    Read(ListAt(given_inputs, num_inputs, "inputs"), inputs);
  }

  std::span<const MutableTensorView> ReadOutputs(const OpregTensor* tensors, size_t count) {
    Read(ListAt(tensors, count, "outputs"), outputs_);
    return outputs_;
  }

  // After the run has succeeded.
  void DeliverProfile() {
    if (profile_ == nullptr) return;
    for (const StepTime& step : profile_->times) {
      profile_->written.push_back(
          {step.node.c_str(), step.op.c_str(), step.kernel.c_str(), step.flops, step.time.count()});
    }
    profile_->steps = profile_->written.data();
    profile_->num_steps = profile_->written.size();
    *profile_out_ = profile_.release();
  }

 private:
  template <typename View>
  static void Read(std::span<const OpregTensor> tensors, std::pmr::vector<View>& views) {
    views.reserve(tensors.size());
    for (const OpregTensor& tensor : tensors) views.push_back(ReadView(tensor));
  }

  void Read(const OpregRunOptions& given) {
    using Clock = std::chrono::steady_clock;
    if (given.struct_size != offsetof(OpregRunOptions, stream)) {
      CheckStructSize(given);
      if (given.stream != nullptr) options.stream = given.stream->native_handle;
    }
    if (given.timeout_ns != 0) {
      const Clock::time_point now = Clock::now();
      const std::chrono::nanoseconds timeout(std::max<int64_t>(given.timeout_ns, 0));
      options.deadline = now + std::min(timeout, Clock::time_point::max() - now);
    }
    if (given.cancellation != nullptr) options.stop = given.cancellation->source.get_token();
    options.threads = static_cast<int>(std::clamp<int64_t>(given.threads, INT32_MIN, INT32_MAX));
    if (given.profile == nullptr) return;
    profile_out_ = given.profile;
    *profile_out_ = nullptr;
    profile_ = std::make_unique<Profile>();
    options.steps = &profile_->times;
  }

  alignas(TensorView) std::byte room_[64 * sizeof(TensorView)];
  std::pmr::monotonic_buffer_resource memory_{room_, sizeof room_};
  std::pmr::vector<MutableTensorView> outputs_{&memory_};
  std::unique_ptr<Profile> profile_;
  OpregProfile** profile_out_ = nullptr;

 public:
  std::pmr::vector<TensorView> inputs{&memory_};
  RunOptions options;
};

std::span<OpregTensor> RoomForOutputs(const Model& model, OpregTensor* outputs, size_t count) {
  Require(count == model.outputs().size(), "the model has ", model.outputs().size(),
          " outputs, but there is room for ", count);
  return ListAt(outputs, count, "outputs");
}

// For the functions that fill `outputs`, which may be the same array as their inputs.
OpregStatus StatusOrZeros(OpregTensor* outputs, size_t count, FunctionRef<void()> body) {
  const OpregStatus status = StatusOf(body);
  if (status != OPREG_OK && outputs != nullptr) std::fill_n(outputs, count, OpregTensor{});
  return status;
}

template <typename T>
OpregStatus GetList(const OpregModel* model, const std::vector<T> OpregModel::*list,
                    const T** items, size_t* count) {
  return StatusOf([&] {
    *NotNull(items, "the list") = (NotNull(model, "model")->*list).data();
    *NotNull(count, "count") = (model->*list).size();
  });
}

}  // namespace

const char* OpregGetLastError() { return LastError(); }

const char* OpregGetVersion() { return OPREG_VERSION; }

void OpregProfileFree(OpregProfile* profile) { delete static_cast<Profile*>(profile); }

OpregStatus OpregCancellationCreate(OpregCancellation** cancellation) {
  return StatusOf([&] {
    *NotNull(cancellation, "cancellation") = nullptr;
    *cancellation = new OpregCancellation;
  });
}

OpregStatus OpregCancellationRequest(OpregCancellation* cancellation) {
  return StatusOf([&] { NotNull(cancellation, "cancellation")->source.request_stop(); });
}

void OpregCancellationFree(OpregCancellation* cancellation) { delete cancellation; }

OpregStatus OpregModelLoad(const char* path, const OpregLoadOptions* options, OpregModel** model) {
  return OpregModelLoadCheckpoint(path, -1, nullptr, options, model);
}

OpregStatus OpregModelLoadCheckpoint(const char* path, int64_t epoch, const char* parameter_file,
                                     const OpregLoadOptions* options, OpregModel** model) {
  return StatusOf([&] {
    *NotNull(model, "model") = nullptr;
    Require(epoch == -1 || parameter_file == nullptr, "give an epoch or a file, but not both");
    const ModelName name = {NotNull(path, "path"),
                            epoch == -1 ? std::nullopt : std::optional(epoch),
                            parameter_file == nullptr ? "" : parameter_file};
    *model = new OpregModel(LoadCheckpoint(name, ReadOptions(options)));
  });
}

OpregStatus OpregModelFromMemory(const char* symbol_json, size_t symbol_size,
                                 const void* parameters, size_t parameters_size,
                                 const OpregLoadOptions* options, OpregModel** model) {
  return StatusOf([&] {
    *NotNull(model, "model") = nullptr;
    const auto bytes = ListAt(static_cast<const char*>(parameters), parameters_size, "parameters");
    *model = new OpregModel(Model::FromMemory({NotNull(symbol_json, "symbol_json"), symbol_size},
                                              {bytes.data(), bytes.size()}, ReadOptions(options)));
  });
}

void OpregModelFree(OpregModel* model) {
  const KeepErrno keep;
  delete model;
}

OpregStatus OpregModelGetInputs(const OpregModel* model, const OpregTensor** inputs,
                                size_t* count) {
  return GetList<OpregTensor>(model, &OpregModel::inputs, inputs, count);
}

OpregStatus OpregModelGetOutputs(const OpregModel* model, const OpregTensor** outputs,
                                 size_t* count) {
  return GetList<OpregTensor>(model, &OpregModel::outputs, outputs, count);
}

OpregStatus OpregModelGetDevices(const OpregModel* model, const OpregDevice** devices,
                                 size_t* count) {
  return GetList<OpregDevice>(model, &OpregModel::devices, devices, count);
}

OpregStatus OpregModelInferOutputs(const OpregModel* model, const OpregTensor* inputs,
                                   size_t num_inputs, OpregTensor* outputs, size_t num_outputs) {
  return StatusOrZeros(outputs, num_outputs, [&] {
    const auto room = RoomForOutputs(NotNull(model, "model")->model, outputs, num_outputs);
    const std::vector<TensorInfo> infos = model->model.InferOutputs(ReadInfos(inputs, num_inputs));
    for (size_t i = 0; i < room.size(); ++i) {
      room[i] = WriteView(model->outputs[i].name, {"", nullptr, infos[i].shape, infos[i].dtype});
    }
  });
}

OpregStatus OpregModelWarmUp(const OpregModel* model, const OpregTensor* inputs,
                             size_t num_inputs) {
  return StatusOf([&] { NotNull(model, "model")->model.WarmUp(ReadInfos(inputs, num_inputs)); });
}

OpregStatus OpregModelRun(const OpregModel* model, const OpregTensor* inputs, size_t num_inputs,
                          OpregTensor* outputs, size_t num_outputs,
                          const OpregRunOptions* options) {
  return StatusOrZeros(outputs, num_outputs, [&] {
    Arguments arguments(inputs, num_inputs, options);
    const auto room = RoomForOutputs(NotNull(model, "model")->model, outputs, num_outputs);
    std::vector<std::unique_ptr<Tensor>> owners;
    for (Tensor& tensor : model->model.Run(arguments.inputs, arguments.options)) {
      owners.push_back(std::make_unique<Tensor>(std::move(tensor)));
    }
    arguments.DeliverProfile();  // The last that can fail.
    for (size_t i = 0; i < room.size(); ++i) {
      room[i] = WriteView(owners[i]->name().c_str(), owners[i]->view());
      room[i].owner = owners[i].release();
    }
  });
}

OpregStatus OpregModelRunInto(const OpregModel* model, const OpregTensor* inputs, size_t num_inputs,
                              const OpregTensor* outputs, size_t num_outputs,
                              const OpregRunOptions* options) {
  return StatusOf([&] {
    Arguments arguments(inputs, num_inputs, options);
    NotNull(model, "model")
        ->model.RunInto(arguments.inputs, arguments.ReadOutputs(outputs, num_outputs),
                        arguments.options);
    arguments.DeliverProfile();
  });
}

OpregStatus OpregModelCount(const OpregModel* model, int counter, const OpregDevice* device,
                            int64_t* count) {
  return StatusOf([&] {
    const Model& own = NotNull(model, "model")->model;
    const auto which = static_cast<Counter>(counter);
    *NotNull(count, "count") =
        device == nullptr ? own.Count(which) : own.Count(which, ReadDevice(*device));
  });
}

OpregStatus OpregModelReleaseMemory(const OpregModel* model) {
  return StatusOf([&] { NotNull(model, "model")->model.ReleaseMemory(); });
}

OpregStatus OpregSessionCreate(const OpregModel* model, const OpregDevice* device,
                               OpregSession** session) {
  return StatusOf([&] {
    *NotNull(session, "session") = nullptr;
    const Model& own = NotNull(model, "model")->model;
    Session made = device == nullptr ? Session(own) : Session(own, ReadDevice(*device));
    *session = new OpregSession{own, std::move(made)};
  });
}

void OpregSessionFree(OpregSession* session) {
  const KeepErrno keep;
  delete session;
}

OpregStatus OpregSessionGetDevice(const OpregSession* session, OpregDevice* device) {
  return StatusOf([&] {
    *NotNull(device, "device") = WriteDevice(NotNull(session, "session")->session.device());
  });
}

OpregStatus OpregSessionRun(OpregSession* session, const OpregTensor* inputs, size_t num_inputs,
                            OpregTensor* outputs, size_t num_outputs,
                            const OpregRunOptions* options) {
  return StatusOf([&] {
    Arguments arguments(inputs, num_inputs, options);
    const auto room = RoomForOutputs(NotNull(session, "session")->model, outputs, num_outputs);
    const auto views = session->session.Run(arguments.inputs, arguments.options);
    arguments.DeliverProfile();
    for (size_t i = 0; i < room.size(); ++i) {
      room[i] = WriteView(session->model.outputs()[i].name.c_str(), views[i]);
    }
  });
}

OpregStatus OpregSessionRunInto(OpregSession* session, const OpregTensor* inputs, size_t num_inputs,
                                const OpregTensor* outputs, size_t num_outputs,
                                const OpregRunOptions* options) {
  return StatusOf([&] {
    Arguments arguments(inputs, num_inputs, options);
    NotNull(session, "session")
        ->session.RunInto(arguments.inputs, arguments.ReadOutputs(outputs, num_outputs),
                          arguments.options);
    arguments.DeliverProfile();
  });
}
