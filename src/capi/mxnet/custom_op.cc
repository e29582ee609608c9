// MXCustomOpRegister. Each op_type becomes an operator of the registry, whose rules and kernel call
// back into the host. So it is a step on the host like any other, in the plans of every API.
#include <absl/strings/ascii.h>

#include <algorithm>
#include <atomic>
#include <mutex>

#include "base/text.h"
#include "capi/mxnet/boundary.h"
#include "capi/mxnet/host.h"
#include "frontend/operators.h"
#include "graph/attr_text.h"
#include "graph/training.h"
#include "opreg/op_def.h"
#include "opreg/plugin.h"

namespace opreg::capi {
namespace {

struct Creator {
  CustomOpPropCreator create;
  Host host;
};
constexpr TableKey<Creator> kCreators{"CustomOpPropCreator"};
// Below a plug-in's operators, and above the built-in ones for what MXNet itself writes in Python.
constexpr int kHostLevel = 2;
constexpr const char* kIsTraining = "__is_train__";

// The level of the latest creator, so that it wins. It orders nothing.
constinit std::atomic<int> registrations = 0;

// An object of the host. Its first callback deletes it. Immutable.
class HostObject {
 public:
  HostObject(Host host, std::string_view what, int least_callbacks,
             FunctionRef<int(MXCallbackList*)> create)
      : host_(host) {
    MXCallbackList list = {};
    host.Call(what, [&] { return create(&list) != 0 && list.num_callbacks >= least_callbacks; });
    for (int i = 0; i < list.num_callbacks; ++i) {
      callbacks_.push_back({reinterpret_cast<void (*)()>(list.callbacks[i]), list.contexts[i]});
    }
    owner_ = host.Own([deleter = callbacks_[0]] {
      reinterpret_cast<CustomOpDelFunc>(deleter.function)(deleter.state);
    });
  }

  Host host() const { return host_; }
  bool has(size_t index) const { return index < callbacks_.size(); }

  template <typename Function, typename... Arguments>
  int Invoke(size_t index, Arguments... arguments) const {
    return reinterpret_cast<Function>(callbacks_[index].function)(arguments...,
                                                                  callbacks_[index].state);
  }

 private:
  struct Callback {
    void (*function)();
    void* state;
  };

  Host host_;
  std::vector<Callback> callbacks_;
  std::shared_ptr<void> owner_;
};

// What the host makes of one node's attributes. The node has its arguments, and then its auxiliary
// states. Thread-safe.
class Prop {
 public:
  Prop(const std::string& op_type, const AttrDict& dict)
      : object_(Create(op_type, dict)),
        inputs_(List(kCustomOpPropListArguments, "list_arguments")),
        outputs_(List(kCustomOpPropListOutputs, "list_outputs")),
        num_arguments_(static_cast<int>(inputs_.size())) {
    Require(!outputs_.empty(), "it lists no outputs");
    std::ranges::move(List(kCustomOpPropListAuxiliaryStates, "list_auxiliary_states"),
                      std::back_inserter(inputs_));
  }

  static const Prop& Of(const NodeAttrs& attrs) {
    return *attrs.params<std::shared_ptr<const Prop>>();
  }

  const Names& inputs() const { return inputs_; }
  const Names& outputs() const { return outputs_; }
  int num_arguments() const { return num_arguments_; }

  void InferShapes(ShapeInference& shapes) const {
    if (num_arguments_ > 0 && !shapes.in(0).is_known()) return;
    const std::vector<Shape> known = Gather(shapes);
    std::vector<std::vector<int>> extents;
    std::vector<int*> lists;
    std::vector<int> ranks;
    for (const Shape& shape : known) {
      lists.push_back(extents.emplace_back(shape.begin(), shape.end()).data());
      ranks.push_back(shape.rank());
    }
    const std::lock_guard lock(answering_);
    object_.host().Call("infer_shape", [&] {
      return object_.Invoke<CustomOpInferShapeFunc>(
          kCustomOpPropInferShape, static_cast<int>(known.size()), ranks.data(), lists.data());
    });
    // Once all inputs are known, an answer of 0 means what it says.
    const bool is_literal = shapes.inputs_known();
    for (size_t i = 0; i < known.size(); ++i) {
      if (ranks[i] < 0) continue;
      const std::span<const int> answer = ListAt(lists[i], ranks[i], "a shape");
      Learn(shapes, i,
            ReadPartialShape(answer, is_literal || (shapes.numpy_shapes() && !answer.empty())));
    }
  }

