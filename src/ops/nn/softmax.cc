// softmax and its relatives.
#include <algorithm>
#include <cmath>
#include <limits>

#include "base/elements.h"
#include "opreg/op_traits.h"
#include "opreg/rewriter.h"
#include "ops/common/descriptors.h"
#include "ops/common/for_each.h"
#include "ops/common/reals.h"
#include "ops/common/rules.h"
#include "ops/nn/labels.h"
#include "ops/nn/row_bundle.h"

namespace opreg::ops {
namespace {

// Of softmax, log_softmax and softmin. SoftmaxActivation and SoftmaxOutput are lowered to softmax.
struct SoftmaxParams {
  void Declare(Fields& fields) {
    fields.Optional("axis", axis, "The axis to normalise.");
    fields.Optional("temperature", temperature, "The input is divided by this first.");
    fields.Optional("dtype", dtype, "Of the output. By default that of the input.");
    fields.Optional("use_length", use_length,
                    "Only the first 'length' elements of each line count. The others become 0.");
  }
  int64_t num_inputs() const { return use_length.value_or(false) ? 2 : 1; }

  int64_t axis = -1;
  std::optional<double> temperature;
  std::optional<DType> dtype;
  std::optional<bool> use_length = false;
};

template <typename T>
OPREG_HD void Normalize(const SoftmaxDesc& desc, const RowBundle& bundle, const T* x,
                        const void* lengths, T* y) {
  const auto factor = static_cast<T>(desc.factor);
  int64_t length[RowBundle::kMaxRows];
  T top[RowBundle::kMaxRows];
  double sum[RowBundle::kMaxRows];
  for (int64_t i = 0; i < bundle.rows(); ++i) {
    length[i] = lengths == nullptr
                    ? desc.around.extent
                    : LoadElement<int64_t>(lengths, desc.length_dtype, bundle.first_row() + i);
    top[i] = -std::numeric_limits<T>::infinity();
    sum[i] = 0;
  }
  const auto visit_counted = [&](const auto& visit) {
    bundle.Visit([&](int64_t at, int64_t row, int64_t position) {
      if (position < length[row]) {
        visit(at, row);
      } else {
        y[at] = 0;
      }
    });
  };
  visit_counted([&](int64_t at, int64_t row) {
    y[at] = x[at] * factor;
    top[row] = std::max(top[row], y[at]);
  });
  visit_counted([&](int64_t at, int64_t row) {
    const T power = std::exp(y[at] - top[row]);
    y[at] = desc.logarithm ? y[at] - top[row] : power;
    sum[row] += power;
  });
  for (int64_t i = 0; desc.logarithm && i < bundle.rows(); ++i) sum[i] = std::log(sum[i]);
  visit_counted([&](int64_t at, int64_t row) {
    const auto total = static_cast<T>(sum[row]);
    y[at] = desc.logarithm ? y[at] - total : y[at] / total;
  });
}

template <typename T>
Kernel BuildNormalization(const SoftmaxDesc& desc) {
  constexpr int64_t kExponentialFactor = 3;
  return ForEach(RowBundle::Count(desc.around), kExponentialFactor * RowBundle::Cost(desc.around),
                 [=] OPREG_HD(int64_t i, const T* x, const void* lengths, T* y) {
                   Normalize(desc, RowBundle(desc.around, i), x, lengths, y);
                 });
}

Kernel BuildForDType(const KernelSetup& setup, const SoftmaxDesc& desc) {
  return setup.out().dtype == DType::kFloat32 ? BuildNormalization<float>(desc)
                                              : BuildNormalization<double>(desc);
}

void InferSoftmaxShapes(ShapeInference& shapes) {
  shapes.Unify(0, 0);
  const Shape data = shapes.in(0);
  if (!data.has_rank()) return;
  const int axis = data.Axis(shapes.params<SoftmaxParams>().axis);
  if (shapes.num_inputs() == 1 || (data.rank() == 1 && shapes.in(1).size() == 1)) return;
  shapes.set_in(1, OrOneElement(shapes, data.Without(axis)));
}

void InferSoftmaxTypes(TypeInference& types) {
  if (const std::optional<DType> dtype = types.params<SoftmaxParams>().dtype) {
    types.set_out(0, *dtype);
  } else {
    types.Unify(0, 0);
  }
  Require(types.out() == DType::kUnknown || IsFloat(types.out()),
          "its output must be a float, but would be ", types.out());
}

std::optional<ChannelsLast> SoftmaxChannelsLast(const NodeView& node) {
  if (node.num_inputs() > 1) return std::nullopt;
  const int axis = node.in(0).shape.Axis(node.params<SoftmaxParams>().axis);
  return ChannelsLast{{{"axis", Str(ChannelsLastAxis(axis))}}};
}

OpDef DefineSoftmax(Transaction& tx, std::string_view name, std::string description, double sign,
                    bool logarithm) {
  const auto desc = [=](const NodeView& node) {
    const auto& p = node.params<SoftmaxParams>();
    return SoftmaxDesc{{node.out().shape, p.axis},
                       sign / p.temperature.value_or(1),
                       logarithm,
                       node.num_inputs() > 1 ? node.in(1).dtype : DType::kUnknown};
  };
  return OpDef(tx, name, std::move(description))
      .inputs({"data", "length"}, CountOf(&SoftmaxParams::num_inputs))
      .params<SoftmaxParams>()
      .shapes(InferSoftmaxShapes)
      .types(InferSoftmaxTypes)
      .inplace_inputs({0})
      .set(kChannelsLast, SoftmaxChannelsLast)
      .set(kFitsAnySize, true)
      .primitive(desc)
      .kernel([desc](KernelSetup& setup) { return BuildForDType(setup, desc(setup)); },
              HasRealData);
}

// The older operators are a softmax along one axis of a view of their input.
struct SoftmaxView {
  Shape shape;
  int64_t axis;
};

OpDef DefineSoftmaxOfView(Transaction& tx, std::string_view name, std::string description,
                          SoftmaxView (*view_of)(const NodeView&)) {
  const auto lower = [=](Rewriter& rewriter, const Node& node) -> std::optional<ValueId> {
    const SoftmaxView view = view_of(rewriter.View(node));
    const ValueId result = rewriter.Emit("softmax", {{"axis", Str(view.axis)}},
                                         {rewriter.Reshape(node.inputs[0], view.shape)});
    return rewriter.Reshape(result, rewriter.shape(node.outputs[0]));
  };
  const auto desc = [=](const NodeView& node) {
    const SoftmaxView view = view_of(node);
    return SoftmaxDesc{{view.shape, view.axis}};
  };
  return OpDef(tx, name, std::move(description))
      .inplace_inputs({0})
      .set(kLower, lower)
      .primitive(desc)
      .kernel([desc](KernelSetup& setup) { return BuildForDType(setup, desc(setup)); },
              HasRealData);
}

struct SoftmaxActivationParams {
  enum Mode { kInstance, kChannel };
  void Declare(Fields& fields) {
    fields.Optional("mode", mode, {"instance", "channel"}, "Normalise the last axis, or axis 1.");
  }
  int axis() const { return mode == kChannel ? 1 : -1; }

