/* opreg-worker LIBRARY: runs a model through the predict API of any library, for `opreg compare`.
 *
 * It is a program of its own, and in C, so that MXNet meets none of opreg's symbols and no other
 * libstdc++, and so that both are measured in the same client. worker.h has the protocol. */
#include "cli/compare/worker.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <time.h>
#include <unistd.h>

#include "opreg/c_predict_api.h"

typedef struct {
  char* name;
  void* elements;
  uint32_t count;
} Array;

static FILE* commands;
static FILE* answers;
static void* library;
static PredictorHandle predictor;
static Array* inputs;
static uint32_t num_inputs;
static Array* outputs;
static uint32_t num_outputs;

static void Send(int64_t number) { fwrite(&number, sizeof number, 1, answers); }

static void SendBytes(const void* bytes, size_t size) {
  Send((int64_t)size);
  fwrite(bytes, 1, size, answers);
}

/* The program never calls exit, in whose handlers MXNet is known to hang. */
__attribute__((noreturn)) static void Refuse(const char* what, const char* why) {
  Send(kWorkerFailed);
  SendBytes(what, strlen(what));
  SendBytes(why, strlen(why));
  fflush(answers);
  _exit(1);
}

static void* Allocate(size_t size) {
  void* memory = calloc(size + 1, 1);
  if (memory == NULL) Refuse("calloc", "out of memory");
  return memory;
}

static int64_t Receive(void) {
  int64_t number = 0;
  if (fread(&number, sizeof number, 1, commands) != 1) _exit(0);
  return number;
}

static void* ReceiveBytes(void) { /* With a NUL after them. */
  const size_t size = Receive();
  void* bytes = Allocate(size);
  if (fread(bytes, 1, size, commands) != size) _exit(0);
  return bytes;
}

static void* Find(const char* name) {
  void* function = dlsym(library, name);
  if (function == NULL) Refuse(name, "the library has no such function");
  return function;
}

#define HAS(name) (dlsym(library, #name) != NULL)
#define FUNCTION(name) (__extension__(__typeof__(&(name))) Find(#name))
#define CALL(name, ...) Check(#name, FUNCTION(name)(__VA_ARGS__))

static void Check(const char* function, int status) {
  if (status != 0) Refuse(function, FUNCTION(MXGetLastError)());
}

/* By its operators, since a copy of the shim may have any name. */
static bool IsOpreg(void) {
  uint32_t count = 0;
  const char** names = NULL;
  if (HAS(MXListAllOpNames)) CALL(MXListAllOpNames, &count, &names);
  for (uint32_t i = 0; i < count; ++i) {
    if (strstr(names[i], "_opreg_") == names[i]) return true;
  }
  return false;
}

static void Load(const char* path) {
  if (dlsym(RTLD_DEFAULT, "MXPredCreate") != NULL) {
    Refuse("dlopen", "LD_PRELOAD has a libmxnet.so, whose functions would replace the library's");
  }
  library = dlopen(path, RTLD_LAZY);
  if (library == NULL) Refuse("dlopen", dlerror());
  if (!HAS(MXPredCreate)) {
    Refuse("dlsym", "it has no MXPredCreate. MXNet 2.0 has none either: save its outputs instead");
  }
  int version = 0;
  if (HAS(MXGetVersion)) CALL(MXGetVersion, &version);
  const bool is_opreg = IsOpreg();
  Send(kWorkerSucceeded);
  Send(version);
  Send(is_opreg);
}

static void Create(void) {
  char* symbol = ReceiveBytes();
  char* path = ReceiveBytes();
  const int device_type = (int)Receive();
  const int device_id = (int)Receive();
  const uint32_t num_shapes = Receive();
  const uint32_t num_dtypes = Receive();
  const uint32_t num_names = Receive();
  const char** names = Allocate(num_names * sizeof(char*));
  for (uint32_t i = 0; i < num_names; ++i) names[i] = ReceiveBytes();
  uint32_t* starts = ReceiveBytes();
  uint32_t* extents = ReceiveBytes();
  int* dtypes = ReceiveBytes();

  const int file = open(path, O_RDONLY);
  const off_t size = lseek(file, 0, SEEK_END);
  if (size > INT_MAX) Refuse("MXPredCreate", "it takes at most 2 GiB of parameters");
  void* params = mmap(NULL, size, PROT_READ, MAP_PRIVATE, file, 0);
  if (params == MAP_FAILED) Refuse("mmap", "the parameters are not in a plain file");

  if (predictor != NULL) CALL(MXPredFree, predictor);
  if (num_dtypes == 0) {
    CALL(MXPredCreate, symbol, params, (int)size, device_type, device_id, num_shapes, names, starts,
         extents, &predictor);
  } else {
    CALL(MXPredCreateEx, symbol, params, (int)size, device_type, device_id, num_shapes, names,
         starts, extents, num_dtypes, names, dtypes, &predictor);
  }
  munmap(params, size);
  close(file);
  for (uint32_t i = 0; i < num_names; ++i) free((void*)names[i]);
  void* received[] = {symbol, path, names, starts, extents, dtypes};
  for (size_t i = 0; i < sizeof received / sizeof *received; ++i) free(received[i]);
  Send(kWorkerSucceeded);
}

