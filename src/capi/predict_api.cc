// MXPred*: a thin layer over Predictor.
#include <cstring>
#include <set>
#include <span>

#include "base/c_boundary.h"
#include "base/text.h"
#include "capi/arrays.h"
#include "capi/handles.h"
#include "capi/mxnet/boundary.h"
#include "capi/mxnet/host.h"
#include "capi/predictor.h"
#include "format/json.h"
#include "frontend/context.h"
#include "opreg/c_predict_api.h"

namespace opreg::capi {
namespace {

// Lets a Shape be looked up among extents, without allocating.
struct ByExtents {
  using is_transparent = void;  // NOLINT(readability-identifier-naming)
  bool operator()(const auto& a, const auto& b) const {
    return std::lexicographical_compare(a.begin(), a.end(), b.begin(), b.end());
  }
};

struct PredictorObject final : Object {
  static constexpr const char* kNoun = "a predictor";

  explicit PredictorObject(Predictor initial) : predictor(std::move(initial)) {}

  TensorView Output(uint32_t index) const {
    Require(index < predictor.plan().outputs().size(), "output index ", index,
            " is out of range: there are ", predictor.plan().outputs().size(), " outputs");
    return predictor.Describe(index);
  }

  void Forward() {
    predictor.Forward();
    const Plan& plan = predictor.plan();
    for (size_t i = plan.outputs().size(); i < plan.results().size(); ++i) {
      if (plan.is_monitored_input(i) && !monitor_inputs) continue;
      NDArray array = NDArray::CopyOf(predictor.Read(i));
      monitor_host.RequireRunning("the monitor");
      monitor(plan.results()[i].name.c_str(), NewHandle(std::move(array)), monitor_argument);
    }
  }

  Predictor predictor;
  // All that were handed out, which must stay valid.
  std::set<std::vector<uint32_t>, ByExtents> shapes;
  PredMonitorCallback monitor = nullptr;
  void* monitor_argument = nullptr;
  bool monitor_inputs = false;
  Host monitor_host;
};

struct ShapeArguments {
  ByName<Shape> Read() const {
    ByName<Shape> shapes;
    for (uint32_t i = 0; i < count; ++i) {
      const char* key = NotNull(NotNull(keys, "input_keys")[i], "input_keys[i]");
      shapes[key] =
          WithContext([&] { return Str("input ", Quoted(key)); }, [&] { return Read(i); });
    }
    return shapes;
  }

  Shape Read(uint32_t index) const {
    const uint32_t first = NotNull(bounds, "input_shape_indptr")[index];
    const uint32_t last = bounds[index + 1];
    Require(first < last, "input_shape_indptr goes from ", first, " to ", last,
            ", but a shape needs at least one axis");
    Shape shape = Shape::OfRank(last - first);
    for (uint32_t i = first; i < last; ++i)
      shape[i - first] = NotNull(extents, "input_shape_data")[i];
    shape.CheckLimits();
    Require(shape.size() > 0, "shape ", shape, " has an extent of 0");
    return shape;
  }

  uint32_t count;
  const char** keys;
  const uint32_t* bounds;
  const uint32_t* extents;
};

struct CreateArguments {
  // Makes `count` predictors, or none. `customize` completes the request.
  int Create(PredictorHandle* out, int count, FunctionRef<void(PlanRequest&)> customize) const {
    return CallFromC([&] {
      Require(count >= 1, "num_threads must be at least 1, but is ", count);
      const std::span handles(NotNull(out, "out"), count);
      std::fill(handles.begin(), handles.end(), nullptr);
      PlanRequest request = RequestFor(frontend::Context::FromCodes(dev_type, dev_id));
      request.shapes = shapes.Read();
      customize(request);
      const std::shared_ptr<const LoadedModel> model = Load();
      try {
        for (void*& handle : handles) {
          handle = MakeHandle(std::make_unique<PredictorObject>(Predictor(model, request)));
        }
      } catch (...) {
        for (void*& handle : handles) FreeHandle<PredictorObject>(std::exchange(handle, nullptr));
        throw;
      }
    });
  }

