// _foreach, _while_loop and their twins in MXNet 2.0, which are all spellings of one loop.
#include <map>
#include <optional>

#include "ops/common/rules.h"
#include "ops/control/subgraphs.h"

namespace opreg::ops {
namespace {

// The first outputs of the body are stacked along a new first axis. The others are the next values
// of the carried inputs, and in the end the remaining outputs of the node.
struct Loop {
  void DeclareOutputs(Fields& fields) {
    fields.Required("num_outputs", num_outputs, "The number of outputs.").AtLeast(1);
    fields.Required("num_out_data", num_stacked, "How many of them have a row for each step.")
        .AtLeast(0);
  }

  int64_t num_inputs = 0;
  int64_t num_outputs = 0;
  int64_t num_stacked = 0;
  int64_t num_sliced = 0;  // The body sees these first inputs one row at a time.
  Ints carried;            // These three hold indices of inputs.
  Ints body_sources;
  std::optional<Ints> condition_sources;
  int64_t most_steps = kUnknownExtent;
};

template <ControlApi kApi>
struct ForeachParams : Loop {
  static constexpr size_t kSubgraphs = 1;

  void Declare(Fields& fields) {
    DeclareArgs(fields, kApi, kSubgraphs, num_inputs);
    DeclareOutputs(fields);
    fields.Required("in_data_locs", data, "Which inputs of the body get the rows.").AtLeast(0);
    fields.Required("in_state_locs", states, "Which get the states.").AtLeast(0);
    fields.Required("remain_locs", others, "Which get the remaining inputs.").AtLeast(0);
    if (kApi == ControlApi::kNpx) {
      fields.Required("in_state_index", order, "For each state: which of the new ones it becomes.");
    }
  }

  void Check() {
    num_sliced = std::ssize(data);
    Require(num_sliced > 0, "in_data_locs is empty, so there is nothing to loop over");
    Ints places = data;
    places.insert(places.end(), states.begin(), states.end());
    places.insert(places.end(), others.begin(), others.end());
    Require(std::ssize(places) == num_inputs, "it has ", num_inputs, " inputs, but places for ",
            places.size());
    body_sources.assign(num_inputs, -1);
    for (int64_t i = 0; i < num_inputs; ++i) {
      Require(places[i] < num_inputs && body_sources[places[i]] < 0, "the places ", places,
              " must name each input of the body once");
      body_sources[places[i]] = i;
    }
    // In 2.0 the body may have several inputs for one state. They all take the first's.
    std::map<int64_t, int64_t> input_of_state;
    for (int64_t i = 0; i < std::ssize(states); ++i) {
      const int64_t state = i < std::ssize(order) ? order[i] : i;
      body_sources[states[i]] = input_of_state.emplace(state, num_sliced + i).first->second;
    }
    for (const auto& [state, input] : input_of_state) {
      Require(state == std::ssize(carried), "its body does not read state ", carried.size());
      carried.push_back(input);
    }
  }

  Ints data;
  Ints states;
  Ints others;
  Ints order;
};

template <ControlApi kApi>
struct WhileParams : Loop {
  static constexpr size_t kSubgraphs = 2;

  void Declare(Fields& fields) {
    DeclareArgs(fields, kApi, kSubgraphs, num_inputs);
    DeclareOutputs(fields);
    fields.Required("max_iterations", most_steps, "The most steps to take.").AtLeast(1);
    fields.Required("cond_input_locs", condition, "The inputs that the condition gets.").AtLeast(0);
    fields.Required("func_input_locs", body_sources, "The inputs that the body gets.").AtLeast(0);
    fields.Required("func_var_locs", variables, "Which inputs of the body are loop variables.")
        .AtLeast(0);
  }

  void Check() {
    condition_sources = condition;
    for (const int64_t place : variables) {
      Require(place < std::ssize(body_sources), "func_var_locs has ", place, ", but the body has ",
              body_sources.size(), " inputs");
      carried.push_back(body_sources[place]);
    }
  }