  void InferTypes(TypeInference& types) const {
    if (!object_.has(kCustomOpPropInferType)) return types.UnifyAll();
    if (num_arguments_ > 0 && types.in(0) == DType::kUnknown) return;
    std::vector<int> codes;
    for (const DType dtype : Gather(types)) codes.push_back(static_cast<int>(dtype));
    object_.host().Call("infer_type", [&] {
      return object_.Invoke<CustomOpInferTypeFunc>(kCustomOpPropInferType,
                                                   static_cast<int>(codes.size()), codes.data());
    });
    for (size_t i = 0; i < codes.size(); ++i) Learn(types, i, ReadDType(codes[i]));
  }

  HostObject CreateOperator(const NodeView& node) const {
    std::vector<std::vector<unsigned>> extents;
    std::vector<unsigned*> lists;
    std::vector<int> ranks;
    std::vector<int> dtypes;
    for (int i = 0; i < node.num_inputs(); ++i) {
      const Value& input = node.in(i);
      lists.push_back(extents.emplace_back(input.shape.begin(), input.shape.end()).data());
      ranks.push_back(input.shape.rank());
      dtypes.push_back(static_cast<int>(input.dtype));
    }
    const std::lock_guard lock(answering_);
    return {object_.host(), "create_operator", kCustomOpForward + 1, [&](MXCallbackList* list) {
              return object_.Invoke<CustomOpCreateFunc>(kCustomOpPropCreateOperator, "cpu(0)",
                                                        node.num_inputs(), lists.data(),
                                                        ranks.data(), dtypes.data(), list);
            }};
  }

 private:
  static HostObject Create(const std::string& op_type, const AttrDict& dict) {
    const Creator& creator = Registry::Global().snapshot().Get(kCreators, op_type);
    std::vector<const char*> keys;
    std::vector<const char*> values;
    for (const auto& [key, text] : dict) {
      if (IsHiddenKey(key)) continue;
      keys.push_back(key.c_str());
      values.push_back(text.c_str());
    }
    return {creator.host, Str("the constructor of ", Quoted(op_type)),
            kCustomOpPropCreateOperator + 1, [&](MXCallbackList* list) {
              return creator.create(op_type.c_str(), static_cast<int>(keys.size()), keys.data(),
                                    values.data(), list);
            }};
  }

  Names List(size_t callback, const char* what) const {
    char** texts = nullptr;
    object_.host().Call(what, [&] { return object_.Invoke<CustomOpListFunc>(callback, &texts); });
    Names names;
    while (texts != nullptr && *texts != nullptr) names.emplace_back(*texts++);
    return names;
  }

  // The host's order is arguments, outputs, auxiliary states.
  template <typename T>
  std::vector<T> Gather(const Inference<T>& node) const {
    std::vector<T> known;
    known.reserve(node.num_inputs() + node.num_outputs());
    for (int i = 0; i < num_arguments_; ++i) known.push_back(node.in(i));
    for (int i = 0; i < node.num_outputs(); ++i) known.push_back(node.out(i));
    for (int i = num_arguments_; i < node.num_inputs(); ++i) known.push_back(node.in(i));
    return known;
  }

  template <typename T>
  void Learn(Inference<T>& node, int place, const T& answer) const {
    const int output = place - num_arguments_;
    if (output >= 0 && output < node.num_outputs()) return node.set_out(output, answer);
    node.set_in(output < 0 ? place : place - node.num_outputs(), answer);
  }

  const HostObject object_;
  Names inputs_;
  const Names outputs_;
  const int num_arguments_;
  mutable frontend::ForkSafeMutex answering_;  // The host keeps only its latest answer alive.
};

// The host may keep the arrays that it is given, so they are copies. Immutable and thread-safe.
class HostKernel {
 public:
  explicit HostKernel(const KernelSetup& setup)
      : attrs_(setup.node().attrs), op_(Prop::Of(*attrs_).CreateOperator(setup)) {
    for (int i = 0; i < setup.num_inputs(); ++i)
      inputs_.push_back({"", setup.in(i).shape, setup.in(i).dtype});
    for (int i = 0; i < setup.num_outputs(); ++i)
      outputs_.push_back({"", setup.out(i).shape, setup.out(i).dtype});
  }

