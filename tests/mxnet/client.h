// A small front end over opreg/c_mxnet_api.h. A call that fails throws Error with the last error.
#ifndef OPREG_TESTS_MXNET_CLIENT_H_
#define OPREG_TESTS_MXNET_CLIENT_H_

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "opreg/c_mxnet_api.h"
#include "opreg/error.h"

namespace opreg::test::mx {

using Floats = std::vector<float>;
using Extents = std::vector<int64_t>;
using Dict = std::map<std::string, std::string>;
using Owned = std::shared_ptr<void>;

struct Where {
  int type = 1;
  int id = 0;
};

inline void Ok(int status) { Require(status == 0, MXGetLastError()); }

inline std::vector<void*> Raw(const std::vector<Owned>& handles) {
  std::vector<void*> raw;
  raw.reserve(handles.size());
  for (const Owned& handle : handles) raw.push_back(handle.get());
  return raw;
}

struct Texts {
  explicit Texts(const Dict& dict) {
    for (const auto& [key, value] : dict) {
      keys.push_back(key.c_str());
      values.push_back(value.c_str());
    }
  }
  std::vector<const char*> keys;
  std::vector<const char*> values;
};

inline void* Operator(const char* name) {
  void* op = nullptr;
  Ok(NNGetOpHandle(name, &op));
  return op;
}

inline void Write(const Owned& array, const Floats& elements) {
  Ok(MXNDArraySyncCopyFromCPU(array.get(), elements.data(), elements.size()));
}

inline Owned Array(const Extents& shape, const Floats& elements, Where where = {}) {
  void* handle = nullptr;
  Ok(MXNDArrayCreateEx64(shape.data(), shape.size(), where.type, where.id, 0, 0, &handle));
  Owned array(handle, MXNDArrayFree);
  Write(array, elements);
  return array;
}

inline Extents ShapeOf(const Owned& array) {
  int rank = 0;
  const int64_t* extents = nullptr;
  Ok(MXNDArrayGetShapeEx64(array.get(), &rank, &extents));
  return {extents, extents + rank};
}

inline Floats Read(const Owned& array) {
  size_t size = 1;
  for (const int64_t extent : ShapeOf(array)) size *= extent;
  Floats elements(size);
  Ok(MXNDArraySyncCopyToCPU(array.get(), elements.data(), size));
  return elements;
}

inline Owned Row(const Owned& array, int64_t index) {
  void* view = nullptr;
  Ok(MXNDArrayAt64(array.get(), index, &view));
  return {view, MXNDArrayFree};
}

// For an operator with one output.
inline Owned Invoke(const char* op, const std::vector<Owned>& inputs, const Dict& dict = {},
                    const Owned& out = nullptr) {
  Texts texts(dict);
  void* given = out.get();
  void** outputs = out ? &given : nullptr;
  int count = out ? 1 : 0;
  Ok(MXImperativeInvoke(Operator(op), inputs.size(), Raw(inputs).data(), &count, &outputs,
                        dict.size(), texts.keys.data(), texts.values.data()));
  return out ? out : Owned(outputs[0], MXNDArrayFree);
}

inline Owned Variable(const char* name) {
  void* symbol = nullptr;
  Ok(MXSymbolCreateVariable(name, &symbol));
  return {symbol, MXSymbolFree};
}

inline Owned Compose(const char* op, const char* name, const std::vector<Owned>& inputs,
                     const Dict& dict = {}) {
  Texts texts(dict);
  void* handle = nullptr;
  Ok(MXSymbolCreateAtomicSymbol(Operator(op), dict.size(), texts.keys.data(), texts.values.data(),
                                &handle));
  Owned symbol(handle, MXSymbolFree);
  Ok(MXSymbolCompose(handle, name, inputs.size(), nullptr, Raw(inputs).data()));
  return symbol;
}

// relu(data * weight^T), with two outputs for each row.
inline Owned DenseLayer() {
  const Dict dict = {{"num_hidden", "2"}, {"no_bias", "1"}};
  return Compose("relu", "relu", {Compose("FullyConnected", "fc", {Variable("data")}, dict)});
}

inline Owned CachedOp(const Owned& symbol) {
  void* op = nullptr;
  Ok(MXCreateCachedOp(symbol.get(), &op));
  return {op, MXFreeCachedOp};
}

inline Owned Call(const Owned& cached_op, const std::vector<Owned>& inputs) {
  void** outputs = nullptr;
  int count = 0;
  Ok(MXInvokeCachedOp(cached_op.get(), inputs.size(), Raw(inputs).data(), &count, &outputs));
  return {outputs[0], MXNDArrayFree};
}

inline Owned Bind(const Owned& symbol, const std::vector<Owned>& arguments, Where where = {}) {
  void* executor = nullptr;
  Ok(MXExecutorBind(symbol.get(), where.type, where.id, arguments.size(), Raw(arguments).data(),
                    nullptr, nullptr, 0, nullptr, &executor));
  return {executor, MXExecutorFree};
}

inline Owned Forward(const Owned& executor) {
  Ok(MXExecutorForward(executor.get(), 0));
  uint32_t count = 0;
  void** outputs = nullptr;
  Ok(MXExecutorOutputs(executor.get(), &count, &outputs));
  return {outputs[0], MXNDArrayFree};
}

}  // namespace opreg::test::mx

#endif  // OPREG_TESTS_MXNET_CLIENT_H_