  Ints condition;
  Ints variables;
};

template <typename Params>
void ParseLoop(NodeAttrs* attrs) {
  const Loop loop = ParseParams<Params>(attrs->dict);
  RequireSubgraphs(*attrs, Params::kSubgraphs);
  Require(loop.num_stacked + std::ssize(loop.carried) == loop.num_outputs, "it has ",
          loop.num_outputs, " outputs, but ", loop.num_stacked, " per step and ",
          loop.carried.size(), " states");
  RequireSignature(*attrs->subgraphs.back(), "body", loop.body_sources, loop.num_inputs,
                   loop.num_outputs);
  if (loop.condition_sources) {
    RequireSignature(*attrs->subgraphs[0], "condition", *loop.condition_sources, loop.num_inputs,
                     1);
  }
  attrs->parsed = loop;
}

// One row of a stack, and the reverse.
DType RowOf(DType dtype) { return dtype; }
Shape RowOf(const Shape& shape) { return shape.has_rank() ? shape.Without(0) : shape; }
DType StackOf(int64_t /*steps*/, DType dtype) { return dtype; }
Shape StackOf(int64_t steps, const Shape& row) {
  return row.has_rank() ? row.Inserting(0, steps) : row;
}

// The body sees an element of a vector with shape (1).
bool IsVector(DType /*dtype*/) { return false; }
bool IsVector(const Shape& shape) { return shape.rank() == 1; }
DType SliceOf(DType dtype) { return dtype; }
Shape SliceOf(const Shape& shape) { return IsVector(shape) ? Shape{1} : RowOf(shape); }

int64_t CountSteps(const Loop& loop, const NodeView& node) {
  int64_t steps = loop.most_steps;
  for (int i = 0; i < loop.num_sliced; ++i) {
    const Shape& shape = node.in(i).shape;
    if (!shape.has_rank() || shape[0] == kUnknownExtent) continue;
    Require(steps == kUnknownExtent || steps == shape[0], "input ", i, " has shape ", shape,
            ", but those before it have ", steps, " rows");
    steps = shape[0];
  }
  return steps;
}

template <typename T>
void InferLoop(Inference<T>& node) {
  if (IsSettled(node)) return;
  const Loop& loop = node.template params<Loop>();
  const int64_t steps = CountSteps(loop, node.node());
  const auto unify_carried = [&] {
    for (int i = 0; i < std::ssize(loop.carried); ++i) {
      node.Unify(loop.carried[i], loop.num_stacked + i);
    }
  };
  unify_carried();

  std::vector<T> inputs = InputsOf(node);
  for (int i = 0; i < loop.num_sliced; ++i) inputs[i] = SliceOf(inputs[i]);
  std::vector<T> outputs(loop.num_outputs);
  for (int i = 0; i < loop.num_outputs; ++i) {
    outputs[i] = i < loop.num_stacked ? RowOf(node.out(i)) : node.out(i);
  }
  InferSubgraph(node.registry(), *node.node().attrs().subgraphs.back(), loop.body_sources, inputs,
                outputs);
  if (loop.condition_sources) InferCondition(node, *loop.condition_sources, inputs);

  for (int i = 0; i < loop.num_inputs; ++i) {
    if (i >= loop.num_sliced) {
      node.set_in(i, inputs[i]);
    } else if (!IsVector(node.in(i))) {
      node.set_in(i, StackOf(steps, inputs[i]));
    }
  }
  for (int i = 0; i < loop.num_outputs; ++i) {
    node.set_out(i, i < loop.num_stacked ? StackOf(steps, outputs[i]) : outputs[i]);
  }
  unify_carried();
}

class LoopKernel {
 public:
  explicit LoopKernel(KernelSetup& setup)
      : loop_(setup.params<Loop>()),
        steps_(CountSteps(loop_, setup)),
        inputs_(InputsOfStep(setup)),
        body_(setup.Compile(
            {*setup.attrs().subgraphs.back(), loop_.body_sources, inputs_, OutputsOfStep(setup)})),
        pointers_(setup.ReserveScratch(loop_.num_inputs * int64_t{sizeof(void*)})) {
    if (loop_.condition_sources) condition_.emplace(setup, *loop_.condition_sources, inputs_);
    for (int i = 0; i < loop_.num_outputs; ++i) {
      const Value& yielded = body_->outputs()[i];
      const Value& needed = i < loop_.num_stacked ? setup.out(i) : inputs_[CarriedInput(i)];
      const Shape shape = i < loop_.num_stacked ? StackOf(steps_, yielded.shape) : yielded.shape;
      Require(shape == needed.shape && yielded.dtype == needed.dtype &&
                  yielded.dtype == setup.out(i).dtype,
              "output ", i, " of its body gives ", yielded.dtype, shape, ", but ", needed.dtype,
              needed.shape, " is needed");
      spares_.push_back(setup.ReserveScratch(i < loop_.num_stacked ? 0 : yielded.bytes()));
      output_bytes_.push_back(yielded.bytes());
    }
    for (int i = 0; i < loop_.num_sliced; ++i) {
      rows_.push_back(setup.ReserveScratch(inputs_[i].bytes()));
    }
  }