  std::shared_ptr<const LoadedModel> Load() const {
    Require(param_size >= 0, "param_size is negative: ", param_size);
    if (param_size > 0) NotNull(param_bytes, "param_bytes");
    const std::string_view json =
        WithContext([] { return "symbol JSON"; },
                    [&] { return DelimitJsonObject(NotNull(symbol_json, "symbol_json_str")); });
    return LoadedModel::Load(
        json, {static_cast<const char*>(param_bytes), static_cast<size_t>(param_size)});
  }

  const char* symbol_json;
  const void* param_bytes;
  int param_size;
  int dev_type;
  int dev_id;
  ShapeArguments shapes;
};

}  // namespace
}  // namespace opreg::capi

using namespace opreg;
using namespace opreg::capi;

int MXPredCreate(const char* symbol_json_str, const void* param_bytes, int param_size, int dev_type,
                 int dev_id, uint32_t num_input_nodes, const char** input_keys,
                 const uint32_t* input_shape_indptr, const uint32_t* input_shape_data,
                 PredictorHandle* out) {
  const ShapeArguments shapes{num_input_nodes, input_keys, input_shape_indptr, input_shape_data};
  return CreateArguments{symbol_json_str, param_bytes, param_size, dev_type, dev_id, shapes}.Create(
      out, 1, [](PlanRequest&) {});
}

int MXPredCreateEx(const char* symbol_json_str, const void* param_bytes, int param_size,
                   int dev_type, int dev_id, uint32_t num_input_nodes, const char** input_keys,
                   const uint32_t* input_shape_indptr, const uint32_t* input_shape_data,
                   uint32_t num_provided_arg_dtypes, const char** provided_arg_dtype_names,
                   const int* provided_arg_dtypes, PredictorHandle* out) {
  const auto add_dtypes = [&](PlanRequest& request) {
    for (uint32_t i = 0; i < num_provided_arg_dtypes; ++i) {
      const char* name = NotNull(NotNull(provided_arg_dtype_names, "provided_arg_dtype_names")[i],
                                 "provided_arg_dtype_names[i]");
      const int code = NotNull(provided_arg_dtypes, "provided_arg_dtypes")[i];
      const std::optional<DType> dtype = DTypeFromCode(code);
      Require(dtype || code == -1, "dtype ", code, " of ", Quoted(name), " is not supported");
      request.dtypes[name] = dtype.value_or(DType::kUnknown);
    }
  };
  const ShapeArguments shapes{num_input_nodes, input_keys, input_shape_indptr, input_shape_data};
  return CreateArguments{symbol_json_str, param_bytes, param_size, dev_type, dev_id, shapes}.Create(
      out, 1, add_dtypes);
}

int MXPredCreatePartialOut(const char* symbol_json_str, const void* param_bytes, int param_size,
                           int dev_type, int dev_id, uint32_t num_input_nodes,
                           const char** input_keys, const uint32_t* input_shape_indptr,
                           const uint32_t* input_shape_data, uint32_t num_output_nodes,
                           const char** output_keys, PredictorHandle* out) {
  const auto add_outputs = [&](PlanRequest& request) {
    request.outputs = ReadNames(output_keys, num_output_nodes, "output_keys");
  };
  const ShapeArguments shapes{num_input_nodes, input_keys, input_shape_indptr, input_shape_data};
  return CreateArguments{symbol_json_str, param_bytes, param_size, dev_type, dev_id, shapes}.Create(
      out, 1, add_outputs);
}

