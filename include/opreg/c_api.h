/* opreg/model.h for C99, and for other languages. That header describes what each call does.
 *
 *   OpregModel* model = NULL;
 *   OpregTensor input = {.data = image, .rank = 4, .shape = {1, 3, 224, 224}}, output;
 *   if (OpregModelLoad("resnet18", NULL, &model) ||
 *       OpregModelRun(model, &input, 1, &output, 1, NULL)) {
 *     fprintf(stderr, "%s\n", OpregGetLastError());
 *   } else {
 *     Use(output.data);
 *     OpregTensorFree(&output);
 *   }
 *   OpregModelFree(model);
 *
 * Any function may be called from any thread. A model and a cancellation may be used by many at
 * once, a session by one at a time, and nothing while it is being freed. Freeing NULL does nothing.
 * Options may be NULL, and all their zeros are defaults. */
#ifndef OPREG_C_API_H_
#define OPREG_C_API_H_

/* NOLINTBEGIN(modernize-use-using): this is C. */
#include <stddef.h>
#include <stdint.h>

#include "opreg/export.h"

#ifdef __cplusplus
extern "C" {
#endif

/* All that is not OPREG_OK is a failure with a message, and more kinds may be added. */
typedef int OpregStatus;
enum {
  OPREG_OK = 0,
  OPREG_ERROR = -1,
  OPREG_CANCELLED = -2,
  OPREG_DEADLINE_EXCEEDED = -3,
  OPREG_MEMORY_LIMIT_EXCEEDED = -4,
  OPREG_OUT_OF_MEMORY = -5, /* On the host. */
  OPREG_DEVICE_OUT_OF_MEMORY = -6,
  OPREG_DEVICE_FAILED = -7
};

/* This thread's latest error, or "". Valid until this thread's next failure. */
OPREG_API const char* OpregGetLastError(void);

OPREG_API const char* OpregGetVersion(void); /* Such as "1.2.3". */

enum {
  OPREG_DTYPE_UNKNOWN = -1,
  OPREG_FLOAT32 = 0,
  OPREG_FLOAT64 = 1,
  OPREG_FLOAT16 = 2,
  OPREG_UINT8 = 3,
  OPREG_INT32 = 4,
  OPREG_INT8 = 5,
  OPREG_INT64 = 6,
  OPREG_BOOL = 7,
  OPREG_BFLOAT16 = 12
};
enum { OPREG_CPU = 0, OPREG_GPU = 1 };
enum { OPREG_MAX_RANK = 12 };

typedef struct OpregDevice {
  int32_t type; /* OPREG_CPU or OPREG_GPU. */
  int32_t index;
} OpregDevice;

/* From "cpu", "gpu" or "gpu:1". */
OPREG_API OpregStatus OpregDeviceParse(const char* text, OpregDevice* device);

/* A dense, row-major tensor. Its zeros say float32 on the CPU. Where a tensor is only described,
 * `data` is NULL, and -1 leaves the dtype, the rank or an extent open. */
typedef struct OpregTensor {
  const char* name; /* If NULL or "", its position in the list tells which it is. */
  void* data;       /* Aligned for one element. That of an input is never written. */
  int32_t dtype;
  int32_t rank;
  int64_t shape[OPREG_MAX_RANK];
  OpregDevice device;
  void* owner; /* Leave it alone. Not NULL if the tensor needs OpregTensorFree. */
} OpregTensor;

/* Frees the name and the data of a tensor from OpregModelRun, and zeroes it. Any other tensor is
 * left as it is. */
OPREG_API void OpregTensorFree(OpregTensor* tensor);

/* One of opreg's streams on a GPU, for DLPack's handover: a producer makes the stream wait for the
 * work on its tensor, and the tensor may be used once the stream has been finished, or by a run
 * that is given the stream. A stream of the caller's own is {.native_handle = stream}. */
typedef struct OpregStream {
  void* native_handle; /* With CUDA, a cudaStream_t. */
  void* owner;         /* Leave it alone. */
} OpregStream;

/* A failure zeroes `stream`. */
OPREG_API OpregStatus OpregStreamTake(const OpregDevice* device, OpregStream* stream);
/* Waits for it. Even if that fails, gives it back and zeroes it. One of zeros is left as it is. */
OPREG_API OpregStatus OpregStreamFinish(OpregStream* stream);

typedef struct OpregModel OpregModel;
typedef struct OpregSession OpregSession;
typedef struct OpregCancellation OpregCancellation;

/* Both kinds of options only ever grow at their end. Start them as {.struct_size = sizeof options},
 * which tells the library which fields a program was compiled with. */
typedef struct OpregLoadOptions {
  size_t struct_size;
  const OpregDevice* devices;
  size_t num_devices;
  const OpregTensor* inputs; /* Descriptions, to which runs are held. */
  size_t num_inputs;
  const char* const* outputs;
  size_t num_outputs;
  int32_t threads;
  int32_t allow_tf32;
  int64_t memory_limit;
  int32_t precision; /* OPREG_FLOAT32, OPREG_BFLOAT16 or OPREG_FLOAT16. */
} OpregLoadOptions;

typedef struct OpregStepTime {
  const char* node;
  const char* op;
  const char* kernel;
  double flops;
  int64_t nanoseconds;
} OpregStepTime;

/* Only the library makes one. */
typedef struct OpregProfile {
  const OpregStepTime* steps;
  size_t num_steps;
} OpregProfile;

OPREG_API void OpregProfileFree(OpregProfile* profile);

typedef struct OpregRunOptions {
  size_t struct_size;
  int64_t timeout_ns; /* From the call. 0 is none, and a negative one has passed already. */
  const OpregCancellation* cancellation;
  OpregProfile** profile; /* Gets the times of the steps, or NULL after a failure. */
  int64_t threads;
  const OpregStream* stream; /* That fills the inputs on a GPU, and reads the outputs there. */
} OpregRunOptions;

/* Once it is requested, all runs that have it, or get it later, end with OPREG_CANCELLED. */
OPREG_API OpregStatus OpregCancellationCreate(OpregCancellation** cancellation);
OPREG_API OpregStatus OpregCancellationRequest(OpregCancellation* cancellation);
OPREG_API void OpregCancellationFree(OpregCancellation* cancellation);

/* A failure stores NULL. The arguments are copied. */
OPREG_API OpregStatus OpregModelLoad(const char* path, const OpregLoadOptions* options,
                                     OpregModel** model);
/* With the parameters of `epoch`, or from `parameter_file`. -1 and NULL leave them to the path. */
OPREG_API OpregStatus OpregModelLoadCheckpoint(const char* path, int64_t epoch,
                                               const char* parameter_file,
                                               const OpregLoadOptions* options, OpregModel** model);
OPREG_API OpregStatus OpregModelFromMemory(const char* symbol_json, size_t symbol_size,
                                           const void* parameters, size_t parameters_size,
                                           const OpregLoadOptions* options, OpregModel** model);
/* Its sessions, and the tensors that it returned, go on working. */
OPREG_API void OpregModelFree(OpregModel* model);

/* The lists live as long as the model. */
OPREG_API OpregStatus OpregModelGetInputs(const OpregModel* model, const OpregTensor** inputs,
                                          size_t* count);
OPREG_API OpregStatus OpregModelGetOutputs(const OpregModel* model, const OpregTensor** outputs,
                                           size_t* count);
OPREG_API OpregStatus OpregModelGetDevices(const OpregModel* model, const OpregDevice** devices,
                                           size_t* count);

/* Describes all outputs for inputs that are so described. The names live as long as the model. */
OPREG_API OpregStatus OpregModelInferOutputs(const OpregModel* model, const OpregTensor* inputs,
                                             size_t num_inputs, OpregTensor* outputs,
                                             size_t num_outputs);
OPREG_API OpregStatus OpregModelWarmUp(const OpregModel* model, const OpregTensor* inputs,
                                       size_t num_inputs);

/* Overwrites `outputs` with new tensors, one for each of the model's. A failure zeroes them. */
OPREG_API OpregStatus OpregModelRun(const OpregModel* model, const OpregTensor* inputs,
                                    size_t num_inputs, OpregTensor* outputs, size_t num_outputs,
                                    const OpregRunOptions* options);
/* Computes into the memory that `outputs` point to. */
OPREG_API OpregStatus OpregModelRunInto(const OpregModel* model, const OpregTensor* inputs,
                                        size_t num_inputs, const OpregTensor* outputs,
                                        size_t num_outputs, const OpregRunOptions* options);

enum {
  OPREG_COUNT_SUCCEEDED = 0,
  OPREG_COUNT_FAILED = 1,
  OPREG_COUNT_CANCELLED = 2,
  OPREG_COUNT_DEADLINE_EXCEEDED = 3,
  OPREG_COUNT_MEMORY_LIMIT_EXCEEDED = 4,
  OPREG_COUNT_NANOSECONDS = 5,
  OPREG_COUNT_RUNNING = 6,
  OPREG_COUNT_WORKING_BYTES = 7,
  OPREG_COUNT_FAILED_DEVICES = 8
};

/* On one device, or on all if `device` is NULL. */
OPREG_API OpregStatus OpregModelCount(const OpregModel* model, int counter,
                                      const OpregDevice* device, int64_t* count);
OPREG_API OpregStatus OpregModelReleaseMemory(const OpregModel* model);

/* If `device` is NULL, on the one with the fewest sessions. A failure stores NULL. */
OPREG_API OpregStatus OpregSessionCreate(const OpregModel* model, const OpregDevice* device,
                                         OpregSession** session);
OPREG_API void OpregSessionFree(OpregSession* session);
OPREG_API OpregStatus OpregSessionGetDevice(const OpregSession* session, OpregDevice* device);

/* As OpregModelRun, but the outputs are the session's, to be read until its next
 * OpregSessionRun succeeds. A failure leaves them, and the array `outputs`, as they were. */
OPREG_API OpregStatus OpregSessionRun(OpregSession* session, const OpregTensor* inputs,
                                      size_t num_inputs, OpregTensor* outputs, size_t num_outputs,
                                      const OpregRunOptions* options);
OPREG_API OpregStatus OpregSessionRunInto(OpregSession* session, const OpregTensor* inputs,
                                          size_t num_inputs, const OpregTensor* outputs,
                                          size_t num_outputs, const OpregRunOptions* options);

/* opreg/quantize.h. A sample has the inputs of one request. */
typedef struct OpregSample {
  const OpregTensor* inputs;
  size_t num_inputs;
} OpregSample;

typedef struct OpregQuantizeOptions {
  size_t struct_size;
  double tolerance;
  const char* parameters;
  /* Is called on the caller's thread. Unless it returns 0, the work ends with OPREG_CANCELLED. */
  int (*progress)(void* context, const char* stage, int64_t done, int64_t total);
  void* context;
  const char* const* outputs;
  size_t num_outputs;
  const char* const* keep_float;
  size_t num_keep_float;
} OpregQuantizeOptions;

typedef struct OpregFloatLayer {
  const char* name;
  const char* reason;
} OpregFloatLayer;

typedef struct OpregModelCosts {
  int64_t file_bytes;
  int64_t weight_bytes;
  double seconds;
} OpregModelCosts;

/* Only the library makes one. */
typedef struct OpregQuantizeReport {
  const char* symbol_file;
  const char* parameter_file;
  int64_t samples;
  int64_t held_out;
  int64_t int8_layers;
  const OpregFloatLayer* float_layers;
  size_t num_float_layers;
  int32_t has_dynamic_ranges;
  OpregModelCosts before;
  OpregModelCosts after;
  double error;
  double agreement; /* -1 if the first output has no rows of scores. */
} OpregQuantizeReport;

/* The report needs OpregQuantizeReportFree. A failure stores NULL. */
OPREG_API OpregStatus OpregQuantize(const char* model, const OpregSample* samples,
                                    size_t num_samples, const char* prefix,
                                    const OpregQuantizeOptions* options,
                                    OpregQuantizeReport** report);
OPREG_API void OpregQuantizeReportFree(OpregQuantizeReport* report);

#ifdef __cplusplus
}
#endif
/* NOLINTEND(modernize-use-using) */

#endif /* OPREG_C_API_H_ */
