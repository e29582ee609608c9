// The state of the process and of the thread, and what front ends ask as they start.
#include <algorithm>
#include <atomic>
#include <cstdlib>

#include "base/text.h"
#include "capi/mxnet/boundary.h"
#include "capi/mxnet/host.h"
#include "frontend/imperative.h"

namespace opreg::capi {
namespace {

enum NumpyScope { kNumpyOff, kNumpyInThread, kNumpyInProcess };

constinit std::atomic<bool> process_has_numpy_shapes = false;  // It orders nothing.
constinit thread_local frontend::Mode thread_mode;
constinit thread_local bool is_recording_thread = false;
constinit thread_local int thread_bulk_size = 0;

// Programs ask for features by name, and fail on a name that is not listed. OPENCV stands for
// mx.image, and LAPACK for mx.nd.linalg. Whether there is a GPU is for MXGetGPUCount to say.
constexpr LibFeature kFeatures[] = {
    {"BLAS_APPLE", false},   {"BLAS_ATLAS", false}, {"BLAS_MKL", false},
    {"BLAS_OPEN", false},    {"CAFFE", false},      {"CPU_AVX", false},
    {"CPU_AVX2", false},     {"CPU_SSE", false},    {"CPU_SSE2", false},
    {"CPU_SSE3", false},     {"CPU_SSE4A", false},  {"CPU_SSE4_1", false},
    {"CPU_SSE4_2", false},   {"CUDA", false},       {"CUDA_RTC", false},
    {"CUDNN", false},        {"CXX14", false},      {"DEBUG", false},
    {"DIST_KVSTORE", false}, {"F16C", false},       {"INT64_TENSOR_SIZE", false},
    {"JEMALLOC", false},     {"LAPACK", true},      {"MKLDNN", false},
    {"NCCL", false},         {"OPENCV", true},      {"OPENMP", false},
    {"OPREG", true},         {"PROFILER", false},   {"SIGNAL_HANDLER", false},
    {"SSE", false},          {"TENSORRT", false},   {"TVM_OP", false}};

// Python cannot be imported without them. Creating one is refused.
constexpr const char* kDataIterators[] = {"CSVIter",
                                          "ImageDetRecordIter",
                                          "ImageRecordInt8Iter",
                                          "ImageRecordIter",
                                          "ImageRecordIter_v1",
                                          "ImageRecordUInt8Iter",
                                          "ImageRecordUInt8Iter_v1",
                                          "LibSVMIter",
                                          "MNISTIter"};

template <typename T>
int ExchangeSwitch(T& state, int value, int* previous) {
  return CallFromMxnet([&] {
    *NotNull(previous, "prev") = state;
    state = value;
  });
}

}  // namespace

frontend::Mode CurrentMode() {
  return {thread_mode.numpy_shapes || process_has_numpy_shapes.load(std::memory_order_relaxed),
          thread_mode.is_training};
}

}  // namespace opreg::capi

using namespace opreg;
using namespace opreg::capi;

int MXLibInfoFeatures(const LibFeature** features, size_t* size) {
  return CallFromMxnet([&] {
    *NotNull(features, "features") = kFeatures;
    *NotNull(size, "size") = std::size(kFeatures);
  });
}

int MXRandomSeedContext(int seed, int /*dev_type*/, int /*dev_id*/) { return MXRandomSeed(seed); }

int MXStorageEmptyCache(int dev_type, int dev_id) {
  return CallFromMxnet([&] { ReleaseImperativeMemory(Context::FromCodes(dev_type, dev_id)); });
}

int MXGetEnv(const char* name, const char** value) {
  return CallFromMxnet([&] { *NotNull(value, "value") = std::getenv(NotNull(name, "name")); });
}

int MXSetEnv(const char* name, const char* value) {
  return CallFromMxnet([&] {
    NotNull(name, "name");
    Require((value != nullptr ? setenv(name, value, 1) : unsetenv(name)) == 0,
            "cannot set the environment variable ", Quoted(name));
  });
}

int NNAPISetLastError(const char* message) {
  CallFromC([&] {
    SetHostError(NotNull(message, "message"));
    Fail(message);
  });
  return 0;
}

int MXSetIsNumpyShape(int is_np_shape, int* prev) {
  return CallFromMxnet([&] {
    Require(is_np_shape >= kNumpyOff && is_np_shape <= kNumpyInProcess, "is_np_shape is ",
            is_np_shape, ", but must be 0, 1 or 2");
    *NotNull(prev, "prev") = static_cast<int>(CurrentMode().numpy_shapes);
    thread_mode.numpy_shapes = is_np_shape != kNumpyOff;
    if (is_np_shape == kNumpyInThread) return;
    process_has_numpy_shapes.store(is_np_shape == kNumpyInProcess, std::memory_order_relaxed);
  });
}

int MXIsNumpyShape(int* curr) {
  return CallFromMxnet([&] {
    *NotNull(curr, "curr") = process_has_numpy_shapes.load(std::memory_order_relaxed)
                                 ? kNumpyInProcess
                             : thread_mode.numpy_shapes ? kNumpyInThread
                                                        : kNumpyOff;
  });
}

int MXAutogradSetIsTraining(int is_training, int* prev) {
  return ExchangeSwitch(thread_mode.is_training, is_training, prev);
}

int MXAutogradIsTraining(bool* curr) {
  return CallFromMxnet([&] { *NotNull(curr, "curr") = thread_mode.is_training; });
}

int MXAutogradSetIsRecording(int is_recording, int* prev) {
  return ExchangeSwitch(is_recording_thread, is_recording, prev);
}

int MXAutogradIsRecording(bool* curr) {
  return CallFromMxnet([&] { *NotNull(curr, "curr") = is_recording_thread; });
}

int MXEngineSetBulkSize(int bulk_size, int* prev_bulk_size) {
  return ExchangeSwitch(thread_bulk_size, bulk_size, prev_bulk_size);
}

int MXKVStoreIsWorkerNode(int* ret) {
  return CallFromMxnet([&] { *NotNull(ret, "ret") = 1; });
}

int MXListFunctions(uint32_t* out_size, FunctionHandle** out_array) {
  return CallFromMxnet([&] {
    *NotNull(out_size, "out_size") = 0;
    *NotNull(out_array, "out_array") = nullptr;
  });
}

int MXListDataIters(uint32_t* out_size, DataIterCreator** out_array) {
  return CallFromMxnet([&] {
    *NotNull(out_size, "out_size") = std::size(kDataIterators);
    *NotNull(out_array, "out_array") = reinterpret_cast<void**>(const_cast<char**>(kDataIterators));
  });
}

int MXDataIterGetIterInfo(DataIterCreator creator, const char** name, const char** description,
                          uint32_t* num_args, const char*** arg_names, const char*** arg_type_infos,
                          const char*** arg_descriptions) {
  return CallFromMxnet([&] {
    Require(std::ranges::count(kDataIterators, creator) > 0,
            "the creator is not that of an iterator");
    *NotNull(name, "name") = static_cast<const char*>(creator);
    *NotNull(description, "description") = "opreg lacks this iterator.";
    *NotNull(num_args, "num_args") = 0;
    for (const char*** list : {arg_names, arg_type_infos, arg_descriptions}) {
      *NotNull(list, "a list") = nullptr;
    }
  });
}
