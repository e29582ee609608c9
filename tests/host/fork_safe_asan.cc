// Lets a program with threads fork under AddressSanitizer. It is compiled without the sanitizer,
// since the loader allocates before that has started.
//
// glibc takes its allocator's locks around a fork. The runtimes of g++ 12 and clang 14 do not, so a
// child can inherit one that is held, and then hangs. Here a fork waits until no other thread is
// allocating, freeing or starting. Scenarios must not fork while a thread ends.
#include <dlfcn.h>
#include <pthread.h>
#include <semaphore.h>
#include <sys/auxv.h>

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <new>

extern "C" {
void* __interceptor_malloc(size_t bytes);
void* __interceptor_calloc(size_t count, size_t bytes);
void* __interceptor_realloc(void* data, size_t bytes);
void* __interceptor_memalign(size_t alignment, size_t bytes);
void __lsan_ignore_object(const void* data);
void __interceptor_free(void* data);
int __interceptor_pthread_create(pthread_t*, const pthread_attr_t*, void* (*)(void*), void*);
}

namespace {

constinit pthread_rwlock_t gate = PTHREAD_RWLOCK_INITIALIZER;  // A fork is its writer.
constinit std::atomic<bool> has_started_threads = false;
constinit bool has_lost_threads = false;

template <typename Function, typename... Arguments>
auto BetweenForks(Function function, Arguments... arguments) {
  struct Reader {
    Reader() { pthread_rwlock_rdlock(&gate); }
    ~Reader() { pthread_rwlock_unlock(&gate); }
  } const reader;
  return function(arguments...);
}

// These are the first handlers, so the library has taken its own locks when the gate closes.
__attribute__((constructor)) void CloseTheGateForForks() {
  const auto in_child = [] {
    pthread_rwlock_init(&gate, nullptr);
    has_lost_threads = has_started_threads;
  };
  pthread_atfork([] { pthread_rwlock_wrlock(&gate); }, [] { pthread_rwlock_unlock(&gate); },
                 in_child);
}

// Returns when the new thread has left the sanitizer's start-up code.
int StartThread(pthread_t* thread, const pthread_attr_t* options, void* (*body)(void*),
                void* input) {
  struct Start {
    void* (*body)(void*);
    void* input;
    sem_t running;
  } start{body, input, {}};
  sem_init(&start.running, 0, 0);
  const auto run = [](void* shared) {
    const auto body = static_cast<Start*>(shared)->body;
    void* const input = static_cast<Start*>(shared)->input;
    sem_post(&static_cast<Start*>(shared)->running);
    return body(input);
  };
  has_started_threads = true;
  const int error = __interceptor_pthread_create(thread, options, run, &start);
  while (error == 0 && sem_wait(&start.running) != 0) {
  }
  return error;
}

// The leak check counts the loader's own blocks as reachable. It knows them by the caller of
// malloc, which is now always this file.
void* MadeFor(void* caller, void* data) {
  dl_find_object object{};
  if (data != nullptr && _dl_find_object(caller, &object) == 0 &&
      reinterpret_cast<uintptr_t>(object.dlfo_map_start) == getauxval(AT_BASE)) {
    BetweenForks(__lsan_ignore_object, data);
  }
  return data;
}

void* New(size_t bytes, std::align_val_t alignment = std::align_val_t(alignof(std::max_align_t))) {
  void* data = BetweenForks(__interceptor_memalign, static_cast<size_t>(alignment), bytes);
  return data != nullptr ? data : throw std::bad_alloc();
}

}  // namespace

#pragma GCC visibility push(default)
// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): glibc's names are reserved.
extern "C" {

// What the threads that a child lost were holding is out of its reach. The parent is checked.
int __lsan_is_turned_off() { return has_lost_threads ? 1 : 0; }

void* malloc(size_t bytes) noexcept {
  return MadeFor(__builtin_return_address(0), BetweenForks(__interceptor_malloc, bytes));
}
void* calloc(size_t count, size_t bytes) noexcept {
  return MadeFor(__builtin_return_address(0), BetweenForks(__interceptor_calloc, count, bytes));
}
void* realloc(void* data, size_t bytes) noexcept {
  return MadeFor(__builtin_return_address(0), BetweenForks(__interceptor_realloc, data, bytes));
}
void free(void* data) noexcept { BetweenForks(__interceptor_free, data); }
int pthread_create(pthread_t* thread, const pthread_attr_t* options, void* (*body)(void*),
                   void* input) noexcept {
  return BetweenForks(StartThread, thread, options, body, input);
}

}  // extern "C"
// NOLINTEND(readability-inconsistent-declaration-parameter-name)

// The sanitizer's own do not call malloc, nor one another.
void* operator new(size_t bytes) { return New(bytes); }
void* operator new[](size_t bytes) { return New(bytes); }
void* operator new(size_t bytes, std::align_val_t to) { return New(bytes, to); }
void* operator new[](size_t bytes, std::align_val_t to) { return New(bytes, to); }
void* operator new(size_t bytes, const std::nothrow_t&) noexcept { return malloc(bytes); }
void* operator new[](size_t bytes, const std::nothrow_t&) noexcept { return malloc(bytes); }
void operator delete(void* data) noexcept { free(data); }
void operator delete[](void* data) noexcept { free(data); }
void operator delete(void* data, size_t) noexcept { free(data); }
void operator delete[](void* data, size_t) noexcept { free(data); }
void operator delete(void* data, std::align_val_t) noexcept { free(data); }
void operator delete[](void* data, std::align_val_t) noexcept { free(data); }
void operator delete(void* data, size_t, std::align_val_t) noexcept { free(data); }
void operator delete[](void* data, size_t, std::align_val_t) noexcept { free(data); }
#pragma GCC visibility pop