  Mode mode = kInstance;
};

void InferSoftmaxActivation(ShapeInference& shapes) {
  shapes.UnifyAll();
  RequireRank(shapes, 0, shapes.params<SoftmaxActivationParams>().axis() == 1 ? 2 : 1);
}

SoftmaxView ViewOfSoftmaxActivation(const NodeView& node) {
  return {node.in(0).shape, node.params<SoftmaxActivationParams>().axis()};
}

struct SoftmaxOutputParams {
  void Declare(Fields& fields) {
    fields.Optional("multi_output", multi_output, "Normalise axis 1.");
    fields.Optional("preserve_shape", preserve_shape,
                    "Normalise the last axis, instead of all but the first together.");
    fields.Ignored(
        {"grad_scale", "ignore_label", "use_ignore", "normalization", "out_grad", "smooth_alpha"});
  }
  bool multi_output = false;
  bool preserve_shape = false;
};

void InferSoftmaxOutput(ShapeInference& shapes) {
  const bool multi_output = shapes.params<SoftmaxOutputParams>().multi_output;
  shapes.Unify(0, 0);
  RequireRank(shapes, 0, multi_output ? 2 : 1);
  const Shape data = shapes.in(0);
  if (!data.is_known()) return;
  if (multi_output) {
    InferLabel(shapes,
               {{data[0], data.size(2, data.rank())}, data.Without(1), data.With(1, 1), data});
  } else {
    InferLabel(shapes, {OrOneElement(shapes, data.Without(data.rank() - 1)), data});
  }
}

SoftmaxView ViewOfSoftmaxOutput(const NodeView& node) {
  const auto& p = node.params<SoftmaxOutputParams>();
  const Shape& data = node.in(0).shape;
  if (p.multi_output) return {data, 1};
  if (p.preserve_shape) return {data, -1};
  return {{data[0], data.size(1, data.rank())}, 1};
}

struct WarpCtcParams {
  void Declare(Fields& fields) {
    fields.Optional("label_length", label_length, "Labels per sequence.").AtLeast(0);
    fields.Optional("input_length", input_length, "Steps per sequence.").AtLeast(0);
  }
  int64_t label_length = 0;
  int64_t input_length = 0;
};

void InferWarpCtc(ShapeInference& shapes) {
  const auto& p = shapes.params<WarpCtcParams>();
  shapes.Unify(0, 0);
  RequireRank(shapes, 0, 2, 2);
  if (!shapes.in(0).is_known() || shapes.in(1).is_known()) return;
  const int64_t batch = shapes.in(0)[0] / std::max<int64_t>(p.input_length, 1);
  InferLabel(shapes, {{batch * p.label_length}, {batch, p.label_length}});
}

SoftmaxView ViewOfWarpCtc(const NodeView& node) { return {node.in(0).shape, 1}; }

}  // namespace

void RegisterSoftmax(Transaction& tx) {
  DefineSoftmax(tx, "softmax", "exp(x), scaled to a sum of 1 along an axis.", 1, false)
      .aliases({"_npx_softmax"});
  DefineSoftmax(tx, "log_softmax", "The logarithm of softmax.", 1, true)
      .aliases({"_npx_log_softmax"});
  DefineSoftmax(tx, "softmin", "The softmax of -x.", -1, false);

  DefineSoftmaxOfView(tx, "SoftmaxActivation", "The older form of softmax.",
                      ViewOfSoftmaxActivation)
      .inputs({"data"})
      .params<SoftmaxActivationParams>()
      .shapes(InferSoftmaxActivation)
      .set(kFitsAnySize, true)
      .types(AllFloats);

  DefineSoftmaxOfView(tx, "SoftmaxOutput", "A softmax with a loss, which inference leaves out.",
                      ViewOfSoftmaxOutput)
      .aliases({"Softmax"})
      .inputs({"data", "label"})
      .params<SoftmaxOutputParams>()
      .ignored_inputs({1})
      .shapes(InferSoftmaxOutput)
      .set(kFitsAnySize, true)
      .types(FloatData);

  DefineSoftmaxOfView(tx, "WarpCTC",
                      "A softmax of (steps * batch, classes) with a CTC loss, which inference "
                      "leaves out.",
                      ViewOfWarpCtc)
      .inputs({"data", "label"})
      .params<WarpCtcParams>()
      .ignored_inputs({1})
      .shapes(InferWarpCtc)
      .types(FloatData);
}

}  // namespace opreg::ops
