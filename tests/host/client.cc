#include "host/client.h"

#include <algorithm>
#include <cmath>
#include <cstdlib>

#include "host/scenario.h"

namespace host {
namespace {

constexpr float kSlope = 0.25;  // Written with a point below, which a locale must not misread.

constexpr const char* kJson = R"json({"nodes": [
{"op": "null", "name": "data", "inputs": []},
{"op": "null", "name": "wide_weight", "inputs": []},
{"op": "Convolution", "name": "wide", "inputs": [[0, 0, 0], [1, 0, 0]],
 "attrs": {"kernel": "(3, 3)", "pad": "(1, 1)", "num_filter": "#", "no_bias": "True"}},
{"op": "LeakyReLU", "name": "leaky", "inputs": [[2, 0, 0]], "attrs": {"slope": "0.25"}},
{"op": "null", "name": "narrow_weight", "inputs": []},
{"op": "Convolution", "name": "narrow", "inputs": [[3, 0, 0], [4, 0, 0]],
 "attrs": {"kernel": "(1, 1)", "num_filter": "#", "no_bias": "True"}}],
"arg_nodes": [0, 1, 4], "heads": [[5, 0, 0]], "attrs": {"mxnet_version": ["int", 10901]}})json";

Floats Random(size_t count, uint32_t seed) {
  Floats values(count);
  for (float& value : values) {
    seed = seed * 1664525 + 1013904223;
    value = static_cast<float>(seed >> 8) * 0x1p-23F - 1;
  }
  return values;
}

template <typename T>
void Append(std::string& file, std::initializer_list<T> numbers) {
  file.append(reinterpret_cast<const char*>(numbers.begin()), numbers.size() * sizeof(T));
}

void AppendWeight(std::string& file, const Floats& weight, int64_t channels, int64_t kernel) {
  Append<uint32_t>(file, {0xf993fac9, /*dense*/ 0, /*rank*/ 4});
  Append<int64_t>(file, {channels, channels, kernel, kernel});
  Append<int32_t>(file, {/*device*/ 1, 0, /*float32*/ 0});
  file.append(reinterpret_cast<const char*>(weight.data()), weight.size() * sizeof(float));
}

Floats Convolve(const Floats& input, const Floats& weight, int channels, int kernel) {
  const int side = static_cast<int>(std::lround(std::sqrt(input.size() / channels)));
  const int taps = channels * kernel * kernel;
  std::vector<double> sums(input.size());
  for (int i = 0; i < channels * taps; ++i) {
    const int dx = i % kernel - kernel / 2;
    const int dy = i / kernel % kernel - kernel / 2;
    const float* from = input.data() + i % taps / (kernel * kernel) * side * side;
    double* to = sums.data() + i / taps * side * side;
    for (int y = std::max(0, -dy); y < std::min(side, side - dy); ++y) {
      for (int x = std::max(0, -dx), end = std::min(side, side - dx); x < end; ++x) {
        to[y * side + x] += double{weight[i]} * from[(y + dy) * side + x + dx];
      }
    }
  }
  return {sums.begin(), sums.end()};
}

struct DataShape {
  DataShape(uint32_t channels, uint32_t side) : extents{1, channels, side, side} {}
  const char* key = "data";
  uint32_t bounds[2] = {0, 4};
  uint32_t extents[4];
};

}  // namespace

Model::Model(uint32_t seed, uint32_t channels)
    : channels(channels),
      wide_weight(Random(channels * channels * 9, ~seed)),
      narrow_weight(Random(channels * channels, ~seed / 2)),
      json(kJson) {
  for (size_t at = 0; (at = json.find('#')) != std::string::npos;) {
    json.replace(at, 1, std::to_string(channels));
  }
  Append<uint64_t>(params, {0x112, 0, /*arrays*/ 2});
  AppendWeight(params, wide_weight, channels, 3);
  AppendWeight(params, narrow_weight, channels, 1);
  Append<uint64_t>(params, {/*names*/ 2});
  for (const std::string name : {"arg:wide_weight", "arg:narrow_weight"}) {
    Append<uint64_t>(params, {name.size()});
    params += name;
  }
}

Floats Model::Input(uint32_t seed, uint32_t side) const {
  return Random(channels * side * side, seed);
}

bool Model::IsRight(const Floats& input, const Floats& output) const {
  Floats hidden = Convolve(input, wide_weight, channels, 3);
  for (float& value : hidden) value = std::max(value, kSlope * value);
  const Floats expected = Convolve(hidden, narrow_weight, channels, 1);
  const float tolerance = 1e-4F * *std::max_element(expected.begin(), expected.end());
  return std::equal(expected.begin(), expected.end(), output.begin(), output.end(),
                    [&](float a, float b) { return std::abs(a - b) <= tolerance; });
}

Api Api::Load(int scope) {
  const char* path = std::getenv("OPREG_TEST_LIBRARY");
  if (std::getenv("OPREG_TEST_GLOBAL") != nullptr) scope = RTLD_GLOBAL;
  return Open(path != nullptr ? path : OPREG_LIBRARY, scope);
}

Api Api::Open(const char* path, int scope) {
  void* library = dlopen(path, RTLD_NOW | scope);
  if (library == nullptr) Fail(dlerror());
  return {library};
}

int Api::TryCreate(const char* json, const Model& model, uint32_t side, void** out) const {
  DataShape shape(model.channels, side);
  return MXPredCreate(json, model.params.data(), static_cast<int>(model.params.size()), 1, 0, 1,
                      &shape.key, shape.bounds, shape.extents, out);
}

int Api::TryReshape(void* handle, uint32_t channels, uint32_t side, void** out) const {
  DataShape shape(channels, side);
  return MXPredReshape(1, &shape.key, shape.bounds, shape.extents, handle, out);
}

void* Api::Create(const Model& model, uint32_t side) const {
  void* handle = nullptr;
  Ok(TryCreate(model.json.c_str(), model, side, &handle));
  return handle;
}

void Api::Set(void* handle, const Floats& values, const char* key) const {
  Ok(MXPredSetInput(handle, key, values.data(), values.size()));
}

Floats Api::Get(void* handle) const {
  uint32_t* extents = nullptr;
  uint32_t rank = 0;
  Ok(MXPredGetOutputShape(handle, 0, &extents, &rank));
  CHECK(rank == 4);
  Floats output(extents[0] * extents[1] * extents[2] * extents[3]);
  Ok(MXPredGetOutput(handle, 0, output.data(), output.size()));
  return output;
}

Floats Api::Predict(void* handle, const Floats& input) const {
  Set(handle, input);
  Ok(MXPredForward(handle));
  return Get(handle);
}

Floats Api::PredictOnce(const Model& model, uint32_t seed) const {
  void* handle = Create(model);
  Floats output = Predict(handle, model.Input(seed));
  Ok(MXPredFree(handle));
  return output;
}

std::vector<std::string> Api::ListOperators() const {
  uint32_t count = 0;
  const char** names = nullptr;
  Ok(MXListAllOpNames(&count, &names));
  return {names, names + count};
}

void Api::Ok(int status, const char* file, int line) const {
  if (status != 0) Fail(MXGetLastError(), file, line);
}

bool Api::FailsWith(int status, const std::string& part_of_message) const {
  return status == -1 && std::string(MXGetLastError()).find(part_of_message) != std::string::npos;
}

}  // namespace host