  void operator()(const KernelCall& call) const {
    enum Tag { kArgument = 0, kOutput = 1, kState = 4 };
    constexpr int kWrite = 1;
    const size_t num_arguments = Prop::Of(*attrs_).num_arguments();
    std::vector<NDArray> arrays;
    std::vector<int> tags;
    const auto add_inputs = [&](size_t first, size_t last, Tag tag) {
      for (size_t i = first; i < last; ++i) {
        arrays.push_back(NDArray::CopyOf({"", call.in(i), inputs_[i].shape, inputs_[i].dtype}));
        tags.push_back(tag);
      }
    };
    add_inputs(0, num_arguments, kArgument);
    for (const TensorInfo& output : outputs_) {
      arrays.push_back(NDArray::Zeros(output.shape, output.dtype, {}));
      tags.push_back(kOutput);
    }
    add_inputs(num_arguments, inputs_.size(), kState);

    const std::vector<int> requests(outputs_.size(), kWrite);
    op_.host().Call("forward", [&] {
      std::vector<void*> handles;
      handles.reserve(arrays.size());
      for (const NDArray& array : arrays) handles.push_back(NewHandle(array));
      return op_.Invoke<CustomOpFBFunc>(kCustomOpForward, static_cast<int>(handles.size()),
                                        handles.data(), tags.data(), requests.data(),
                                        int{attrs_->dict.contains(kIsTraining)});
    });
    for (size_t i = num_arguments; i < inputs_.size(); ++i) {
      const NDArray::Elements state = arrays[outputs_.size() + i].Read();
      const auto* bytes = static_cast<const std::byte*>(state.view.data());
      Require(std::equal(bytes, bytes + state.view.bytes(), call.in<std::byte>(i)),
              "it changed its auxiliary state ", Quoted(Prop::Of(*attrs_).inputs()[i]),
              ", but in opreg a pass leaves those as they are");
    }
    for (size_t i = 0; i < outputs_.size(); ++i) {
      CopyTo(call.out(i), nullptr, arrays[num_arguments + i].Read().source());
    }
  }

 private:
  std::shared_ptr<const NodeAttrs> attrs_;
  HostObject op_;
  std::vector<TensorInfo> inputs_;
  std::vector<TensorInfo> outputs_;
};

// Front ends make a function of each operator's name, so it must be an identifier.
std::string NameOfHostOperator(std::string_view op_type) {
  std::string name = "_Custom_";
  for (const char c : op_type) {
    const bool is_plain = absl::ascii_isalnum(c) || c == '_';
    name += is_plain ? std::string(1, c) : Str("__", int{static_cast<uint8_t>(c)}, "_");
  }
  return name;
}

std::vector<int> StatesOf(const NodeAttrs& attrs) {
  const Prop& prop = Prop::Of(attrs);
  std::vector<int> indices;
  for (int i = prop.num_arguments(); i < std::ssize(prop.inputs()); ++i) indices.push_back(i);
  return indices;
}

void DefineHostOperator(Transaction& tx, const std::string& op_type) {
  const std::string name = NameOfHostOperator(op_type);
  const auto parse = [op_type](NodeAttrs* attrs) {
    attrs->parsed = std::make_shared<const Prop>(op_type, attrs->dict);
  };
  OpDef(tx, name, Str("Calls the host for Custom nodes of the op_type ", op_type, "."))
      .variadic_inputs([](const NodeAttrs& attrs) { return Prop::Of(attrs).inputs().size(); })
      .parser(parse, {})
      .set(kListInputNames, [](const NodeAttrs& attrs) { return Prop::Of(attrs).inputs(); })
      .set(kListOutputNames, [](const NodeAttrs& attrs) { return Prop::Of(attrs).outputs(); })
      .set(kMutateInputs, StatesOf)
      .shapes([](ShapeInference& shapes) { Prop::Of(shapes.node().attrs()).InferShapes(shapes); })
      .types([](TypeInference& types) { Prop::Of(types.node().attrs()).InferTypes(types); })
      .set(kIsRandom, [](const NodeView& /*node*/) { return true; })  // For all that is known.
      .set(kInTraining,
           [](const NodeAttrs& /*attrs*/) {
             return AttrDict{{kIsTraining, "1"}};
           })
      .kernel([](KernelSetup& setup) { return HostKernel(setup); });
  tx.op(name).set_num_outputs(
      [](const NodeAttrs& attrs) { return Prop::Of(attrs).outputs().size(); });
  tx.define(kCustomOpTypes, op_type, name, kHostLevel);
}

}  // namespace
}  // namespace opreg::capi

using namespace opreg;
using namespace opreg::capi;

int MXCustomOpRegister(const char* op_type, CustomOpPropCreator creator) {
  return CallFromMxnet([&] {
    const std::string type = NotNull(op_type, "op_type");
    frontend::RegisterFrontEnd();
    Transaction latest;
    latest.define(kCreators, type, {NotNull(creator, "creator"), Host()},
                  registrations.fetch_add(1, std::memory_order_relaxed) + 1);
    Registry::Global().Commit(std::move(latest));
    Registry::Global().Once("opreg.custom " + type,
                            [&](Transaction& tx) { DefineHostOperator(tx, type); });
  });
}
