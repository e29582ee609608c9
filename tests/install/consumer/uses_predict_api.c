#include <opreg/c_predict_api.h>
#include <stdio.h>

int main(void) {
  const char* symbol =
      "{\"nodes\": [{\"op\": \"null\", \"name\": \"x\", \"inputs\": []},"
      " {\"op\": \"sqrt\", \"name\": \"y\", \"inputs\": [[0, 0, 0]]}],"
      " \"arg_nodes\": [0], \"heads\": [[1, 0, 0]]}";
  const uint64_t no_weights[] = {0x112, 0, 0, 0};
  const char* keys[] = {"x"};
  const uint32_t bounds[] = {0, 1};
  const uint32_t shape[] = {1};
  float value = 49;
  PredictorHandle p = NULL;
  if (MXPredCreate(symbol, no_weights, sizeof no_weights, 1, 0, 1, keys, bounds, shape, &p) ||
      MXPredSetInput(p, "x", &value, 1) || MXPredForward(p) || MXPredGetOutput(p, 0, &value, 1)) {
    fprintf(stderr, "%s\n", MXGetLastError());
    return 1;
  }
  printf("%g\n", value);
  return MXPredFree(p);
}
