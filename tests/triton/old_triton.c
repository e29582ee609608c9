/* Makes a server claim an old version of the interface for back ends. */
#include <stddef.h>
#include <stdint.h>

void* TRITONBACKEND_ApiVersion(uint32_t* major, uint32_t* minor) {
  *major = 1;
  *minor = 10;
  return NULL;
}
