// Builds a model, as MXNet would have saved it, and runs it.
//
//   Net net;
//   const auto x = net.Input("data", Tensor::Of({2}, {-1, 2}));
//   net.Output(net.Op("relu", {x}));
//   EXPECT_EQ(net.Run().at(0), Tensor::Of({2}, {0, 2}));
#ifndef OPREG_TESTS_SUPPORT_NET_H_
#define OPREG_TESTS_SUPPORT_NET_H_

#include <string>
#include <vector>

#include "opreg/function_ref.h"
#include "opreg/op.h"
#include "support/tensor.h"

namespace opreg {
class Predictor;
struct PlanRequest;
}  // namespace opreg

namespace opreg::test {

enum class Mode { kOptimized, kPortable };

class Net {
 public:
  struct Entry {
    Entry operator[](int index) const { return {node, index}; }
    int node;
    int output = 0;
  };

  Entry Input(const std::string& name, Tensor value);
  Entry Weight(Tensor value, const std::string& name = "");
  // Neither fed nor in the parameter file.
  Entry Variable(const std::string& name, const AttrDict& attrs = {});
  Entry Op(const std::string& op, const std::vector<Entry>& inputs, const AttrDict& attrs = {},
           const std::string& name = "");
  Net& Output(Entry entry);

  std::string json() const;
  std::string params() const { return WriteArrays(weights_); }
  const Tensors& inputs() const { return inputs_; }

  // Include capi/predictor.h to use this. The inputs are set.
  Predictor MakePredictor(Mode mode = Mode::kOptimized) const;
  std::vector<Tensor> Run(Mode mode = Mode::kOptimized) const;

  bool numpy_shapes = false;
  int version = 10901;  // Of the MXNet that wrote the file.

 private:
  std::vector<std::string> nodes_;
  std::vector<Entry> heads_;
  Tensors inputs_;
  Tensors weights_;
};

// The shapes and dtypes of `request` are filled in, and the inputs are set.
Predictor MakePredictor(const std::string& json, const std::string& params, const Tensors& inputs,
                        PlanRequest request);
Predictor MakePredictor(const std::string& json, const std::string& params, const Tensors& inputs,
                        Mode mode = Mode::kOptimized);
std::vector<Tensor> Forward(Predictor& predictor);
std::vector<Tensor> RunModel(const std::string& json, const std::string& params,
                             const Tensors& inputs, Mode mode = Mode::kOptimized);

// Output 0 of one node whose inputs are all fed.
Tensor RunOp(const std::string& op, const std::vector<Tensor>& inputs, const AttrDict& attrs = {},
             Mode mode = Mode::kOptimized);

// The message of the Error that `body` throws, or "no error".
std::string ErrorOf(FunctionRef<void()> body);

}  // namespace opreg::test

#endif  // OPREG_TESTS_SUPPORT_NET_H_
