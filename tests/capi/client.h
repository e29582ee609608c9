#ifndef OPREG_TESTS_CAPI_CLIENT_H_
#define OPREG_TESTS_CAPI_CLIENT_H_

#include <gmock/gmock.h>

#include <map>
#include <string>
#include <vector>

#include "opreg/c_predict_api.h"
#include "support/net.h"

namespace opreg::test {

// Matches the result of a call that failed with `text` in its message.
MATCHER_P(FailsWith, text, "") {
  *result_listener << "and the last error is: " << MXGetLastError();
  return arg == -1 && std::string(MXGetLastError()).find(text) != std::string::npos;
}

MATCHER(Succeeds, "") {
  *result_listener << "and the last error is: " << MXGetLastError();
  return arg == 0;
}

// Input shapes as the C API takes them.
struct Shapes {
  Shapes(std::initializer_list<std::pair<const char*, std::vector<uint32_t>>> inputs) {
    for (const auto& [key, shape] : inputs) {
      keys.push_back(key);
      extents.insert(extents.end(), shape.begin(), shape.end());
      bounds.push_back(extents.size());
    }
  }
  std::vector<const char*> keys;
  std::vector<uint32_t> bounds = {0};
  std::vector<uint32_t> extents;
};

// Owns a handle. Functions that return an int return the C API's.
class Client {
 public:
  Client() = default;
  Client(const Net& net, const Shapes& shapes) { EXPECT_THAT(Create(net, shapes), Succeeds()); }
  Client(const Client&) = delete;
  Client& operator=(const Client&) = delete;
  ~Client() { EXPECT_THAT(MXPredFree(handle), Succeeds()); }

  int Create(const Net& net, Shapes s, std::vector<const char*> outputs = {}, int device = 1) {
    const std::string params = net.params();
    return MXPredCreatePartialOut(net.json().c_str(), params.data(), params.size(), device, 0,
                                  s.keys.size(), s.keys.data(), s.bounds.data(), s.extents.data(),
                                  outputs.size(), outputs.data(), &handle);
  }
  int CreateTyped(const Net& net, Shapes s, const char* name, int dtype) {
    const std::string params = net.params();
    return MXPredCreateEx(net.json().c_str(), params.data(), params.size(), 1, 0, s.keys.size(),
                          s.keys.data(), s.bounds.data(), s.extents.data(), 1, &name, &dtype,
                          &handle);
  }
  int ReshapeOf(const Client& other, Shapes s) {
    return MXPredReshape(s.keys.size(), s.keys.data(), s.bounds.data(), s.extents.data(),
                         other.handle, &handle);
  }

  int Set(const char* key, const std::vector<float>& elements) const {
    return MXPredSetInput(handle, key, elements.data(), elements.size());
  }

  Tensor Get(uint32_t index = 0) const {
    uint32_t* extents = nullptr;
    uint32_t rank = 0;
    int dtype = 0;
    EXPECT_THAT(MXPredGetOutputShape(handle, index, &extents, &rank), Succeeds());
    EXPECT_THAT(MXPredGetOutputType(handle, index, &dtype), Succeeds());
    Tensor output{
        Shape(std::vector<int64_t>(extents, extents + rank)), static_cast<DType>(dtype), {}};
    output.bytes.resize(output.shape.size() * WidthOf(output.dtype));
    EXPECT_THAT(MXPredGetOutput(handle, index, reinterpret_cast<float*>(output.bytes.data()),
                                output.shape.size()),
                Succeeds());
    return output;
  }

  // Runs, and gives the elements of output 0.
  std::vector<double> Forward() const {
    EXPECT_THAT(MXPredForward(handle), Succeeds());
    return Get().elements();
  }
  std::vector<double> Predict(const std::vector<float>& data) const {
    EXPECT_THAT(Set("data", data), Succeeds());
    return Forward();
  }

  PredictorHandle handle = nullptr;
};

}  // namespace opreg::test

#endif  // OPREG_TESTS_CAPI_CLIENT_H_