static Array* Replace(Array* arrays, uint32_t count, uint32_t new_count) {
  for (uint32_t i = 0; i < count; ++i) {
    free(arrays[i].name);
    free(arrays[i].elements);
  }
  free(arrays);
  return Allocate(new_count * sizeof(Array));
}

static void Forward(void) {
  for (uint32_t i = 0; i < num_inputs; ++i) {
    CALL(MXPredSetInput, predictor, inputs[i].name, inputs[i].elements, inputs[i].count);
  }
  CALL(MXPredForward, predictor);
}

static void Fetch(uint32_t index) {
  CALL(MXPredGetOutput, predictor, index, outputs[index].elements, outputs[index].count);
}

static int DTypeOf(uint32_t index) {
  /* MXNet writes to element `index`, and opreg to the first. The other stays 0, as float32 is. */
  int* dtypes = Allocate((index + 1) * sizeof(int));
  if (HAS(MXPredGetOutputType)) CALL(MXPredGetOutputType, predictor, index, dtypes);
  const int dtype = dtypes[0] | dtypes[index];
  free(dtypes);
  return dtype;
}

static void Run(void) {
  static const size_t kWidths[] = {4, 8, 2, 1, 4, 1, 8, 1, 2, 2, 4, 8, 2};
  const uint32_t given = Receive();
  inputs = Replace(inputs, num_inputs, given);
  for (num_inputs = 0; num_inputs < given; ++num_inputs) {
    inputs[num_inputs].name = ReceiveBytes();
    inputs[num_inputs].count = Receive();
    inputs[num_inputs].elements = ReceiveBytes();
  }
  Forward();

  uint32_t* extents = NULL;
  uint32_t rank = 0;
  uint32_t found = 1; /* The API has no other way to count them. */
  while (FUNCTION(MXPredGetOutputShape)(predictor, found, &extents, &rank) == 0) {
    if (++found > UINT16_MAX) Refuse("MXPredGetOutputShape", "it accepts any index");
  }
  outputs = Replace(outputs, num_outputs, found);
  num_outputs = found;
  Send(kWorkerSucceeded);
  Send(num_outputs);
  for (uint32_t i = 0; i < num_outputs; ++i) {
    const int dtype = DTypeOf(i);
    if ((size_t)dtype >= sizeof kWidths / sizeof *kWidths) {
      Refuse("MXPredGetOutputType", "the dtype is unknown");
    }
    CALL(MXPredGetOutputShape, predictor, i, &extents, &rank);
    outputs[i].count = 1;
    for (uint32_t axis = 0; axis < rank; ++axis) outputs[i].count *= extents[axis];
    const size_t size = outputs[i].count * kWidths[dtype];
    outputs[i].elements = Allocate(size);
    Fetch(i);
    Send(kWorkerSucceeded);
    Send(dtype);
    SendBytes(extents, rank * sizeof *extents);
    SendBytes(outputs[i].elements, size);
  }
}

static int64_t Nanoseconds(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * INT64_C(1000000000) + now.tv_nsec;
}

static void Time(void) {
  int64_t times[1024];
  const int64_t budget = Receive();
  const size_t most = Receive();
  const int64_t start = Nanoseconds();
  int64_t now = start;
  size_t count = 0;
  do {
    const int64_t before = now;
    Forward();
    for (uint32_t i = 0; i < num_outputs; ++i) Fetch(i); /* Only this waits for MXNet's engine. */
    now = Nanoseconds();
    times[count++] = now - before;
  } while (count < most && count < sizeof times / sizeof *times && now - start < budget);
  Send(kWorkerSucceeded);
  SendBytes(times, count * sizeof *times);
}

int main(int argc, char** argv) {
  if (argc != 2 || isatty(STDIN_FILENO)) {
    fputs("This program is for 'opreg compare' to start.\n", stderr);
    return 2;
  }
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  commands = fdopen(fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0), "r");
  answers = fdopen(fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0), "w");
  if (commands == NULL || answers == NULL || freopen("/dev/null", "r", stdin) == NULL) return 1;
  Load(argv[1]);
  while (fflush(answers) == 0) {
    const int64_t command = Receive();
    if (command == kWorkerCreate) Create();
    if (command == kWorkerRun) Run();
    if (command == kWorkerTime) Time();
  }
  _exit(1);
}
