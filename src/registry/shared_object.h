// What plug-ins need from the dynamic loader. These functions may take its lock, under which static
// initialisers run, so a caller must hold no lock of ours. All are thread-safe.
#ifndef OPREG_REGISTRY_SHARED_OBJECT_H_
#define OPREG_REGISTRY_SHARED_OBJECT_H_

#include <string>

namespace opreg::internal {

// Loads an object for good, and returns its handle for dlsym. Throws Error.
void* OpenSharedObject(const std::string& path);

// The handle of an object that is loaded, or is running its initialisers; else null.
void* FindSharedObject(const std::string& path);

// The path of `file` in this library's folder if it is there, or else `file` for the loader to
// find.
std::string FindBesideLibrary(const char* file);

// Names the object that holds `address`: by its build ID, which copies of a file share, or else by
// that address.
std::string IdentifySharedObject(const void* address);

}  // namespace opreg::internal

#endif  // OPREG_REGISTRY_SHARED_OBJECT_H_
