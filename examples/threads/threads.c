/* Four threads classify handwritten digits, each with a predictor of its own. This is a program for
 * MXNet, in plain C: nothing in it knows of opreg.
 *
 *   cc threads.c -pthread $(pkg-config --cflags --libs mxnet) -o threads
 *   ./threads demo/data/digits-symbol.json demo/data/digits-0020.params demo/data/held_out.nd
 */
#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Last, since MXNet's own copy does not include the headers that it needs. */
#include <mxnet/c_predict_api.h>

#ifndef THREADS
#define THREADS 4
#endif

enum { kSide = 8, kPixels = kSide * kSide, kClasses = 10 };

typedef struct {
  char* bytes; /* With a NUL after them. */
  int size;
} File;

/* The main thread sets these before it starts the others. */
static File symbol, params;
static const float *images, *labels;
static uint32_t num_digits;

typedef struct {
  pthread_t thread;
  uint32_t first; /* It takes this digit, and every THREADS-th after it. */
  uint32_t num_right;
} Worker;

static void Fail(const char* subject, const char* problem) {
  fprintf(stderr, "threads: %s: %s\n", subject, problem);
  _Exit(EXIT_FAILURE);
}

/* Each thread has its own last error. */
#define CHECK(call) ((call) == 0 ? (void)0 : Fail(#call, MXGetLastError()))

static File ReadFile(const char* path) {
  FILE* stream = fopen(path, "rb");
  const long size = stream != NULL && fseek(stream, 0, SEEK_END) == 0 ? ftell(stream) : -1;
  char* bytes = size >= 0 && size < INT32_MAX ? calloc(size + 1, 1) : NULL;
  if (bytes == NULL || fseek(stream, 0, SEEK_SET) != 0 ||
      fread(bytes, 1, size, stream) != (size_t)size) {
    Fail(path, "cannot read it");
  }
  fclose(stream);
  return (File){bytes, (int)size};
}

/* Sets images, labels and num_digits. They last until the list is freed. */
static NDListHandle LoadDigits(const char* path) {
  const File file = ReadFile(path);
  NDListHandle list = NULL;
  uint32_t length = 0;
  size_t num_pixels = 0;
  CHECK(MXNDListCreate(file.bytes, file.size, &list, &length));
  free(file.bytes);
  for (uint32_t i = 0; i < length; ++i) {
    const char* name = NULL;
    const float* data = NULL;
    const uint32_t* shape = NULL;
    uint32_t rank = 0;
    size_t size = 1;
    CHECK(MXNDListGet(list, i, &name, &data, &shape, &rank));
    for (uint32_t axis = 0; axis < rank; ++axis) size *= shape[axis];
    if (strcmp(name, "images") == 0) images = data, num_pixels = size;
    if (strcmp(name, "labels") == 0) labels = data, num_digits = size;
  }
  if (num_digits == 0 || num_pixels != (size_t)num_digits * kPixels) {
    Fail(path, "expected images of 8 x 8 pixels, and as many labels");
  }
  return list;
}

static void* Classify(void* argument) {
  Worker* worker = argument;
  const char* keys[] = {"data"};
  const uint32_t bounds[] = {0, 4};
  const uint32_t shape[] = {1, 1, kSide, kSide};
  PredictorHandle predictor = NULL;
  /* No lock is needed, and all predictors share one copy of the weights. */
  CHECK(MXPredCreate(symbol.bytes, params.bytes, params.size, 1, 0, 1, keys, bounds, shape,
                     &predictor));
  for (uint32_t digit = worker->first; digit < num_digits; digit += THREADS) {
    float scores[kClasses];
    int best = 0;
    CHECK(MXPredSetInput(predictor, "data", images + (size_t)digit * kPixels, kPixels));
    CHECK(MXPredForward(predictor));
    CHECK(MXPredGetOutput(predictor, 0, scores, kClasses));
    for (int i = 1; i < kClasses; ++i) {
      if (scores[i] > scores[best]) best = i;
    }
    worker->num_right += (float)best == labels[digit];
  }
  CHECK(MXPredFree(predictor));
  return NULL;
}

int main(int argc, char** argv) {
  if (argc != 4) {
    fprintf(stderr, "usage: threads SYMBOL.json MODEL.params DIGITS.nd\n");
    return 2;
  }
  symbol = ReadFile(argv[1]);
  params = ReadFile(argv[2]);
  NDListHandle list = LoadDigits(argv[3]);

  Worker workers[THREADS];
  for (uint32_t i = 0; i < THREADS; ++i) {
    workers[i] = (Worker){.first = i};
    const int error = pthread_create(&workers[i].thread, NULL, Classify, &workers[i]);
    if (error != 0) Fail("pthread_create", strerror(error));
  }
  uint32_t num_right = 0;
  for (uint32_t i = 0; i < THREADS; ++i) {
    pthread_join(workers[i].thread, NULL);
    num_right += workers[i].num_right;
  }
  printf("%u of %u digits are right\n", num_right, num_digits);

  CHECK(MXNDListFree(list));
  free(params.bytes);
  free(symbol.bytes);
  return 0;
}
