// What a client of the predict API does, over a library that it finds with dlopen. It shares no
// code with opreg, whose first use must be the scenario's own.
#ifndef OPREG_TESTS_HOST_CLIENT_H_
#define OPREG_TESTS_HOST_CLIENT_H_

#include <dlfcn.h>

#include <string>
#include <vector>

#include "opreg/c_predict_api.h"

// clang-format off
#define OPREG_HOST_FUNCTIONS(X) \
  X(MXGetLastError) X(MXListAllOpNames) X(MXNDArrayFree) \
  X(MXPredCreate) X(MXPredCreateMultiThread) X(MXPredForward) \
  X(MXPredFree) X(MXPredGetOutput) X(MXPredGetOutputShape) \
  X(MXPredReshape) X(MXPredSetInput) X(MXPredSetMonitorCallback) \
  X(MXSetNumOMPThreads)
// clang-format on

namespace host {

using Floats = std::vector<float>;

// Two convolutions with `channels` in and out, over one square image named "data". With the
// defaults, a forward pass is just large enough to be shared among threads.
class Model {
 public:
  explicit Model(uint32_t seed = 0, uint32_t channels = 32);

  Floats Input(uint32_t seed, uint32_t side = kSide) const;
  // Whether `output` is what plain loops in double precision make of `input`.
  bool IsRight(const Floats& input, const Floats& output) const;

  static constexpr uint32_t kSide = 48;
  uint32_t channels;
  Floats wide_weight;    // 3x3.
  Floats narrow_weight;  // 1x1, named "narrow_weight".
  std::string json;
  std::string params;
};

// One library. The methods end the process if a call fails. Thread-safe, and trivially destructible
// so that it can be used during exit.
struct Api {
  // The library under test. OPREG_TEST_LIBRARY may give dlopen another name, which is empty for one
  // that is loaded already, and OPREG_TEST_GLOBAL asks for RTLD_GLOBAL.
  static Api Load(int scope = RTLD_LOCAL);
  static Api Open(const char* path, int scope);

  void* Create(const Model& model, uint32_t side = Model::kSide) const;
  int TryCreate(const char* json, const Model& model, uint32_t side, void** out) const;
  int TryReshape(void* handle, uint32_t channels, uint32_t side, void** out) const;
  void Set(void* handle, const Floats& values, const char* key = "data") const;
  Floats Get(void* handle) const;
  Floats Predict(void* handle, const Floats& input) const;
  // Creates, predicts for Input(seed) and frees.
  Floats PredictOnce(const Model& model, uint32_t seed = 0) const;
  std::vector<std::string> ListOperators() const;

  void Ok(int status, const char* file = __builtin_FILE(), int line = __builtin_LINE()) const;
  bool FailsWith(int status, const std::string& part_of_message) const;

  template <typename Function>
  Function* Find(const char* name) const {
    return reinterpret_cast<Function*>(dlsym(library, name));
  }

  void* library;
// NOLINTNEXTLINE(bugprone-macro-parentheses): the argument is a name to declare.
#define OPREG_HOST_MEMBER(name) decltype(::name)* name = Find<decltype(::name)>(#name);
  OPREG_HOST_FUNCTIONS(OPREG_HOST_MEMBER)
#undef OPREG_HOST_MEMBER
};

}  // namespace host

#endif  // OPREG_TESTS_HOST_CLIENT_H_
