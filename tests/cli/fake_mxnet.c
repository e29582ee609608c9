/* A libmxnet.so that computes with opreg, and has the fault that $FAULT names. Like the real one,
 * it prints as it goes, and must not be left to exit. */
#include <dlfcn.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "opreg/c_predict_api.h"

#define REAL(name) \
  (__extension__(__typeof__(&(name))) dlsym(dlopen(OPREG_LIBRARY, RTLD_NOW), #name))

static bool HasFault(const char* name) {
  const char* fault = getenv("FAULT");
  return fault != NULL && strcmp(fault, name) == 0;
}

static void Hang(void) {
  while (true) pause();
}

const char* MXGetLastError(void) {
  if (!HasFault("refuse")) return REAL(MXGetLastError)();
  return "Traceback (most recent call last):\n  [bt] (0) frame\nMXNetError: no such luck\n";
}

int MXGetVersion(int* out) {
  *out = 10501;
  return atexit(Hang);
}

int MXPredCreate(const char* symbol_json_str, const void* param_bytes, int param_size, int dev_type,
                 int dev_id, uint32_t num_input_nodes, const char** input_keys,
                 const uint32_t* input_shape_indptr, const uint32_t* input_shape_data,
                 PredictorHandle* out) {
  puts("Loading symbol saved by previous version");
  fflush(stdout);
  if (HasFault("refuse")) return -1;
  char* symbol = strdup(symbol_json_str);
  char* op = strstr(symbol, "\"sinh\"");
  const bool fuses = getenv("MXNET_SUBGRAPH_BACKEND") == NULL;
  if (op != NULL && (HasFault("layer") || (HasFault("fusion") && fuses))) {
    op[1] = 't';
    op[2] = 'a';
  }
  const int status =
      REAL(MXPredCreate)(symbol, param_bytes, param_size, dev_type, dev_id, num_input_nodes,
                         input_keys, input_shape_indptr, input_shape_data, out);
  free(symbol);
  return status;
}

int MXPredSetInput(PredictorHandle handle, const char* key, const float* data, uint32_t size) {
  return REAL(MXPredSetInput)(handle, key, data, size);
}

int MXPredForward(PredictorHandle handle) {
  if (HasFault("abort")) {
    fputs("Check failed: luck\n", stderr);
    abort();
  }
  if (HasFault("exit")) _exit(0);
  if (HasFault("hang")) Hang();
  return REAL(MXPredForward)(handle);
}

int MXPredGetOutputShape(PredictorHandle handle, uint32_t index, uint32_t** shape_data,
                         uint32_t* shape_ndim) {
  if (HasFault("count") && index > 0) return -1;
  return REAL(MXPredGetOutputShape)(handle, index, shape_data, shape_ndim);
}

int MXPredGetOutput(PredictorHandle handle, uint32_t index, float* data, uint32_t size) {
  const int status = REAL(MXPredGetOutput)(handle, index, data, size);
  if (HasFault("nan")) data[0] = NAN;
  return status;
}

int MXPredFree(PredictorHandle handle) { return REAL(MXPredFree)(handle); }
