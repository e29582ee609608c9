/* libopreg_redirect.so, which `opreg exec` preloads with the shims. A program that opens MXNet by a
 * path gets the shim of that name. The real MXNet would crash there: its calls of its own functions
 * would go to the preloaded ones. */
#include <dlfcn.h>
#include <string.h>

static const char* Redirect(const char* file) {
  const char* name = file == NULL ? NULL : strrchr(file, '/');
  if (name == NULL) return file;
  if (strcmp(name, "/libmxnet.so") == 0) return "libmxnet.so";
  if (strcmp(name, "/libmxnet_predict.so") == 0) return "libmxnet_predict.so";
  return file;
}

/* NOLINTNEXTLINE(readability-identifier-naming): it stands in for the loader's. */
void* dlopen(const char* file, int mode) {
  const union {
    void* address;
    void* (*function)(const char*, int);
  } next = {dlsym(RTLD_NEXT, "dlopen")};
  /* This must be a tail call. The loader takes $ORIGIN and the run path from its caller. */
  return next.function(Redirect(file), mode);
}
