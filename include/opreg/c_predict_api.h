/* MXNet's C predict API, binary compatible with MXNet 1.9.1. Plain C99.
 *
 *   MXPredCreate -> (MXPredSetInput -> MXPredForward -> MXPredGetOutput)... -> MXPredFree
 *
 * Any function may be called from any thread at any time. Different handles never affect each
 * other, and calls on one handle are serialised. Every function but MXGetLastError returns 0, or
 * -1 with a message for MXGetLastError. A NULL, freed or made-up handle gives -1.
 *
 * Buffers are copied during the call. Tensors are dense and row-major. The dtypes are 0 float32,
 * 1 float64, 2 float16, 3 uint8, 4 int32, 5 int8, 6 int64, 7 bool and 12 bfloat16. */
#ifndef OPREG_C_PREDICT_API_H_
#define OPREG_C_PREDICT_API_H_

/* NOLINTBEGIN(modernize-*,readability-identifier-naming): this is C, and the names are MXNet's. */
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifndef MXNET_DLL
#define MXNET_DLL __attribute__((visibility("default")))
#endif

#ifdef __cplusplus
extern "C" {
#endif

typedef uint32_t mx_uint;
typedef float mx_float;
typedef void* PredictorHandle;
typedef void* NDListHandle;
typedef void* NDArrayHandle;
/* Gets a name that lasts for the call, an array that it must free, and its own argument. */
typedef void (*PredMonitorCallback)(const char*, NDArrayHandle, void*);

/* This thread's latest error, or "". Valid until this thread's next failure. */
MXNET_DLL const char* MXGetLastError(void);

/* Creates a predictor. On failure *out is NULL.
 *
 * symbol_json_str   the contents of PREFIX-symbol.json; read up to its closing brace
 * param_bytes       the contents of PREFIX-NNNN.params
 * dev_type          1 for the CPU (as are 3 and 5), 2 for a GPU
 * input_keys        input i has the extents input_shape_data[input_shape_indptr[i]] up to, but not
 *                   including, input_shape_data[input_shape_indptr[i + 1]]; labels can be left out
 *
 * Inputs are float32. Predictors of one model share its weights. */
MXNET_DLL int MXPredCreate(const char* symbol_json_str, const void* param_bytes, int param_size,
                           int dev_type, int dev_id, uint32_t num_input_nodes,
                           const char** input_keys, const uint32_t* input_shape_indptr,
                           const uint32_t* input_shape_data, PredictorHandle* out);

/* The same, with the dtypes of inputs. -1 asks for the one that the model declares or implies. */
MXNET_DLL int MXPredCreateEx(const char* symbol_json_str, const void* param_bytes, int param_size,
                             int dev_type, int dev_id, uint32_t num_input_nodes,
                             const char** input_keys, const uint32_t* input_shape_indptr,
                             const uint32_t* input_shape_data, uint32_t num_provided_arg_dtypes,
                             const char** provided_arg_dtype_names, const int* provided_arg_dtypes,
                             PredictorHandle* out);

/* The same, with other outputs than the model's own: nodes ("fc") or outputs ("split_output1"). */
MXNET_DLL int MXPredCreatePartialOut(const char* symbol_json_str, const void* param_bytes,
                                     int param_size, int dev_type, int dev_id,
                                     uint32_t num_input_nodes, const char** input_keys,
                                     const uint32_t* input_shape_indptr,
                                     const uint32_t* input_shape_data, uint32_t num_output_nodes,
                                     const char** output_keys, PredictorHandle* out);

/* The same as num_threads calls of MXPredCreate, except that it makes all or none. */
MXNET_DLL int MXPredCreateMultiThread(const char* symbol_json_str, const void* param_bytes,
                                      int param_size, int dev_type, int dev_id,
                                      uint32_t num_input_nodes, const char** input_keys,
                                      const uint32_t* input_shape_indptr,
                                      const uint32_t* input_shape_data, int num_threads,
                                      PredictorHandle* out);

/* Creates a second predictor, for other input shapes. Free both, in any order. It starts with the
 * weights of `handle`, and with the inputs that keep their size. On failure *out is unchanged. */
MXNET_DLL int MXPredReshape(uint32_t num_input_nodes, const char** input_keys,
                            const uint32_t* input_shape_indptr, const uint32_t* input_shape_data,
                            PredictorHandle handle, PredictorHandle* out);

/* These work before a forward pass. The shape stays valid until MXPredFree. */
MXNET_DLL int MXPredGetOutputShape(PredictorHandle handle, uint32_t index, uint32_t** shape_data,
                                   uint32_t* shape_ndim);
MXNET_DLL int MXPredGetOutputType(PredictorHandle handle, uint32_t out_index, int* out_dtype);

/* Sets an input or a weight. `size` counts elements, and they are in the tensor's own dtype,
 * despite the type of the pointer. The value stays until it is set again. */
MXNET_DLL int MXPredSetInput(PredictorHandle handle, const char* key, const float* data,
                             uint32_t size);

/* Computes the outputs, on the calling thread, and returns when they are ready. */
MXNET_DLL int MXPredForward(PredictorHandle handle);

/* There is one step: step 0 is MXPredForward, others do nothing, and *step_left is 0. */
MXNET_DLL int MXPredPartialForward(PredictorHandle handle, int step, int* step_left);

/* Copies an output of the last forward pass. `size` and `data` are as for MXPredSetInput. */
MXNET_DLL int MXPredGetOutput(PredictorHandle handle, uint32_t index, float* data, uint32_t size);

/* Makes MXPredForward call `callback` with each operator's outputs, and with monitor_all its inputs
 * too, in the order of the graph. That turns fusion off. The callback must not use `handle`.
 * NULL removes the monitor. */
MXNET_DLL int MXPredSetMonitorCallback(PredictorHandle handle, PredMonitorCallback callback,
                                       void* callback_handle, bool monitor_all);

/* Waits for a call that is in progress on the handle. NULL is accepted. */
MXNET_DLL int MXPredFree(PredictorHandle handle);

/* Reads a file of arrays, such as a mean image, as float32. */
MXNET_DLL int MXNDListCreate(const char* nd_file_bytes, int nd_file_size, NDListHandle* out,
                             uint32_t* out_length);
/* All pointers stay valid until MXNDListFree. */
MXNET_DLL int MXNDListGet(NDListHandle handle, uint32_t index, const char** out_key,
                          const float** out_data, const uint32_t** out_shape, uint32_t* out_ndim);
MXNET_DLL int MXNDListFree(NDListHandle handle);

/* For the arrays that a monitor gets. `size` counts elements of the array's own dtype. */
MXNET_DLL int MXNDArrayGetShape(NDArrayHandle handle, uint32_t* out_dim,
                                const uint32_t** out_pdata);
MXNET_DLL int MXNDArrayGetDType(NDArrayHandle handle, int* out_dtype);
MXNET_DLL int MXNDArraySyncCopyToCPU(NDArrayHandle handle, void* data, size_t size);
MXNET_DLL int MXNDArrayFree(NDArrayHandle handle);

/* The version of MXNet that this library stands in for: 10901. */
MXNET_DLL int MXGetVersion(int* out);
/* Sorted, with aliases. The array is this thread's, until its next call of this function. */
MXNET_DLL int MXListAllOpNames(uint32_t* out_size, const char*** out_array);
MXNET_DLL int MXGetGPUCount(int* out);
/* Caps the threads that one forward pass uses, for the whole process. 0 restores the default. */
MXNET_DLL int MXSetNumOMPThreads(int thread_num);
/* Restarts the random numbers of all predictors. */
MXNET_DLL int MXRandomSeed(int seed);
/* No work is ever pending, so these two do nothing. */
MXNET_DLL int MXNotifyShutdown(void);
MXNET_DLL int MXNDArrayWaitAll(void);

#ifdef __cplusplus
}
#endif
/* NOLINTEND(modernize-*,readability-identifier-naming) */

#endif /* OPREG_C_PREDICT_API_H_ */
