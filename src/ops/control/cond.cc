// _cond. Where its branches differ in shape, the shape of its output depends on the data.
#include "graph/shape_probe.h"
#include "ops/common/rules.h"
#include "ops/control/subgraphs.h"

namespace opreg::ops {
namespace {

// The numbers of the subgraphs. The probe yields one of the last two.
enum Part { kCondition, kThen, kElse };

struct CondParams {
  void DeclareFor(ControlApi api, Fields& fields) {
    DeclareArgs(fields, api, std::ssize(sources), num_inputs);
    fields.Required("num_outputs", num_outputs, "The number of outputs.").AtLeast(1);
    fields.Required("cond_input_locs", sources[kCondition], "The inputs that the condition gets.")
        .AtLeast(0);
    fields.Required("then_input_locs", sources[kThen], "Those of the first branch.").AtLeast(0);
    fields.Required("else_input_locs", sources[kElse], "Those of the second branch.").AtLeast(0);
  }

  int64_t num_inputs = 0;
  int64_t num_outputs = 0;
  Ints sources[3];
};

template <ControlApi kApi>
struct CondParamsOf : CondParams {
  void Declare(Fields& fields) { DeclareFor(kApi, fields); }
};

template <ControlApi kApi>
void ParseCond(NodeAttrs* attrs) {
  const CondParams params = ParseParams<CondParamsOf<kApi>>(attrs->dict);
  RequireSubgraphs(*attrs, 3);
  for (const Part part : {kCondition, kThen, kElse}) {
    RequireSignature(*attrs->subgraphs[part], part == kCondition ? "condition" : "branch",
                     params.sources[part], params.num_inputs,
                     part == kCondition ? 1 : params.num_outputs);
  }
  attrs->parsed = params;
}

// What is true whichever branch is taken.
Shape Either(const Shape& a, const Shape& b) {
  if (a.rank() != b.rank()) return Shape::Unknown();
  Shape common = a;
  for (int axis = 0; axis < a.rank(); ++axis) {
    if (a[axis] != b[axis]) common[axis] = kUnknownExtent;
  }
  return common;
}

DType Either(DType a, DType b) {
  Require(InferenceTraits<DType>::Merge(a, b), "one branch gives ", a, " and the other ", b);
  return a;
}

template <typename T>
void InferCond(Inference<T>& node) {
  if (IsSettled(node)) return;
  const NodeAttrs& attrs = node.node().attrs();
  const auto& params = attrs.params<CondParams>();
  std::vector<T> inputs = InputsOf(node);
  InferCondition(node, params.sources[kCondition], inputs);
  const auto infer = [&](Part part) {
    std::vector<T> outputs(params.num_outputs, InferenceTraits<T>::Nothing());
    InferSubgraph(node.registry(), *attrs.subgraphs[part], params.sources[part], inputs, outputs);
    return outputs;
  };
  const std::optional<int64_t> taken = Probed(attrs);
  const std::vector<T> first = infer(taken == kElse ? kElse : kThen);
  const std::vector<T> second = taken ? first : infer(kElse);
  for (int i = 0; i < node.num_inputs(); ++i) node.set_in(i, inputs[i]);
  for (int i = 0; i < node.num_outputs(); ++i) node.set_out(i, Either(first[i], second[i]));
}

Kernel BuildBranch(KernelSetup& setup, Part part) {
  const auto branch = setup.Compile(
      {*setup.attrs().subgraphs[part], setup.params<CondParams>().sources[part], InputsOf(setup)});
  for (int i = 0; i < setup.num_outputs(); ++i) {
    const Value& yielded = branch->outputs()[i];
    const Value& needed = setup.out(i);
    if (yielded.shape == needed.shape && yielded.dtype == needed.dtype) continue;
    return [message = Str("the branch that was taken gives ", yielded.dtype, yielded.shape,
                          " as output ", i, ", but what uses it needs ", needed.dtype,
                          needed.shape)](const KernelCall& /*call*/) { Fail(message); };
  }
  return [branch](const KernelCall& call) {
    branch->Run(call, call.inputs);
    for (size_t i = 0; i < call.outputs.size(); ++i) {
      CopyBytes(branch->Output(call, i), branch->outputs()[i].bytes(), call.out(i));
    }
  };
}

Condition BuildCondition(KernelSetup& setup) {
  return {setup, setup.params<CondParams>().sources[kCondition], InputsOf(setup)};
}

Kernel BuildCond(KernelSetup& setup) {
  if (const std::optional<int64_t> taken = Probed(setup.attrs())) {
    return BuildBranch(setup, taken == kElse ? kElse : kThen);
  }
  return [condition = BuildCondition(setup), first = BuildBranch(setup, kThen),
          second = BuildBranch(setup, kElse)](const KernelCall& call) {
    (condition.Holds(call, call.inputs) ? first : second)(call);
  };
}

Kernel BuildProbe(KernelSetup& setup) {
  return [condition = BuildCondition(setup)](const KernelCall& call) {
    *call.out<int64_t>() = condition.Holds(call, call.inputs) ? kThen : kElse;
  };
}

template <ControlApi kApi>
void DefineCond(Transaction& tx, std::string_view name) {
  const auto define = [&](std::string_view op, std::string description) {
    return OpDef(tx, op, std::move(description))
        .variadic_inputs(CountOf(&CondParams::num_inputs))
        .parser(ParseCond<kApi>, DocumentParams<CondParamsOf<kApi>>());
  };
  const std::string probe = Str("_opreg_branch_of", name);
  define(name, "Runs one of two subgraphs, as a third yields true or false.")
      .numbered_outputs(CountOf(&CondParams::num_outputs))
      .shapes(InferCond<Shape>)
      .types(InferCond<DType>)
      .set(kShapeProbe, probe)
      .kernel(BuildCond);

  define(probe, Str("Tells which branch a ", name, " will take, and so its shapes."))
      .shapes([](ShapeInference& shapes) { shapes.set_out(0, {1}); })
      .types(OutputIs<DType::kInt64>)
      .kernel(BuildProbe);
}

}  // namespace

void RegisterCond(Transaction& tx) {
  DefineCond<ControlApi::kContrib>(tx, "_cond");
  DefineCond<ControlApi::kNpx>(tx, "_npx_cond");
}

}  // namespace opreg::ops