  void operator()(const KernelCall& call) const {
    const std::span current(call.get<const void*>(pointers_), call.inputs.size());
    std::copy(call.inputs.begin(), call.inputs.end(), current.begin());
    int64_t step = 0;
    while (step < steps_ && (!condition_ || condition_->Holds(call, current))) {
      TakeStep(call, step++, current);
    }
    for (int i = 0; i < loop_.num_outputs; ++i) {
      const int64_t bytes = output_bytes_[i];
      if (i < loop_.num_stacked) {
        std::fill_n(call.out<std::byte>(i) + step * bytes, (steps_ - step) * bytes, std::byte{0});
      } else if (current[CarriedInput(i)] != call.out(i)) {
        CopyBytes(current[CarriedInput(i)], bytes, call.out(i));
      }
    }
  }

 private:
  int64_t CarriedInput(int output) const { return loop_.carried[output - loop_.num_stacked]; }

  std::vector<Value> InputsOfStep(const NodeView& node) const {
    std::vector<Value> inputs = InputsOf(node);
    for (int i = 0; i < loop_.num_sliced; ++i) {
      inputs[i] = {SliceOf(inputs[i].shape), inputs[i].dtype};
    }
    for (const int64_t i : loop_.carried) inputs[i].constant = nullptr;
    return inputs;
  }

  std::vector<Shape> OutputsOfStep(const NodeView& node) const {
    std::vector<Shape> shapes(loop_.num_outputs);
    for (int i = 0; i < loop_.num_outputs; ++i) {
      shapes[i] = i < loop_.num_stacked ? RowOf(node.out(i).shape) : node.out(i).shape;
    }
    return shapes;
  }

  void TakeStep(const KernelCall& call, int64_t step, std::span<const void*> current) const {
    for (int i = 0; i < loop_.num_sliced; ++i) {  // Copied, since kernels expect alignment.
      const int64_t bytes = inputs_[i].bytes();
      CopyBytes(call.in<std::byte>(i) + step * bytes, bytes, call.get<std::byte>(rows_[i]));
      current[i] = call.get<std::byte>(rows_[i]);
    }
    body_->Run(call, current);
    for (int i = 0; i < loop_.num_outputs; ++i) {
      std::byte* target = call.out<std::byte>(i);
      if (i < loop_.num_stacked) {
        target += step * output_bytes_[i];
      } else {
        // States alternate between two places, because a new one may be another old one.
        if (step % 2 == 1) target = call.get<std::byte>(spares_[i]);
        current[CarriedInput(i)] = target;
      }
      CopyBytes(body_->Output(call, i), output_bytes_[i], target);
    }
  }

  Loop loop_;
  int64_t steps_;
  std::vector<Value> inputs_;  // As one step sees them.
  std::shared_ptr<const CompiledSubgraph> body_;
  std::optional<Condition> condition_;
  Ints output_bytes_;  // Of the body.
  Scratch pointers_;
  std::vector<Scratch> rows_;
  std::vector<Scratch> spares_;
};

template <typename Params>
void DefineLoop(Transaction& tx, std::string_view name, std::string description) {
  OpDef(tx, name, std::move(description))
      .variadic_inputs(CountOf(&Loop::num_inputs))
      .parser(ParseLoop<Params>, DocumentParams<Params>())
      .numbered_outputs(CountOf(&Loop::num_outputs))
      .shapes(InferLoop<Shape>)
      .types(InferLoop<DType>)
      .kernel([](KernelSetup& setup) { return LoopKernel(setup); });
}

}  // namespace

void RegisterLoops(Transaction& tx) {
  const char* for_each =
      "Runs a subgraph on each row of its data, and carries states from one row to the next.";
  DefineLoop<ForeachParams<ControlApi::kContrib>>(tx, "_foreach", for_each);
  DefineLoop<ForeachParams<ControlApi::kNpx>>(tx, "_npx_foreach", for_each);

  const char* while_loop =
      "Runs a subgraph while another yields true. Outputs with a row for each step have "
      "max_iterations rows, of which the unused ones are zero.";
  DefineLoop<WhileParams<ControlApi::kContrib>>(tx, "_while_loop", while_loop);
  DefineLoop<WhileParams<ControlApi::kNpx>>(tx, "_npx_while_loop", while_loop);
}

}  // namespace opreg::ops