int MXPredCreateMultiThread(const char* symbol_json_str, const void* param_bytes, int param_size,
                            int dev_type, int dev_id, uint32_t num_input_nodes,
                            const char** input_keys, const uint32_t* input_shape_indptr,
                            const uint32_t* input_shape_data, int num_threads,
                            PredictorHandle* out) {
  const ShapeArguments shapes{num_input_nodes, input_keys, input_shape_indptr, input_shape_data};
  return CreateArguments{symbol_json_str, param_bytes, param_size, dev_type, dev_id, shapes}.Create(
      out, num_threads, [](PlanRequest&) {});
}

int MXPredReshape(uint32_t num_input_nodes, const char** input_keys,
                  const uint32_t* input_shape_indptr, const uint32_t* input_shape_data,
                  PredictorHandle handle, PredictorHandle* out) {
  return CallFromC([&] {
    NotNull(out, "out");
    const ShapeArguments shapes{num_input_nodes, input_keys, input_shape_indptr, input_shape_data};
    Predictor reshaped = Locked<PredictorObject>(handle)->predictor.Reshaped(shapes.Read());
    *out = MakeHandle(std::make_unique<PredictorObject>(std::move(reshaped)));
  });
}

int MXPredGetOutputShape(PredictorHandle handle, uint32_t index, uint32_t** shape_data,
                         uint32_t* shape_ndim) {
  return CallFromC([&] {
    const Locked<PredictorObject> object(handle);
    const Shape shape = object->Output(index).shape();
    Require(shape.is_known(), "the shape of output ", index, " depends on the data: it is ", shape,
            " until MXPredForward has run");
    auto known = object->shapes.find(shape);
    if (known == object->shapes.end()) known = object->shapes.insert(ToExtents(shape)).first;
    *NotNull(shape_data, "shape_data") = const_cast<uint32_t*>(known->data());
    *NotNull(shape_ndim, "shape_ndim") = known->size();
  });
}

int MXPredGetOutputType(PredictorHandle handle, uint32_t out_index, int* out_dtype) {
  return CallFromC([&] {
    const DType dtype = Locked<PredictorObject>(handle)->Output(out_index).dtype();
    Require(dtype != DType::kUnknown, "the dtype of output ", out_index,
            " is not known until MXPredForward has run");
    *NotNull(out_dtype, "out_dtype") = static_cast<int>(dtype);
  });
}

int MXPredSetInput(PredictorHandle handle, const char* key, const float* data, uint32_t size) {
  return CallFromC([&] {
    Locked<PredictorObject>(handle)->predictor.SetInput(NotNull(key, "key"), NotNull(data, "data"),
                                                        size);
  });
}

int MXPredForward(PredictorHandle handle) {
  return CallFromC([&] { Locked<PredictorObject>(handle)->Forward(); });
}

int MXPredPartialForward(PredictorHandle handle, int step, int* step_left) {
  return CallFromC([&] {
    *NotNull(step_left, "step_left") = 0;
    const Locked<PredictorObject> object(handle);
    if (step == 0) object->Forward();
  });
}

int MXPredGetOutput(PredictorHandle handle, uint32_t index, float* data, uint32_t size) {
  return CallFromC([&] {
    const Locked<PredictorObject> object(handle);
    object->Output(index);  // Checks the index.
    const TensorView output = object->predictor.Read(index);
    Require(size == output.shape().size(), "output ", index, " has shape ", output.shape(), " and ",
            output.shape().size(), " elements, but there is room for ", size);
    if (size > 0) std::memcpy(NotNull(data, "data"), output.data(), output.bytes());
  });
}

int MXPredSetMonitorCallback(PredictorHandle handle, PredMonitorCallback callback,
                             void* callback_handle, bool monitor_all) {
  return CallFromC([&] {
    const Locked<PredictorObject> object(handle);
    object->predictor.Monitor(callback != nullptr);
    object->monitor = callback;
    object->monitor_argument = callback_handle;
    object->monitor_inputs = monitor_all;
    object->monitor_host = Host();
  });
}

int MXPredFree(PredictorHandle handle) {
  return CallFromC([&] { FreeHandle<PredictorObject>(handle); });
}
