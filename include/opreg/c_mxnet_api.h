/* The part of MXNet's c_api.h that inference needs, binary compatible with MXNet 1.9.1. It is what
 * MXNet's own packages call, and it is installed as mxnet/c_api.h too. Plain C99.
 *
 * There is no engine: a call computes on its caller's thread, and returns when it is done or has
 * failed. Any function may be called from any thread at any time, also on the same handles. Each
 * returns 0, or -1 with a message for MXGetLastError. A NULL, freed or made-up handle gives -1.
 *
 * The caller frees each handle that it is given. Lists and strings that a function returns belong
 * to the calling thread, until it next calls a function that returns some.
 *
 * dev_type is 1 (CPU), 2 (GPU), 3 or 5 (also the CPU). c_predict_api.h has the numbers of the
 * dtypes, and a few more of MXNet's functions. */
#ifndef OPREG_C_MXNET_API_H_
#define OPREG_C_MXNET_API_H_

/* NOLINTBEGIN(modernize-*,readability-identifier-naming): this is C, and the names are MXNet's. */
#include "c_predict_api.h"

#ifdef __cplusplus
#define MXNET_DEFAULT(value) = value
extern "C" {
#else
#define MXNET_DEFAULT(value)
#endif

typedef int64_t dim_t;
/* An operator, from NNGetOpHandle or a list. It is never freed. */
typedef void* AtomicSymbolCreator;
typedef void* SymbolHandle;
typedef void* CachedOpHandle;
typedef void* ExecutorHandle;
typedef void* DLManagedTensorHandle;
typedef void* DataIterCreator;
typedef const void* FunctionHandle;

/* The process and the thread. */

struct LibFeature {
  const char* name;
  bool enabled;
};
MXNET_DLL int MXLibInfoFeatures(const struct LibFeature** features, size_t* size);
/* All devices share one sequence, so this is MXRandomSeed. */
MXNET_DLL int MXRandomSeedContext(int seed, int dev_type, int dev_id);
/* Frees the plans and the working memory that imperative calls keep. */
MXNET_DLL int MXStorageEmptyCache(int dev_type, int dev_id);
/* getenv and setenv, with their rules for threads. NULL stands for a variable that is not set. */
MXNET_DLL int MXGetEnv(const char* name, const char** value);
MXNET_DLL int MXSetEnv(const char* name, const char* value);
/* Makes `message` this thread's last error. A callback that fails can so tell why. */
MXNET_DLL int NNAPISetLastError(const char* message);

/* NumPy's shapes, where rank 0 is a scalar and an extent of 0 is not "unknown": 0 is off, 1 on for
 * this thread and 2 on for all. */
MXNET_DLL int MXSetIsNumpyShape(int is_np_shape, int* prev);
MXNET_DLL int MXIsNumpyShape(int* curr);

/* In training mode, a forward pass computes as in MXNet or is refused. Recording changes nothing,
 * and neither does marking variables: it is asking for a gradient that fails. */
MXNET_DLL int MXAutogradSetIsTraining(int is_training, int* prev);
MXNET_DLL int MXAutogradIsTraining(bool* curr);
MXNET_DLL int MXAutogradSetIsRecording(int is_recording, int* prev);
MXNET_DLL int MXAutogradIsRecording(bool* curr);
MXNET_DLL int MXAutogradMarkVariables(uint32_t num_var, NDArrayHandle* var_handles,
                                      uint32_t* reqs_array, NDArrayHandle* grad_handles);
/* Fails for a marked array. Any other has none, which is NULL. */
MXNET_DLL int MXNDArrayGetGrad(NDArrayHandle handle, NDArrayHandle* out);

/* Front ends call these as they start. There is nothing behind them. */
MXNET_DLL int MXEngineSetBulkSize(int bulk_size, int* prev_bulk_size);
MXNET_DLL int MXKVStoreIsWorkerNode(int* ret);
MXNET_DLL int MXListFunctions(uint32_t* out_size, FunctionHandle** out_array);
MXNET_DLL int MXListDataIters(uint32_t* out_size, DataIterCreator** out_array);
MXNET_DLL int MXDataIterGetIterInfo(DataIterCreator creator, const char** name,
                                    const char** description, uint32_t* num_args,
                                    const char*** arg_names, const char*** arg_type_infos,
                                    const char*** arg_descriptions);

/* Arrays. They are dense, and each read or write of one is atomic. */

/* One without a shape, which takes that of the first output that is written to it. */
MXNET_DLL int MXNDArrayCreateNone(NDArrayHandle* out);
/* These hold zeros. Without a dtype it is float32. */
MXNET_DLL int MXNDArrayCreate(const uint32_t* shape, uint32_t ndim, int dev_type, int dev_id,
                              int delay_alloc, NDArrayHandle* out);
MXNET_DLL int MXNDArrayCreateEx(const uint32_t* shape, uint32_t ndim, int dev_type, int dev_id,
                                int delay_alloc, int dtype, NDArrayHandle* out);
MXNET_DLL int MXNDArrayCreateEx64(const int64_t* shape, int ndim, int dev_type, int dev_id,
                                  int delay_alloc, int dtype, NDArrayHandle* out);
/* It is dense too. Gluon asks for one for each parameter whose gradient would be sparse. */
MXNET_DLL int MXNDArrayCreateSparseEx(int storage_type, const uint32_t* shape, uint32_t ndim,
                                      int dev_type, int dev_id, int delay_alloc, int dtype,
                                      uint32_t num_aux, int* aux_type, uint32_t* aux_ndims,
                                      const uint32_t* aux_shape, NDArrayHandle* out);

/* The extents last as long as the handle. */
MXNET_DLL int MXNDArrayGetShapeEx(NDArrayHandle handle, int* out_dim, const int** out_pdata);
MXNET_DLL int MXNDArrayGetShapeEx64(NDArrayHandle handle, int* out_dim, const int64_t** out_pdata);
MXNET_DLL int MXNDArrayGetContext(NDArrayHandle handle, int* out_dev_type, int* out_dev_id);
MXNET_DLL int MXNDArrayGetStorageType(NDArrayHandle handle, int* out_storage_type);

/* `size` counts elements. */
MXNET_DLL int MXNDArraySyncCopyFromCPU(NDArrayHandle handle, const void* data, size_t size);
/* No work is ever pending, so these only check the handle. */
MXNET_DLL int MXNDArrayWaitToRead(NDArrayHandle handle);
MXNET_DLL int MXNDArrayWaitToWrite(NDArrayHandle handle);

/* Views, which share the elements. `dims` may have the codes of the operator Reshape. */
MXNET_DLL int MXShallowCopyNDArray(NDArrayHandle handle, NDArrayHandle* out);
MXNET_DLL int MXNDArrayDetach(NDArrayHandle handle, NDArrayHandle* out);
MXNET_DLL int MXNDArraySlice(NDArrayHandle handle, uint32_t begin, uint32_t end,
                             NDArrayHandle* out);
MXNET_DLL int MXNDArraySlice64(NDArrayHandle handle, int64_t begin, int64_t end,
                               NDArrayHandle* out);
MXNET_DLL int MXNDArrayAt(NDArrayHandle handle, uint32_t idx, NDArrayHandle* out);
MXNET_DLL int MXNDArrayAt64(NDArrayHandle handle, int64_t idx, NDArrayHandle* out);
MXNET_DLL int MXNDArrayReshape(NDArrayHandle handle, int ndim, int* dims, NDArrayHandle* out);
MXNET_DLL int MXNDArrayReshape64(NDArrayHandle handle, int ndim, dim_t* dims, bool reverse,
                                 NDArrayHandle* out);

/* These expose the elements to writes that opreg cannot see. From then on reads and writes are not
 * atomic, and as a weight the array is read anew by each pass, which is slower. */
MXNET_DLL int MXNDArrayGetData(NDArrayHandle handle, void** out_pdata);
MXNET_DLL int MXNDArrayToDLPack(NDArrayHandle handle, DLManagedTensorHandle* out_dlpack);
MXNET_DLL int MXNDArrayFromDLPack(DLManagedTensorHandle dlpack, NDArrayHandle* out);
/* If `transient_handle`, the structure is copied, and the deleter gets that copy. */
MXNET_DLL int MXNDArrayFromDLPackEx(DLManagedTensorHandle dlpack, bool transient_handle,
                                    NDArrayHandle* out);
MXNET_DLL int MXNDArrayCallDLPackDeleter(DLManagedTensorHandle dlpack);

/* Files of arrays. `keys` may be NULL. All that is loaded is dense, and on the CPU. */
MXNET_DLL int MXNDArraySave(const char* fname, uint32_t num_args, NDArrayHandle* args,
                            const char** keys);
MXNET_DLL int MXNDArrayLoad(const char* fname, uint32_t* out_size, NDArrayHandle** out_arr,
                            uint32_t* out_name_size, const char*** out_names);
MXNET_DLL int MXNDArrayLoadFromBuffer(const void* buffer, size_t size, uint32_t* out_size,
                                      NDArrayHandle** out_arr, uint32_t* out_name_size,
                                      const char*** out_names);
MXNET_DLL int MXNDArraySaveRawBytes(NDArrayHandle handle, size_t* out_size, const char** out_buf);
MXNET_DLL int MXNDArrayLoadFromRawBytes(const void* buf, size_t size, NDArrayHandle* out);

/* Operators. Custom and those that read pictures exist once MXListAllOpNames or the next function
 * has been called. */

MXNET_DLL int MXSymbolListAtomicSymbolCreators(uint32_t* out_size, AtomicSymbolCreator** out_array);
MXNET_DLL int NNGetOpHandle(const char* op_name, void** op_out);
MXNET_DLL int MXSymbolGetAtomicSymbolName(AtomicSymbolCreator creator, const char** name);
MXNET_DLL int MXSymbolGetAtomicSymbolInfo(AtomicSymbolCreator creator, const char** name,
                                          const char** description, uint32_t* num_args,
                                          const char*** arg_names, const char*** arg_type_infos,
                                          const char*** arg_descriptions,
                                          const char** key_var_num_args,
                                          const char** return_type MXNET_DEFAULT(NULL));

/* If *outputs is NULL, it gets a list of new arrays. Otherwise those *num_outputs arrays are
 * written. They may be among the inputs, and a failure leaves them as they were. */
MXNET_DLL int MXImperativeInvoke(AtomicSymbolCreator creator, int num_inputs, NDArrayHandle* inputs,
                                 int* num_outputs, NDArrayHandle** outputs, int num_params,
                                 const char** param_keys, const char** param_vals);
MXNET_DLL int MXImperativeInvokeEx(AtomicSymbolCreator creator, int num_inputs,
                                   NDArrayHandle* inputs, int* num_outputs, NDArrayHandle** outputs,
                                   int num_params, const char** param_keys, const char** param_vals,
                                   const int** out_stypes);

/* The second way in which Python calls mx.np.zeros and mx.np.tensordot. Each value has 8 bytes. */
MXNET_DLL int MXNetFuncListGlobalNames(int* out_size, const char*** out_array);
MXNET_DLL int MXNetFuncGetGlobal(const char* name, void** out);
MXNET_DLL int MXNetFuncCall(void* func, void* values, int* type_codes, int num_args, void* ret_val,
                            int* ret_type_code);
MXNET_DLL int MXNetFuncFree(void* func);
MXNET_DLL int MXNetObjectFree(void* object);

/* Operators of the host, for the nodes Custom. Each callback returns 0 if it fails. Only those for
 * a forward pass are called. */

typedef int (*MXGenericCallback)(void);
struct MXCallbackList {
  int num_callbacks;
  MXGenericCallback* callbacks;
  void** contexts; /* The last argument of each. */
};
enum CustomOpCallbacks { kCustomOpDelete, kCustomOpForward, kCustomOpBackward };
enum CustomOpPropCallbacks {
  kCustomOpPropDelete,
  kCustomOpPropListArguments,
  kCustomOpPropListOutputs,
  kCustomOpPropListAuxiliaryStates,
  kCustomOpPropInferShape,
  kCustomOpPropDeclareBackwardDependency,
  kCustomOpPropCreateOperator,
  kCustomOpPropInferType
};
typedef int (*CustomOpDelFunc)(void* state);
typedef int (*CustomOpListFunc)(char*** names, void* state); /* The list ends with NULL. */
/* These two have the inputs, then the outputs, then the auxiliary states, and complete them.
 * What is not known yet is -1. */
typedef int (*CustomOpInferShapeFunc)(int count, int* ndims, int** shapes, void* state);
typedef int (*CustomOpInferTypeFunc)(int count, int* dtypes, void* state);
typedef int (*CustomOpCreateFunc)(const char* context, int num_inputs, unsigned** shapes,
                                  const int* ndims, const int* dtypes, struct MXCallbackList* op,
                                  void* state);
/* It frees the arrays, which are on the CPU. Their tags are 0 for an input, 1 for an output and 4
 * for an auxiliary state, which must not be written. Several threads may call it at once. */
typedef int (*CustomOpFBFunc)(int count, void** arrays, int* tags, const int* reqs, int is_train,
                              void* state);
typedef int (*CustomOpPropCreator)(const char* op_type, int num_kwargs, const char** keys,
                                   const char** values, struct MXCallbackList* prop);
/* It also serves the Custom nodes of models that other APIs load from now on. The latest for an
 * op_type wins, but not over a plug-in. */
MXNET_DLL int MXCustomOpRegister(const char* op_type, CustomOpPropCreator creator);

/* Symbols. */

MXNET_DLL int MXSymbolCreateVariable(const char* name, SymbolHandle* out);
MXNET_DLL int MXSymbolCreateGroup(uint32_t num_symbols, SymbolHandle* symbols, SymbolHandle* out);
MXNET_DLL int MXSymbolCreateAtomicSymbol(AtomicSymbolCreator creator, uint32_t num_param,
                                         const char** keys, const char** vals, SymbolHandle* out);
MXNET_DLL int MXGenAtomicSymbolFromSymbol(SymbolHandle symbol, SymbolHandle* out);
/* Gives an atomic symbol its inputs, or replaces the variables of another. Without `keys` they go
 * by position. `name` may be NULL. */
MXNET_DLL int MXSymbolCompose(SymbolHandle symbol, const char* name, uint32_t num_args,
                              const char** keys, SymbolHandle* args);
MXNET_DLL int NNSymbolCompose(SymbolHandle symbol, const char* name, uint32_t num_args,
                              const char** keys, SymbolHandle* args);
MXNET_DLL int MXSymbolFree(SymbolHandle symbol);
MXNET_DLL int NNSymbolFree(SymbolHandle symbol);

MXNET_DLL int MXSymbolCreateFromFile(const char* fname, SymbolHandle* out);
MXNET_DLL int MXSymbolCreateFromJSON(const char* json, SymbolHandle* out);
MXNET_DLL int MXSymbolSaveToFile(SymbolHandle symbol, const char* fname);
MXNET_DLL int MXSymbolSaveToJSON(SymbolHandle symbol, const char** out_json);
MXNET_DLL int MXSymbolPrint(SymbolHandle symbol, const char** out_str);

MXNET_DLL int MXSymbolCopy(SymbolHandle symbol, SymbolHandle* out);
MXNET_DLL int MXShallowCopySymbol(SymbolHandle symbol, SymbolHandle* out);
MXNET_DLL int MXSymbolGetOutput(SymbolHandle symbol, uint32_t index, SymbolHandle* out);
MXNET_DLL int MXSymbolGetInternals(SymbolHandle symbol, SymbolHandle* out);
MXNET_DLL int MXSymbolGetChildren(SymbolHandle symbol, SymbolHandle* out);
MXNET_DLL int MXSymbolRemoveAmpCast(SymbolHandle symbol, SymbolHandle* out);
/* For the body of a loop or a branch: each use of a variable, and what is cut off from outside. */
MXNET_DLL int MXSymbolGetInputSymbols(SymbolHandle symbol, SymbolHandle** inputs, int* input_size);
MXNET_DLL int MXSymbolCutSubgraph(SymbolHandle symbol, SymbolHandle** inputs, int* input_size);
/* Every graph is fused when it is compiled, so for any back end these give a copy. */
MXNET_DLL int MXGenBackendSubgraph(SymbolHandle symbol, const char* backend, SymbolHandle* out);
MXNET_DLL int MXOptimizeForBackend(
    SymbolHandle symbol, const char* backend, int dev_type, SymbolHandle* out, uint32_t args_len,
    NDArrayHandle* args, uint32_t aux_len, NDArrayHandle* aux, uint32_t num_options,
    const char** keys, const char** vals, uint32_t num_shapes, const char** shape_names,
    const int64_t* shape_data, const uint32_t* shape_idx, uint32_t num_dtypes,
    const char** dtype_names, const int* dtypes, uint32_t num_stypes, const char** stype_names,
    const int* stypes, bool skip_infer, int* num_new_args, NDArrayHandle** new_args,
    char*** new_arg_names, int* num_new_aux, NDArrayHandle** new_aux, char*** new_aux_names);

MXNET_DLL int MXSymbolGetName(SymbolHandle symbol, const char** out, int* success);
MXNET_DLL int MXSymbolGetAttr(SymbolHandle symbol, const char* key, const char** out, int* success);
MXNET_DLL int MXSymbolSetAttr(SymbolHandle symbol, const char* key, const char* value);
/* *out_size pairs of a key and a value. In the first, which has all nodes, a key is NODE$KEY. */
MXNET_DLL int MXSymbolListAttr(SymbolHandle symbol, uint32_t* out_size, const char*** out);
MXNET_DLL int MXSymbolListAttrShallow(SymbolHandle symbol, uint32_t* out_size, const char*** out);

MXNET_DLL int MXSymbolGetNumOutputs(SymbolHandle symbol, uint32_t* output_count);
MXNET_DLL int MXSymbolListOutputs(SymbolHandle symbol, uint32_t* out_size, const char*** out);
MXNET_DLL int MXSymbolListArguments(SymbolHandle symbol, uint32_t* out_size, const char*** out);
MXNET_DLL int MXSymbolListAuxiliaryStates(SymbolHandle symbol, uint32_t* out_size,
                                          const char*** out);
/* `option` is 0 for all variables, 1 for the arguments and 2 for the auxiliary states. */
MXNET_DLL int NNSymbolListInputNames(SymbolHandle symbol, int option, uint32_t* out_size,
                                     const char*** out);

/* From what is known of some arguments, by `keys` or else by position, to the arguments, the
 * outputs and the auxiliary states. Shape i is data[indptr[i]] to data[indptr[i + 1]]. What is not
 * known is -1, but outside NumPy mode a rank or an extent is then 0. *complete says whether all is
 * known; the partial ones always set it. */
MXNET_DLL int MXSymbolInferShape(SymbolHandle symbol, uint32_t num_args, const char** keys,
                                 const uint32_t* indptr, const uint32_t* data, uint32_t* in_size,
                                 const uint32_t** in_ndim, const uint32_t*** in_data,
                                 uint32_t* out_size, const uint32_t** out_ndim,
                                 const uint32_t*** out_data, uint32_t* aux_size,
                                 const uint32_t** aux_ndim, const uint32_t*** aux_data,
                                 int* complete);
MXNET_DLL int MXSymbolInferShapePartial(SymbolHandle symbol, uint32_t num_args, const char** keys,
                                        const uint32_t* indptr, const uint32_t* data,
                                        uint32_t* in_size, const uint32_t** in_ndim,
                                        const uint32_t*** in_data, uint32_t* out_size,
                                        const uint32_t** out_ndim, const uint32_t*** out_data,
                                        uint32_t* aux_size, const uint32_t** aux_ndim,
                                        const uint32_t*** aux_data, int* complete);
MXNET_DLL int MXSymbolInferShapeEx(SymbolHandle symbol, uint32_t num_args, const char** keys,
                                   const uint32_t* indptr, const int* data, uint32_t* in_size,
                                   const int** in_ndim, const int*** in_data, uint32_t* out_size,
                                   const int** out_ndim, const int*** out_data, uint32_t* aux_size,
                                   const int** aux_ndim, const int*** aux_data, int* complete);
MXNET_DLL int MXSymbolInferShapePartialEx(SymbolHandle symbol, uint32_t num_args, const char** keys,
                                          const uint32_t* indptr, const int* data,
                                          uint32_t* in_size, const int** in_ndim,
                                          const int*** in_data, uint32_t* out_size,
                                          const int** out_ndim, const int*** out_data,
                                          uint32_t* aux_size, const int** aux_ndim,
                                          const int*** aux_data, int* complete);
MXNET_DLL int MXSymbolInferShapeEx64(SymbolHandle symbol, uint32_t num_args, const char** keys,
                                     const int64_t* indptr, const int64_t* data, size_t* in_size,
                                     const int** in_ndim, const int64_t*** in_data,
                                     size_t* out_size, const int** out_ndim,
                                     const int64_t*** out_data, size_t* aux_size,
                                     const int** aux_ndim, const int64_t*** aux_data,
                                     int* complete);
MXNET_DLL int MXSymbolInferShapePartialEx64(
    SymbolHandle symbol, uint32_t num_args, const char** keys, const int64_t* indptr,
    const int64_t* data, size_t* in_size, const int** in_ndim, const int64_t*** in_data,
    size_t* out_size, const int** out_ndim, const int64_t*** out_data, size_t* aux_size,
    const int** aux_ndim, const int64_t*** aux_data, int* complete);
MXNET_DLL int MXSymbolInferType(SymbolHandle symbol, uint32_t num_args, const char** keys,
                                const int* data, uint32_t* in_size, const int** in_data,
                                uint32_t* out_size, const int** out_data, uint32_t* aux_size,
                                const int** aux_data, int* complete);
MXNET_DLL int MXSymbolInferTypePartial(SymbolHandle symbol, uint32_t num_args, const char** keys,
                                       const int* data, uint32_t* in_size, const int** in_data,
                                       uint32_t* out_size, const int** out_data, uint32_t* aux_size,
                                       const int** aux_data, int* complete);

/* Cached operators and executors. Both compile at their first pass, and fold and pack their
 * weights. A later write to a weight, also through a view, is seen by the next pass. A monitor
 * turns fusion off, and frees the arrays that it is given. NULL removes it. */

/* Of the flags, only param_indices matters: it lists the weights. All are thread-safe. */
MXNET_DLL int MXCreateCachedOp(SymbolHandle symbol, CachedOpHandle* out);
MXNET_DLL int MXCreateCachedOpEx(SymbolHandle symbol, int num_flags, const char** keys,
                                 const char** vals, CachedOpHandle* out);
MXNET_DLL int MXCreateCachedOpEX(SymbolHandle symbol, int num_flags, const char** keys,
                                 const char** vals, CachedOpHandle* out,
                                 bool thread_safe MXNET_DEFAULT(false));
MXNET_DLL int MXFreeCachedOp(CachedOpHandle handle);
/* `inputs` are for all variables, and `outputs` as for MXImperativeInvoke. */
MXNET_DLL int MXInvokeCachedOp(CachedOpHandle handle, int num_inputs, NDArrayHandle* inputs,
                               int* num_outputs, NDArrayHandle** outputs);
MXNET_DLL int MXInvokeCachedOpEx(CachedOpHandle handle, int num_inputs, NDArrayHandle* inputs,
                                 int* num_outputs, NDArrayHandle** outputs, const int** out_stypes);
typedef void (*CachedOpMonitorCallback)(const char* name, const char* op, NDArrayHandle array);
MXNET_DLL int MXCachedOpRegisterOpHook(CachedOpHandle handle, CachedOpMonitorCallback callback,
                                       bool monitor_all);

/* All about gradients is ignored, and each handle in *arg_grads is NULL. An executor computes on
 * one device: the map from groups to devices only places the arrays that it makes. */
MXNET_DLL int MXExecutorBind(SymbolHandle symbol, int dev_type, int dev_id, uint32_t num_args,
                             NDArrayHandle* args, NDArrayHandle* arg_grads, uint32_t* grad_reqs,
                             uint32_t num_aux, NDArrayHandle* aux, ExecutorHandle* out);
MXNET_DLL int MXExecutorBindX(SymbolHandle symbol, int dev_type, int dev_id, uint32_t num_map_keys,
                              const char** map_keys, const int* map_dev_types,
                              const int* map_dev_ids, uint32_t num_args, NDArrayHandle* args,
                              NDArrayHandle* arg_grads, uint32_t* grad_reqs, uint32_t num_aux,
                              NDArrayHandle* aux, ExecutorHandle* out);
MXNET_DLL int MXExecutorBindEX(SymbolHandle symbol, int dev_type, int dev_id, uint32_t num_map_keys,
                               const char** map_keys, const int* map_dev_types,
                               const int* map_dev_ids, uint32_t num_args, NDArrayHandle* args,
                               NDArrayHandle* arg_grads, uint32_t* grad_reqs, uint32_t num_aux,
                               NDArrayHandle* aux, ExecutorHandle shared_exec, ExecutorHandle* out);
/* Makes the arrays, of zeros. Variables whose shapes are not given are taken for weights. */
MXNET_DLL int MXExecutorSimpleBindEx(
    SymbolHandle symbol, int dev_type, int dev_id, uint32_t num_map_keys, const char** map_keys,
    const int* map_dev_types, const int* map_dev_ids, uint32_t num_grad_reqs,
    const char** grad_req_names, const char** grad_reqs, uint32_t num_shapes,
    const char** shape_names, const int* shape_data, const uint32_t* shape_idx, uint32_t num_dtypes,
    const char** dtype_names, const int* dtypes, uint32_t num_stypes, const char** stype_names,
    const int* stypes, uint32_t num_shared_args, const char** shared_arg_names, int* num_buffers,
    const char** buffer_names, NDArrayHandle* buffers, const char*** new_buffer_names,
    NDArrayHandle** new_buffers, uint32_t* num_args, NDArrayHandle** args,
    NDArrayHandle** arg_grads, uint32_t* num_aux, NDArrayHandle** aux, ExecutorHandle shared_exec,
    ExecutorHandle* out);
MXNET_DLL int MXExecutorSimpleBindEx64(
    SymbolHandle symbol, int dev_type, int dev_id, uint32_t num_map_keys, const char** map_keys,
    const int* map_dev_types, const int* map_dev_ids, uint32_t num_grad_reqs,
    const char** grad_req_names, const char** grad_reqs, uint32_t num_shapes,
    const char** shape_names, const int64_t* shape_data, const uint32_t* shape_idx,
    uint32_t num_dtypes, const char** dtype_names, const int* dtypes, uint32_t num_stypes,
    const char** stype_names, const int* stypes, uint32_t num_shared_args,
    const char** shared_arg_names, int* num_buffers, const char** buffer_names,
    NDArrayHandle* buffers, const char*** new_buffer_names, NDArrayHandle** new_buffers,
    uint32_t* num_args, NDArrayHandle** args, NDArrayHandle** arg_grads, uint32_t* num_aux,
    NDArrayHandle** aux, ExecutorHandle shared_exec, ExecutorHandle* out);
/* An executor like `shared_exec`, for other shapes, which shares its arrays where they fit. */
MXNET_DLL int MXExecutorReshapeEx(int partial_shaping, int allow_up_sizing, int dev_type,
                                  int dev_id, uint32_t num_map_keys, const char** map_keys,
                                  const int* map_dev_types, const int* map_dev_ids,
                                  uint32_t num_shapes, const char** shape_names,
                                  const int* shape_data, const uint32_t* shape_idx,
                                  uint32_t* num_args, NDArrayHandle** args,
                                  NDArrayHandle** arg_grads, uint32_t* num_aux, NDArrayHandle** aux,
                                  ExecutorHandle shared_exec, ExecutorHandle* out);
MXNET_DLL int MXExecutorFree(ExecutorHandle handle);
MXNET_DLL int MXExecutorForward(ExecutorHandle handle, int is_train);
/* Each pass writes to them. If a shape depends on the data, ask again after the pass. */
MXNET_DLL int MXExecutorOutputs(ExecutorHandle handle, uint32_t* out_size, NDArrayHandle** out);
MXNET_DLL int MXExecutorPrint(ExecutorHandle handle, const char** out_str);
/* The symbol as it was bound. */
MXNET_DLL int MXExecutorGetOptimizedSymbol(ExecutorHandle handle, SymbolHandle* out);
typedef void (*ExecutorMonitorCallback)(const char* name, NDArrayHandle array, void* state);
MXNET_DLL int MXExecutorSetMonitorCallback(ExecutorHandle handle, ExecutorMonitorCallback callback,
                                           void* state);
MXNET_DLL int MXExecutorSetMonitorCallbackEX(ExecutorHandle handle,
                                             ExecutorMonitorCallback callback, void* state,
                                             bool monitor_all);

#ifdef __cplusplus
}
#endif
/* NOLINTEND(modernize-*,readability-identifier-naming) */

#endif /* OPREG_C_MXNET_API_H_ */
