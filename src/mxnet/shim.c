/* libmxnet.so: each function calls its namesake in libopreg.so, so a process has one opreg under
 * however many names.
 *
 * The library is opened, and not linked. The loader would take $ORIGIN from the path of a symbolic
 * link, and would bind these names to ourselves or to a real MXNet. Nor can this be an ELF filter:
 * glibc cannot unwind through the library behind one that was opened with dlopen. */
#include <dlfcn.h>
#include <errno.h>
#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "opreg/c_mxnet_api.h"
#include "opreg/c_predict_api.h"
#include "opreg/c_registry_api.h"
#include "shim_functions.h" /* From those three, by CMakeLists.txt. */

/* NOLINTBEGIN(bugprone-macro-parentheses): the arguments are pieces of declarations. */

/* Written once, by Bind. If `failure` is not empty, the functions cannot be used. */
static pthread_once_t once = PTHREAD_ONCE_INIT;
static char failure[PATH_MAX];
static struct {
#define DECLARE(type, name, parameters, arguments, on_failure) type(*name) parameters;
  OPREG_SHIM_FUNCTIONS(DECLARE)
} opreg;

/* Whether this file, behind any symbolic links, is in an installed tree. If so, `path` gets that
 * tree's library, wherever the tree has been moved. */
static bool FindInOwnTree(char path[PATH_MAX]) {
  static const char kHome[] = "/" OPREG_SHIM_FOLDER;
  Dl_info self;
  if (dladdr(&opreg, &self) == 0 || realpath(self.dli_fname, path) == NULL) return false;
  *strrchr(path, '/') = '\0';
  const size_t length = strlen(path);
  if (length < strlen(kHome)) return false;
  char* home = path + length - strlen(kHome);
  if (strcmp(home, kHome) != 0) return false;
  snprintf(home, sizeof kHome, "/%s", OPREG_SONAME);
  return access(path, F_OK) == 0;
}

static void* Open(void) {
  void* library = dlopen(OPREG_SONAME, RTLD_NOW | RTLD_NOLOAD);
  if (library != NULL) return library;
  char path[PATH_MAX];
  if (FindInOwnTree(path)) return dlopen(path, RTLD_NOW);
  /* This is a copy. Its run path has its own folder, and the one that opreg was installed into. */
  library = dlopen(OPREG_SONAME, RTLD_NOW);
#ifdef LM_ID_BASE
  /* A sanitizer wraps dlopen, which then searches the wrapper's run path instead. */
  if (library == NULL) library = dlmopen(LM_ID_BASE, OPREG_SONAME, RTLD_NOW);
#endif
  return library;
}

static bool FindAll(void* library) {
#define FIND(type, name, parameters, arguments, on_failure) \
  &&(*(void**)&opreg.name = dlsym(library, #name)) != NULL
  return library != NULL OPREG_SHIM_FUNCTIONS(FIND);
}

static void Bind(void) {
  const int saved = errno;
  if (!FindAll(Open())) snprintf(failure, sizeof failure, "cannot load opreg: %s", dlerror());
  errno = saved;
}

static bool IsBound(void) {
  pthread_once(&once, Bind);
  return failure[0] == '\0';
}

/* Binding takes the loader's lock, so it cannot wait for the first call: that may come from a
 * thread for which a client's initialiser waits. But an initialiser may also call before this has
 * run. */
__attribute__((constructor)) static void BindAtLoad(void) { IsBound(); }

#define FORWARD(type, name, parameters, arguments, on_failure) \
  type name parameters { return IsBound() ? opreg.name arguments : on_failure; }
OPREG_SHIM_FUNCTIONS(FORWARD)

/* NOLINTEND(bugprone-macro-parentheses) */
