#include "ops/shape/concat.h"

#include <cstring>

#include "opreg/op_traits.h"
#include "ops/common/descriptors.h"
#include "ops/common/rules.h"

namespace opreg::ops {
namespace {

struct ConcatParams {
  void Declare(Fields& fields) {
    fields.Required("num_args", num_args, "The number of inputs.").AtLeast(1);
    fields.Optional("dim", axis, "The axis along which they are joined.");
  }
  int64_t num_args = 0;
  int64_t axis = 1;
};

int AxisOfConcat(const NodeView& node) {
  return node.out().shape.Axis(node.params<ConcatParams>().axis);
}

void InferAlongDim(ShapeInference& shapes) {
  InferConcat(shapes, shapes.params<ConcatParams>().axis);
}

// Before its first pass, Gluon lacks the width of the input's weights, which both directions have.
void InferRnnParameters(ShapeInference& shapes) {
  InferAlongDim(shapes);
  if (shapes.out().rank() != 1 || !shapes.out().is_known()) return;
  int64_t rest = shapes.out()[0];
  std::vector<int> open;
  for (int i = 0; i < shapes.num_inputs(); ++i) {
    if (!shapes.in(i).is_known()) open.push_back(i);
    rest -= std::max<int64_t>(shapes.in(i)[0], 0);
  }
  if (open.size() != 2 || rest <= 0) return;
  for (const int i : open) shapes.set_in(i, {rest / 2});
}

ChannelsLast ConcatChannelsLast(const NodeView& node) {
  return {{{"dim", Str(ChannelsLastAxis(AxisOfConcat(node), node.out().shape.rank()))}}};
}

OpDef DefineConcat(Transaction& tx, std::string_view name, std::string description,
                   void (*infer)(ShapeInference&)) {
  const auto desc = [](const NodeView& node) {
    return ConcatDesc{node.out().shape.size(0, AxisOfConcat(node))};
  };
  return OpDef(tx, name, std::move(description))
      .variadic_inputs(CountOf(&ConcatParams::num_args))
      .params<ConcatParams>()
      .shapes(infer)
      .set(kIsView, [](const NodeView& node) { return node.num_inputs() == 1; })
      .set(kChannelsLast, OfAnyRank(ConcatChannelsLast))
      .set(kFitsAnySize, true)
      .primitive(desc)
      .kernel([desc](KernelSetup& setup) { return ConcatRows(setup, desc(setup).rows); });
}

}  // namespace

void InferConcat(ShapeInference& shapes, int64_t axis) {
  // What all have in common: every extent but that of the axis.
  const auto across = [&](const Shape& shape) {
    return shape.has_rank() ? shape.With(shape.Axis(axis), kUnknownExtent) : shape;
  };
  Shape common = across(shapes.out());
  for (int i = 0; i < shapes.num_inputs(); ++i) {
    shapes.set_in(i, common);
    common = across(shapes.in(i));
  }
  if (!common.has_rank()) return;
  const int joined = common.Axis(axis);
  int64_t total = 0;
  std::vector<int> open;
  for (int i = 0; i < shapes.num_inputs(); ++i) {
    shapes.set_in(i, common);
    const int64_t extent = shapes.in(i)[joined];
    if (extent == kUnknownExtent) open.push_back(i);
    total += std::max<int64_t>(extent, 0);
  }
  shapes.set_out(0, open.empty() ? common.With(joined, total) : common);
  if (const int64_t rest = shapes.out()[joined] - total; open.size() == 1 && rest > 0) {
    shapes.set_in(open[0], common.With(joined, rest));
  }
}

Kernel ConcatRows(const KernelSetup& setup, int64_t rows) {
  std::vector<int64_t> row_bytes(setup.num_inputs());
  for (int i = 0; i < setup.num_inputs(); ++i) row_bytes[i] = setup.in(i).bytes() / rows;
  return [=, total = setup.out().bytes() / rows](const KernelCall& call) {
    constexpr int64_t kBytesPerOperation = 8;
    call.ParallelFor(rows, total / kBytesPerOperation, [&](int64_t begin, int64_t end) {
      std::byte* target = call.out<std::byte>() + begin * total;
      for (int64_t row = begin; row < end; ++row) {
        for (size_t i = 0; i < row_bytes.size(); ++i) {
          std::memcpy(target, call.in<std::byte>(i) + row * row_bytes[i], row_bytes[i]);
          target += row_bytes[i];
        }
      }
    });
  };
}

void RegisterConcat(Transaction& tx) {
  DefineConcat(tx, "Concat", "Joins tensors along an axis.", InferAlongDim)
      .aliases({"concat", "_sparse_concat"});
  DefineConcat(tx, "_rnn_param_concat", "Concat, as Gluon uses it to build an RNN's parameters.",
               InferRnnParameters)
      .aliases({"_npi_rnn_param_concat"});
}

}  // namespace opreg::ops
