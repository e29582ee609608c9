/* Runs a model that needs a plug-in. Either of these prints "-3 0 0 5":
 *
 *   predict model-symbol.json ./libsoftshrink.so
 *   OPREG_PLUGINS=./libsoftshrink.so predict model-symbol.json
 *
 * The second works for any client of MXNet's predict API, without recompiling it. */
#include <opreg/c_predict_api.h>
#include <opreg/c_registry_api.h>
#include <stdio.h>

int main(int argc, char** argv) {
  static char symbol[1 << 16];
  FILE* file = argc > 1 ? fopen(argv[1], "rb") : NULL;
  const size_t size = file == NULL ? 0 : fread(symbol, 1, sizeof symbol - 1, file);
  if (file != NULL) fclose(file);
  if (size == 0) {
    fprintf(stderr, "usage: predict SYMBOL.json [PLUGIN]\n");
    return 2;
  }

  const uint64_t no_weights[] = {0x112, 0, 0, 0}; /* A parameter file without arrays. */
  const char* keys[] = {"data"};
  const uint32_t starts[] = {0, 1};
  const uint32_t extents[] = {4};
  float values[] = {-2, -0.25F, 0.5F, 3};
  PredictorHandle predictor = NULL;
  if ((argc > 2 && OpregLoadPlugin(argv[2]) != 0) ||
      MXPredCreate(symbol, no_weights, sizeof no_weights, 1, 0, 1, keys, starts, extents,
                   &predictor) != 0 ||
      MXPredSetInput(predictor, "data", values, 4) != 0 || MXPredForward(predictor) != 0 ||
      MXPredGetOutput(predictor, 0, values, 4) != 0) {
    fprintf(stderr, "%s\n", MXGetLastError());
    return 1;
  }
  for (int i = 0; i < 4; ++i) printf("%g ", values[i]);
  printf("\n");
  return MXPredFree(predictor);
}
